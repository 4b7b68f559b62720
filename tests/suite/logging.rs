//! `-v`, `-vv` and `RUST_LOG`.

use serde_json::{Value, json};

use crate::sandbox::*;

/// The JSON log of a pass that delivers one message.
fn log(flags: &str, rust_log: &str) -> Vec<Value> {
    let sandbox = Sandbox::new(json!({}));
    sandbox.spool(&[dm("1", "1", "a secret")]);
    let args = format!("--run-once --job spool-ingest --log-format json {flags}");
    let ran = Ran::of(sandbox.command(&args).env("RUST_LOG", rust_log)).exits(0);
    assert!(!ran.err.contains("a secret"), "{}", ran.err);
    ran.err.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

fn count(log: &[Value], field: &str, value: &str) -> usize {
    log.iter().filter(|line| line[field] == value).count()
}

#[test]
fn verbose_logs_time_each_job_and_agent() {
    for (flags, rust_log) in [("-v", ""), ("-v", "off"), ("", " DEBUG, "), ("", "warn,sessionwarden=debug")] {
        let log = log(flags, rust_log);
        let agent = log.iter().find(|line| line["message"] == "close" && line["span"]["agent"] == "main").unwrap();
        assert!(log.iter().any(|line| line["message"] == "close" && line["span"]["job"] == "spool-ingest"));
        assert!(agent["time.busy"].is_string());
        assert_eq!(count(&log, "message", "new"), 0);
    }
    for log in [log("-vv", ""), log("", "trace")] {
        assert_ne!(count(&log, "message", "new"), 0);
        assert_eq!(count(&log, "message", "new"), count(&log, "message", "close"));
    }
}

#[test]
fn a_text_line_names_the_job_and_the_agent() {
    let sandbox = Sandbox::new(json!({}));
    sandbox.seed([("main", json!({}))]);
    sandbox.ok("--run-once -v").says(r#"job{job=retention}:agent{agent="main"}: close time.busy="#);
}

#[test]
fn only_a_rust_log_that_is_meant_for_us_changes_the_level() {
    for rust_log in ["", "hyper=trace", "sessionwarden=loud"] {
        let log = log("", rust_log);
        assert_eq!([count(&log, "outcome", "done"), count(&log, "level", "DEBUG")], [1, 0], "{rust_log}");
        let is_warning = |line: &Value| line["message"].as_str().unwrap().contains("RUST_LOG is ignored");
        assert_eq!(log.iter().any(is_warning), rust_log.ends_with("loud"));
    }
    assert_eq!(count(&log("", "warn"), "level", "INFO"), 0);
}

#[test]
fn libraries_stay_silent_at_every_level() {
    let sandbox = Sandbox::new(json!({}));
    // The scheduler's library logs at the debug level as it starts.
    let ours_off = "trace,sessionwarden=off,sessionwarden::worker::daemon=info";
    let daemon = sandbox.start_command(sandbox.command("").env("RUST_LOG", ours_off));
    daemon.terminate();
    daemon.wait_for_log("stopped");
    assert_eq!(daemon.log().lines().count(), 2, "{}", daemon.log());
}
