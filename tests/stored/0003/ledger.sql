BEGIN TRANSACTION;
CREATE TABLE alembic_version (version_num VARCHAR(32) PRIMARY KEY);
INSERT INTO "alembic_version" VALUES('0003');
CREATE TABLE events (
	goal_id TEXT NOT NULL, 
	seq BIGINT NOT NULL, 
	at DOUBLE NOT NULL, 
	kind TEXT NOT NULL, 
	effect_id TEXT, 
	step TEXT, 
	body TEXT NOT NULL, 
	PRIMARY KEY (goal_id, seq), 
	CONSTRAINT one_receipt_for_each_step UNIQUE (effect_id, step), 
	FOREIGN KEY(goal_id) REFERENCES goals (goal_id)
);
INSERT INTO "events" VALUES('g',1,1.79917761373966503136e+09,'GoalCreated',NULL,NULL,'{"goal_id":"g","nonce":"87000a","spec":{"objective":"The objective","agent":null,"agent_command":"python -IS /srv/agent.py","model":null,"agent_arg":[],"fallback":null,"escalate":null,"price":null,"check":"true","done_when":null,"setup":null,"protect":[],"unprotect":[],"copy":["*.local"],"allow_file":[],"allow_write":[],"allow_read":[],"hide":[],"no_sandbox":true,"in_place":false,"no_replan":false,"quota":"200/24h","pool":null,"parallel":1,"hours":null,"notify":null,"max_launches":1,"max_tokens":null,"max_cost":null,"max_time":"12h","turn_timeout":"1h"},"place":{"folder":"/srv/repo","checkout":"/srv/repo","git_dir":"/srv/repo/.git","start":"0bb1b35b77453250f3551d3fe24533f32466b603","base_branch":"main","first_checkout":null,"host":"laptop","home":"/srv/state","remote":null,"queue":null},"filed":{}}');
INSERT INTO "events" VALUES('g',2,1.79917761373966503136e+09,'TodoAdded',NULL,NULL,'{"todo_id":"todo-1","todo":{"title":"one","detail":"","priority":2,"position":1.0,"check":null,"after":[],"not_before":null,"wait_for":null,"asleep":false,"origin":{"source":"/srv/repo/plan.md","key":"","titles":["one"],"section":"","twins":0,"position":1.0,"digest":"1a72874790f7"}},"author":"owner","done":false}');
INSERT INTO "events" VALUES('g',3,1.79917761373966503136e+09,'TodoAdded',NULL,NULL,'{"todo_id":"todo-2","todo":{"title":"two","detail":"","priority":2,"position":2.0,"check":null,"after":[],"not_before":null,"wait_for":null,"asleep":false,"origin":{"source":"/srv/repo/plan.md","key":"","titles":["two"],"section":"","twins":0,"position":2.0,"digest":"d1ec70ac3ba3"}},"author":"owner","done":false}');
INSERT INTO "events" VALUES('g',4,1.79917761373966503136e+09,'PlanImported',NULL,NULL,'{"source":"/srv/repo/plan.md","digest":"ae3ebfb593b0dc16fbb18197ab77153a23f40569c9ea7eff752ee7945cb0db37"}');
INSERT INTO "events" VALUES('g',5,1.799177614319370985e+09,'BaselineChecked',NULL,NULL,'{"run":{"command":"true","exit_code":0,"output":"","weakening":null}}');
INSERT INTO "events" VALUES('g',6,1.79917761443409895895e+09,'GoalStarted',NULL,NULL,'{}');
INSERT INTO "events" VALUES('g',7,1.79917761510137391095e+09,'TurnAdmitted',NULL,NULL,'{"effect_id":"g:main:todo-1:turn-1","agent_id":"main","turn_id":"turn-1","todo_id":"todo-1","obligation_id":null,"managed":true,"pool":null,"slot":1,"lease_expires_at":null}');
INSERT INTO "events" VALUES('g',8,1799177615.20473,'WorkspacePrepared',NULL,NULL,'{"effect_id":"g:main:todo-1:turn-1","base":"0bb1b35b77453250f3551d3fe24533f32466b603"}');
INSERT INTO "events" VALUES('g',9,1799177615.31018,'AgentLaunched',NULL,NULL,'{"effect_id":"g:main:todo-1:turn-1","agent":"command:python -IS /srv/agent.py","launch":1}');
INSERT INTO "events" VALUES('g',10,1.79917761543079805374e+09,'CheckoutChanged',NULL,NULL,'{"effect_id":"g:main:todo-1:turn-1","paths":["stray"]}');
INSERT INTO "events" VALUES('g',11,1.79917761573371601108e+09,'UsageRecorded',NULL,NULL,'{"effect_id":"g:main:todo-1:turn-1","usage":{"input_tokens":0,"output_tokens":0,"cost_usd":null},"time":"PT0.116008S","session":null}');
INSERT INTO "events" VALUES('g',12,1.79917761573371601108e+09,'SnapshotScreened',NULL,NULL,'{"effect_id":"g:main:todo-1:turn-1","screening":{"left_out":[".env (it may hold secrets)"],"ignored":["lib/a"],"flaw":null}}');
INSERT INTO "events" VALUES('g',13,1.79917761573371601108e+09,'ResultStored',NULL,NULL,'{"effect_id":"g:main:todo-1:turn-1","result":{"outcome":"done","summary":"","todos":[],"skip":[],"question":null,"retry_at":null,"usage":null},"draft":{"commit":"c42d3ca4670e41cc61885c49c544df391b2ec4a7","base":"0bb1b35b77453250f3551d3fe24533f32466b603"}}');
INSERT INTO "events" VALUES('g',14,1.7991776160052330494e+09,'Validated','g:main:todo-1:turn-1','validate','{"effect_id":"g:main:todo-1:turn-1","passed":true,"checked_by":["true"]}');
INSERT INTO "events" VALUES('g',15,1799177616.19652,'LandingRecorded',NULL,NULL,'{"effect_id":"g:main:todo-1:turn-1","landing":{"commit":"c42d3ca4670e41cc61885c49c544df391b2ec4a7","base":"0bb1b35b77453250f3551d3fe24533f32466b603"},"checked_by":["true"]}');
INSERT INTO "events" VALUES('g',16,1.79917761640526390073e+09,'WrittenBack','g:main:todo-1:turn-1','writeback','{"effect_id":"g:main:todo-1:turn-1","commit":"c42d3ca4670e41cc61885c49c544df391b2ec4a7"}');
INSERT INTO "events" VALUES('g',17,1.79917761640526390073e+09,'TodoClosed',NULL,NULL,'{"todo_id":"todo-1","status":"done","author":"agent","summary":"","checked":true}');
INSERT INTO "events" VALUES('g',18,1.79917761684253406525e+09,'RepositoryMoved',NULL,NULL,'{"place":{"folder":"/srv/moved","checkout":"/srv/moved","git_dir":"/srv/moved/.git","start":"0bb1b35b77453250f3551d3fe24533f32466b603","base_branch":"main","first_checkout":"/srv/repo","host":"laptop","home":"/srv/state","remote":null,"queue":null}}');
CREATE TABLE gates (
	goal_id TEXT NOT NULL, 
	gate_id TEXT NOT NULL, 
	is_open BOOLEAN NOT NULL, 
	body TEXT NOT NULL, 
	PRIMARY KEY (goal_id, gate_id), 
	FOREIGN KEY(goal_id) REFERENCES goals (goal_id)
);
CREATE TABLE goals (
	goal_id TEXT NOT NULL, 
	seq BIGINT NOT NULL, 
	competes_for TEXT, 
	served_at DOUBLE NOT NULL, 
	body TEXT NOT NULL, 
	PRIMARY KEY (goal_id)
);
INSERT INTO "goals" VALUES('g',18,NULL,1.79917761510137391095e+09,'{"goal_id":"g","nonce":"87000a","spec":{"objective":"The objective","agent":null,"agent_command":"python -IS /srv/agent.py","model":null,"agent_arg":[],"fallback":null,"escalate":null,"price":null,"check":"true","done_when":null,"setup":null,"protect":[],"unprotect":[],"copy":["*.local"],"allow_file":[],"allow_write":[],"allow_read":[],"hide":[],"no_sandbox":true,"in_place":false,"no_replan":false,"quota":"200/24h","pool":null,"parallel":1,"hours":null,"notify":null,"max_launches":1,"max_tokens":null,"max_cost":null,"max_time":"12h","turn_timeout":"1h"},"place":{"folder":"/srv/moved","checkout":"/srv/moved","git_dir":"/srv/moved/.git","start":"0bb1b35b77453250f3551d3fe24533f32466b603","base_branch":"main","first_checkout":"/srv/repo","host":"laptop","home":"/srv/state","remote":null,"queue":null},"filed":{},"head":"c42d3ca4670e41cc61885c49c544df391b2ec4a7","started":true,"cleared":false,"stop_reason":null,"notes":[],"left_out":[".env (it may hold secrets)"],"turns":1,"gates":0,"todos":2,"open_todos":1,"done_todos":1,"owner_todos":2,"agent_skips":0,"agent_dones":1,"plans":{"/srv/moved/plan.md":"ae3ebfb593b0dc16fbb18197ab77153a23f40569c9ea7eff752ee7945cb0db37"},"frontier_version":3,"covered_version":null,"judged_todos":0,"replans":0,"idle_replans":0,"replan":{"turns":0,"failures":0,"waits":0,"not_before":null,"feedback":"","progress":"","answer":"","draft":null,"session":null,"approved":null,"approvals":[]},"baseline":{"command":"true","exit_code":0,"output":"","weakening":null},"verdict":null,"approvals":[],"approved_untracked":{},"launches":1,"results":1,"usage":{"input_tokens":0,"output_tokens":0,"cost_usd":null},"agent_time":"PT0.116008S","parked":{},"overloads":0,"served_at":"2027-01-05T19:33:35.101374Z","announced":null,"notices_waiting":0,"notices_sent":0,"notices_tried":0,"slots":1,"free_slots":[]}');
CREATE TABLE pools (
	name TEXT NOT NULL, 
	quota TEXT NOT NULL, 
	sized_at DOUBLE DEFAULT '0' NOT NULL, 
	PRIMARY KEY (name)
);
CREATE TABLE tails (
	goal_id TEXT NOT NULL, 
	number INTEGER NOT NULL, 
	name TEXT NOT NULL, 
	data BLOB NOT NULL, 
	size BIGINT NOT NULL, 
	PRIMARY KEY (goal_id, number, name)
);
CREATE TABLE todos (
	goal_id TEXT NOT NULL, 
	todo_id TEXT NOT NULL, 
	position DOUBLE NOT NULL, 
	waits_on TEXT, 
	state TEXT NOT NULL, 
	rank INTEGER NOT NULL, 
	not_before DOUBLE NOT NULL, 
	title TEXT NOT NULL, 
	body TEXT NOT NULL, 
	PRIMARY KEY (goal_id, todo_id), 
	FOREIGN KEY(goal_id) REFERENCES goals (goal_id)
);
INSERT INTO "todos" VALUES('g','todo-1',1.0,NULL,'done',0,0.0,'one','{"title":"one","detail":"","priority":2,"position":1.0,"check":null,"after":[],"not_before":null,"wait_for":null,"asleep":false,"origin":{"source":"/srv/moved/plan.md","key":"","titles":["one"],"section":"","twins":0,"position":1.0,"digest":"1a72874790f7"},"todo_id":"todo-1","number":1,"author":"owner","status":"done","summary":"","checked":true,"gate_id":null,"waits_on":null,"attempts":{"turns":1,"failures":0,"waits":0,"not_before":null,"feedback":"","progress":"","answer":"","draft":null,"session":null,"approved":null,"approvals":[]}}');
INSERT INTO "todos" VALUES('g','todo-2',2.0,NULL,'ready',2,0.0,'two','{"title":"two","detail":"","priority":2,"position":2.0,"check":null,"after":[],"not_before":null,"wait_for":null,"asleep":false,"origin":{"source":"/srv/moved/plan.md","key":"","titles":["two"],"section":"","twins":0,"position":2.0,"digest":"d1ec70ac3ba3"},"todo_id":"todo-2","number":2,"author":"owner","status":"open","summary":"","checked":false,"gate_id":null,"waits_on":null,"attempts":{"turns":0,"failures":0,"waits":0,"not_before":null,"feedback":"","progress":"","answer":"","draft":null,"session":null,"approved":null,"approvals":[]}}');
CREATE TABLE turns (
	goal_id TEXT NOT NULL, 
	effect_id TEXT NOT NULL, 
	number INTEGER NOT NULL, 
	agent_id TEXT NOT NULL, 
	turn_id TEXT NOT NULL, 
	holds TEXT, 
	charged_at DOUBLE, 
	pool TEXT, 
	lease_until DOUBLE, 
	body TEXT NOT NULL, 
	PRIMARY KEY (goal_id, effect_id), 
	CONSTRAINT one_turn_for_each_id UNIQUE (goal_id, agent_id, turn_id), 
	CONSTRAINT turns_in_order UNIQUE (goal_id, number), 
	CONSTRAINT one_holder UNIQUE (goal_id, holds), 
	FOREIGN KEY(goal_id) REFERENCES goals (goal_id)
);
INSERT INTO "turns" VALUES('g','g:main:todo-1:turn-1',1,'main','turn-1','todo-1',NULL,NULL,NULL,'{"effect_id":"g:main:todo-1:turn-1","number":1,"agent_id":"main","turn_id":"turn-1","todo_id":"todo-1","obligation_id":null,"managed":true,"pool":null,"frontier_version":2,"slot":1,"notes":[],"lease_expires_at":null,"approvals":[],"base":"0bb1b35b77453250f3551d3fe24533f32466b603","admitted_at":"2027-01-05T19:33:35.101374Z","launches":1,"used":{"launches":1,"tokens":0,"cost_usd":null,"agent_seconds":0.116},"goal_used":{"launches":1,"tokens":0,"cost_usd":null,"agent_seconds":0.116},"metered_at":"2027-01-05T19:33:35.733716Z","uncosted_tokens":0,"session":null,"result":{"outcome":"done","summary":"","todos":[],"skip":[],"question":null,"retry_at":null,"usage":null},"draft":{"commit":"c42d3ca4670e41cc61885c49c544df391b2ec4a7","base":"0bb1b35b77453250f3551d3fe24533f32466b603"},"screening":{"left_out":[".env (it may hold secrets)"],"ignored":["lib/a"],"flaw":null},"changed_in_checkout":["stray"],"rebasing":false,"landing":{"commit":"c42d3ca4670e41cc61885c49c544df391b2ec4a7","base":"0bb1b35b77453250f3551d3fe24533f32466b603"},"commit":"c42d3ca4670e41cc61885c49c544df391b2ec4a7","checked_by":["true"],"receipts":[{"step":"validate","at":"2027-01-05T19:33:36.005233Z","passed":true},{"step":"writeback","at":"2027-01-05T19:33:36.405264Z","passed":true}],"ending":null,"voided":false,"delay":null}');
CREATE TABLE workers (
	worker_id TEXT NOT NULL, 
	role TEXT NOT NULL, 
	queue TEXT NOT NULL, 
	seen_at DOUBLE NOT NULL, 
	PRIMARY KEY (worker_id, role)
);
CREATE INDEX todos_in_order ON todos (goal_id, state, rank, position);
CREATE INDEX todos_by_blocker ON todos (goal_id, waits_on);
CREATE INDEX debits_by_pool ON turns (pool, charged_at);
CREATE INDEX debits_by_time ON turns (goal_id, charged_at);
CREATE INDEX holders_by_pool ON turns (pool, holds);
CREATE INDEX open_gates ON gates (goal_id, is_open);
COMMIT;
