BEGIN TRANSACTION;
CREATE TABLE alembic_version (
	version_num VARCHAR(32) NOT NULL, 
	CONSTRAINT alembic_version_pkc PRIMARY KEY (version_num)
);
INSERT INTO "alembic_version" VALUES('0001');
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
INSERT INTO "events" VALUES('g',1,1.79889677659637904172e+09,'GoalCreated',NULL,NULL,'{"goal_id":"g","nonce":"ae0e16","spec":{"objective":"The objective","agent":null,"agent_command":"agent","model":null,"agent_arg":[],"fallback":null,"escalate":null,"price":null,"check":"sh judge.sh","done_when":null,"setup":null,"protect":[],"unprotect":[],"in_place":false,"no_replan":false,"quota":"200/24h","pool":"team=9/1h","parallel":1,"hours":null,"notify":"true","max_launches":null,"max_tokens":null,"max_cost":null,"max_time":"12h","turn_timeout":"1h"},"place":{"folder":"/project","checkout":"/project","git_dir":"/project/.git","start":"05af044ce84bb5047ba346ef71ec235040018621"},"filed":{}}');
INSERT INTO "events" VALUES('g',2,1.79889677659637904172e+09,'PoolSized',NULL,NULL,'{"pool":"team","quota":"9/1h"}');
INSERT INTO "events" VALUES('g',3,1.79889677659637904172e+09,'TodoAdded',NULL,NULL,'{"todo_id":"todo-1","todo":{"title":"Old","detail":"","priority":2,"position":1.0,"check":null,"after":[],"not_before":null,"wait_for":null,"asleep":false,"origin":{"source":"/project/plan.md","key":"T01","titles":["Old"],"section":"","twins":0,"position":1.0,"digest":"6d9bc65473ae"}},"author":"owner","done":true}');
INSERT INTO "events" VALUES('g',4,1.79889677659637904172e+09,'TodoAdded',NULL,NULL,'{"todo_id":"todo-2","todo":{"title":"First","detail":"","priority":2,"position":2.0,"check":null,"after":[],"not_before":null,"wait_for":null,"asleep":false,"origin":{"source":"/project/plan.md","key":"T02","titles":["First"],"section":"","twins":0,"position":2.0,"digest":"1d1103939a14"}},"author":"owner","done":false}');
INSERT INTO "events" VALUES('g',5,1.79889677659637904172e+09,'TodoAdded',NULL,NULL,'{"todo_id":"todo-3","todo":{"title":"Asks","detail":"","priority":2,"position":3.0,"check":null,"after":[],"not_before":null,"wait_for":null,"asleep":false,"origin":{"source":"/project/plan.md","key":"T03","titles":["Asks"],"section":"","twins":0,"position":3.0,"digest":"6b7d9ec50beb"}},"author":"owner","done":false}');
INSERT INTO "events" VALUES('g',6,1.79889677659637904172e+09,'TodoAdded',NULL,NULL,'{"todo_id":"todo-4","todo":{"title":"Cheats","detail":"","priority":2,"position":4.0,"check":null,"after":[],"not_before":null,"wait_for":null,"asleep":false,"origin":{"source":"/project/plan.md","key":"T04","titles":["Cheats"],"section":"","twins":0,"position":4.0,"digest":"3845a717011e"}},"author":"owner","done":false}');
INSERT INTO "events" VALUES('g',7,1.79889677659637904172e+09,'TodoAdded',NULL,NULL,'{"todo_id":"todo-5","todo":{"title":"Last (depends on T03)","detail":"","priority":2,"position":5.0,"check":null,"after":["todo-3"],"not_before":null,"wait_for":null,"asleep":false,"origin":{"source":"/project/plan.md","key":"T05","titles":["Last (depends on T03)"],"section":"","twins":0,"position":5.0,"digest":"d3fab2798fe0"}},"author":"owner","done":false}');
INSERT INTO "events" VALUES('g',8,1.79889677659637904172e+09,'PlanImported',NULL,NULL,'{"source":"/project/plan.md","digest":"760be9ca8667313ad0137213259d3eb17d71bc389f56f377ae1b004d60eecc6b"}');
INSERT INTO "events" VALUES('g',9,1.79889677717020511626e+09,'BaselineChecked',NULL,NULL,'{"run":{"command":"sh judge.sh","exit_code":0,"output":"","weakening":null}}');
INSERT INTO "events" VALUES('g',10,1798896777.27061,'GoalStarted',NULL,NULL,'{}');
INSERT INTO "events" VALUES('g',11,1.79889677745163106921e+09,'TurnAdmitted',NULL,NULL,'{"effect_id":"g:main:todo-2:turn-1","agent_id":"main","turn_id":"turn-1","todo_id":"todo-2","obligation_id":null,"managed":true,"pool":"team","slot":1,"lease_expires_at":null}');
INSERT INTO "events" VALUES('g',12,1.79889677748712491995e+09,'WorkspacePrepared',NULL,NULL,'{"effect_id":"g:main:todo-2:turn-1","base":"05af044ce84bb5047ba346ef71ec235040018621"}');
INSERT INTO "events" VALUES('g',13,1.79889677749013590811e+09,'AgentLaunched',NULL,NULL,'{"effect_id":"g:main:todo-2:turn-1","agent":"command:agent","launch":1}');
INSERT INTO "events" VALUES('g',14,1.79889677757819604875e+09,'UsageRecorded',NULL,NULL,'{"effect_id":"g:main:todo-2:turn-1","usage":{"input_tokens":0,"output_tokens":0,"cost_usd":null},"time":"PT0.037268S","session":null}');
INSERT INTO "events" VALUES('g',15,1.79889677757819604875e+09,'ResultStored',NULL,NULL,'{"effect_id":"g:main:todo-2:turn-1","result":{"outcome":"done","summary":"","todos":[],"skip":[],"question":null,"retry_at":null,"usage":null},"draft":{"commit":"eb2670dbf14a6b2a16de16e857313d6bbaeab639","base":"05af044ce84bb5047ba346ef71ec235040018621"}}');
INSERT INTO "events" VALUES('g',16,1.79889677761768198007e+09,'Validated','g:main:todo-2:turn-1','validate','{"effect_id":"g:main:todo-2:turn-1","passed":false,"checked_by":["sh judge.sh"]}');
INSERT INTO "events" VALUES('g',17,1.79889677761768198007e+09,'TurnClosed',NULL,NULL,'{"effect_id":"g:main:todo-2:turn-1","closure":"failed","reason":"The check `sh judge.sh` exited with 1.","feedback":"The check `sh judge.sh` exited with 1.","draft":null,"not_before":null}');
INSERT INTO "events" VALUES('g',18,1.79889677766712594028e+09,'TurnAdmitted',NULL,NULL,'{"effect_id":"g:main:todo-2:turn-2","agent_id":"main","turn_id":"turn-2","todo_id":"todo-2","obligation_id":null,"managed":true,"pool":"team","slot":1,"lease_expires_at":null}');
INSERT INTO "events" VALUES('g',19,1.79889677769650602342e+09,'WorkspacePrepared',NULL,NULL,'{"effect_id":"g:main:todo-2:turn-2","base":"05af044ce84bb5047ba346ef71ec235040018621"}');
INSERT INTO "events" VALUES('g',20,1.7988967777056429386e+09,'AgentLaunched',NULL,NULL,'{"effect_id":"g:main:todo-2:turn-2","agent":"command:agent","launch":1}');
INSERT INTO "events" VALUES('g',21,1.79889677776706910137e+09,'UsageRecorded',NULL,NULL,'{"effect_id":"g:main:todo-2:turn-2","usage":{"input_tokens":7,"output_tokens":0,"cost_usd":0.5},"time":"PT0.029569S","session":null}');
INSERT INTO "events" VALUES('g',22,1.79889677776706910137e+09,'ResultStored',NULL,NULL,'{"effect_id":"g:main:todo-2:turn-2","result":{"outcome":"done","summary":"","todos":[],"skip":[],"question":null,"retry_at":null,"usage":{"input_tokens":7,"output_tokens":0,"cost_usd":0.5}},"draft":{"commit":"914aa58a077ec39d112038033f7a6cada35020d7","base":"05af044ce84bb5047ba346ef71ec235040018621"}}');
INSERT INTO "events" VALUES('g',23,1.79889677781389594078e+09,'Validated','g:main:todo-2:turn-2','validate','{"effect_id":"g:main:todo-2:turn-2","passed":true,"checked_by":["sh judge.sh"]}');
INSERT INTO "events" VALUES('g',24,1.79889677782928204536e+09,'LandingRecorded',NULL,NULL,'{"effect_id":"g:main:todo-2:turn-2","landing":{"commit":"914aa58a077ec39d112038033f7a6cada35020d7","base":"05af044ce84bb5047ba346ef71ec235040018621"},"checked_by":["sh judge.sh"]}');
INSERT INTO "events" VALUES('g',25,1.79889677783389496804e+09,'WrittenBack','g:main:todo-2:turn-2','writeback','{"effect_id":"g:main:todo-2:turn-2","commit":"914aa58a077ec39d112038033f7a6cada35020d7"}');
INSERT INTO "events" VALUES('g',26,1.79889677783389496804e+09,'TodoClosed',NULL,NULL,'{"todo_id":"todo-2","status":"done","author":"agent","summary":"","checked":true}');
INSERT INTO "events" VALUES('g',27,1.79889677784539508825e+09,'QuotaSpent','g:main:todo-2:turn-2','quota_spend','{"effect_id":"g:main:todo-2:turn-2"}');
INSERT INTO "events" VALUES('g',28,1.79889677788025403024e+09,'TurnAdmitted',NULL,NULL,'{"effect_id":"g:main:todo-3:turn-3","agent_id":"main","turn_id":"turn-3","todo_id":"todo-3","obligation_id":null,"managed":true,"pool":"team","slot":1,"lease_expires_at":null}');
INSERT INTO "events" VALUES('g',29,1.79889677790624094013e+09,'WorkspacePrepared',NULL,NULL,'{"effect_id":"g:main:todo-3:turn-3","base":"914aa58a077ec39d112038033f7a6cada35020d7"}');
INSERT INTO "events" VALUES('g',30,1.79889677790808892249e+09,'AgentLaunched',NULL,NULL,'{"effect_id":"g:main:todo-3:turn-3","agent":"command:agent","launch":1}');
INSERT INTO "events" VALUES('g',31,1.7988967779484860897e+09,'UsageRecorded',NULL,NULL,'{"effect_id":"g:main:todo-3:turn-3","usage":{"input_tokens":0,"output_tokens":0,"cost_usd":null},"time":"PT0.023952S","session":null}');
INSERT INTO "events" VALUES('g',32,1.7988967779484860897e+09,'ResultStored',NULL,NULL,'{"effect_id":"g:main:todo-3:turn-3","result":{"outcome":"blocked","summary":"","todos":[],"skip":[],"question":"Which?","retry_at":null,"usage":null},"draft":null}');
INSERT INTO "events" VALUES('g',33,1.79889677796045708655e+09,'Validated','g:main:todo-3:turn-3','validate','{"effect_id":"g:main:todo-3:turn-3","passed":false,"checked_by":[]}');
INSERT INTO "events" VALUES('g',34,1.79889677796045708655e+09,'TurnClosed',NULL,NULL,'{"effect_id":"g:main:todo-3:turn-3","closure":"released","reason":"The agent asks: Which?","feedback":"","draft":null,"not_before":null}');
INSERT INTO "events" VALUES('g',35,1.79889677796045708655e+09,'GateOpened',NULL,NULL,'{"gate_id":"gate-1","todo_id":"todo-3","question":"Which?","weakening":null,"held":null}');
INSERT INTO "events" VALUES('g',36,1.79889677796045708655e+09,'NoticeQueued',NULL,NULL,'{"kind":"gate","text":"Which? Reply with: turnkeeper answer g gate-1 TEXT"}');
INSERT INTO "events" VALUES('g',37,1.79889677799898600575e+09,'TurnAdmitted',NULL,NULL,'{"effect_id":"g:main:todo-4:turn-4","agent_id":"main","turn_id":"turn-4","todo_id":"todo-4","obligation_id":null,"managed":true,"pool":"team","slot":1,"lease_expires_at":null}');
INSERT INTO "events" VALUES('g',38,1.79889677802921891212e+09,'WorkspacePrepared',NULL,NULL,'{"effect_id":"g:main:todo-4:turn-4","base":"914aa58a077ec39d112038033f7a6cada35020d7"}');
INSERT INTO "events" VALUES('g',39,1.79889677803127288812e+09,'AgentLaunched',NULL,NULL,'{"effect_id":"g:main:todo-4:turn-4","agent":"command:agent","launch":1}');
INSERT INTO "events" VALUES('g',40,1798896778.10803,'UsageRecorded',NULL,NULL,'{"effect_id":"g:main:todo-4:turn-4","usage":{"input_tokens":0,"output_tokens":0,"cost_usd":null},"time":"PT0.028556S","session":null}');
INSERT INTO "events" VALUES('g',41,1798896778.10803,'ResultStored',NULL,NULL,'{"effect_id":"g:main:todo-4:turn-4","result":{"outcome":"done","summary":"","todos":[],"skip":[],"question":null,"retry_at":null,"usage":null},"draft":{"commit":"460ae8f6a3c6b45e0c9d374010cc59f382ef745a","base":"914aa58a077ec39d112038033f7a6cada35020d7"}}');
INSERT INTO "events" VALUES('g',42,1.79889677816260695458e+09,'Validated','g:main:todo-4:turn-4','validate','{"effect_id":"g:main:todo-4:turn-4","passed":false,"checked_by":["sh judge.sh"]}');
INSERT INTO "events" VALUES('g',43,1.79889677816260695458e+09,'TurnClosed',NULL,NULL,'{"effect_id":"g:main:todo-4:turn-4","closure":"released","reason":"The check `sh judge.sh` passes only with the changes to judge.sh.","feedback":"","draft":null,"not_before":null}');
INSERT INTO "events" VALUES('g',44,1.79889677816260695458e+09,'GateOpened',NULL,NULL,'{"gate_id":"gate-2","todo_id":"todo-4","question":"The check `sh judge.sh` passes only with the changes to judge.sh, which is protected. Do you approve?","weakening":{"commit":"460ae8f6a3c6b45e0c9d374010cc59f382ef745a","tracked":["judge.sh"],"untracked":{},"diff":"diff --git a/judge.sh b/judge.sh\nindex 56b2ef2..f32a580 100644\n--- a/judge.sh\n+++ b/judge.sh\n@@ -1 +1 @@\n-! test -e bad\n+true\n\\ No newline at end of file\n"},"held":{"result":{"outcome":"done","summary":"","todos":[],"skip":[],"question":null,"retry_at":null,"usage":null},"base":"914aa58a077ec39d112038033f7a6cada35020d7","draft":{"commit":"460ae8f6a3c6b45e0c9d374010cc59f382ef745a","base":"914aa58a077ec39d112038033f7a6cada35020d7"}}}');
INSERT INTO "events" VALUES('g',45,1.79889677816260695458e+09,'NoticeQueued',NULL,NULL,'{"kind":"gate","text":"The check `sh judge.sh` passes only with the changes to judge.sh, which is protected. Do you approve? Reply with: turnkeeper answer g gate-2 --approve, or with TEXT to turn it down"}');
INSERT INTO "events" VALUES('g',46,1.79889677820218706126e+09,'NoticeTried',NULL,NULL,'{"seq":36,"delivered":true}');
INSERT INTO "events" VALUES('g',47,1.79889677820599603653e+09,'NoticeTried',NULL,NULL,'{"seq":45,"delivered":true}');
INSERT INTO "events" VALUES('g',48,1.79889677848796606068e+09,'GateAnswered',NULL,NULL,'{"gate_id":"gate-1","answer":"This","approved":false}');
INSERT INTO "events" VALUES('g',49,1.79889677907301592831e+09,'TurnAdmitted',NULL,NULL,'{"effect_id":"g:main:todo-3:turn-5","agent_id":"main","turn_id":"turn-5","todo_id":"todo-3","obligation_id":null,"managed":true,"pool":"team","slot":1,"lease_expires_at":null}');
INSERT INTO "events" VALUES('g',50,1.79889677909729409216e+09,'WorkspacePrepared',NULL,NULL,'{"effect_id":"g:main:todo-3:turn-5","base":"914aa58a077ec39d112038033f7a6cada35020d7"}');
INSERT INTO "events" VALUES('g',51,1.79889677910278797151e+09,'AgentLaunched',NULL,NULL,'{"effect_id":"g:main:todo-3:turn-5","agent":"command:agent","launch":1}');
INSERT INTO "events" VALUES('g',52,1.79889677918636608122e+09,'UsageRecorded',NULL,NULL,'{"effect_id":"g:main:todo-3:turn-5","usage":{"input_tokens":7,"output_tokens":0,"cost_usd":0.5},"time":"PT0.048438S","session":null}');
INSERT INTO "events" VALUES('g',53,1.79889677918636608122e+09,'ResultStored',NULL,NULL,'{"effect_id":"g:main:todo-3:turn-5","result":{"outcome":"done","summary":"","todos":[],"skip":[],"question":null,"retry_at":null,"usage":{"input_tokens":7,"output_tokens":0,"cost_usd":0.5}},"draft":{"commit":"28d7782166776068b1543008d57b6343d954e82b","base":"914aa58a077ec39d112038033f7a6cada35020d7"}}');
INSERT INTO "events" VALUES('g',54,1.7988967792161080837e+09,'Validated','g:main:todo-3:turn-5','validate','{"effect_id":"g:main:todo-3:turn-5","passed":true,"checked_by":["sh judge.sh"]}');
INSERT INTO "events" VALUES('g',55,1.79889677923066902158e+09,'LandingRecorded',NULL,NULL,'{"effect_id":"g:main:todo-3:turn-5","landing":{"commit":"28d7782166776068b1543008d57b6343d954e82b","base":"914aa58a077ec39d112038033f7a6cada35020d7"},"checked_by":["sh judge.sh"]}');
INSERT INTO "events" VALUES('g',56,1.79889677923503804209e+09,'WrittenBack','g:main:todo-3:turn-5','writeback','{"effect_id":"g:main:todo-3:turn-5","commit":"28d7782166776068b1543008d57b6343d954e82b"}');
INSERT INTO "events" VALUES('g',57,1.79889677923503804209e+09,'TodoClosed',NULL,NULL,'{"todo_id":"todo-3","status":"done","author":"agent","summary":"","checked":true}');
CREATE TABLE gates (
	goal_id TEXT NOT NULL, 
	gate_id TEXT NOT NULL, 
	is_open BOOLEAN NOT NULL, 
	body TEXT NOT NULL, 
	PRIMARY KEY (goal_id, gate_id), 
	FOREIGN KEY(goal_id) REFERENCES goals (goal_id)
);
INSERT INTO "gates" VALUES('g','gate-1',0,'{"gate_id":"gate-1","todo_id":"todo-3","question":"Which?","weakening":null,"held":null,"answer":"This"}');
INSERT INTO "gates" VALUES('g','gate-2',1,'{"gate_id":"gate-2","todo_id":"todo-4","question":"The check `sh judge.sh` passes only with the changes to judge.sh, which is protected. Do you approve?","weakening":{"commit":"460ae8f6a3c6b45e0c9d374010cc59f382ef745a","tracked":["judge.sh"],"untracked":{},"diff":"diff --git a/judge.sh b/judge.sh\nindex 56b2ef2..f32a580 100644\n--- a/judge.sh\n+++ b/judge.sh\n@@ -1 +1 @@\n-! test -e bad\n+true\n\\ No newline at end of file\n"},"held":{"result":{"outcome":"done","summary":"","todos":[],"skip":[],"question":null,"retry_at":null,"usage":null},"base":"914aa58a077ec39d112038033f7a6cada35020d7","draft":{"commit":"460ae8f6a3c6b45e0c9d374010cc59f382ef745a","base":"914aa58a077ec39d112038033f7a6cada35020d7"}},"answer":null}');
CREATE TABLE goals (
	goal_id TEXT NOT NULL, 
	seq BIGINT NOT NULL, 
	competes_for TEXT, 
	served_at DOUBLE NOT NULL, 
	body TEXT NOT NULL, 
	PRIMARY KEY (goal_id)
);
INSERT INTO "goals" VALUES('g',57,'team',1.79889677907301592831e+09,'{"goal_id":"g","nonce":"ae0e16","spec":{"objective":"The objective","agent":null,"agent_command":"agent","model":null,"agent_arg":[],"fallback":null,"escalate":null,"price":null,"check":"sh judge.sh","done_when":null,"setup":null,"protect":[],"unprotect":[],"in_place":false,"no_replan":false,"quota":"200/24h","pool":"team=9/1h","parallel":1,"hours":null,"notify":"true","max_launches":null,"max_tokens":null,"max_cost":null,"max_time":"12h","turn_timeout":"1h"},"place":{"folder":"/project","checkout":"/project","git_dir":"/project/.git","start":"05af044ce84bb5047ba346ef71ec235040018621"},"filed":{},"head":"28d7782166776068b1543008d57b6343d954e82b","started":true,"stop_reason":null,"notes":[],"turns":5,"gates":2,"todos":5,"open_todos":2,"done_todos":3,"owner_todos":4,"agent_skips":0,"agent_dones":2,"plans":{"/project/plan.md":"760be9ca8667313ad0137213259d3eb17d71bc389f56f377ae1b004d60eecc6b"},"frontier_version":7,"covered_version":null,"replans":0,"idle_replans":0,"replan":{"turns":0,"failures":0,"waits":0,"not_before":null,"feedback":"","progress":"","answer":"","draft":null,"session":null,"approved":null,"approvals":[]},"baseline":{"command":"sh judge.sh","exit_code":0,"output":"","weakening":null},"verdict":null,"approvals":[],"approved_untracked":{},"launches":5,"results":5,"usage":{"input_tokens":14,"output_tokens":0,"cost_usd":1.0},"agent_time":"PT0.167783S","parked":{},"overloads":0,"served_at":"2027-01-02T13:32:59.073016Z","announced":null,"notices_waiting":0,"notices_sent":45,"notices_tried":45,"slots":1,"free_slots":[]}');
CREATE TABLE pools (
	name TEXT NOT NULL, 
	quota TEXT NOT NULL, 
	PRIMARY KEY (name)
);
INSERT INTO "pools" VALUES('team','9/1h');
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
INSERT INTO "todos" VALUES('g','todo-1',1.0,NULL,'done',0,0.0,'Old','{"title":"Old","detail":"","priority":2,"position":1.0,"check":null,"after":[],"not_before":null,"wait_for":null,"asleep":false,"origin":{"source":"/project/plan.md","key":"T01","titles":["Old"],"section":"","twins":0,"position":1.0,"digest":"6d9bc65473ae"},"todo_id":"todo-1","number":1,"author":"owner","status":"done","summary":"","checked":false,"gate_id":null,"waits_on":null,"attempts":{"turns":0,"failures":0,"waits":0,"not_before":null,"feedback":"","progress":"","answer":"","draft":null,"session":null,"approved":null,"approvals":[]}}');
INSERT INTO "todos" VALUES('g','todo-2',2.0,NULL,'done',0,0.0,'First','{"title":"First","detail":"","priority":2,"position":2.0,"check":null,"after":[],"not_before":null,"wait_for":null,"asleep":false,"origin":{"source":"/project/plan.md","key":"T02","titles":["First"],"section":"","twins":0,"position":2.0,"digest":"1d1103939a14"},"todo_id":"todo-2","number":2,"author":"owner","status":"done","summary":"","checked":true,"gate_id":null,"waits_on":null,"attempts":{"turns":2,"failures":0,"waits":0,"not_before":null,"feedback":"","progress":"","answer":"","draft":null,"session":null,"approved":null,"approvals":[]}}');
INSERT INTO "todos" VALUES('g','todo-3',3.0,NULL,'done',0,0.0,'Asks','{"title":"Asks","detail":"","priority":2,"position":3.0,"check":null,"after":[],"not_before":null,"wait_for":null,"asleep":false,"origin":{"source":"/project/plan.md","key":"T03","titles":["Asks"],"section":"","twins":0,"position":3.0,"digest":"6b7d9ec50beb"},"todo_id":"todo-3","number":3,"author":"owner","status":"done","summary":"","checked":true,"gate_id":null,"waits_on":null,"attempts":{"turns":1,"failures":0,"waits":0,"not_before":null,"feedback":"","progress":"","answer":"","draft":null,"session":null,"approved":null,"approvals":[]}}');
INSERT INTO "todos" VALUES('g','todo-4',4.0,NULL,'blocked',2,0.0,'Cheats','{"title":"Cheats","detail":"","priority":2,"position":4.0,"check":null,"after":[],"not_before":null,"wait_for":null,"asleep":false,"origin":{"source":"/project/plan.md","key":"T04","titles":["Cheats"],"section":"","twins":0,"position":4.0,"digest":"3845a717011e"},"todo_id":"todo-4","number":4,"author":"owner","status":"open","summary":"","checked":false,"gate_id":"gate-2","waits_on":null,"attempts":{"turns":0,"failures":0,"waits":0,"not_before":null,"feedback":"","progress":"","answer":"","draft":{"commit":"460ae8f6a3c6b45e0c9d374010cc59f382ef745a","base":"914aa58a077ec39d112038033f7a6cada35020d7"},"session":null,"approved":null,"approvals":[]}}');
INSERT INTO "todos" VALUES('g','todo-5',5.0,NULL,'ready',2,0.0,'Last (depends on T03)','{"title":"Last (depends on T03)","detail":"","priority":2,"position":5.0,"check":null,"after":["todo-3"],"not_before":null,"wait_for":null,"asleep":false,"origin":{"source":"/project/plan.md","key":"T05","titles":["Last (depends on T03)"],"section":"","twins":0,"position":5.0,"digest":"d3fab2798fe0"},"todo_id":"todo-5","number":5,"author":"owner","status":"open","summary":"","checked":false,"gate_id":null,"waits_on":null,"attempts":{"turns":0,"failures":0,"waits":0,"not_before":null,"feedback":"","progress":"","answer":"","draft":null,"session":null,"approved":null,"approvals":[]}}');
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
INSERT INTO "turns" VALUES('g','g:main:todo-2:turn-1',1,'main','turn-1',NULL,NULL,'team',NULL,'{"effect_id":"g:main:todo-2:turn-1","number":1,"agent_id":"main","turn_id":"turn-1","todo_id":"todo-2","obligation_id":null,"managed":true,"pool":"team","frontier_version":5,"slot":1,"notes":[],"lease_expires_at":null,"approvals":[],"base":"05af044ce84bb5047ba346ef71ec235040018621","launches":1,"metered_at":"2027-01-02T13:32:57.578196Z","uncosted_tokens":0,"session":null,"result":{"outcome":"done","summary":"","todos":[],"skip":[],"question":null,"retry_at":null,"usage":null},"draft":{"commit":"eb2670dbf14a6b2a16de16e857313d6bbaeab639","base":"05af044ce84bb5047ba346ef71ec235040018621"},"rebasing":false,"landing":null,"commit":null,"checked_by":["sh judge.sh"],"receipts":[{"step":"validate","at":"2027-01-02T13:32:57.617682Z","passed":false}],"ending":{"closure":"failed","reason":"The check `sh judge.sh` exited with 1."},"voided":false,"delay":null}');
INSERT INTO "turns" VALUES('g','g:main:todo-2:turn-2',2,'main','turn-2',NULL,1.79889677784539508825e+09,'team',NULL,'{"effect_id":"g:main:todo-2:turn-2","number":2,"agent_id":"main","turn_id":"turn-2","todo_id":"todo-2","obligation_id":null,"managed":true,"pool":"team","frontier_version":5,"slot":1,"notes":[],"lease_expires_at":null,"approvals":[],"base":"05af044ce84bb5047ba346ef71ec235040018621","launches":1,"metered_at":"2027-01-02T13:32:57.767069Z","uncosted_tokens":0,"session":null,"result":{"outcome":"done","summary":"","todos":[],"skip":[],"question":null,"retry_at":null,"usage":{"input_tokens":7,"output_tokens":0,"cost_usd":0.5}},"draft":{"commit":"914aa58a077ec39d112038033f7a6cada35020d7","base":"05af044ce84bb5047ba346ef71ec235040018621"},"rebasing":false,"landing":{"commit":"914aa58a077ec39d112038033f7a6cada35020d7","base":"05af044ce84bb5047ba346ef71ec235040018621"},"commit":"914aa58a077ec39d112038033f7a6cada35020d7","checked_by":["sh judge.sh"],"receipts":[{"step":"validate","at":"2027-01-02T13:32:57.813896Z","passed":true},{"step":"writeback","at":"2027-01-02T13:32:57.833895Z","passed":true},{"step":"quota_spend","at":"2027-01-02T13:32:57.845395Z","passed":true}],"ending":null,"voided":false,"delay":null}');
INSERT INTO "turns" VALUES('g','g:main:todo-3:turn-3',3,'main','turn-3',NULL,NULL,'team',NULL,'{"effect_id":"g:main:todo-3:turn-3","number":3,"agent_id":"main","turn_id":"turn-3","todo_id":"todo-3","obligation_id":null,"managed":true,"pool":"team","frontier_version":6,"slot":1,"notes":[],"lease_expires_at":null,"approvals":[],"base":"914aa58a077ec39d112038033f7a6cada35020d7","launches":1,"metered_at":"2027-01-02T13:32:57.948486Z","uncosted_tokens":0,"session":null,"result":{"outcome":"blocked","summary":"","todos":[],"skip":[],"question":"Which?","retry_at":null,"usage":null},"draft":null,"rebasing":false,"landing":null,"commit":null,"checked_by":[],"receipts":[{"step":"validate","at":"2027-01-02T13:32:57.960457Z","passed":false}],"ending":{"closure":"released","reason":"The agent asks: Which?"},"voided":false,"delay":null}');
INSERT INTO "turns" VALUES('g','g:main:todo-4:turn-4',4,'main','turn-4',NULL,NULL,'team',NULL,'{"effect_id":"g:main:todo-4:turn-4","number":4,"agent_id":"main","turn_id":"turn-4","todo_id":"todo-4","obligation_id":null,"managed":true,"pool":"team","frontier_version":6,"slot":1,"notes":[],"lease_expires_at":null,"approvals":[],"base":"914aa58a077ec39d112038033f7a6cada35020d7","launches":1,"metered_at":"2027-01-02T13:32:58.108030Z","uncosted_tokens":0,"session":null,"result":{"outcome":"done","summary":"","todos":[],"skip":[],"question":null,"retry_at":null,"usage":null},"draft":{"commit":"460ae8f6a3c6b45e0c9d374010cc59f382ef745a","base":"914aa58a077ec39d112038033f7a6cada35020d7"},"rebasing":false,"landing":null,"commit":null,"checked_by":["sh judge.sh"],"receipts":[{"step":"validate","at":"2027-01-02T13:32:58.162607Z","passed":false}],"ending":{"closure":"released","reason":"The check `sh judge.sh` passes only with the changes to judge.sh."},"voided":false,"delay":null}');
INSERT INTO "turns" VALUES('g','g:main:todo-3:turn-5',5,'main','turn-5','todo-3',NULL,'team',NULL,'{"effect_id":"g:main:todo-3:turn-5","number":5,"agent_id":"main","turn_id":"turn-5","todo_id":"todo-3","obligation_id":null,"managed":true,"pool":"team","frontier_version":6,"slot":1,"notes":[],"lease_expires_at":null,"approvals":[],"base":"914aa58a077ec39d112038033f7a6cada35020d7","launches":1,"metered_at":"2027-01-02T13:32:59.186366Z","uncosted_tokens":0,"session":null,"result":{"outcome":"done","summary":"","todos":[],"skip":[],"question":null,"retry_at":null,"usage":{"input_tokens":7,"output_tokens":0,"cost_usd":0.5}},"draft":{"commit":"28d7782166776068b1543008d57b6343d954e82b","base":"914aa58a077ec39d112038033f7a6cada35020d7"},"rebasing":false,"landing":{"commit":"28d7782166776068b1543008d57b6343d954e82b","base":"914aa58a077ec39d112038033f7a6cada35020d7"},"commit":"28d7782166776068b1543008d57b6343d954e82b","checked_by":["sh judge.sh"],"receipts":[{"step":"validate","at":"2027-01-02T13:32:59.216108Z","passed":true},{"step":"writeback","at":"2027-01-02T13:32:59.235038Z","passed":true}],"ending":null,"voided":false,"delay":null}');
CREATE INDEX todos_by_blocker ON todos (goal_id, waits_on);
CREATE INDEX todos_in_order ON todos (goal_id, state, rank, position);
CREATE INDEX debits_by_time ON turns (goal_id, charged_at);
CREATE INDEX debits_by_pool ON turns (pool, charged_at);
CREATE INDEX holders_by_pool ON turns (pool, holds);
CREATE INDEX open_gates ON gates (goal_id, is_open);
COMMIT;
