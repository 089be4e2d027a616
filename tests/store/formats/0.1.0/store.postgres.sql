CREATE SCHEMA everycall;
CREATE TABLE everycall.stored_attempts (
    seq bigint NOT NULL,
    run bigint NOT NULL,
    started_at double precision NOT NULL,
    id text NOT NULL,
    writer bigint NOT NULL,
    revision bigint NOT NULL,
    outcome text NOT NULL,
    repeated boolean NOT NULL,
    call_id text NOT NULL,
    retry_count bigint NOT NULL,
    leg text,
    source text NOT NULL,
    step_id text,
    session_id text,
    turn_id text,
    task_id text,
    platform text,
    aux_task text,
    trace_id text,
    parent_span_id text,
    trace_sampled boolean,
    api text NOT NULL,
    provider text,
    base_url text,
    model text,
    streaming boolean NOT NULL,
    max_tokens bigint,
    message_count bigint,
    request_bytes bigint,
    ended_at double precision,
    duration_s double precision,
    first_chunk_s double precision,
    lost_s double precision,
    status bigint,
    error_type text,
    provider_request_id text,
    incomplete text,
    response_model text,
    finish_reason text,
    provider_finish_reason text,
    cost_usd double precision,
    has_usage boolean NOT NULL,
    input_tokens bigint,
    output_tokens bigint,
    cache_read_tokens bigint,
    cache_write_tokens bigint,
    reasoning_tokens bigint,
    system_prompt_part bytea,
    message_parts bytea,
    tool_parts bytea,
    params_part bytea,
    params text,
    attributes text NOT NULL,
    rate_limit text NOT NULL,
    tool_calls text NOT NULL,
    error text,
    text text,
    exact bytea
);
CREATE TABLE everycall.stored_parts (
    seq bigint NOT NULL,
    hash bytea NOT NULL,
    epoch bigint NOT NULL,
    members bytea,
    body text,
    exact bytea
);
CREATE TABLE everycall.stored_runs (
    seq bigint NOT NULL,
    id text NOT NULL,
    name text,
    started_at double precision NOT NULL,
    ended_at double precision,
    outcome text NOT NULL,
    exact bytea
);
CREATE VIEW everycall.attempts AS
 SELECT a.id,
    r.id AS run_id,
    a.call_id,
    a.retry_count,
    a.leg,
    a.source,
    a.repeated,
    a.step_id,
    a.session_id,
    a.turn_id,
    a.task_id,
    a.platform,
    a.aux_task,
    a.attributes,
    a.trace_id,
    a.parent_span_id,
    a.trace_sampled,
    a.api,
    a.provider,
    a.base_url,
    a.model,
    a.streaming,
    ( SELECT p.body
           FROM everycall.stored_parts p
          WHERE (p.hash = a.system_prompt_part)) AS system_prompt,
    ( SELECT p.body
           FROM everycall.stored_parts p
          WHERE (p.hash = substr(a.message_parts, (length(a.message_parts) - 15)))) AS last_message,
    a.max_tokens,
    COALESCE(a.params, ( SELECT p.body
           FROM everycall.stored_parts p
          WHERE (p.hash = a.params_part))) AS params,
    a.message_count,
    a.request_bytes,
    a.started_at,
    a.ended_at,
    a.duration_s,
    a.first_chunk_s,
    a.lost_s,
    a.outcome,
    a.status,
    a.error_type,
    a.error,
    a.provider_request_id,
    a.rate_limit,
    a.incomplete,
    a.response_model,
    a.finish_reason,
    a.provider_finish_reason,
    a.text,
    a.tool_calls,
    a.input_tokens,
    a.output_tokens,
    a.cache_read_tokens,
    a.cache_write_tokens,
    a.reasoning_tokens,
    a.cost_usd
   FROM (everycall.stored_attempts a
     JOIN everycall.stored_runs r ON ((r.seq = a.run)));
CREATE TABLE everycall.everycall_format (
    format integer NOT NULL
);
CREATE TABLE everycall.everycall_store (
    epoch bigint NOT NULL
);
CREATE TABLE everycall.stored_events (
    seq bigint NOT NULL,
    run bigint NOT NULL,
    at double precision NOT NULL,
    writer bigint NOT NULL,
    revision bigint NOT NULL,
    number bigint NOT NULL,
    name text NOT NULL,
    leg text,
    model text,
    fallback text,
    call_id text,
    step_id text,
    streaming boolean NOT NULL,
    attempt bigint,
    mode text,
    duration_s double precision,
    error text,
    error_type text,
    status bigint,
    delay_s double precision,
    abandon_reason text,
    reason text,
    degrade_from text,
    degrade_to text,
    cooldown_seconds double precision,
    cooldown_remaining_s double precision,
    down_s double precision,
    exact bytea
);
CREATE VIEW everycall.fallback_events AS
 SELECT e.name,
    e.leg,
    e.model,
    e.fallback,
    e.call_id,
    r.id AS run_id,
    e.step_id,
    e.streaming,
    e.at,
    e.attempt,
    e.mode,
    e.duration_s,
    e.error,
    e.error_type,
    e.status,
    e.delay_s,
    e.abandon_reason,
    e.reason,
    e.degrade_from,
    e.degrade_to,
    e.cooldown_seconds,
    e.cooldown_remaining_s,
    e.down_s
   FROM (everycall.stored_events e
     JOIN everycall.stored_runs r ON ((r.seq = e.run)));
CREATE TABLE everycall.stored_writers (
    seq bigint NOT NULL,
    run bigint NOT NULL,
    token text NOT NULL,
    joined boolean NOT NULL,
    machine text NOT NULL,
    pid bigint NOT NULL,
    born text,
    seen_at double precision NOT NULL,
    closed boolean DEFAULT false NOT NULL,
    revision bigint DEFAULT 0 NOT NULL,
    dropped bigint DEFAULT 0 NOT NULL
);
CREATE VIEW everycall.runs AS
 SELECT r.id,
    r.name,
    r.started_at,
    r.ended_at,
    r.outcome,
    ( SELECT (sum(w.dropped))::bigint AS sum
           FROM everycall.stored_writers w
          WHERE (w.run = r.seq)) AS dropped
   FROM everycall.stored_runs r;
CREATE TABLE everycall.stored_steps (
    seq bigint NOT NULL,
    run bigint NOT NULL,
    started_at double precision NOT NULL,
    id text NOT NULL,
    writer bigint NOT NULL,
    revision bigint NOT NULL,
    outcome text NOT NULL,
    parent_id text,
    name text NOT NULL,
    kind text NOT NULL,
    session_id text,
    turn_id text,
    task_id text,
    platform text,
    aux_task text,
    trace_id text,
    parent_span_id text,
    trace_sampled boolean,
    ended_at double precision,
    error_type text,
    error text,
    attributes text NOT NULL,
    exact bytea
);
CREATE VIEW everycall.steps AS
 SELECT s.id,
    r.id AS run_id,
    s.parent_id,
    s.name,
    s.kind,
    s.attributes,
    s.session_id,
    s.turn_id,
    s.task_id,
    s.platform,
    s.aux_task,
    s.trace_id,
    s.parent_span_id,
    s.trace_sampled,
    s.started_at,
    s.ended_at,
    s.outcome,
    s.error_type,
    s.error
   FROM (everycall.stored_steps s
     JOIN everycall.stored_runs r ON ((r.seq = s.run)));
ALTER TABLE everycall.stored_attempts ALTER COLUMN seq ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME everycall.stored_attempts_seq_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);
ALTER TABLE everycall.stored_events ALTER COLUMN seq ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME everycall.stored_events_seq_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);
ALTER TABLE everycall.stored_parts ALTER COLUMN seq ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME everycall.stored_parts_seq_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);
ALTER TABLE everycall.stored_runs ALTER COLUMN seq ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME everycall.stored_runs_seq_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);
ALTER TABLE everycall.stored_steps ALTER COLUMN seq ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME everycall.stored_steps_seq_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);
CREATE TABLE everycall.stored_tallies (
    run bigint NOT NULL,
    dimension text NOT NULL,
    key text NOT NULL,
    day bigint NOT NULL,
    repeated boolean NOT NULL,
    calls bigint NOT NULL,
    attempts bigint NOT NULL,
    failed bigint NOT NULL,
    unknown_usage bigint NOT NULL,
    unpriced bigint NOT NULL,
    cost_usd double precision,
    lost_s double precision,
    input_tokens double precision,
    output_tokens double precision,
    cache_read_tokens double precision,
    cache_write_tokens double precision,
    reasoning_tokens double precision
);
ALTER TABLE everycall.stored_writers ALTER COLUMN seq ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME everycall.stored_writers_seq_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);
INSERT INTO everycall.everycall_format VALUES (1);
INSERT INTO everycall.everycall_store VALUES (2);
INSERT INTO everycall.stored_attempts OVERRIDING SYSTEM VALUE VALUES (1, 1, 1798280309.0699444, '6f923c23dfdf780400000003', 1, 2, 'ok', false, '6f923c23dfdf780400000003', 0, NULL, 'live', '6f923c23dfdf780400000002', 'ann', '6f923c23dfdf780400000001', NULL, NULL, NULL, NULL, NULL, NULL, 'openai.chat', '127.0.0.1', 'http://127.0.0.1:35695/v1', 'gpt-4o-mini', false, NULL, 2, 249, 1798280309.0801592, 0.010214804000042932, 0.010176135999927283, 0, 200, NULL, 'req_1', NULL, 'gpt-4o-mini', 'tool_calls', 'tool_calls', 4.5e-06, true, 10, 5, 0, NULL, 0, '\xd0e12c2628e0d86622e4107ddacf84aa', '\x8df841413d2361a55f99c9df26903406378d16626f6010d1da9470c1fd70802c', '\x96f058606740272cfe451ccbb6db4704', NULL, '{}', '{}', '{}', '[{"id":"call_1_0","name":"find_order","arguments":"{\"id\": 7}"}]', NULL, NULL, NULL);
INSERT INTO everycall.stored_attempts OVERRIDING SYSTEM VALUE VALUES (2, 1, 1798280309.083326, '6f923c23dfdf780400000005', 1, 2, 'ok', false, '6f923c23dfdf780400000005', 0, NULL, 'live', '6f923c23dfdf780400000004', 'ann', '6f923c23dfdf780400000001', NULL, NULL, 'title', NULL, NULL, NULL, 'openai.chat', '127.0.0.1', 'http://127.0.0.1:35695/v1', 'gpt-4o', true, NULL, 1, 82, 1798280309.088332, 0.0050059269999565, 0.0013114620001033472, 0, 200, NULL, 'req_2', NULL, 'gpt-4o', 'stop', 'stop', NULL, false, NULL, NULL, NULL, NULL, NULL, NULL, '\x378d16626f6010d1da9470c1fd70802c', NULL, NULL, '{}', '{}', '{}', '[]', NULL, 'Où est 7', NULL);
INSERT INTO everycall.stored_parts OVERRIDING SYSTEM VALUE VALUES (1, '\x0574519797502b847634c2ae3b90f279', 2, NULL, '{"type":"function","function":{"name":"find_order","parameters":{"type":"object"}}}', NULL);
INSERT INTO everycall.stored_parts OVERRIDING SYSTEM VALUE VALUES (2, '\x378d16626f6010d1da9470c1fd70802c', 2, NULL, '{"role":"user","content":"Order 7?"}', NULL);
INSERT INTO everycall.stored_parts OVERRIDING SYSTEM VALUE VALUES (3, '\x8df841413d2361a55f99c9df26903406', 2, NULL, '{"role":"system","content":"You greet the customers of a bicycle shop, briefly."}', NULL);
INSERT INTO everycall.stored_parts OVERRIDING SYSTEM VALUE VALUES (4, '\x96f058606740272cfe451ccbb6db4704', 2, '\x0574519797502b847634c2ae3b90f279', NULL, NULL);
INSERT INTO everycall.stored_parts OVERRIDING SYSTEM VALUE VALUES (5, '\xd0e12c2628e0d86622e4107ddacf84aa', 2, NULL, 'You greet the customers of a bicycle shop, briefly.', NULL);
INSERT INTO everycall.stored_runs OVERRIDING SYSTEM VALUE VALUES (1, '547e60fec8402522', 'shop', 1798280308.3826647, 1798280309.0903785, 'ok', NULL);
INSERT INTO everycall.stored_steps OVERRIDING SYSTEM VALUE VALUES (2, 1, 1798280309.0819175, '6f923c23dfdf780400000004', 1, 2, 'ok', '6f923c23dfdf780400000002', 'title', 'aux', 'ann', '6f923c23dfdf780400000001', NULL, NULL, 'title', NULL, NULL, NULL, 1798280309.0886955, NULL, NULL, '{}', NULL);
INSERT INTO everycall.stored_steps OVERRIDING SYSTEM VALUE VALUES (1, 1, 1798280309.0172043, '6f923c23dfdf780400000002', 1, 2, 'ok', NULL, 'turn', 'turn', 'ann', '6f923c23dfdf780400000001', NULL, NULL, NULL, NULL, NULL, NULL, 1798280309.0887063, NULL, NULL, '{}', NULL);
INSERT INTO everycall.stored_tallies VALUES (1, 'aux', '"title"', 20813, false, 1, 1, 0, 1, 0, 0, 0, NULL, NULL, NULL, NULL, NULL);
INSERT INTO everycall.stored_tallies VALUES (1, 'aux', 'null', 20813, false, 1, 1, 0, 0, 0, 4.5e-06, 0, 10, 5, 0, NULL, 0);
INSERT INTO everycall.stored_tallies VALUES (1, 'leg', 'null', 20813, false, 2, 2, 0, 1, 0, 4.5e-06, 0, 10, 5, 0, NULL, 0);
INSERT INTO everycall.stored_tallies VALUES (1, 'model', '"gpt-4o"', 20813, false, 1, 1, 0, 1, 0, 0, 0, NULL, NULL, NULL, NULL, NULL);
INSERT INTO everycall.stored_tallies VALUES (1, 'model', '"gpt-4o-mini"', 20813, false, 1, 1, 0, 0, 0, 4.5e-06, 0, 10, 5, 0, NULL, 0);
INSERT INTO everycall.stored_tallies VALUES (1, 'provider', '"127.0.0.1"', 20813, false, 2, 2, 0, 1, 0, 4.5e-06, 0, 10, 5, 0, NULL, 0);
INSERT INTO everycall.stored_tallies VALUES (1, 'run', 'null', 20813, false, 2, 2, 0, 1, 0, 4.5e-06, 0, 10, 5, 0, NULL, 0);
INSERT INTO everycall.stored_tallies VALUES (1, 'session', '"ann"', 20813, false, 2, 2, 0, 1, 0, 4.5e-06, 0, 10, 5, 0, NULL, 0);
INSERT INTO everycall.stored_tallies VALUES (1, 'step', '"title"', 20813, false, 1, 1, 0, 1, 0, 0, 0, NULL, NULL, NULL, NULL, NULL);
INSERT INTO everycall.stored_tallies VALUES (1, 'step', '"turn"', 20813, false, 1, 1, 0, 0, 0, 4.5e-06, 0, 10, 5, 0, NULL, 0);
INSERT INTO everycall.stored_writers OVERRIDING SYSTEM VALUE VALUES (1, 1, 'e484b79f1b4ff014', false, '9981b260-6e77-44fc-8479-9d513dd2fd88 pid:[4026531836]', 15410, '137881', 1798280309.100736, true, 3, 0);
SELECT pg_catalog.setval('everycall.stored_attempts_seq_seq', 2, true);
SELECT pg_catalog.setval('everycall.stored_events_seq_seq', 1, false);
SELECT pg_catalog.setval('everycall.stored_parts_seq_seq', 5, true);
SELECT pg_catalog.setval('everycall.stored_runs_seq_seq', 1, true);
SELECT pg_catalog.setval('everycall.stored_steps_seq_seq', 3, true);
SELECT pg_catalog.setval('everycall.stored_writers_seq_seq', 1, true);
ALTER TABLE ONLY everycall.everycall_format
    ADD CONSTRAINT everycall_format_pkey PRIMARY KEY (format);
ALTER TABLE ONLY everycall.stored_attempts
    ADD CONSTRAINT stored_attempts_pkey PRIMARY KEY (seq);
ALTER TABLE ONLY everycall.stored_attempts
    ADD CONSTRAINT stored_attempts_run_started_at_id_key UNIQUE (run, started_at, id);
ALTER TABLE ONLY everycall.stored_events
    ADD CONSTRAINT stored_events_pkey PRIMARY KEY (seq);
ALTER TABLE ONLY everycall.stored_events
    ADD CONSTRAINT stored_events_run_at_writer_number_key UNIQUE (run, at, writer, number);
ALTER TABLE ONLY everycall.stored_parts
    ADD CONSTRAINT stored_parts_hash_key UNIQUE (hash);
ALTER TABLE ONLY everycall.stored_parts
    ADD CONSTRAINT stored_parts_pkey PRIMARY KEY (seq);
ALTER TABLE ONLY everycall.stored_runs
    ADD CONSTRAINT stored_runs_id_key UNIQUE (id);
ALTER TABLE ONLY everycall.stored_runs
    ADD CONSTRAINT stored_runs_pkey PRIMARY KEY (seq);
ALTER TABLE ONLY everycall.stored_steps
    ADD CONSTRAINT stored_steps_pkey PRIMARY KEY (seq);
ALTER TABLE ONLY everycall.stored_steps
    ADD CONSTRAINT stored_steps_run_started_at_id_key UNIQUE (run, started_at, id);
ALTER TABLE ONLY everycall.stored_tallies
    ADD CONSTRAINT stored_tallies_pkey PRIMARY KEY (run, dimension, key, day, repeated);
ALTER TABLE ONLY everycall.stored_writers
    ADD CONSTRAINT stored_writers_pkey PRIMARY KEY (seq);
ALTER TABLE ONLY everycall.stored_writers
    ADD CONSTRAINT stored_writers_run_token_key UNIQUE (run, token);
CREATE INDEX stored_attempts_by_time ON everycall.stored_attempts USING btree (started_at);
CREATE INDEX stored_attempts_running ON everycall.stored_attempts USING btree (run) WHERE (outcome = 'running'::text);
CREATE INDEX stored_events_by_time ON everycall.stored_events USING btree (at);
CREATE INDEX stored_runs_by_time ON everycall.stored_runs USING btree (started_at);
CREATE INDEX stored_steps_by_time ON everycall.stored_steps USING btree (started_at);
CREATE INDEX stored_writers_open ON everycall.stored_writers USING btree (run) WHERE (NOT closed);
