//! Awkward legacy stores. Each has one healthy session beside the spoilt one.

use serde_json::{Value, json};

use crate::legacy_files::*;
use crate::sandbox::*;

const ALL: &[usize] = &[1, 2, 3, 4];

struct Case {
    old: Old,
    /// Not in the store unless a case gives it a file name.
    other: Old,
    more_files: Files,
    index: fn(Vec<u8>) -> Vec<u8>,
}

impl Case {
    fn add_other(&mut self, key: &str) {
        self.other = Old::new("other", 4).keyed(key);
    }

    fn files(&self) -> Files {
        let mut files = files_of(&[Old::new("control", 4), self.old.clone(), self.other.clone()]);
        let index = files.remove("sessions.json").unwrap();
        files.extend(self.more_files.clone().into_iter().chain([("sessions.json".into(), (self.index)(index))]));
        files
    }
}

fn spoilt(spoil: impl FnOnce(&mut Case)) -> Files {
    let other = Old { file: String::new(), ..Old::new("other", 4).keyed("") };
    let mut case = Case { old: Old::new("odd", 4), other, more_files: Files::new(), index: |index| index };
    spoil(&mut case);
    case.files()
}

/// Checks all that every case has in common, with the `kind@line` of each repair that has to be reported.
#[track_caller]
fn import_into(sandbox: Sandbox, files: &Files, reported: &[&str]) -> Sandbox {
    sandbox.put_files(FOLDER, files);
    let before = sandbox.snapshot();
    let mut planned = sandbox.json("import --dry-run");
    assert!(sandbox.snapshot() == before, "the dry run changed something");
    let result = sandbox.json("import");
    assert_eq!(repairs(&result), reported);
    planned["stores"][0]["originals"] = json!(sandbox.originals(1));
    assert_eq!(planned["stores"], result["stores"]);
    sandbox.assert_put_away(files, 1);
    sandbox.assert_sound();
    assert_eq!(sandbox.reachable("id-control"), texts(ALL));
    assert_eq!(sandbox.json("import --verify")["imports"][0]["mismatches"], json!([]));
    sandbox
}

#[track_caller]
fn import(reported: &[&str], spoil: impl FnOnce(&mut Case)) -> Sandbox {
    import_into(Sandbox::new(json!({})), &spoilt(spoil), reported)
}

fn texts(numbers: &[usize]) -> Vec<String> {
    numbers.iter().copied().map(text).collect()
}

/// Cases whose result is an ordinary session with these messages.
macro_rules! gives_messages {
    ($($name:ident: $messages:expr, $reported:expr, $spoil:expr;)+) => {$(
        #[test]
        fn $name() {
            let sandbox = import(&$reported, $spoil);
            assert_eq!(sandbox.entry("explicit:odd")["sessionId"], "id-odd");
            assert_eq!(sandbox.active_keys(), ["explicit:control", "explicit:odd"]);
            let events = sandbox.parsed_events("id-odd");
            assert_eq!(sandbox.reachable("id-odd"), texts($messages));
            assert_eq!(events.len(), $messages.len() + usize::from(!events.is_empty()));
            if let Some(header) = events.first() {
                assert_eq!([&header["type"], &header["version"], &header["id"]], [&json!("session"), &json!(3), &json!("id-odd")]);
                assert_eq!(events[1]["id"], "e1");
            }
        }
    )+};
}

fn parsed(old: &Old) -> Vec<Value> {
    old.lines.iter().map(|line| serde_json::from_slice(line).unwrap()).collect()
}

const NONE: &[usize] = &[];

gives_messages! {
    transcript_bom: ALL, [], |case| case.old.lines.insert(0, "\u{feff}".into());
    crlf: ALL, [], |case| {
        case.old.lines = vec![replace(&case.old.lines.concat(), "\n", b"\r\n")];
        case.index = |index| replace(&index, "\n", b"\r\n");
    };
    no_final_newline: ALL, [], |case| _ = case.old.lines[4].pop();
    torn_last_line: &[1, 2, 3], ["unreadable-line@5"], |case| case.old.lines[4].truncate(60);
    torn_last_line_mid_character: &[1, 2, 3], ["unreadable-line@5"], |case| {
        let first_half = case.old.lines[4].iter().position(|byte| *byte == 0xc3).unwrap();
        case.old.lines[4].truncate(first_half + 1);
    };
    torn_middle_line: &[1, 3, 4], ["unreadable-line@3", "relinked@4"], |case| drop(case.old.lines[2].splice(60.., *b"\n"));
    nul_padding_tail: ALL, ["padding@6"], |case| case.old.lines.push(vec![0; 512]);
    nul_padding_middle: ALL, ["padding@4"], |case| case.old.lines.insert(3, vec![0; 512]);
    transcript_trailing_garbage: ALL, ["unreadable-line@6"], |case| case.old.lines.push("^C\n".into());
    transcript_empty: NONE, [], |case| case.old.lines.clear();
    transcript_no_header: ALL, ["header@1"], |case| drop(case.old.lines.remove(0));
    header_id_mismatch: ALL, ["header@1"], |case| case.old.lines[0] = line(&case.other.header);
    duplicate_line: ALL, ["repeated-line@4"], |case| case.old.lines.insert(3, case.old.lines[2].clone());
    duplicate_event_id: ALL, ["event-id@4"], |case| {
        case.old.lines[3] = line(&with(message(3, &text(3)), json!({"id": "e2"})));
        case.old.lines[4] = line(&with(message(4, &text(4)), json!({"parentId": "e2"})));
    };
    transcript_missing: NONE, ["transcript-missing@7"], |case| case.old.file.clear();
    transcript_missing_unnamed: NONE, ["transcript-missing@7"], |case| {
        case.old.file.clear();
        case.old.without("sessionFile");
    };
    moved_home: ALL, [], |case| case.old.entry["sessionFile"] = json!("/home/old/.openclaw/agents/main/sessions/id-odd.jsonl");
    moved_from_windows: ALL, [], |case| {
        case.old.file = "id-odd-topic-7.jsonl".into();
        case.old.entry["sessionFile"] = json!(r"C:\Users\old\.openclaw\agents\main\sessions\id-odd-topic-7.jsonl");
    };
    entry_without_session_id: ALL, ["session-id@7"], |case| case.old.without("sessionId");
    index_bom: ALL, ["index-syntax@1"], |case| case.index = |index| ["\u{feff}".into(), index].concat();
    index_trailing_garbage: ALL, ["index-syntax@13"], |case| case.index = |index| [index, "  }\n}\n".into()].concat();
    index_nul_padding: ALL, ["index-syntax@13"], |case| case.index = |index| [index, vec![0; 512]].concat();
    index_json5: ALL, ["index-syntax@1", "index-syntax@13"], |case| {
        case.index = |index| ["// edited by hand\n".into(), replace(&index, "  }\n}", b"  },\n}")].concat();
    };

    event_appended_to_a_torn_line: &[1, 3, 4], ["unreadable-line@3", "relinked@3"], |case| case.old.lines[2].truncate(190);
    two_events_on_one_line: ALL, [], |case| _ = case.old.lines[2].pop();
    torn_at_the_first_byte: &[1, 3, 4], ["unreadable-line@3", "relinked@4"], |case| case.old.lines[2] = "{\n".into();
    line_in_json5: ALL, ["line-syntax@3"], |case| case.old.lines[2] = replace(&case.old.lines[2], "}}", b",cost:NaN,}}");
    indented: ALL, [], |case| case.old.lines = parsed(&case.old).iter().map(|event| format!("{event:#}\n").into()).collect();
    indented_array: ALL, [], |case| case.old.lines = vec![format!("{:#}", json!(parsed(&case.old))).into()];
    array_on_one_line: ALL, [], |case| case.old.lines = vec![line(&json!(parsed(&case.old)))];
    header_twice: ALL, ["header@3"], |case| case.old.lines.insert(2, case.old.lines[0].clone());
    utf_16: ALL, ["index-syntax@1"], |case| {
        fn wide(bytes: Vec<u8>) -> Vec<u8> {
            format!("\u{feff}{}", str::from_utf8(&bytes).unwrap()).encode_utf16().flat_map(u16::to_le_bytes).collect()
        }
        (case.old.lines, case.index) = (vec![wide(case.old.lines.concat())], wide);
    };
    entry_in_json5: ALL, ["index-syntax@7"], |case| {
        case.index = |index| replace(&index, r#""sessionId": "id-odd""#, b"sessionId: 'id-odd'");
    };
    transcript_found_by_its_header: ALL, [], |case| case.old.file = "2026-06-15T10-00-00_id-odd.jsonl".into();
    key_with_space_and_capitals: ALL, ["key@7"], |case| case.old.key = " Agent:Main:Explicit:Odd ".into();
}

#[test]
fn invalid_utf8() {
    let sandbox = import(&["invalid-utf8@5"], |case| case.old.lines[4] = replace(&case.old.lines[4], "è", b"\xe8"));
    assert_eq!(sandbox.reachable("id-odd"), [texts(&[1, 2, 3]), vec!["message 4 caff\u{fffd}".into()]].concat());
}

#[test]
fn lone_surrogate() {
    let sandbox = import(&[], |case| {
        case.old.lines[1] = replace(&case.old.lines[1], "caffè", br"\ud83d");
        case.old.entry["label"] = json!("cut EMOJI");
        case.index = |index| replace(&index, "EMOJI", br"\ud83d");
    });
    assert!(sandbox.events(&json!("id-odd"))[1].contains(r"message 1 \ud83d"));
    let stored = sandbox.column("SELECT label || entry_json FROM session_nodes WHERE label IS NOT NULL");
    assert!(stored[0].starts_with("cut \u{fffd}{") && stored[0].contains(r#""label":"cut \ud83d""#), "{stored:?}");
}

#[test]
fn nul_escape_and_big_integer() {
    let event = with(message(1, "before\0after"), json!({"chatId": 1_234_567_890_123_456_789_u64}));
    let sandbox = import(&[], |case| case.old.lines[1] = line(&event));
    assert_eq!(sandbox.events(&json!("id-odd"))[1], event.to_string());
}

#[test]
fn big_line() {
    let event = replace(&line(&message(2, "BIG")), "BIG", "0123456789 abcdefgh ".repeat(1_000_000).as_bytes());
    let sandbox = import(&[], |case| case.old.lines[2].clone_from(&event));
    assert!(sandbox.events(&json!("id-odd"))[2].as_bytes() == event.trim_ascii());
}

#[test]
fn version_1() {
    let sandbox = import(&["old-version@1"], |case| {
        let mut events: Vec<_> = ALL.iter().map(|&number| message(number, &text(number))).collect();
        events[1]["message"]["content"] = json!(text(2));
        events[2]["message"]["role"] = json!("hookMessage");
        events.push(json!({"type": "compaction", "timestamp": iso(T0), "summary": "so far", "firstKeptEntryIndex": 3}));
        case.old.header.as_object_mut().unwrap().remove("version");
        events
            .iter_mut()
            .for_each(|event| event.as_object_mut().unwrap().retain(|field, _| field != "id" && field != "parentId"));
        case.old.lines = [&case.old.header].into_iter().chain(&events).map(line).collect();
    });
    let events = sandbox.parsed_events("id-odd");
    assert_eq!(sandbox.reachable("id-odd"), texts(ALL));
    assert_eq!((&events[0]["version"], events[1].get("parentId")), (&json!(3), Some(&Value::Null)));
    assert_eq!([&events[3]["message"]["role"], &events[3]["message"]["customType"]], ["custom", "hook"]);
    assert_eq!((&events[5]["firstKeptEntryId"], events[5].get("firstKeptEntryIndex")), (&events[3]["id"], None));
}

#[test]
fn version_2() {
    let sandbox = import(&["old-version@1"], |case| {
        case.old.lines[0] = line(&with(case.old.header.clone(), json!({"version": 2})));
        case.old.lines[3] = replace(&case.old.lines[3], "user", b"hookMessage");
    });
    let events = sandbox.parsed_events("id-odd");
    assert_eq!(events[0]["version"], 3);
    assert_eq!(
        [&events[3]["id"], &events[3]["message"]["role"], &events[3]["message"]["customType"]],
        ["e3", "custom", "hook"]
    );
}

#[track_caller]
fn assert_times(reported: usize, given: Value, expected: [i64; 3]) {
    let sandbox = import(&vec!["time@7"; reported], |case| {
        case.old.without("updatedAt");
        case.old.entry = with(case.old.entry.clone(), given);
    });
    let entry = sandbox.entry("explicit:odd");
    assert_eq!(
        ["updatedAt", "sessionStartedAt", "lastInteractionAt"].map(|field| entry[field].as_i64()),
        expected.map(Some)
    );
}

const LATER: i64 = T0 + 9000;

#[test]
fn timestamps_iso_strings() {
    let at = iso(LATER);
    assert_times(3, json!({"updatedAt": at, "sessionStartedAt": at, "lastInteractionAt": at}), [LATER; 3]);
}

#[test]
fn timestamps_digit_strings() {
    assert_times(2, json!({"updatedAt": LATER.to_string(), "sessionStartedAt": LATER.to_string()}), [LATER; 3]);
}

#[test]
fn timestamps_seconds() {
    assert_times(2, json!({"updatedAt": LATER / 1000, "sessionStartedAt": LATER / 1000}), [LATER; 3]);
}

#[test]
fn timestamps_fractional() {
    assert_times(1, json!({"updatedAt": LATER as f64 + 0.5}), [LATER, T0, T0]);
}

#[test]
fn timestamps_absent() {
    assert_times(1, json!({}), [T0 + 4000, T0, T0]);
}

#[test]
fn a_pending_reset_keeps_its_zero() {
    assert_times(0, json!({"updatedAt": 0}), [0, T0, T0]);
}

#[test]
fn copied_home() {
    let sandbox = Sandbox::new(json!({}));
    let shorter = Old::new("odd", 1).lines.concat();
    let elsewhere = sandbox.write(&format!("../old/.openclaw/{FOLDER}/id-odd.jsonl"), &shorter).canonicalize().unwrap();
    let sandbox = import_into(sandbox, &spoilt(|case| case.old.entry["sessionFile"] = json!(elsewhere)), &[]);
    assert_eq!(sandbox.reachable("id-odd"), texts(ALL));
    assert_eq!(std::fs::read(elsewhere).unwrap(), shorter);
}

#[test]
fn shared_session_id() {
    let sandbox =
        import(&[], |case| case.other = Old { file: String::new(), ..case.old.clone().keyed("agent:main:hook:last") });
    assert_eq!(
        sandbox.column("SELECT session_key FROM session_windows WHERE session_id = 'id-odd'"),
        ["agent:main:hook:last"]
    );
    sandbox.configure_worker(json!({"retention": {"rules": [{"kind": "hook", "olderThan": "1h"}]}}));
    sandbox.ok("cleanup");
    assert_eq!(sandbox.active_keys(), ["explicit:control", "explicit:odd"]);
    assert_eq!(sandbox.reachable("id-odd"), texts(ALL));
}

#[test]
fn keys_differ_by_case() {
    for (other_is_newer, current, reported) in
        [(false, "id-odd", ["key@12", "superseded@12"]), (true, "id-other", ["superseded@7", "key@12"])]
    {
        let sandbox = import(&reported, |case| {
            case.add_other("agent:main:explicit:Odd");
            case.other.entry["updatedAt"] = json!(T0 + 4000 + i64::from(other_is_newer));
        });
        assert_eq!(sandbox.active_keys(), ["explicit:control", "explicit:odd"]);
        assert_eq!(sandbox.entry("explicit:odd")["sessionId"], current);
        let windows = "SELECT session_id FROM session_windows WHERE session_key = 'agent:main:explicit:odd' ORDER BY 1";
        assert_eq!(sandbox.column(windows), ["id-odd", "id-other"]);
        assert_eq!([sandbox.reachable("id-odd"), sandbox.reachable("id-other")], [texts(ALL), texts(ALL)]);
    }
}

#[test]
fn old_keys() {
    let sandbox = import(&["key@7", "key@12"], |case| {
        case.old.key = "main".into();
        case.add_other("group:120363000000000000@g.us");
        case.other.entry["spawnedBy"] = json!("Main");
    });
    let group = "whatsapp:group:120363000000000000@g.us";
    assert_eq!(sandbox.active_keys(), ["explicit:control", "main", group]);
    assert_eq!(sandbox.entry(group)["spawnedBy"], "agent:main:main");
}

#[test]
fn old_fields() {
    let sandbox = import(&[], |case| {
        case.old = case.old.clone().with(json!({
            "provider": "slack", "lastProvider": "slack", "lastTo": "channel:C1", "room": "#ops",
            "memoryFlushCompactionCount": 2, "futureField": {"x": 1},
            "skillsSnapshot": {"prompt": "p", "skills": [], "resolvedSkills": [{"name": "a"}]},
        }));
    });
    let expected = json!({
        "sessionId": "id-odd", "updatedAt": T0 + 4000, "sessionStartedAt": T0, "lastInteractionAt": T0,
        "groupChannel": "#ops", "memoryFlush": {"kind": "succeeded", "compactionCount": 2}, "futureField": {"x": 1},
        "skillsSnapshot": {"prompt": "p", "skills": []},
        "delivery": {
            "kind": "external",
            "route": {"channel": "slack", "target": {"to": "channel:C1"}},
            "context": {"channel": "slack", "to": "channel:C1"},
            "origin": {"provider": "slack", "to": "channel:C1"},
        },
    });
    assert_eq!(sandbox.entry("explicit:odd"), expected);
}

#[test]
fn unsafe_session_id() {
    let sandbox = import(&["entry-skipped@7"], |case| {
        case.old.entry = json!({"sessionId": "my notes", "updatedAt": T0});
        case.old.file.clear();
    });
    assert_eq!(sandbox.entries().len(), 1);
}

#[test]
fn sidecars_and_orphan() {
    // An invalid entry elsewhere must not keep the orphan from being recovered.
    let sandbox = import(&["unlisted@1", "entry-skipped@12"], |case| {
        case.add_other("agent:main:cron:broken");
        case.other.entry = json!(7);
        case.more_files = Files::from([
            ("id-odd.trajectory.jsonl".into(), line(&json!({"traceSchema": "openclaw-trajectory"}))),
            ("id-odd.trajectory-path.json".into(), line(&json!({"sessionId": "id-odd"}))),
            ("id-odd.checkpoint.52c3d79e-bdd8-59f6-a783-23c09ae02cdc.jsonl".into(), case.old.lines[..3].concat()),
            ("id-a.jsonl.reset.2026-06-10T04-00-00.000Z".into(), Old::new("a", 4).lines.concat()),
            ("id-b.jsonl.deleted.2026-06-10T04-00-00.000Z".into(), Old::new("b", 4).lines.concat()),
        ]);
    });
    assert_eq!(sandbox.entries().len(), 3);
    assert!(sandbox.entry("recovered:id-other")["archivedAt"].is_i64());
    assert_eq!(sandbox.reachable("id-other"), texts(ALL));
}

#[test]
fn index_empty_object() {
    let sandbox = import(&["unlisted@1", "unlisted@1"], |case| case.index = |_| "{}\n".into());
    assert_eq!(
        Vec::from_iter(sandbox.entries().into_keys()),
        ["agent:main:recovered:id-control", "agent:main:recovered:id-odd"]
    );
    assert_eq!((sandbox.active_keys().len(), sandbox.reachable("id-odd")), (0, texts(ALL)));
}

#[test]
fn index_zero_bytes() {
    let (sandbox, files) = (Sandbox::new(json!({})), spoilt(|case| case.index = |_| Vec::new()));
    sandbox.put_files(FOLDER, &files);
    sandbox.run("import").exits(1).says("sessions.json:1: it is empty").says("import --recover").says("will not start");
    sandbox.run("--run-once --job legacy-import").exits(1).says("import --recover");
    assert!(files_in(&sandbox.state.join(FOLDER)) == files && !sandbox.store("main").database.exists());

    assert_eq!(sandbox.json("import --recover")["stores"][0]["recovered"], 2);
    assert_eq!(sandbox.reachable("id-odd"), texts(ALL));
    sandbox.assert_put_away(&files, 1);
    sandbox.ok("import --verify");
}

#[test]
fn a_torn_index_is_refused_and_then_recovered_as_far_as_it_goes() {
    let sandbox = Sandbox::new(json!({}));
    sandbox.put_files(FOLDER, &spoilt(|case| case.index = |index| index[..index.len() - 30].to_vec()));
    sandbox.run("import").exits(1).says("it ends inside the entry that begins on line 7");
    assert_eq!(repairs(&sandbox.json("import --recover")), ["unlisted@1", "index-lost@10"]);
    assert_eq!(sandbox.active_keys(), ["explicit:control"]);
    assert_eq!(sandbox.entry("recovered:id-odd")["sessionId"], "id-odd");
}

#[test]
fn an_entry_with_a_syntax_error_costs_no_other() {
    let sandbox = import(&["unlisted@1", "entry-skipped@7"], |case| {
        case.add_other("agent:main:explicit:other");
        case.index = |index| replace(&index, r#""id-odd","#, br#""id-odd,"#);
    });
    assert_eq!(sandbox.active_keys(), ["explicit:control", "explicit:other"]);
    assert_eq!(sandbox.reachable("id-odd"), texts(ALL));
}
