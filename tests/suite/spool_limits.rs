//! The spool under producers and input that push its limits.

use std::fs::{self, File};
use std::io::Write;
use std::path::PathBuf;

use serde_json::{Value, json};

use crate::sandbox::*;

impl Sandbox {
    fn spool_folder(&self, name: &str) -> PathBuf {
        self.state.join("sessionwarden/spool").join(name)
    }

    fn files_in_spool(&self, folder: &str) -> Vec<PathBuf> {
        fs::read_dir(self.spool_folder(folder)).unwrap().map(|entry| entry.unwrap().path()).collect()
    }

    /// A child that another test is starting may hold one of our descriptors for a moment.
    fn drain_spool(&self) {
        wait_until("the spool is empty", || {
            self.ok(INGEST);
            self.waiting_files() + self.files_in_spool("taken").len() == 0
        });
    }
}

/// With no id, so that only its place keeps it from being delivered twice.
fn line(text: &str) -> String {
    format!("{}\n", json!({"kind": "hook", "hookId": "h", "text": text}))
}

fn notice(text: &str) -> Value {
    json!({"kind": "system", "sessionKey": dm_key("1"), "text": text})
}

#[test]
fn producers_that_append_in_a_loop_lose_and_repeat_nothing() {
    let sandbox = Sandbox::new(json!({}));
    let daemon = sandbox.daemon();
    let log = sandbox.spool_folder("new/log.jsonl");
    let texts = |producer: &'static str| (0..400).map(move |number| format!("{producer}{number}"));
    std::thread::scope(|threads| {
        for producer in ["a", "b"] {
            let log = &log;
            threads.spawn(move || {
                for (turn, text) in (0..).zip(texts(producer)) {
                    let mut file = File::options().create(true).append(true).open(log).unwrap();
                    file.write_all(line(&text).as_bytes()).unwrap();
                    drop(file);
                    std::thread::sleep(std::time::Duration::from_micros(turn % 9 * 700));
                }
            });
        }
    });
    assert_eq!(daemon.stop(), Some(0));
    sandbox.drain_spool();
    let (mut stored, mut sent) = (sandbox.texts("hook:h"), texts("a").chain(texts("b")).collect::<Vec<_>>());
    stored.sort();
    sent.sort();
    assert_eq!(stored, sent);
}

#[test]
fn what_is_written_to_a_file_on_its_way_out_is_delivered_in_order() {
    let sandbox = Sandbox::new(json!({}));
    sandbox.spool_file("log.jsonl", line("1"));
    sandbox.crash(INGEST, "after-file-removal");
    // The producer found the file just before it moved, and holds it open.
    let mut held = File::options().append(true).open(&sandbox.files_in_spool("taken")[0]).unwrap();
    sandbox.ok(INGEST).says("still being written");
    sandbox.spool_file("log.jsonl", line("3"));
    held.write_all(line("2").as_bytes()).unwrap();
    sandbox.ok(INGEST);
    held.write_all(line("4").as_bytes()).unwrap();
    drop(held);
    sandbox.drain_spool();
    assert_eq!(sandbox.texts("hook:h"), ["1", "2", "3", "4"]);
}

#[test]
fn a_file_rewritten_or_replaced_on_its_way_out_is_read_again() {
    let sandbox = Sandbox::new(json!({}));
    sandbox.spool_file("m.json", line("1"));
    sandbox.crash(INGEST, "after-file-removal");
    let path = sandbox.files_in_spool("taken").remove(0);
    // The same length, within one tick of the file clock.
    let written_at = path.metadata().unwrap().modified().unwrap();
    fs::write(&path, line("2")).unwrap();
    File::open(&path).unwrap().set_modified(written_at).unwrap();
    wait_until("it is read again", || {
        Ran::of(sandbox.command(INGEST).env("SESSIONWARDEN_TEST_CRASH", "after-file-removal")).code.is_none()
    });
    fs::rename(sandbox.write("draft", line("2")), &sandbox.files_in_spool("taken")[0]).unwrap();
    sandbox.drain_spool();
    assert_eq!(sandbox.texts("hook:h"), ["1", "2", "2"]);
}

#[test]
fn a_flood_of_bad_lines_keeps_to_the_budget_and_lets_good_messages_by() {
    let sandbox = Sandbox::new(json!({}));
    let bad: String = (0..12_000).map(|number| format!("[INFO] log line {number}\n")).collect();
    sandbox.spool_file("1.jsonl", format!("{bad}{}", line("at its end")));
    sandbox.spool_file("2.jsonl", format!("{}{{torn\n", line("behind it")));
    sandbox.configure_job("spool-ingest", "{budget: '1ms'}");
    sandbox.run(INGEST).exits(3).says("5001 set aside").says("time budget");
    assert_eq!(sandbox.texts("hook:h"), ["behind it"]);
    sandbox.run(INGEST).exits(3).says("5000 set aside");
    sandbox.run(INGEST).exits(3).says("2000 set aside");
    assert_eq!(sandbox.texts("hook:h"), ["behind it", "at its end"]);

    let failed = sandbox.json("spool list")["failed"].as_array().unwrap().clone();
    assert_eq!((failed.len(), sandbox.history("set-aside").len(), sandbox.waiting_files()), (4, 4, 0));
    assert!(failed[0]["reason"].as_str().unwrap().starts_with("1.jsonl:1 to 1.jsonl:5000: "), "{}", failed[0]);
    let content =
        |item: &Value| fs::read_to_string(sandbox.spool_folder("failed").join(item["name"].as_str().unwrap()));
    let kept: String = [0, 2, 3].map(|index| content(&failed[index]).unwrap().trim_start().to_owned()).concat();
    assert!(kept == bad);
}

#[test]
fn sigterm_ends_a_flood_of_bad_lines() {
    let sandbox = Sandbox::new(json!({}));
    sandbox.spool_file("flood.jsonl", "x\n".repeat(5_000_000));
    let daemon = sandbox.start("");
    daemon.wait_for_log("set aside");
    assert_eq!(daemon.stop(), Some(0));
    assert_eq!(sandbox.waiting_files(), 1);
}

#[test]
fn a_file_with_a_byte_order_mark_goes_on_where_it_was_left() {
    let sandbox = Sandbox::new(json!({}));
    let text = format!("\u{feff}{}{}{}", "é\r\n".repeat(4999), line("a"), line("b"));
    sandbox.spool_file("1.jsonl", text.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>());
    sandbox.configure_job("spool-ingest", "{budget: '1ms'}");
    sandbox.run(INGEST).exits(3).says("1 delivered");
    assert!(!sandbox.ok(INGEST).says("1 delivered").out.contains("duplicate"));
    assert_eq!(sandbox.texts("hook:h"), ["a", "b"]);
}

#[test]
fn messages_that_share_a_file_in_failed_are_retried_in_order_like_single_ones() {
    let sandbox = Sandbox::with_config(json!({"agents": {"list": [{"id": "work"}]}}));
    let texts: Vec<String> = (0..60).map(|number| number.to_string()).collect();
    let to_main = |text: &String| json!({"kind": "hook", "hookId": "h", "agentId": "main", "text": text});
    sandbox.spool_file("0.json", format!("{:#}", json!(texts[..30].iter().map(to_main).collect::<Vec<_>>())));
    for (number, text) in (1..).zip(&texts[30..]) {
        sandbox.spool_file(&format!("{number}.json"), to_main(text).to_string());
    }
    sandbox.crash(INGEST, "after-set-aside");
    sandbox.run(INGEST).exits(3).says("60 set aside");
    assert_eq!(sandbox.set_aside_reasons().len(), 2);
    sandbox.write(
        "sessionwarden/spool/failed/old.000001.0123456789abcdef.json",
        line("single").replace('{', "{\"agentId\":\"main\","),
    );
    sandbox.write("sessionwarden/spool/failed/old.000001.0123456789abcdef.json.reason", "old.jsonl:1: why\n");
    assert_eq!(sandbox.set_aside_reasons()[2], "old.jsonl:1: why");

    sandbox.write("openclaw.json", "{}");
    sandbox.ok("spool retry --all");
    sandbox.ok(INGEST);
    assert_eq!(sandbox.texts("hook:h"), [texts, vec!["single".into()]].concat());
    assert!(sandbox.files_in_spool("failed").is_empty());
}

#[test]
fn a_session_keeps_its_latest_twenty_notices_and_the_history_counts_the_rest() {
    let sandbox = Sandbox::new(json!({}));
    let notices =
        |numbers: std::ops::Range<u32>| numbers.map(|number| notice(&format!("n{number}"))).collect::<Vec<_>>();
    sandbox.ingest(&notices(0..15)).exits(0);
    sandbox.ingest(&[notices(15..23), vec![notice(" n22 "); 50]].concat()).exits(0);
    sandbox.ingest(&[notice(&"x\n".repeat(2000)), dm("1", "a", "hello")]).exits(3).says("32.0 KiB for a system event");
    let shown: Vec<_> = (3..23).map(|number| format!("System: [2026-06-15T12:00:00.000Z] n{number}")).collect();
    assert_eq!(sandbox.texts(&dm_key("1")), [shown.join("\n"), "hello".into()]);

    sandbox.ingest(&[notice("lost to the reset"), dm("1", "b", "/new")]).exits(0);
    let history = sandbox.history("notice");
    let saying =
        |words: &str| history.iter().filter(|record| record["reason"].as_str().unwrap().contains(words)).count();
    assert_eq!([saying("1 older notice dropped"), saying("repeats"), saying("dropped by a reset")], [3, 50, 1]);
    sandbox.run(&format!("send --system exec {}", "x".repeat(40_000))).exits(2).says("for a system event");
}

#[test]
fn a_huge_notice_in_an_older_journal_arrives_whole_on_one_line() {
    let sandbox = Sandbox::new(json!({}));
    sandbox.ingest(&[notice("small")]).exits(0);
    let huge = "x\n".repeat(50_000);
    let journal = sandbox.journal();
    journal.execute("UPDATE notices SET text = ?", [&huge]).unwrap();
    sandbox.ingest(&[dm("1", "a", "hello")]).exits(0);
    assert!(sandbox.texts(&dm_key("1"))[0] == format!("System: [2026-06-15T12:00:00.000Z] {}", json!(huge)));
}

#[test]
fn notices_for_keys_with_no_session_are_bounded() {
    let sandbox = Sandbox::new(json!({}));
    sandbox.ingest(&[dm("1", "a", "hello"), notice("first")]).exits(0);
    let journal = sandbox.journal();
    let fill = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 9998)
        INSERT INTO notices (agent, key, at, text) SELECT 'main', 'agent:main:k' || i, 0, 'x' FROM n";
    journal.execute(fill, []).unwrap();
    let to = |key: &str| with(notice("x"), json!({"sessionKey": key}));
    sandbox.ingest(&[to("fits"), to("one-more"), notice("second")]).exits(3).says("2 delivered").says("10000 others");
}

#[test]
fn a_notice_that_the_gateway_will_not_take_over_is_set_aside() {
    let sandbox = Sandbox::new(json!({}));
    sandbox.ingest(&[notice("Disk is full")]).exits(0);
    let _gateway = crate::fake_gateway::FakeGateway::start(&sandbox, "2026.9.6", None, |_, _| json!({"ok": false}));
    sandbox.run(INGEST);
    let [reason] = &sandbox.set_aside_reasons()[..] else { panic!("not one file") };
    assert!(reason.contains("queues no events"), "{reason}");
    let copies: String =
        sandbox.files_in_spool("failed").iter().map(|path| fs::read_to_string(path).unwrap()).collect();
    assert!(copies.contains(r#""text":"Disk is full""#), "{copies}");
}

#[test]
fn a_cap_that_cannot_be_met_is_left_to_the_schedule_for_an_hour() {
    let sandbox = Sandbox::new(json!({"maintenance": {"maxEntries": 2}}));
    sandbox.seed((0..5).map(|number| (format!("slack:channel:c1:thread:{number}"), json!({}))));
    sandbox.ingest(&[dm("1", "a", "one plan")]).exits(0);
    // Any plan would take it.
    sandbox.seed([("hook:old", json!({"age": 90 * DAY}))]);
    sandbox.advance(59 * MINUTE);
    sandbox.ingest(&[dm("2", "b", "no plan")]).exits(0);
    assert!(!sandbox.entry("hook:old").is_null());
    sandbox.advance(MINUTE);
    sandbox.ingest(&[dm("1", "c", "the next plan")]).exits(0);
    assert!(sandbox.entry("hook:old").is_null());
}
