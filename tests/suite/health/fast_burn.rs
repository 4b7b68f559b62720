//! `burning` for a loop and for spend far above the habit; the daemon's meter; and the counters of spend.

use super::*;
use crate::alerts::{assert_has, with_owner};
use crate::monitoring::text_file;

const JOB: &str = "agent:main:cron:0a1b";
const MAIN: &str = "agent:main:main";
const HEARTBEAT: &str = "[OpenClaw heartbeat poll]";
const CRON: &str = "[cron:0a1b nightly] report";
const PERSON: &str = "my secret";

/// A transcript's events, each with its time.
#[derive(Default)]
struct Script {
    now: i64,
    events: Vec<Value>,
}

impl Script {
    fn ago(span: i64) -> Self {
        Self { now: at(NOON) - span, events: Vec::new() }
    }

    fn say(&mut self, said: Value) {
        self.now += 1;
        self.events
            .push(with(message(with(said, json!({"timestamp": self.now}))), json!({"timestamp": iso(self.now)})));
    }

    /// A million tokens cost $5.
    fn answer(&mut self, tokens: u64, content: Value) {
        let usage = json!({"totalTokens": tokens, "cost": {"total": tokens as f64 / 200_000.0}});
        self.say(json!({"role": "assistant", "content": content, "usage": usage}));
    }

    fn turns(mut self, prompt: &str, count: i64, every: i64, tokens: u64) -> Self {
        let first = self.now;
        for number in 1..=count {
            self.say(json!({"role": "user", "content": prompt}));
            self.answer(tokens, json!("noted"));
            self.now = first + number * every;
        }
        self
    }

    /// One turn, with a call of 150,000 tokens each second. `step` gives a tool's argument and its output.
    fn long_turn(mut self, prompt: &str, calls: usize, step: impl Fn(usize) -> (usize, String)) -> Self {
        self.say(json!({"role": "user", "content": prompt}));
        for (argument, output) in (0..calls).map(step) {
            let (id, has_failed) = (new_id(), output.starts_with("error"));
            self.answer(150_000, json!([{"type": "toolCall", "id": id, "name": "exec", "arguments": {"n": argument}}]));
            self.say(json!({"role": "toolResult", "toolCallId": id, "content": output, "isError": has_failed}));
            self.now += 998;
        }
        self
    }

    /// `day` adds what happens on each of the last days, from an hour before this time of day. Today is the last.
    fn daily(days: i64, day: impl Fn(Self, i64) -> Self) -> Self {
        let add = |script, ago| day(Self { now: at(NOON) - ago * DAY - HOUR, ..script }, ago);
        (0..days).rev().fold(Self::default(), add)
    }

    fn add_to(self, sandbox: &Sandbox, key: &str) {
        sandbox.append_events(key, self.events, self.now.min(sandbox.ago(0)));
    }
}

fn same(_: usize) -> (usize, String) {
    (0, "nothing".into())
}

fn honest(number: usize) -> (usize, String) {
    // Every other step runs the tests, which fail.
    if number.is_multiple_of(2) { (number + 1, "edited".into()) } else { (0, "error: 1 failed".into()) }
}

fn with_scripts(scripts: impl IntoIterator<Item = (&'static str, Script)>) -> Sandbox {
    let sandbox = Sandbox::new(json!({"reset": {"mode": "none"}}));
    sandbox.gateway_has_run("2026.9.6", 18);
    for (key, script) in scripts {
        add_session(&sandbox, key, script);
    }
    sandbox
}

fn add_session(sandbox: &Sandbox, key: &str, script: Script) {
    sandbox.seed([(key, json!({"age": 2 * DAY, "updatedAt": sandbox.ago(0)}))]);
    script.add_to(sandbox, &sessionwarden::model::key::canonical("main", key));
}

#[test]
fn ordinary_days_have_no_finding() {
    let nightly = |script: Script, _| script.long_turn(CRON, 400, honest);
    let weekly = |script: Script, ago| script.long_turn(CRON, if ago % 7 == 0 { 100 } else { 2 }, honest);
    let reports = Script::ago(HOUR).turns(PERSON, 1, 1, 9).turns("[Inter-session message] done", 20, 20_000, 150_000);
    let recovers = |number| if number < 70 { same(number) } else { honest(number) };
    let sandbox = with_scripts([
        ("explicit:busy", Script::ago(10 * HOUR).turns(PERSON, 600, MINUTE, 190_000)),
        ("explicit:long-turn", Script::ago(HOUR).long_turn(PERSON, 400, honest)),
        ("explicit:pages", Script::ago(HOUR).long_turn(PERSON, 90, |page| (0, format!("page {page}")))),
        ("explicit:recovers", Script::ago(HOUR).long_turn(PERSON, 80, recovers)),
        ("explicit:reports", reports),
        ("subagent:a", Script::ago(HOUR).long_turn("[Subagent Task] go", 300, honest)),
        ("cron:nightly", Script::daily(3, nightly)),
        ("cron:weekly", Script::daily(8, weekly)),
        ("cron:first-night", Script::ago(HOUR).long_turn(CRON, 200, honest)),
        ("cron:often", Script::ago(3 * DAY).turns(CRON, 3 * 288, 5 * MINUTE, 200_000)),
        ("main", Script::ago(DAY).turns(HEARTBEAT, 48, 30 * MINUTE, 900_000)),
        (
            "explicit:grown",
            Script::ago(2 * DAY).turns(HEARTBEAT, 48, 30 * MINUTE, 9000).turns(HEARTBEAT, 48, 30 * MINUTE, 190_000),
        ),
        ("explicit:long-ago", Script::ago(2 * DAY).turns(HEARTBEAT, 900, 1000, 150_000).long_turn(PERSON, 600, same)),
        ("explicit:seen", Script::ago(HOUR).turns(HEARTBEAT, 900, 1000, 150_000).turns(PERSON, 1, 1, 9)),
    ]);
    assert_eq!(found(&sandbox, "burning"), [""; 0]);
}

#[test]
fn spend_far_above_the_habit_is_burning_in_any_kind_of_session() {
    let usual = || Script::ago(2 * DAY).turns(HEARTBEAT, 95, 30 * MINUTE, 150_000);
    let swollen = |script: Script, ago| script.long_turn(CRON, if ago == 0 { 80 } else { 3 }, honest);
    let sandbox = with_scripts([
        ("cron:swollen", Script::daily(3, swollen)),
        ("explicit:all-day", Script::ago(DAY).turns(HEARTBEAT, 280, 5 * MINUTE, 100_000)),
        ("explicit:at-night", Script::ago(9 * HOUR).turns(HEARTBEAT, 100, 1000, 150_000)),
        ("explicit:ping-pong", Script::ago(HOUR).turns("[Inter-session message] and you?", 40, MINUTE, 150_000)),
        ("explicit:two-days", Script::ago(2 * DAY).turns(HEARTBEAT, 1440, 2 * MINUTE, 150_000)),
        ("main", usual().turns(PERSON, 1, MINUTE, 9).turns(HEARTBEAT, 14, MINUTE, 150_000)),
        ("main:heartbeat", Script::ago(15 * MINUTE).turns(HEARTBEAT, 14, MINUTE, 150_000)),
        ("subagent:a", Script::ago(HOUR).long_turn("[Subagent Task] go", 400, honest)),
    ]);
    let all = "cron:swollen explicit:all-day explicit:at-night explicit:ping-pong explicit:two-days main main:heartbeat \
        subagent:a";
    assert_eq!(found(&sandbox, "burning").join(" "), all);
    let findings = sandbox.run("health --json").json()["findings"].clone();
    let problem = "with no person writing, 14 heartbeat turns have spent 2.1M tokens ($10.50) in 13m, the last 15m59s ago; \
        on earlier days such turns took 7.2M";
    assert_eq!(findings[5]["problem"], problem);
    assert_has(findings[5]["fix"].as_str().unwrap(), &["`openclaw system heartbeat disable`"]);
    assert_eq!(sandbox.json("status")["health"]["burning"], 8);
    sandbox.ok("reset main:heartbeat");
    assert_eq!(found(&sandbox, "burning").len(), 7);
    sandbox.advance(DAY - 1);
    assert_eq!(found(&sandbox, "burning"), [""; 0]);
}

#[test]
fn a_burst_is_told_without_the_ordinary_turns_around_it() {
    let ordinary = |script: Script, until_next| script.turns(CRON, 1, until_next, 150_000);
    let before = ordinary(Script::ago(DAY - MINUTE), 20 * HOUR - MINUTE);
    let mut script = before.turns(CRON, 13, MINUTE, 150_000);
    script.now += 3 * HOUR;
    let sandbox = with_scripts([(JOB, ordinary(script, 0))]);
    sandbox.run("health").says("13 cron turns have spent 1.9M tokens ($9.75) in 12m, the last 3h47m");
}

#[test]
fn a_loop_that_has_ended_hides_no_later_burn() {
    let sandbox = with_scripts([(MAIN, Script::ago(3 * HOUR).long_turn(HEARTBEAT, 55, same))]);
    sandbox.ok("reset main");
    assert_eq!(found(&sandbox, "burning"), [""; 0]);
    sandbox.advance(15 * MINUTE);
    Script::ago(-1).turns(HEARTBEAT, 14, MINUTE, 150_000).add_to(&sandbox, MAIN);
    sandbox.run("health").says("14 heartbeat turns");
}

#[test]
fn a_jobs_runs_add_up_also_once_they_are_deleted() {
    let sandbox = with_scripts([]);
    for run in 0..13 {
        let script = Script::ago((14 - run) * MINUTE).turns(CRON, 1, 1, 150_000);
        add_session(&sandbox, &format!("{JOB}:run:{run}"), script);
    }
    sandbox.ok(&format!("delete {JOB}:run:0 {JOB}:run:1 {JOB}:run:2"));
    assert_eq!(found(&sandbox, "burning"), ["cron:0a1b:run:12"]);
    sandbox.seed([(JOB, json!({"age": HOUR}))]);
    assert_eq!(found(&sandbox, "burning"), ["cron:0a1b"]);
    sandbox.run("health").says("13 cron turns").says("`openclaw cron disable 0a1b`");
}

#[test]
fn a_turn_that_loops_is_burning_until_someone_stops_it() {
    let looping = |calls, step: fn(usize) -> (usize, String)| Script::ago(HOUR).long_turn(PERSON, calls, step);
    let sandbox = with_scripts([
        ("explicit:endless", looping(500, honest)),
        ("explicit:failing", looping(55, |number| (number, format!("error {number}")))),
        ("explicit:round", looping(55, |number| (number % 3, format!("{}", number % 3)))),
        ("explicit:same-call", looping(115, |number| (0, format!("at {number}")))),
        ("explicit:then-heartbeat", looping(55, same).turns(HEARTBEAT, 1, 1, 9)),
        ("main", looping(55, same)),
    ]);
    assert_eq!(found(&sandbox, "burning").len(), 6);
    let findings = sandbox.run("health --json").json()["findings"].clone();
    assert_has(findings[4]["fix"].as_str().unwrap(), &["the turn has ended"]);
    assert_has(
        findings[5]["problem"].as_str().unwrap(),
        &["one turn loops, and its 55 model calls spent 8.2M tokens ($41.25)"],
    );
    assert_has(findings[5]["fix"].as_str().unwrap(), &["/stop", "sessions.abort", "tools.loopDetection.enabled true"]);

    for (key, error) in [(MAIN, "Request was aborted"), ("agent:main:explicit:round", "request timed out")] {
        let mut end = Script::ago(MINUTE);
        end.say(json!({"role": "assistant", "content": [], "stopReason": "aborted", "errorMessage": error}));
        end.add_to(&sandbox, key);
    }
    let left = found(&sandbox, "burning");
    assert!(left.len() == 5 && !left.contains(&"main".to_owned()), "{left:?}");
}

/// 2026.9.6 adds no event for a stop, and notes it only in the entry of the run.
#[test]
fn disabling_a_job_ends_the_finding_of_its_loop() {
    let run = "agent:main:cron:0a1b:run:1";
    let sandbox = with_scripts([(JOB, Script::default()), (run, Script::ago(HOUR).long_turn(CRON, 55, same))]);
    assert_eq!(found(&sandbox, "burning"), ["cron:0a1b"]);
    sandbox.seed([(run, with(sandbox.entry(run), json!({"status": "killed", "endedAt": sandbox.ago(0)})))]);
    assert_eq!(found(&sandbox, "burning"), [""; 0]);
}

#[test]
fn the_owner_is_told_of_each_burn_once_with_the_figure_and_the_command() {
    let (sandbox, chats) = with_owner();
    let (key, odd) = ("agent:main:explicit:a", "agent:main:explicit:a`[x](http://x.test)");
    add_session(&sandbox, key, Script::ago(HOUR).long_turn(PERSON, 60, same));
    let text = chats.after(&sandbox, 0);
    let abort = r#"`openclaw gateway call sessions.abort --params '{"#;
    assert_has(&text, &[key, "9.0M tokens ($45.00)", "/stop", abort]);
    assert!(!text.contains("secret"), "{text}");
    assert_eq!(chats.after(&sandbox, MINUTE), "");

    let job = "[cron:$(reboot) x] go";
    Script::ago(20 * MINUTE).turns(PERSON, 1, 1, 9).turns(job, 15, MINUTE, 150_000).add_to(&sandbox, key);
    add_session(&sandbox, odd, Script::ago(HOUR).long_turn(PERSON, 60, same));
    let text = chats.after(&sandbox, MINUTE);
    assert_has(&text, &["15 cron turns", "`openclaw cron disable ID`", "`sessionwarden health` has the fix"]);
    assert!(!text.contains("reboot") && !text.contains("sessions.abort"), "{text}");
    Script::ago(4 * MINUTE).turns(job, 4, MINUTE, 150_000).add_to(&sandbox, key);
    assert_eq!(chats.after(&sandbox, HOUR), "");
}

const DIRECT: &str = r#"tokens_total{kind="direct"}"#;

fn events_read(served: &Served) -> usize {
    let log = served.daemon.log();
    let counts = log.lines().filter(|line| line.contains("the meter read")).map(|line| line.rsplit("count=").next());
    counts.map(|count| count.unwrap().parse::<usize>().unwrap()).sum()
}

#[test]
fn the_daemon_reads_no_event_twice_and_counts_no_copy() {
    let (ann, bob, sub) = (dm_key("1"), dm_key("2"), "agent:main:subagent:a");
    let turns = |ago, count| Script::ago(ago).turns(PERSON, count, 1000, 1000);
    let sandbox = with_scripts([("telegram:direct:1", turns(HOUR, 100)), ("subagent:a", turns(2 * HOUR, 50))]);
    let served = Served::start(&sandbox, "-v");
    served.wait_for(DIRECT, 100_000.0);
    // Each transcript has a header and two messages besides.
    let mut events = 2 * 3 + 2 * 150;
    assert_eq!(events_read(&served), events);

    for round in 1..=3 {
        turns(HOUR - round * 5 * MINUTE, 1).add_to(&sandbox, &ann);
        // This makes the alerts look too.
        sandbox.advance(MINUTE);
        served.wait_for(DIRECT, 100_000.0 + 1000.0 * round as f64);
        events += 2;
        assert_eq!(events_read(&served), events);
    }

    // It has the store's last row, and may be deleted before a look has seen that.
    turns(10 * MINUTE, 1).add_to(&sandbox, sub);
    sandbox.ok(&format!("delete {sub}"));
    turns(9 * MINUTE, 1).add_to(&sandbox, &ann);
    served.wait_for(DIRECT, 104_000.0);
    served.wait_for(r#"tokens_total{kind="subagent"}"#, 51_000.0);
    assert_eq!(events_read(&served), events + 4);

    for command in
        [format!("restore {sub}"), format!("reset {ann}"), format!("restore {ann}"), format!("move {ann} {bob}")]
    {
        sandbox.ok(&command);
    }
    Script::ago(MINUTE).long_turn(PERSON, 60, same).add_to(&sandbox, &bob);
    served.wait_for(r#"health_findings{check="burning"}"#, 1.0);
    let metrics = served.wait_for(DIRECT, 9_104_000.0);
    assert_eq!(metrics[r#"tokens_total{kind="subagent"}"#], 51_000.0);
    wait_until("the alert", || {
        sandbox.advance(1000);
        served.daemon.log().contains("one turn loops")
    });
}

#[test]
fn the_daemon_follows_a_legacy_file_that_grows_while_its_index_does_not() {
    let sandbox = Sandbox::with_config(json!({"meta": {"lastTouchedVersion": "2026.7.35"}}));
    JOBS.iter().for_each(|job| sandbox.configure_job(job, "{enabled: false}"));
    let lines = |script: Script| script.events.iter().map(|event| format!("{event}\n")).collect::<String>();
    let index = json!({MAIN: {"sessionId": "s", "updatedAt": sandbox.ago(0)}});
    let index = std::fs::File::open(sandbox.write("agents/main/sessions/sessions.json", index.to_string())).unwrap();
    index.set_modified(std::time::SystemTime::UNIX_EPOCH).unwrap();
    let path = sandbox.write("agents/main/sessions/s.jsonl", lines(Script::ago(HOUR).turns(PERSON, 1, 1, 1000)));
    let served = Served::start(&sandbox, "-v");
    served.wait_for(DIRECT, 1000.0);
    let before = events_read(&served);
    let mut file = std::fs::File::options().append(true).open(path).unwrap();
    std::io::Write::write_all(&mut file, lines(Script::ago(MINUTE).long_turn(PERSON, 60, same)).as_bytes()).unwrap();
    served.wait_for(DIRECT, 9_001_000.0);
    served.wait_for(r#"health_findings{check="burning"}"#, 1.0);
    assert_eq!(events_read(&served), before + 121);
}

#[test]
fn the_counters_of_spend_neither_go_back_nor_double() {
    let mut unpriced = Script::ago(DAY);
    unpriced.say(json!({"role": "assistant", "content": "so", "usage": {"totalTokens": 7, "cost": {"total": 0}}}));
    let turns = |ago, count| Script::ago(ago).turns(PERSON, count, 1000, 1000);
    let sandbox = with_scripts([("telegram:direct:1", turns(DAY, 200)), ("main", turns(HOUR, 1)), (JOB, unpriced)]);
    let counters = || {
        sandbox.ok("--run-once --job reclaim --metrics-file m.prom");
        let metrics = text_file(&sandbox);
        let tokens = metrics.iter().filter(|(name, _)| name.starts_with("tokens_total")).map(|(_, count)| count);
        [
            tokens.sum(),
            metrics[r#"cost_dollars_total{kind="direct"}"#],
            metrics[r#"unpriced_tokens_total{kind="cron"}"#],
        ]
    };
    assert_eq!([counters(), counters()], [[201_007.0, 1.005, 7.0]; 2]);
    for command in ["move telegram:direct:1 explicit:other-kind", "erase explicit:other-kind --yes"] {
        sandbox.ok(command);
        assert_eq!(counters(), [201_007.0, 1.005, 7.0], "{command}");
    }
    for days in [400, -400] {
        sandbox.advance(days * DAY);
        assert_eq!(counters(), [201_007.0, 1.005, 7.0], "with a clock that is wrong, and right again");
    }
    turns(MINUTE, 1).add_to(&sandbox, MAIN);
    assert_eq!(counters(), [202_007.0, 1.01, 7.0]);
}
