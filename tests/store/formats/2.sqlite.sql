-- A store of format 2. Never edit this: every later release must read it, and write to it.
PRAGMA auto_vacuum = INCREMENTAL;
BEGIN TRANSACTION;
CREATE TABLE everycall_store (epoch BIGINT NOT NULL);
INSERT INTO "everycall_store" VALUES(2);
CREATE TABLE stored_attempts (
    seq INTEGER PRIMARY KEY,
    run BIGINT NOT NULL,
    started_at REAL NOT NULL,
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
    ended_at REAL,
    duration_s REAL,
    first_chunk_s REAL,
    lost_s REAL,
    status BIGINT,
    error_type TEXT,
    provider_request_id TEXT,
    incomplete TEXT,
    response_model TEXT,
    finish_reason TEXT,
    provider_finish_reason TEXT,
    cost_usd REAL,
    has_usage BOOLEAN NOT NULL,
    input_tokens BIGINT,
    output_tokens BIGINT,
    cache_read_tokens BIGINT,
    cache_write_tokens BIGINT,
    reasoning_tokens BIGINT,
    system_prompt_part BLOB,
    message_parts BLOB,               -- as stored_parts.members; NULL where content was not kept
    tool_parts BLOB,
    params_part BLOB,                 -- large params, in place of `params`
    params TEXT,                        -- JSON, as are the next three
    attributes TEXT NOT NULL,
    rate_limit TEXT NOT NULL,
    tool_calls TEXT NOT NULL,
    error TEXT,
    text TEXT,
    exact BLOB, caller TEXT, system_parts BLOB, response_id TEXT, late_reply TEXT, reasoning TEXT, refusal TEXT, server_tool_calls TEXT NOT NULL DEFAULT '[]', other_choices TEXT NOT NULL DEFAULT '[]', blocks TEXT NOT NULL DEFAULT '[]', reply_redacted BOOLEAN, cost_source TEXT, unpriced_fees TEXT NOT NULL DEFAULT '[]', estimated_cost_usd REAL, response_hash BIGINT,
    -- With the time in the key, new entries fall on one page of the index, whatever the ids are like.
    UNIQUE (run, started_at, id)
);
INSERT INTO "stored_attempts" VALUES(1,1,1700000000.01,'attempt-00000001',1,2,'error',0,'call-00000000001',0,NULL,'live','step-1','s',NULL,NULL,NULL,NULL,NULL,NULL,NULL,'openai.chat','openai','https://api.openai.com/v1','gpt-4o-mini',0,NULL,2,200,1700000000.51,0.5,NULL,0.0,429,'rate_limit','req_00000000000000000000000000000001',NULL,'gpt-4o-mini-2024-07-18','stop','stop',NULL,0,NULL,NULL,NULL,NULL,NULL,X'DA7D8D0A09B9C2479B68889DC45D1800',X'A9D0FC1B1666DEE20E13FFE13A59EE0B81F43A90502CF4AD935521B62FA9BEDC',NULL,NULL,'{"temperature":0.2}','{}','{}','[]','Slow down',NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,'[]','[]','[]',NULL,NULL,'[]',NULL,NULL);
INSERT INTO "stored_attempts" VALUES(2,1,1700000000.02,'attempt-00000002',1,2,'ok',0,'call-00000000002',1,NULL,'live','step-1',NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,'openai.chat','openai','https://api.openai.com/v1','gpt-4o-mini',0,NULL,2,200,1700000000.52,0.5,NULL,0.5,200,NULL,'req_00000000000000000000000000000002',NULL,'gpt-4o-mini-2024-07-18','stop','stop',1.52587890625e-05,1,20,5,0,NULL,NULL,X'39797789ED4C7EA0D5A06CD078125351',X'20509988FD3F94014D87D440F4318AC762C3AC8EE4DF0AAB6E94B70A712EDC3C5359329278AE97AEDB5873DB13B83D9E52451D529E882E652E8FA6EDE3435E7603FF67E30273276578F9208355D61A21164DD19021D9E9214A140BAFABE9B362',X'FC5A7357A54DF9472AB4962B84A20DA2',X'CBAA943CBA97C21C438BC71A7B2B8E11',NULL,'{"user":7}','{"retry-after":"2"}','[{"id":"1","name":"add","arguments":"{\"a\":1}"}]',NULL,'� é',X'7B226D61785F746F6B656E73223A20313030303030303030303030303030303030303030303030303030303030302C202274657874223A2022EDA08020C3A9227D',NULL,NULL,NULL,NULL,NULL,NULL,'[]','[]','[]',NULL,NULL,'[]',NULL,NULL);
INSERT INTO "stored_attempts" VALUES(3,3,1700000000.03,'attempt-00000003',3,1,'running',0,'call-00000000003',0,NULL,'live','step-2',NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,'openai.chat','openai','https://api.openai.com/v1','gpt-4o-mini',0,NULL,2,200,NULL,0.5,NULL,0.0,NULL,NULL,'req_00000000000000000000000000000003',NULL,'gpt-4o-mini-2024-07-18','stop','stop',NULL,0,NULL,NULL,NULL,NULL,NULL,X'DA7D8D0A09B9C2479B68889DC45D1800',NULL,NULL,NULL,'{}','{}','{}','[]',NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,'[]','[]','[]',NULL,NULL,'[]',NULL,NULL);
INSERT INTO "stored_attempts" VALUES(4,1,1700000000.04,'attempt-00000004',4,1,'ok',0,'call-00000000004',0,NULL,'live','step-1',NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,'openai.chat','openai','https://api.openai.com/v1','gpt-4o-mini',0,NULL,20,200,1700000000.54,0.5,NULL,0.0,200,NULL,'req_00000000000000000000000000000004',NULL,'gpt-4o-mini-2024-07-18','stop','stop',1.52587890625e-05,1,20,5,0,NULL,NULL,X'DA7D8D0A09B9C2479B68889DC45D1800',X'EE7F78B066C23F4AE6C8E0E4B5996E6652B27846A956EDF01F2E408FAC50615565EF2E1C326BB2DEE58632DBB9862982C0A682591F55B960B2302D4495A166F1A3A3DC4657233E20D654CAD4489AE207',NULL,NULL,'{}','{}','{}','[]',NULL,'Hello world',NULL,'agent.py:3 main',X'685221EAF940E687F05383D6B25E3815','resp_1',NULL,'Think.',NULL,'[]','[]','[{"kind":"reasoning","end":6,"signature":"c2ln"},{"kind":"text","end":11}]',NULL,'list','[]',NULL,2772206617979619555);
CREATE TABLE stored_budgets (
    id TEXT PRIMARY KEY,  -- The hash of its key, then its period.
    usd REAL NOT NULL,
    calls BIGINT NOT NULL,
    tokens BIGINT NOT NULL,
    used_at REAL NOT NULL
);
CREATE TABLE stored_cooldowns (
    fallback TEXT NOT NULL,
    leg TEXT NOT NULL,
    version BIGINT NOT NULL,
    down_since REAL,
    until REAL NOT NULL,
    held_until REAL NOT NULL,
    cooldown_s REAL NOT NULL,
    prober TEXT,
    prober_since REAL NOT NULL,
    prober_seen_at REAL NOT NULL,
    wanted_by TEXT,
    handovers BIGINT NOT NULL,
    PRIMARY KEY (fallback, leg)
);
CREATE TABLE stored_events (
    seq INTEGER PRIMARY KEY,
    run BIGINT NOT NULL,
    at REAL NOT NULL,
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
    duration_s REAL,
    error TEXT,
    error_type TEXT,
    status BIGINT,
    delay_s REAL,
    abandon_reason TEXT,
    reason TEXT,
    degrade_from TEXT,
    degrade_to TEXT,
    cooldown_seconds REAL,
    cooldown_remaining_s REAL,
    down_s REAL,
    exact BLOB,
    UNIQUE (run, at, writer, number)
);
INSERT INTO "stored_events" VALUES(1,1,1700000000.0,1,2,1,'retry','text','text','text','text','step-1',1,2,NULL,NULL,NULL,'text',NULL,0.25,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL);
INSERT INTO "stored_events" VALUES(2,1,1700000000.0,1,2,2,'degrade','text','text','text','text','step-1',1,NULL,NULL,NULL,'text',NULL,NULL,NULL,NULL,'text','text','text',0.25,0.25,NULL,NULL);
CREATE TABLE stored_parts (
    seq INTEGER PRIMARY KEY,
    hash BLOB NOT NULL UNIQUE,        -- xxh3-128 of the bytes, with seed 0 for a text and 1 for a list
    epoch BIGINT NOT NULL,              -- the last epoch in which a writer used it
    members BLOB,                     -- hashes, end to end; a list among them stands for its members
    body TEXT,
    exact BLOB                        -- the text's own bytes
);
INSERT INTO "stored_parts" VALUES(1,X'DA7D8D0A09B9C2479B68889DC45D1800',2,NULL,'You are a careful assistant.',NULL);
INSERT INTO "stored_parts" VALUES(2,X'A9D0FC1B1666DEE20E13FFE13A59EE0B',2,NULL,'{"role":"system","content":"You are a careful assistant."}',NULL);
INSERT INTO "stored_parts" VALUES(3,X'81F43A90502CF4AD935521B62FA9BEDC',2,NULL,'{"role": "user", "content": "f5b165224a58b791df6af1d8303e61cdc4bb86c3"}',NULL);
INSERT INTO "stored_parts" VALUES(4,X'39797789ED4C7EA0D5A06CD078125351',2,NULL,'a�b',X'610062');
INSERT INTO "stored_parts" VALUES(5,X'4121F3CA23A86D16EF9434988B014910',2,NULL,'{"role":"user","content":"0"}',NULL);
INSERT INTO "stored_parts" VALUES(6,X'A378B2D26D6AD5C65B882D15C8E7E2F5',2,NULL,'{"role":"user","content":"1"}',NULL);
INSERT INTO "stored_parts" VALUES(7,X'1BB298D9471FEBE2CD9BB26E59455765',2,NULL,'{"role":"user","content":"2"}',NULL);
INSERT INTO "stored_parts" VALUES(8,X'05D52B7570F385A920307501C5D84606',2,NULL,'{"role":"user","content":"3"}',NULL);
INSERT INTO "stored_parts" VALUES(9,X'10BBFA0A171AEBFB672E493C73845A34',2,NULL,'{"role":"user","content":"4"}',NULL);
INSERT INTO "stored_parts" VALUES(10,X'895F0BBA603CA60F71DA3B4B05443BFB',2,NULL,'{"role":"user","content":"5"}',NULL);
INSERT INTO "stored_parts" VALUES(11,X'49406C9266A78E880DC453040CF836F4',2,NULL,'{"role":"user","content":"6"}',NULL);
INSERT INTO "stored_parts" VALUES(12,X'220582CD1E9D8B0E67C970B0E8E70C21',2,NULL,'{"role":"user","content":"7"}',NULL);
INSERT INTO "stored_parts" VALUES(13,X'33281ED1CB1C905AA613B7B287B498C5',2,NULL,'{"role":"user","content":"8"}',NULL);
INSERT INTO "stored_parts" VALUES(14,X'1AFD0E8E7E81B6F93FE618374BE3F29C',2,NULL,'{"role":"user","content":"9"}',NULL);
INSERT INTO "stored_parts" VALUES(15,X'234FE391D997830B8AB90E3689069323',2,NULL,'{"role":"user","content":"10"}',NULL);
INSERT INTO "stored_parts" VALUES(16,X'38E71B4EC004884C9F43A8CF58D11747',2,NULL,'{"role":"user","content":"11"}',NULL);
INSERT INTO "stored_parts" VALUES(17,X'A74A9201FEEE22ADA19EA97B509B88CC',2,NULL,'{"role":"user","content":"12"}',NULL);
INSERT INTO "stored_parts" VALUES(18,X'C032CAA2B5EF692E3B27EC83F080D8A3',2,NULL,'{"role":"user","content":"13"}',NULL);
INSERT INTO "stored_parts" VALUES(19,X'D606AF88D5D4795CEA9B0F9BD526971F',2,NULL,'{"role":"user","content":"14"}',NULL);
INSERT INTO "stored_parts" VALUES(20,X'B753DA7F868B96E259D15CE91EB29D8A',2,NULL,'{"role":"user","content":"15"}',NULL);
INSERT INTO "stored_parts" VALUES(21,X'73991D58BCE8A7E338168ACC573FE56D',2,NULL,'{"role":"user","content":"16"}',NULL);
INSERT INTO "stored_parts" VALUES(22,X'05EBED59F64F76BC9E3DB5919A948E21',2,NULL,'{"role":"user","content":"17"}',NULL);
INSERT INTO "stored_parts" VALUES(23,X'1DAF912063AAC4A172AE26A1B531C53A',2,NULL,'{"role":"user","content":"18"}',NULL);
INSERT INTO "stored_parts" VALUES(24,X'1706F323460E5A254F20ADFC1A1CFFBF',2,NULL,'{"role":"user","content":"19"}',NULL);
INSERT INTO "stored_parts" VALUES(25,X'72CFD413D147FDDBB4FDAAA2F1FFCAC1',2,NULL,'{"role":"user","content":"20"}',NULL);
INSERT INTO "stored_parts" VALUES(26,X'92AFB97A393A8E779DEBD92204566AC6',2,NULL,'{"role":"user","content":"21"}',NULL);
INSERT INTO "stored_parts" VALUES(27,X'0A51959B66611FCC0A8B7E6AECB9F90A',2,NULL,'{"role":"user","content":"22"}',NULL);
INSERT INTO "stored_parts" VALUES(28,X'164DD19021D9E9214A140BAFABE9B362',2,NULL,'{"role":"user","content":"23"}',NULL);
INSERT INTO "stored_parts" VALUES(29,X'EEAE1836413BF0D289EEA41DCC5C627A',2,X'4121F3CA23A86D16EF9434988B014910A378B2D26D6AD5C65B882D15C8E7E2F51BB298D9471FEBE2CD9BB26E59455765',NULL,NULL);
INSERT INTO "stored_parts" VALUES(30,X'14FCBE71D45EA148D3012D2AD516339C',2,X'05D52B7570F385A920307501C5D8460610BBFA0A171AEBFB672E493C73845A34',NULL,NULL);
INSERT INTO "stored_parts" VALUES(31,X'62C3AC8EE4DF0AAB6E94B70A712EDC3C',2,X'895F0BBA603CA60F71DA3B4B05443BFB49406C9266A78E880DC453040CF836F4220582CD1E9D8B0E67C970B0E8E70C2133281ED1CB1C905AA613B7B287B498C51AFD0E8E7E81B6F93FE618374BE3F29C',NULL,NULL);
INSERT INTO "stored_parts" VALUES(32,X'5359329278AE97AEDB5873DB13B83D9E',2,X'234FE391D997830B8AB90E368906932338E71B4EC004884C9F43A8CF58D11747A74A9201FEEE22ADA19EA97B509B88CCC032CAA2B5EF692E3B27EC83F080D8A3D606AF88D5D4795CEA9B0F9BD526971FB753DA7F868B96E259D15CE91EB29D8A73991D58BCE8A7E338168ACC573FE56D05EBED59F64F76BC9E3DB5919A948E21',NULL,NULL);
INSERT INTO "stored_parts" VALUES(33,X'52451D529E882E652E8FA6EDE3435E76',2,X'1DAF912063AAC4A172AE26A1B531C53A1706F323460E5A254F20ADFC1A1CFFBF',NULL,NULL);
INSERT INTO "stored_parts" VALUES(34,X'03FF67E30273276578F9208355D61A21',2,X'72CFD413D147FDDBB4FDAAA2F1FFCAC192AFB97A393A8E779DEBD92204566AC60A51959B66611FCC0A8B7E6AECB9F90A',NULL,NULL);
INSERT INTO "stored_parts" VALUES(35,X'20509988FD3F94014D87D440F4318AC7',2,X'EEAE1836413BF0D289EEA41DCC5C627A14FCBE71D45EA148D3012D2AD516339C',NULL,NULL);
INSERT INTO "stored_parts" VALUES(36,X'7D6BAFB48A65F2BB7AF886D920860097',2,NULL,'{"name":"add"}',NULL);
INSERT INTO "stored_parts" VALUES(37,X'FC5A7357A54DF9472AB4962B84A20DA2',2,X'7D6BAFB48A65F2BB7AF886D920860097',NULL,NULL);
INSERT INTO "stored_parts" VALUES(38,X'CBAA943CBA97C21C438BC71A7B2B8E11',2,NULL,'{"stop":"xxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxx"}',NULL);
INSERT INTO "stored_parts" VALUES(39,X'685221EAF940E687F05383D6B25E3815',2,X'F8FD686DB162F8B77F189D36E0CC1844',NULL,NULL);
INSERT INTO "stored_parts" VALUES(40,X'EE7F78B066C23F4AE6C8E0E4B5996E66',2,X'CE7661982AE277A971FD390A02CD666FCAF439DBD6FA960DA16E7DDE0B469D2E633BB2435D82B7992A531E0EF2B26F8F1DC29447BB065C1640F9AEB4736FE10A',NULL,NULL);
INSERT INTO "stored_parts" VALUES(41,X'52B27846A956EDF01F2E408FAC506155',2,X'6FB8306B0A580E1082A7D474FD51DEB4C8AE615F81D7A6CD43D9613DB5E65C1FBECB1377149D4546F59BA0391CB9D95531F5C606D2421A52E03BEB226295BCEEA87B759D16E2B7D856934D03D9E99F38E2E065D01ED45534E6DDE0B6875AFD8068E883030CF3B195F807B81A39C38AEA04239FB6F6DD29CC0F7B650E12EB69B0',NULL,NULL);
INSERT INTO "stored_parts" VALUES(42,X'65EF2E1C326BB2DEE58632DBB9862982',2,X'87D86AEF4D5CF0B78D48FCB352BD9FDE8397E5A56158FAA4D0A21F9081386AF49FC6B56DB238F8029E3AFF9342C4099BECB6D77B77A0BC23CE7B0335852B8E827029CC9948E537C1CCFE4DB64E4F876F191DB1901E76F17CE33CDB774F80E9BE',NULL,NULL);
INSERT INTO "stored_parts" VALUES(43,X'C0A682591F55B960B2302D4495A166F1',2,NULL,'{"role": "user", "content": "c75f672edcd5701f228353a9c73ae67265b4a55584a04f3d622bac32698fb0f392e0507db4e9d0a08b0e797eb264d72e925fd27a0017a44b00305575"}',NULL);
INSERT INTO "stored_parts" VALUES(44,X'A3A3DC4657233E20D654CAD4489AE207',2,NULL,'{"role": "user", "content": "571e58ad6eae120b46f3efc88ba739e52f453d851270e51ec01ef182a941123312b0be648c0ee05804652fffaf9479872ed2134a654caf95825af425"}',NULL);
INSERT INTO "stored_parts" VALUES(45,X'F8FD686DB162F8B77F189D36E0CC1844',2,NULL,'{"type":"text","text":"Be brief."}',NULL);
INSERT INTO "stored_parts" VALUES(46,X'CE7661982AE277A971FD390A02CD666F',2,NULL,'{"role": "user", "content": "cd072cd8be6f9f62ac4c09c28206e7e35594aa6b342f5d0a3a5e4842fab428f762e6e282e5c1657c78c3a967b36711eb3906a7c8603d71d409e7a54d"}',NULL);
INSERT INTO "stored_parts" VALUES(47,X'CAF439DBD6FA960DA16E7DDE0B469D2E',2,NULL,'{"role": "user", "content": "f5b165224a58b791df6af1d8303e61cdc4bb86c3d1c427103c344c4189eb2f1e7bd5d47e446fcec2a3d811736110e5781bcccea696762e6116c6e9c9"}',NULL);
INSERT INTO "stored_parts" VALUES(48,X'633BB2435D82B7992A531E0EF2B26F8F',2,NULL,'{"role": "user", "content": "73a9bef499bbf4dc7bd2a4f2c8af5bd99f267a0ed3197217dd2bba1537436e5c2441e3d54410492b788768bcff2218cf8f7373abe8e394daf807e24e"}',NULL);
INSERT INTO "stored_parts" VALUES(49,X'1DC29447BB065C1640F9AEB4736FE10A',2,NULL,'{"role": "user", "content": "fd3feb3c9250b7974a9b528b69636321a461b55ef55b7beafd809a9a9e925b79a6342fa0fdb8b294d97fc6103d92089b25fa5e039f52a8e8a95f64d6"}',NULL);
INSERT INTO "stored_parts" VALUES(50,X'6FB8306B0A580E1082A7D474FD51DEB4',2,NULL,'{"role": "user", "content": "d7a56d3cfcf9a44dc716691acdaba1b8a912646543c6977a5a43ac2753cf10173122071113bd120536abce666699a58c091affea6a87144aff71eacc"}',NULL);
INSERT INTO "stored_parts" VALUES(51,X'C8AE615F81D7A6CD43D9613DB5E65C1F',2,NULL,'{"role": "user", "content": "457c769f39d8644199c0e5bdbcfbc85b37ce91cbde1fc1b0ea6b44f130436dd729fe69bd9e8ceba6a07d1dec25b1b087efe26c07ff0d21d7db0b3377"}',NULL);
INSERT INTO "stored_parts" VALUES(52,X'BECB1377149D4546F59BA0391CB9D955',2,NULL,'{"role": "user", "content": "fe5518cbe8dfe59296946bd26935a014be3a2b7c73a420c339a0f94237376d09889a1d00c7994425347aaea9cfd7239622956278262c2cf7ecb47dc2"}',NULL);
INSERT INTO "stored_parts" VALUES(53,X'31F5C606D2421A52E03BEB226295BCEE',2,NULL,'{"role": "user", "content": "38b4e652e44da7f2370d9e260e27136550a4a3a6d07f5c0c332f8b1224083fd22b902f8911e81818f8c99d5d5d9831957504d90e945de2e8f54ee781"}',NULL);
INSERT INTO "stored_parts" VALUES(54,X'A87B759D16E2B7D856934D03D9E99F38',2,NULL,'{"role": "user", "content": "3365093ae54fd35ea7f758f66c361860d1385720a6177031dae16eb4b010350ba1b3ce15d2240823d44a583f1000afcf5ce3c6ffb3d5a08148159b35"}',NULL);
INSERT INTO "stored_parts" VALUES(55,X'E2E065D01ED45534E6DDE0B6875AFD80',2,NULL,'{"role": "user", "content": "6ea687766eacfb9cf05e915ffceb6244aa5177230732a72f55ffd6dd5e8338ad50baa50136809c568653b6805174b6761ddbf6e5cd8acd9ad744b014"}',NULL);
INSERT INTO "stored_parts" VALUES(56,X'68E883030CF3B195F807B81A39C38AEA',2,NULL,'{"role": "user", "content": "d3704792b17e570850accb6d6c29897bb8cafd93270fcc0380dac23407ad6b7659d235d03a9ac57d77b8d6d205980b47c5f949a783b684cfefcd0429"}',NULL);
INSERT INTO "stored_parts" VALUES(57,X'04239FB6F6DD29CC0F7B650E12EB69B0',2,NULL,'{"role": "user", "content": "6d25cf734c49a1dd273e4d8fab5f5bdb8d1099ec05e8fdc7c1d734777648ab73bde201825045e4da32da5e96796b9d3078e6452f2969cccdc2710c83"}',NULL);
INSERT INTO "stored_parts" VALUES(58,X'87D86AEF4D5CF0B78D48FCB352BD9FDE',2,NULL,'{"role": "user", "content": "de767d796adadc442c1e50a84c1d758779e099aadb888b59e5748124ff39b361f2bfc7027ba222ff11e9ef5fe2a9877bdb0428468c6fb6a458f872cf"}',NULL);
INSERT INTO "stored_parts" VALUES(59,X'8397E5A56158FAA4D0A21F9081386AF4',2,NULL,'{"role": "user", "content": "7b614e428a186f4a4c116daf499fd7e80dfe1faf422d50cd2d186ed9b9e4d6e39d9e8b2f0d1ceaa692e3053b0f238baaa045ac2590eb85de2147a439"}',NULL);
INSERT INTO "stored_parts" VALUES(60,X'9FC6B56DB238F8029E3AFF9342C4099B',2,NULL,'{"role": "user", "content": "751d591be537aa9d0aa5dcb3b12155c1c139eca62ecef0863aefbaf01726373fb1ce6745949931bc05817a414606804a8f50ebbbfc9b9712322e90a8"}',NULL);
INSERT INTO "stored_parts" VALUES(61,X'ECB6D77B77A0BC23CE7B0335852B8E82',2,NULL,'{"role": "user", "content": "fc1b1af75abc7f354fcdfb022106758565f269bc06dc4209828573286a46bbe913be80fc71d32b3d7c4a52040016110ef15626e1083f0cce55ff6cae"}',NULL);
INSERT INTO "stored_parts" VALUES(62,X'7029CC9948E537C1CCFE4DB64E4F876F',2,NULL,'{"role": "user", "content": "abc18c5c6ff81e78f4c7007bd565f1485a68bd6ad562053a9dd05e72e69e7f01d405d668a6b2a8dab6685fa8063104b6b6584442274ee43cd8178fa2"}',NULL);
INSERT INTO "stored_parts" VALUES(63,X'191DB1901E76F17CE33CDB774F80E9BE',2,NULL,'{"role": "user", "content": "c1bca085abe9066a604983ce8629ad4d57fce2f51780995d9ae3244a3f5fb82cfd9d1fc4b53884b4cec047b4ef96498a6d6650a92b213d476494331c"}',NULL);
CREATE TABLE stored_reserves (
    budget TEXT NOT NULL,
    id TEXT NOT NULL,
    usd REAL NOT NULL,
    calls BIGINT NOT NULL,
    tokens BIGINT NOT NULL,
    lost_usd REAL NOT NULL,  -- What it is charged if its process dies.
    lost_tokens BIGINT NOT NULL,
    machine TEXT NOT NULL,
    pid BIGINT NOT NULL,
    born TEXT,
    seen_at REAL NOT NULL,
    expired BOOLEAN NOT NULL,
    PRIMARY KEY (budget, id)
);
CREATE TABLE stored_runs (
    seq INTEGER PRIMARY KEY AUTOINCREMENT,
    id TEXT NOT NULL UNIQUE,
    name TEXT,
    started_at REAL NOT NULL,
    ended_at REAL,
    outcome TEXT NOT NULL,              -- stays 'running' if the owner dies: see stored_writers
    exact BLOB
);
INSERT INTO "stored_runs" VALUES(1,'run','ended',1700000000.0,1700000060.0,'ok',NULL);
INSERT INTO "stored_runs" VALUES(3,'dead',NULL,1700000001.0,NULL,'running',NULL);
CREATE TABLE stored_steps (
    seq INTEGER PRIMARY KEY,
    run BIGINT NOT NULL,
    started_at REAL NOT NULL,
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
    ended_at REAL,
    error_type TEXT,
    error TEXT,
    attributes TEXT NOT NULL,           -- JSON
    exact BLOB, arguments TEXT, result TEXT,
    UNIQUE (run, started_at, id)
);
INSERT INTO "stored_steps" VALUES(1,1,1700000000.01,'step-1',1,2,'ok',NULL,'plan','turn','s',NULL,NULL,NULL,NULL,NULL,NULL,NULL,1700000001.01,NULL,NULL,'{"user":7}',NULL,NULL,NULL);
INSERT INTO "stored_steps" VALUES(2,3,1700000000.02,'step-2',3,1,'running',NULL,'plan','step',NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,'{}',NULL,NULL,NULL);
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
    cost_usd REAL,
    lost_s REAL,
    input_tokens REAL,                -- not integers, whose sum one absurd count could overflow
    output_tokens REAL,
    cache_read_tokens REAL,
    cache_write_tokens REAL,
    reasoning_tokens REAL, unpriced_fees BIGINT, estimated_cost_usd REAL, refused BIGINT,
    PRIMARY KEY (run, dimension, key, day, repeated)
) WITHOUT ROWID;
INSERT INTO "stored_tallies" VALUES(1,'aux','null',19675,0,2,3,1,0,0,3.0517578125e-05,0.5,40.0,10.0,0.0,NULL,NULL,0,0.0,0);
INSERT INTO "stored_tallies" VALUES(1,'leg','null',19675,0,2,3,1,0,0,3.0517578125e-05,0.5,40.0,10.0,0.0,NULL,NULL,0,0.0,0);
INSERT INTO "stored_tallies" VALUES(1,'model','"gpt-4o-mini"',19675,0,2,3,1,0,0,3.0517578125e-05,0.5,40.0,10.0,0.0,NULL,NULL,0,0.0,0);
INSERT INTO "stored_tallies" VALUES(1,'provider','"openai"',19675,0,2,3,1,0,0,3.0517578125e-05,0.5,40.0,10.0,0.0,NULL,NULL,0,0.0,0);
INSERT INTO "stored_tallies" VALUES(1,'run','null',19675,0,2,3,1,0,0,3.0517578125e-05,0.5,40.0,10.0,0.0,NULL,NULL,0,0.0,0);
INSERT INTO "stored_tallies" VALUES(1,'session','"s"',19675,0,1,1,1,0,0,0.0,0.0,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL);
INSERT INTO "stored_tallies" VALUES(1,'session','null',19675,0,1,2,0,0,0,3.0517578125e-05,0.5,40.0,10.0,0.0,NULL,NULL,0,0.0,0);
INSERT INTO "stored_tallies" VALUES(1,'step','"plan"',19675,0,1,2,1,0,0,1.52587890625e-05,0.5,20.0,5.0,0.0,NULL,NULL,NULL,NULL,NULL);
INSERT INTO "stored_tallies" VALUES(1,'step_id','"step-1"',19675,0,1,1,0,0,0,1.52587890625e-05,0.0,20.0,5.0,0.0,NULL,NULL,0,0.0,0);
CREATE TABLE stored_writers (
    seq INTEGER PRIMARY KEY AUTOINCREMENT,
    run BIGINT NOT NULL,
    token TEXT NOT NULL,
    joined BOOLEAN NOT NULL,            -- false for the process that owns and ends the run
    machine TEXT NOT NULL,              -- equal where process ids mean the same
    pid BIGINT NOT NULL,
    born TEXT,                          -- tells this process from a later one with its id
    seen_at REAL NOT NULL,            -- a heartbeat, by the database's clock
    closed BOOLEAN NOT NULL DEFAULT FALSE,
    revision BIGINT NOT NULL DEFAULT 0, -- rises with each write but a heartbeat; records carry theirs
    dropped BIGINT NOT NULL DEFAULT 0, sightings TEXT,
    UNIQUE (run, token)
);
INSERT INTO "stored_writers" VALUES(1,1,'2f96cfec27f9169b',0,'elsewhere',1,'1',1700000060.0,1,3,0,NULL);
INSERT INTO "stored_writers" VALUES(3,3,'3adf68fa37e52d29',0,'elsewhere',1,'1',1700000060.0,1,2,0,NULL);
INSERT INTO "stored_writers" VALUES(4,1,'9639fabe18d7f318',1,'elsewhere',22180,'180200',1.79858907684199070928e+09,1,2,0,NULL);
CREATE INDEX stored_runs_by_time ON stored_runs (started_at);
CREATE INDEX stored_writers_open ON stored_writers (run) WHERE NOT closed;
CREATE INDEX stored_attempts_by_time ON stored_attempts (started_at);
CREATE INDEX stored_attempts_running ON stored_attempts (run) WHERE outcome = 'running';
CREATE INDEX stored_steps_by_time ON stored_steps (started_at);
CREATE INDEX stored_events_by_time ON stored_events (at);
CREATE VIEW runs AS
SELECT r.id, r.name, r.started_at, r.ended_at, r.outcome,
    (SELECT CAST(sum(w.dropped) AS BIGINT) FROM stored_writers w WHERE w.run = r.seq) AS dropped
FROM stored_runs r;
CREATE VIEW fallback_events AS
SELECT e.name, e.leg, e.model, e.fallback, e.call_id, r.id AS run_id, e.step_id, e.streaming, e.at,
    e.attempt, e.mode, e.duration_s, e.error, e.error_type, e.status, e.delay_s, e.abandon_reason,
    e.reason, e.degrade_from, e.degrade_to, e.cooldown_seconds, e.cooldown_remaining_s, e.down_s
FROM stored_events e JOIN stored_runs r ON r.seq = e.run;
CREATE INDEX stored_attempts_by_response ON stored_attempts (response_hash, late_reply)
    WHERE response_hash IS NOT NULL;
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
    a.cost_usd, a.caller, a.response_id, a.late_reply, a.reasoning, a.refusal, a.server_tool_calls, a.other_choices, a.blocks, a.reply_redacted, a.cost_source, a.unpriced_fees, a.estimated_cost_usd
FROM stored_attempts a JOIN stored_runs r ON r.seq = a.run;
CREATE VIEW steps AS
SELECT s.id, r.id AS run_id, s.parent_id, s.name, s.kind, s.attributes,
    s.session_id, s.turn_id, s.task_id, s.platform, s.aux_task, s.trace_id, s.parent_span_id,
    s.trace_sampled, s.started_at, s.ended_at, s.outcome, s.error_type, s.error, s.arguments, s.result
FROM stored_steps s JOIN stored_runs r ON r.seq = s.run;
DELETE FROM "sqlite_sequence";
INSERT INTO "sqlite_sequence" VALUES('stored_runs',4);
INSERT INTO "sqlite_sequence" VALUES('stored_writers',4);
COMMIT;
PRAGMA application_id = 1702257516;
PRAGMA user_version = 2;
