"""The stored format, as the SQL that leads from each format to the next. `schema` runs it.

- A released format is never edited. A change is a new format, which only adds: tables, indexes, and columns
  that may be NULL or have a default.
- To store a new field of `Attempt`, `Step` or `Totals`, add one `ALTER TABLE ... ADD COLUMN` line to the
  format that is not released yet. Rows, readers and views follow from it.
- The views are public. The tables are not.

Wherever a table has `exact`, it is NULL unless the row holds a value that a database would refuse or
change (NUL, a lone surrogate, an integer past 64 bits). The column itself then has a printable stand-in,
and `exact` the true value.
"""

FORMAT_1 = """
-- One row. `epoch` rises with each prune and migration, and tells writers to forget what they know.
CREATE TABLE everycall_store (epoch BIGINT NOT NULL);
INSERT INTO everycall_store VALUES (1);

CREATE TABLE stored_runs (
    seq {serial_never_reused},
    id TEXT NOT NULL UNIQUE,
    name TEXT,
    started_at {real} NOT NULL,
    ended_at {real},
    outcome TEXT NOT NULL,              -- stays 'running' if the owner dies: see stored_writers
    exact {blob}
);
CREATE INDEX stored_runs_by_time ON stored_runs (started_at);

-- One row for each process that writes to a run.
CREATE TABLE stored_writers (
    seq {serial_never_reused},
    run BIGINT NOT NULL,
    token TEXT NOT NULL,
    joined BOOLEAN NOT NULL,            -- false for the process that owns and ends the run
    machine TEXT NOT NULL,              -- equal where process ids mean the same
    pid BIGINT NOT NULL,
    born TEXT,                          -- tells this process from a later one with its id
    seen_at {real} NOT NULL,            -- a heartbeat, by the database's clock
    closed BOOLEAN NOT NULL DEFAULT FALSE,
    revision BIGINT NOT NULL DEFAULT 0, -- rises with each write but a heartbeat; records carry theirs
    dropped BIGINT NOT NULL DEFAULT 0,
    UNIQUE (run, token)
);
CREATE INDEX stored_writers_open ON stored_writers (run) WHERE NOT closed;

-- Content, stored once. A part is a text (`body`) or a list of parts (`members`).
CREATE TABLE stored_parts (
    seq {serial},
    hash {blob} NOT NULL UNIQUE,        -- xxh3-128 of the bytes, with seed 0 for a text and 1 for a list
    epoch BIGINT NOT NULL,              -- the last epoch in which a writer used it
    members {blob},                     -- hashes, end to end; a list among them stands for its members
    body TEXT,
    exact {blob}                        -- the text's own bytes
);

CREATE TABLE stored_attempts (
    seq {serial},
    run BIGINT NOT NULL,
    started_at {real} NOT NULL,
    id TEXT NOT NULL,
    writer BIGINT NOT NULL,
    revision BIGINT NOT NULL,
    outcome TEXT NOT NULL,              -- a row is replaced only while this is 'running'
    repeated BOOLEAN NOT NULL,          -- a nested recording stored the same attempt in another run
    call_id TEXT NOT NULL,
    retry_count BIGINT NOT NULL,
    leg TEXT,
    source TEXT NOT NULL,
    step_id TEXT,
    session_id TEXT,
    turn_id TEXT,
    task_id TEXT,
    platform TEXT,
    aux_task TEXT,
    trace_id TEXT,
    parent_span_id TEXT,
    trace_sampled BOOLEAN,
    api TEXT NOT NULL,
    provider TEXT,
    base_url TEXT,
    model TEXT,
    streaming BOOLEAN NOT NULL,
    max_tokens BIGINT,
    message_count BIGINT,
    request_bytes BIGINT,
    ended_at {real},
    duration_s {real},
    first_chunk_s {real},
    lost_s {real},
    status BIGINT,
    error_type TEXT,
    provider_request_id TEXT,
    incomplete TEXT,
    response_model TEXT,
    finish_reason TEXT,
    provider_finish_reason TEXT,
    cost_usd {real},
    has_usage BOOLEAN NOT NULL,
    input_tokens BIGINT,
    output_tokens BIGINT,
    cache_read_tokens BIGINT,
    cache_write_tokens BIGINT,
    reasoning_tokens BIGINT,
    system_prompt_part {blob},
    message_parts {blob},               -- as stored_parts.members; NULL where content was not kept
    tool_parts {blob},
    params_part {blob},                 -- large params, in place of `params`
    params TEXT,                        -- JSON, as are the next three
    attributes TEXT NOT NULL,
    rate_limit TEXT NOT NULL,
    tool_calls TEXT NOT NULL,
    error TEXT,
    text TEXT,
    exact {blob},
    -- With the time in the key, new entries fall on one page of the index, whatever the ids are like.
    UNIQUE (run, started_at, id)
);
CREATE INDEX stored_attempts_by_time ON stored_attempts (started_at);
CREATE INDEX stored_attempts_running ON stored_attempts (run) WHERE outcome = 'running';

CREATE TABLE stored_steps (
    seq {serial},
    run BIGINT NOT NULL,
    started_at {real} NOT NULL,
    id TEXT NOT NULL,
    writer BIGINT NOT NULL,
    revision BIGINT NOT NULL,
    outcome TEXT NOT NULL,
    parent_id TEXT,
    name TEXT NOT NULL,
    kind TEXT NOT NULL,
    session_id TEXT,
    turn_id TEXT,
    task_id TEXT,
    platform TEXT,
    aux_task TEXT,
    trace_id TEXT,
    parent_span_id TEXT,
    trace_sampled BOOLEAN,
    ended_at {real},
    error_type TEXT,
    error TEXT,
    attributes TEXT NOT NULL,           -- JSON
    exact {blob},
    UNIQUE (run, started_at, id)
);
CREATE INDEX stored_steps_by_time ON stored_steps (started_at);

CREATE TABLE stored_events (
    seq {serial},
    run BIGINT NOT NULL,
    at {real} NOT NULL,
    writer BIGINT NOT NULL,
    revision BIGINT NOT NULL,
    number BIGINT NOT NULL,             -- counts a writer's events, so that a retried batch adds none twice
    name TEXT NOT NULL,
    leg TEXT,
    model TEXT,
    fallback TEXT,
    call_id TEXT,
    step_id TEXT,
    streaming BOOLEAN NOT NULL,
    attempt BIGINT,                     -- from here on, NULL unless an event of that name has the field
    mode TEXT,
    duration_s {real},
    error TEXT,
    error_type TEXT,
    status BIGINT,
    delay_s {real},
    abandon_reason TEXT,
    reason TEXT,
    degrade_from TEXT,
    degrade_to TEXT,
    cooldown_seconds {real},
    cooldown_remaining_s {real},
    down_s {real},
    exact {blob},
    UNIQUE (run, at, writer, number)
);
CREATE INDEX stored_events_by_time ON stored_events (at);

-- Sums over ended attempts, added to in the transaction that stores them.
CREATE TABLE stored_tallies (
    run BIGINT NOT NULL,
    dimension TEXT NOT NULL,            -- 'run', or what costs are grouped by
    key TEXT NOT NULL,                  -- JSON: a string, or null
    day BIGINT NOT NULL,                -- of started_at, since 1970 in UTC: long runs are pruned by the day
    repeated BOOLEAN NOT NULL,
    calls BIGINT NOT NULL,
    attempts BIGINT NOT NULL,
    failed BIGINT NOT NULL,
    unknown_usage BIGINT NOT NULL,
    unpriced BIGINT NOT NULL,
    cost_usd {real},
    lost_s {real},
    input_tokens {real},                -- not integers, whose sum one absurd count could overflow
    output_tokens {real},
    cache_read_tokens {real},
    cache_write_tokens {real},
    reasoning_tokens {real},
    PRIMARY KEY (run, dimension, key, day, repeated)
){clustered};

CREATE VIEW runs AS
SELECT r.id, r.name, r.started_at, r.ended_at, r.outcome,
    (SELECT CAST(sum(w.dropped) AS BIGINT) FROM stored_writers w WHERE w.run = r.seq) AS dropped
FROM stored_runs r;

CREATE VIEW attempts AS
SELECT a.id, r.id AS run_id, a.call_id, a.retry_count, a.leg, a.source, a.repeated,
    a.step_id, a.session_id, a.turn_id, a.task_id, a.platform, a.aux_task, a.attributes,
    a.trace_id, a.parent_span_id, a.trace_sampled, a.api, a.provider, a.base_url, a.model, a.streaming,
    (SELECT p.body FROM stored_parts p WHERE p.hash = a.system_prompt_part) AS system_prompt,
    (SELECT p.body FROM stored_parts p
        WHERE p.hash = substr(a.message_parts, length(a.message_parts) - 15)) AS last_message,
    a.max_tokens,
    coalesce(a.params, (SELECT p.body FROM stored_parts p WHERE p.hash = a.params_part)) AS params,
    a.message_count, a.request_bytes, a.started_at, a.ended_at, a.duration_s, a.first_chunk_s, a.lost_s,
    a.outcome, a.status, a.error_type, a.error, a.provider_request_id, a.rate_limit, a.incomplete,
    a.response_model, a.finish_reason, a.provider_finish_reason, a.text, a.tool_calls,
    a.input_tokens, a.output_tokens, a.cache_read_tokens, a.cache_write_tokens, a.reasoning_tokens,
    a.cost_usd
FROM stored_attempts a JOIN stored_runs r ON r.seq = a.run;

CREATE VIEW steps AS
SELECT s.id, r.id AS run_id, s.parent_id, s.name, s.kind, s.attributes,
    s.session_id, s.turn_id, s.task_id, s.platform, s.aux_task, s.trace_id, s.parent_span_id,
    s.trace_sampled, s.started_at, s.ended_at, s.outcome, s.error_type, s.error
FROM stored_steps s JOIN stored_runs r ON r.seq = s.run;

CREATE VIEW fallback_events AS
SELECT e.name, e.leg, e.model, e.fallback, e.call_id, r.id AS run_id, e.step_id, e.streaming, e.at,
    e.attempt, e.mode, e.duration_s, e.error, e.error_type, e.status, e.delay_s, e.abandon_reason,
    e.reason, e.degrade_from, e.degrade_to, e.cooldown_seconds, e.cooldown_remaining_s, e.down_s
FROM stored_events e JOIN stored_runs r ON r.seq = e.run;
"""

FORMAT_2 = """
ALTER TABLE stored_attempts ADD COLUMN caller TEXT;
ALTER TABLE stored_attempts ADD COLUMN system_parts {blob};
ALTER TABLE stored_attempts ADD COLUMN response_id TEXT;
ALTER TABLE stored_attempts ADD COLUMN late_reply TEXT;
ALTER TABLE stored_attempts ADD COLUMN reasoning TEXT;
ALTER TABLE stored_attempts ADD COLUMN refusal TEXT;
ALTER TABLE stored_attempts ADD COLUMN server_tool_calls TEXT NOT NULL DEFAULT '[]';
ALTER TABLE stored_attempts ADD COLUMN other_choices TEXT NOT NULL DEFAULT '[]';
ALTER TABLE stored_attempts ADD COLUMN blocks TEXT NOT NULL DEFAULT '[]';
ALTER TABLE stored_attempts ADD COLUMN reply_redacted BOOLEAN;
ALTER TABLE stored_attempts ADD COLUMN cost_source TEXT;
ALTER TABLE stored_attempts ADD COLUMN unpriced_fees TEXT NOT NULL DEFAULT '[]';
ALTER TABLE stored_attempts ADD COLUMN estimated_cost_usd {real};

ALTER TABLE stored_steps ADD COLUMN arguments TEXT;
ALTER TABLE stored_steps ADD COLUMN result TEXT;

-- JSON: what the process knows of connections that no tap saw. See `Sightings`.
ALTER TABLE stored_writers ADD COLUMN sightings TEXT;

ALTER TABLE stored_tallies ADD COLUMN unpriced_fees BIGINT;
ALTER TABLE stored_tallies ADD COLUMN estimated_cost_usd {real};
ALTER TABLE stored_tallies ADD COLUMN refused BIGINT;

-- A shared budget in one period, and what it has spent.
CREATE TABLE stored_budgets (
    id TEXT PRIMARY KEY,  -- The hash of its key, then its period.
    usd {real} NOT NULL,
    calls BIGINT NOT NULL,
    tokens BIGINT NOT NULL,
    used_at {real} NOT NULL
);

-- A leg of a Fallback that shares its cooldowns. The columns are those of cooldowns.Cooldown.
CREATE TABLE stored_cooldowns (
    fallback TEXT NOT NULL,
    leg TEXT NOT NULL,
    version BIGINT NOT NULL,
    down_since {real},
    until {real} NOT NULL,
    held_until {real} NOT NULL,
    cooldown_s {real} NOT NULL,
    prober TEXT,
    prober_since {real} NOT NULL,
    prober_seen_at {real} NOT NULL,
    wanted_by TEXT,
    handovers BIGINT NOT NULL,
    PRIMARY KEY (fallback, leg)
);

-- An attempt in flight under a shared budget.
CREATE TABLE stored_reserves (
    budget TEXT NOT NULL,
    id TEXT NOT NULL,
    usd {real} NOT NULL,
    calls BIGINT NOT NULL,
    tokens BIGINT NOT NULL,
    lost_usd {real} NOT NULL,  -- What it is charged if its process dies.
    lost_tokens BIGINT NOT NULL,
    machine TEXT NOT NULL,
    pid BIGINT NOT NULL,
    born TEXT,
    seen_at {real} NOT NULL,
    expired BOOLEAN NOT NULL,
    PRIMARY KEY (budget, id)
);

-- How a late reply finds its attempt. Unlike response_id itself, a hash keeps the index small.
ALTER TABLE stored_attempts ADD COLUMN response_hash BIGINT;
CREATE INDEX stored_attempts_by_response ON stored_attempts (response_hash, late_reply)
    WHERE response_hash IS NOT NULL;
"""

FORMAT_3 = """
-- Texts that were new together. See parts.py.
CREATE TABLE stored_bundles (
    seq {serial_never_reused},
    epoch BIGINT NOT NULL,
    hashes {blob} NOT NULL,             -- end to end
    texts {blob} NOT NULL               -- a zlib stream of a MessagePack array
);

-- The bundle that has a text without a `body`, or those members of a list that have no row.
ALTER TABLE stored_parts ADD COLUMN bundle BIGINT;
"""
