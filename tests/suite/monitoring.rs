//! Metrics, health endpoints, systemd's notifications and JSON logs.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::UnixDatagram;
use std::time::{Duration, SystemTime};

use serde_json::{Value, json};

use crate::sandbox::*;

/// By series, without the `sessionwarden_` in front.
fn parse(text: &str) -> BTreeMap<String, f64> {
    let series = text.lines().filter(|line| !line.starts_with('#')).map(|line| line.rsplit_once(' ').unwrap());
    series.map(|(name, value)| (name.strip_prefix("sessionwarden_").unwrap().into(), value.parse().unwrap())).collect()
}

pub fn text_file(sandbox: &Sandbox) -> BTreeMap<String, f64> {
    parse(&fs::read_to_string(sandbox.home.path().join("m.prom")).unwrap())
}

pub struct Served {
    pub daemon: Daemon,
    address: String,
}

impl Served {
    pub fn start(sandbox: &Sandbox, args: &str) -> Self {
        Self::of(sandbox.start(&format!("--metrics-listen 127.0.0.1:0 {args}")))
    }

    fn of(daemon: Daemon) -> Self {
        let address = daemon.log().split_once("address=").unwrap().1.lines().next().unwrap().to_owned();
        Self { daemon, address }
    }

    fn exchange(&self, request: &[u8]) -> (u16, String) {
        let (mut stream, mut response) = (TcpStream::connect(&self.address).unwrap(), String::new());
        stream.write_all(request).unwrap();
        stream.read_to_string(&mut response).unwrap();
        (response[9..12].parse().unwrap(), response.split_once("\r\n\r\n").unwrap().1.to_owned())
    }

    fn get(&self, path: &str) -> (u16, String) {
        self.exchange(format!("GET {path} HTTP/1.1\r\nHost: test\r\n\r\n").as_bytes())
    }

    #[track_caller]
    pub fn wait_for(&self, series: &str, value: f64) -> BTreeMap<String, f64> {
        let mut metrics = BTreeMap::new();
        wait_until(&format!("{series} is {value}"), || {
            let (status, body) = self.get("/metrics");
            metrics = parse(if status == 200 { &body } else { "" });
            metrics.get(series) == Some(&value)
        });
        metrics
    }
}

#[test]
fn the_text_file_counts_across_passes_and_names_nobody() {
    let sandbox = Sandbox::new(json!({}));
    sandbox.seed([("telegram:direct:5550199", json!({"age": 40 * DAY})), ("hook:payroll", json!({"age": 40 * DAY}))]);
    sandbox.spool(&[dm("5550123", "1", "a secret"), json!({"text": "no channel"})]);
    sandbox.run("--run-once --metrics-file m.prom").exits(3);
    sandbox.advance(MINUTE);
    sandbox.ok("--run-once --metrics-file m.prom");

    let metrics = text_file(&sandbox);
    let now = sandbox.now.get() as f64 / 1000.0;
    for (series, value) in [
        (r#"job_runs_total{job_name="retention"}"#, 2.0),
        (r#"job_failures_total{job_name="retention"}"#, 0.0),
        (r#"job_last_success_timestamp_seconds{job_name="retention"}"#, now),
        (r#"sessions{kind="direct",state="active"}"#, 1.0),
        (r#"sessions{kind="direct",state="archived"}"#, 1.0),
        (r#"sessions{kind="hook",state="active"}"#, 0.0),
        (r#"actions_total{action="create",reason="spool"}"#, 1.0),
        (r#"actions_total{action="delete",reason="prune-stale"}"#, 1.0),
        (r#"store_bytes{file="database"}"#, sandbox.store("main").database.metadata().unwrap().len() as f64),
        ("spool_files", 0.0),
        ("spool_set_aside_files", 1.0),
        ("gateway_running", 0.0),
        ("ready", 1.0),
    ] {
        assert_eq!(metrics.get(series), Some(&value), "{series} in {metrics:#?}");
    }
    for private in ["5550", "payroll", "secret", "main"] {
        assert!(metrics.keys().all(|series| !series.contains(private)), "{private}");
    }
    let mode = sandbox.home.path().join("m.prom").metadata().unwrap().permissions().mode();
    assert_eq!(mode & 0o777, 0o644, "the exporter is another user");
}

#[test]
fn the_text_file_shows_a_broken_config_and_the_backlog_behind_it() {
    let sandbox = Sandbox::new(json!({}));
    sandbox.configure_worker(json!({"metrics": {"file": "~/m.prom"}}));
    sandbox.write("openclaw.json", "{ session: ");
    let written = SystemTime::UNIX_EPOCH + Duration::from_millis(sandbox.ago(5 * MINUTE) as u64);
    File::open(sandbox.spool(&[dm("1", "1", "hi")])).unwrap().set_modified(written).unwrap();
    sandbox.run("--run-once").exits(2);
    let metrics = text_file(&sandbox);
    assert_eq!([metrics["ready"], metrics["spool_files"], metrics["spool_oldest_age_seconds"]], [0.0, 1.0, 300.0]);
}

#[test]
fn a_damaged_store_counts_as_a_failure_and_hides_no_other() {
    let sandbox = Sandbox::new(json!({}));
    sandbox.seed([("telegram:direct:1", json!({}))]);
    sandbox.write("agents/other/agent/openclaw-agent.sqlite", "not a database ".repeat(100));
    sandbox.run("--run-once --job retention --metrics-file m.prom").exits(3);
    let metrics = text_file(&sandbox);
    assert_eq!([metrics["stores"], metrics["stores_unreadable"]], [2.0, 1.0]);
    assert_eq!(metrics[r#"sessions{kind="direct",state="active"}"#], 1.0);
    assert_eq!(metrics[r#"job_failures_total{job_name="retention"}"#], 1.0);
    assert_eq!(metrics[r#"job_last_success_timestamp_seconds{job_name="retention"}"#], 0.0);
}

#[test]
fn a_dry_run_writes_no_file_and_a_bad_path_costs_no_work() {
    let sandbox = Sandbox::new(json!({}));
    sandbox.spool(&[dm("1", "1", "hi")]);
    sandbox.ok("--run-once --dry-run --metrics-file m.prom");
    assert!(!sandbox.home.path().join("m.prom").exists());
    sandbox.run("--run-once --metrics-file nowhere/m.prom").exits(3).says("cannot write the metrics to");
    assert_eq!(sandbox.texts("telegram:direct:1"), ["hi"]);
}

#[test]
fn the_daemon_writes_the_file_and_listens_only_when_asked() {
    let sandbox = Sandbox::new(json!({}));
    let daemon = sandbox.start("--metrics-file m.prom");
    wait_until("the file is written", || sandbox.home.path().join("m.prom").exists());
    assert_eq!(text_file(&sandbox)["ready"], 1.0);
    assert!(!daemon.log().contains("serving"));
    assert_eq!(daemon.stop(), Some(0));

    sandbox.configure_worker(json!({"metrics": {"listen": "127.0.0.1:0"}}));
    assert_eq!(Served::of(sandbox.start("")).get("/healthz").0, 200);
}

#[test]
fn an_address_that_is_taken_or_malformed_ends_the_daemon() {
    let (sandbox, taken) = (Sandbox::new(json!({})), TcpListener::bind("127.0.0.1:0").unwrap());
    sandbox.run(&format!("--metrics-listen {}", taken.local_addr().unwrap())).exits(1).says("cannot listen on");
    sandbox.run("--metrics-listen 9464").exits(2).says("127.0.0.1:9464");
}

#[test]
fn scrapes_follow_the_stores_and_the_gateway() {
    // Nothing listens there, or it would count as a gateway that runs.
    let gateway = json!({"port": 1, "auth": {"token": "made-up"}});
    let sandbox = Sandbox::with_config(json!({"gateway": gateway, "session": {"dmScope": "per-peer"}}));
    let served = Served::start(&sandbox, "");
    served.wait_for("stores", 0.0);
    sandbox.spool(&[dm("1", "1", "hi"), dm("2", "2", "hi")]);
    served.wait_for(r#"sessions{kind="direct",state="active"}"#, 2.0);
    let lock = sandbox.hold_gateway_lock();
    assert_eq!(served.wait_for("gateway_running", 1.0)["gateway_reachable"], 0.0);
    served.daemon.wait_for_log("the gateway is not reachable");
    drop(lock);
    served.wait_for("gateway_running", 0.0);
    #[cfg(target_os = "linux")]
    wait_until("it is down to 16 threads", || {
        fs::read_dir(format!("/proc/{}/task", served.daemon.child.id())).unwrap().count() <= 16
    });
    assert_eq!(served.daemon.stop(), Some(0));
}

#[test]
fn an_unchanged_store_is_not_read_again() {
    let sandbox = Sandbox::new(json!({}));
    JOBS.iter().for_each(|job| sandbox.configure_job(job, "{enabled: false}"));
    sandbox.seed([("telegram:direct:1", json!({}))]);
    let mut file = File::options().write(true).open(sandbox.store("main").database).unwrap();
    let long_ago = SystemTime::now() - Duration::from_secs(3600);
    file.set_modified(long_ago).unwrap();
    let served = Served::start(&sandbox, "");
    let active = r#"sessions{kind="direct",state="active"}"#;
    served.wait_for(active, 1.0);

    // Damage that leaves the size and time as they were shows only to someone who opens the file.
    file.write_all(b"no longer SQLite").unwrap();
    file.set_modified(long_ago).unwrap();
    for _ in 0..10 {
        std::thread::sleep(Duration::from_millis(100));
        assert_eq!(parse(&served.get("/metrics").1)[active], 1.0);
    }
    file.set_modified(SystemTime::now()).unwrap();
    served.wait_for("stores_unreadable", 1.0);
}

#[test]
fn a_broken_config_is_unready_but_alive() {
    let sandbox = Sandbox::new(json!({}));
    sandbox.configure_job("retention", TICKS_EACH_SECOND);
    let served = Served::start(&sandbox, "");
    assert_eq!(served.get("/readyz"), (200, "ok\n".into()));
    sandbox.write("openclaw.json", "{ session: ");
    wait_until("it is unready", || served.get("/readyz").0 == 503);
    assert_eq!(served.get("/healthz").0, 200);
    assert!(served.wait_for("ready", 0.0).contains_key("spool_files"));
    sandbox.write("openclaw.json", "{}");
    wait_until("it is ready again", || served.get("/readyz").0 == 200);
}

#[test]
fn bad_and_idle_clients_shut_nobody_out() {
    let sandbox = Sandbox::new(json!({}));
    let served = Served::start(&sandbox, "");
    assert_eq!(served.get("/").0, 404);
    assert_eq!(served.get("/healthz?verbose=1").0, 200);
    assert_eq!(served.exchange(b"HEAD /healthz HTTP/1.0\r\n\r\n"), (200, String::new()));
    assert_eq!(served.exchange(b"POST /metrics HTTP/1.1\r\n\r\n").0, 405);
    assert_eq!(served.exchange(b"\x16\x03\x01 not HTTP").0, 400);
    assert_eq!(served.exchange(format!("GET /{}", "a".repeat(8187)).as_bytes()).0, 431);

    let mut half_closed = TcpStream::connect(&served.address).unwrap();
    half_closed.write_all(b"GET /metrics HTTP/1.1\r\n\r\n").unwrap();
    half_closed.shutdown(std::net::Shutdown::Write).unwrap();
    assert!(std::io::read_to_string(half_closed).unwrap().starts_with("HTTP/1.1 "));

    let mut idle: Vec<_> = (0..100).map(|_| TcpStream::connect(&served.address).unwrap()).collect();
    assert_eq!(served.get("/healthz").0, 200);
    idle[0].set_read_timeout(Some(Duration::from_secs(5))).unwrap();
    assert_eq!(idle[0].read(&mut [0]).unwrap(), 0, "the oldest connection was closed");
}

/// A daemon under a stand-in for systemd, whose first job waits for its lock until `held` is dropped.
struct Blocked {
    served: Served,
    systemd: UnixDatagram,
    held: File,
}

impl Blocked {
    fn start(sandbox: &Sandbox, budget: &str) -> Self {
        for job in JOBS {
            sandbox.configure_job(job, &json!({"budget": budget}).to_string());
        }
        let held = File::open(sandbox.write("sessionwarden/locks/legacy-import", "")).unwrap();
        held.lock().unwrap();
        let socket = sandbox.home.path().join("notify");
        let systemd = UnixDatagram::bind(&socket).unwrap();
        let mut command = sandbox.command("--metrics-listen 127.0.0.1:0 --stuck-after 500ms");
        let served = Served::of(sandbox.start_command(command.env("NOTIFY_SOCKET", socket)));
        Self { served, systemd, held }
    }

    fn notification(&self, within: Duration) -> Option<String> {
        let mut buffer = [0; 64];
        self.systemd.set_read_timeout(Some(within)).unwrap();
        let length = self.systemd.recv(&mut buffer).ok()?;
        Some(String::from_utf8_lossy(&buffer[..length]).trim().to_owned())
    }
}

#[test]
fn a_long_job_within_its_budget_is_healthy() {
    let sandbox = Sandbox::new(json!({}));
    let blocked = Blocked::start(&sandbox, "1h");
    for expected in ["READY=1", "WATCHDOG=1", "WATCHDOG=1"] {
        assert_eq!(blocked.notification(Duration::from_secs(90)).unwrap(), expected);
    }
    assert_eq!(blocked.served.get("/healthz").0, 200);
    blocked.served.wait_for(r#"job_runs_total{job_name="legacy-import"}"#, 0.0);
}

#[test]
fn a_job_stuck_past_its_budget_fails_the_probe_and_the_watchdog() {
    let sandbox = Sandbox::new(json!({}));
    let blocked = Blocked::start(&sandbox, "1ms");
    blocked.served.daemon.wait_for_log("is stuck");
    let (status, body) = blocked.served.get("/healthz");
    assert!(status == 503 && body.contains("is stuck"), "{status} {body}");
    while blocked.notification(Duration::from_millis(1)).is_some() {}
    // The watchdog is fed every 2 s.
    assert_eq!(blocked.notification(Duration::from_millis(2500)), None);

    blocked.held.unlock().unwrap();
    assert_eq!(blocked.notification(Duration::from_secs(90)).unwrap(), "WATCHDOG=1");
    wait_until("it is healthy again", || blocked.served.get("/healthz").0 == 200);
}

#[test]
fn json_logs_are_json_to_the_last_line() {
    let lines = |text: &str| text.lines().map(|line| serde_json::from_str(line).unwrap()).collect::<Vec<Value>>();
    let sandbox = Sandbox::new(json!({}));
    sandbox.spool(&[dm("1", "1", "a secret")]);
    let once = sandbox.run("--run-once --offline wait --log-format json").exits(75);
    assert_eq!(once.out, "");
    assert!(lines(&once.err).iter().any(|line| line["job"] == "spool-ingest" && line["outcome"] == "waiting"));

    let daemon = sandbox.start("--log-format JSON");
    daemon.wait_for_log("spool-ingest");
    assert!(lines(&daemon.log()).iter().all(|line| line["timestamp"].is_string() && line["level"].is_string()));
    assert!(!daemon.log().contains("a secret"));

    let second = lines(&sandbox.run("--log-format json").exits(75).err);
    let last = second.last().unwrap();
    assert!(last["level"] == "ERROR" && last["message"].as_str().unwrap().contains("already"));
}

#[test]
fn a_sidecar_ahead_of_its_gateway_creates_no_store() {
    let sandbox = Sandbox::new(json!({}));
    sandbox.spool(&[dm("1", "1", "hi")]);
    let served = Served::start(&sandbox, "--offline wait");
    let metrics = served.wait_for(r#"job_runs_total{job_name="reclaim"}"#, 1.0);
    assert_eq!([metrics["spool_files"], metrics["stores"], metrics["ready"]], [1.0, 0.0, 1.0]);
    assert!(!sandbox.state.join("agents").exists());
}
