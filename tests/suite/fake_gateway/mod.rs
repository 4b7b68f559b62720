//! A stand-in for a running gateway. It holds the lock, takes logins, and answers calls side by side.
//!
//! `script.json` is played against it here, and against the real 2026.9.6 by `tests/gateway/test_fake.py`.

mod script;
mod server;
mod sessions;

use std::collections::HashSet;
use std::sync::Arc;

use parking_lot::{Condvar, Mutex};
use serde_json::{Value, json};

use crate::sandbox::*;
use sessions::Sessions;

pub const RESET: &str = "sessionwarden.resetIfIdle";
pub const ARCHIVE: &str = "sessionwarden.archiveIfIdle";
pub const SENDERS_TURN: &str = "sessionwarden.startTurn";
pub const RESTORE: &str = "sessionwarden.restoreIfIdle";
pub const DELETE: &str = "sessions.delete";
/// Offered if the self-test's answer has `pauses`, which is then its answer.
const DESCRIBE_PAUSES: &str = "sessionwarden.describePauses";
const DESCRIBE_BUILD: &str = "sessionwarden.describeBuild";

/// The payload, or the error.
type Answer = Result<Value, Value>;
type Handler = dyn Fn(&str, &Value) -> Answer + Send + Sync;

pub struct FakeGateway {
    listening: server::Listening,
    shared: Arc<Shared>,
    sessions: Arc<Sessions>,
    _lock: crate::sandbox::GatewayLock,
}

struct Shared {
    handler: Box<Handler>,
    state: Mutex<State>,
    released: Condvar,
}

#[derive(Default)]
struct State {
    calls: Vec<Value>,
    connections: usize,
    held_methods: HashSet<String>,
    /// How many held calls may still go on.
    passes: usize,
    /// A method, and a field that its answers lack.
    dropped_fields: Vec<(String, String)>,
    /// The next call of each takes effect, and then its connection is cut.
    lost_answers: HashSet<String>,
}

pub fn passed_self_test() -> Value {
    use sessionwarden::internals::gateway::plugin;
    json!({"version": plugin::version(), "digest": plugin::digest(), "ok": true, "failed": []})
}

/// As in another container: its files are not here.
pub fn build() -> Value {
    json!({"id": "fake", "node": "/elsewhere/node", "program": "/elsewhere/openclaw.mjs"})
}

/// For [`FakeGateway::start`]: every change is reported as made.
pub fn agree(_method: &str, _params: &Value) -> Value {
    json!({"done": true, "deleted": true, "sessions": []})
}

impl FakeGateway {
    /// The test answers each call, and the store stays as it is. Without a `self_test` answer it has no plugin.
    pub fn start(
        sandbox: &Sandbox,
        release: &str,
        self_test: Option<Value>,
        answer: impl Fn(&str, &Value) -> Value + Send + Sync + 'static,
    ) -> Self {
        Self::listen(sandbox, release, self_test, move |_, method, params| Ok(answer(method, params)))
    }

    /// As `start`, with no plugin, for a test that refuses calls too.
    pub fn refusing(
        sandbox: &Sandbox,
        release: &str,
        answer: impl Fn(&str, &Value) -> Answer + Send + Sync + 'static,
    ) -> Self {
        Self::listen(sandbox, release, None, move |_, method, params| answer(method, params))
    }

    /// 2026.9.6 with the plugin. Its turns, resets, archivings and deletes change the stores.
    /// The turn of a message that says `HOLD` lasts until `end_turns`.
    pub fn with_sessions(sandbox: &Sandbox) -> Self {
        Self::listen(sandbox, "2026.9.6", Some(passed_self_test()), Sessions::answer)
    }

    fn listen(
        sandbox: &Sandbox,
        release: &str,
        self_test: Option<Value>,
        answer: impl Fn(&Sessions, &str, &Value) -> Answer + Send + Sync + 'static,
    ) -> Self {
        let mut methods: Vec<_> = self_test.iter().flat_map(|_| ["sessionwarden.selfTest", DESCRIBE_BUILD]).collect();
        methods.extend(self_test.iter().filter(|loaded| loaded["pauses"].is_object()).map(|_| DESCRIBE_PAUSES));
        let hello = json!({
            "server": {"version": release},
            "features": {"methods": methods},
            "snapshot": {"stateDir": sandbox.state, "uptimeMs": HOUR},
        });
        let sessions = Arc::new(Sessions::of(sandbox));
        let its_sessions = Arc::clone(&sessions);
        let handler = Box::new(move |method: &str, params: &Value| match method {
            "connect" => Ok(with(hello.clone(), json!({"auth": {"scopes": params["scopes"]}}))),
            "sessionwarden.selfTest" => Ok(self_test.clone().unwrap()),
            DESCRIBE_PAUSES => Ok(self_test.as_ref().unwrap()["pauses"].clone()),
            DESCRIBE_BUILD => {
                let loaded = self_test.as_ref().unwrap();
                Ok(with(
                    build(),
                    json!({"version": loaded["version"], "digest": loaded["digest"].as_str().unwrap_or("")}),
                ))
            }
            _ => answer(&its_sessions, method, params),
        });
        let shared = Arc::new(Shared { handler, state: Mutex::default(), released: Condvar::new() });
        let listening = server::listen(Arc::clone(&shared));

        let config: Value =
            serde_json::from_slice(&std::fs::read(sandbox.state.join("openclaw.json")).unwrap()).unwrap();
        let gateway = json!({"port": listening.port, "auth": {"token": "made-up-token"}});
        sandbox.write("openclaw.json", with(config, json!({"gateway": gateway})).to_string());
        sandbox.gateway_has_run(release, 18);
        Self { listening, shared, sessions, _lock: sandbox.hold_gateway_lock() }
    }

    /// The calls that have arrived, but for logins, self-tests and listings.
    pub fn changes(&self) -> Vec<Value> {
        let reads = ["connect", "sessionwarden.selfTest", DESCRIBE_BUILD, "sessions.list"];
        let state = self.shared.state.lock();
        state.calls.iter().filter(|call| !reads.contains(&call["method"].as_str().unwrap())).cloned().collect()
    }

    pub fn methods(&self) -> Vec<Value> {
        self.changes().iter().map(|call| call["method"].clone()).collect()
    }

    /// The session of each call of `method` that has arrived, held ones included.
    pub fn keys(&self, method: &str) -> Vec<String> {
        let key = |params: &Value| params["key"].as_str().or(params["sessionKey"].as_str()).unwrap().to_owned();
        self.changes().iter().filter(|call| call["method"] == method).map(|call| key(&call["params"])).collect()
    }

    /// How many calls of `method` have arrived, held ones included.
    pub fn count(&self, method: &str) -> usize {
        self.shared.state.lock().calls.iter().filter(|call| call["method"] == method).count()
    }

    #[track_caller]
    pub fn wait_for(&self, method: &str, count: usize) {
        wait_until(&format!("{count} calls of {method} have come"), || self.count(method) >= count);
    }

    pub fn connections(&self) -> usize {
        self.shared.state.lock().connections
    }

    /// From now on, a call of `method` waits before it takes effect.
    pub fn hold(&self, method: &str) {
        self.shared.state.lock().held_methods.insert(method.to_owned());
    }

    pub fn release_one(&self) {
        self.shared.state.lock().passes += 1;
        self.shared.released.notify_all();
    }

    pub fn release_all(&self) {
        self.shared.state.lock().held_methods.clear();
        self.shared.released.notify_all();
    }

    pub fn end_turns(&self) {
        self.sessions.end_turns();
    }

    /// While it is, a turn stores its message and then fails.
    pub fn set_model_down(&self, is_down: bool) {
        self.sessions.model_is_down.store(is_down, std::sync::atomic::Ordering::SeqCst);
    }

    /// At any depth.
    pub fn set_paused(&self, are_paused: bool) {
        self.sessions.are_paused.store(are_paused, std::sync::atomic::Ordering::SeqCst);
    }

    pub fn drop_field(&self, method: &str, field: &str) {
        self.shared.state.lock().dropped_fields.push((method.to_owned(), field.to_owned()));
    }

    pub fn lose_next_answer(&self, method: &str) {
        self.shared.state.lock().lost_answers.insert(method.to_owned());
    }
}

impl Shared {
    /// The frame that answers `call`. `None` cuts the connection.
    fn respond(&self, call: &Value) -> Option<Value> {
        let method = call["method"].as_str().unwrap();
        self.wait_while_held(method);
        let answer = (self.handler)(method, &call["params"]);
        let mut state = self.state.lock();
        if state.lost_answers.remove(method) {
            return None;
        }
        Some(match answer {
            Ok(mut payload) => {
                for (_, field) in state.dropped_fields.iter().filter(|(of, _)| of == method) {
                    remove_field(&mut payload, field);
                }
                json!({"type": "res", "id": call["id"], "ok": true, "payload": payload})
            }
            Err(error) => json!({"type": "res", "id": call["id"], "ok": false, "error": error}),
        })
    }

    fn wait_while_held(&self, method: &str) {
        let mut state = self.state.lock();
        self.released.wait_while(&mut state, |state| state.held_methods.contains(method) && state.passes == 0);
        if state.held_methods.contains(method) {
            state.passes -= 1;
        }
    }
}

fn remove_field(value: &mut Value, field: &str) {
    match value {
        Value::Object(fields) => {
            fields.remove(field);
            fields.values_mut().for_each(|value| remove_field(value, field));
        }
        Value::Array(items) => items.iter_mut().for_each(|item| remove_field(item, field)),
        _ => {}
    }
}
