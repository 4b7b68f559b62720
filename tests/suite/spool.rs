//! The spool's files, and each kind of message.

use std::io::Write;

use serde_json::{Value, json};

use crate::sandbox::*;

fn sandbox() -> Sandbox {
    Sandbox::new(json!({}))
}

#[test]
fn each_kind_of_message_lands_in_its_session() {
    let sandbox = sandbox();
    let thread = json!({"channel": "slack", "peer": {"kind": "channel", "id": "C1"}, "threadId": "17.2", "sender": {"id": "U7", "name": "Ada"}, "text": "hi"});
    let cron = |id| json!({"id": id, "kind": "cron", "jobId": "digest", "text": "write"});
    let hook = |id| json!({"id": id, "kind": "hook", "hookId": "deploy", "text": id});
    let notice =
        json!({"id": "h1", "kind": "system", "event": "heartbeat", "sessionKey": dm_key("42"), "text": "Disk is full"});
    sandbox
        .ingest(&[dm("42", "1", "hello"), thread, cron("r1"), cron("r2"), hook("d1"), hook("d2")])
        .exits(0)
        .says("6 delivered");
    assert_eq!(
        sandbox.active_keys(),
        [
            "cron:digest:run:r1",
            "cron:digest:run:r2",
            "hook:deploy",
            "slack:channel:c1:thread:17.2",
            "telegram:direct:42"
        ]
    );
    assert_eq!(sandbox.texts("hook:deploy"), ["d1", "d2"]);
    let route = json!({"channel": "slack", "to": "channel:C1", "accountId": "default", "threadId": "17.2"});
    assert_eq!(sandbox.entry("slack:channel:c1:thread:17.2")["delivery"]["context"], route);

    // A system event moves only `updatedAt`, even in a stale session, and waits for the next message.
    let before = sandbox.entry(&dm_key("42"));
    sandbox.advance(MINUTE);
    sandbox.ingest(std::slice::from_ref(&notice)).exits(0);
    assert_eq!(sandbox.entry(&dm_key("42")), with(before.clone(), json!({"updatedAt": sandbox.now.get()})));
    sandbox.ingest(&[dm("42", "2", "next"), dm("42", "3", "last")]).exits(0);
    assert_eq!(
        sandbox.texts(&dm_key("42")),
        ["hello", "System: [2026-06-15T12:01:00.000Z] Disk is full", "next", "last"]
    );
    sandbox.advance(DAY);
    sandbox.ingest(&[with(notice, json!({"id": "h2"}))]).exits(0);
    assert_eq!(sandbox.entry(&dm_key("42"))["sessionId"], before["sessionId"]);
    sandbox.ingest(&[dm("42", "4", "morning")]).exits(0);
    assert_eq!(sandbox.texts(&dm_key("42")), ["morning"]);
    assert_eq!(sandbox.waiting_files(), 0);
    sandbox.assert_sound();
}

#[test]
fn resets_on_arrival_go_by_the_messages_own_time() {
    let sandbox = sandbox();
    let sent = |id, time: &str| with(dm("1", id, id), json!({"timestamp": time}));
    let backlog = [
        sent("a", "2026-06-13T10:00:00Z"),
        sent("b", "2026-06-14T03:00:00Z"),
        sent("c", "2026-06-14T05:00:00Z"),
        sent("late", "2026-06-12T00:00:00Z"),
    ];
    sandbox.ingest(&backlog).exits(0);
    assert_eq!(sandbox.texts(&dm_key("1")), ["c", "late"]);
    sandbox.ingest(&[sent("future", "2026-06-15T20:00:00Z")]).exits(0);
    assert_eq!(sandbox.entry(&dm_key("1"))["lastInteractionAt"], sandbox.now.get());
    assert_eq!(sandbox.history("reset").len(), 2);
}

fn times(entry: &Value) -> [i64; 3] {
    ["updatedAt", "sessionStartedAt", "lastInteractionAt"].map(|field| entry[field].as_i64().unwrap())
}

#[test]
fn a_late_message_neither_ages_nor_resets_nor_reroutes_its_session() {
    let sandbox = Sandbox::new(json!({"dmScope": "main"}));
    // It has been in use since the daily boundary, so it is stale by its own times.
    sandbox.seed([("main", json!({"sessionStartedAt": sandbox.ago(2 * DAY)}))]);
    let late = |id, text| with(dm("1", id, text), json!({"channel": "signal", "timestamp": sandbox.ago(40 * DAY)}));
    let before = sandbox.entry("main");
    sandbox.ingest(&[late("a", "late")]).exits(0);
    assert_eq!(
        (times(&sandbox.entry("main")), &sandbox.entry("main")["sessionId"]),
        (times(&before), &before["sessionId"])
    );

    sandbox.ingest(&[dm("1", "b", "on time"), late("c", "late")]).exits(0);
    sandbox.ingest(&[late("d", "/new and late")]).exits(0);
    let entry = sandbox.entry("main");
    assert_eq!(sandbox.texts("main"), ["and late"]);
    assert_eq!((times(&entry), &entry["delivery"]["context"]["channel"]), ([sandbox.now.get(); 3], &json!("telegram")));

    sandbox.advance(HOUR);
    sandbox.ok("reset main");
    sandbox.ingest(&[late("e", "after a reset")]).exits(0);
    assert_eq!(times(&sandbox.entry("main")), [sandbox.now.get(); 3]);
}

#[test]
fn a_clock_that_was_wrong_once_does_no_lasting_harm() {
    let sandbox = sandbox();
    let hook = json!({"kind": "hook", "hookId": "h", "sessionKey": dm_key("1"), "text": "from a hook"});
    sandbox.set_clock(at("2037-01-01T12:00:00Z"));
    sandbox.ingest(&[dm("1", "a", "ahead"), hook]).exits(0);
    assert_eq!(sandbox.entry(&dm_key("1"))["lastActivityAt"], sandbox.now.get());
    sandbox.set_clock(at(NOON));
    sandbox.ingest(&[dm("1", "b", "right again")]).exits(0);
    let entry = sandbox.entry(&dm_key("1"));
    assert_eq!((times(&entry), &entry["lastActivityAt"]), ([at(NOON); 3], &json!(at(NOON))));

    sandbox.set_clock(at("2020-01-01T12:00:00Z"));
    sandbox.ingest(&[dm("1", "c", "behind")]).exits(0);
    assert_eq!(times(&sandbox.entry(&dm_key("1"))), [at(NOON); 3]);
    sandbox.set_clock(at(NOON) + DAY);
    sandbox.ingest(&[dm("1", "d", "next day")]).exits(0);
    assert_eq!(sandbox.texts(&dm_key("1")), ["next day"]);
}

#[test]
fn a_message_waits_for_the_gateway_where_only_that_can_revive_or_reset() {
    let tombstone = json!({"mainRestartRecovery": {"tombstone": {"reason": "gave up"}}});
    for (fields, reason) in [
        (json!({"archivedAt": 5, "worktree": {"id": "w"}}), "revive it, as it has a Git worktree"),
        (with(tombstone.clone(), json!({"archivedAt": 5})), "revive it, as the gateway gave up"),
        (with(tombstone, json!({"age": 2 * DAY})), "reset it, as the gateway gave up"),
    ] {
        let sandbox = sandbox();
        sandbox.seed([(dm_key("1"), fields)]);
        let before = sandbox.entry(&dm_key("1"));
        let behind = json!({"kind": "system", "sessionKey": dm_key("1"), "text": "behind it"});
        sandbox.ingest(&[dm("1", "a", "waits"), behind, dm("2", "a", "goes")]).exits(75).says(reason).says("2 waiting");
        assert_eq!((sandbox.entry(&dm_key("1")), sandbox.waiting_files()), (before, 1));
        assert_eq!(sandbox.texts(&dm_key("2")), ["goes"]);
    }
}

#[test]
fn a_message_revives_an_archived_session_and_keeps_unknown_fields() {
    let sandbox = sandbox();
    sandbox.seed([(dm_key("1"), json!({"archivedAt": 5, "archiveReason": "age-retention", "future": [1.5]}))]);
    sandbox.ingest(&[dm("1", "a", "back")]).exits(0);
    let entry = sandbox.entry(&dm_key("1"));
    assert_eq!(json!([entry["archivedAt"], entry["archiveReason"], entry["future"]]), json!([null, null, [1.5]]));
    assert_eq!(sandbox.texts(&dm_key("1")).len(), 3);
}

#[test]
fn a_message_takes_effect_once() {
    let sandbox = sandbox();
    sandbox
        .ingest(&[dm("1", "7", "once"), with(dm("1", "", "once"), json!({"id": 7})), dm("2", "7", "another source")])
        .exits(0)
        .says("1 duplicate");
    sandbox.ok("reset telegram:direct:1");
    sandbox.advance(400 * DAY);
    sandbox.ok("--run-once");
    sandbox.ingest(&[dm("1", "7", "once")]).exits(0).says("1 duplicate");
    sandbox.ingest(&[dm("1", "7", "other text")]).exits(3);
    assert!(sandbox.set_aside_reasons()[0].contains("with other text"));
    assert!(sandbox.texts(&dm_key("1")).is_empty());
}

#[test]
fn without_an_id_each_file_is_new_even_under_an_old_name() {
    let sandbox = sandbox();
    let ping = with(dm("1", "", "ping"), json!({"id": null}));
    for _ in 0..3 {
        sandbox.spool_file("same.json", json!([ping, ping]).to_string());
        sandbox.ok("--run-once");
    }
    assert_eq!(sandbox.texts(&dm_key("1")).len(), 6);
}

#[test]
fn a_crash_at_any_point_delivers_each_message_once() {
    for point in [
        "after-set-aside",
        "after-intent",
        "after-store-commit",
        "after-archives",
        "after-settle",
        "after-file-removal",
        "after-forgetting-places",
    ] {
        let sandbox = sandbox();
        let notice = json!({"kind": "system", "sessionKey": dm_key("1"), "text": "notice"});
        sandbox.spool(&[
            dm("1", "9", "nine"),
            with(dm("1", "", "/new ten"), json!({"id": null})),
            json!({"bad": 1}),
            notice,
        ]);
        sandbox.spool(&[dm("2", "11", "eleven")]);
        sandbox.crash("--run-once", point);
        sandbox.run("--run-once");
        sandbox.ingest(&[dm("1", "12", "twelve")]).exits(0);
        assert_eq!(
            sandbox.texts(&dm_key("1")),
            ["ten", "System: [2026-06-15T12:00:00.000Z] notice", "twelve"],
            "{point}"
        );
        assert_eq!(sandbox.texts(&dm_key("2")), ["eleven"], "{point}");
        assert_eq!(
            (sandbox.history("reset").len(), sandbox.set_aside_reasons().len(), sandbox.waiting_files()),
            (1, 1, 0),
            "{point}"
        );
    }
}

#[test]
fn files_go_oldest_first_and_then_by_number() {
    let sandbox = sandbox();
    for (name, second) in [("z", 1), ("10", 2), ("9", 2), ("a", 3)] {
        let path = sandbox.spool_file(&format!("{name}.json"), dm("1", name, name).to_string());
        std::fs::File::open(path)
            .unwrap()
            .set_modified(std::time::UNIX_EPOCH + std::time::Duration::from_secs(second))
            .unwrap();
    }
    sandbox.ok("--run-once");
    assert_eq!(sandbox.texts(&dm_key("1")), ["z", "9", "10", "a"]);
}

#[test]
fn files_as_people_save_them_read_like_clean_ones() {
    let sandbox = sandbox();
    let line = |id: &str| dm("1", id, id).to_string();
    let utf16: Vec<u8> = format!("\u{feff}{}\r\n", line("é")).encode_utf16().flat_map(u16::to_le_bytes).collect();
    sandbox.spool_file("1.jsonl", format!("\u{feff}{}\r\n\r\n  \n\u{feff}{}", line("a"), line("b")));
    sandbox.spool_file("2.JSON", format!("\u{feff}{:#}\r\n", dm("1", "c", "c")));
    sandbox.spool_file("3.jsonl", &utf16);
    sandbox.spool_file("4.json", r#"{"ID":4.0,"Channel":"Telegram","peer":{"Kind":"DM","id":1},"thread_id":null,"Text":"cut \ud83d","timestamp":"1781524800","x":{}}"#);
    sandbox.spool_file("5.jsonl", format!("{:#}\n", json!([dm("1", "d", "d")])));
    sandbox.ok("--run-once");
    assert_eq!(sandbox.texts(&dm_key("1")), ["a", "b", "c", "é", "cut \u{fffd}", "d"]);
}

#[test]
fn a_bad_message_is_set_aside_with_its_reason_and_blocks_nothing() {
    let sandbox = sandbox();
    let good = dm("1", "x", "secret text");
    let deep = (0..70).fold(json!(1), |inner, _| json!([inner]));
    let bad: [(Value, &str); 11] = [
        (json!({"peer": {"kind": "direct", "id": " "}}), "peer.id is missing or blank"),
        (json!({"channel": ""}), "channel is missing or blank"),
        (json!({"channel": "telegram:direct"}), "no colon"),
        (json!({"peer": null, "peerId": 5}), "\"peerId\" is not a known field"),
        (json!({"text": " "}), "text is missing"),
        (json!({"timestamp": "01/02/2026"}), "timestamp must be ISO 8601"),
        (json!({"threadId": 17.25}), "put it in quotes"),
        (json!({"kind": "email"}), "kind must be one of"),
        (json!({"sessionKey": "agent:../x:y"}), "the session key must be"),
        (json!({"extra": deep}), "nested more than 64 deep"),
        (json!({"text": "x".repeat(5 << 20)}), "over the limit of 4.0 MiB"),
    ];
    let mut content: Vec<u8> =
        bad.iter().flat_map(|(change, _)| format!("{}\n", with(good.clone(), change.clone())).into_bytes()).collect();
    content.extend(b"{\"text\":\"\xe9\"}\n{torn\n".iter().chain(format!("{good}\n").as_bytes()));
    sandbox.spool_file("mixed.jsonl", &content);
    let ran = sandbox.run("--run-once").exits(3);
    assert!(!ran.err.contains("secret text") && !ran.out.contains("secret text"));
    assert_eq!(sandbox.texts(&dm_key("1")), ["secret text"]);

    let mut failed = sandbox.json("spool list")["failed"].as_array().unwrap().clone();
    failed.sort_by_key(|item| item["name"].to_string());
    let expected = bad.iter().map(|(_, reason)| *reason).chain(["not valid UTF-8", "not valid JSON"]);
    assert_eq!(failed.len(), 13);
    for (number, ((item, reason), line)) in
        (1..).zip(failed.iter().zip(expected).zip(content.split_inclusive(|byte| *byte == b'\n')))
    {
        let said = item["reason"].as_str().unwrap();
        assert!(said.starts_with(&format!("mixed.jsonl:{number}: ")) && said.contains(reason), "{said}");
        assert!(
            std::fs::read(sandbox.state.join("sessionwarden/spool/failed").join(item["name"].as_str().unwrap()))
                .unwrap()
                == line
        );
    }
    sandbox.ok(&format!("spool drop {}", failed[0]["name"].as_str().unwrap()));
    assert_eq!(sandbox.set_aside_reasons().len(), 12);
    sandbox.run("spool drop ../../journal.sqlite").exits(2);
}

#[test]
fn links_pipes_and_huge_files_are_set_aside_unread() {
    let sandbox = sandbox();
    let folder = sandbox.spool(&[dm("1", "a", "fine")]).parent().unwrap().to_owned();
    let outside = sandbox.write("outside.json", dm("2", "a", "not spooled").to_string());
    std::os::unix::fs::symlink(&outside, folder.join("link.json")).unwrap();
    std::os::unix::fs::symlink("/dev/zero", folder.join("device.jsonl")).unwrap();
    nix::unistd::mkfifo(&folder.join("pipe.jsonl"), nix::sys::stat::Mode::S_IRWXU).unwrap();
    std::fs::create_dir(folder.join("folder.json")).unwrap();
    std::fs::File::create(folder.join("huge.json")).unwrap().set_len(1 << 32).unwrap();
    sandbox.spool_file(".draft.json", "{");
    sandbox
        .run("--run-once")
        .exits(3)
        .says("5 set aside")
        .says("not a regular file")
        .says("over the limit of 32.0 MiB");
    assert_eq!(sandbox.active_keys(), ["telegram:direct:1"]);
    sandbox.ok("spool drop --all");
    assert!(outside.exists() && sandbox.waiting_files() == 1);
}

#[test]
fn a_file_written_in_place_is_not_read_half_written() {
    let sandbox = sandbox();
    let mut file = std::fs::File::options().append(true).open(sandbox.spool_file("slow.jsonl", "")).unwrap();
    let second = dm("1", "b", "second").to_string();
    write!(file, "{}\n{}", dm("1", "a", "first"), &second[..20]).unwrap();
    sandbox.ok("--run-once").says("still being written");
    writeln!(file, "{}", &second[20..]).unwrap();
    drop(file);
    // A child that another test is starting may hold the descriptor for a moment.
    wait_until("the file is taken", || sandbox.ok("--run-once").out.contains("2 delivered"));
    assert_eq!(sandbox.texts(&dm_key("1")), ["first", "second"]);

    sandbox.spool_file("abandoned.json", &second[..20]);
    sandbox.run("--run-once").exits(3).says("not valid JSON");
}

#[test]
fn the_spool_creates_a_bounded_number_of_agents_and_none_outside_a_roster() {
    let sandbox = sandbox();
    let to = |agent: &str| with(dm("1", agent, "hi"), json!({"agentId": agent}));
    (0..1998).for_each(|number| std::fs::create_dir_all(sandbox.state.join(format!("agents/a{number}"))).unwrap());
    sandbox.ingest(&[to("../Ops Team"), to("one-more")]).exits(3).says("there are 2000 agents already");
    assert!(sandbox.store("ops-team").database.exists());

    let sandbox = Sandbox::with_config(json!({"agents": {"list": [{"id": "work"}]}}));
    sandbox.ingest(&[to("typo"), to("work")]).exits(3).says("there is no agent typo").says("1 delivered");
    sandbox.run("send --agent typo --hook h hello").exits(2).says("there is no agent typo");
    sandbox.run("send --session-key agent:typo:main hello").exits(2).says("there is no agent typo");
    Ran::of(sandbox.command("send --hook h hello").args(["--agent", " "])).exits(2);
    assert_eq!(sandbox.waiting_files(), 0);
}

#[test]
fn send_queues_what_route_would_route() {
    let sandbox = sandbox();
    assert_eq!(
        sandbox.json("send --channel telegram --peer -100 --peer-kind group --sender 7 --id 1 hello")["sessionKey"],
        "agent:main:telegram:group:-100"
    );
    sandbox.run("send --channel telegram --peer 1 --timestamp soon hello").exits(2).says("timestamp must be");
    sandbox.ok("--run-once");
    assert_eq!(sandbox.texts("telegram:group:-100"), ["hello"]);

    let file = sandbox.write("../messages", format!("{}\nnot json\n", dm("A", "1", "")));
    let routed = Ran::of(sandbox.command("route").stdin(std::fs::File::open(file).unwrap())).exits(3);
    let lines: Vec<Value> = routed.out.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert_eq!(lines[0], json!({"agentId": "main", "sessionKey": dm_key("a"), "matchedBy": "default"}));
    assert!(lines[1]["error"].is_string() && lines.len() == 2);
}
