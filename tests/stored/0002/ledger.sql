BEGIN TRANSACTION;
CREATE TABLE alembic_version (
	version_num VARCHAR(32) NOT NULL, 
	CONSTRAINT alembic_version_pkc PRIMARY KEY (version_num)
);
INSERT INTO "alembic_version" VALUES('0002');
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
INSERT INTO "events" VALUES('g',1,1.79890476569915103914e+09,'GoalCreated',NULL,NULL,'{"goal_id":"g","nonce":"75cac8","spec":{"objective":"The objective","agent":null,"agent_command":"python -IS /srv/example/agent.py","model":null,"agent_arg":[],"fallback":null,"escalate":null,"price":null,"check":"test ! -e bad","done_when":null,"setup":null,"protect":[],"unprotect":[],"in_place":false,"no_replan":false,"quota":"200/24h","pool":"team=50/24h","parallel":1,"hours":null,"notify":"true","max_launches":null,"max_tokens":null,"max_cost":null,"max_time":"12h","turn_timeout":"1h"},"place":{"folder":"/srv/example/repo","checkout":"/srv/example/repo","git_dir":"/srv/example/repo/.git","start":"db93543005adea92c7d3476a9b2d1560aa44106d","host":"example","remote":"/srv/example/remote.git","queue":"turnkeeper"},"filed":{}}');
INSERT INTO "events" VALUES('g',2,1.79890476569915103914e+09,'PoolSized',NULL,NULL,'{"pool":"team","quota":"50/24h"}');
INSERT INTO "events" VALUES('g',3,1.79890476569915103914e+09,'TodoAdded',NULL,NULL,'{"todo_id":"todo-1","todo":{"title":"one","detail":"","priority":2,"position":0.0,"check":null,"after":[],"not_before":null,"wait_for":null,"asleep":false,"origin":null},"author":"owner","done":false}');
INSERT INTO "events" VALUES('g',4,1.79890476569915103914e+09,'TodoAdded',NULL,NULL,'{"todo_id":"todo-2","todo":{"title":"ask","detail":"","priority":2,"position":0.0,"check":null,"after":[],"not_before":null,"wait_for":null,"asleep":false,"origin":null},"author":"owner","done":false}');
INSERT INTO "events" VALUES('g',5,1.79890476569915103914e+09,'TodoAdded',NULL,NULL,'{"todo_id":"todo-3","todo":{"title":"last","detail":"","priority":2,"position":0.0,"check":null,"after":[],"not_before":null,"wait_for":null,"asleep":false,"origin":null},"author":"owner","done":false}');
INSERT INTO "events" VALUES('g',6,1.79890476569915103914e+09,'TodoAdded',NULL,NULL,'{"todo_id":"todo-4","todo":{"title":"later","detail":"","priority":2,"position":0.0,"check":null,"after":[],"not_before":null,"wait_for":null,"asleep":false,"origin":null},"author":"owner","done":false}');
INSERT INTO "events" VALUES('g',7,1.79890476671048903469e+09,'TodoAdded',NULL,NULL,'{"todo_id":"todo-5","todo":{"title":"waits","detail":"","priority":2,"position":0.0,"check":null,"after":[],"not_before":null,"wait_for":"false","asleep":false,"origin":null},"author":"owner","done":false}');
INSERT INTO "events" VALUES('g',8,1798904770.12088,'GoalStarted',NULL,NULL,'{}');
INSERT INTO "events" VALUES('g',9,1.79890477071469593044e+09,'TurnAdmitted',NULL,NULL,'{"effect_id":"g:main:todo-1:turn-1","agent_id":"main","turn_id":"turn-1","todo_id":"todo-1","obligation_id":null,"managed":true,"pool":"team","slot":1,"lease_expires_at":null}');
INSERT INTO "events" VALUES('g',10,1.79890477105898809436e+09,'BaselineChecked',NULL,NULL,'{"run":{"command":"test ! -e bad","exit_code":0,"output":"","weakening":null}}');
INSERT INTO "events" VALUES('g',11,1.7989047710843119621e+09,'WorkspacePrepared',NULL,NULL,'{"effect_id":"g:main:todo-1:turn-1","base":"db93543005adea92c7d3476a9b2d1560aa44106d"}');
INSERT INTO "events" VALUES('g',12,1798904771.16334,'AgentLaunched',NULL,NULL,'{"effect_id":"g:main:todo-1:turn-1","agent":"command:python -IS /srv/example/agent.py","launch":1}');
INSERT INTO "events" VALUES('g',13,1.79890477146300601955e+09,'UsageRecorded',NULL,NULL,'{"effect_id":"g:main:todo-1:turn-1","usage":{"input_tokens":7,"output_tokens":0,"cost_usd":0.25},"time":"PT0.151838S","session":null}');
INSERT INTO "events" VALUES('g',14,1.79890477146300601955e+09,'ResultStored',NULL,NULL,'{"effect_id":"g:main:todo-1:turn-1","result":{"outcome":"done","summary":"","todos":[],"skip":[],"question":null,"retry_at":null,"usage":{"input_tokens":7,"output_tokens":0,"cost_usd":0.25}},"draft":{"commit":"e30d89c8d2cf33c6e41a5486b314a816da8791ba","base":"db93543005adea92c7d3476a9b2d1560aa44106d"}}');
INSERT INTO "events" VALUES('g',15,1.79890477166980600363e+09,'Validated','g:main:todo-1:turn-1','validate','{"effect_id":"g:main:todo-1:turn-1","passed":false,"checked_by":["test ! -e bad"]}');
INSERT INTO "events" VALUES('g',16,1.79890477166980600363e+09,'TurnClosed',NULL,NULL,'{"effect_id":"g:main:todo-1:turn-1","closure":"failed","reason":"The check `test ! -e bad` exited with 1.","feedback":"The check `test ! -e bad` exited with 1.","draft":null,"not_before":null}');
INSERT INTO "events" VALUES('g',17,1.79890477189221501355e+09,'TurnAdmitted',NULL,NULL,'{"effect_id":"g:main:todo-1:turn-2","agent_id":"main","turn_id":"turn-2","todo_id":"todo-1","obligation_id":null,"managed":true,"pool":"team","slot":1,"lease_expires_at":null}');
INSERT INTO "events" VALUES('g',18,1.79890477202687096595e+09,'WorkspacePrepared',NULL,NULL,'{"effect_id":"g:main:todo-1:turn-2","base":"db93543005adea92c7d3476a9b2d1560aa44106d"}');
INSERT INTO "events" VALUES('g',19,1.79890477213534188266e+09,'AgentLaunched',NULL,NULL,'{"effect_id":"g:main:todo-1:turn-2","agent":"command:python -IS /srv/example/agent.py","launch":1}');
INSERT INTO "events" VALUES('g',20,1.7989047723780009747e+09,'UsageRecorded',NULL,NULL,'{"effect_id":"g:main:todo-1:turn-2","usage":{"input_tokens":7,"output_tokens":0,"cost_usd":0.25},"time":"PT0.119061S","session":null}');
INSERT INTO "events" VALUES('g',21,1.7989047723780009747e+09,'ResultStored',NULL,NULL,'{"effect_id":"g:main:todo-1:turn-2","result":{"outcome":"done","summary":"","todos":[],"skip":[],"question":null,"retry_at":null,"usage":{"input_tokens":7,"output_tokens":0,"cost_usd":0.25}},"draft":{"commit":"2fe7d3eabf6b0f47234cea7e2c9bbedb951f991b","base":"db93543005adea92c7d3476a9b2d1560aa44106d"}}');
INSERT INTO "events" VALUES('g',22,1.79890477253339290623e+09,'Validated','g:main:todo-1:turn-2','validate','{"effect_id":"g:main:todo-1:turn-2","passed":true,"checked_by":["test ! -e bad"]}');
INSERT INTO "events" VALUES('g',23,1.79890477260312604901e+09,'LandingRecorded',NULL,NULL,'{"effect_id":"g:main:todo-1:turn-2","landing":{"commit":"2fe7d3eabf6b0f47234cea7e2c9bbedb951f991b","base":"db93543005adea92c7d3476a9b2d1560aa44106d"},"checked_by":["test ! -e bad"]}');
INSERT INTO "events" VALUES('g',24,1.79890477269117403033e+09,'TurnDelayed',NULL,NULL,'{"effect_id":"g:main:todo-1:turn-2","reason":"git push failed: remote: The branch is frozen. remote: error: hook declined to update refs/heads/turnkeeper/g ! [remote rejected] 2fe7d3eabf6b0f47234cea7e2c9bbedb951f991b -> turnkeeper/g (hook declined)"}');
INSERT INTO "events" VALUES('g',25,1.79890477752012395862e+09,'WrittenBack','g:main:todo-1:turn-2','writeback','{"effect_id":"g:main:todo-1:turn-2","commit":"2fe7d3eabf6b0f47234cea7e2c9bbedb951f991b"}');
INSERT INTO "events" VALUES('g',26,1.79890477752012395862e+09,'TodoClosed',NULL,NULL,'{"todo_id":"todo-1","status":"done","author":"agent","summary":"","checked":true}');
INSERT INTO "events" VALUES('g',27,1.79890477759678101541e+09,'QuotaSpent','g:main:todo-1:turn-2','quota_spend','{"effect_id":"g:main:todo-1:turn-2"}');
INSERT INTO "events" VALUES('g',28,1.79890477778539299965e+09,'TurnAdmitted',NULL,NULL,'{"effect_id":"g:main:todo-2:turn-3","agent_id":"main","turn_id":"turn-3","todo_id":"todo-2","obligation_id":null,"managed":true,"pool":"team","slot":1,"lease_expires_at":null}');
INSERT INTO "events" VALUES('g',29,1.79890477789067506787e+09,'WorkspacePrepared',NULL,NULL,'{"effect_id":"g:main:todo-2:turn-3","base":"2fe7d3eabf6b0f47234cea7e2c9bbedb951f991b"}');
INSERT INTO "events" VALUES('g',30,1.79890477795371294018e+09,'AgentLaunched',NULL,NULL,'{"effect_id":"g:main:todo-2:turn-3","agent":"command:python -IS /srv/example/agent.py","launch":1}');
INSERT INTO "events" VALUES('g',31,1.79890477806607890134e+09,'UsageRecorded',NULL,NULL,'{"effect_id":"g:main:todo-2:turn-3","usage":{"input_tokens":7,"output_tokens":0,"cost_usd":0.25},"time":"PT0.067146S","session":null}');
INSERT INTO "events" VALUES('g',32,1.79890477806607890134e+09,'ResultStored',NULL,NULL,'{"effect_id":"g:main:todo-2:turn-3","result":{"outcome":"blocked","summary":"","todos":[],"skip":[],"question":"Which?","retry_at":null,"usage":{"input_tokens":7,"output_tokens":0,"cost_usd":0.25}},"draft":null}');
INSERT INTO "events" VALUES('g',33,1.79890477814276099205e+09,'Validated','g:main:todo-2:turn-3','validate','{"effect_id":"g:main:todo-2:turn-3","passed":false,"checked_by":[]}');
INSERT INTO "events" VALUES('g',34,1.79890477814276099205e+09,'TurnClosed',NULL,NULL,'{"effect_id":"g:main:todo-2:turn-3","closure":"released","reason":"The agent asks: Which?","feedback":"","draft":null,"not_before":null}');
INSERT INTO "events" VALUES('g',35,1.79890477814276099205e+09,'GateOpened',NULL,NULL,'{"gate_id":"gate-1","todo_id":"todo-2","question":"Which?","weakening":null,"held":null}');
INSERT INTO "events" VALUES('g',36,1.79890477814276099205e+09,'NoticeQueued',NULL,NULL,'{"kind":"gate","text":"Which? Reply with: turnkeeper answer g gate-1 TEXT"}');
INSERT INTO "events" VALUES('g',37,1.79890477834893894194e+09,'TurnAdmitted',NULL,NULL,'{"effect_id":"g:main:todo-3:turn-4","agent_id":"main","turn_id":"turn-4","todo_id":"todo-3","obligation_id":null,"managed":true,"pool":"team","slot":1,"lease_expires_at":null}');
INSERT INTO "events" VALUES('g',38,1798904778.44875,'WorkspacePrepared',NULL,NULL,'{"effect_id":"g:main:todo-3:turn-4","base":"2fe7d3eabf6b0f47234cea7e2c9bbedb951f991b"}');
INSERT INTO "events" VALUES('g',39,1.79890477849617290494e+09,'AgentLaunched',NULL,NULL,'{"effect_id":"g:main:todo-3:turn-4","agent":"command:python -IS /srv/example/agent.py","launch":1}');
INSERT INTO "events" VALUES('g',40,1.79890477919674110409e+09,'NoticeTried',NULL,NULL,'{"seq":36,"delivered":true}');
INSERT INTO "events" VALUES('g',41,1.79890479093591308589e+09,'UsageRecorded',NULL,NULL,'{"effect_id":"g:main:todo-3:turn-4","usage":{"input_tokens":0,"output_tokens":0,"cost_usd":null},"time":"PT12.43974S","session":null}');
INSERT INTO "events" VALUES('g',42,1.79890479110640406608e+09,'UsageRecorded',NULL,NULL,'{"effect_id":"g:main:todo-3:turn-4","usage":{"input_tokens":7,"output_tokens":0,"cost_usd":0.25},"time":"PT0S","session":null}');
INSERT INTO "events" VALUES('g',43,1.79890479110640406608e+09,'ResultStored',NULL,NULL,'{"effect_id":"g:main:todo-3:turn-4","result":{"outcome":"done","summary":"","todos":[],"skip":[],"question":null,"retry_at":null,"usage":{"input_tokens":7,"output_tokens":0,"cost_usd":0.25}},"draft":{"commit":"9f5610c66f5a2c2cefc168043387c477e26a8bac","base":"2fe7d3eabf6b0f47234cea7e2c9bbedb951f991b"}}');
INSERT INTO "events" VALUES('g',44,1798904791.28652,'Validated','g:main:todo-3:turn-4','validate','{"effect_id":"g:main:todo-3:turn-4","passed":true,"checked_by":["test ! -e bad"]}');
INSERT INTO "events" VALUES('g',45,1.79890479138208508489e+09,'LandingRecorded',NULL,NULL,'{"effect_id":"g:main:todo-3:turn-4","landing":{"commit":"9f5610c66f5a2c2cefc168043387c477e26a8bac","base":"2fe7d3eabf6b0f47234cea7e2c9bbedb951f991b"},"checked_by":["test ! -e bad"]}');
INSERT INTO "events" VALUES('g',46,1.79890479146995496749e+09,'WrittenBack','g:main:todo-3:turn-4','writeback','{"effect_id":"g:main:todo-3:turn-4","commit":"9f5610c66f5a2c2cefc168043387c477e26a8bac"}');
INSERT INTO "events" VALUES('g',47,1.79890479146995496749e+09,'TodoClosed',NULL,NULL,'{"todo_id":"todo-3","status":"done","author":"agent","summary":"","checked":true}');
CREATE TABLE gates (
	goal_id TEXT NOT NULL, 
	gate_id TEXT NOT NULL, 
	is_open BOOLEAN NOT NULL, 
	body TEXT NOT NULL, 
	PRIMARY KEY (goal_id, gate_id), 
	FOREIGN KEY(goal_id) REFERENCES goals (goal_id)
);
INSERT INTO "gates" VALUES('g','gate-1',1,'{"gate_id":"gate-1","todo_id":"todo-2","question":"Which?","weakening":null,"held":null,"answer":null}');
CREATE TABLE goals (
	goal_id TEXT NOT NULL, 
	seq BIGINT NOT NULL, 
	competes_for TEXT, 
	served_at DOUBLE NOT NULL, 
	body TEXT NOT NULL, 
	PRIMARY KEY (goal_id)
);
INSERT INTO "goals" VALUES('g',47,'team',1.79890477834893894194e+09,'{"goal_id":"g","nonce":"75cac8","spec":{"objective":"The objective","agent":null,"agent_command":"python -IS /srv/example/agent.py","model":null,"agent_arg":[],"fallback":null,"escalate":null,"price":null,"check":"test ! -e bad","done_when":null,"setup":null,"protect":[],"unprotect":[],"in_place":false,"no_replan":false,"quota":"200/24h","pool":"team=50/24h","parallel":1,"hours":null,"notify":"true","max_launches":null,"max_tokens":null,"max_cost":null,"max_time":"12h","turn_timeout":"1h"},"place":{"folder":"/srv/example/repo","checkout":"/srv/example/repo","git_dir":"/srv/example/repo/.git","start":"db93543005adea92c7d3476a9b2d1560aa44106d","host":"example","remote":"/srv/example/remote.git","queue":"turnkeeper"},"filed":{},"head":"9f5610c66f5a2c2cefc168043387c477e26a8bac","started":true,"cleared":false,"stop_reason":null,"notes":[],"turns":4,"gates":1,"todos":5,"open_todos":3,"done_todos":2,"owner_todos":5,"agent_skips":0,"agent_dones":2,"plans":{},"frontier_version":7,"covered_version":null,"judged_todos":0,"replans":0,"idle_replans":0,"replan":{"turns":0,"failures":0,"waits":0,"not_before":null,"feedback":"","progress":"","answer":"","draft":null,"session":null,"approved":null,"approvals":[]},"baseline":{"command":"test ! -e bad","exit_code":0,"output":"","weakening":null},"verdict":null,"approvals":[],"approved_untracked":{},"launches":4,"results":4,"usage":{"input_tokens":28,"output_tokens":0,"cost_usd":1.0},"agent_time":"PT12.777785S","parked":{},"overloads":0,"served_at":"2027-01-02T15:46:18.348939Z","announced":null,"notices_waiting":0,"notices_sent":36,"notices_tried":36,"slots":1,"free_slots":[]}');
CREATE TABLE pools (
	name TEXT NOT NULL, 
	quota TEXT NOT NULL, sized_at DOUBLE DEFAULT '0' NOT NULL, 
	PRIMARY KEY (name)
);
INSERT INTO "pools" VALUES('team','50/24h',1.79890476569915103914e+09);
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
INSERT INTO "todos" VALUES('g','todo-1',1.0,NULL,'done',0,0.0,'one','{"title":"one","detail":"","priority":2,"position":1.0,"check":null,"after":[],"not_before":null,"wait_for":null,"asleep":false,"origin":null,"todo_id":"todo-1","number":1,"author":"owner","status":"done","summary":"","checked":true,"gate_id":null,"waits_on":null,"attempts":{"turns":2,"failures":0,"waits":0,"not_before":null,"feedback":"","progress":"","answer":"","draft":null,"session":null,"approved":null,"approvals":[]}}');
INSERT INTO "todos" VALUES('g','todo-2',2.0,NULL,'blocked',2,0.0,'ask','{"title":"ask","detail":"","priority":2,"position":2.0,"check":null,"after":[],"not_before":null,"wait_for":null,"asleep":false,"origin":null,"todo_id":"todo-2","number":2,"author":"owner","status":"open","summary":"","checked":false,"gate_id":"gate-1","waits_on":null,"attempts":{"turns":0,"failures":0,"waits":0,"not_before":null,"feedback":"","progress":"","answer":"","draft":null,"session":null,"approved":null,"approvals":[]}}');
INSERT INTO "todos" VALUES('g','todo-3',3.0,NULL,'done',0,0.0,'last','{"title":"last","detail":"","priority":2,"position":3.0,"check":null,"after":[],"not_before":null,"wait_for":null,"asleep":false,"origin":null,"todo_id":"todo-3","number":3,"author":"owner","status":"done","summary":"","checked":true,"gate_id":null,"waits_on":null,"attempts":{"turns":1,"failures":0,"waits":0,"not_before":null,"feedback":"","progress":"","answer":"","draft":null,"session":null,"approved":null,"approvals":[]}}');
INSERT INTO "todos" VALUES('g','todo-4',4.0,NULL,'ready',2,0.0,'later','{"title":"later","detail":"","priority":2,"position":4.0,"check":null,"after":[],"not_before":null,"wait_for":null,"asleep":false,"origin":null,"todo_id":"todo-4","number":4,"author":"owner","status":"open","summary":"","checked":false,"gate_id":null,"waits_on":null,"attempts":{"turns":0,"failures":0,"waits":0,"not_before":null,"feedback":"","progress":"","answer":"","draft":null,"session":null,"approved":null,"approvals":[]}}');
INSERT INTO "todos" VALUES('g','todo-5',5.0,NULL,'waiting',2,0.0,'waits','{"title":"waits","detail":"","priority":2,"position":5.0,"check":null,"after":[],"not_before":null,"wait_for":"false","asleep":false,"origin":null,"todo_id":"todo-5","number":5,"author":"owner","status":"open","summary":"","checked":false,"gate_id":null,"waits_on":null,"attempts":{"turns":0,"failures":0,"waits":0,"not_before":null,"feedback":"","progress":"","answer":"","draft":null,"session":null,"approved":null,"approvals":[]}}');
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
INSERT INTO "turns" VALUES('g','g:main:todo-1:turn-1',1,'main','turn-1',NULL,NULL,'team',NULL,'{"effect_id":"g:main:todo-1:turn-1","number":1,"agent_id":"main","turn_id":"turn-1","todo_id":"todo-1","obligation_id":null,"managed":true,"pool":"team","frontier_version":5,"slot":1,"notes":[],"lease_expires_at":null,"approvals":[],"base":"db93543005adea92c7d3476a9b2d1560aa44106d","admitted_at":"2027-01-02T15:46:10.714696Z","launches":1,"used":{"launches":1,"tokens":7,"cost_usd":0.25,"agent_seconds":0.152},"goal_used":{"launches":1,"tokens":7,"cost_usd":0.25,"agent_seconds":0.152},"metered_at":"2027-01-02T15:46:11.463006Z","uncosted_tokens":0,"session":null,"result":{"outcome":"done","summary":"","todos":[],"skip":[],"question":null,"retry_at":null,"usage":{"input_tokens":7,"output_tokens":0,"cost_usd":0.25}},"draft":{"commit":"e30d89c8d2cf33c6e41a5486b314a816da8791ba","base":"db93543005adea92c7d3476a9b2d1560aa44106d"},"rebasing":false,"landing":null,"commit":null,"checked_by":["test ! -e bad"],"receipts":[{"step":"validate","at":"2027-01-02T15:46:11.669806Z","passed":false}],"ending":{"closure":"failed","reason":"The check `test ! -e bad` exited with 1."},"voided":false,"delay":null}');
INSERT INTO "turns" VALUES('g','g:main:todo-1:turn-2',2,'main','turn-2',NULL,1.79890477759678101541e+09,'team',NULL,'{"effect_id":"g:main:todo-1:turn-2","number":2,"agent_id":"main","turn_id":"turn-2","todo_id":"todo-1","obligation_id":null,"managed":true,"pool":"team","frontier_version":5,"slot":1,"notes":[],"lease_expires_at":null,"approvals":[],"base":"db93543005adea92c7d3476a9b2d1560aa44106d","admitted_at":"2027-01-02T15:46:11.892215Z","launches":1,"used":{"launches":1,"tokens":7,"cost_usd":0.25,"agent_seconds":0.119},"goal_used":{"launches":2,"tokens":14,"cost_usd":0.5,"agent_seconds":0.271},"metered_at":"2027-01-02T15:46:12.378001Z","uncosted_tokens":0,"session":null,"result":{"outcome":"done","summary":"","todos":[],"skip":[],"question":null,"retry_at":null,"usage":{"input_tokens":7,"output_tokens":0,"cost_usd":0.25}},"draft":{"commit":"2fe7d3eabf6b0f47234cea7e2c9bbedb951f991b","base":"db93543005adea92c7d3476a9b2d1560aa44106d"},"rebasing":false,"landing":{"commit":"2fe7d3eabf6b0f47234cea7e2c9bbedb951f991b","base":"db93543005adea92c7d3476a9b2d1560aa44106d"},"commit":"2fe7d3eabf6b0f47234cea7e2c9bbedb951f991b","checked_by":["test ! -e bad"],"receipts":[{"step":"validate","at":"2027-01-02T15:46:12.533393Z","passed":true},{"step":"writeback","at":"2027-01-02T15:46:17.520124Z","passed":true},{"step":"quota_spend","at":"2027-01-02T15:46:17.596781Z","passed":true}],"ending":null,"voided":false,"delay":null}');
INSERT INTO "turns" VALUES('g','g:main:todo-2:turn-3',3,'main','turn-3',NULL,NULL,'team',NULL,'{"effect_id":"g:main:todo-2:turn-3","number":3,"agent_id":"main","turn_id":"turn-3","todo_id":"todo-2","obligation_id":null,"managed":true,"pool":"team","frontier_version":6,"slot":1,"notes":[],"lease_expires_at":null,"approvals":[],"base":"2fe7d3eabf6b0f47234cea7e2c9bbedb951f991b","admitted_at":"2027-01-02T15:46:17.785393Z","launches":1,"used":{"launches":1,"tokens":7,"cost_usd":0.25,"agent_seconds":0.067},"goal_used":{"launches":3,"tokens":21,"cost_usd":0.75,"agent_seconds":0.338},"metered_at":"2027-01-02T15:46:18.066079Z","uncosted_tokens":0,"session":null,"result":{"outcome":"blocked","summary":"","todos":[],"skip":[],"question":"Which?","retry_at":null,"usage":{"input_tokens":7,"output_tokens":0,"cost_usd":0.25}},"draft":null,"rebasing":false,"landing":null,"commit":null,"checked_by":[],"receipts":[{"step":"validate","at":"2027-01-02T15:46:18.142761Z","passed":false}],"ending":{"closure":"released","reason":"The agent asks: Which?"},"voided":false,"delay":null}');
INSERT INTO "turns" VALUES('g','g:main:todo-3:turn-4',4,'main','turn-4','todo-3',NULL,'team',NULL,'{"effect_id":"g:main:todo-3:turn-4","number":4,"agent_id":"main","turn_id":"turn-4","todo_id":"todo-3","obligation_id":null,"managed":true,"pool":"team","frontier_version":6,"slot":1,"notes":[],"lease_expires_at":null,"approvals":[],"base":"2fe7d3eabf6b0f47234cea7e2c9bbedb951f991b","admitted_at":"2027-01-02T15:46:18.348939Z","launches":1,"used":{"launches":1,"tokens":7,"cost_usd":0.25,"agent_seconds":12.44},"goal_used":{"launches":4,"tokens":28,"cost_usd":1.0,"agent_seconds":12.778},"metered_at":"2027-01-02T15:46:31.106404Z","uncosted_tokens":0,"session":null,"result":{"outcome":"done","summary":"","todos":[],"skip":[],"question":null,"retry_at":null,"usage":{"input_tokens":7,"output_tokens":0,"cost_usd":0.25}},"draft":{"commit":"9f5610c66f5a2c2cefc168043387c477e26a8bac","base":"2fe7d3eabf6b0f47234cea7e2c9bbedb951f991b"},"rebasing":false,"landing":{"commit":"9f5610c66f5a2c2cefc168043387c477e26a8bac","base":"2fe7d3eabf6b0f47234cea7e2c9bbedb951f991b"},"commit":"9f5610c66f5a2c2cefc168043387c477e26a8bac","checked_by":["test ! -e bad"],"receipts":[{"step":"validate","at":"2027-01-02T15:46:31.286520Z","passed":true},{"step":"writeback","at":"2027-01-02T15:46:31.469955Z","passed":true}],"ending":null,"voided":false,"delay":null}');
CREATE TABLE workers (
	worker_id TEXT NOT NULL, 
	role TEXT NOT NULL, 
	queue TEXT NOT NULL, 
	seen_at DOUBLE NOT NULL, 
	PRIMARY KEY (worker_id, role)
);
CREATE INDEX todos_by_blocker ON todos (goal_id, waits_on);
CREATE INDEX todos_in_order ON todos (goal_id, state, rank, position);
CREATE INDEX debits_by_time ON turns (goal_id, charged_at);
CREATE INDEX holders_by_pool ON turns (pool, holds);
CREATE INDEX debits_by_pool ON turns (pool, charged_at);
CREATE INDEX open_gates ON gates (goal_id, is_open);
COMMIT;
