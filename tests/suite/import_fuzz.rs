//! Seeded properties of transcript repair and of the index reader, on files damaged at random.

use std::collections::HashSet;

use proptest::prelude::*;
use proptest::sample::{Index, select};
use serde_json::{Value, json};
use sessionwarden::internals::legacy::{self, Findings, Transcript};

use crate::legacy_files::*;
use crate::properties::seeded;
use crate::sandbox::*;

/// A place, how many bytes to remove there, and what to put in.
type Edit = (Index, usize, Vec<u8>);

fn edits(most: usize) -> impl Strategy<Value = Vec<Edit>> {
    let tokens = [
        "", "\"", "{", "}", "[", "]", ",", ":", "\\", "\n", "\r", "\0\0", "{\"", "/*", "//", "'", "\\ud83d", "1e999",
        "null", "e1",
    ];
    let inserted = prop_oneof![select(tokens.to_vec()).prop_map(Vec::from), prop::collection::vec(any::<u8>(), 0..3)];
    prop::collection::vec((any::<Index>(), select(vec![0, 0, 1, 2, 30, 400]), inserted), 1..=most)
}

fn edited(mut bytes: Vec<u8>, edits: &[Edit]) -> Vec<u8> {
    for (place, removed, inserted) in edits {
        let start = place.index(bytes.len() + 1);
        bytes.splice(start..(start + removed).min(bytes.len()), inserted.iter().copied());
    }
    bytes
}

/// Each event's id and JSON, and the findings.
fn repaired(bytes: &[u8]) -> (Vec<(String, String)>, Findings) {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, bytes).unwrap();
    let (mut events, mut findings) = (Vec::new(), Findings::default());
    let mut transcript = Transcript::open(file.path(), &SessionId::new("id-a"), instant(T0)).unwrap();
    // It pauses after every event, as it may in an import.
    let mut read_one = || {
        transcript.read(&mut findings, |event| {
            events.push((event.head.id.as_deref().unwrap().to_owned(), event.json.to_owned()));
            Ok(false)
        })
    };
    while !read_one().unwrap() {}
    (events, findings)
}

fn odd_event() -> impl Strategy<Value = Value> {
    let value = || {
        select(vec![json!(null), json!(""), json!("e1"), json!(" e2 "), json!("id-a"), json!(1), json!([]), json!({})])
    };
    let kind = select(vec![json!("message"), json!("session"), json!("compaction"), json!("leaf"), json!(3)]);
    let role = select(vec!["user", "assistant", "toolResult", "hookMessage"]);
    (kind, role, prop::collection::vec(prop::option::of(value()), 8)).prop_map(|(kind, role, values)| {
        let mut event = json!({"type": kind, "message": {"role": role}});
        let fields = [
            "id",
            "parentId",
            "timestamp",
            "firstKeptEntryIndex",
            "content",
            "idempotencyKey",
            "MediaPaths",
            "version",
        ];
        for (position, (field, value)) in fields.into_iter().zip(values).enumerate() {
            let holder = if (4..7).contains(&position) { &mut event["message"] } else { &mut event };
            holder.as_object_mut().unwrap().extend(value.map(|value| (field.to_owned(), value)));
        }
        event
    })
}

/// One header first, ids that are unique, valid JSON on one line each, and nothing more to repair.
fn check_stream(events: &[(String, String)]) -> Result<(), TestCaseError> {
    let ids: HashSet<_> = events.iter().map(|(id, _)| id).filter(|id| !id.is_empty()).collect();
    prop_assert_eq!(ids.len(), events.len());
    prop_assert!(events.first().is_none_or(|(id, _)| id == "id-a"));
    for (_, json) in events {
        prop_assert!(serde_json::from_str::<&serde_json::value::RawValue>(json).is_ok() && !json.contains('\n'));
    }
    let (again, findings) = repaired(events.iter().map(|(_, json)| format!("{json}\n")).collect::<String>().as_bytes());
    prop_assert_eq!(&again, events);
    prop_assert_eq!(findings.first(), None);
    Ok(())
}

proptest! {
    #![proptest_config(seeded(600))]

    #[test]
    fn damage_to_a_transcript_costs_only_the_lines_that_it_touches(edits in edits(4)) {
        let old = Old::new("a", 8);
        let damaged = edited(old.lines.concat(), &edits);
        prop_assume!(!damaged.starts_with(b"\xff\xfe") && !damaged.starts_with(b"\xfe\xff"));
        let (events, findings) = repaired(&damaged);
        check_stream(&events)?;
        let is_kept = |number| events.iter().any(|(_, json)| json.contains(&text(number)));
        for (number, line) in old.lines.iter().enumerate().skip(1) {
            let is_intact = damaged.windows(line.len()).any(|window| window == line);
            prop_assert!(!is_intact || is_kept(number), "message {} was lost", number);
            let is_there = String::from_utf8_lossy(&damaged).contains(&text(number));
            prop_assert!(!is_there || is_kept(number) || !findings.is_empty(), "message {} was lost in silence", number);
        }
    }

    #[test]
    fn events_of_any_shape_become_a_valid_transcript(odd in prop::collection::vec(odd_event(), 1..8)) {
        let (events, findings) = repaired(&odd.iter().flat_map(line).collect::<Vec<_>>());
        check_stream(&events)?;
        let repeats = findings.iter().filter(|finding| finding.flaw == legacy::Flaw::RepeatedLine);
        let left_out: u64 = repeats.map(|finding| finding.last_line - finding.line + 1).sum();
        prop_assert_eq!(events.len() - 1 + left_out as usize, odd.iter().filter(|event| event["type"] != "session").count());
    }

    #[test]
    fn a_damaged_index_is_refused_or_gives_the_entries_before_the_damage(edits in edits(3)) {
        let sandbox = Sandbox::new(json!({}));
        let route = json!({"origin": {"provider": "slack", "label": "a \"b\" {c} // d"}, "lastTo": "user:1"});
        let sessions: Vec<_> = (0..4).map(|number| Old::new(&format!("n{number}"), 0).with(route.clone())).collect();
        let clean = files_of(&sessions).remove("sessions.json").unwrap();
        let damaged = edited(clean.clone(), &edits);
        sandbox.write(&format!("{FOLDER}/sessions.json"), &damaged);
        let intact = String::from_utf8_lossy(&clean[..clean.iter().zip(&damaged).take_while(|(a, b)| a == b).count()]).matches("\n  }").count();
        match legacy::read_sessions(&sandbox.store("main")) {
            Err(error) => {
                prop_assert!(error.to_string().contains("sessions.json:"), "{}", error);
                prop_assert!(!serde_json::from_slice::<Value>(&damaged).is_ok_and(|index| index.is_object()));
            }
            Ok(read) => {
                let keys: HashSet<_> = read.iter().map(|(session, _)| session.key.as_str()).collect();
                prop_assert!(sessions[..intact].iter().all(|old| keys.contains(old.key.as_str())));
                for (session, entry) in &read {
                    prop_assert_eq!(&session.key, &sessionwarden::model::key::canonical("main", &session.key));
                    prop_assert!(entry.time("updatedAt").is_some() && entry.raw("delivery").is_some());
                }
            }
        }
    }
}
