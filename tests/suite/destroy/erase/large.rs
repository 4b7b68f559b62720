//! Erasures that take several steps, and spool files that are read in several parts.

use sessionwarden::internals::base::text::Words;

use super::*;

/// Over 600 KiB, and mostly numbers, within which a part can end. Every third is theirs.
fn backlog() -> Vec<Value> {
    let message = |number: usize| {
        let (peer, text) = if number.is_multiple_of(3) { (ID, MARKER) } else { ("2", "bystander") };
        with(dm(peer, &number.to_string(), text), json!({"readings": vec![-1.5e-30; 200 + number % 7]}))
    };
    (0..360).map(message).collect()
}

fn in_lines(messages: &[Value]) -> String {
    messages.iter().map(|message| format!("{message}\r\n")).collect()
}

fn in_utf16(text: &str) -> Vec<u8> {
    format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect()
}

fn with_their_session() -> Sandbox {
    let sandbox = Sandbox::new(json!({}));
    sandbox.seed([(dm_key(ID), json!({}))]);
    sandbox
}

#[test]
fn a_long_spool_file_loses_only_their_messages_in_each_format() {
    let messages = backlog();
    let formats = [
        ("lines.jsonl", in_lines(&messages)),
        ("marked.jsonl", format!("\u{feff}{}", in_lines(&messages))),
        ("with-log.jsonl", format!("{}[INFO] done\n", in_lines(&messages))),
        ("array.json", json!(messages).to_string()),
        ("arrays.json", format!("[] {:#}{}", json!(messages[..200]), json!(messages[200..]))),
        ("indented.json", messages.iter().map(|message| format!("{message:#}")).collect()),
    ];
    for (name, text) in formats {
        let sandbox = with_their_session();
        let path = sandbox.spool_file(name, &text);
        sandbox.ok("erase telegram:direct:770011 --yes").says("120 spooled messages");
        assert_eq!(holders(&sandbox), [] as [PathBuf; 0], "{name}");
        assert_eq!(path.metadata().unwrap().len(), text.len() as u64, "{name}");
        sandbox.run("--run-once --job spool-ingest").says("240 delivered");
        assert_eq!(sandbox.set_aside_reasons().len(), usize::from(name == "with-log.jsonl"), "{name}");
    }
}

#[test]
fn a_long_spool_file_that_cannot_be_changed_is_named_if_it_may_be_theirs() {
    let sandbox = with_their_session();
    let (theirs, others): (Vec<_>, Vec<_>) = backlog().into_iter().partition(|message| message["text"] == MARKER);
    let theirs_last = [others.as_slice(), &theirs[..1]].concat();
    let cut = |messages: &[Value]| json!(messages).to_string().trim_end_matches(']').as_bytes().to_vec();
    let staying = [
        ("cut.json", cut(&theirs_last), true),
        ("others-cut.json", cut(&others), false),
        ("shared.jsonl", in_utf16(&in_lines(&theirs_last)), true),
        ("others.jsonl", in_utf16(&in_lines(&others)), false),
    ];
    let staying = staying.map(|(name, bytes, is_named)| (sandbox.spool_file(name, &bytes), bytes, is_named));
    let only_theirs = sandbox.spool_file("theirs.jsonl", in_utf16(&in_lines(&theirs)));
    let remains = sandbox.json(ERASE)["remains"].to_string();
    for (path, bytes, is_named) in staying {
        assert!(std::fs::read(&path).unwrap() == bytes, "{path:?}");
        assert_eq!(remains.contains(path.to_str().unwrap()), is_named, "{path:?}");
    }
    assert!(!only_theirs.exists());
}

#[test]
fn a_line_that_is_too_long_or_garbled_hides_no_other() {
    let sandbox = with_their_session();
    let line = |peer, text| format!("{}\n", dm(peer, "a", text)).into_bytes();
    let garbled = line(ID, "zanzibar #").into_iter().map(|byte| if byte == b'#' { 0xff } else { byte }).collect();
    let bytes = [vec![b'x'; 33 << 20], vec![b'\n'], garbled, line("2", "bystander"), line(ID, MARKER)].concat();
    let path = sandbox.spool_file("long.jsonl", bytes);
    sandbox.ok("erase telegram:direct:770011 --yes").says("2 spooled messages").says("look into it yourself");
    let end = String::from_utf8(std::fs::read(path).unwrap().split_off(33 << 20)).unwrap();
    assert!(end.contains("bystander") && !end.contains(MARKER), "{end}");
}

#[test]
fn a_rules_erasure_of_many_goes_in_steps_and_is_finished_after_a_kill() {
    let sandbox = Sandbox::new(json!({"reset": {"mode": "none"}, "maintenance": {"maxEntries": 5000}}));
    let many: Vec<_> = (0..600).map(|number| dm(&format!("{ID}{number}"), "a", MARKER)).collect();
    sandbox.ingest(&many).exits(0);
    sandbox.advance(10 * DAY);
    sandbox.ingest(&[dm("2", "a", "bystander")]).exits(0);
    sandbox
        .configure_worker(json!({"retention": {"rules": [{"kind": "direct", "olderThan": "9d", "action": "erase"}]}}));
    sandbox.ok("--run-once --job retention");
    sandbox.advance(DAY);
    sandbox.crash("--run-once --job retention", "erase-amid-journal");
    sandbox.ok("--run-once --job reclaim").says("600 erased");
    assert_eq!(holders(&sandbox), [] as [PathBuf; 0]);
    assert_eq!(sandbox.column("SELECT peer_id FROM conversations"), ["2"]);
    assert_eq!(sandbox.texts(&dm_key("2")), ["bystander"]);
}

#[test]
fn several_keys_take_their_addresses_along_and_each_fork_is_named_once() {
    let sandbox = Sandbox::new(json!({}));
    let on_matrix = |peer: &str| with(dm(peer, "a", "hello"), json!({"channel": "matrix"}));
    sandbox.ingest(&[on_matrix("@Ada:example.org"), on_matrix("@ada:example.org.uk"), dm(ID, "a", MARKER)]).exits(0);
    let (ada, other) = ("agent:main:matrix:direct:@ada:example.org", dm_key(ID));
    sandbox.seed([("hook:fork", json!({"parentSessionKey": ada, "forkSource": {"sessionKey": other}}))]);
    // A deletion takes the links, so that only the key tells whose an address is.
    sandbox.ok(&format!("delete {ada}"));
    let erased = sandbox.json(&format!("erase {ada} {other} --yes"));
    assert_eq!(
        Vec::from_iter(erased["left"].as_array().unwrap().iter().map(|it| &it["key"])),
        ["agent:main:hook:fork"]
    );
    assert_eq!(sandbox.column("SELECT peer_id FROM conversations"), ["@ada:example.org.uk"]);
}

#[test]
fn a_word_goes_only_where_it_stands_whole_and_the_longest_wins() {
    let words = Words::from_iter(["42", "hook:a", "hook:a:b", "é", ""]);
    assert_eq!(
        words.taken_out_of("42 420 é42 hook:ab hook:a:b hook:a:c (é)"),
        "[erased] 420 é42 hook:ab [erased] [erased]:c ([erased])"
    );
    assert!(!words.are_in("142 éé"));
}
