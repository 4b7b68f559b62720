//! `erase`, and the retention action of that name. tests/gateway/live/test_erase.py has real stores.

use std::path::PathBuf;

use serde_json::{Value, json};

use crate::fake_gateway::{DELETE, FakeGateway};
use crate::sandbox::*;

const ID: &str = "770011";
const MARKER: &str = "zanzibar";
const ERASE: &str = "erase --person telegram:770011 --yes";

/// The files, with archives unpacked, that have the marker or the id in their bytes or their name.
fn holders(sandbox: &Sandbox) -> Vec<PathBuf> {
    let holds = |(path, bytes): &(PathBuf, Vec<u8>)| {
        let plain = zstd::decode_all(bytes.as_slice()).unwrap_or_else(|_| bytes.clone());
        let all = [plain.as_slice(), path.as_os_str().as_encoded_bytes()].concat();
        [ID, MARKER].iter().any(|word| memchr::memmem::find(&all, word.as_bytes()).is_some())
    };
    let found = sandbox.snapshot().into_iter().filter(holds).map(|(path, _)| path);
    found.filter(|path| !path.ends_with("openclaw.json") && !path.ends_with("config.json5")).collect()
}

fn legacy_session(sandbox: &Sandbox, id: &str, text: &str) -> Value {
    let at = sandbox.ago(HOUR);
    let lines = [
        json!({"type": "session", "version": 3, "id": id, "timestamp": iso(at)}),
        json!({"type": "message", "id": "a", "parentId": null, "timestamp": iso(at), "message": {"role": "user", "content": text}}),
    ];
    for name in [format!("{id}.jsonl"), format!("{id}.trajectory.jsonl"), format!("{id}.jsonl.bak-1")] {
        sandbox.write(
            &format!("agents/main/sessions/{name}"),
            lines.iter().map(|line| format!("{line}\n")).collect::<String>(),
        );
    }
    json!({"sessionId": id, "updatedAt": at})
}

/// Their text is in an import's originals, a deleted session, an earlier conversation, a carried note, a notice, and
/// among the waiting and the failed messages. So is a bystander's.
fn scattered() -> Sandbox {
    let sandbox = Sandbox::new(json!({"reset": {"mode": "daily"}}));
    let index = json!({
        dm_key("2"): legacy_session(&sandbox, "other", "bystander"),
        dm_key(ID): legacy_session(&sandbox, "theirs", MARKER),
    });
    sandbox.write("agents/main/sessions/sessions.json", format!("{index:#}"));
    sandbox.ok("import");
    sandbox.configure_worker(
        json!({"retention": {"rules": [{"key": dm_key(ID), "olderThan": "1m", "action": "delete"}]}}),
    );
    sandbox.ok("cleanup");
    sandbox.configure_worker(json!({"reset": {"carry": 2}}));
    sandbox.ingest(&[dm(ID, "a", MARKER)]).exits(0);
    sandbox.advance(DAY);
    sandbox.ok("--run-once --job daily-reset");
    let late = |peer, text| with(dm(peer, "late", text), json!({"timestamp": "2099-01-01T00:00:00Z"}));
    let notice = json!({"kind": "system", "sessionKey": dm_key(ID), "text": MARKER});
    sandbox.ingest(&[notice, late(ID, MARKER), late("2", "set aside")]).exits(3);
    sandbox.spool(&[dm(ID, "b", MARKER), dm("2", "b", "waiting")]);
    sandbox.spool_file(
        "list.json",
        format!("{:#}", json!([dm("2", "c", "listed"), dm(ID, "c", MARKER), dm(ID, "d", MARKER)])),
    );
    assert!(holders(&sandbox).len() >= 9, "{:?}", holders(&sandbox));
    sandbox
}

#[track_caller]
fn assert_only_they_are_gone(sandbox: &Sandbox, bystander: &Value) {
    assert_eq!(holders(sandbox), [] as [PathBuf; 0]);
    assert_eq!(&sandbox.json("transcript telegram:direct:2"), bystander);
    assert_eq!(sandbox.json("import --verify")["imports"][0]["verified"], 1);
    assert_eq!(sandbox.set_aside_reasons().len(), 1);
    sandbox.assert_sound();
}

#[test]
fn a_person_leaves_no_byte_behind_and_nobody_else_loses_one() {
    let sandbox = scattered();
    let (before, bystander) = (sandbox.snapshot(), sandbox.json("transcript telegram:direct:2"));
    let places = sandbox.json("erase --person telegram:770011 --dry-run")["places"].to_string();
    for path in holders(&sandbox).iter().filter(|path| path.extension().is_none_or(|end| end != "reason")) {
        assert!(places.contains(path.file_name().unwrap().to_str().unwrap()), "{path:?} is not in {places}");
    }
    sandbox.run("erase --person telegram:770011").exits(2).says("--yes");
    assert!(sandbox.snapshot() == before);

    sandbox.ok(ERASE).says("Erased:");
    assert_only_they_are_gone(&sandbox, &bystander);
    sandbox.ok("history").says("erased 1 session");
    sandbox.ok("--run-once --job spool-ingest").says("2 delivered");
    assert_eq!(sandbox.active_keys(), ["telegram:direct:2"]);
}

#[test]
fn killed_at_any_step_it_finishes_on_the_next_run() {
    let points = ["begun", "after-spool", "after-rows", "after-files", "after-originals", "after-journal"];
    for (number, point) in points.into_iter().enumerate() {
        let sandbox = scattered();
        let bystander = sandbox.json("transcript telegram:direct:2");
        sandbox.crash(ERASE, &format!("erase-{point}"));
        sandbox.ok(if number % 2 == 0 { ERASE } else { "--run-once --job reclaim" });
        assert_only_they_are_gone(&sandbox, &bystander);
    }
}

#[test]
fn beside_a_gateway_the_scrub_may_wait_and_is_then_made_by_the_next_pass() {
    let sandbox = scattered();
    let bystander = sandbox.json("transcript telegram:direct:2");
    // It has not adopted the store, so that cannot be written anew beside it.
    let gateway = FakeGateway::with_sessions(&sandbox);
    sandbox.run("erase telegram:direct:770011 --yes").exits(3).says("still in its file").says("shared database");
    assert_eq!(gateway.keys(DELETE), [dm_key(ID)]);
    sandbox.run(&format!("transcript {}", dm_key(ID))).exits(1);
    drop(gateway);
    sandbox.advance(HOUR);
    sandbox.ok("--run-once --job reclaim");
    assert_only_they_are_gone(&sandbox, &bystander);
}

#[test]
fn links_are_followed_and_a_shared_session_is_left_unless_it_is_named() {
    let sandbox = Sandbox::new(json!({"identityLinks": {"ada": ["telegram:770011", "discord:880022"]}}));
    let in_group = |sender: &str| json!({"channel": "telegram", "peer": {"kind": "group", "id": "-5"}, "sender": {"id": sender}, "text": "hello"});
    let on_discord = with(dm("880022", "a", MARKER), json!({"channel": "discord"}));
    sandbox.ingest(&[dm(ID, "a", MARKER), on_discord, in_group(ID), in_group("2")]).exits(0);
    sandbox.ok(ERASE).says("agent:main:telegram:group:-5: others have written there too");
    assert_eq!(
        (sandbox.active_keys(), sandbox.texts("telegram:group:-5").len()),
        (vec!["telegram:group:-5".into()], 2)
    );
    sandbox.ok(&format!("{ERASE} telegram:group:-5"));
    assert_eq!(holders(&sandbox), [] as [PathBuf; 0]);
}

#[test]
fn an_unknown_name_or_a_held_session_changes_nothing() {
    let sandbox = Sandbox::new(json!({}));
    sandbox.seed([
        ("hook:a", json!({})),
        ("hook:held", json!({})),
        ("hook:pinned", json!({"pinnedAt": 5})),
        ("main", json!({})),
    ]);
    sandbox
        .configure_worker(json!({"retention": {"rules": [{"name": "legal", "key": "hook:held", "keep": "forever"}]}}));
    let before = sandbox.entries();
    sandbox.run("erase hook:a hook:b --yes").exits(2).says("nothing of agent:main:hook:b");
    sandbox.run("erase --person telegram:9 --yes").exits(2).says("no session shows telegram:9");
    sandbox.run("erase --person 9 --yes").exits(2).says("CHANNEL:ID");
    sandbox.run("erase hook:a hook:held --yes").exits(1).says("held by legal");
    sandbox.run("erase hook:pinned --dry-run").exits(1).says("unpin it");
    let _gateway = FakeGateway::with_sessions(&sandbox);
    sandbox.run("erase hook:a main --yes").exits(75).says("stop it");
    assert_eq!(sandbox.entries(), before);
}

#[test]
fn a_rule_erases_even_if_it_is_killed_after_the_deletion_and_spares_a_newer_session() {
    for is_killed in [false, true] {
        let sandbox = Sandbox::new(json!({"reset": {"mode": "none"}}));
        sandbox.ingest(&[dm(ID, "a", MARKER), dm("3", "a", MARKER)]).exits(0);
        sandbox.configure_worker(
            json!({"retention": {"rules": [{"kind": "direct", "olderThan": "9d", "action": "erase"}]}}),
        );
        sandbox.ok("explain").says("Then the worker erases it");
        sandbox.advance(10 * DAY);
        sandbox.ok("--run-once --dry-run").says("erase");
        if is_killed {
            sandbox.crash("--run-once --job retention", "after-settle");
            sandbox.ingest(&[dm("3", "b", "newer")]).exits(0);
        }
        sandbox.ok("--run-once");
        assert_eq!(holders(&sandbox), [] as [PathBuf; 0]);
        assert_eq!(sandbox.texts(&dm_key("3")).len(), usize::from(is_killed));
        sandbox.ok("history").says("erased 2 sessions: retention.rules[0]");
    }
}

#[test]
fn an_erasure_that_an_earlier_release_left_unfinished_is_finished() {
    let sandbox = Sandbox::new(json!({}));
    sandbox.seed([(dm_key(ID), json!({"sessionId": "s1"}))]);
    sandbox.ok("--run-once --job reclaim");
    let journal = rusqlite::Connection::open(sandbox.state.join("sessionwarden/journal.sqlite")).unwrap();
    journal.execute_batch(include_str!("../../formats/5/erasure.sql")).unwrap();
    drop(journal);
    sandbox.ok("--run-once --job reclaim").says("1 erased");
    assert_eq!(holders(&sandbox), [] as [PathBuf; 0]);
}

#[test]
fn a_moved_session_takes_its_former_key_along() {
    let sandbox = Sandbox::new(json!({}));
    sandbox.ingest(&[dm(ID, "a", MARKER)]).exits(0);
    sandbox.ok("move telegram:direct:770011 explicit:renamed");
    sandbox.ok("erase explicit:renamed --yes");
    assert_eq!(holders(&sandbox), [] as [PathBuf; 0]);
}
