//! Logging in: the signed `connect` request, and what the gateway grants.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

use super::calls::Call;
use super::socket::{Challenge, Socket};
use super::{Answer, Device, Dialect, Refusal};
use crate::base::{Error, Result};
use crate::config::credentials::{Login, Secret};
use crate::model::shell::for_shell;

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
    /// In the gateway's list of devices.
    pub(in crate::gateway) fn device_name(self) -> &'static str {
        match self {
            Self::Admin => "sessionwarden",
            Self::Stranger => "sessionwarden spool",
        }
    }

    fn scope(self) -> &'static str {
        match self {
            Self::Admin => "operator.admin",
            Self::Stranger => "operator.write",
        }
    }
}

#[derive(Debug)]
pub struct Hello {
    pub version: String,
    pub dialect: Dialect,
    /// Told to admins only.
    pub state_dir: Option<PathBuf>,
    /// The calls that it offers, its plugins' included.
    pub methods: Vec<String>,
    uptime: Duration,
    received: Instant,
}

impl Hello {
    pub fn uptime(&self) -> Duration {
        self.uptime + self.age()
    }

    /// How long ago the gateway said this.
    pub fn age(&self) -> Duration {
        self.received.elapsed()
    }
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Connect<'a> {
    min_protocol: u32,
    max_protocol: u32,
    client: Program,
    role: &'static str,
    scopes: [&'static str; 1],
    auth: Credentials<'a>,
    #[serde(skip_serializing_if = "Option::is_none")]
    device: Option<Proof<'a>>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Program {
    id: &'static str,
    mode: &'static str,
    display_name: &'static str,
    version: &'static str,
    platform: &'static str,
}

#[derive(Serialize)]
#[serde(untagged)]
enum Credentials<'a> {
    Token { token: &'a str },
    Password { password: &'a str },
    None {},
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Proof<'a> {
    id: String,
    public_key: String,
    signature: String,
    signed_at: u64,
    nonce: &'a str,
}

/// What is missing here counts against the login: no scope, no directory, no plugin, and a gateway that has just started.
#[derive(Deserialize)]
struct Connected {
    server: Server,
    #[serde(default)]
    auth: Granted,
    #[serde(default)]
    snapshot: GatewaySnapshot,
    #[serde(default)]
    features: Features,
}

#[derive(Deserialize)]
struct Server {
    version: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Granted {
    scopes: Vec<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct GatewaySnapshot {
    state_dir: Option<PathBuf>,
    uptime_ms: u64,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Features {
    methods: Vec<String>,
}

impl Call for Connect<'_> {
    const METHOD: &'static str = "connect";
    type Answer = Connected;
}

pub struct Connection {
    socket: Socket,
    pub hello: Hello,
}

impl Connection {
    /// Without a `device`, the gateway records nothing, but grants rights on loopback only.
    pub fn open(login: &Login, rights: Rights, device: Option<&Device>) -> Result<Self> {
        let (socket, challenge) = Socket::open(&login.url)?;
        let answer = socket.call(&request(login, rights, device, &challenge))?;
        let Connected { server, auth, snapshot, features } =
            answer.map_err(|refusal| Error::try_later(advice(login, &refusal)))?;
        check_scopes(&auth.scopes, rights, device)?;
        let hello = Hello {
            dialect: Dialect::of(&server.version),
            version: server.version,
            state_dir: snapshot.state_dir,
            methods: features.methods,
            uptime: Duration::from_millis(snapshot.uptime_ms),
            received: Instant::now(),
        };
        Ok(Self { socket, hello })
    }

    pub fn is_open(&self) -> bool {
        self.socket.is_open()
    }

    pub fn call<C: Call>(&self, request: &C) -> Result<Answer<C::Answer>> {
        self.socket.call(request)
    }

    pub fn poll<C: Call>(&self, topic: &str, request: &C) -> Result<Option<Answer<C::Answer>>> {
        self.socket.poll(topic, request)
    }
}

fn request<'a>(login: &'a Login, rights: Rights, device: Option<&Device>, challenge: &'a Challenge) -> Connect<'a> {
    let (platform, scope) = (std::env::consts::OS, rights.scope());
    let (auth, token) = match &login.secret {
        Secret::Token(token) => (Credentials::Token { token }, token.as_str()),
        Secret::Password(password) => (Credentials::Password { password }, ""),
        Secret::None => (Credentials::None {}, ""),
    };
    let prove = |device: &Device| {
        let (id, Challenge { nonce, ts }) = (device.id(), challenge);
        let signature =
            device.sign(&format!("v3|{id}|{CLIENT}|{CLIENT}|{ROLE}|{scope}|{ts}|{token}|{nonce}|{platform}|"));
        Proof { id, public_key: device.public_key(), signature, signed_at: *ts, nonce }
    };
    let display_name = rights.device_name();
    Connect {
        min_protocol: PROTOCOL,
        max_protocol: PROTOCOL,
        client: Program { id: CLIENT, mode: CLIENT, display_name, version: env!("CARGO_PKG_VERSION"), platform },
        role: ROLE,
        scopes: [scope],
        auth,
        device: device.map(prove),
    }
}

/// A login can succeed with no scope at all, and 2026.7 gives a device every scope that it ever had.
fn check_scopes(scopes: &[String], rights: Rights, device: Option<&Device>) -> Result<()> {
    let granted = |rights: Rights| scopes.iter().any(|scope| scope == rights.scope());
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
    let (url, code) = (&login.url, refusal.detail("code").unwrap_or_default());
    if code == "PAIRING_REQUIRED" {
        let request = for_shell(refusal.detail("requestId").unwrap_or("--latest"));
        format!(
            "the gateway at {url} wants this worker approved; on its host, run `openclaw devices approve {request}`"
        )
    } else if code.starts_with("AUTH_") || code == "DEVICE_IDENTITY_REQUIRED" {
        let fix = format!("the worker went by {}; give it the secret that the gateway was started with", login.source);
        format!("the gateway at {url} refused the login ({}); {fix}", code.escape_debug())
    } else if refusal.is_unavailable() {
        format!("the gateway at {url} is starting or stopping")
    } else {
        format!("the gateway at {url} refused the login: {refusal}")
    }
}
