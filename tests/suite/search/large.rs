//! A store so large that its first keys are searched before the rest is scanned.

use serde_json::json;

use super::{found, search, transcript_file};
use crate::sandbox::*;

/// `hook:z` has 5,000 messages, so the first 20 events are searched by themselves. They end among the `hook:c` keys.
fn large_store() -> Sandbox {
    let sandbox = Sandbox::new(json!({}));
    let keys = ["a", "b", "c1", "c2", "c3", "c4", "c5", "c6", "c7", "c8", "c9", "d"].map(|name| format!("hook:{name}"));
    sandbox.seed_agent("main", 5000, [("hook:z", json!({}))]);
    sandbox.seed(keys.iter().map(|key| (key, json!({}))));
    sandbox
}

#[test]
fn each_match_comes_once_and_in_the_order_of_the_keys() {
    let sandbox = large_store();
    sandbox.ok("delete hook:b");
    sandbox.ok("delete hook:d");
    transcript_file(&sandbox, "stray", &[r#"{"role":"assistant","content":"a stray says 0"}"#]);
    let ran = search(&sandbox, &["says 0"]).exits(0);
    let places: Vec<_> = found(&ran).iter().map(|line| line.split(' ').take(2).collect::<Vec<_>>().join(" ")).collect();
    let mut expected = vec!["hook:a current".to_owned(), "hook:b archive".into()];
    expected.extend((1..=9).map(|number| format!("hook:c{number} current")));
    expected.extend(["hook:d archive", "hook:z current", "- earlier"].map(String::from));
    assert_eq!(places, expected);
    assert_eq!(found(&search(&sandbox, &["says 0", "--key", "*:b"])).len(), 1);
}

#[test]
fn the_first_matches_need_no_scan_of_the_rest() {
    let sandbox = large_store();
    // A scan would be stopped by this transcript's id, which is no text.
    let unreadable = "PRAGMA foreign_keys = OFF; INSERT INTO transcript_events VALUES (x'ff', 0, 0, 'says')";
    sandbox.db().execute_batch(unreadable).unwrap();
    let first = search(&sandbox, &["says", "--limit", "3"]).exits(0);
    assert_eq!((found(&first).len(), &first.json()["hasMore"]), (3, &json!(true)));
    let all = sandbox.run("search says");
    assert!(all.code != Some(0) && all.out.contains("hook:a says 0"), "{}", all.err);
}

#[test]
fn a_compressed_message_is_found_and_a_compressed_tool_output_is_not_unpacked() {
    let sandbox = large_store();
    let db = sandbox.db();
    db.execute_batch("ALTER TABLE transcript_events ADD event_zstd; ALTER TABLE transcript_events ADD navigation_json")
        .unwrap();
    let pack = |key: &str, role: &str, frame: fn(&str) -> Vec<u8>| {
        let sql = "UPDATE transcript_events SET event_json = NULL, event_zstd = ?2, navigation_json = ?3 WHERE event_json = ?1";
        let event = &sandbox.events(&sandbox.entry(key)["sessionId"])[1];
        let outline = json!({"navigation": {"message": {"role": role}}}).to_string();
        assert_eq!(db.execute(sql, (event, frame(event), outline)), Ok(1));
    };
    pack("hook:d", "user", |event| zstd::encode_all(event.as_bytes(), 0).unwrap());
    pack("hook:c9", "toolResult", |_| b"no frame".to_vec());
    assert_eq!(found(&search(&sandbox, &["hook:d says 0"]).exits(0)).len(), 1);
    pack("hook:c8", "user", |_| b"no frame".to_vec());
    search(&sandbox, &["hook:d says 0"]).exits(3).says("cannot be read");
}
