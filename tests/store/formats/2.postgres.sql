-- A store of format 2. Never edit this: every later release must read it, and write to it.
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
    exact bytea,
    caller text,
    system_parts bytea,
    response_id text,
    late_reply text,
    reasoning text,
    refusal text,
    server_tool_calls text DEFAULT '[]'::text NOT NULL,
    other_choices text DEFAULT '[]'::text NOT NULL,
    blocks text DEFAULT '[]'::text NOT NULL,
    reply_redacted boolean,
    cost_source text,
    unpriced_fees text DEFAULT '[]'::text NOT NULL,
    estimated_cost_usd double precision,
    response_hash bigint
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
    a.cost_usd,
    a.caller,
    a.response_id,
    a.late_reply,
    a.reasoning,
    a.refusal,
    a.server_tool_calls,
    a.other_choices,
    a.blocks,
    a.reply_redacted,
    a.cost_source,
    a.unpriced_fees,
    a.estimated_cost_usd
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
    dropped bigint DEFAULT 0 NOT NULL,
    sightings text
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
    exact bytea,
    arguments text,
    result text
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
    s.error,
    s.arguments,
    s.result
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
CREATE TABLE everycall.stored_budgets (
    id text NOT NULL,
    usd double precision NOT NULL,
    calls bigint NOT NULL,
    tokens bigint NOT NULL,
    used_at double precision NOT NULL
);
CREATE TABLE everycall.stored_cooldowns (
    fallback text NOT NULL,
    leg text NOT NULL,
    version bigint NOT NULL,
    down_since double precision,
    until double precision NOT NULL,
    held_until double precision NOT NULL,
    cooldown_s double precision NOT NULL,
    prober text,
    prober_since double precision NOT NULL,
    prober_seen_at double precision NOT NULL,
    wanted_by text,
    handovers bigint NOT NULL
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
CREATE TABLE everycall.stored_reserves (
    budget text NOT NULL,
    id text NOT NULL,
    usd double precision NOT NULL,
    calls bigint NOT NULL,
    tokens bigint NOT NULL,
    lost_usd double precision NOT NULL,
    lost_tokens bigint NOT NULL,
    machine text NOT NULL,
    pid bigint NOT NULL,
    born text,
    seen_at double precision NOT NULL,
    expired boolean NOT NULL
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
    reasoning_tokens double precision,
    unpriced_fees bigint,
    estimated_cost_usd double precision,
    refused bigint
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
INSERT INTO everycall.everycall_format VALUES (2);
INSERT INTO everycall.everycall_store VALUES (2);
INSERT INTO everycall.stored_attempts OVERRIDING SYSTEM VALUE VALUES (1, 1, 1700000000.01, 'attempt-00000001', 1, 2, 'error', false, 'call-00000000001', 0, NULL, 'live', 'step-1', 's', NULL, NULL, NULL, NULL, NULL, NULL, NULL, 'openai.chat', 'openai', 'https://api.openai.com/v1', 'gpt-4o-mini', false, NULL, 2, 200, 1700000000.51, 0.5, NULL, 0, 429, 'rate_limit', 'req_00000000000000000000000000000001', NULL, 'gpt-4o-mini-2024-07-18', 'stop', 'stop', NULL, false, NULL, NULL, NULL, NULL, NULL, '\xda7d8d0a09b9c2479b68889dc45d1800', '\xa9d0fc1b1666dee20e13ffe13a59ee0b81f43a90502cf4ad935521b62fa9bedc', NULL, NULL, '{"temperature":0.2}', '{}', '{}', '[]', 'Slow down', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, '[]', '[]', '[]', NULL, NULL, '[]', NULL, NULL);
INSERT INTO everycall.stored_attempts OVERRIDING SYSTEM VALUE VALUES (2, 1, 1700000000.02, 'attempt-00000002', 1, 2, 'ok', false, 'call-00000000002', 1, NULL, 'live', 'step-1', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 'openai.chat', 'openai', 'https://api.openai.com/v1', 'gpt-4o-mini', false, NULL, 2, 200, 1700000000.52, 0.5, NULL, 0.5, 200, NULL, 'req_00000000000000000000000000000002', NULL, 'gpt-4o-mini-2024-07-18', 'stop', 'stop', 1.52587890625e-05, true, 20, 5, 0, NULL, NULL, '\x39797789ed4c7ea0d5a06cd078125351', '\x20509988fd3f94014d87d440f4318ac762c3ac8ee4df0aab6e94b70a712edc3c5359329278ae97aedb5873db13b83d9e52451d529e882e652e8fa6ede3435e7603ff67e30273276578f9208355d61a21164dd19021d9e9214a140bafabe9b362', '\xfc5a7357a54df9472ab4962b84a20da2', '\xcbaa943cba97c21c438bc71a7b2b8e11', NULL, '{"user":7}', '{"retry-after":"2"}', '[{"id":"1","name":"add","arguments":"{\"a\":1}"}]', NULL, '� é', '\x7b226d61785f746f6b656e73223a20313030303030303030303030303030303030303030303030303030303030302c202274657874223a2022eda08020c3a9227d', NULL, NULL, NULL, NULL, NULL, NULL, '[]', '[]', '[]', NULL, NULL, '[]', NULL, NULL);
INSERT INTO everycall.stored_attempts OVERRIDING SYSTEM VALUE VALUES (3, 3, 1700000000.03, 'attempt-00000003', 3, 1, 'running', false, 'call-00000000003', 0, NULL, 'live', 'step-2', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 'openai.chat', 'openai', 'https://api.openai.com/v1', 'gpt-4o-mini', false, NULL, 2, 200, NULL, 0.5, NULL, 0, NULL, NULL, 'req_00000000000000000000000000000003', NULL, 'gpt-4o-mini-2024-07-18', 'stop', 'stop', NULL, false, NULL, NULL, NULL, NULL, NULL, '\xda7d8d0a09b9c2479b68889dc45d1800', NULL, NULL, NULL, '{}', '{}', '{}', '[]', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, '[]', '[]', '[]', NULL, NULL, '[]', NULL, NULL);
INSERT INTO everycall.stored_attempts OVERRIDING SYSTEM VALUE VALUES (4, 1, 1700000000.04, 'attempt-00000004', 4, 1, 'ok', false, 'call-00000000004', 0, NULL, 'live', 'step-1', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 'openai.chat', 'openai', 'https://api.openai.com/v1', 'gpt-4o-mini', false, NULL, 20, 200, 1700000000.54, 0.5, NULL, 0, 200, NULL, 'req_00000000000000000000000000000004', NULL, 'gpt-4o-mini-2024-07-18', 'stop', 'stop', 1.52587890625e-05, true, 20, 5, 0, NULL, NULL, '\xda7d8d0a09b9c2479b68889dc45d1800', '\xee7f78b066c23f4ae6c8e0e4b5996e6652b27846a956edf01f2e408fac50615565ef2e1c326bb2dee58632dbb9862982c0a682591f55b960b2302d4495a166f1a3a3dc4657233e20d654cad4489ae207', NULL, NULL, '{}', '{}', '{}', '[]', NULL, 'Hello world', NULL, 'agent.py:3 main', '\x685221eaf940e687f05383d6b25e3815', 'resp_1', NULL, 'Think.', NULL, '[]', '[]', '[{"kind":"reasoning","end":6,"signature":"c2ln"},{"kind":"text","end":11}]', NULL, 'list', '[]', NULL, 2772206617979619555);
INSERT INTO everycall.stored_events OVERRIDING SYSTEM VALUE VALUES (3, 1, 1700000000, 1, 2, 1, 'retry', 'text', 'text', 'text', 'text', 'step-1', true, 2, NULL, NULL, NULL, 'text', NULL, 0.25, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO everycall.stored_events OVERRIDING SYSTEM VALUE VALUES (4, 1, 1700000000, 1, 2, 2, 'degrade', 'text', 'text', 'text', 'text', 'step-1', true, NULL, NULL, NULL, 'text', NULL, NULL, NULL, NULL, 'text', 'text', 'text', 0.25, 0.25, NULL, NULL);
INSERT INTO everycall.stored_parts OVERRIDING SYSTEM VALUE VALUES (39, '\x03ff67e30273276578f9208355d61a21', 2, '\x72cfd413d147fddbb4fdaaa2f1ffcac192afb97a393a8e779debd92204566ac60a51959b66611fcc0a8b7e6aecb9f90a', NULL, NULL);
INSERT INTO everycall.stored_parts OVERRIDING SYSTEM VALUE VALUES (40, '\x05d52b7570f385a920307501c5d84606', 2, NULL, '{"role":"user","content":"3"}', NULL);
INSERT INTO everycall.stored_parts OVERRIDING SYSTEM VALUE VALUES (41, '\x05ebed59f64f76bc9e3db5919a948e21', 2, NULL, '{"role":"user","content":"17"}', NULL);
INSERT INTO everycall.stored_parts OVERRIDING SYSTEM VALUE VALUES (42, '\x0a51959b66611fcc0a8b7e6aecb9f90a', 2, NULL, '{"role":"user","content":"22"}', NULL);
INSERT INTO everycall.stored_parts OVERRIDING SYSTEM VALUE VALUES (43, '\x10bbfa0a171aebfb672e493c73845a34', 2, NULL, '{"role":"user","content":"4"}', NULL);
INSERT INTO everycall.stored_parts OVERRIDING SYSTEM VALUE VALUES (44, '\x14fcbe71d45ea148d3012d2ad516339c', 2, '\x05d52b7570f385a920307501c5d8460610bbfa0a171aebfb672e493c73845a34', NULL, NULL);
INSERT INTO everycall.stored_parts OVERRIDING SYSTEM VALUE VALUES (45, '\x164dd19021d9e9214a140bafabe9b362', 2, NULL, '{"role":"user","content":"23"}', NULL);
INSERT INTO everycall.stored_parts OVERRIDING SYSTEM VALUE VALUES (46, '\x1706f323460e5a254f20adfc1a1cffbf', 2, NULL, '{"role":"user","content":"19"}', NULL);
INSERT INTO everycall.stored_parts OVERRIDING SYSTEM VALUE VALUES (47, '\x1afd0e8e7e81b6f93fe618374be3f29c', 2, NULL, '{"role":"user","content":"9"}', NULL);
INSERT INTO everycall.stored_parts OVERRIDING SYSTEM VALUE VALUES (48, '\x1bb298d9471febe2cd9bb26e59455765', 2, NULL, '{"role":"user","content":"2"}', NULL);
INSERT INTO everycall.stored_parts OVERRIDING SYSTEM VALUE VALUES (49, '\x1daf912063aac4a172ae26a1b531c53a', 2, NULL, '{"role":"user","content":"18"}', NULL);
INSERT INTO everycall.stored_parts OVERRIDING SYSTEM VALUE VALUES (50, '\x20509988fd3f94014d87d440f4318ac7', 2, '\xeeae1836413bf0d289eea41dcc5c627a14fcbe71d45ea148d3012d2ad516339c', NULL, NULL);
INSERT INTO everycall.stored_parts OVERRIDING SYSTEM VALUE VALUES (51, '\x220582cd1e9d8b0e67c970b0e8e70c21', 2, NULL, '{"role":"user","content":"7"}', NULL);
INSERT INTO everycall.stored_parts OVERRIDING SYSTEM VALUE VALUES (52, '\x234fe391d997830b8ab90e3689069323', 2, NULL, '{"role":"user","content":"10"}', NULL);
INSERT INTO everycall.stored_parts OVERRIDING SYSTEM VALUE VALUES (53, '\x33281ed1cb1c905aa613b7b287b498c5', 2, NULL, '{"role":"user","content":"8"}', NULL);
INSERT INTO everycall.stored_parts OVERRIDING SYSTEM VALUE VALUES (54, '\x38e71b4ec004884c9f43a8cf58d11747', 2, NULL, '{"role":"user","content":"11"}', NULL);
INSERT INTO everycall.stored_parts OVERRIDING SYSTEM VALUE VALUES (55, '\x39797789ed4c7ea0d5a06cd078125351', 2, NULL, 'a�b', '\x610062');
INSERT INTO everycall.stored_parts OVERRIDING SYSTEM VALUE VALUES (56, '\x4121f3ca23a86d16ef9434988b014910', 2, NULL, '{"role":"user","content":"0"}', NULL);
INSERT INTO everycall.stored_parts OVERRIDING SYSTEM VALUE VALUES (57, '\x49406c9266a78e880dc453040cf836f4', 2, NULL, '{"role":"user","content":"6"}', NULL);
INSERT INTO everycall.stored_parts OVERRIDING SYSTEM VALUE VALUES (58, '\x52451d529e882e652e8fa6ede3435e76', 2, '\x1daf912063aac4a172ae26a1b531c53a1706f323460e5a254f20adfc1a1cffbf', NULL, NULL);
INSERT INTO everycall.stored_parts OVERRIDING SYSTEM VALUE VALUES (59, '\x5359329278ae97aedb5873db13b83d9e', 2, '\x234fe391d997830b8ab90e368906932338e71b4ec004884c9f43a8cf58d11747a74a9201feee22ada19ea97b509b88ccc032caa2b5ef692e3b27ec83f080d8a3d606af88d5d4795cea9b0f9bd526971fb753da7f868b96e259d15ce91eb29d8a73991d58bce8a7e338168acc573fe56d05ebed59f64f76bc9e3db5919a948e21', NULL, NULL);
INSERT INTO everycall.stored_parts OVERRIDING SYSTEM VALUE VALUES (60, '\x62c3ac8ee4df0aab6e94b70a712edc3c', 2, '\x895f0bba603ca60f71da3b4b05443bfb49406c9266a78e880dc453040cf836f4220582cd1e9d8b0e67c970b0e8e70c2133281ed1cb1c905aa613b7b287b498c51afd0e8e7e81b6f93fe618374be3f29c', NULL, NULL);
INSERT INTO everycall.stored_parts OVERRIDING SYSTEM VALUE VALUES (61, '\x72cfd413d147fddbb4fdaaa2f1ffcac1', 2, NULL, '{"role":"user","content":"20"}', NULL);
INSERT INTO everycall.stored_parts OVERRIDING SYSTEM VALUE VALUES (62, '\x73991d58bce8a7e338168acc573fe56d', 2, NULL, '{"role":"user","content":"16"}', NULL);
INSERT INTO everycall.stored_parts OVERRIDING SYSTEM VALUE VALUES (63, '\x7d6bafb48a65f2bb7af886d920860097', 2, NULL, '{"name":"add"}', NULL);
INSERT INTO everycall.stored_parts OVERRIDING SYSTEM VALUE VALUES (64, '\x81f43a90502cf4ad935521b62fa9bedc', 2, NULL, '{"role": "user", "content": "f5b165224a58b791df6af1d8303e61cdc4bb86c3"}', NULL);
INSERT INTO everycall.stored_parts OVERRIDING SYSTEM VALUE VALUES (65, '\x895f0bba603ca60f71da3b4b05443bfb', 2, NULL, '{"role":"user","content":"5"}', NULL);
INSERT INTO everycall.stored_parts OVERRIDING SYSTEM VALUE VALUES (66, '\x92afb97a393a8e779debd92204566ac6', 2, NULL, '{"role":"user","content":"21"}', NULL);
INSERT INTO everycall.stored_parts OVERRIDING SYSTEM VALUE VALUES (67, '\xa378b2d26d6ad5c65b882d15c8e7e2f5', 2, NULL, '{"role":"user","content":"1"}', NULL);
INSERT INTO everycall.stored_parts OVERRIDING SYSTEM VALUE VALUES (68, '\xa74a9201feee22ada19ea97b509b88cc', 2, NULL, '{"role":"user","content":"12"}', NULL);
INSERT INTO everycall.stored_parts OVERRIDING SYSTEM VALUE VALUES (69, '\xa9d0fc1b1666dee20e13ffe13a59ee0b', 2, NULL, '{"role":"system","content":"You are a careful assistant."}', NULL);
INSERT INTO everycall.stored_parts OVERRIDING SYSTEM VALUE VALUES (70, '\xb753da7f868b96e259d15ce91eb29d8a', 2, NULL, '{"role":"user","content":"15"}', NULL);
INSERT INTO everycall.stored_parts OVERRIDING SYSTEM VALUE VALUES (71, '\xc032caa2b5ef692e3b27ec83f080d8a3', 2, NULL, '{"role":"user","content":"13"}', NULL);
INSERT INTO everycall.stored_parts OVERRIDING SYSTEM VALUE VALUES (72, '\xcbaa943cba97c21c438bc71a7b2b8e11', 2, NULL, '{"stop":"xxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxx"}', NULL);
INSERT INTO everycall.stored_parts OVERRIDING SYSTEM VALUE VALUES (73, '\xd606af88d5d4795cea9b0f9bd526971f', 2, NULL, '{"role":"user","content":"14"}', NULL);
INSERT INTO everycall.stored_parts OVERRIDING SYSTEM VALUE VALUES (74, '\xda7d8d0a09b9c2479b68889dc45d1800', 2, NULL, 'You are a careful assistant.', NULL);
INSERT INTO everycall.stored_parts OVERRIDING SYSTEM VALUE VALUES (75, '\xeeae1836413bf0d289eea41dcc5c627a', 2, '\x4121f3ca23a86d16ef9434988b014910a378b2d26d6ad5c65b882d15c8e7e2f51bb298d9471febe2cd9bb26e59455765', NULL, NULL);
INSERT INTO everycall.stored_parts OVERRIDING SYSTEM VALUE VALUES (76, '\xfc5a7357a54df9472ab4962b84a20da2', 2, '\x7d6bafb48a65f2bb7af886d920860097', NULL, NULL);
INSERT INTO everycall.stored_parts OVERRIDING SYSTEM VALUE VALUES (78, '\x04239fb6f6dd29cc0f7b650e12eb69b0', 2, NULL, '{"role": "user", "content": "6d25cf734c49a1dd273e4d8fab5f5bdb8d1099ec05e8fdc7c1d734777648ab73bde201825045e4da32da5e96796b9d3078e6452f2969cccdc2710c83"}', NULL);
INSERT INTO everycall.stored_parts OVERRIDING SYSTEM VALUE VALUES (79, '\x191db1901e76f17ce33cdb774f80e9be', 2, NULL, '{"role": "user", "content": "c1bca085abe9066a604983ce8629ad4d57fce2f51780995d9ae3244a3f5fb82cfd9d1fc4b53884b4cec047b4ef96498a6d6650a92b213d476494331c"}', NULL);
INSERT INTO everycall.stored_parts OVERRIDING SYSTEM VALUE VALUES (80, '\x1dc29447bb065c1640f9aeb4736fe10a', 2, NULL, '{"role": "user", "content": "fd3feb3c9250b7974a9b528b69636321a461b55ef55b7beafd809a9a9e925b79a6342fa0fdb8b294d97fc6103d92089b25fa5e039f52a8e8a95f64d6"}', NULL);
INSERT INTO everycall.stored_parts OVERRIDING SYSTEM VALUE VALUES (81, '\x31f5c606d2421a52e03beb226295bcee', 2, NULL, '{"role": "user", "content": "38b4e652e44da7f2370d9e260e27136550a4a3a6d07f5c0c332f8b1224083fd22b902f8911e81818f8c99d5d5d9831957504d90e945de2e8f54ee781"}', NULL);
INSERT INTO everycall.stored_parts OVERRIDING SYSTEM VALUE VALUES (82, '\x52b27846a956edf01f2e408fac506155', 2, '\x6fb8306b0a580e1082a7d474fd51deb4c8ae615f81d7a6cd43d9613db5e65c1fbecb1377149d4546f59ba0391cb9d95531f5c606d2421a52e03beb226295bceea87b759d16e2b7d856934d03d9e99f38e2e065d01ed45534e6dde0b6875afd8068e883030cf3b195f807b81a39c38aea04239fb6f6dd29cc0f7b650e12eb69b0', NULL, NULL);
INSERT INTO everycall.stored_parts OVERRIDING SYSTEM VALUE VALUES (83, '\x633bb2435d82b7992a531e0ef2b26f8f', 2, NULL, '{"role": "user", "content": "73a9bef499bbf4dc7bd2a4f2c8af5bd99f267a0ed3197217dd2bba1537436e5c2441e3d54410492b788768bcff2218cf8f7373abe8e394daf807e24e"}', NULL);
INSERT INTO everycall.stored_parts OVERRIDING SYSTEM VALUE VALUES (84, '\x65ef2e1c326bb2dee58632dbb9862982', 2, '\x87d86aef4d5cf0b78d48fcb352bd9fde8397e5a56158faa4d0a21f9081386af49fc6b56db238f8029e3aff9342c4099becb6d77b77a0bc23ce7b0335852b8e827029cc9948e537c1ccfe4db64e4f876f191db1901e76f17ce33cdb774f80e9be', NULL, NULL);
INSERT INTO everycall.stored_parts OVERRIDING SYSTEM VALUE VALUES (85, '\x685221eaf940e687f05383d6b25e3815', 2, '\xf8fd686db162f8b77f189d36e0cc1844', NULL, NULL);
INSERT INTO everycall.stored_parts OVERRIDING SYSTEM VALUE VALUES (86, '\x68e883030cf3b195f807b81a39c38aea', 2, NULL, '{"role": "user", "content": "d3704792b17e570850accb6d6c29897bb8cafd93270fcc0380dac23407ad6b7659d235d03a9ac57d77b8d6d205980b47c5f949a783b684cfefcd0429"}', NULL);
INSERT INTO everycall.stored_parts OVERRIDING SYSTEM VALUE VALUES (87, '\x6fb8306b0a580e1082a7d474fd51deb4', 2, NULL, '{"role": "user", "content": "d7a56d3cfcf9a44dc716691acdaba1b8a912646543c6977a5a43ac2753cf10173122071113bd120536abce666699a58c091affea6a87144aff71eacc"}', NULL);
INSERT INTO everycall.stored_parts OVERRIDING SYSTEM VALUE VALUES (88, '\x7029cc9948e537c1ccfe4db64e4f876f', 2, NULL, '{"role": "user", "content": "abc18c5c6ff81e78f4c7007bd565f1485a68bd6ad562053a9dd05e72e69e7f01d405d668a6b2a8dab6685fa8063104b6b6584442274ee43cd8178fa2"}', NULL);
INSERT INTO everycall.stored_parts OVERRIDING SYSTEM VALUE VALUES (89, '\x8397e5a56158faa4d0a21f9081386af4', 2, NULL, '{"role": "user", "content": "7b614e428a186f4a4c116daf499fd7e80dfe1faf422d50cd2d186ed9b9e4d6e39d9e8b2f0d1ceaa692e3053b0f238baaa045ac2590eb85de2147a439"}', NULL);
INSERT INTO everycall.stored_parts OVERRIDING SYSTEM VALUE VALUES (90, '\x87d86aef4d5cf0b78d48fcb352bd9fde', 2, NULL, '{"role": "user", "content": "de767d796adadc442c1e50a84c1d758779e099aadb888b59e5748124ff39b361f2bfc7027ba222ff11e9ef5fe2a9877bdb0428468c6fb6a458f872cf"}', NULL);
INSERT INTO everycall.stored_parts OVERRIDING SYSTEM VALUE VALUES (91, '\x9fc6b56db238f8029e3aff9342c4099b', 2, NULL, '{"role": "user", "content": "751d591be537aa9d0aa5dcb3b12155c1c139eca62ecef0863aefbaf01726373fb1ce6745949931bc05817a414606804a8f50ebbbfc9b9712322e90a8"}', NULL);
INSERT INTO everycall.stored_parts OVERRIDING SYSTEM VALUE VALUES (92, '\xa3a3dc4657233e20d654cad4489ae207', 2, NULL, '{"role": "user", "content": "571e58ad6eae120b46f3efc88ba739e52f453d851270e51ec01ef182a941123312b0be648c0ee05804652fffaf9479872ed2134a654caf95825af425"}', NULL);
INSERT INTO everycall.stored_parts OVERRIDING SYSTEM VALUE VALUES (93, '\xa87b759d16e2b7d856934d03d9e99f38', 2, NULL, '{"role": "user", "content": "3365093ae54fd35ea7f758f66c361860d1385720a6177031dae16eb4b010350ba1b3ce15d2240823d44a583f1000afcf5ce3c6ffb3d5a08148159b35"}', NULL);
INSERT INTO everycall.stored_parts OVERRIDING SYSTEM VALUE VALUES (94, '\xbecb1377149d4546f59ba0391cb9d955', 2, NULL, '{"role": "user", "content": "fe5518cbe8dfe59296946bd26935a014be3a2b7c73a420c339a0f94237376d09889a1d00c7994425347aaea9cfd7239622956278262c2cf7ecb47dc2"}', NULL);
INSERT INTO everycall.stored_parts OVERRIDING SYSTEM VALUE VALUES (95, '\xc0a682591f55b960b2302d4495a166f1', 2, NULL, '{"role": "user", "content": "c75f672edcd5701f228353a9c73ae67265b4a55584a04f3d622bac32698fb0f392e0507db4e9d0a08b0e797eb264d72e925fd27a0017a44b00305575"}', NULL);
INSERT INTO everycall.stored_parts OVERRIDING SYSTEM VALUE VALUES (96, '\xc8ae615f81d7a6cd43d9613db5e65c1f', 2, NULL, '{"role": "user", "content": "457c769f39d8644199c0e5bdbcfbc85b37ce91cbde1fc1b0ea6b44f130436dd729fe69bd9e8ceba6a07d1dec25b1b087efe26c07ff0d21d7db0b3377"}', NULL);
INSERT INTO everycall.stored_parts OVERRIDING SYSTEM VALUE VALUES (97, '\xcaf439dbd6fa960da16e7dde0b469d2e', 2, NULL, '{"role": "user", "content": "f5b165224a58b791df6af1d8303e61cdc4bb86c3d1c427103c344c4189eb2f1e7bd5d47e446fcec2a3d811736110e5781bcccea696762e6116c6e9c9"}', NULL);
INSERT INTO everycall.stored_parts OVERRIDING SYSTEM VALUE VALUES (98, '\xce7661982ae277a971fd390a02cd666f', 2, NULL, '{"role": "user", "content": "cd072cd8be6f9f62ac4c09c28206e7e35594aa6b342f5d0a3a5e4842fab428f762e6e282e5c1657c78c3a967b36711eb3906a7c8603d71d409e7a54d"}', NULL);
INSERT INTO everycall.stored_parts OVERRIDING SYSTEM VALUE VALUES (100, '\xe2e065d01ed45534e6dde0b6875afd80', 2, NULL, '{"role": "user", "content": "6ea687766eacfb9cf05e915ffceb6244aa5177230732a72f55ffd6dd5e8338ad50baa50136809c568653b6805174b6761ddbf6e5cd8acd9ad744b014"}', NULL);
INSERT INTO everycall.stored_parts OVERRIDING SYSTEM VALUE VALUES (101, '\xecb6d77b77a0bc23ce7b0335852b8e82', 2, NULL, '{"role": "user", "content": "fc1b1af75abc7f354fcdfb022106758565f269bc06dc4209828573286a46bbe913be80fc71d32b3d7c4a52040016110ef15626e1083f0cce55ff6cae"}', NULL);
INSERT INTO everycall.stored_parts OVERRIDING SYSTEM VALUE VALUES (102, '\xee7f78b066c23f4ae6c8e0e4b5996e66', 2, '\xce7661982ae277a971fd390a02cd666fcaf439dbd6fa960da16e7dde0b469d2e633bb2435d82b7992a531e0ef2b26f8f1dc29447bb065c1640f9aeb4736fe10a', NULL, NULL);
INSERT INTO everycall.stored_parts OVERRIDING SYSTEM VALUE VALUES (103, '\xf8fd686db162f8b77f189d36e0cc1844', 2, NULL, '{"type":"text","text":"Be brief."}', NULL);
INSERT INTO everycall.stored_runs OVERRIDING SYSTEM VALUE VALUES (1, 'run', 'ended', 1700000000, 1700000060, 'ok', NULL);
INSERT INTO everycall.stored_runs OVERRIDING SYSTEM VALUE VALUES (3, 'dead', NULL, 1700000001, NULL, 'running', NULL);
INSERT INTO everycall.stored_steps OVERRIDING SYSTEM VALUE VALUES (2, 1, 1700000000.01, 'step-1', 1, 2, 'ok', NULL, 'plan', 'turn', 's', NULL, NULL, NULL, NULL, NULL, NULL, NULL, 1700000001.01, NULL, NULL, '{"user":7}', NULL, NULL, NULL);
INSERT INTO everycall.stored_steps OVERRIDING SYSTEM VALUE VALUES (3, 3, 1700000000.02, 'step-2', 3, 1, 'running', NULL, 'plan', 'step', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, '{}', NULL, NULL, NULL);
INSERT INTO everycall.stored_tallies VALUES (1, 'session', '"s"', 19675, false, 1, 1, 1, 0, 0, 0, 0, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO everycall.stored_tallies VALUES (1, 'step', '"plan"', 19675, false, 1, 2, 1, 0, 0, 1.52587890625e-05, 0.5, 20, 5, 0, NULL, NULL, NULL, NULL, NULL);
INSERT INTO everycall.stored_tallies VALUES (1, 'aux', 'null', 19675, false, 2, 3, 1, 0, 0, 3.0517578125e-05, 0.5, 40, 10, 0, NULL, NULL, 0, 0, 0);
INSERT INTO everycall.stored_tallies VALUES (1, 'leg', 'null', 19675, false, 2, 3, 1, 0, 0, 3.0517578125e-05, 0.5, 40, 10, 0, NULL, NULL, 0, 0, 0);
INSERT INTO everycall.stored_tallies VALUES (1, 'model', '"gpt-4o-mini"', 19675, false, 2, 3, 1, 0, 0, 3.0517578125e-05, 0.5, 40, 10, 0, NULL, NULL, 0, 0, 0);
INSERT INTO everycall.stored_tallies VALUES (1, 'provider', '"openai"', 19675, false, 2, 3, 1, 0, 0, 3.0517578125e-05, 0.5, 40, 10, 0, NULL, NULL, 0, 0, 0);
INSERT INTO everycall.stored_tallies VALUES (1, 'run', 'null', 19675, false, 2, 3, 1, 0, 0, 3.0517578125e-05, 0.5, 40, 10, 0, NULL, NULL, 0, 0, 0);
INSERT INTO everycall.stored_tallies VALUES (1, 'session', 'null', 19675, false, 1, 2, 0, 0, 0, 3.0517578125e-05, 0.5, 40, 10, 0, NULL, NULL, 0, 0, 0);
INSERT INTO everycall.stored_tallies VALUES (1, 'step_id', '"step-1"', 19675, false, 1, 1, 0, 0, 0, 1.52587890625e-05, 0, 20, 5, 0, NULL, NULL, 0, 0, 0);
INSERT INTO everycall.stored_writers OVERRIDING SYSTEM VALUE VALUES (1, 1, '42a81edee1f89565', false, 'elsewhere', 1, '1', 1700000060, true, 3, 0, NULL);
INSERT INTO everycall.stored_writers OVERRIDING SYSTEM VALUE VALUES (3, 3, 'e492b96f786f66c6', false, 'elsewhere', 1, '1', 1700000060, true, 2, 0, NULL);
INSERT INTO everycall.stored_writers OVERRIDING SYSTEM VALUE VALUES (4, 1, '683fb27afd3d26f9', true, 'elsewhere', 22180, '180200', 1798589078.151868, true, 2, 0, NULL);
SELECT pg_catalog.setval('everycall.stored_attempts_seq_seq', 4, true);
SELECT pg_catalog.setval('everycall.stored_events_seq_seq', 4, true);
SELECT pg_catalog.setval('everycall.stored_parts_seq_seq', 103, true);
SELECT pg_catalog.setval('everycall.stored_runs_seq_seq', 4, true);
SELECT pg_catalog.setval('everycall.stored_steps_seq_seq', 3, true);
SELECT pg_catalog.setval('everycall.stored_writers_seq_seq', 4, true);
ALTER TABLE ONLY everycall.everycall_format
    ADD CONSTRAINT everycall_format_pkey PRIMARY KEY (format);
ALTER TABLE ONLY everycall.stored_attempts
    ADD CONSTRAINT stored_attempts_pkey PRIMARY KEY (seq);
ALTER TABLE ONLY everycall.stored_attempts
    ADD CONSTRAINT stored_attempts_run_started_at_id_key UNIQUE (run, started_at, id);
ALTER TABLE ONLY everycall.stored_budgets
    ADD CONSTRAINT stored_budgets_pkey PRIMARY KEY (id);
ALTER TABLE ONLY everycall.stored_cooldowns
    ADD CONSTRAINT stored_cooldowns_pkey PRIMARY KEY (fallback, leg);
ALTER TABLE ONLY everycall.stored_events
    ADD CONSTRAINT stored_events_pkey PRIMARY KEY (seq);
ALTER TABLE ONLY everycall.stored_events
    ADD CONSTRAINT stored_events_run_at_writer_number_key UNIQUE (run, at, writer, number);
ALTER TABLE ONLY everycall.stored_parts
    ADD CONSTRAINT stored_parts_hash_key UNIQUE (hash);
ALTER TABLE ONLY everycall.stored_parts
    ADD CONSTRAINT stored_parts_pkey PRIMARY KEY (seq);
ALTER TABLE ONLY everycall.stored_reserves
    ADD CONSTRAINT stored_reserves_pkey PRIMARY KEY (budget, id);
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
CREATE INDEX stored_attempts_by_response ON everycall.stored_attempts USING btree (response_hash, late_reply) WHERE (response_hash IS NOT NULL);
CREATE INDEX stored_attempts_by_time ON everycall.stored_attempts USING btree (started_at);
CREATE INDEX stored_attempts_running ON everycall.stored_attempts USING btree (run) WHERE (outcome = 'running'::text);
CREATE INDEX stored_events_by_time ON everycall.stored_events USING btree (at);
CREATE INDEX stored_runs_by_time ON everycall.stored_runs USING btree (started_at);
CREATE INDEX stored_steps_by_time ON everycall.stored_steps USING btree (started_at);
CREATE INDEX stored_writers_open ON everycall.stored_writers USING btree (run) WHERE (NOT closed);
