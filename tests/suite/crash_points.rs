//! Each changing command, killed at each crash point that it reaches, with something else let in before its recovery.
//!
//! The points are counted and not named, so a new one needs no new test.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde_json::json;

use crate::fake_gateway::FakeGateway;
use crate::sandbox::*;

/// Ada's id and key. Every text begins with `SAID`, and hers with `HERS`.
const ID: &str = "7700114455";
const KEY: &str = "telegram:direct:7700114455";
const SAID: &str = "said-";
const HERS: &str = "said-ada-";
const LATER: &str = "said-later";
const PASS: &str = "--run-once";

/// What a killed command leaves of Ada's texts, once all is finished.
#[derive(Clone, Copy, PartialEq)]
enum Leaves {
    All,
    Nothing,
}

struct Case {
    command: String,
    leaves: Leaves,
    prepare: fn(&Sandbox),
    is_live: bool,
}

/// What comes between the kill and the pass that follows it.
#[derive(Clone, Copy, Debug)]
enum Between {
    /// So the pass has a reset due, and more than recovery to do.
    Day,
    Message,
    Command(&'static str),
}

const BETWEEN: [Between; 4] = [
    Between::Day,
    Between::Message,
    Between::Command("move KEY agent:work:direct:eve"),
    Between::Command("delete KEY"),
];

fn cases() -> Vec<Case> {
    let case =
        |command: &str, leaves, prepare| Case { command: command.replace("KEY", KEY), leaves, prepare, is_live: false };
    let as_it_is: fn(&Sandbox) = |_| {};
    let deleted: fn(&Sandbox) = |sandbox| drop(sandbox.ok(&format!("delete {KEY}")));
    vec![
        case("erase KEY --yes", Leaves::Nothing, as_it_is),
        case(&format!("erase --person telegram:{ID} --yes"), Leaves::Nothing, as_it_is),
        case("--run-once --job retention", Leaves::All, |sandbox| under_a_rule(sandbox, "delete")),
        case(PASS, Leaves::Nothing, |sandbox| {
            under_a_rule(sandbox, "erase");
            sandbox.ok(PASS);
            sandbox.advance(2 * DAY);
        }),
        case("move KEY agent:work:KEY", Leaves::All, as_it_is),
        case("move KEY agent:work:KEY", Leaves::All, deleted),
        case("move KEY direct:ada", Leaves::All, as_it_is),
        case("move KEY direct:ada", Leaves::All, deleted),
        Case { is_live: true, ..case("move KEY direct:ada", Leaves::All, as_it_is) },
        case("delete KEY", Leaves::All, as_it_is),
        case("restore KEY", Leaves::All, deleted),
        case("restore KEY", Leaves::All, |sandbox| drop(sandbox.ok(&format!("reset {KEY}")))),
        case("reset KEY", Leaves::All, as_it_is),
        case("archive KEY", Leaves::All, as_it_is),
        case(PASS, Leaves::All, |sandbox| {
            drop(sandbox.spool(&[dm(ID, "5", "said-ada-spooled"), dm("2", "6", "said-bob-spooled")]))
        }),
    ]
}

fn under_a_rule(sandbox: &Sandbox, action: &str) {
    sandbox.configure_worker(json!({"retention": {"rules": [{"key": KEY, "olderThan": "5d", "action": action}]}}));
    sandbox.advance(6 * DAY);
}

/// Ada has a deleted, an earlier and a current conversation. Bob has one too, and there is a second agent.
fn with_conversations() -> Sandbox {
    let sandbox = Sandbox::new(json!({"reset": {"mode": "daily"}}));
    sandbox.seed_agent("work", 2, [("main", json!({}))]);
    sandbox.ingest(&[dm("2", "0", "said-bob-current")]).exits(0);
    for (text, then) in [("deleted", "delete"), ("earlier", "reset"), ("current", "explain")] {
        sandbox.ingest(&[dm(ID, text, &format!("{HERS}{text}"))]).exits(0);
        sandbox.advance(MINUTE);
        sandbox.ok(&format!("{then} {KEY}"));
    }
    sandbox
}

/// Much quicker than making it again. Nothing may have its files open.
pub fn copy_of(original: &Sandbox) -> Sandbox {
    let copy = Sandbox::new(json!({}));
    for (path, content) in original.snapshot().into_iter().filter(|(path, _)| path.is_file()) {
        copy.write(path.strip_prefix(&original.state).unwrap().to_str().unwrap(), content);
    }
    copy.set_clock(original.now.get());
    copy
}

/// Runs the command up to its crash point of this number. False if it has fewer, and so has ended well.
#[track_caller]
pub fn kill(sandbox: &Sandbox, command: &str, number: u32) -> bool {
    let ran = Ran::of(sandbox.command(command).env("SESSIONWARDEN_TEST_CRASH", format!("any:{number}")));
    if ran.code.is_some() {
        ran.exits(0);
        return false;
    }
    // Shown only if the test fails.
    println!("{command}: {}", ran.says("crash point").err.lines().last().unwrap());
    true
}

/// Those that have the word in their name or content, packed or not.
pub fn files_with(sandbox: &Sandbox, word: &str) -> Vec<PathBuf> {
    let has_word = |(path, bytes): &(PathBuf, Vec<u8>)| {
        let unpacked = zstd::decode_all(bytes.as_slice()).unwrap_or_default();
        let parts = [bytes, unpacked.as_slice(), path.as_os_str().as_encoded_bytes()];
        parts.iter().any(|part| memchr::memmem::find(part, word.as_bytes()).is_some())
    };
    sandbox.snapshot().into_iter().filter(has_word).map(|(path, _)| path).collect()
}

/// How often `search` finds each text, in all agents.
fn texts(sandbox: &Sandbox) -> BTreeMap<String, usize> {
    let mut counts = BTreeMap::new();
    for found in sandbox.json(&format!("search {SAID} --limit all"))["matches"].as_array().unwrap() {
        let text = found["excerpt"].as_str().unwrap().split_whitespace().find(|word| word.starts_with(SAID));
        *counts.entry(text.unwrap().to_owned()).or_default() += 1;
    }
    counts
}

fn let_in(sandbox: &Sandbox, between: Between) {
    let ran = match between {
        Between::Day => return sandbox.advance(DAY),
        Between::Message => {
            sandbox.spool_file("later.jsonl", format!("{}\n", dm(ID, "later", LATER)));
            sandbox.run(INGEST)
        }
        Between::Command(command) => sandbox.run(&command.replace("KEY", KEY)),
    };
    // It may find no session, or be told to wait.
    assert!(matches!(ran.code, Some(0 | 2 | 75)), "{ran:?}");
}

fn assert_nothing_is_open(sandbox: &Sandbox) {
    for table in ["operations", "intents", "calls", "purges", "dispatches"] {
        assert!(!sandbox.journal().prepare(&format!("SELECT 1 FROM {table}")).unwrap().exists([]).unwrap(), "{table}");
    }
    let is_unfinished = |path: &&PathBuf| {
        let name = path.file_name().unwrap().to_str().unwrap();
        name.starts_with('.')
            || (name.contains(".jsonl") && path.starts_with(sandbox.state.join("sessionwarden/spool")))
    };
    assert_eq!(sandbox.snapshot().keys().find(is_unfinished), None);
    let by_gateway = "SELECT 1 FROM history WHERE deed = 'remove'";
    assert!(!sandbox.journal().prepare(by_gateway).unwrap().exists([]).unwrap());
}

fn assert_stores_are_sound(sandbox: &Sandbox) {
    // A placeholder is sound if it names one of its own transcripts.
    const FLAWS: &str = "SELECT * FROM pragma_integrity_check WHERE integrity_check != 'ok'
        UNION ALL SELECT \"table\" FROM pragma_foreign_key_check
        UNION ALL SELECT session_key FROM session_nodes n WHERE entry_valid = 0
            OR (entry_valid = 1 AND current_session_id != entry_json ->> 'sessionId')
            OR current_session_id NOT IN (SELECT session_id FROM session_windows w WHERE w.session_key = n.session_key)";
    for agent in ["main", "work"] {
        let db = rusqlite::Connection::open(sandbox.store(agent).database).unwrap();
        let flaw = db.query_row(FLAWS, [], |row| row.get::<_, String>(0));
        assert_eq!(flaw, Err(rusqlite::Error::QueryReturnedNoRows), "{agent}");
    }
}

fn walk(case: &Case, prepared: &Sandbox) {
    (case.prepare)(prepared);
    let whole = copy_of(prepared);
    whole.ok(INGEST);
    let mut kept = texts(&whole);
    kept.retain(|text, _| case.leaves == Leaves::All || !text.starts_with(HERS));
    assert!(kept.values().all(|count| *count == 1) && kept.contains_key("said-bob-current"), "{kept:?}");

    // The fake gateway's delete makes no archive.
    let ways_in = &BETWEEN[..if case.is_live { 3 } else { BETWEEN.len() }];
    for (number, between) in (1..).flat_map(|number| ways_in.iter().map(move |between| (number, *between))) {
        let sandbox = copy_of(prepared);
        let gateway = case.is_live.then(|| FakeGateway::with_sessions(&sandbox));
        if !kill(&sandbox, &case.command, number) {
            return assert!(number > 3, "{} reaches too few crash points", case.command);
        }
        let place = format!("{}, killed at point {number}, then {between:?}", case.command);
        println!("{place}");
        let_in(&sandbox, between);
        sandbox.ok(PASS);

        let mut expected = kept.clone();
        expected.extend(matches!(between, Between::Message).then(|| (LATER.to_owned(), 1)));
        assert_eq!(texts(&sandbox), expected, "{place}");
        if case.leaves == Leaves::Nothing {
            assert_eq!(files_with(&sandbox, HERS), [] as [PathBuf; 0], "{place}");
        }
        if let Some(gateway) = gateway {
            // While a gateway runs, a call that it may yet carry out stays open for some seconds.
            drop(gateway);
            sandbox.ok("reset telegram:direct:2");
        }
        assert_nothing_is_open(&sandbox);
        assert_stores_are_sound(&sandbox);
    }
}

#[test]
fn no_kill_loses_or_doubles_a_text_or_keeps_an_erased_one_whatever_comes_next() {
    let original = with_conversations();
    // Most of the time goes into waiting for the disk.
    std::thread::scope(|threads| {
        for case in cases() {
            let (sandbox, thread) = (copy_of(&original), std::thread::Builder::new().name(case.command.clone()));
            thread.spawn_scoped(threads, move || walk(&case, &sandbox)).unwrap();
        }
    });
}
