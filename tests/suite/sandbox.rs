//! A scratch state directory, the real binary, and a clock that the test sets.

mod daemon;

use std::cell::Cell;
use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

pub use daemon::Daemon;
use rusqlite::Connection;
use serde_json::{Value, json};
use sessionwarden::internals::base::Clock;
use sessionwarden::internals::config::{Paths, StorePaths};
use sessionwarden::internals::policy::RuleSet;
use sessionwarden::internals::store::{Cursor, EventHead, Stores, new_id};
use sessionwarden::model::Entry;
use sessionwarden::model::time::{self, Zone};
pub use sessionwarden::model::{AgentId, SessionId, SessionKey, Timestamp};
use sessionwarden::ops::{Options, Runner};

/// Tests keep times as JSON has them, in milliseconds.
pub const MINUTE: i64 = 60_000;
pub const HOUR: i64 = 60 * MINUTE;
pub const DAY: i64 = 24 * HOUR;

pub const JOBS: [&str; 9] = [
    "legacy-import",
    "spool-ingest",
    "holds",
    "probe-prune",
    "retention",
    "rule-reset",
    "daily-reset",
    "idle-sweep",
    "reclaim",
];
pub const INGEST: &str = "--run-once --job spool-ingest";
pub const RECLAIM: &str = "--run-once --job reclaim";
/// Two job files, for [`Sandbox::configure_job`]. The first leaves only a file or a deadline to wake its job.
pub const NEVER_TICKS: &str = "{schedule: '0 0 0 29 2 *'}";
pub const TICKS_EACH_SECOND: &str = "{schedule: '* * * * * *'}";
pub const JOURNAL: &str = "sessionwarden/journal.sqlite";

pub const fn instant(at: i64) -> Timestamp {
    Timestamp::from_millis(at)
}

pub fn iso(at: i64) -> String {
    time::iso(instant(at))
}

/// Where every sandbox's clock starts.
pub const NOON: &str = "2026-06-15T12:00:00Z";

pub fn at(text: &str) -> i64 {
    time::parse(text, &Zone::utc()).unwrap().millis()
}

pub fn dm(peer: &str, id: &str, text: &str) -> Value {
    json!({"id": id, "channel": "telegram", "peer": {"kind": "direct", "id": peer}, "text": text})
}

/// The key of [`dm`] under `per-channel-peer`.
pub fn dm_key(peer: &str) -> String {
    format!("agent:main:telegram:direct:{peer}")
}

pub fn with(mut base: Value, more: Value) -> Value {
    base.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    base
}

/// Polls until `ready`. The limit only ends a test that would otherwise hang.
#[track_caller]
pub fn wait_until(what: &str, mut ready: impl FnMut() -> bool) {
    let started = Instant::now();
    while !ready() {
        assert!(started.elapsed() < Duration::from_secs(90), "gave up waiting until {what}");
        std::thread::sleep(Duration::from_millis(20));
    }
}

pub struct Sandbox {
    pub home: tempfile::TempDir,
    pub state: PathBuf,
    pub now: Cell<i64>,
    files_spooled: Cell<u32>,
}

#[derive(Debug)]
pub struct Ran {
    /// `None` if a signal ended it.
    pub code: Option<i32>,
    pub out: String,
    pub err: String,
}

impl Ran {
    pub fn of(command: &mut Command) -> Self {
        let output = command.output().unwrap();
        Self {
            code: output.status.code(),
            out: String::from_utf8(output.stdout).unwrap(),
            err: String::from_utf8(output.stderr).unwrap(),
        }
    }

    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, Some(code), "\n{}{}", self.out, self.err);
        self
    }

    /// On either stream.
    #[track_caller]
    pub fn says(self, text: &str) -> Self {
        assert!(self.out.contains(text) || self.err.contains(text), "no {text:?} in:\n{}{}", self.out, self.err);
        self
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.out).unwrap_or_else(|error| panic!("{error}:\n{}{}", self.out, self.err))
    }
}

impl Sandbox {
    /// `session` is the `session` block, on top of `dmScope: "per-channel-peer"`.
    pub fn new(session: Value) -> Self {
        Self::with_config(json!({"session": with(json!({"dmScope": "per-channel-peer"}), session)}))
    }

    pub fn with_config(config: Value) -> Self {
        let home = tempfile::tempdir().unwrap();
        let sandbox =
            Self { state: home.path().join(".openclaw"), home, now: Cell::new(0), files_spooled: Cell::new(0) };
        sandbox.write("openclaw.json", config.to_string());
        sandbox.set_clock(at(NOON));
        sandbox
    }

    /// Replaces a file under the state directory in one step, as a private file.
    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) -> PathBuf {
        let path = self.state.join(name);
        sessionwarden::internals::base::files::create_private_dir(path.parent().unwrap()).unwrap();
        let draft = tempfile::NamedTempFile::new_in(self.home.path()).unwrap();
        fs::write(&draft, content).unwrap();
        draft.persist(&path).unwrap();
        path
    }

    pub fn configure_worker(&self, config: Value) {
        self.write("sessionwarden/config.json5", config.to_string());
    }

    pub fn configure_job(&self, job: &str, config: &str) {
        self.write(&format!("sessionwarden/jobs/{job}.json5"), config);
    }

    pub fn set_clock(&self, now: i64) {
        self.now.set(now);
        self.write("../clock", now.to_string());
    }

    pub fn advance(&self, span: i64) {
        self.set_clock(self.now.get() + span);
    }

    pub fn ago(&self, span: i64) -> i64 {
        self.now.get() - span
    }

    /// `args` are split at spaces.
    pub fn command(&self, args: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_sessionwarden"));
        let home = self.home.path();
        command.args(args.split_whitespace()).env_clear().env("HOME", home).env("TMPDIR", home).env("TZ", "UTC");
        command.env("SESSIONWARDEN_TEST_CLOCK", home.join("clock")).current_dir(home).stdin(Stdio::null());
        command
    }

    pub fn run(&self, args: &str) -> Ran {
        Ran::of(&mut self.command(args))
    }

    #[track_caller]
    pub fn ok(&self, args: &str) -> Ran {
        self.run(args).exits(0)
    }

    #[track_caller]
    pub fn json(&self, args: &str) -> Value {
        self.ok(&format!("{args} --json")).json()
    }

    /// Runs until the named crash point, where the process must die.
    #[track_caller]
    pub fn crash(&self, args: &str, point: &str) {
        let ran = Ran::of(self.command(args).env("SESSIONWARDEN_TEST_CRASH", point));
        assert_eq!(ran.code, None, "{point} was not reached:\n{}{}", ran.out, ran.err);
    }

    /// The library's own runner on this directory, for a test that has to act between a plan and its application.
    pub fn runner(&self) -> Runner {
        let paths = Paths::in_state(self.state.clone(), self.home.path().to_owned());
        Runner::new(
            Options { paths, overrides: Default::default(), agent: None, clock: Clock::Fixed(instant(self.now.get())) },
            Default::default(),
        )
    }

    /// A daemon in which the spool, retention and the daily and idle resets tick each second.
    pub fn daemon(&self) -> Daemon {
        for job in ["spool-ingest", "retention", "daily-reset", "idle-sweep"] {
            self.configure_job(job, TICKS_EACH_SECOND);
        }
        self.start("")
    }

    /// Starts the daemon, and waits until it is up.
    pub fn start(&self, args: &str) -> Daemon {
        self.start_command(&mut self.command(args))
    }

    pub fn start_command(&self, command: &mut Command) -> Daemon {
        let daemon = self.spawn(command);
        daemon.wait_for_log("started");
        daemon
    }

    /// Waits for nothing.
    pub fn spawn(&self, command: &mut Command) -> Daemon {
        let log = tempfile::NamedTempFile::new_in(self.home.path()).unwrap();
        Daemon { child: command.stderr(log.reopen().unwrap()).spawn().unwrap(), log }
    }

    /// The job's row in `status`.
    pub fn job_status(&self, job: &str) -> Value {
        let status = self.run("status --json").json();
        status["jobs"].as_array().unwrap().iter().find(|row| row["name"] == job).unwrap().clone()
    }

    /// Waits until the job has made a whole run at the clock's present time.
    #[track_caller]
    pub fn wait_for_run(&self, job: &str) {
        wait_until(&format!("{job} has run"), || self.job_status(job)["lastRun"]["startedAt"] == self.now.get());
    }

    /// Queues one `.jsonl` file.
    pub fn spool(&self, messages: &[Value]) -> PathBuf {
        let number = self.files_spooled.replace(self.files_spooled.get() + 1);
        self.spool_file(
            &format!("{number}.jsonl"),
            messages.iter().map(|message| format!("{message}\n")).collect::<String>(),
        )
    }

    pub fn spool_file(&self, name: &str, content: impl AsRef<[u8]>) -> PathBuf {
        self.write(&format!("sessionwarden/spool/new/{name}"), content)
    }

    /// Queues the messages and runs the ingest job alone.
    pub fn ingest(&self, messages: &[Value]) -> Ran {
        self.spool(messages);
        self.run(INGEST)
    }

    pub fn waiting_files(&self) -> usize {
        fs::read_dir(self.state.join("sessionwarden/spool/new")).unwrap().count()
    }

    pub fn set_aside_reasons(&self) -> Vec<String> {
        self.json("spool list")["failed"]
            .as_array()
            .unwrap()
            .iter()
            .map(|item| item["reason"].as_str().unwrap().to_owned())
            .collect()
    }

    pub fn store(&self, agent: &str) -> StorePaths {
        StorePaths::standard(&self.state.join("agents").join(agent), &AgentId::new(agent))
    }

    /// Adds sessions, each with two messages. `age` is short for all three of an entry's times.
    pub fn seed<K: AsRef<str>>(&self, sessions: impl IntoIterator<Item = (K, Value)>) {
        self.seed_agent("main", 2, sessions);
    }

    /// A key without `agent:` gets this agent's prefix. A null field is left out.
    pub fn seed_agent<K: AsRef<str>>(
        &self,
        agent: &str,
        messages: usize,
        sessions: impl IntoIterator<Item = (K, Value)>,
    ) {
        let (stores, now) = (Stores::default(), self.now.get());
        let store = stores.create(&self.store(agent), RuleSet::V9, instant(now), &|| Ok(())).unwrap();
        let writer = store.write().unwrap();
        for (key, fields) in sessions {
            let key = sessionwarden::model::key::canonical(agent, key.as_ref());
            let time = now - fields["age"].as_i64().unwrap_or(0);
            let mut entry = with(
                json!({"sessionId": new_id(), "updatedAt": time, "sessionStartedAt": time, "lastInteractionAt": time}),
                fields,
            );
            entry.as_object_mut().unwrap().retain(|field, value| field != "age" && !value.is_null());
            writer.put_entry(&key, &Entry::parse(&entry.to_string()).unwrap()).unwrap();
            let mut cursor = writer.open_transcript(&SessionId::new(entry["sessionId"].as_str().unwrap())).unwrap();
            if cursor.next_seq == 0 {
                writer.append_header(&mut cursor, Path::new("/w"), instant(time)).unwrap();
                for number in 0..messages {
                    let message = json!({"role": "user", "content": format!("{key} says {number}")});
                    append_event(&writer, &mut cursor, json!({"type": "message", "message": message}), time);
                }
                writer.close_transcript(&cursor, instant(now)).unwrap();
            }
        }
        writer.commit().unwrap();
    }

    /// Adds to the key's current transcript, and leaves its entry as it is.
    pub fn append_events(&self, key: &str, events: impl IntoIterator<Item = Value>, at: i64) {
        let id = SessionId::new(self.entry(key)["sessionId"].as_str().unwrap());
        let store = Stores::default().for_writing(&self.store("main")).unwrap().unwrap();
        let writer = store.write().unwrap();
        let mut cursor = writer.open_transcript(&id).unwrap();
        for event in events {
            append_event(&writer, &mut cursor, event, at);
        }
        writer.close_transcript(&cursor, instant(at)).unwrap();
        writer.commit().unwrap();
    }

    pub fn archive_files(&self) -> Vec<PathBuf> {
        fs::read_dir(self.store("main").artifacts).unwrap().map(|file| file.unwrap().path()).collect()
    }

    pub fn journal(&self) -> Connection {
        Connection::open(self.state.join(JOURNAL)).unwrap()
    }

    /// The gateway's own, which [`Self::gateway_has_run`] makes.
    pub fn shared_db(&self) -> Connection {
        Connection::open(self.state.join("state/openclaw.sqlite")).unwrap()
    }

    pub fn db(&self) -> Connection {
        Connection::open_with_flags(self.store("main").database, sessionwarden::internals::base::sqlite::READ_WRITE)
            .unwrap()
    }

    pub fn column(&self, sql: &str) -> Vec<String> {
        self.db().prepare(sql).unwrap().query_map([], |row| row.get(0)).unwrap().map(Result::unwrap).collect()
    }

    pub fn entries(&self) -> BTreeMap<String, Value> {
        if !self.store("main").database.exists() {
            return BTreeMap::new();
        }
        let db = self.db();
        // While a daemon is creating the store there is a moment with no table.
        let Ok(mut select) = db.prepare("SELECT session_key, entry_json FROM session_nodes WHERE entry_valid = 1")
        else {
            return BTreeMap::new();
        };
        let rows =
            select.query_map([], |row| Ok((row.get(0)?, serde_json::from_str(row.get_ref(1)?.as_str()?).unwrap())));
        rows.unwrap().map(Result::unwrap).collect()
    }

    /// `Null` if there is none.
    pub fn entry(&self, key: &str) -> Value {
        self.entries().remove(sessionwarden::model::key::canonical("main", key).as_str()).unwrap_or_default()
    }

    /// The keys that are not archived, without `agent:main:`.
    pub fn active_keys(&self) -> Vec<String> {
        let active = self.entries().into_iter().filter(|(_, entry)| entry["archivedAt"].is_null());
        active.map(|(key, _)| key.trim_start_matches("agent:main:").to_owned()).collect()
    }

    pub fn events(&self, session_id: &Value) -> Vec<String> {
        self.column(&format!(
            "SELECT event_json FROM transcript_events WHERE session_id = '{}' ORDER BY seq",
            session_id.as_str().unwrap()
        ))
    }

    /// The messages and notices of the key's current transcript.
    pub fn texts(&self, key: &str) -> Vec<String> {
        let entry = self.entry(key);
        let events = if entry.is_null() { Vec::new() } else { self.events(&entry["sessionId"]) };
        let text = |json: &String| {
            let event: Value = serde_json::from_str(json).unwrap();
            event["message"]["content"].as_str().or(event["content"].as_str()).map(str::to_owned)
        };
        events.iter().filter_map(text).collect()
    }

    /// The journal's records of one action, oldest first.
    pub fn history(&self, action: &str) -> Vec<Value> {
        let all = self.json("history --limit all --key *")["history"].as_array().unwrap().clone();
        all.into_iter().filter(|record| record["action"] == action).collect()
    }

    /// Every file under the state directory, with its content.
    pub fn snapshot(&self) -> BTreeMap<PathBuf, Vec<u8>> {
        fn walk(folder: &Path, found: &mut BTreeMap<PathBuf, Vec<u8>>) {
            for path in fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
                found.insert(path.clone(), fs::read(&path).unwrap_or_default());
                if path.is_dir() {
                    walk(&path, found);
                }
            }
        }
        let mut found = BTreeMap::new();
        walk(&self.state, &mut found);
        found
    }

    #[track_caller]
    pub fn assert_sound(&self) {
        assert_eq!(self.column("PRAGMA integrity_check"), ["ok"]);
        assert_eq!(self.column("PRAGMA foreign_key_check"), [""; 0]);
        let disagreeing = "SELECT session_key FROM session_nodes WHERE entry_valid != 1
            OR current_session_id != entry_json ->> 'sessionId' OR updated_at != entry_json ->> 'updatedAt'";
        assert_eq!(self.column(disagreeing), [""; 0]);
    }

    /// Makes the directory look as if this release had run in it.
    pub fn gateway_has_run(&self, release: &str, shared_schema: u32) {
        let db = Connection::open(self.write("state/openclaw.sqlite", "")).unwrap();
        db.execute_batch(&format!("CREATE TABLE schema_meta (app_version); INSERT INTO schema_meta VALUES ('{release}'); PRAGMA user_version = {shared_schema}")).unwrap();
    }

    /// Holds the state lock as a running gateway does, until the result is dropped.
    pub fn hold_gateway_lock(&self) -> GatewayLock {
        let path = self.write(&format!("tmp/openclaw-{}/gateway.state.lock.sqlite", nix::unistd::geteuid()), "");
        let lock = GatewayLock(fs::File::options().write(true).open(&path).unwrap());
        lock.set(nix::libc::F_WRLCK as _);
        lock
    }
}

/// On Linux the lock belongs to the open file, not to this process, so that a probe from within the test sees it too.
pub struct GatewayLock(fs::File);

impl GatewayLock {
    fn set(&self, l_type: std::ffi::c_short) {
        let lock = nix::libc::flock { l_type, l_whence: 0, l_start: 0x4000_0000, l_len: 512, l_pid: 0 };
        #[cfg(target_os = "linux")]
        let request = nix::fcntl::FcntlArg::F_OFD_SETLK(&lock);
        #[cfg(not(target_os = "linux"))]
        let request = nix::fcntl::FcntlArg::F_SETLK(&lock);
        nix::fcntl::fcntl(&self.0, request).unwrap();
    }
}

/// Closing is not enough: a process that another test is just starting has the file open too.
impl Drop for GatewayLock {
    fn drop(&mut self) {
        self.set(nix::libc::F_UNLCK as _);
    }
}

/// Gives the event its id, its parent and its time.
fn append_event(writer: &sessionwarden::internals::store::Writer, cursor: &mut Cursor, event: Value, at: i64) {
    let link = json!({"type": event["type"], "id": new_id(), "parentId": cursor.leaf, "timestamp": iso(at)});
    let event = with(link, event).to_string();
    writer.append(cursor, &EventHead::parse(&event).unwrap(), &event, instant(at)).unwrap();
}
