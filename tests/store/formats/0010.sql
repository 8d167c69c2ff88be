BEGIN TRANSACTION;
CREATE TABLE turnout_actions (
	id INTEGER NOT NULL, 
	at DOUBLE NOT NULL, 
	user TEXT NOT NULL, 
	what TEXT NOT NULL, 
	dag_id TEXT, 
	run_id TEXT, source TEXT, details TEXT, is_encrypted BOOLEAN DEFAULT 0 NOT NULL, 
	PRIMARY KEY (id)
);
INSERT INTO "turnout_actions" VALUES(1,1.79873249647021365166e+09,'ops','added the role sales',NULL,NULL,'command line',NULL,0);
INSERT INTO "turnout_actions" VALUES(2,1.79873249721539378164e+09,'ops','changed the role sales',NULL,NULL,'command line','granted can_edit on Tag:sales
granted can_read on Tag:sales',0);
INSERT INTO "turnout_actions" VALUES(3,1.79873249872566914561e+09,'ops','added the user ann',NULL,NULL,'command line',NULL,0);
INSERT INTO "turnout_actions" VALUES(4,1.7987327774074382782e+09,'ops','answered rejected with ''Reject''','asking','r','command line','note="not yet"',0);
INSERT INTO "turnout_actions" VALUES(5,1.7987333948406243324e+09,'bo','added the user bo',NULL,NULL,'single sign-on',NULL,0);
INSERT INTO "turnout_actions" VALUES(6,1.79873339484366583825e+09,'bo','changed the role of bo from none to Viewer',NULL,NULL,'single sign-on',NULL,0);
INSERT INTO "turnout_actions" VALUES(7,1.79873339484687852852e+09,'ops','added the token deploy of bo',NULL,NULL,'command line','for 90 days',0);
CREATE TABLE turnout_answered_requests (
	digest TEXT NOT NULL, 
	made TEXT NOT NULL, 
	expires_at DOUBLE NOT NULL, 
	PRIMARY KEY (digest)
);
CREATE TABLE turnout_asset_deliveries (
	dag_id TEXT NOT NULL, 
	event INTEGER NOT NULL, 
	run INTEGER, 
	PRIMARY KEY (dag_id, event), 
	FOREIGN KEY(event) REFERENCES turnout_asset_events (id) ON DELETE CASCADE, 
	FOREIGN KEY(run) REFERENCES turnout_runs (id) ON DELETE CASCADE
);
INSERT INTO "turnout_asset_deliveries" VALUES('waiting',1,2);
INSERT INTO "turnout_asset_deliveries" VALUES('waiting',2,3);
CREATE TABLE turnout_asset_event_keys (
	"key" TEXT NOT NULL, 
	event INTEGER NOT NULL, 
	PRIMARY KEY ("key", event), 
	FOREIGN KEY(event) REFERENCES turnout_asset_events (id) ON DELETE CASCADE
);
INSERT INTO "turnout_asset_event_keys" VALUES('uri:s3://bucket/orders',1);
INSERT INTO "turnout_asset_event_keys" VALUES('name:s3://bucket/orders',1);
INSERT INTO "turnout_asset_event_keys" VALUES('uri:s3://bucket/orders',2);
INSERT INTO "turnout_asset_event_keys" VALUES('name:s3://bucket/orders',2);
INSERT INTO "turnout_asset_event_keys" VALUES('name:old',3);
INSERT INTO "turnout_asset_event_keys" VALUES('uri:s3://old/',3);
CREATE TABLE turnout_asset_events (
	id INTEGER NOT NULL PRIMARY KEY AUTOINCREMENT, 
	at DOUBLE NOT NULL, 
	record TEXT NOT NULL
);
INSERT INTO "turnout_asset_events" VALUES(1,1.79827641472554516791e+09,'{"event":{"asset":{"type":"AssetSpec","name":"s3://bucket/orders","uri":"s3://bucket/orders","extra":"{}"},"extra":"{}"},"at":1798276414.7255452,"source_dag_id":"kept","source_run_id":"scheduled__2026-01-01T00:00:00+00:00","source_task":["numbers",-1]}');
INSERT INTO "turnout_asset_events" VALUES(2,1.79827642767161440849e+09,'{"event":{"asset":{"type":"AssetSpec","name":"s3://bucket/orders","uri":"s3://bucket/orders","extra":"{}"},"extra":"{}"},"at":1798276427.6716144,"source_dag_id":"kept","source_run_id":"scheduled__2026-01-01T00:00:00+00:00","source_task":["numbers",-1]}');
INSERT INTO "turnout_asset_events" VALUES(3,1704067200.0,'{"event":{"asset":{"type":"AssetSpec","name":"old","uri":"s3://old/"}},"at":1704067200.0}');
CREATE TABLE turnout_asset_uses (
	"key" TEXT NOT NULL, 
	dag_id TEXT NOT NULL, 
	awaits BOOLEAN NOT NULL, 
	declared TEXT, 
	PRIMARY KEY ("key", dag_id)
);
INSERT INTO "turnout_asset_uses" VALUES('uri:s3://bucket/orders','kept',0,'{"type":"AssetSpec","name":"s3://bucket/orders","uri":"s3://bucket/orders","extra":"{}"}');
INSERT INTO "turnout_asset_uses" VALUES('name:s3://bucket/orders','kept',0,'{"type":"AssetSpec","name":"s3://bucket/orders","uri":"s3://bucket/orders","extra":"{}"}');
INSERT INTO "turnout_asset_uses" VALUES('uri:s3://bucket/orders','waiting',1,'{"type":"AssetSpec","name":"s3://bucket/orders","uri":"s3://bucket/orders","extra":"{}"}');
INSERT INTO "turnout_asset_uses" VALUES('name:s3://bucket/orders','waiting',0,'{"type":"AssetSpec","name":"s3://bucket/orders","uri":"s3://bucket/orders","extra":"{}"}');
CREATE TABLE turnout_backfills (
	id INTEGER NOT NULL PRIMARY KEY AUTOINCREMENT, 
	dag_id TEXT NOT NULL, 
	from_date DOUBLE NOT NULL, 
	to_date DOUBLE NOT NULL, 
	max_active_runs INTEGER NOT NULL, 
	backwards BOOLEAN NOT NULL, 
	reprocess TEXT NOT NULL, 
	conf TEXT NOT NULL, 
	is_paused BOOLEAN NOT NULL, 
	created_at DOUBLE NOT NULL
, user TEXT, cancelled_at DOUBLE, never_begun INTEGER DEFAULT '0' NOT NULL, put_back INTEGER DEFAULT '0' NOT NULL);
INSERT INTO "turnout_backfills" VALUES(1,'kept',1767225600.0,1767225600.0,10,0,'failed','{}',0,1.79827642712195587162e+09,NULL,NULL,0,0);
CREATE TABLE turnout_changes (
	id INTEGER NOT NULL, 
	run INTEGER NOT NULL, 
	task_id TEXT, 
	map_index INTEGER, 
	try_number INTEGER NOT NULL, 
	state TEXT NOT NULL, 
	reason TEXT NOT NULL, 
	at DOUBLE NOT NULL, version_id INTEGER, 
	PRIMARY KEY (id), 
	FOREIGN KEY(run) REFERENCES turnout_runs (id) ON DELETE CASCADE
);
INSERT INTO "turnout_changes" VALUES(1,1,NULL,NULL,0,'queued','{"kind":"Triggered","by":"timetable"}',1.79827641413536429403e+09,NULL);
INSERT INTO "turnout_changes" VALUES(2,1,NULL,NULL,0,'running','{"kind":"Started"}',1.79827641466511940955e+09,NULL);
INSERT INTO "turnout_changes" VALUES(3,1,'numbers',-1,0,'scheduled','{"kind":"Ruled","rule":"all_success"}',1.79827641466511940955e+09,NULL);
INSERT INTO "turnout_changes" VALUES(4,1,'numbers',-1,1,'running','{"kind":"Started"}',1.7982764146655819416e+09,NULL);
INSERT INTO "turnout_changes" VALUES(5,1,'numbers',-1,1,'success','{"kind":"Completed"}',1.79827641472557115558e+09,NULL);
INSERT INTO "turnout_changes" VALUES(6,1,'each.same',0,0,'scheduled','{"kind":"Ruled","rule":"all_success","total":1,"witnesses":[["success",1,[["numbers",-1]]]]}',1.79827641472557115558e+09,NULL);
INSERT INTO "turnout_changes" VALUES(7,1,'each.same',1,0,'scheduled','{"kind":"Ruled","rule":"all_success","total":1,"witnesses":[["success",1,[["numbers",-1]]]]}',1.79827641472557115558e+09,NULL);
INSERT INTO "turnout_changes" VALUES(8,1,'each.same',0,1,'running','{"kind":"Started"}',1.79827641472992753989e+09,NULL);
INSERT INTO "turnout_changes" VALUES(9,1,'each.same',1,1,'running','{"kind":"Started"}',1798276414.73521,NULL);
INSERT INTO "turnout_changes" VALUES(10,2,NULL,NULL,0,'queued','{"kind":"Triggered","by":"asset"}',1.79827641480956101419e+09,NULL);
INSERT INTO "turnout_changes" VALUES(11,2,NULL,NULL,0,'running','{"kind":"Started"}',1.79827641490773558613e+09,NULL);
INSERT INTO "turnout_changes" VALUES(12,2,'given',-1,0,'scheduled','{"kind":"Ruled","rule":"all_success"}',1.79827641490773558613e+09,NULL);
INSERT INTO "turnout_changes" VALUES(13,2,'given',-1,1,'running','{"kind":"Started"}',1.79827641491190433507e+09,NULL);
INSERT INTO "turnout_changes" VALUES(14,1,'each.same',0,1,'success','{"kind":"Completed"}',1.79827641493906354905e+09,NULL);
INSERT INTO "turnout_changes" VALUES(15,2,'given',-1,1,'success','{"kind":"Completed"}',1.79827641493933415408e+09,NULL);
INSERT INTO "turnout_changes" VALUES(16,2,'wait',-1,0,'scheduled','{"kind":"Ruled","rule":"all_success","total":1,"witnesses":[["success",1,[["given",-1]]]]}',1.79827641493933415408e+09,NULL);
INSERT INTO "turnout_changes" VALUES(17,2,'wait',-1,1,'running','{"kind":"Started"}',1.79827641493976068498e+09,NULL);
INSERT INTO "turnout_changes" VALUES(18,1,'each.same',1,1,'success','{"kind":"Completed"}',1.79827641495904850957e+09,NULL);
INSERT INTO "turnout_changes" VALUES(19,1,'choose',-1,0,'scheduled','{"kind":"Ruled","rule":"all_success","total":2,"witnesses":[["success",2,[["each.same",0],["each.same",1]]]]}',1.79827641495904850957e+09,NULL);
INSERT INTO "turnout_changes" VALUES(20,1,'choose',-1,1,'running','{"kind":"Started"}',1.79827641495949101446e+09,NULL);
INSERT INTO "turnout_changes" VALUES(21,2,'wait',-1,1,'deferred','{"kind":"WaitingOnTrigger","trigger":"dag_file_e76e35a0_kept:InTests"}',1.79827641497888803478e+09,NULL);
INSERT INTO "turnout_changes" VALUES(22,1,'choose',-1,1,'success','{"kind":"Decided","how":"branch","returned":"''broken''","skips":["other"]}',1.79827641499893474581e+09,NULL);
INSERT INTO "turnout_changes" VALUES(23,1,'broken',-1,0,'scheduled','{"kind":"Ruled","rule":"all_success","total":1,"witnesses":[["success",1,[["choose",-1]]]]}',1.79827641499893474581e+09,NULL);
INSERT INTO "turnout_changes" VALUES(24,1,'other',-1,0,'skipped','{"kind":"SkippedBy","decider":["choose",-1],"how":"branch","returned":"''broken''"}',1.79827641499893474581e+09,NULL);
INSERT INTO "turnout_changes" VALUES(25,1,'broken',-1,1,'running','{"kind":"Started"}',1.79827641499940180775e+09,NULL);
INSERT INTO "turnout_changes" VALUES(26,1,'broken',-1,1,'up_for_retry','{"kind":"Raised","exception":"ZeroDivisionError","message":"division by zero","where":["/tmp/turnout-home/dags/kept.py",16]}',1.79827641503730225559e+09,NULL);
INSERT INTO "turnout_changes" VALUES(27,1,'broken',-1,1,'scheduled','{"kind":"WaitOver","waited_for":"retry_delay"}',1.79827641503746104246e+09,NULL);
INSERT INTO "turnout_changes" VALUES(28,1,'broken',-1,2,'running','{"kind":"Started"}',1.79827641503772354125e+09,NULL);
INSERT INTO "turnout_changes" VALUES(29,1,'broken',-1,2,'failed','{"kind":"Raised","exception":"ZeroDivisionError","message":"division by zero","where":["/tmp/turnout-home/dags/kept.py",16]}',1.79827641506276369098e+09,NULL);
INSERT INTO "turnout_changes" VALUES(30,1,'after',-1,0,'upstream_failed','{"kind":"Ruled","rule":"all_success","total":1,"witnesses":[["failed",1,[["broken",-1]]]]}',1.79827641506276369098e+09,NULL);
INSERT INTO "turnout_changes" VALUES(31,1,NULL,NULL,0,'failed','{"kind":"LeavesEnded","failed_leaves":[["upstream_failed",1,[["after",-1]]]],"failed":["failed",1,[["broken",-1]]]}',1.79827641506276369098e+09,NULL);
INSERT INTO "turnout_changes" VALUES(32,1,'numbers',-1,1,'none','{"kind":"Cleared","user":"ops"}',1.79827642739627647401e+09,NULL);
INSERT INTO "turnout_changes" VALUES(33,1,'each.same',0,1,'none','{"kind":"Cleared","user":"ops"}',1.79827642739627647401e+09,NULL);
INSERT INTO "turnout_changes" VALUES(34,1,'each.same',1,1,'none','{"kind":"Cleared","user":"ops"}',1.79827642739627647401e+09,NULL);
INSERT INTO "turnout_changes" VALUES(35,1,'choose',-1,1,'none','{"kind":"Cleared","user":"ops"}',1.79827642739627647401e+09,NULL);
INSERT INTO "turnout_changes" VALUES(36,1,'broken',-1,2,'none','{"kind":"Cleared","user":"ops"}',1.79827642739627647401e+09,NULL);
INSERT INTO "turnout_changes" VALUES(37,1,'other',-1,0,'none','{"kind":"Cleared","user":"ops"}',1.79827642739627647401e+09,NULL);
INSERT INTO "turnout_changes" VALUES(38,1,'after',-1,0,'none','{"kind":"Cleared","user":"ops"}',1.79827642739627647401e+09,NULL);
INSERT INTO "turnout_changes" VALUES(39,1,NULL,NULL,0,'queued','{"kind":"Cleared","user":"ops"}',1.79827642739627647401e+09,NULL);
INSERT INTO "turnout_changes" VALUES(40,1,NULL,NULL,0,'running','{"kind":"Started"}',1.79827642763501286508e+09,NULL);
INSERT INTO "turnout_changes" VALUES(41,1,'numbers',-1,1,'scheduled','{"kind":"Ruled","rule":"all_success"}',1.79827642763501286508e+09,NULL);
INSERT INTO "turnout_changes" VALUES(42,1,'numbers',-1,2,'running','{"kind":"Started"}',1.79827642763599681858e+09,NULL);
INSERT INTO "turnout_changes" VALUES(43,1,'numbers',-1,2,'success','{"kind":"Completed"}',1.79827642767162895198e+09,NULL);
INSERT INTO "turnout_changes" VALUES(44,1,'each.same',0,1,'scheduled','{"kind":"Ruled","rule":"all_success","total":1,"witnesses":[["success",1,[["numbers",-1]]]]}',1.79827642767162895198e+09,NULL);
INSERT INTO "turnout_changes" VALUES(45,1,'each.same',1,1,'scheduled','{"kind":"Ruled","rule":"all_success","total":1,"witnesses":[["success",1,[["numbers",-1]]]]}',1.79827642767162895198e+09,NULL);
INSERT INTO "turnout_changes" VALUES(46,1,'each.same',0,2,'running','{"kind":"Started"}',1.79827642767908549301e+09,NULL);
INSERT INTO "turnout_changes" VALUES(47,1,'each.same',1,2,'running','{"kind":"Started"}',1.7982764276793651581e+09,NULL);
INSERT INTO "turnout_changes" VALUES(48,3,NULL,NULL,0,'queued','{"kind":"Triggered","by":"asset"}',1.7982764277193152905e+09,NULL);
INSERT INTO "turnout_changes" VALUES(49,3,NULL,NULL,0,'running','{"kind":"Started"}',1.79827642776833724973e+09,NULL);
INSERT INTO "turnout_changes" VALUES(50,3,'given',-1,0,'scheduled','{"kind":"Ruled","rule":"all_success"}',1.79827642776833724973e+09,NULL);
INSERT INTO "turnout_changes" VALUES(51,3,'given',-1,1,'running','{"kind":"Started"}',1.79827642776977348324e+09,NULL);
INSERT INTO "turnout_changes" VALUES(52,1,'each.same',0,2,'success','{"kind":"Completed"}',1.79827642781793689726e+09,NULL);
INSERT INTO "turnout_changes" VALUES(53,3,'given',-1,1,'success','{"kind":"Completed"}',1.79827642783181953427e+09,NULL);
INSERT INTO "turnout_changes" VALUES(54,3,'wait',-1,0,'scheduled','{"kind":"Ruled","rule":"all_success","total":1,"witnesses":[["success",1,[["given",-1]]]]}',1.79827642783181953427e+09,NULL);
INSERT INTO "turnout_changes" VALUES(55,3,'wait',-1,1,'running','{"kind":"Started"}',1.7982764278322479725e+09,NULL);
INSERT INTO "turnout_changes" VALUES(56,1,'each.same',1,2,'success','{"kind":"Completed"}',1.7982764278511826992e+09,NULL);
INSERT INTO "turnout_changes" VALUES(57,1,'choose',-1,1,'scheduled','{"kind":"Ruled","rule":"all_success","total":2,"witnesses":[["success",2,[["each.same",0],["each.same",1]]]]}',1.7982764278511826992e+09,NULL);
INSERT INTO "turnout_changes" VALUES(58,3,'wait',-1,1,'deferred','{"kind":"WaitingOnTrigger","trigger":"dag_file_e76e35a0_kept:InTests"}',1.79827642785151791578e+09,NULL);
INSERT INTO "turnout_changes" VALUES(59,1,'choose',-1,2,'running','{"kind":"Started"}',1.79827642785187149046e+09,NULL);
INSERT INTO "turnout_changes" VALUES(60,1,'choose',-1,2,'success','{"kind":"Decided","how":"branch","returned":"''broken''","skips":["other"]}',1.79827642786867475509e+09,NULL);
INSERT INTO "turnout_changes" VALUES(61,1,'broken',-1,2,'scheduled','{"kind":"Ruled","rule":"all_success","total":1,"witnesses":[["success",1,[["choose",-1]]]]}',1.79827642786867475509e+09,NULL);
INSERT INTO "turnout_changes" VALUES(62,1,'other',-1,0,'skipped','{"kind":"SkippedBy","decider":["choose",-1],"how":"branch","returned":"''broken''"}',1.79827642786867475509e+09,NULL);
INSERT INTO "turnout_changes" VALUES(63,1,'broken',-1,3,'running','{"kind":"Started"}',1.79827642786896538737e+09,NULL);
INSERT INTO "turnout_changes" VALUES(64,1,'broken',-1,3,'up_for_retry','{"kind":"Raised","exception":"ZeroDivisionError","message":"division by zero","where":["/tmp/turnout-home/dags/kept.py",16]}',1.79827642789234232907e+09,NULL);
INSERT INTO "turnout_changes" VALUES(65,1,'broken',-1,3,'scheduled','{"kind":"WaitOver","waited_for":"retry_delay"}',1.79827642789256882671e+09,NULL);
INSERT INTO "turnout_changes" VALUES(66,1,'broken',-1,4,'running','{"kind":"Started"}',1.79827642789282631874e+09,NULL);
INSERT INTO "turnout_changes" VALUES(67,1,'broken',-1,4,'failed','{"kind":"Raised","exception":"ZeroDivisionError","message":"division by zero","where":["/tmp/turnout-home/dags/kept.py",16]}',1.79827642790903019899e+09,NULL);
INSERT INTO "turnout_changes" VALUES(68,1,'after',-1,0,'upstream_failed','{"kind":"Ruled","rule":"all_success","total":1,"witnesses":[["failed",1,[["broken",-1]]]]}',1.79827642790903019899e+09,NULL);
INSERT INTO "turnout_changes" VALUES(69,1,NULL,NULL,0,'failed','{"kind":"LeavesEnded","failed_leaves":[["upstream_failed",1,[["after",-1]]]],"failed":["failed",1,[["broken",-1]]]}',1.79827642790903019899e+09,NULL);
INSERT INTO "turnout_changes" VALUES(70,1,'other',-1,0,'success','{"kind":"Marked","user":"ops"}',1.79827643508331751825e+09,NULL);
INSERT INTO "turnout_changes" VALUES(71,1,NULL,NULL,0,'failed','{"kind":"LeavesEnded","failed_leaves":[["upstream_failed",1,[["after",-1]]]],"failed":["failed",1,[["broken",-1]]]}',1.79827643508331751825e+09,NULL);
INSERT INTO "turnout_changes" VALUES(72,4,NULL,NULL,0,'queued','{"kind":"Triggered","by":"cli"}',1798624801.33181,NULL);
INSERT INTO "turnout_changes" VALUES(73,5,'load',-1,1,'failed','{"kind":"FromAirflow"}',1704067205.0,NULL);
INSERT INTO "turnout_changes" VALUES(74,6,NULL,NULL,0,'queued','{"kind":"Triggered","by":"cli"}',1.7987160501704795361e+09,NULL);
INSERT INTO "turnout_changes" VALUES(75,6,NULL,NULL,0,'running','{"kind":"Started"}',1798716050.17989,NULL);
INSERT INTO "turnout_changes" VALUES(76,6,'load',0,0,'scheduled','{"kind":"Ruled","rule":"all_success"}',1798716050.17989,NULL);
INSERT INTO "turnout_changes" VALUES(77,6,'load',0,1,'running','{"kind":"Started"}',1.79871605018032455444e+09,5);
INSERT INTO "turnout_changes" VALUES(78,6,'load',0,1,'success','{"kind":"Completed"}',1.79871605036117792131e+09,NULL);
INSERT INTO "turnout_changes" VALUES(79,6,NULL,NULL,0,'success','{"kind":"LeavesEnded"}',1.79871605036117792131e+09,NULL);
INSERT INTO "turnout_changes" VALUES(80,7,NULL,NULL,0,'queued','{"kind":"Triggered","by":"cli"}',1.79873072280132484434e+09,NULL);
INSERT INTO "turnout_changes" VALUES(81,7,NULL,NULL,0,'running','{"kind":"Started"}',1.7987307228187434673e+09,NULL);
INSERT INTO "turnout_changes" VALUES(82,7,'job.work',-1,0,'scheduled','{"kind":"Ruled","rule":"all_success"}',1.7987307228187434673e+09,NULL);
INSERT INTO "turnout_changes" VALUES(83,7,'extra',-1,0,'scheduled','{"kind":"Ruled","rule":"all_success"}',1.7987307228187434673e+09,NULL);
INSERT INTO "turnout_changes" VALUES(84,7,'job.work',-1,1,'running','{"kind":"Started"}',1.79873072281949949267e+09,6);
INSERT INTO "turnout_changes" VALUES(85,7,'extra',-1,1,'running','{"kind":"Started"}',1.79873072282269072528e+09,6);
INSERT INTO "turnout_changes" VALUES(86,7,'job.work',-1,1,'failed','{"kind":"Raised","exception":"ZeroDivisionError","message":"division by zero","where":["/tmp/turnout-home/x/grouped.py",5]}',1.79873072287435317034e+09,NULL);
INSERT INTO "turnout_changes" VALUES(87,7,'job.work',-1,1,'none','{"kind":"GroupRetried","group":"job","try_number":2,"tries":2,"culprit":["job.work",-1],"was":"failed"}',1.79873072287435317034e+09,NULL);
INSERT INTO "turnout_changes" VALUES(88,7,'extra',-1,1,'success','{"kind":"Completed"}',1.79873072287441229818e+09,NULL);
INSERT INTO "turnout_changes" VALUES(89,7,'job.work',-1,1,'scheduled','{"kind":"Ruled","rule":"all_success"}',1.79873072288046884537e+09,NULL);
INSERT INTO "turnout_changes" VALUES(90,7,'job.work',-1,2,'running','{"kind":"Started"}',1.79873072288340258599e+09,6);
INSERT INTO "turnout_changes" VALUES(91,7,'job.work',-1,2,'success','{"kind":"Completed"}',1.7987307229222135544e+09,NULL);
INSERT INTO "turnout_changes" VALUES(92,7,'join',-1,0,'scheduled','{"kind":"Ruled","rule":"at_least(1)","total":1,"witnesses":[["success",1,[["job.work",-1]]]]}',1.7987307229222135544e+09,NULL);
INSERT INTO "turnout_changes" VALUES(93,7,'join',-1,1,'running','{"kind":"Started"}',1.79873072292315912246e+09,6);
INSERT INTO "turnout_changes" VALUES(94,7,'join',-1,1,'success','{"kind":"Completed"}',1.79873072293826150895e+09,NULL);
INSERT INTO "turnout_changes" VALUES(95,7,NULL,NULL,0,'success','{"kind":"LeavesEnded"}',1.79873072293826150895e+09,NULL);
INSERT INTO "turnout_changes" VALUES(96,8,NULL,NULL,0,'queued','{"kind":"Triggered","by":"cli"}',1.79873277623229265212e+09,NULL);
INSERT INTO "turnout_changes" VALUES(97,8,NULL,NULL,0,'running','{"kind":"Started"}',1.79873277624322843552e+09,NULL);
INSERT INTO "turnout_changes" VALUES(98,8,'rejected',-1,0,'scheduled','{"kind":"Ruled","rule":"all_success"}',1.79873277624322843552e+09,NULL);
INSERT INTO "turnout_changes" VALUES(99,8,'open',-1,0,'scheduled','{"kind":"Ruled","rule":"all_success"}',1.79873277624322843552e+09,NULL);
INSERT INTO "turnout_changes" VALUES(100,8,'rejected',-1,1,'running','{"kind":"Started"}',1.79873277624369978908e+09,7);
INSERT INTO "turnout_changes" VALUES(101,8,'open',-1,1,'running','{"kind":"Started"}',1.79873277624633169172e+09,7);
INSERT INTO "turnout_changes" VALUES(102,8,'open',-1,1,'awaiting_input','{"kind":"Asked","subject":"Go?"}',1.79873277627724266047e+09,NULL);
INSERT INTO "turnout_changes" VALUES(103,8,'rejected',-1,1,'awaiting_input','{"kind":"Asked","subject":"Ship?"}',1.7987327762967157364e+09,NULL);
INSERT INTO "turnout_changes" VALUES(104,8,'rejected',-1,1,'scheduled','{"kind":"Responded","user":"ops","chosen":["Reject"],"params_shown":"note=\"not yet\""}',1.79873277739578032495e+09,NULL);
INSERT INTO "turnout_changes" VALUES(105,8,'rejected',-1,1,'running','{"kind":"Started"}',1.79873277739622902866e+09,7);
INSERT INTO "turnout_changes" VALUES(106,8,'rejected',-1,1,'success','{"kind":"Decided","how":"approval","returned":"''Reject''","skips":["ship"]}',1.79873277743017315859e+09,NULL);
INSERT INTO "turnout_changes" VALUES(107,8,'ship',-1,0,'skipped','{"kind":"SkippedBy","decider":["rejected",-1],"how":"approval","returned":"''Reject''"}',1.79873277743017315859e+09,NULL);
CREATE TABLE turnout_connections (
	id INTEGER NOT NULL, 
	conn_id TEXT NOT NULL, 
	conn_type TEXT NOT NULL, 
	description TEXT, 
	host TEXT, 
	schema TEXT, 
	login TEXT, 
	password TEXT, 
	port INTEGER, 
	extra TEXT, 
	is_encrypted BOOLEAN NOT NULL, 
	PRIMARY KEY (id), 
	UNIQUE (conn_id)
);
INSERT INTO "turnout_connections" VALUES(1,'db','postgres',NULL,'db','sales','etl','gAAAAABrL4U2Rhn_Kvkni5iPLUh1DCT3ReirMjAVWXkTZ5RKwwH59XF2rCGLNCF4iWotQJUCWIu5B_5CQ7W3bfyCbS71S3CLTQ==',NULL,NULL,1);
CREATE TABLE turnout_cursors (
	consumer TEXT NOT NULL, 
	owner TEXT NOT NULL, 
	position TEXT NOT NULL, 
	caught_up_to DOUBLE NOT NULL, 
	error TEXT, 
	PRIMARY KEY (consumer)
);
INSERT INTO "turnout_cursors" VALUES('statsd','run-5513-c48ca126','{"change":79,"changed_at":1798716050.361178,"asset_event":3,"deadline":1,"broken_files":{}}',1.79871605122287178037e+09,NULL);
CREATE TABLE turnout_dag_files (
	path TEXT NOT NULL, 
	stamps TEXT NOT NULL, 
	variables TEXT NOT NULL, 
	error TEXT, 
	parsed_at DOUBLE NOT NULL, 
	seconds DOUBLE NOT NULL, source TEXT DEFAULT 'dags-folder' NOT NULL, runs_again_because TEXT, 
	PRIMARY KEY (path)
);
INSERT INTO "turnout_dag_files" VALUES('/tmp/turnout-home/dags/kept.py','[["/tmp/turnout-home/dags/kept.py",1798276402616224717,1519]]','[]',NULL,1.7982764145045444965e+09,5.92933090999849810032e-01,'dags-folder',NULL);
CREATE TABLE turnout_dags (
	dag_id TEXT NOT NULL, 
	path TEXT NOT NULL, 
	version_id INTEGER NOT NULL, 
	owners TEXT NOT NULL, 
	is_paused BOOLEAN NOT NULL, 
	is_active BOOLEAN NOT NULL, 
	timing TEXT NOT NULL, 
	last_interval TEXT, 
	serial INTEGER NOT NULL, source TEXT DEFAULT 'dags-folder' NOT NULL, active_since DOUBLE DEFAULT '0' NOT NULL, paused_because TEXT, 
	PRIMARY KEY (dag_id), 
	FOREIGN KEY(version_id) REFERENCES turnout_versions (id)
);
INSERT INTO "turnout_dags" VALUES('kept','/tmp/turnout-home/dags/kept.py',1,'["airflow"]',0,1,'{"schedule":{"type":"CronTrigger","cron":{"expression":"0 0 * * *"},"covers":{"seconds":0.0}},"window":{"start":1767225600.0,"end":1767225600.0,"catchup":true}}','[1767225600.0,1767225600.0]',3,'dags-folder',1.79871605011866164203e+09,NULL);
INSERT INTO "turnout_dags" VALUES('waiting','/tmp/turnout-home/dags/kept.py',2,'["airflow"]',0,1,'{"schedule":{"type":"Never"},"window":{},"asset_condition":{"type":"AllOf","terms":[{"type":"AssetSpec","name":"s3://bucket/orders","uri":"s3://bucket/orders","extra":"{}"}]}}',NULL,3,'dags-folder',1.79871605011866164203e+09,NULL);
CREATE TABLE turnout_deadlines (
	run INTEGER NOT NULL, 
	owner TEXT NOT NULL, 
	version_id INTEGER NOT NULL, 
	not_before DOUBLE NOT NULL, 
	timers TEXT NOT NULL, 
	due_at DOUBLE, 
	needs_code BOOLEAN NOT NULL, 
	PRIMARY KEY (run), 
	FOREIGN KEY(run) REFERENCES turnout_runs (id) ON DELETE CASCADE
);
INSERT INTO "turnout_deadlines" VALUES(4,'scheduler',3,0.0,'[{"since":4102444800.0,"seconds":60.0}]',4102444860.0,0);
CREATE TABLE turnout_discarded_xcoms (
	id INTEGER NOT NULL, 
	run INTEGER NOT NULL, 
	task_id TEXT NOT NULL, 
	map_index INTEGER NOT NULL, 
	"key" TEXT NOT NULL, 
	value TEXT NOT NULL, 
	PRIMARY KEY (id), 
	FOREIGN KEY(run) REFERENCES turnout_runs (id) ON DELETE CASCADE
);
INSERT INTO "turnout_discarded_xcoms" VALUES(1,6,'load',0,'return_value','"s3://bucket/xcoms/1.json"');
CREATE TABLE turnout_file_contents (
	id INTEGER NOT NULL PRIMARY KEY AUTOINCREMENT, 
	digest TEXT NOT NULL, 
	data BLOB NOT NULL, 
	UNIQUE (digest)
);
INSERT INTO "turnout_file_contents" VALUES(1,'3945895ecbe66db15d09969bccbc5139901b7e88af09b80da026c5f655854b45',X'78012D8D410B82401085EFF32B86392984DD83A040E81878E9101182B3B8B8EA3A3B6221FEF774F35D1EBC61BECF48DF6269C5B87ECA42D5A06D7D2F8AF9F576402D43030097AD13E5D6BB5239BCF9A3E1FCA42C0C8E5E29546C703B24C3C8F24D4F806B764CCDCEB3409C8475940E0DCDFF357BDC8B7CC139BE2DB48A26ABF5664EC8DBAEE38A7658A4D3AA3B0E519AC20F06F33AED');
INSERT INTO "turnout_file_contents" VALUES(2,'586d8a0ceca8c2c69aabc37de2fa0886ef92a183bf861d53099ca951fd1b93b0',X'78010BF70F7251B05550CA48CD29482D52E2020026950488');
INSERT INTO "turnout_file_contents" VALUES(3,'5cde0f1298f41f7d1c8b907a36992a7a513225a2615bd6e307bf1a9149b06b40',X'78012B49CD2DC8492C4905000F49035D');
CREATE TABLE turnout_identities (
	username TEXT NOT NULL, 
	issuer TEXT NOT NULL, 
	subject TEXT NOT NULL, 
	logged_in_at DOUBLE, 
	PRIMARY KEY (username), 
	FOREIGN KEY(username) REFERENCES turnout_users (username) ON DELETE CASCADE, 
	UNIQUE (issuer, subject)
);
INSERT INTO "turnout_identities" VALUES('bo','https://login.example.com','1',1798733394.84378);
CREATE TABLE turnout_imported_entries (
	kind TEXT NOT NULL, 
	name TEXT NOT NULL, 
	theirs TEXT NOT NULL, 
	ours TEXT NOT NULL, 
	PRIMARY KEY (kind, name)
);
INSERT INTO "turnout_imported_entries" VALUES('DAG','imported','','');
CREATE TABLE turnout_imported_events (
	airflow_id BIGINT NOT NULL, 
	at DOUBLE NOT NULL, 
	event INTEGER, 
	PRIMARY KEY (airflow_id, at), 
	FOREIGN KEY(event) REFERENCES turnout_asset_events (id) ON DELETE SET NULL
);
INSERT INTO "turnout_imported_events" VALUES(7,1704067200.0,3);
CREATE TABLE turnout_imported_runs (
	dag_id TEXT NOT NULL, 
	run_id TEXT NOT NULL, 
	run_type TEXT NOT NULL, 
	logical_date DOUBLE NOT NULL, 
	log_template TEXT, 
	is_left BOOLEAN NOT NULL, 
	imported_at DOUBLE, 
	state TEXT, 
	tasks INTEGER NOT NULL, 
	tasks_updated_at DOUBLE NOT NULL, 
	notes_updated_at DOUBLE NOT NULL, 
	has_graph BOOLEAN NOT NULL, 
	PRIMARY KEY (dag_id, run_id)
);
INSERT INTO "turnout_imported_runs" VALUES('imported','from_airflow','manual',1704067200.0,'{{ ti.dag_id }}/{{ try_number }}.log',0,1704067209.0,'failed',1,1704067205.0,0.0,1);
CREATE TABLE turnout_index_names (
	run INTEGER NOT NULL, 
	task_id TEXT NOT NULL, 
	map_index INTEGER NOT NULL, 
	name TEXT NOT NULL, 
	PRIMARY KEY (run, task_id, map_index), 
	FOREIGN KEY(run) REFERENCES turnout_runs (id) ON DELETE CASCADE
)
 WITHOUT ROWID

;
INSERT INTO "turnout_index_names" VALUES(6,'load',0,'table orders');
CREATE TABLE turnout_leases (
	owner TEXT NOT NULL, 
	expires_at DOUBLE NOT NULL, 
	standing TEXT NOT NULL, 
	PRIMARY KEY (owner)
);
CREATE TABLE turnout_log_parts (
	id INTEGER NOT NULL, 
	run INTEGER NOT NULL, 
	name TEXT NOT NULL, 
	segment TEXT NOT NULL, 
	position BIGINT NOT NULL, 
	size BIGINT NOT NULL, 
	data BLOB, 
	remote TEXT, 
	PRIMARY KEY (id), 
	UNIQUE (segment, position), 
	FOREIGN KEY(run) REFERENCES turnout_runs (id) ON DELETE CASCADE
);
CREATE TABLE turnout_missed_deadlines (
	id INTEGER NOT NULL PRIMARY KEY AUTOINCREMENT, 
	run INTEGER NOT NULL, 
	task_id TEXT, 
	alert INTEGER, 
	name TEXT, 
	due_at DOUBLE NOT NULL, 
	recorded_at DOUBLE NOT NULL, 
	owner TEXT, 
	FOREIGN KEY(run) REFERENCES turnout_runs (id) ON DELETE CASCADE
);
INSERT INTO "turnout_missed_deadlines" VALUES(1,6,'load',NULL,NULL,1.79871605017048048977e+09,1.79871605018540430065e+09,NULL);
CREATE TABLE turnout_named_tokens (
	username TEXT NOT NULL, 
	name TEXT NOT NULL, 
	digest TEXT NOT NULL, 
	is_by_command BOOLEAN NOT NULL, 
	created_at DOUBLE NOT NULL, 
	expires_at DOUBLE, 
	used_at DOUBLE, 
	PRIMARY KEY (username, name), 
	FOREIGN KEY(username) REFERENCES turnout_users (username) ON DELETE CASCADE, 
	UNIQUE (digest)
);
INSERT INTO "turnout_named_tokens" VALUES('bo','deploy','619e58a5712344f3324860b1da5b4bb35720a8f51d79bae31c75b4e038a8ddc3',1,1.79873339484506726266e+09,1.80650939484506726263e+09,NULL);
CREATE TABLE turnout_pools (
	name TEXT NOT NULL, 
	slots INTEGER NOT NULL, 
	description TEXT NOT NULL, 
	include_deferred BOOLEAN NOT NULL, 
	PRIMARY KEY (name)
);
INSERT INTO "turnout_pools" VALUES('narrow',2,'',0);
CREATE TABLE turnout_problems (
	id INTEGER NOT NULL, 
	owner TEXT NOT NULL, 
	dag_id TEXT NOT NULL, 
	kind TEXT NOT NULL, 
	message TEXT NOT NULL, 
	PRIMARY KEY (id)
);
INSERT INTO "turnout_problems" VALUES(1,'scheduler-1-00000000','waiting','schedule','its timetable has been asked, and has not answered yet');
CREATE TABLE turnout_questions (
	run INTEGER NOT NULL, 
	task_id TEXT NOT NULL, 
	map_index INTEGER NOT NULL, 
	launch INTEGER NOT NULL, 
	try_number INTEGER NOT NULL, 
	question TEXT NOT NULL, 
	asked_at DOUBLE NOT NULL, 
	answer TEXT, 
	subject TEXT NOT NULL, 
	body TEXT, 
	answered_at DOUBLE, 
	answered_by TEXT, 
	PRIMARY KEY (run, task_id, map_index, launch), 
	FOREIGN KEY(run) REFERENCES turnout_runs (id) ON DELETE CASCADE
);
INSERT INTO "turnout_questions" VALUES(8,'open',-1,1,1,'{"subject":"Go?","options":["Approve","Reject"],"body":"**Now**","assigned":[{"id":"ops","name":"ops"}]}',1.79873277627724266047e+09,NULL,'Go?','**Now**',NULL,NULL);
INSERT INTO "turnout_questions" VALUES(8,'rejected',-1,1,1,'{"subject":"Ship?","options":["Approve","Reject"],"params":{"note":{"default":"\"\""}}}',1.7987327762967157364e+09,'{"chosen":["Reject"],"at":1798732777.3843815,"user":"ops","params":{"note":"\"not yet\""}}','Ship?',NULL,1.79873277738438153271e+09,'ops');
CREATE TABLE turnout_rendered_fields (
	run INTEGER NOT NULL, 
	task_id TEXT NOT NULL, 
	map_index INTEGER NOT NULL, 
	try_number INTEGER NOT NULL, 
	fields TEXT NOT NULL, 
	PRIMARY KEY (run, task_id, map_index), 
	FOREIGN KEY(run) REFERENCES turnout_runs (id) ON DELETE CASCADE
)
 WITHOUT ROWID

;
INSERT INTO "turnout_rendered_fields" VALUES(6,'load',0,1,'{"templates_dict":null,"op_args":[],"op_kwargs":{"table":"orders"}}');
INSERT INTO "turnout_rendered_fields" VALUES(7,'extra',-1,1,'{"templates_dict":null,"op_args":[],"op_kwargs":{}}');
INSERT INTO "turnout_rendered_fields" VALUES(7,'job.work',-1,2,'{"templates_dict":null,"op_args":[],"op_kwargs":{}}');
INSERT INTO "turnout_rendered_fields" VALUES(7,'join',-1,1,'{"templates_dict":null,"op_args":[],"op_kwargs":{}}');
INSERT INTO "turnout_rendered_fields" VALUES(8,'open',-1,1,'{"subject":"Go?","body":"**Now**"}');
INSERT INTO "turnout_rendered_fields" VALUES(8,'rejected',-1,1,'{"subject":"Ship?","body":null}');
CREATE TABLE turnout_requests (
	id INTEGER NOT NULL PRIMARY KEY AUTOINCREMENT, 
	run INTEGER NOT NULL, 
	event TEXT NOT NULL, 
	FOREIGN KEY(run) REFERENCES turnout_runs (id) ON DELETE CASCADE
);
CREATE TABLE turnout_revoked_tokens (
	token_id TEXT NOT NULL, 
	expires_at DOUBLE NOT NULL, 
	PRIMARY KEY (token_id)
);
CREATE TABLE turnout_roles (
	name TEXT NOT NULL, 
	grants TEXT NOT NULL, 
	PRIMARY KEY (name)
);
INSERT INTO "turnout_roles" VALUES('sales','[["can_edit","Tag:sales"],["can_read","Tag:sales"]]');
CREATE TABLE turnout_runs (
	id INTEGER NOT NULL PRIMARY KEY AUTOINCREMENT, 
	dag_id TEXT NOT NULL, 
	run_id TEXT NOT NULL, 
	version_id INTEGER NOT NULL, 
	run_type TEXT NOT NULL, 
	state TEXT NOT NULL, 
	reason TEXT, 
	conf TEXT NOT NULL, 
	logical_date DOUBLE NOT NULL, 
	interval_start DOUBLE NOT NULL, 
	interval_end DOUBLE NOT NULL, 
	run_after DOUBLE NOT NULL, 
	queued_at DOUBLE NOT NULL, 
	started_at DOUBLE, 
	ended_at DOUBLE, 
	triggered_by TEXT NOT NULL, 
	user TEXT, 
	note TEXT, 
	owner TEXT, 
	backfill_id INTEGER, conf_secrets TEXT, 
	UNIQUE (dag_id, run_id), 
	FOREIGN KEY(version_id) REFERENCES turnout_versions (id), 
	FOREIGN KEY(backfill_id) REFERENCES turnout_backfills (id)
);
INSERT INTO "turnout_runs" VALUES(1,'kept','scheduled__2026-01-01T00:00:00+00:00',1,'scheduled','failed','{"kind":"LeavesEnded","failed_leaves":[["upstream_failed",1,[["after",-1]]]],"failed":["failed",1,[["broken",-1]]]}','{}',1767225600.0,1767225600.0,1767225600.0,1767225600.0,1.79827641413536429403e+09,1.79827642763501286508e+09,1.79827643508331751825e+09,'timetable',NULL,NULL,NULL,1,NULL);
INSERT INTO "turnout_runs" VALUES(2,'waiting','asset_triggered__2026-12-26T09:13:34.809497+00:00',2,'asset_triggered','running','{"kind":"Started"}','{}',1.79827641480949711799e+09,1.79827641480949711799e+09,1.79827641480949711799e+09,1.79827641480949711799e+09,1.79827641480956101419e+09,1.79827641490773558613e+09,NULL,'asset',NULL,NULL,'scheduler-13884-abb57a49',NULL,NULL);
INSERT INTO "turnout_runs" VALUES(3,'waiting','asset_triggered__2026-12-26T09:13:47.719252+00:00',2,'asset_triggered','running','{"kind":"Started"}','{}',1.79827642771925210948e+09,1.79827642771925210948e+09,1.79827642771925210948e+09,1.79827642771925210948e+09,1.7982764277193152905e+09,1.79827642776833724973e+09,NULL,'asset',NULL,NULL,'scheduler-13884-abb57a49',NULL,NULL);
INSERT INTO "turnout_runs" VALUES(4,'pinned','r',3,'manual','queued','{"kind":"Triggered","by":"cli"}','{}',1798624801.0,1798624801.0,1798624801.0,1.79862480133180236818e+09,1798624801.33181,NULL,NULL,'cli','ops',NULL,'scheduler',NULL,NULL);
INSERT INTO "turnout_runs" VALUES(5,'imported','from_airflow',4,'manual','failed','{"kind":"FromAirflow"}','{}',1704067200.0,1704067200.0,1704067200.0,1704067200.0,1704067200.0,1704067200.0,1704067205.0,'',NULL,NULL,NULL,NULL,NULL);
INSERT INTO "turnout_runs" VALUES(6,'late','r',5,'manual','success','{"kind":"LeavesEnded"}','{}',1798716050.0,1798716050.0,1798716050.0,1.79871605017047309872e+09,1.7987160501704795361e+09,1798716050.17989,1.79871605036117792131e+09,'cli','ops',NULL,NULL,NULL,NULL);
INSERT INTO "turnout_runs" VALUES(7,'grouped','r',6,'manual','success','{"kind":"LeavesEnded"}','{}',1798730722.0,1798730722.0,1798730722.0,1.7987307228013129234e+09,1.79873072280132484434e+09,1.7987307228187434673e+09,1.79873072293826150895e+09,'cli','ops',NULL,NULL,NULL,NULL);
INSERT INTO "turnout_runs" VALUES(8,'asking','r',7,'manual','running','{"kind":"Started"}','{}',1798732776.0,1798732776.0,1798732776.0,1.79873277623228502268e+09,1.79873277623229265212e+09,1.79873277624322843552e+09,NULL,'cli','ops',NULL,'scheduler',NULL,NULL);
CREATE TABLE turnout_snapshot_files (
	snapshot_id INTEGER NOT NULL, 
	path TEXT NOT NULL, 
	content_id INTEGER NOT NULL, 
	is_code BOOLEAN NOT NULL, 
	is_executable BOOLEAN NOT NULL, 
	PRIMARY KEY (snapshot_id, path), 
	FOREIGN KEY(content_id) REFERENCES turnout_file_contents (id), 
	FOREIGN KEY(snapshot_id) REFERENCES turnout_snapshots (id) ON DELETE CASCADE
)
 WITHOUT ROWID

;
INSERT INTO "turnout_snapshot_files" VALUES(1,'helper.py',2,1,0);
INSERT INTO "turnout_snapshot_files" VALUES(1,'pinned.py',1,1,0);
INSERT INTO "turnout_snapshot_files" VALUES(1,'sql/q.sql',3,1,0);
CREATE TABLE turnout_snapshots (
	id INTEGER NOT NULL PRIMARY KEY AUTOINCREMENT, 
	digest TEXT NOT NULL, 
	source TEXT NOT NULL, 
	commit_id TEXT, 
	created_at DOUBLE NOT NULL, 
	is_latest BOOLEAN NOT NULL, 
	UNIQUE (digest)
);
INSERT INTO "turnout_snapshots" VALUES(1,'0c6a29816ce48ce2f891a932069664e6a8b92c9103561b8f5346ebee559d9aed','dags-folder',NULL,1798624801.29851,1);
CREATE TABLE turnout_source_states (
	name TEXT NOT NULL, 
	root TEXT NOT NULL, 
	owner TEXT, 
	commit_id TEXT, 
	checked_at DOUBLE NOT NULL, 
	fetched_at DOUBLE, 
	error TEXT, 
	warning TEXT, 
	PRIMARY KEY (name)
);
CREATE TABLE turnout_sources (
	id INTEGER NOT NULL PRIMARY KEY AUTOINCREMENT, 
	digest TEXT NOT NULL, 
	path TEXT NOT NULL, 
	root TEXT NOT NULL, 
	text TEXT NOT NULL, source TEXT DEFAULT 'dags-folder' NOT NULL, snapshot TEXT, 
	UNIQUE (digest)
);
INSERT INTO "turnout_sources" VALUES(1,'d17bf4a091c59285927535d597563f4bd6d235d75389b3c9ff7fe579600eef55','/tmp/turnout-home/dags/kept.py','/tmp/turnout-home/dags','import asyncio, os
from datetime import datetime
from decimal import Decimal

from airflow.sdk import DAG, Asset, BaseOperator, Param, TaskGroup, task
from airflow.triggers.base import BaseTrigger, TriggerEvent

ORDERS = Asset("s3://bucket/orders")

with DAG("kept", schedule="@daily", start_date=datetime(2026, 1, 1), end_date=datetime(2026, 1, 1), catchup=True,
         params={"n": Param(2, type="integer")}, tags=["sales"]):
    numbers = task(lambda: [Decimal("1.10"), (2, 3)], task_id="numbers", outlets=[ORDERS], pool="narrow")()
    with TaskGroup("each"):
        same = task(lambda n: n, task_id="same").expand(n=numbers)
    choose = task.branch(lambda: "broken", task_id="choose")()
    broken = task(lambda: 1 / 0, task_id="broken", retries=1, retry_delay=0)()
    same >> choose >> [broken, task(lambda: 1, task_id="other")()]
    broken >> task(lambda: 1, task_id="after")()

class InTests(BaseTrigger):
    def serialize(self):
        return "kept.InTests", {}

    async def run(self):
        if "TEST_SHARED" not in os.environ:
            await asyncio.Event().wait()
        yield TriggerEvent(True)

class Wait(BaseOperator):
    def execute(self, context, event=None):
        if not event:
            self.defer(trigger=InTests(), method_name="execute")

with DAG("waiting", schedule=[ORDERS], is_paused_upon_creation=False):
    given = task(lambda: {1, 2}, task_id="given")()
    total = task(lambda numbers: sum(numbers), task_id="total")(given)
    given >> Wait(task_id="wait") >> total
','dags-folder',NULL);
INSERT INTO "turnout_sources" VALUES(2,'6932d7764b99f020f7e540c775b0d5bd9f3a098176f397f58ad62320f7b58cfc','/tmp/turnout-home/dags/pinned.py','/tmp/turnout-home/dags','from airflow.sdk import DAG, task


@task(templates_exts=[".sql"])
def late(query):
    import helper

    return f"{helper.WORD} {query}"


with DAG("pinned"):
    late("sql/q.sql")
','dags-folder','0c6a29816ce48ce2f891a932069664e6a8b92c9103561b8f5346ebee559d9aed');
INSERT INTO "turnout_sources" VALUES(3,'983686f2c8ae714267652d5f12621d681b70484dd62c968059438eca03e35f53','/opt/airflow/dags/imported.py','/opt/airflow/dags','','dags-folder',NULL);
INSERT INTO "turnout_sources" VALUES(4,'b2b9956c7218b3c39a488f939bd5e8666a2375814ca056690f7334a88535106c','/tmp/turnout-home/x/late.py','/tmp/turnout-home/x','from datetime import timedelta

from airflow.sdk import DAG, task

with DAG("late"):

    @task(sla=timedelta(microseconds=1), map_index_template="table {{ task.op_kwargs.table }}")
    def load(table):
        pass

    load.expand(table=["orders"])
','dags-folder',NULL);
INSERT INTO "turnout_sources" VALUES(5,'c160e64285bfba03274ab8f34c9cdee7de5dc81518fb99d8ae7bd8fa73f412b3','/tmp/turnout-home/x/grouped.py','/tmp/turnout-home/x','from turnout import DAG, TaskGroup, at_least, optional, task

with DAG("grouped"):
    with TaskGroup("job", retries=1, timeout=3600) as job:
        task(lambda ti: 1 / (ti.try_number - 1), task_id="work", total_timeout=600)()
    [job, optional(task(lambda: 1, task_id="extra")())] >> task(lambda: 1, task_id="join", trigger_rule=at_least(1))()
','dags-folder',NULL);
INSERT INTO "turnout_sources" VALUES(6,'7f66e06bb1701d380d21bbe0f8303925a3dc62f2510afb62a09f6598700ae85a','/tmp/turnout-format/asking.py','/tmp/turnout-format','from airflow.providers.standard.operators.empty import EmptyOperator
from airflow.providers.standard.operators.hitl import ApprovalOperator
from airflow.sdk import DAG

with DAG("asking"):
    ApprovalOperator(task_id="rejected", subject="Ship?", params={"note": ""}) >> EmptyOperator(task_id="ship")
    ApprovalOperator(task_id="open", subject="Go?", body="**Now**", assigned_users={"id": "ops", "name": "ops"})
','dags-folder',NULL);
CREATE TABLE turnout_task_notes (
	run INTEGER NOT NULL, 
	task_id TEXT NOT NULL, 
	map_index INTEGER NOT NULL, 
	note TEXT NOT NULL, 
	PRIMARY KEY (run, task_id, map_index), 
	FOREIGN KEY(run) REFERENCES turnout_runs (id) ON DELETE CASCADE
);
CREATE TABLE turnout_task_state (
	run INTEGER NOT NULL, 
	task_id TEXT NOT NULL, 
	map_index INTEGER NOT NULL, 
	"key" TEXT NOT NULL, 
	value TEXT NOT NULL, 
	expires_at DOUBLE, 
	PRIMARY KEY (run, task_id, map_index, "key"), 
	FOREIGN KEY(run) REFERENCES turnout_runs (id) ON DELETE CASCADE
);
INSERT INTO "turnout_task_state" VALUES(1,'broken',-1,'job','{"id": 7}',NULL);
CREATE TABLE turnout_tasks (
	run INTEGER NOT NULL, 
	task_id TEXT NOT NULL, 
	map_index INTEGER NOT NULL, 
	state TEXT NOT NULL, 
	reason TEXT, 
	try_number INTEGER NOT NULL, 
	max_tries INTEGER NOT NULL, 
	launch INTEGER NOT NULL, 
	resumes BOOLEAN NOT NULL, 
	pokes INTEGER NOT NULL, 
	started_at DOUBLE, 
	ended_at DOUBLE, 
	due_at DOUBLE, 
	items INTEGER NOT NULL, 
	deferral TEXT, claim TEXT, progress TEXT, 
	PRIMARY KEY (run, task_id, map_index), 
	FOREIGN KEY(run) REFERENCES turnout_runs (id) ON DELETE CASCADE
)
 WITHOUT ROWID

;
INSERT INTO "turnout_tasks" VALUES(1,'after',-1,'upstream_failed','{"kind":"Ruled","rule":"all_success","total":1,"witnesses":[["failed",1,[["broken",-1]]]]}',0,0,0,0,0,NULL,1.79827642790903019899e+09,NULL,0,NULL,NULL,NULL);
INSERT INTO "turnout_tasks" VALUES(1,'broken',-1,'failed','{"kind":"Raised","exception":"ZeroDivisionError","message":"division by zero","where":["/tmp/turnout-home/dags/kept.py",16]}',4,3,4,0,0,1.79827642789282631874e+09,1.79827642790903019899e+09,NULL,0,NULL,'{"weight":2,"queue":"retries"}',NULL);
INSERT INTO "turnout_tasks" VALUES(1,'choose',-1,'success','{"kind":"Decided","how":"branch","returned":"''broken''","skips":["other"]}',2,1,2,0,0,1.79827642785187149046e+09,1.79827642786867475509e+09,NULL,0,NULL,NULL,NULL);
INSERT INTO "turnout_tasks" VALUES(1,'each.same',0,'success','{"kind":"Completed"}',2,1,2,0,0,1.79827642767908549301e+09,1.79827642781793689726e+09,NULL,0,NULL,NULL,NULL);
INSERT INTO "turnout_tasks" VALUES(1,'each.same',1,'success','{"kind":"Completed"}',2,1,2,0,0,1.7982764276793651581e+09,1.7982764278511826992e+09,NULL,0,NULL,NULL,NULL);
INSERT INTO "turnout_tasks" VALUES(1,'numbers',-1,'success','{"kind":"Completed"}',2,1,2,0,0,1.79827642763599681858e+09,1.79827642767162895198e+09,NULL,2,NULL,NULL,NULL);
INSERT INTO "turnout_tasks" VALUES(1,'other',-1,'success','{"kind":"Marked","user":"ops"}',0,0,0,0,0,NULL,1.79827643508331751825e+09,NULL,0,NULL,NULL,NULL);
INSERT INTO "turnout_tasks" VALUES(2,'given',-1,'success','{"kind":"Completed"}',1,0,1,0,0,1.79827641491190433507e+09,1.79827641493933415408e+09,NULL,0,NULL,NULL,NULL);
INSERT INTO "turnout_tasks" VALUES(2,'total',-1,'none',NULL,0,0,0,0,0,NULL,NULL,NULL,0,NULL,NULL,NULL);
INSERT INTO "turnout_tasks" VALUES(2,'wait',-1,'deferred','{"kind":"WaitingOnTrigger","trigger":"dag_file_e76e35a0_kept:InTests"}',1,0,1,1,0,1.79827641493976068498e+09,NULL,NULL,0,'{"trigger":"dag_file_e76e35a0_kept:InTests","trigger_kwargs":"{}","method":"execute","kwargs":"null"}',NULL,NULL);
INSERT INTO "turnout_tasks" VALUES(3,'given',-1,'success','{"kind":"Completed"}',1,0,1,0,0,1.79827642776977348324e+09,1.79827642783181953427e+09,NULL,0,NULL,NULL,NULL);
INSERT INTO "turnout_tasks" VALUES(3,'total',-1,'none',NULL,0,0,0,0,0,NULL,NULL,NULL,0,NULL,NULL,NULL);
INSERT INTO "turnout_tasks" VALUES(3,'wait',-1,'deferred','{"kind":"WaitingOnTrigger","trigger":"dag_file_e76e35a0_kept:InTests"}',1,0,1,1,0,1.7982764278322479725e+09,NULL,NULL,0,'{"trigger":"dag_file_e76e35a0_kept:InTests","trigger_kwargs":"{}","method":"execute","kwargs":"null"}',NULL,NULL);
INSERT INTO "turnout_tasks" VALUES(5,'load',-1,'failed','{"kind":"FromAirflow"}',1,0,1,0,0,1704067200.0,1704067205.0,NULL,0,NULL,NULL,NULL);
INSERT INTO "turnout_tasks" VALUES(6,'load',0,'success','{"kind":"Completed"}',1,0,1,0,0,1.79871605018032455444e+09,1.79871605036117792131e+09,NULL,0,NULL,NULL,NULL);
INSERT INTO "turnout_tasks" VALUES(7,'extra',-1,'success','{"kind":"Completed"}',1,0,1,0,0,1.79873072282269072528e+09,1.79873072287441229818e+09,NULL,0,NULL,NULL,NULL);
INSERT INTO "turnout_tasks" VALUES(7,'job.work',-1,'success','{"kind":"Completed"}',2,1,2,0,0,1.79873072288340258599e+09,1.7987307229222135544e+09,NULL,0,NULL,NULL,'{"job":{"retries":1,"started_at":1798730722.8834026},"job.work":{"started_at":1798730722.8834026}}');
INSERT INTO "turnout_tasks" VALUES(7,'join',-1,'success','{"kind":"Completed"}',1,0,1,0,0,1.79873072292315912246e+09,1.79873072293826150895e+09,NULL,0,NULL,NULL,NULL);
INSERT INTO "turnout_tasks" VALUES(8,'open',-1,'awaiting_input','{"kind":"Asked","subject":"Go?"}',1,0,1,1,0,1.79873277624633169172e+09,NULL,NULL,0,'{"trigger":"","trigger_kwargs":"{}","method":"execute_complete","kwargs":"null","question":{"subject":"Go?","options":["Approve","Reject"],"body":"**Now**","assigned":[{"id":"ops","name":"ops"}]}}',NULL,NULL);
INSERT INTO "turnout_tasks" VALUES(8,'rejected',-1,'success','{"kind":"Decided","how":"approval","returned":"''Reject''","skips":["ship"]}',1,0,2,0,0,1.79873277624369978908e+09,1.79873277743017315859e+09,NULL,0,NULL,NULL,NULL);
INSERT INTO "turnout_tasks" VALUES(8,'ship',-1,'skipped','{"kind":"SkippedBy","decider":["rejected",-1],"how":"approval","returned":"''Reject''"}',0,0,0,0,0,NULL,1.79873277743017315859e+09,NULL,0,NULL,NULL,NULL);
CREATE TABLE turnout_tickets (
	id TEXT NOT NULL, 
	run INTEGER NOT NULL, 
	task_id TEXT NOT NULL, 
	map_index INTEGER NOT NULL, 
	launch INTEGER NOT NULL, 
	queue TEXT NOT NULL, 
	owner TEXT NOT NULL, 
	"order" BLOB NOT NULL, 
	worker TEXT, 
	hostname TEXT, 
	granted_at DOUBLE, 
	must_stop BOOLEAN NOT NULL, 
	report BLOB, 
	is_lost BOOLEAN NOT NULL, 
	is_over BOOLEAN NOT NULL, 
	PRIMARY KEY (id), 
	FOREIGN KEY(run) REFERENCES turnout_runs (id) ON DELETE CASCADE
);
CREATE TABLE turnout_users (
	username TEXT NOT NULL, 
	role TEXT NOT NULL, 
	password_hash TEXT NOT NULL, more_roles TEXT DEFAULT '[]' NOT NULL, 
	PRIMARY KEY (username)
);
INSERT INTO "turnout_users" VALUES('ops','Op','$argon2id$v=19$m=65536,t=3,p=4$LKvaruGkuOuGdHo54I4Sxg$V/WbAVlF+wt1bB8wcVbz3jNX2uP8fGfUKPsdWIUogXA','[]');
INSERT INTO "turnout_users" VALUES('ann','Viewer','$argon2id$v=19$m=65536,t=3,p=4$hTobgHJJY7WRmvXgGPIkhQ$250w1qK0EdTb0edofp/mqxFgsmLVBwGyPUvPO7ZPV6Y','["sales"]');
INSERT INTO "turnout_users" VALUES('bo','Viewer','none:3cee320d716af47b02c1853b6561cffa','[]');
CREATE TABLE turnout_variables (
	"key" TEXT NOT NULL, 
	value TEXT NOT NULL, 
	description TEXT, 
	PRIMARY KEY ("key")
);
INSERT INTO "turnout_variables" VALUES('region','gAAAAABrL4U1kFXIA4tsqx9nw8_R3ZePsJ49tSVoqdMAE9Y8KKYdLx1WZEQBmGSsb6FQ1zV9Uh4duYqYiha4BAKymz10egGXNg==',NULL);
CREATE TABLE turnout_version (
	version_num VARCHAR(32) NOT NULL, 
	PRIMARY KEY (version_num)
);
INSERT INTO "turnout_version" VALUES('0010');
CREATE TABLE turnout_version_tasks (
	version_id INTEGER NOT NULL, 
	task_id TEXT NOT NULL, 
	operator TEXT NOT NULL, 
	pool TEXT NOT NULL, 
	pool_slots BIGINT NOT NULL, 
	queue TEXT NOT NULL, 
	priority_weight BIGINT NOT NULL, 
	retries INTEGER NOT NULL, 
	PRIMARY KEY (version_id, task_id), 
	FOREIGN KEY(version_id) REFERENCES turnout_versions (id) ON DELETE CASCADE
)
 WITHOUT ROWID

;
INSERT INTO "turnout_version_tasks" VALUES(1,'after','@task','default_pool',1,'default',1,0);
INSERT INTO "turnout_version_tasks" VALUES(1,'broken','@task','default_pool',1,'default',2,1);
INSERT INTO "turnout_version_tasks" VALUES(1,'choose','@task.branch','default_pool',1,'default',4,0);
INSERT INTO "turnout_version_tasks" VALUES(1,'each.same','@task','default_pool',1,'default',5,0);
INSERT INTO "turnout_version_tasks" VALUES(1,'numbers','@task','narrow',1,'default',6,0);
INSERT INTO "turnout_version_tasks" VALUES(1,'other','@task','default_pool',1,'default',1,0);
INSERT INTO "turnout_version_tasks" VALUES(2,'given','@task','default_pool',1,'default',3,0);
INSERT INTO "turnout_version_tasks" VALUES(2,'total','@task','default_pool',1,'default',1,0);
INSERT INTO "turnout_version_tasks" VALUES(2,'wait','Wait','default_pool',1,'default',2,0);
INSERT INTO "turnout_version_tasks" VALUES(3,'late','@task','default_pool',1,'default',1,0);
INSERT INTO "turnout_version_tasks" VALUES(4,'load','BashOperator','default_pool',1,'default',1,0);
INSERT INTO "turnout_version_tasks" VALUES(5,'load','@task','default_pool',1,'default',1,0);
INSERT INTO "turnout_version_tasks" VALUES(6,'extra','@task','default_pool',1,'default',2,0);
INSERT INTO "turnout_version_tasks" VALUES(6,'job.work','@task','default_pool',1,'default',2,0);
INSERT INTO "turnout_version_tasks" VALUES(6,'join','@task','default_pool',1,'default',1,0);
INSERT INTO "turnout_version_tasks" VALUES(7,'open','ApprovalOperator','default_pool',1,'default',1,0);
INSERT INTO "turnout_version_tasks" VALUES(7,'rejected','ApprovalOperator','default_pool',1,'default',2,0);
INSERT INTO "turnout_version_tasks" VALUES(7,'ship','EmptyOperator','default_pool',1,'default',1,0);
CREATE TABLE turnout_versions (
	id INTEGER NOT NULL PRIMARY KEY AUTOINCREMENT, 
	digest TEXT NOT NULL, 
	dag_id TEXT NOT NULL, 
	source_id INTEGER NOT NULL, 
	graph TEXT NOT NULL, 
	created_at DOUBLE NOT NULL, 
	UNIQUE (digest), 
	FOREIGN KEY(source_id) REFERENCES turnout_sources (id)
);
INSERT INTO "turnout_versions" VALUES(1,'07e180e09e04d07accb5ac90be3040bb27614b40053d5ec71a403940a53653d9','kept',1,'{"dag_id":"kept","tasks":[{"task_id":"numbers","operator":"@task","defined_at":["/tmp/turnout-home/dags/kept.py",12],"retry":{},"claim":{"pool":"narrow"},"outlets":[{"type":"AssetSpec","name":"s3://bucket/orders","uri":"s3://bucket/orders","extra":"{}"}]},{"task_id":"each.same","operator":"@task","defined_at":["/tmp/turnout-home/dags/kept.py",14],"group":"each","upstream":["numbers"],"expansion":"each.same","retry":{},"claim":{}},{"task_id":"choose","operator":"@task.branch","defined_at":["/tmp/turnout-home/dags/kept.py",15],"upstream":["each.same"],"retry":{},"claim":{}},{"task_id":"broken","operator":"@task","defined_at":["/tmp/turnout-home/dags/kept.py",16],"upstream":["choose"],"retry":{"times":1,"delay":0.0,"backoff":1.0,"max_delay":86400.0},"claim":{}},{"task_id":"other","operator":"@task","defined_at":["/tmp/turnout-home/dags/kept.py",17],"upstream":["choose"],"retry":{},"claim":{}},{"task_id":"after","operator":"@task","defined_at":["/tmp/turnout-home/dags/kept.py",18],"upstream":["broken"],"retry":{},"claim":{}}],"groups":[{"group_id":"each"}],"expansions":{"each.same":{"type":"output","task_id":"numbers"}},"params":{"n":{"default":"2","schema":{"type":"integer"}}},"defined_at":["/tmp/turnout-home/dags/kept.py",10],"owners":["airflow"],"tags":["sales"],"schedule":{"type":"CronTrigger","cron":{"expression":"0 0 * * *"},"covers":{"seconds":0.0}},"window":{"start":1767225600.0,"end":1767225600.0,"catchup":true},"paused_at_creation":true}',1.79827641092965149873e+09);
INSERT INTO "turnout_versions" VALUES(2,'1997bfe5f776b0ba67786e7fad04c95b81080cdcd295b0a9ba47bcd4770e6cd4','waiting',1,'{"dag_id":"waiting","tasks":[{"task_id":"given","operator":"@task","defined_at":["/tmp/turnout-home/dags/kept.py",35],"retry":{},"claim":{}},{"task_id":"wait","operator":"Wait","defined_at":["/tmp/turnout-home/dags/kept.py",37],"upstream":["given"],"retry":{},"claim":{}},{"task_id":"total","operator":"@task","defined_at":["/tmp/turnout-home/dags/kept.py",36],"upstream":["given","wait"],"retry":{},"claim":{}}],"defined_at":["/tmp/turnout-home/dags/kept.py",34],"owners":["airflow"],"schedule":{"type":"Never"},"window":{},"asset_condition":{"type":"AllOf","terms":[{"type":"AssetSpec","name":"s3://bucket/orders","uri":"s3://bucket/orders","extra":"{}"}]}}',1.798276410978076458e+09);
INSERT INTO "turnout_versions" VALUES(3,'dffc435a9010911899cedc0e02848dcad0d3c4aa3137bb37a49ac44a1c4818eb','pinned',2,'{"dag_id":"pinned","tasks":[{"task_id":"late","operator":"@task","defined_at":["/tmp/turnout-home/dags/pinned.py",4],"retry":{},"claim":{}}],"defined_at":["/tmp/turnout-home/dags/pinned.py",11],"owners":["airflow"],"schedule":{"type":"Never"},"window":{}}',1.79862480131252360339e+09);
INSERT INTO "turnout_versions" VALUES(4,'fee336847333c8091e993aa37629989920efdf32a3306b91aa6469e639c8176c','imported',3,'{"dag_id":"imported","tasks":[{"task_id":"load","operator":"BashOperator"}],"dialect":2}',1.79870445460230231286e+09);
INSERT INTO "turnout_versions" VALUES(5,'4aabb1040c42479593eb7ad72c9d643c9080a0ed0a52d32f0ceca907f128378f','late',4,'{"dag_id":"late","tasks":[{"task_id":"load","operator":"@task","defined_at":["/tmp/turnout-home/x/late.py",7],"expansion":"load","retry":{},"claim":{},"sla":1e-6}],"expansions":{"load":{"type":"fixed","count":1}},"defined_at":["/tmp/turnout-home/x/late.py",5],"owners":["airflow"],"schedule":{"type":"Never"},"window":{}}',1.79871605016871595385e+09);
INSERT INTO "turnout_versions" VALUES(6,'267930a6550781ab0b52f8f0085adbdcf4f8d19290d693d26b85ac1e074954cb','grouped',5,'{"dag_id":"grouped","tasks":[{"task_id":"job.work","operator":"@task","defined_at":["/tmp/turnout-home/x/grouped.py",5],"group":"job","retry":{},"claim":{},"total_timeout":600.0},{"task_id":"extra","operator":"@task","defined_at":["/tmp/turnout-home/x/grouped.py",6],"retry":{},"claim":{}},{"task_id":"join","operator":"@task","defined_at":["/tmp/turnout-home/x/grouped.py",6],"upstream":["job.work","extra"],"rule":"at_least(1)","retry":{},"claim":{},"optional":["extra"]}],"groups":[{"group_id":"job","retry":{"times":1,"delay":0.0},"timeout":3600.0}],"defined_at":["/tmp/turnout-home/x/grouped.py",3],"owners":["airflow"],"schedule":{"type":"Never"},"window":{}}',1.79873072279356265067e+09);
INSERT INTO "turnout_versions" VALUES(7,'e477ddb8416378fb531f689f065d1c7432d5da69ff35912c4daa87417060cfbc','asking',6,'{"dag_id":"asking","tasks":[{"task_id":"rejected","operator":"ApprovalOperator","defined_at":["/tmp/turnout-format/asking.py",6],"retry":{},"claim":{}},{"task_id":"open","operator":"ApprovalOperator","defined_at":["/tmp/turnout-format/asking.py",7],"retry":{},"claim":{}},{"task_id":"ship","operator":"EmptyOperator","defined_at":["/tmp/turnout-format/asking.py",6],"upstream":["rejected"],"noop":true,"retry":{},"claim":{}}],"defined_at":["/tmp/turnout-format/asking.py",5],"owners":["airflow"],"schedule":{"type":"Never"},"window":{}}',1.79873277623007416731e+09);
CREATE TABLE turnout_xcoms (
	run INTEGER NOT NULL, 
	task_id TEXT NOT NULL, 
	map_index INTEGER NOT NULL, 
	"key" TEXT NOT NULL, 
	at DOUBLE NOT NULL, 
	value TEXT NOT NULL, 
	PRIMARY KEY (run, task_id, map_index, "key"), 
	FOREIGN KEY(run) REFERENCES turnout_runs (id) ON DELETE CASCADE
);
INSERT INTO "turnout_xcoms" VALUES(2,'given',-1,'return_value',1.79827641493932533257e+09,'{"__turnout__": "set", "value": [1, 2]}');
INSERT INTO "turnout_xcoms" VALUES(1,'numbers',-1,'return_value',1.79827642767159557343e+09,'[{"__turnout__": "decimal", "value": "1.10"}, {"__turnout__": "tuple", "value": [2, 3]}]');
INSERT INTO "turnout_xcoms" VALUES(1,'each.same',0,'return_value',1.79827642781791901581e+09,'{"__turnout__": "decimal", "value": "1.10"}');
INSERT INTO "turnout_xcoms" VALUES(3,'given',-1,'return_value',1.79827642783179593088e+09,'{"__turnout__": "set", "value": [1, 2]}');
INSERT INTO "turnout_xcoms" VALUES(1,'each.same',1,'return_value',1.79827642785116767888e+09,'{"__turnout__": "tuple", "value": [2, 3]}');
INSERT INTO "turnout_xcoms" VALUES(1,'choose',-1,'return_value',1.79827642786866140366e+09,'"broken"');
INSERT INTO "turnout_xcoms" VALUES(7,'extra',-1,'return_value',1.7987307228749494553e+09,'1');
INSERT INTO "turnout_xcoms" VALUES(7,'job.work',-1,'return_value',1.79873072292228245727e+09,'1.0');
INSERT INTO "turnout_xcoms" VALUES(7,'join',-1,'return_value',1.79873072293832468983e+09,'1');
INSERT INTO "turnout_xcoms" VALUES(8,'rejected',-1,'return_value',1.79873277743022966386e+09,'{"chosen_options": ["Reject"], "params_input": {"note": "not yet"}, "responded_at": {"__turnout__": "datetime", "value": "2026-12-31T15:59:37.384382+00:00", "zone": null}, "responded_by_user": {"id": "ops", "name": "ops"}}');
CREATE INDEX ix_turnout_asset_uses_dag_id ON turnout_asset_uses (dag_id);
CREATE INDEX ix_turnout_asset_events_at ON turnout_asset_events (at);
CREATE INDEX ix_turnout_asset_event_keys_event ON turnout_asset_event_keys (event);
CREATE INDEX ix_turnout_dags_path ON turnout_dags (path);
CREATE INDEX ix_turnout_dags_serial ON turnout_dags (serial);
CREATE INDEX turnout_runs_by_state ON turnout_runs (dag_id, state, logical_date);
CREATE INDEX turnout_runs_by_owner ON turnout_runs (owner, state, dag_id, backfill_id, logical_date);
CREATE INDEX turnout_runs_by_backfill ON turnout_runs (backfill_id, state);
CREATE INDEX turnout_runs_by_date ON turnout_runs (dag_id, logical_date);
CREATE INDEX turnout_runs_by_version ON turnout_runs (version_id);
CREATE INDEX turnout_runs_by_due ON turnout_runs (dag_id, run_after);
CREATE INDEX turnout_runs_by_start ON turnout_runs (dag_id, started_at);
CREATE INDEX turnout_runs_by_age ON turnout_runs (dag_id, id);
CREATE INDEX ix_turnout_requests_run ON turnout_requests (run);
CREATE INDEX ix_turnout_changes_run ON turnout_changes (run);
CREATE INDEX ix_turnout_asset_deliveries_event ON turnout_asset_deliveries (event);
CREATE INDEX ix_turnout_asset_deliveries_run ON turnout_asset_deliveries (run);
CREATE INDEX ix_turnout_tickets_worker ON turnout_tickets (worker);
CREATE INDEX ix_turnout_tickets_run ON turnout_tickets (run);
CREATE INDEX turnout_log_parts_by_name ON turnout_log_parts (run, name);
CREATE INDEX turnout_changes_queued ON turnout_changes (run, task_id, map_index) WHERE state = 'queued';
CREATE INDEX turnout_tasks_failed ON turnout_tasks (run) WHERE state IN ('failed', 'upstream_failed');
CREATE INDEX turnout_answered_requests_by_expiry ON turnout_answered_requests (expires_at);
CREATE INDEX ix_turnout_snapshot_files_content_id ON turnout_snapshot_files (content_id);
CREATE INDEX turnout_imported_runs_left ON turnout_imported_runs (dag_id, is_left);
CREATE INDEX ix_turnout_imported_events_event ON turnout_imported_events (event);
CREATE INDEX turnout_discarded_xcoms_by_task ON turnout_discarded_xcoms (run, task_id, map_index);
CREATE INDEX turnout_asset_deliveries_queued ON turnout_asset_deliveries (dag_id, event) WHERE run IS NULL;
CREATE INDEX turnout_deadlines_by_due ON turnout_deadlines (owner, due_at);
CREATE INDEX turnout_deadlines_by_need ON turnout_deadlines (owner, needs_code);
CREATE INDEX ix_turnout_missed_deadlines_run ON turnout_missed_deadlines (run);
CREATE INDEX ix_turnout_missed_deadlines_owner ON turnout_missed_deadlines (owner);
CREATE INDEX turnout_runs_across_by_date ON turnout_runs (logical_date);
CREATE INDEX turnout_runs_across_by_state ON turnout_runs (state, logical_date);
CREATE INDEX turnout_runs_failed_by_end ON turnout_runs (ended_at) WHERE state = 'failed';
CREATE INDEX turnout_tasks_failed_by_end ON turnout_tasks (ended_at) WHERE state = 'failed';
CREATE INDEX ix_turnout_missed_deadlines_recorded_at ON turnout_missed_deadlines (recorded_at);
DELETE FROM "sqlite_sequence";
INSERT INTO "sqlite_sequence" VALUES('turnout_sources',6);
INSERT INTO "sqlite_sequence" VALUES('turnout_versions',7);
INSERT INTO "sqlite_sequence" VALUES('turnout_runs',8);
INSERT INTO "sqlite_sequence" VALUES('turnout_asset_events',3);
INSERT INTO "sqlite_sequence" VALUES('turnout_backfills',1);
INSERT INTO "sqlite_sequence" VALUES('turnout_snapshots',1);
INSERT INTO "sqlite_sequence" VALUES('turnout_file_contents',3);
INSERT INTO "sqlite_sequence" VALUES('turnout_missed_deadlines',1);
INSERT INTO "sqlite_sequence" VALUES('turnout_requests',1);
COMMIT;
