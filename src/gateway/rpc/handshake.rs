//! Logging in: the signed `connect` request, and what the gateway grants.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use super::socket::Socket;
use super::{Answer, Device, Refusal};
use crate::base::{Error, Result};
use crate::config::credentials::{Login, Secret};

const PROTOCOL: u32 = 4;
/// The gateway takes client ids from a fixed list. This is the one for command-line tools, and their mode.
const CLIENT: &str = "cli";
const ROLE: &str = "operator";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Rights {
    /// A turn started with these would run as the gateway's owner.
    Admin,
    /// Turns started with these run as somebody other than the owner.
    Stranger,
}

impl Rights {
    fn scope(self) -> &'static str {
        match self {
            Self::Admin => "operator.admin",
            Self::Stranger => "operator.write",
        }
    }
}

#[derive(Clone, Debug)]
pub struct Hello {
    pub version: String,
    /// Told to admins only.
    pub state_dir: Option<PathBuf>,
    /// The calls that it offers, its plugins' included.
    pub methods: Vec<String>,
    uptime: Duration,
    received: Instant,
}

impl Hello {
    pub fn uptime(&self) -> Duration {
        self.uptime + self.received.elapsed()
    }
}

pub struct Connection {
    socket: Socket,
    pub hello: Hello,
}

impl Connection {
    /// Without a `device`, the gateway records nothing, but grants rights on loopback only.
    pub fn open(login: &Login, rights: Rights, device: Option<&Device>) -> Result<Self> {
        let (mut socket, challenge) = Socket::open(&login.url)?;
        let hello = socket.call("connect", request(login, rights, device, &challenge))?;
        let hello = hello.map_err(|refusal| Error::try_later(advice(login, &refusal)))?;
        check_scopes(&hello, rights, device)?;
        let hello = Hello {
            version: hello["server"]["version"].as_str().unwrap_or_default().to_owned(),
            state_dir: hello["snapshot"]["stateDir"].as_str().map(PathBuf::from),
            methods: serde_json::from_value(hello["features"]["methods"].clone()).unwrap_or_default(),
            uptime: Duration::from_millis(hello["snapshot"]["uptimeMs"].as_u64().unwrap_or(0)),
            received: Instant::now(),
        };
        Ok(Self { socket, hello })
    }

    pub fn call(&mut self, method: &str, params: Value) -> Result<Answer> {
        self.socket.call(method, params)
    }
}

fn request(login: &Login, rights: Rights, device: Option<&Device>, challenge: &Value) -> Value {
    let (platform, scope) = (std::env::consts::OS, rights.scope());
    let name = if rights == Rights::Stranger { "sessionwarden spool" } else { "sessionwarden" };
    let (auth, token) = match &login.secret {
        Secret::Token(token) => (json!({"token": token}), token.as_str()),
        Secret::Password(password) => (json!({"password": password}), ""),
        Secret::None => (json!({}), ""),
    };
    let mut request = json!({
        "minProtocol": PROTOCOL,
        "maxProtocol": PROTOCOL,
        "client": {
            "id": CLIENT, "mode": CLIENT, "displayName": name,
            "version": env!("CARGO_PKG_VERSION"), "platform": platform,
        },
        "role": ROLE,
        "scopes": [scope],
        "auth": auth,
    });
    if let Some(device) = device {
        let (id, at, nonce) = (device.id(), &challenge["ts"], challenge["nonce"].as_str().unwrap_or_default());
        let signature =
            device.sign(&format!("v3|{id}|{CLIENT}|{CLIENT}|{ROLE}|{scope}|{at}|{token}|{nonce}|{platform}|"));
        request["device"] =
            json!({"id": id, "publicKey": device.public_key(), "signature": signature, "signedAt": at, "nonce": nonce});
    }
    request
}

/// A login can succeed with no scope at all, and 2026.7 gives a device every scope that it ever had.
fn check_scopes(hello: &Value, rights: Rights, device: Option<&Device>) -> Result<()> {
    let granted =
        |rights: Rights| hello["auth"]["scopes"].as_array().is_some_and(|all| all.contains(&rights.scope().into()));
    let fix = match device {
        Some(device) => format!("run `openclaw devices remove {}`, and the worker pairs afresh", device.id()),
        None => "run the worker on the gateway's host, or in its network namespace".to_owned(),
    };
    if rights == Rights::Stranger && granted(Rights::Admin) {
        Err(Error::try_later(format!("the gateway would give spooled messages the owner's rights; {fix}")))
    } else if !granted(rights) {
        Err(Error::try_later(format!("the gateway did not grant the scope {}; {fix}", rights.scope())))
    } else {
        Ok(())
    }
}

fn advice(login: &Login, refusal: &Refusal) -> String {
    let (url, code) = (&login.url, refusal.details["code"].as_str().unwrap_or_default());
    if code == "PAIRING_REQUIRED" {
        let request = refusal.details["requestId"].as_str().unwrap_or("--latest").escape_debug();
        format!(
            "the gateway at {url} wants this worker approved; on its host, run `openclaw devices approve {request}`"
        )
    } else if code.starts_with("AUTH_") || code == "DEVICE_IDENTITY_REQUIRED" {
        let fix = format!("the worker went by {}; give it the secret that the gateway was started with", login.source);
        format!("the gateway at {url} refused the login ({}); {fix}", code.escape_debug())
    } else if refusal.code == "UNAVAILABLE" {
        format!("the gateway at {url} is starting or stopping")
    } else {
        format!("the gateway at {url} refused the login: {refusal}")
    }
}
