PRAGMA journal_mode = WAL;
PRAGMA user_version = 4;
BEGIN TRANSACTION;
CREATE TABLE calls (id TEXT PRIMARY KEY, agent TEXT NOT NULL, key TEXT NOT NULL, state TEXT NOT NULL);
CREATE TABLE correspondents (
    agent TEXT NOT NULL,
    key TEXT NOT NULL,
    channel TEXT NOT NULL,
    account TEXT NOT NULL,
    peer TEXT NOT NULL,
    PRIMARY KEY (agent, key, channel, account, peer)
) WITHOUT ROWID;
CREATE TABLE dispatches (identity BLOB PRIMARY KEY, state TEXT NOT NULL) WITHOUT ROWID;
CREATE TABLE history (
    id INTEGER PRIMARY KEY,
    at INTEGER NOT NULL,
    job TEXT NOT NULL,
    agent TEXT NOT NULL,
    key TEXT NOT NULL,
    deed TEXT NOT NULL,
    reason TEXT NOT NULL,
    session_id TEXT,
    undo TEXT
, cause TEXT);
INSERT INTO "history" VALUES(1,1780660800000,'spool-ingest','main','agent:main:telegram:direct:1','create','1 message from the spool','01a2d595-393e-75db-b6f1-e05232c47ef3',NULL,'spool');
INSERT INTO "history" VALUES(2,1780660800000,'spool-ingest','main','agent:main:telegram:direct:2','create','1 message from the spool','01a2d595-393f-77c2-a6f5-8221726aefa2',NULL,'spool');
INSERT INTO "history" VALUES(3,1780660800000,'spool-ingest','main','agent:main:telegram:direct:3','create','1 message from the spool','01a2d595-393f-77c2-a6f5-8224ee28e156',NULL,'spool');
INSERT INTO "history" VALUES(4,1780660800000,'spool-ingest','main','agent:main:telegram:direct:4','create','1 message from the spool','01a2d595-393f-77c2-a6f5-8227c0ad251b',NULL,'spool');
INSERT INTO "history" VALUES(5,1780660800000,'spool-ingest','main','agent:main:telegram:direct:5','create','1 message from the spool','01a2d595-393f-77c2-a6f5-822af3183545',NULL,'spool');
INSERT INTO "history" VALUES(6,1781524800000,'retention','main','agent:main:telegram:direct:2','delete','retention.rules[0] keeps such sessions for 9d after their last use','01a2d595-393f-77c2-a6f5-8221726aefa2','{"entry":{"sessionId":"01a2d595-393f-77c2-a6f5-8221726aefa2","lifecycleRevision":"01a2d595-393f-77c2-a6f5-8222d853b3f1","updatedAt":1780660800000,"sessionStartedAt":1780660800000,"createdAt":1780660800000,"createdVia":"channel","delivery":{"kind":"external","route":{"channel":"telegram","accountId":"default","target":{"to":"telegram:2"}},"context":{"channel":"telegram","to":"telegram:2","accountId":"default"},"origin":{"provider":"telegram","to":"telegram:2","accountId":"default","chatType":"direct"}},"lastInteractionAt":1780660800000,"chatType":"direct"},"archives":["01a2d595-393f-77c2-a6f5-8221726aefa2.jsonl.deleted.2026-06-15T12-00-00.000Z.d1d1eb07838903ea7c582688ddf62e89.zst"]}','erase');
INSERT INTO "history" VALUES(7,1781524800000,'retention','main','agent:main:telegram:direct:3','delete','retention.rules[0] keeps such sessions for 9d after their last use','01a2d595-393f-77c2-a6f5-8224ee28e156',NULL,'erase');
INSERT INTO "history" VALUES(8,1781524800000,'restore','main','agent:main:telegram:direct:3','restore','brought back the deleted session, with 2 events','01a2d595-393f-77c2-a6f5-8224ee28e156',NULL,'delete');
INSERT INTO "history" VALUES(9,1781524800000,'move','work','agent:work:direct:four','move','the operator moved it here from agent:main:telegram:direct:4','01a2d595-393f-77c2-a6f5-8227c0ad251b',NULL,'here');
INSERT INTO "history" VALUES(10,1781524800000,'move','main','agent:main:telegram:direct:4','move','the operator moved it to agent:work:direct:four','01a2d595-393f-77c2-a6f5-8227c0ad251b',NULL,'away');
CREATE TABLE intents (id INTEGER PRIMARY KEY, agent TEXT NOT NULL, effects TEXT NOT NULL);
INSERT INTO "intents" VALUES(1,'main','{"witnesses":[{"Moved":{"session_id":"01a2d595-393f-77c2-a6f5-822af3183545","key":"agent:main:direct:five"}}],"archives":[],"records":[{"at":1781524800000,"job":"move","key":"agent:main:telegram:direct:5","deed":"move","cause":"away","reason":"the operator moved it to agent:main:direct:five","session_id":"01a2d595-393f-77c2-a6f5-822af3183545","undo":null},{"at":1781524800000,"job":"move","key":"agent:main:direct:five","deed":"move","cause":"here","reason":"the operator moved it here from agent:main:telegram:direct:5","session_id":"01a2d595-393f-77c2-a6f5-822af3183545","undo":null}],"receipts":[],"cleared_notices":[],"notices":[],"real_activity":[],"deleted":["agent:main:telegram:direct:5"],"destroyed":["01a2d595-393f-77c2-a6f5-822af3183545"],"purges":[],"doomed":{},"spent_archives":[]}');
CREATE TABLE job_runs (
    job TEXT PRIMARY KEY,
    started_at INTEGER NOT NULL,
    duration_ms INTEGER NOT NULL,
    outcome TEXT NOT NULL,
    summary TEXT NOT NULL,
    last_success_at INTEGER,
    runs INTEGER NOT NULL,
    failures INTEGER NOT NULL
) WITHOUT ROWID;
INSERT INTO "job_runs" VALUES('spool-ingest',1780660800000,0,'done','5 delivered',1780660800000,1,0);
CREATE TABLE kept_rows (
    agent TEXT NOT NULL,
    key TEXT NOT NULL,
    session_id TEXT NOT NULL,
    transcript_id TEXT,
    events INTEGER NOT NULL,
    rows BLOB NOT NULL
);
INSERT INTO "kept_rows" VALUES('main','agent:main:telegram:direct:2','01a2d595-393f-77c2-a6f5-8221726aefa2','01a2d595-393f-77c2-a6f5-8221726aefa2',2,X'28B52FFD04485C1100C6A76C205085B80DA44AE8EF15A4181A5203975D5A89CC8CDB06D3A33D04E818332BDB6B5C005F006800CD5639FBB1483ABE5331ED545EC733DDC9A968E5F1BA36571D8E23F5E05E8DDC7A0AE5AA473ED16BECF82775F63B7EDD4BE5E359534F72CDA11C1DFFD0069E3544F3B790F4B875FC9B1CDB36A975ED3D7D6FAE50EE099AEBA3C83E41DAEB967A72597B4055C339C6F10F8562BA5346EFF887367A95937527A7B62DA4273A9E35F59E2E2743F5EA228F6765CDE138528F3207753E56C7BAA51E9C50E3E8788D1EAD3A19EB78D654AFE4D6CAE31FDD4DC672B03E85531D355E6F930387822AC7BA757C2FE5C68EEF474A47D9F1272008823088C180300B011124E0FF3CD2E293A69772630D94BCD047BBD9965093A4A3694816429230838263C841B29665E0280765503814589204E488E693E3130014145C9FE428BF79AFF638EBD631715D2CB9A77A030005891F184D0C0E630C634898C25A5215E4C028CC822894C008ECD83A5957170D4E88B57352DA8D27E50402130844F3D7AB0EFDBA27A07A407BDD52DA92E37C8EEF54ABFA543F6ECEF1FA383E9E350550905896A3604BC15114876187540D701CC4A02C8A938C122C20304222D5D41EBD0F7032453978475816B67C35A04BDF2D5E378C1D5928209441B0FDA24504924AC09445C3822357B9C538C6B8E682C4ED39C86065560030C1529D2C7308DA8000121A06278291D72F8869B23CD599A413457B164897140C303D7E830C0A39B495099E87601E9D5450C906C52A0301000099760962');
INSERT INTO "kept_rows" VALUES('main','agent:main:telegram:direct:2','01a2d595-393f-77c2-a6f5-8221726aefa2',NULL,2,X'28B52FFD0448F40B00669B4C205087B60D880AFDDD62B4D638326FDB267B20AA2AF4130A7FB6E78193998A981A3F003F00420004A925F33ACA798EEF444A3BB5A5E3DDD3D9EE78B52B19E8B5663D5E2D6AD6D69E74FCD3858072C7CDB3583ADEA9628C98AD73EAAE5C9BE43B94EB5264DF110F7368D1D872FC5320A5DC48C71DFF7491CEF16A51272D60CD399E59DAE35F638C76A6E3B549462F97E3561DBF54F17A19DB29996DA76CDABCA90DB5CBC5D86FB076C7E0F1B8A65C8EB62BEFB46B61968E0367E60A10B3ED6CCC36C849895E4A46D7F19D4F819432B3CE35E5063B5EAD3AAF51639D3297A116BDD6AC6A75A1A90583C7C097322741FA5A0F2308822009E47040128802AEF53016F0492E9A870451489204C1B01C9290240482B0000400100C0106956401393E513A695BA534D9185DDA0A6F364AB3327901251C00700117E20B4A00EA02949868627632150D9E119A3A3085178FE2C02607929211CE8962E288A031E7D9E11E80BDBFE60C6A0EB449784EC3CBE43C26292F8410E62E7312452F6619010000F88C87F0');
CREATE TABLE marks (name TEXT PRIMARY KEY, at INTEGER NOT NULL) WITHOUT ROWID;
INSERT INTO "marks" VALUES('erasure:{"agent":"main","keys":["agent:main:telegram:direct:1"],"session_ids":["01a2d595-393e-75db-b6f1-e05232c47ef3"],"files":[],"peers":["1","1"],"senders":[["telegram","1"]],"is_by_rule":false,"reason":"the operator asked for it"}',1781524800000);
CREATE TABLE notices (id INTEGER PRIMARY KEY, agent TEXT NOT NULL, key TEXT NOT NULL, at INTEGER NOT NULL, text TEXT NOT NULL);
CREATE TABLE purges (agent TEXT NOT NULL, key TEXT NOT NULL, session_id TEXT NOT NULL, doomed TEXT, PRIMARY KEY (agent, session_id)) WITHOUT ROWID;
CREATE TABLE real_activity (
    agent TEXT NOT NULL,
    key TEXT NOT NULL,
    stamp INTEGER NOT NULL,
    updated_at INTEGER NOT NULL,
    active_at INTEGER NOT NULL,
    PRIMARY KEY (agent, key)
) WITHOUT ROWID;
INSERT INTO "real_activity" VALUES('main','agent:main:telegram:direct:3',1781524800000,1781524800000,1781524800000);
CREATE TABLE receipts (identity BLOB PRIMARY KEY, digest INTEGER NOT NULL) WITHOUT ROWID;
INSERT INTO "receipts" VALUES(X'335C6A818665657FAE6121C88BA555F6',-5977841003365422460);
INSERT INTO "receipts" VALUES(X'4C07E6D06811A7CEAE6121C88BA555F6',-7396863445971400056);
INSERT INTO "receipts" VALUES(X'5E7426EADFD73C0AAE6121C88BA555F6',-752164104556153597);
INSERT INTO "receipts" VALUES(X'68F3D1DAE971F830AE6121C88BA555F6',1102926793688118886);
INSERT INTO "receipts" VALUES(X'DE74BC3508F922EAAE6121C88BA555F6',1126578234922234032);
CREATE TABLE tallies (deed TEXT NOT NULL, cause TEXT NOT NULL, count INTEGER NOT NULL, PRIMARY KEY (deed, cause)) WITHOUT ROWID;
INSERT INTO "tallies" VALUES('create','spool',5);
INSERT INTO "tallies" VALUES('delete','erase',2);
INSERT INTO "tallies" VALUES('move','away',1);
INSERT INTO "tallies" VALUES('move','here',1);
INSERT INTO "tallies" VALUES('restore','delete',1);
CREATE INDEX notices_by_session ON notices (agent, key);
CREATE INDEX kept_rows_by_session ON kept_rows (agent, session_id);
COMMIT;
