//! A stand-in for a running gateway: it holds the lock, takes logins, and lets the test answer each call.

use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};

use serde_json::{Value, json};

use crate::sandbox::*;

type Answer = dyn Fn(&str, &Value) -> Value + Send + Sync;

pub struct FakeGateway {
    calls: Arc<Mutex<Vec<Value>>>,
    _lock: std::fs::File,
}

pub fn passed_self_test() -> Value {
    json!({"version": sessionwarden::gateway::plugin::version(), "ok": true, "failed": []})
}

impl FakeGateway {
    /// Without a `self_test` answer it has no plugin.
    pub fn start(
        sandbox: &Sandbox,
        release: &str,
        self_test: Option<Value>,
        answer: impl Fn(&str, &Value) -> Value + Send + Sync + 'static,
    ) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let config: Value =
            serde_json::from_slice(&std::fs::read(sandbox.state.join("openclaw.json")).unwrap()).unwrap();
        let gateway = json!({"port": listener.local_addr().unwrap().port(), "auth": {"token": "made-up-token"}});
        sandbox.write("openclaw.json", with(config, json!({"gateway": gateway})).to_string());
        sandbox.gateway_has_run(release, 18);

        let methods: Vec<_> = self_test.iter().map(|_| "sessionwarden.selfTest").collect();
        let hello = json!({
            "server": {"version": release},
            "features": {"methods": methods},
            "snapshot": {"stateDir": sandbox.state, "uptimeMs": HOUR},
        });
        let answer: Arc<Answer> = Arc::new(move |method, params| match method {
            "connect" => with(hello.clone(), json!({"auth": {"scopes": params["scopes"]}})),
            "sessionwarden.selfTest" => self_test.clone().unwrap(),
            _ => answer(method, params),
        });
        let calls = Arc::new(Mutex::new(Vec::new()));
        let log = Arc::clone(&calls);
        std::thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let (answer, log) = (Arc::clone(&answer), Arc::clone(&log));
                std::thread::spawn(move || serve(stream, &*answer, &log));
            }
        });
        Self { calls, _lock: sandbox.hold_gateway_lock() }
    }

    /// The calls so far, but for logins, self-tests and listings.
    pub fn changes(&self) -> Vec<Value> {
        let reads = ["connect", "sessionwarden.selfTest", "sessions.list"];
        let calls = self.calls.lock().unwrap();
        calls.iter().filter(|call| !reads.contains(&call["method"].as_str().unwrap())).cloned().collect()
    }

    pub fn methods(&self) -> Vec<Value> {
        self.changes().iter().map(|call| call["method"].clone()).collect()
    }
}

fn serve(stream: TcpStream, answer: &Answer, log: &Mutex<Vec<Value>>) -> Option<()> {
    let mut socket = tungstenite::accept(stream).ok()?;
    let challenge = json!({"type": "event", "event": "connect.challenge", "payload": {"nonce": "n", "ts": 1}});
    socket.send(challenge.to_string().into()).ok()?;
    loop {
        let call: Value = serde_json::from_str(socket.read().ok()?.to_text().ok()?).ok()?;
        log.lock().unwrap().push(call.clone());
        let payload = answer(call["method"].as_str()?, &call["params"]);
        socket
            .send(json!({"type": "res", "id": call["id"], "ok": true, "payload": payload}).to_string().into())
            .ok()?;
    }
}
