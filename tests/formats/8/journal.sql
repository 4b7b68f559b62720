PRAGMA journal_mode = WAL;
PRAGMA user_version = 5;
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
, cause TEXT, to_agent TEXT, to_key TEXT);
INSERT INTO "history" VALUES(1,1780660800000,'spool-ingest','main','agent:main:telegram:direct:1','create','1 message from the spool','01a2d595-3a94-77fb-a6b5-f3816a0eaa26',NULL,'spool',NULL,NULL);
INSERT INTO "history" VALUES(2,1780660800000,'spool-ingest','main','agent:main:telegram:direct:2','create','1 message from the spool','01a2d595-3a95-72a8-afd9-79618d18663c',NULL,'spool',NULL,NULL);
INSERT INTO "history" VALUES(3,1781524800000,'retention','main','agent:main:telegram:direct:2','delete','retention.rules[0] keeps such sessions for 9d after their last use; it is deleted first, and erased 1d later (retention.eraseGrace) unless it is restored','01a2d595-3a95-72a8-afd9-79618d18663c','{"entry":{"sessionId":"01a2d595-3a95-72a8-afd9-79618d18663c","lifecycleRevision":"01a2d595-3a95-72a8-afd9-7962771fb6b6","updatedAt":1780660800000,"sessionStartedAt":1780660800000,"createdAt":1780660800000,"createdVia":"channel","delivery":{"kind":"external","route":{"channel":"telegram","accountId":"default","target":{"to":"telegram:2"}},"context":{"channel":"telegram","to":"telegram:2","accountId":"default"},"origin":{"provider":"telegram","to":"telegram:2","accountId":"default","chatType":"direct"}},"lastInteractionAt":1780660800000,"chatType":"direct"},"archives":["01a2d595-3a95-72a8-afd9-79618d18663c.jsonl.deleted.2026-06-15T12-00-00.000Z.18ecb490461544ea47f9ed31748f281c.zst"]}','erase',NULL,NULL);
CREATE TABLE intents (id INTEGER PRIMARY KEY, agent TEXT NOT NULL, effects TEXT NOT NULL);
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
INSERT INTO "job_runs" VALUES('retention',1781524800000,0,'done','1 active, 0 archived, 1 deleted',1781524800000,1,0);
INSERT INTO "job_runs" VALUES('spool-ingest',1780660800000,0,'done','2 delivered',1780660800000,1,0);
CREATE TABLE kept_rows (
    agent TEXT NOT NULL,
    key TEXT NOT NULL,
    session_id TEXT NOT NULL,
    transcript_id TEXT,
    events INTEGER NOT NULL,
    rows BLOB NOT NULL
);
INSERT INTO "kept_rows" VALUES('main','agent:main:telegram:direct:2','01a2d595-3a95-72a8-afd9-79618d18663c','01a2d595-3a95-72a8-afd9-79618d18663c',2,X'28B52FFD04486C1100C6276D214087B80D3C2DCCCB2DA4181637F9A54DB426CB30006680EA1051A0EF8CA2073B115C0060006700CD5639FBB1483ABE5331ED545EC733DDC9A968E5F1BA3657198E23D5E05E8DDC7A0AE5AA463ED16BECF82775F63B7EDD4BE5E359534F728DA11C1DDF50023C6B89E66F21E971EBF83739B66D52EBDA7BFADE5CA1DC1B34D767917D83DAEB967A7259BB4015817302C737168AE94E19BDE31B4AD0AB9CAC3B39B52D407AA2E35953EFE9720AA85E0DC8E3595963388ED4A3CC419D8F95B16EA90627D4383A5EA346AB4E81753C6BAA57726BE5F18FEEA6C062B0BE85531D355E6F9303CC411563DD3ABE977263C7F723A5A3ECF823C7711CCB81401C8B82E08108FECF232DBED0F4526EAC819203F4D16EB625D4AC04815810B62008462130CC49C2920585706032211C98032B24723CD17C727C03808383EB931CE537EFD51E67DD3A2AAE8B25F7546F00078A2F6429388B414112A68CA318520D860382301C8C61B174418EAD93753580801362ED9C9476E3495991404522D1FCF52A43BFEE0DA82ED05EB794B6E4389FE33BD5AA3ED58F9B73BC3E8E8F674D011C2894E52C98727092C4591893AA06C73910899238B924012C20304222D5D41EBD0F7032453978475816B67C35A04BDF2D5E378C1D5928209441B0FDA24504924AC09445C3822357B9C538C6B8E682C4ED39C86065560030C1529D2C7308DA8000121A06278291D72F8869B23CD599A413457B164897140C303D7E830C0A39B495099E87601E9D5450C906C52A03010000D6EA4112');
INSERT INTO "kept_rows" VALUES('main','agent:main:telegram:direct:2','01a2d595-3a95-72a8-afd9-79618d18663c',NULL,2,X'28B52FFD0448FC0B0066DB4C205087B60D880AFDDD62B4D638B28F6D933D105515FA810A37EAC6014755A5C31A3F004000420004A925F33ACA798EEF444A3BB5A5E3DDD3D9EE78B52B19E8B5663D5E2D6AD6D69E74FCD385C072C7CDB3583ADEA9628C98AD73EABE5C9BE43B96EB4A64DF110F7368D198E2F897404AB9918E3BFEE9229DE3D5A24E5AC09A733CB3B4C7BFC618ED4CC76B938C5E2EC7AD3A7E69E2F532B65332DB4ED9B479531B6A978BB1016FB07607C0E3714DB91C6D5FDE699782593A0E9C992B40CCB6B331DB2027257A29195DC777BE0452CACC3AD7941BEC78B5EABC468D75CA5C865AF45AB3AAD585A616008F812F654E82F4B51E461004410E88A2200743826B3D8C093E0528CA2151874441180608A5C8C1210986410191018302A2A0089920C713964EDA562D4D364697F6C29BCDD2AC4C5E60091C00700117E20B4A00EA02949868627632150D9E119A3A3085178FE2C02607929211CE8962E288A031E7D9E11E80BDBFE60C6A0EB449784EC3CBE43C26292F8410E62E7312452F6619010000BC5954A3');
CREATE TABLE marks (name TEXT PRIMARY KEY, at INTEGER NOT NULL) WITHOUT ROWID;
CREATE TABLE notices (id INTEGER PRIMARY KEY, agent TEXT NOT NULL, key TEXT NOT NULL, at INTEGER NOT NULL, text TEXT NOT NULL);
CREATE TABLE operations (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    asked_at INTEGER NOT NULL,
    not_before INTEGER,
    claims TEXT NOT NULL,
    work TEXT NOT NULL
);
INSERT INTO "operations" VALUES(1,1781524800000,1781524800000,'[["main","agent:main:telegram:direct:2"]]','{"erase":{"agent":"main","keys":["agent:main:telegram:direct:2"],"session_ids":[],"files":[],"peers":[],"senders":[],"is_by_rule":true,"reason":"retention.rules[0] keeps such sessions for 9d after their last use; it is deleted first, and erased 1d later (retention.eraseGrace) unless it is restored","deleted":{"record":3,"entry":{"sessionId":"01a2d595-3a95-72a8-afd9-79618d18663c","lifecycleRevision":"01a2d595-3a95-72a8-afd9-7962771fb6b6","updatedAt":1780660800000,"sessionStartedAt":1780660800000,"createdAt":1780660800000,"createdVia":"channel","delivery":{"kind":"external","route":{"channel":"telegram","accountId":"default","target":{"to":"telegram:2"}},"context":{"channel":"telegram","to":"telegram:2","accountId":"default"},"origin":{"provider":"telegram","to":"telegram:2","accountId":"default","chatType":"direct"}},"lastInteractionAt":1780660800000,"chatType":"direct"},"noted":null},"reused_keys":[],"spooled":null,"cutoffs":{}}}');
INSERT INTO "operations" VALUES(2,1781524800000,NULL,'[["main","agent:main:telegram:direct:1"]]','{"erase":{"agent":"main","keys":["agent:main:telegram:direct:1"],"session_ids":["01a2d595-3a94-77fb-a6b5-f3816a0eaa26"],"files":[],"peers":["1","1"],"senders":[["telegram","1"]],"is_by_rule":false,"reason":"the operator asked for it","deleted":null,"reused_keys":[],"spooled":[9842734293979078232],"cutoffs":{"agent:main:telegram:direct:1":{"at":1781524800000,"last_event":"01a2d595-3a95-72a8-afd9-796096d223c6","later":null}}}}');
CREATE TABLE purges (agent TEXT NOT NULL, key TEXT NOT NULL, session_id TEXT NOT NULL, doomed TEXT, PRIMARY KEY (agent, session_id)) WITHOUT ROWID;
CREATE TABLE real_activity (
    agent TEXT NOT NULL,
    key TEXT NOT NULL,
    stamp INTEGER NOT NULL,
    updated_at INTEGER NOT NULL,
    active_at INTEGER NOT NULL,
    PRIMARY KEY (agent, key)
) WITHOUT ROWID;
CREATE TABLE receipts (identity BLOB PRIMARY KEY, digest INTEGER NOT NULL) WITHOUT ROWID;
INSERT INTO "receipts" VALUES(X'5E7426EADFD73C0AAE6121C88BA555F6',-752164104556153597);
INSERT INTO "receipts" VALUES(X'68F3D1DAE971F830AE6121C88BA555F6',1102926793688118886);
CREATE TABLE tallies (deed TEXT NOT NULL, cause TEXT NOT NULL, count INTEGER NOT NULL, PRIMARY KEY (deed, cause)) WITHOUT ROWID;
INSERT INTO "tallies" VALUES('create','spool',2);
INSERT INTO "tallies" VALUES('delete','erase',1);
CREATE INDEX notices_by_session ON notices (agent, key);
CREATE INDEX kept_rows_by_session ON kept_rows (agent, session_id);
CREATE INDEX operations_by_time ON operations (not_before);
DELETE FROM "sqlite_sequence";
INSERT INTO "sqlite_sequence" VALUES('operations',2);
COMMIT;
