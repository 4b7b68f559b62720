//! What `erase` follows, takes and names.

mod conversations;

use serde_json::{Value, json};

use crate::fake_gateway::{FakeGateway, agree};
use crate::sandbox::*;

const THEIRS: &str = "agent:main:telegram:direct:770011";
const PERSON: &str = "--person telegram:770011";

fn two_agents() -> Sandbox {
    Sandbox::with_config(json!({
        "session": {"dmScope": "per-channel-peer", "reset": {"mode": "none"}},
        "agents": {"entries": {"main": {}, "ops": {}}},
        "bindings": [{"agentId": "main", "match": {"channel": "telegram", "accountId": "*"}}],
    }))
}

fn their_address() -> Value {
    let context = json!({"channel": "telegram", "to": "telegram:770011", "accountId": "default"});
    json!({"chatType": "direct", "delivery": {"kind": "external", "context": context}})
}

fn message(message: Value) -> Value {
    json!({"type": "message", "message": message})
}

/// One field of each item of a list, in order of the values.
fn each(list: &Value, field: &str) -> Vec<String> {
    let mut values: Vec<_> = list.as_array().unwrap().iter().map(|item| item[field].as_str().unwrap().into()).collect();
    values.sort();
    values
}

fn keys_with_text(sandbox: &Sandbox) -> Vec<String> {
    let mut keys = each(&sandbox.json("search says")["matches"], "key");
    keys.dedup();
    keys
}

/// Returns what is theirs. `subagent:bound` and the bystander's sessions are not.
fn family(sandbox: &Sandbox) -> Vec<String> {
    let child = |parent: &str| with(their_address(), json!({"spawnedBy": parent}));
    sandbox.seed([
        (THEIRS.to_owned(), their_address()),
        (format!("{THEIRS}:heartbeat"), json!({"heartbeatIsolatedBaseSessionKey": THEIRS})),
        ("subagent:child".into(), child(THEIRS)),
        ("subagent:deleted".into(), child(THEIRS)),
        ("subagent:nested".into(), json!({"spawnedBy": "agent:ops:subagent:abroad"})),
        ("subagent:reported".into(), json!({})),
        ("subagent:bound".into(), child(THEIRS)),
        ("telegram:direct:2".into(), json!({})),
        ("telegram:direct:2:heartbeat".into(), json!({})),
        ("subagent:listed".into(), json!({"spawnedBy": "agent:main:telegram:direct:2"})),
    ]);
    sandbox.seed_agent("ops", 2, [("subagent:abroad", child(THEIRS))]);
    let result = |tool, name| {
        let details = json!({"childSessionKey": format!("agent:main:subagent:{name}")});
        message(json!({"role": "toolResult", "toolName": tool, "content": [], "details": details}))
    };
    sandbox.append_events(THEIRS, [result("sessions_spawn", "reported"), result("subagents", "listed")], at(NOON));
    let stranger = message(json!({"role": "user", "content": "hello", "__openclaw": {"senderId": "9"}}));
    sandbox.append_events("agent:main:subagent:bound", [stranger], at(NOON));
    sandbox.ok("delete subagent:deleted");
    let subagents = ["child", "deleted", "nested", "reported"].map(|name| format!("agent:main:subagent:{name}"));
    [&subagents[..], &[THEIRS.into(), format!("{THEIRS}:heartbeat"), "agent:ops:subagent:abroad".into()]].concat()
}

const NOT_THEIRS: [&str; 4] = [
    "agent:main:subagent:bound",
    "agent:main:subagent:listed",
    "agent:main:telegram:direct:2",
    "agent:main:telegram:direct:2:heartbeat",
];

#[test]
fn sub_agents_and_the_heartbeat_session_go_too_by_key_and_by_person() {
    for whom in [THEIRS, PERSON] {
        let sandbox = two_agents();
        let theirs = family(&sandbox);
        let erased = sandbox.json(&format!("erase {whom} --yes"));
        assert_eq!(each(&erased["sessions"], "key"), theirs, "{whom}");
        assert_eq!(each(&erased["left"], "key"), ["agent:main:subagent:bound"], "{whom}");
        assert_eq!(keys_with_text(&sandbox), NOT_THEIRS, "{whom}");
        sandbox.assert_sound();
    }
}

#[test]
fn a_persons_export_has_what_their_erasure_takes() {
    let sandbox = two_agents();
    let theirs = family(&sandbox);
    assert_eq!(sandbox.json(&format!("export copy {PERSON}"))["shared"], json!(["agent:main:subagent:bound"]));
    let keys_in = |agent| {
        let listed = std::fs::read(sandbox.home.path().join(format!("copy/agents/{agent}/transcripts.json"))).unwrap();
        each(&serde_json::from_slice(&listed).unwrap(), "key")
    };
    assert_eq!([keys_in("main"), keys_in("ops")].concat(), theirs);
}

#[test]
fn what_a_session_left_under_earlier_keys_goes_with_it() {
    for whom in ["agent:ops:explicit:last", PERSON] {
        let sandbox = two_agents();
        let heartbeat = format!("{THEIRS}:heartbeat");
        sandbox.seed([(THEIRS, json!({})), (&heartbeat, json!({})), ("subagent:1", json!({"spawnedBy": THEIRS}))]);
        sandbox.seed([("hook:other", json!({}))]);
        sandbox.ok(&format!("move {THEIRS} explicit:next"));
        sandbox.ok("move explicit:next agent:ops:explicit:last");
        sandbox.ok(&format!("erase {whom} --yes"));
        assert_eq!(keys_with_text(&sandbox), ["agent:main:hook:other"], "{whom}");
    }
}

#[test]
fn what_the_spool_holds_of_a_moved_session_goes_or_is_named() {
    let sandbox = two_agents();
    let has_file_with = |text: &str| sandbox.snapshot().values().any(|it| String::from_utf8_lossy(it).contains(text));
    let set_aside = |name: &str, sent_at: i64| {
        let message =
            with(dm("770011", name, name), json!({"failedTurn": {"marker": "0".repeat(32), "sentAt": sent_at}}));
        sandbox.write(&format!("sessionwarden/spool/failed/{name}.turn.json"), message.to_string())
    };
    sandbox.spool(&[dm("770011", "1", "delivered-text")]);
    sandbox.crash(INGEST, "after-file-removal");
    set_aside("before-the-move", sandbox.ago(0));
    sandbox.advance(MINUTE);
    sandbox.ok(&format!("move {THEIRS} explicit:next"));
    sandbox.advance(MINUTE);
    set_aside("after-the-move", sandbox.ago(0));
    let waiting = sandbox.spool(&[dm("770011", "2", "waiting-text")]);

    let remains = sandbox.json("erase explicit:next --yes")["remains"].clone();
    assert!(!has_file_with("delivered-text") && !has_file_with("before-the-move"));
    assert!(has_file_with("after-the-move") && has_file_with("waiting-text"));
    assert!(each(&remains, "path").contains(&waiting.display().to_string()), "{remains}");
}

#[test]
fn a_heartbeat_session_that_has_outlived_its_base_is_found() {
    for whom in [THEIRS, PERSON] {
        let sandbox = two_agents();
        sandbox.seed([(format!("{THEIRS}:heartbeat"), json!({})), ("hook:other".into(), json!({}))]);
        sandbox.ok(&format!("erase {whom} --yes"));
        assert_eq!(keys_with_text(&sandbox), ["agent:main:hook:other"], "{whom}");
    }
}

#[test]
fn erasing_a_key_that_was_moved_away_names_the_key_that_has_the_text() {
    let sandbox = two_agents();
    sandbox.seed([(THEIRS, json!({}))]);
    sandbox.ok(&format!("move {THEIRS} direct:ada"));
    sandbox.ok("move direct:ada agent:ops:direct:ada");
    let erase = format!("erase {THEIRS} --yes");
    sandbox.run(&erase).exits(2).says("`sessionwarden erase agent:ops:direct:ada --dry-run`");

    sandbox.ingest(&[dm("770011", "a", "says more")]).exits(0);
    assert_eq!(each(&sandbox.json(&erase)["left"], "key"), ["agent:ops:direct:ada"]);
    assert_eq!(keys_with_text(&sandbox), ["agent:ops:direct:ada"]);
}

#[test]
fn the_transcripts_of_other_programs_are_named_with_their_ids() {
    let sandbox = two_agents();
    let claude = |id| json!({"cliSessionBindings": {"claude-cli": {"sessionId": id}}});
    sandbox.seed([
        ("direct:1", json!({"agentHarnessId": "codex"})),
        ("direct:2", claude("0b1c")),
        ("direct:3", claude("deleted")),
        ("direct:4", claude("bystander")),
    ]);
    let copied = message(json!({"role": "assistant", "content": "", "idempotencyKey": "codex-app-server:th-1:turn:a"}));
    sandbox.append_events("agent:main:direct:1", [copied], at(NOON));
    sandbox.ok("delete direct:3");
    let rollout = sandbox.write("agents/main/agent/codex-home/sessions/2026/06/15/rollout-noon-th-1.jsonl", "{}");
    let project = sandbox.home.path().join(".claude/projects/a b");
    std::fs::create_dir_all(&project).unwrap();
    ["0b1c.jsonl", "bystander.jsonl"].iter().for_each(|name| std::fs::write(project.join(name), "{}").unwrap());

    let erase = "erase direct:1 direct:2 direct:3";
    let remains = sandbox.json(&format!("{erase} --dry-run"))["remains"].clone();
    assert_eq!([&remains[0]["ids"], &remains[1]["ids"]], [&json!(["0b1c", "deleted"]), &json!(["th-1"])]);
    assert_eq!(remains[0]["command"], format!("rm '{}/0b1c.jsonl'", project.display()));
    assert_eq!(remains[1]["command"], format!("rm {}", rollout.display()));
    // They are told before anything goes, so a kill does not lose them.
    let killed = sandbox.command(&format!("{erase} --yes")).env("SESSIONWARDEN_TEST_CRASH", "any:1").output().unwrap();
    let told = String::from_utf8_lossy(&killed.stderr);
    assert!(killed.status.code().is_none() && told.contains("0b1c") && told.contains("th-1"), "{told}");
}

#[test]
fn the_cron_jobs_that_would_write_to_them_are_listed_with_their_sessions() {
    let sandbox = Sandbox::new(json!({"dmScope": "per-channel-peer"}));
    sandbox.seed([(THEIRS, json!({})), ("cron:to", json!({})), ("cron:to:run:1", json!({})), ("cron:no", json!({}))]);
    let pages = [
        json!([
            {"id": "to", "delivery": {"channel": "telegram", "to": "telegram:770011"}},
            {"id": "no", "delivery": {"channel": "telegram", "to": "7700119"}, "sessionKey": format!("{THEIRS}9")},
            {"id": "elsewhere", "delivery": {"channel": "discord", "to": "user:770011"}},
        ]),
        json!([
            {"id": "a $(b)", "sessionTarget": "session:telegram:direct:770011"},
            {"id": "alert", "failureAlert": {"channel": "last", "to": "770011"}},
            {"id": "owned", "name": "Dentist", "owner": {"sessionKey": THEIRS}},
        ]),
    ];
    let _gateway = FakeGateway::start(&sandbox, "2026.9.6", None, move |method, params| match method {
        "cron.list" => json!({"jobs": pages[usize::from(params["offset"] != 0)], "hasMore": params["offset"] == 0}),
        _ => agree(method, params),
    });
    for whom in [THEIRS, PERSON] {
        let planned = sandbox.json(&format!("erase {whom} --dry-run"));
        let commands = ["'a $(b)'", "alert", "owned", "to"].map(|id| format!("openclaw cron rm {id}"));
        assert_eq!(each(&planned["cronJobs"], "command"), commands, "{whom}");
        assert_eq!(each(&planned["left"], "key"), ["agent:main:cron:to", "agent:main:cron:to:run:1"], "{whom}");
    }
    sandbox.ok(&format!("erase {PERSON} --dry-run")).says("Dentist: `openclaw cron rm owned`");
}

#[test]
fn with_the_gateway_stopped_it_says_what_it_could_not_list_or_prevent() {
    let config = json!({"session": {"dmScope": "per-channel-peer"}, "channels": {"telegram": {"dmPolicy": "pairing"}}});
    let sandbox = Sandbox::with_config(config.clone());
    sandbox.seed([(THEIRS, json!({})), ("cron:daily", their_address()), ("cron:other", json!({}))]);
    sandbox.gateway_has_run("2026.9.6", 18);
    ["workspace/DREAMS.md", "sandboxes/a/b", "delivery-queue-media/c"].iter().for_each(|name| {
        sandbox.write(name, "");
    });
    let dry_run = || sandbox.ok(&format!("erase {PERSON} --dry-run"));
    dry_run().says("`openclaw cron rm daily`").says("`openclaw cron list --all --json`").says("/tmp/openclaw");
    dry_run().says("DREAMS.md").says("sandboxes").says("delivery-queue-media").says("`sessionwarden plugin install`");

    let more =
        json!({"plugins": {"entries": {"sessionwarden": {"enabled": true}}}, "logging": {"file": "/logs/a.log"}});
    sandbox.write("openclaw.json", with(config, more).to_string());
    let remains = sandbox.json(&format!("erase {PERSON} --dry-run"))["remains"].to_string();
    assert!(remains.contains("/logs/a.log") && !remains.contains("plugin install"), "{remains}");
}

#[test]
fn an_erasure_clears_a_killed_imports_copies_and_leaves_its_time_for_the_plugin() {
    let sandbox = two_agents();
    sandbox.seed([(THEIRS, json!({}))]);
    let copy = sandbox.write("agents/main/agent/openclaw-agent.handover/1/theirs.jsonl", "their text");
    sandbox.ok(&format!("erase {THEIRS} --dry-run")).says("openclaw-agent.handover");
    let time = sandbox.state.join("sessionwarden/last-erasure");
    assert!(copy.exists() && !time.exists());
    sandbox.ok(&format!("erase {THEIRS} --yes"));
    assert!(!copy.exists());
    assert_eq!(std::fs::read_to_string(time).unwrap(), at(NOON).to_string());
}

#[test]
fn an_agent_that_has_only_archives_is_searched_exported_and_erased_from() {
    let sandbox = two_agents();
    let said = message(json!({"role": "user", "content": "says", "__openclaw": {"senderId": "770011"}}));
    let archive = sandbox.write("agents/ops/sessions/a.jsonl.deleted.2026-06-15T00-00-00.000Z", format!("{said}\n"));
    assert_eq!(sandbox.json("search says")["matches"][0]["agentId"], "ops");
    assert_eq!(sandbox.json(&format!("export copy {PERSON}"))["stores"][0]["deletedTranscripts"], 1);
    sandbox.ok("--run-once");
    sandbox.ok(&format!("erase {PERSON} --yes"));
    assert!(!archive.exists());
}

#[test]
fn in_a_directory_made_from_an_export_a_deleted_conversation_is_erased_with_its_row() {
    let old = Sandbox::new(json!({}));
    old.ingest(&[dm("7700123", "1", "okapi"), dm("7700456", "2", "numbat")]).exits(0);
    old.ok(&format!("delete {} {}", dm_key("7700123"), dm_key("7700456")));
    let (sandbox, export) = (Sandbox::new(json!({})), old.home.path().join("export"));
    old.ok(&format!("export {}", export.display()));
    std::fs::rename(export.join("agents"), sandbox.state.join("agents")).unwrap();
    sandbox.ok("import");

    sandbox.ok("erase --person telegram:7700123 --yes");
    for gone in ["okapi", "7700123"] {
        assert!(crate::crash_points::files_with(&sandbox, gone).is_empty(), "{gone}");
    }
    sandbox.ok("search numbat").says(&dm_key("7700456"));
}

#[test]
fn an_imports_list_of_repairs_forgets_the_keys_from_which_a_session_was_moved() {
    let sandbox = two_agents();
    sandbox.ingest(&[dm("770011", "1", "older")]).exits(0);
    sandbox.advance(MINUTE);
    let index = json!({THEIRS: {"sessionId": "newer", "updatedAt": sandbox.ago(0)}});
    sandbox.write("agents/main/sessions/sessions.json", index.to_string());
    sandbox
        .write("agents/main/sessions/newer.jsonl", json!({"type": "session", "version": 3, "id": "newer"}).to_string());
    sandbox.ok("import");
    let repairs = sandbox.state.join("agents/main/sessions/imported/sessions-1/repairs.json");
    assert!(std::fs::read_to_string(&repairs).unwrap().contains(THEIRS));
    sandbox.ok(&format!("move {THEIRS} explicit:next"));
    sandbox.ok("erase explicit:next --yes");
    assert!(!std::fs::read_to_string(&repairs).unwrap().contains("770011"));
}

#[test]
fn the_row_of_an_export_goes_after_a_move_to_another_agent_too() {
    let old = two_agents();
    old.ingest(&[dm("770011", "1", "okapi")]).exits(0);
    old.ok(&format!("delete {THEIRS}"));
    let (sandbox, export) = (two_agents(), old.home.path().join("export"));
    old.ok(&format!("export {}", export.display()));
    std::fs::rename(export.join("agents"), sandbox.state.join("agents")).unwrap();
    sandbox.ok("import");
    sandbox.ok(&format!("move {THEIRS} agent:ops:telegram:direct:770011"));
    sandbox.ok(&format!("erase {PERSON} --yes"));
    assert_eq!(crate::crash_points::files_with(&sandbox, "770011"), Vec::<std::path::PathBuf>::new());
}

#[test]
fn a_conversation_also_goes_from_the_file_of_the_store_that_it_was_moved_from() {
    let (sandbox, moved) = (two_agents(), "agent:ops:telegram:direct:770011");
    // Enough text for pages of its own, which a removal frees without clearing them.
    sandbox.ingest(&[dm("770011", "1", &"okapi ".repeat(3000))]).exits(0);
    sandbox.ok(&format!("move {THEIRS} {moved}"));
    assert!(crate::crash_points::files_with(&sandbox, "okapi").iter().any(|path| path.iter().any(|it| it == "main")));
    let found = sandbox.json("search okapi");
    sandbox.ok(&format!("erase {} --yes", found["matches"][0]["conversation"].as_str().unwrap()));
    assert_eq!(crate::crash_points::files_with(&sandbox, "okapi"), Vec::<std::path::PathBuf>::new());
}
