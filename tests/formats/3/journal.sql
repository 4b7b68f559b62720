PRAGMA journal_mode = WAL;
PRAGMA user_version = 3;
PRAGMA foreign_keys=OFF;
BEGIN TRANSACTION;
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
);
INSERT INTO history VALUES(1,1781524800000,'spool-ingest','main','agent:main:hook:first','create','1 message from the spool','4aca4180-402c-4f7d-b06d-60592fafce7f',NULL);
INSERT INTO history VALUES(2,1781524800000,'spool-ingest','main','agent:main:hook:second','create','1 message from the spool','5aef2c9c-a694-40e5-ab6e-ccf74bd92e5c',NULL);
INSERT INTO history VALUES(3,1781524800000,'spool-ingest','main','agent:main:irc:direct:7','create','1 message from the spool','540671ea-cdbb-42a0-b91a-fd7492f71c65',NULL);
INSERT INTO history VALUES(4,1781524800000,'spool-ingest','main','agent:main:telegram:direct:42','create','1 message from the spool','039744d0-ee55-48c4-b5e4-104df141c9c7',NULL);
INSERT INTO history VALUES(5,1781524800000,'cleanup','main','agent:main:hook:first','delete','it is older than session.maintenance.pruneAfter (30d)','4aca4180-402c-4f7d-b06d-60592fafce7f','{"entry":{"sessionId":"4aca4180-402c-4f7d-b06d-60592fafce7f","lifecycleRevision":"748e33e0-58c7-4b9e-b5a1-6951f419d5a2","updatedAt":1777000000000,"sessionStartedAt":1777000000000,"createdAt":1777000000000,"createdVia":"run","delivery":{"kind":"none"},"lastInteractionAt":1777000000000},"archives":["4aca4180-402c-4f7d-b06d-60592fafce7f.jsonl.deleted.2026-06-15T12-00-00.000Z.fb7ec45167a6f660f067041f25b1d115.zst"]}');
INSERT INTO history VALUES(6,1781524800000,'reset','main','agent:main:telegram:direct:42','reset','the operator asked for it','039744d0-ee55-48c4-b5e4-104df141c9c7','{"entry":{"sessionId":"039744d0-ee55-48c4-b5e4-104df141c9c7","lifecycleRevision":"80df3ac4-b4ca-4bb1-b1f9-09354716127d","updatedAt":1781524800000,"sessionStartedAt":1781524800000,"createdAt":1781524800000,"createdVia":"channel","delivery":{"kind":"external","route":{"channel":"telegram","accountId":"default","target":{"to":"telegram:42"}},"context":{"channel":"telegram","to":"telegram:42","accountId":"default"},"origin":{"provider":"telegram","to":"telegram:42","accountId":"default","chatType":"direct"}},"lastInteractionAt":1781524800000,"chatType":"direct"},"archives":[]}');
CREATE TABLE intents (id INTEGER PRIMARY KEY, agent TEXT NOT NULL, effects TEXT NOT NULL);
INSERT INTO intents VALUES(1,'main','{"witnesses":[{"Archived":{"key":"agent:main:irc:direct:7","at":1781524800000,"session_id":"540671ea-cdbb-42a0-b91a-fd7492f71c65","reason":"age-retention"}}],"archives":["5aef2c9c-a694-40e5-ab6e-ccf74bd92e5c.jsonl.deleted.2026-06-15T12-00-00.000Z.b07481548024aa64709fe1a996e460c5.zst"],"records":[{"at":1781524800000,"job":"cleanup","key":"agent:main:irc:direct:7","deed":"archive","cause":"archive-age","reason":"retention.rules[1] keeps such sessions for 10d after their last use","session_id":"540671ea-cdbb-42a0-b91a-fd7492f71c65","undo":null},{"at":1781524800000,"job":"cleanup","key":"agent:main:hook:second","deed":"delete","cause":"prune-stale","reason":"retention.rules[0] keeps such sessions for 10d after their last use","session_id":"5aef2c9c-a694-40e5-ab6e-ccf74bd92e5c","undo":{"entry":{"sessionId":"5aef2c9c-a694-40e5-ab6e-ccf74bd92e5c","lifecycleRevision":"aa61d805-9a4c-47c6-91b7-c2d553686217","updatedAt":1780000000000,"sessionStartedAt":1780000000000,"createdAt":1780000000000,"createdVia":"run","delivery":{"kind":"none"},"lastInteractionAt":1780000000000},"archives":["5aef2c9c-a694-40e5-ab6e-ccf74bd92e5c.jsonl.deleted.2026-06-15T12-00-00.000Z.b07481548024aa64709fe1a996e460c5.zst"]}}],"receipts":[],"cleared_notices":[],"notices":[],"real_activity":[],"deleted":["agent:main:hook:second"],"destroyed":[],"purges":[],"doomed":{},"spent_archives":[]}');
CREATE TABLE receipts (identity BLOB PRIMARY KEY, digest INTEGER NOT NULL) WITHOUT ROWID;
CREATE TABLE notices (id INTEGER PRIMARY KEY, agent TEXT NOT NULL, key TEXT NOT NULL, at INTEGER NOT NULL, text TEXT NOT NULL);
CREATE TABLE real_activity (
    agent TEXT NOT NULL,
    key TEXT NOT NULL,
    stamp INTEGER NOT NULL,
    updated_at INTEGER NOT NULL,
    active_at INTEGER NOT NULL,
    PRIMARY KEY (agent, key)
) WITHOUT ROWID;
INSERT INTO real_activity VALUES('main','agent:main:telegram:direct:42',1781524800000,1781524800000,1781524800000);
CREATE TABLE correspondents (
    agent TEXT NOT NULL,
    key TEXT NOT NULL,
    channel TEXT NOT NULL,
    account TEXT NOT NULL,
    peer TEXT NOT NULL,
    PRIMARY KEY (agent, key, channel, account, peer)
) WITHOUT ROWID;
CREATE TABLE purges (agent TEXT NOT NULL, key TEXT NOT NULL, session_id TEXT NOT NULL, doomed TEXT, PRIMARY KEY (agent, session_id)) WITHOUT ROWID;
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
INSERT INTO job_runs VALUES('spool-ingest',1781524800000,0,'done','4 delivered',1781524800000,1,0);
CREATE TABLE tallies (deed TEXT NOT NULL, cause TEXT NOT NULL, count INTEGER NOT NULL, PRIMARY KEY (deed, cause)) WITHOUT ROWID;
INSERT INTO tallies VALUES('create','spool',4);
INSERT INTO tallies VALUES('delete','prune-stale',1);
INSERT INTO tallies VALUES('reset','manual',1);
CREATE TABLE marks (name TEXT PRIMARY KEY, at INTEGER NOT NULL) WITHOUT ROWID;
CREATE TABLE dispatches (identity BLOB PRIMARY KEY, state TEXT NOT NULL) WITHOUT ROWID;
CREATE TABLE calls (id TEXT PRIMARY KEY, agent TEXT NOT NULL, key TEXT NOT NULL, state TEXT NOT NULL);
CREATE TABLE kept_rows (
    agent TEXT NOT NULL,
    key TEXT NOT NULL,
    session_id TEXT NOT NULL,
    transcript_id TEXT,
    events INTEGER NOT NULL,
    rows BLOB NOT NULL
);
INSERT INTO kept_rows VALUES('main','agent:main:hook:first','4aca4180-402c-4f7d-b06d-60592fafce7f','4aca4180-402c-4f7d-b06d-60592fafce7f',2,X'28b52ffd0448440e00d6a05b2060b5ce01819e91c9c29b42a13bc364bb5c050d822fb42176a395c245906190034d004c0055004d577a0bb2bcbab2cdd5e8315c13f72a7c2cea93bba6746074edea11eaec78f57d3195afdedc8ad0739132bcfaa409f5e60ccbe33e90f3d8d5a3f4da3a69ed73316afc727d72af58ae0e937d45f0eacdad18753911ab5705f2eaaccd458fe172b4bda733b246fbd89a381fc7f0ea0aa75e9d0876f5e6562ff418cbab3bba9b0816b146e6ad868e59dce46eab9c1d1b84aedeb99a762ab3ab078ab2261b4240c148062d319841531a64c008063230000e245922372c971e5f21582cae116a94bfbc99739a7decea70650cbdb87ab5f7b1e5e4b2f680aec47b88ab4fcc6aba52c278f54913bdcac9bad25beb04202782c5e185e3680753203407622889d11849d224a924470161aa30cdf7b94ed6558104e7c3da292d6dc792b26071380cea60302c8fbd1ae91582c5010021140e00e53014453994a10ef53b0eb4ea1dd9354be23dc4b22e9fa5092000322b83ba5c287e11078851b0d5200ca05078a3a62330dc558bdba9369b547010e088d9014eb8c1e2181412f5cb486c5a45ab667e6888a2fd2b902a52c000531dbf930c50c8616e6586e721d83c3a498559b241a1ca010000409ae68e');
INSERT INTO kept_rows VALUES('main','agent:main:hook:first','4aca4180-402c-4f7d-b06d-60592fafce7f',NULL,2,X'28b52ffd0448740f0006636022406bdb06d83cf06597d15a83cb6fdb4d14857f67a680d6a666cb436537c11c3f5f13500052005d000ad4dbd856c96d5ba5d3e64d75a95fb2c63a2897cceb2ce739be332ded54a78e7f4f67bfe3d7b26c24c835ebf16b53b33af7a8e3216530247fdc3caca9e39faec689dbbea7efc9b549fe23b93225fb8f0952c9283bbe1352d25266f63da7ec68c7af5507eae45aabcc6dac4d906bd6b5ca50e59ef612c3b5e57848494bd991ce3b1e52463ac7af4dadf4a139e7786e6a8f875c63b4531daf4d728292396fd7f14c032b7f7edc197b1841168b4502197b1813f865a16ac965e080002940ac024441acc5a240a8014481400c128a54a938be9fdb2561b4e690f06693342b936748ee68ee0f8028baaa648eba276fb56ce1a68e0de7f61e12b7ed74cc36c95119005143f403855c3cf9d386943f303a8100f2e42cd5fd81d1110c16129e5c694cf943596f1fdfb6d31dcf9a766865d63a104c28b715b0b07478cfc26ddf36d41dcfed3da4e768bfe3d9d116c365b35caaf49e3aa63907206ac82920300262b49ada013928010b9b59ed7721fe8fe767275f3fd3470460a5c84fd0dc1fe7dacc029449200036864619e02ec0980276c0c8994c3438119a3b30e9c52307260e2432c2260a8b2342cc990e7700f60ecd19b4032de1d9f002e761a43c2104769989a217ab0c01000061b1acf9');
INSERT INTO kept_rows VALUES('main','agent:main:telegram:direct:42','039744d0-ee55-48c4-b5e4-104df141c9c7',NULL,0,X'28b52ffd0448cc0400120c241e6049db066614c3baf0cbb6a2d2305c76f9d0100401698f651a898e58021ec5620830014b29517bea1e80434283db07086e9964744e211f99729d2254b7340f7ce19e58be522ccbd36042927f5f06a583aeb919bed038b9f020c9edbaa81142f2edba7d603492ab6fd7c41e04a3ba3d2111857bab4ad29adbfb301aa33bf958460c5dd49dfd7b2ad42bf74c05b8ae040100750a05050100005a2e891c');
INSERT INTO kept_rows VALUES('main','agent:main:hook:second','5aef2c9c-a694-40e5-ab6e-ccf74bd92e5c','5aef2c9c-a694-40e5-ab6e-ccf74bd92e5c',2,X'28b52ffd04483c0e00d6605b2060459c0380bfdaefc2b6486b760c146e62015b149d3da07bfd41e122c81238014d004c0054004d57e2f5585e5dd9e66ac4fdd6d471f53183fae4ae299d075dbb3a84624678f56598da576f6e41885da4fdae3ee942bdb90373b80fe430bb3a94b8ad93d6b28350e199eb937b0673759a8c6704efeacd2d08753b152bae02e4d55b9b8bb8df72b4f11313b646cb6c4d9d8feb77757d535c3115eceacdadb810339657777437152c6a850daff85c33b8d9b1ad7646d81e74f598ab694c6d76f58a0e96d6248504630225342950f44804c94248015bd820a1a9fcc05ce23e23d0685c2194d03ef3c89c93586657882b6b88e18aab71992d27b73506e85a302bae3e35abe94af9e0d5275dc4d5ced69578ad03809c8106e20a3b0889129625114d2c472121642683c390288821291ccd975dccd6558045e7d31a535a1a5d4bda8106023928c4e1c01cc6d548cf0834108664a020860272180a883a14a27ec78156bd2d3385cc8259c1accb8761012000322b83c25c288211079851b0dd200cb05078a3a62330dc558bdba9369b547010e088d9015ee0c1e26e14eafa65c434adf25433933444d1fe154815296080a98edf490628e430b732c3f3106c1e9da4c22cd9a0506501000079cbb8b7');
INSERT INTO kept_rows VALUES('main','agent:main:hook:second','5aef2c9c-a694-40e5-ab6e-ccf74bd92e5c',NULL,2,X'28b52ffd0448740f0006636022308bb60dc800d1649bc9a2cad5c7a5269b6230d4a3c119657515663e16180c22512a500051005d00cbd30ad14eb8ac9d9065af6232d40d17441b89e1ae36aa717e6f442a1b93a5df9bd3d8ed77a50b21e861bdf9bb52d49b8c39e9f7271d0dcadb3e9cc5e9f7968a172d6b6bd9ae3c1fb89728cfb5605f12e849c8e4fabdf15990ca65b435961be1df9566f33462dc0951214ad1c37a53693a3231871b723066fcfe2c48e546b069bf3fe9c0e677a5a8533e306b7e5f4efafbc398c9c6f47b3e70d183ab69aa7e5f190aff75d8d7723691403818b8b59cbd817b5224c1422d05078c941069b0204291890244c1c2001169910818898adfd572caa638981bca2a3e94de64f00dca23cc2e01984c9e095793ecca3be9622ca79fc397db035ad646c6e803350903001387c9170b7870e52dfb592eb9c91502892b5f98ec929b3c018141e1ca175ecb25b95afb77d646f6fb7a74a393511a49dc402eab00c6c2467318cbda1492ecf7e5f6805a93dd7edf082b07c3876298506bc918660dc0c401032920300262b49ada013a80000c9b99ed7729fe0fe867475f97e3470480a5c88fd0dc3fe7dacc029449200036864619e02ec0980276c0c8844c3438119a3b30e9c52307260e2432c2260a8b2342cc990e7700f60ecd19b4032de1d9f002e761a43c2104769989a217ab0c0100002fa9c03a');
CREATE INDEX notices_by_session ON notices (agent, key);
CREATE INDEX kept_rows_by_session ON kept_rows (agent, session_id);
COMMIT;
