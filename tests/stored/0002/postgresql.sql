CREATE TABLE public.alembic_version (
    version_num character varying(32) NOT NULL
);
CREATE TABLE public.events (
    goal_id text NOT NULL,
    seq bigint NOT NULL,
    at double precision NOT NULL,
    kind text NOT NULL,
    effect_id text,
    step text,
    body text NOT NULL
);
CREATE TABLE public.gates (
    goal_id text NOT NULL,
    gate_id text NOT NULL,
    is_open boolean NOT NULL,
    body text NOT NULL
);
CREATE TABLE public.goals (
    goal_id text NOT NULL,
    seq bigint NOT NULL,
    competes_for text,
    served_at double precision NOT NULL,
    body text NOT NULL
);
CREATE TABLE public.pools (
    name text NOT NULL,
    quota text NOT NULL,
    sized_at double precision DEFAULT '0'::double precision NOT NULL
);
CREATE TABLE public.tails (
    goal_id text NOT NULL,
    number integer NOT NULL,
    name text NOT NULL,
    data bytea NOT NULL,
    size bigint NOT NULL
);
CREATE TABLE public.todos (
    goal_id text NOT NULL,
    todo_id text NOT NULL,
    "position" double precision NOT NULL,
    waits_on text,
    state text NOT NULL,
    rank integer NOT NULL,
    not_before double precision NOT NULL,
    title text NOT NULL,
    body text NOT NULL
);
CREATE TABLE public.turns (
    goal_id text NOT NULL,
    effect_id text NOT NULL,
    number integer NOT NULL,
    agent_id text NOT NULL,
    turn_id text NOT NULL,
    holds text,
    charged_at double precision,
    pool text,
    lease_until double precision,
    body text NOT NULL
);
CREATE TABLE public.workers (
    worker_id text NOT NULL,
    role text NOT NULL,
    queue text NOT NULL,
    seen_at double precision NOT NULL
);
INSERT INTO public.alembic_version VALUES ('0002');
INSERT INTO public.events VALUES ('g', 1, 1798904765.699151, 'GoalCreated', NULL, NULL, '{"goal_id":"g","nonce":"75cac8","spec":{"objective":"The objective","agent":null,"agent_command":"python -IS /srv/example/agent.py","model":null,"agent_arg":[],"fallback":null,"escalate":null,"price":null,"check":"test ! -e bad","done_when":null,"setup":null,"protect":[],"unprotect":[],"in_place":false,"no_replan":false,"quota":"200/24h","pool":"team=50/24h","parallel":1,"hours":null,"notify":"true","max_launches":null,"max_tokens":null,"max_cost":null,"max_time":"12h","turn_timeout":"1h"},"place":{"folder":"/srv/example/repo","checkout":"/srv/example/repo","git_dir":"/srv/example/repo/.git","start":"db93543005adea92c7d3476a9b2d1560aa44106d","host":"example","remote":"/srv/example/remote.git","queue":"turnkeeper"},"filed":{}}');
INSERT INTO public.events VALUES ('g', 2, 1798904765.699151, 'PoolSized', NULL, NULL, '{"pool":"team","quota":"50/24h"}');
INSERT INTO public.events VALUES ('g', 3, 1798904765.699151, 'TodoAdded', NULL, NULL, '{"todo_id":"todo-1","todo":{"title":"one","detail":"","priority":2,"position":0.0,"check":null,"after":[],"not_before":null,"wait_for":null,"asleep":false,"origin":null},"author":"owner","done":false}');
INSERT INTO public.events VALUES ('g', 4, 1798904765.699151, 'TodoAdded', NULL, NULL, '{"todo_id":"todo-2","todo":{"title":"ask","detail":"","priority":2,"position":0.0,"check":null,"after":[],"not_before":null,"wait_for":null,"asleep":false,"origin":null},"author":"owner","done":false}');
INSERT INTO public.events VALUES ('g', 5, 1798904765.699151, 'TodoAdded', NULL, NULL, '{"todo_id":"todo-3","todo":{"title":"last","detail":"","priority":2,"position":0.0,"check":null,"after":[],"not_before":null,"wait_for":null,"asleep":false,"origin":null},"author":"owner","done":false}');
INSERT INTO public.events VALUES ('g', 6, 1798904765.699151, 'TodoAdded', NULL, NULL, '{"todo_id":"todo-4","todo":{"title":"later","detail":"","priority":2,"position":0.0,"check":null,"after":[],"not_before":null,"wait_for":null,"asleep":false,"origin":null},"author":"owner","done":false}');
INSERT INTO public.events VALUES ('g', 7, 1798904766.710489, 'TodoAdded', NULL, NULL, '{"todo_id":"todo-5","todo":{"title":"waits","detail":"","priority":2,"position":0.0,"check":null,"after":[],"not_before":null,"wait_for":"false","asleep":false,"origin":null},"author":"owner","done":false}');
INSERT INTO public.events VALUES ('g', 8, 1798904770.12088, 'GoalStarted', NULL, NULL, '{}');
INSERT INTO public.events VALUES ('g', 9, 1798904770.714696, 'TurnAdmitted', NULL, NULL, '{"effect_id":"g:main:todo-1:turn-1","agent_id":"main","turn_id":"turn-1","todo_id":"todo-1","obligation_id":null,"managed":true,"pool":"team","slot":1,"lease_expires_at":null}');
INSERT INTO public.events VALUES ('g', 10, 1798904771.058988, 'BaselineChecked', NULL, NULL, '{"run":{"command":"test ! -e bad","exit_code":0,"output":"","weakening":null}}');
INSERT INTO public.events VALUES ('g', 11, 1798904771.084312, 'WorkspacePrepared', NULL, NULL, '{"effect_id":"g:main:todo-1:turn-1","base":"db93543005adea92c7d3476a9b2d1560aa44106d"}');
INSERT INTO public.events VALUES ('g', 12, 1798904771.16334, 'AgentLaunched', NULL, NULL, '{"effect_id":"g:main:todo-1:turn-1","agent":"command:python -IS /srv/example/agent.py","launch":1}');
INSERT INTO public.events VALUES ('g', 13, 1798904771.463006, 'UsageRecorded', NULL, NULL, '{"effect_id":"g:main:todo-1:turn-1","usage":{"input_tokens":7,"output_tokens":0,"cost_usd":0.25},"time":"PT0.151838S","session":null}');
INSERT INTO public.events VALUES ('g', 14, 1798904771.463006, 'ResultStored', NULL, NULL, '{"effect_id":"g:main:todo-1:turn-1","result":{"outcome":"done","summary":"","todos":[],"skip":[],"question":null,"retry_at":null,"usage":{"input_tokens":7,"output_tokens":0,"cost_usd":0.25}},"draft":{"commit":"e30d89c8d2cf33c6e41a5486b314a816da8791ba","base":"db93543005adea92c7d3476a9b2d1560aa44106d"}}');
INSERT INTO public.events VALUES ('g', 15, 1798904771.669806, 'Validated', 'g:main:todo-1:turn-1', 'validate', '{"effect_id":"g:main:todo-1:turn-1","passed":false,"checked_by":["test ! -e bad"]}');
INSERT INTO public.events VALUES ('g', 16, 1798904771.669806, 'TurnClosed', NULL, NULL, '{"effect_id":"g:main:todo-1:turn-1","closure":"failed","reason":"The check `test ! -e bad` exited with 1.","feedback":"The check `test ! -e bad` exited with 1.","draft":null,"not_before":null}');
INSERT INTO public.events VALUES ('g', 17, 1798904771.892215, 'TurnAdmitted', NULL, NULL, '{"effect_id":"g:main:todo-1:turn-2","agent_id":"main","turn_id":"turn-2","todo_id":"todo-1","obligation_id":null,"managed":true,"pool":"team","slot":1,"lease_expires_at":null}');
INSERT INTO public.events VALUES ('g', 18, 1798904772.026871, 'WorkspacePrepared', NULL, NULL, '{"effect_id":"g:main:todo-1:turn-2","base":"db93543005adea92c7d3476a9b2d1560aa44106d"}');
INSERT INTO public.events VALUES ('g', 19, 1798904772.135342, 'AgentLaunched', NULL, NULL, '{"effect_id":"g:main:todo-1:turn-2","agent":"command:python -IS /srv/example/agent.py","launch":1}');
INSERT INTO public.events VALUES ('g', 20, 1798904772.378001, 'UsageRecorded', NULL, NULL, '{"effect_id":"g:main:todo-1:turn-2","usage":{"input_tokens":7,"output_tokens":0,"cost_usd":0.25},"time":"PT0.119061S","session":null}');
INSERT INTO public.events VALUES ('g', 21, 1798904772.378001, 'ResultStored', NULL, NULL, '{"effect_id":"g:main:todo-1:turn-2","result":{"outcome":"done","summary":"","todos":[],"skip":[],"question":null,"retry_at":null,"usage":{"input_tokens":7,"output_tokens":0,"cost_usd":0.25}},"draft":{"commit":"2fe7d3eabf6b0f47234cea7e2c9bbedb951f991b","base":"db93543005adea92c7d3476a9b2d1560aa44106d"}}');
INSERT INTO public.events VALUES ('g', 22, 1798904772.533393, 'Validated', 'g:main:todo-1:turn-2', 'validate', '{"effect_id":"g:main:todo-1:turn-2","passed":true,"checked_by":["test ! -e bad"]}');
INSERT INTO public.events VALUES ('g', 23, 1798904772.603126, 'LandingRecorded', NULL, NULL, '{"effect_id":"g:main:todo-1:turn-2","landing":{"commit":"2fe7d3eabf6b0f47234cea7e2c9bbedb951f991b","base":"db93543005adea92c7d3476a9b2d1560aa44106d"},"checked_by":["test ! -e bad"]}');
INSERT INTO public.events VALUES ('g', 24, 1798904772.691174, 'TurnDelayed', NULL, NULL, '{"effect_id":"g:main:todo-1:turn-2","reason":"git push failed: remote: The branch is frozen. remote: error: hook declined to update refs/heads/turnkeeper/g ! [remote rejected] 2fe7d3eabf6b0f47234cea7e2c9bbedb951f991b -> turnkeeper/g (hook declined)"}');
INSERT INTO public.events VALUES ('g', 25, 1798904777.520124, 'WrittenBack', 'g:main:todo-1:turn-2', 'writeback', '{"effect_id":"g:main:todo-1:turn-2","commit":"2fe7d3eabf6b0f47234cea7e2c9bbedb951f991b"}');
INSERT INTO public.events VALUES ('g', 26, 1798904777.520124, 'TodoClosed', NULL, NULL, '{"todo_id":"todo-1","status":"done","author":"agent","summary":"","checked":true}');
INSERT INTO public.events VALUES ('g', 27, 1798904777.596781, 'QuotaSpent', 'g:main:todo-1:turn-2', 'quota_spend', '{"effect_id":"g:main:todo-1:turn-2"}');
INSERT INTO public.events VALUES ('g', 28, 1798904777.785393, 'TurnAdmitted', NULL, NULL, '{"effect_id":"g:main:todo-2:turn-3","agent_id":"main","turn_id":"turn-3","todo_id":"todo-2","obligation_id":null,"managed":true,"pool":"team","slot":1,"lease_expires_at":null}');
INSERT INTO public.events VALUES ('g', 29, 1798904777.890675, 'WorkspacePrepared', NULL, NULL, '{"effect_id":"g:main:todo-2:turn-3","base":"2fe7d3eabf6b0f47234cea7e2c9bbedb951f991b"}');
INSERT INTO public.events VALUES ('g', 30, 1798904777.953713, 'AgentLaunched', NULL, NULL, '{"effect_id":"g:main:todo-2:turn-3","agent":"command:python -IS /srv/example/agent.py","launch":1}');
INSERT INTO public.events VALUES ('g', 31, 1798904778.066079, 'UsageRecorded', NULL, NULL, '{"effect_id":"g:main:todo-2:turn-3","usage":{"input_tokens":7,"output_tokens":0,"cost_usd":0.25},"time":"PT0.067146S","session":null}');
INSERT INTO public.events VALUES ('g', 32, 1798904778.066079, 'ResultStored', NULL, NULL, '{"effect_id":"g:main:todo-2:turn-3","result":{"outcome":"blocked","summary":"","todos":[],"skip":[],"question":"Which?","retry_at":null,"usage":{"input_tokens":7,"output_tokens":0,"cost_usd":0.25}},"draft":null}');
INSERT INTO public.events VALUES ('g', 33, 1798904778.142761, 'Validated', 'g:main:todo-2:turn-3', 'validate', '{"effect_id":"g:main:todo-2:turn-3","passed":false,"checked_by":[]}');
INSERT INTO public.events VALUES ('g', 34, 1798904778.142761, 'TurnClosed', NULL, NULL, '{"effect_id":"g:main:todo-2:turn-3","closure":"released","reason":"The agent asks: Which?","feedback":"","draft":null,"not_before":null}');
INSERT INTO public.events VALUES ('g', 35, 1798904778.142761, 'GateOpened', NULL, NULL, '{"gate_id":"gate-1","todo_id":"todo-2","question":"Which?","weakening":null,"held":null}');
INSERT INTO public.events VALUES ('g', 36, 1798904778.142761, 'NoticeQueued', NULL, NULL, '{"kind":"gate","text":"Which? Reply with: turnkeeper answer g gate-1 TEXT"}');
INSERT INTO public.events VALUES ('g', 37, 1798904778.348939, 'TurnAdmitted', NULL, NULL, '{"effect_id":"g:main:todo-3:turn-4","agent_id":"main","turn_id":"turn-4","todo_id":"todo-3","obligation_id":null,"managed":true,"pool":"team","slot":1,"lease_expires_at":null}');
INSERT INTO public.events VALUES ('g', 38, 1798904778.44875, 'WorkspacePrepared', NULL, NULL, '{"effect_id":"g:main:todo-3:turn-4","base":"2fe7d3eabf6b0f47234cea7e2c9bbedb951f991b"}');
INSERT INTO public.events VALUES ('g', 40, 1798904779.196741, 'NoticeTried', NULL, NULL, '{"seq":36,"delivered":true}');
INSERT INTO public.events VALUES ('g', 39, 1798904778.496173, 'AgentLaunched', NULL, NULL, '{"effect_id":"g:main:todo-3:turn-4","agent":"command:python -IS /srv/example/agent.py","launch":1}');
INSERT INTO public.events VALUES ('g', 41, 1798904790.935913, 'UsageRecorded', NULL, NULL, '{"effect_id":"g:main:todo-3:turn-4","usage":{"input_tokens":0,"output_tokens":0,"cost_usd":null},"time":"PT12.43974S","session":null}');
INSERT INTO public.events VALUES ('g', 42, 1798904791.106404, 'UsageRecorded', NULL, NULL, '{"effect_id":"g:main:todo-3:turn-4","usage":{"input_tokens":7,"output_tokens":0,"cost_usd":0.25},"time":"PT0S","session":null}');
INSERT INTO public.events VALUES ('g', 43, 1798904791.106404, 'ResultStored', NULL, NULL, '{"effect_id":"g:main:todo-3:turn-4","result":{"outcome":"done","summary":"","todos":[],"skip":[],"question":null,"retry_at":null,"usage":{"input_tokens":7,"output_tokens":0,"cost_usd":0.25}},"draft":{"commit":"9f5610c66f5a2c2cefc168043387c477e26a8bac","base":"2fe7d3eabf6b0f47234cea7e2c9bbedb951f991b"}}');
INSERT INTO public.events VALUES ('g', 44, 1798904791.28652, 'Validated', 'g:main:todo-3:turn-4', 'validate', '{"effect_id":"g:main:todo-3:turn-4","passed":true,"checked_by":["test ! -e bad"]}');
INSERT INTO public.events VALUES ('g', 45, 1798904791.382085, 'LandingRecorded', NULL, NULL, '{"effect_id":"g:main:todo-3:turn-4","landing":{"commit":"9f5610c66f5a2c2cefc168043387c477e26a8bac","base":"2fe7d3eabf6b0f47234cea7e2c9bbedb951f991b"},"checked_by":["test ! -e bad"]}');
INSERT INTO public.events VALUES ('g', 46, 1798904791.469955, 'WrittenBack', 'g:main:todo-3:turn-4', 'writeback', '{"effect_id":"g:main:todo-3:turn-4","commit":"9f5610c66f5a2c2cefc168043387c477e26a8bac"}');
INSERT INTO public.events VALUES ('g', 47, 1798904791.469955, 'TodoClosed', NULL, NULL, '{"todo_id":"todo-3","status":"done","author":"agent","summary":"","checked":true}');
INSERT INTO public.gates VALUES ('g', 'gate-1', true, '{"gate_id":"gate-1","todo_id":"todo-2","question":"Which?","weakening":null,"held":null,"answer":null}');
INSERT INTO public.goals VALUES ('g', 47, 'team', 1798904778.348939, '{"goal_id":"g","nonce":"75cac8","spec":{"objective":"The objective","agent":null,"agent_command":"python -IS /srv/example/agent.py","model":null,"agent_arg":[],"fallback":null,"escalate":null,"price":null,"check":"test ! -e bad","done_when":null,"setup":null,"protect":[],"unprotect":[],"in_place":false,"no_replan":false,"quota":"200/24h","pool":"team=50/24h","parallel":1,"hours":null,"notify":"true","max_launches":null,"max_tokens":null,"max_cost":null,"max_time":"12h","turn_timeout":"1h"},"place":{"folder":"/srv/example/repo","checkout":"/srv/example/repo","git_dir":"/srv/example/repo/.git","start":"db93543005adea92c7d3476a9b2d1560aa44106d","host":"example","remote":"/srv/example/remote.git","queue":"turnkeeper"},"filed":{},"head":"9f5610c66f5a2c2cefc168043387c477e26a8bac","started":true,"cleared":false,"stop_reason":null,"notes":[],"turns":4,"gates":1,"todos":5,"open_todos":3,"done_todos":2,"owner_todos":5,"agent_skips":0,"agent_dones":2,"plans":{},"frontier_version":7,"covered_version":null,"judged_todos":0,"replans":0,"idle_replans":0,"replan":{"turns":0,"failures":0,"waits":0,"not_before":null,"feedback":"","progress":"","answer":"","draft":null,"session":null,"approved":null,"approvals":[]},"baseline":{"command":"test ! -e bad","exit_code":0,"output":"","weakening":null},"verdict":null,"approvals":[],"approved_untracked":{},"launches":4,"results":4,"usage":{"input_tokens":28,"output_tokens":0,"cost_usd":1.0},"agent_time":"PT12.777785S","parked":{},"overloads":0,"served_at":"2027-01-02T15:46:18.348939Z","announced":null,"notices_waiting":0,"notices_sent":36,"notices_tried":36,"slots":1,"free_slots":[]}');
INSERT INTO public.pools VALUES ('team', '50/24h', 1798904765.699151);
INSERT INTO public.tails VALUES ('g', 1, 'check', '\x2420746573742021202d65206261640a2420746573742021202d65206261640a', 32);
INSERT INTO public.tails VALUES ('g', 2, 'check', '\x2420746573742021202d65206261640a', 16);
INSERT INTO public.tails VALUES ('g', 4, 'check', '\x2420746573742021202d65206261640a', 16);
INSERT INTO public.todos VALUES ('g', 'todo-4', 4, NULL, 'ready', 2, 0, 'later', '{"title":"later","detail":"","priority":2,"position":4.0,"check":null,"after":[],"not_before":null,"wait_for":null,"asleep":false,"origin":null,"todo_id":"todo-4","number":4,"author":"owner","status":"open","summary":"","checked":false,"gate_id":null,"waits_on":null,"attempts":{"turns":0,"failures":0,"waits":0,"not_before":null,"feedback":"","progress":"","answer":"","draft":null,"session":null,"approved":null,"approvals":[]}}');
INSERT INTO public.todos VALUES ('g', 'todo-5', 5, NULL, 'waiting', 2, 0, 'waits', '{"title":"waits","detail":"","priority":2,"position":5.0,"check":null,"after":[],"not_before":null,"wait_for":"false","asleep":false,"origin":null,"todo_id":"todo-5","number":5,"author":"owner","status":"open","summary":"","checked":false,"gate_id":null,"waits_on":null,"attempts":{"turns":0,"failures":0,"waits":0,"not_before":null,"feedback":"","progress":"","answer":"","draft":null,"session":null,"approved":null,"approvals":[]}}');
INSERT INTO public.todos VALUES ('g', 'todo-1', 1, NULL, 'done', 0, 0, 'one', '{"title":"one","detail":"","priority":2,"position":1.0,"check":null,"after":[],"not_before":null,"wait_for":null,"asleep":false,"origin":null,"todo_id":"todo-1","number":1,"author":"owner","status":"done","summary":"","checked":true,"gate_id":null,"waits_on":null,"attempts":{"turns":2,"failures":0,"waits":0,"not_before":null,"feedback":"","progress":"","answer":"","draft":null,"session":null,"approved":null,"approvals":[]}}');
INSERT INTO public.todos VALUES ('g', 'todo-2', 2, NULL, 'blocked', 2, 0, 'ask', '{"title":"ask","detail":"","priority":2,"position":2.0,"check":null,"after":[],"not_before":null,"wait_for":null,"asleep":false,"origin":null,"todo_id":"todo-2","number":2,"author":"owner","status":"open","summary":"","checked":false,"gate_id":"gate-1","waits_on":null,"attempts":{"turns":0,"failures":0,"waits":0,"not_before":null,"feedback":"","progress":"","answer":"","draft":null,"session":null,"approved":null,"approvals":[]}}');
INSERT INTO public.todos VALUES ('g', 'todo-3', 3, NULL, 'done', 0, 0, 'last', '{"title":"last","detail":"","priority":2,"position":3.0,"check":null,"after":[],"not_before":null,"wait_for":null,"asleep":false,"origin":null,"todo_id":"todo-3","number":3,"author":"owner","status":"done","summary":"","checked":true,"gate_id":null,"waits_on":null,"attempts":{"turns":1,"failures":0,"waits":0,"not_before":null,"feedback":"","progress":"","answer":"","draft":null,"session":null,"approved":null,"approvals":[]}}');
INSERT INTO public.turns VALUES ('g', 'g:main:todo-1:turn-2', 2, 'main', 'turn-2', NULL, 1798904777.596781, 'team', NULL, '{"effect_id":"g:main:todo-1:turn-2","number":2,"agent_id":"main","turn_id":"turn-2","todo_id":"todo-1","obligation_id":null,"managed":true,"pool":"team","frontier_version":5,"slot":1,"notes":[],"lease_expires_at":null,"approvals":[],"base":"db93543005adea92c7d3476a9b2d1560aa44106d","admitted_at":"2027-01-02T15:46:11.892215Z","launches":1,"used":{"launches":1,"tokens":7,"cost_usd":0.25,"agent_seconds":0.119},"goal_used":{"launches":2,"tokens":14,"cost_usd":0.5,"agent_seconds":0.271},"metered_at":"2027-01-02T15:46:12.378001Z","uncosted_tokens":0,"session":null,"result":{"outcome":"done","summary":"","todos":[],"skip":[],"question":null,"retry_at":null,"usage":{"input_tokens":7,"output_tokens":0,"cost_usd":0.25}},"draft":{"commit":"2fe7d3eabf6b0f47234cea7e2c9bbedb951f991b","base":"db93543005adea92c7d3476a9b2d1560aa44106d"},"rebasing":false,"landing":{"commit":"2fe7d3eabf6b0f47234cea7e2c9bbedb951f991b","base":"db93543005adea92c7d3476a9b2d1560aa44106d"},"commit":"2fe7d3eabf6b0f47234cea7e2c9bbedb951f991b","checked_by":["test ! -e bad"],"receipts":[{"step":"validate","at":"2027-01-02T15:46:12.533393Z","passed":true},{"step":"writeback","at":"2027-01-02T15:46:17.520124Z","passed":true},{"step":"quota_spend","at":"2027-01-02T15:46:17.596781Z","passed":true}],"ending":null,"voided":false,"delay":null}');
INSERT INTO public.turns VALUES ('g', 'g:main:todo-1:turn-1', 1, 'main', 'turn-1', NULL, NULL, 'team', NULL, '{"effect_id":"g:main:todo-1:turn-1","number":1,"agent_id":"main","turn_id":"turn-1","todo_id":"todo-1","obligation_id":null,"managed":true,"pool":"team","frontier_version":5,"slot":1,"notes":[],"lease_expires_at":null,"approvals":[],"base":"db93543005adea92c7d3476a9b2d1560aa44106d","admitted_at":"2027-01-02T15:46:10.714696Z","launches":1,"used":{"launches":1,"tokens":7,"cost_usd":0.25,"agent_seconds":0.152},"goal_used":{"launches":1,"tokens":7,"cost_usd":0.25,"agent_seconds":0.152},"metered_at":"2027-01-02T15:46:11.463006Z","uncosted_tokens":0,"session":null,"result":{"outcome":"done","summary":"","todos":[],"skip":[],"question":null,"retry_at":null,"usage":{"input_tokens":7,"output_tokens":0,"cost_usd":0.25}},"draft":{"commit":"e30d89c8d2cf33c6e41a5486b314a816da8791ba","base":"db93543005adea92c7d3476a9b2d1560aa44106d"},"rebasing":false,"landing":null,"commit":null,"checked_by":["test ! -e bad"],"receipts":[{"step":"validate","at":"2027-01-02T15:46:11.669806Z","passed":false}],"ending":{"closure":"failed","reason":"The check `test ! -e bad` exited with 1."},"voided":false,"delay":null}');
INSERT INTO public.turns VALUES ('g', 'g:main:todo-2:turn-3', 3, 'main', 'turn-3', NULL, NULL, 'team', NULL, '{"effect_id":"g:main:todo-2:turn-3","number":3,"agent_id":"main","turn_id":"turn-3","todo_id":"todo-2","obligation_id":null,"managed":true,"pool":"team","frontier_version":6,"slot":1,"notes":[],"lease_expires_at":null,"approvals":[],"base":"2fe7d3eabf6b0f47234cea7e2c9bbedb951f991b","admitted_at":"2027-01-02T15:46:17.785393Z","launches":1,"used":{"launches":1,"tokens":7,"cost_usd":0.25,"agent_seconds":0.067},"goal_used":{"launches":3,"tokens":21,"cost_usd":0.75,"agent_seconds":0.338},"metered_at":"2027-01-02T15:46:18.066079Z","uncosted_tokens":0,"session":null,"result":{"outcome":"blocked","summary":"","todos":[],"skip":[],"question":"Which?","retry_at":null,"usage":{"input_tokens":7,"output_tokens":0,"cost_usd":0.25}},"draft":null,"rebasing":false,"landing":null,"commit":null,"checked_by":[],"receipts":[{"step":"validate","at":"2027-01-02T15:46:18.142761Z","passed":false}],"ending":{"closure":"released","reason":"The agent asks: Which?"},"voided":false,"delay":null}');
INSERT INTO public.turns VALUES ('g', 'g:main:todo-3:turn-4', 4, 'main', 'turn-4', 'todo-3', NULL, 'team', NULL, '{"effect_id":"g:main:todo-3:turn-4","number":4,"agent_id":"main","turn_id":"turn-4","todo_id":"todo-3","obligation_id":null,"managed":true,"pool":"team","frontier_version":6,"slot":1,"notes":[],"lease_expires_at":null,"approvals":[],"base":"2fe7d3eabf6b0f47234cea7e2c9bbedb951f991b","admitted_at":"2027-01-02T15:46:18.348939Z","launches":1,"used":{"launches":1,"tokens":7,"cost_usd":0.25,"agent_seconds":12.44},"goal_used":{"launches":4,"tokens":28,"cost_usd":1.0,"agent_seconds":12.778},"metered_at":"2027-01-02T15:46:31.106404Z","uncosted_tokens":0,"session":null,"result":{"outcome":"done","summary":"","todos":[],"skip":[],"question":null,"retry_at":null,"usage":{"input_tokens":7,"output_tokens":0,"cost_usd":0.25}},"draft":{"commit":"9f5610c66f5a2c2cefc168043387c477e26a8bac","base":"2fe7d3eabf6b0f47234cea7e2c9bbedb951f991b"},"rebasing":false,"landing":{"commit":"9f5610c66f5a2c2cefc168043387c477e26a8bac","base":"2fe7d3eabf6b0f47234cea7e2c9bbedb951f991b"},"commit":"9f5610c66f5a2c2cefc168043387c477e26a8bac","checked_by":["test ! -e bad"],"receipts":[{"step":"validate","at":"2027-01-02T15:46:31.286520Z","passed":true},{"step":"writeback","at":"2027-01-02T15:46:31.469955Z","passed":true}],"ending":null,"voided":false,"delay":null}');
INSERT INTO public.workers VALUES ('a4a39dc692674fe9', 'agents', 'turnkeeper', 1798904777.948537);
INSERT INTO public.workers VALUES ('a4a39dc692674fe9', 'settlement', 'turnkeeper', 1798904777.948537);
INSERT INTO public.workers VALUES ('793c7e293ae89708', 'agents', 'turnkeeper', 1798904789.572637);
INSERT INTO public.workers VALUES ('793c7e293ae89708', 'settlement', 'turnkeeper', 1798904789.572637);
ALTER TABLE ONLY public.alembic_version
    ADD CONSTRAINT alembic_version_pkc PRIMARY KEY (version_num);
ALTER TABLE ONLY public.events
    ADD CONSTRAINT events_pkey PRIMARY KEY (goal_id, seq);
ALTER TABLE ONLY public.gates
    ADD CONSTRAINT gates_pkey PRIMARY KEY (goal_id, gate_id);
ALTER TABLE ONLY public.goals
    ADD CONSTRAINT goals_pkey PRIMARY KEY (goal_id);
ALTER TABLE ONLY public.turns
    ADD CONSTRAINT one_holder UNIQUE (goal_id, holds);
ALTER TABLE ONLY public.events
    ADD CONSTRAINT one_receipt_for_each_step UNIQUE (effect_id, step);
ALTER TABLE ONLY public.turns
    ADD CONSTRAINT one_turn_for_each_id UNIQUE (goal_id, agent_id, turn_id);
ALTER TABLE ONLY public.pools
    ADD CONSTRAINT pools_pkey PRIMARY KEY (name);
ALTER TABLE ONLY public.tails
    ADD CONSTRAINT tails_pkey PRIMARY KEY (goal_id, number, name);
ALTER TABLE ONLY public.todos
    ADD CONSTRAINT todos_pkey PRIMARY KEY (goal_id, todo_id);
ALTER TABLE ONLY public.turns
    ADD CONSTRAINT turns_in_order UNIQUE (goal_id, number);
ALTER TABLE ONLY public.turns
    ADD CONSTRAINT turns_pkey PRIMARY KEY (goal_id, effect_id);
ALTER TABLE ONLY public.workers
    ADD CONSTRAINT workers_pkey PRIMARY KEY (worker_id, role);
CREATE INDEX debits_by_pool ON public.turns USING btree (pool, charged_at);
CREATE INDEX debits_by_time ON public.turns USING btree (goal_id, charged_at);
CREATE INDEX holders_by_pool ON public.turns USING btree (pool, holds);
CREATE INDEX open_gates ON public.gates USING btree (goal_id, is_open);
CREATE INDEX todos_by_blocker ON public.todos USING btree (goal_id, waits_on);
CREATE INDEX todos_in_order ON public.todos USING btree (goal_id, state, rank, "position");
ALTER TABLE ONLY public.events
    ADD CONSTRAINT events_goal_id_fkey FOREIGN KEY (goal_id) REFERENCES public.goals(goal_id);
ALTER TABLE ONLY public.gates
    ADD CONSTRAINT gates_goal_id_fkey FOREIGN KEY (goal_id) REFERENCES public.goals(goal_id);
ALTER TABLE ONLY public.todos
    ADD CONSTRAINT todos_goal_id_fkey FOREIGN KEY (goal_id) REFERENCES public.goals(goal_id);
ALTER TABLE ONLY public.turns
    ADD CONSTRAINT turns_goal_id_fkey FOREIGN KEY (goal_id) REFERENCES public.goals(goal_id);
