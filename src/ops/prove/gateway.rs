//! The scratch gateway: its config and environment, its start, and reading its store.

use std::fs::{self, File};
use std::net::{Ipv4Addr, TcpListener};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::Arc;
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use crate::base::text::one_line;
use crate::base::{Context, Error, Result, files};
use crate::config::Paths;
use crate::gateway::rpc::Answer;
use crate::gateway::rpc::calls::Call;
use crate::gateway::{Client, Link, Overrides, StateDir, plugin};
use crate::model::{AgentId, Entry, SessionKey};
use crate::store::{Stores, new_id};

/// A start takes 10 to 30 s on two idle cores.
const START_LASTS: Duration = Duration::from_secs(600);
const LOG_LINES_SHOWN: usize = 6;
const STATE_FOLDER: &str = "trial-state";
const TRIAL_PLUGIN: &str = "sessionwarden-trial";

const SWITCHED_ON: [&str; 8] = [
    "NO_COLOR",
    "DO_NOT_TRACK",
    "OPENCLAW_NO_AUTO_UPDATE",
    "OPENCLAW_NO_RESPAWN",
    "OPENCLAW_DISABLE_BONJOUR",
    "OPENCLAW_SKIP_BROWSER_CONTROL_SERVER",
    "OPENCLAW_SKIP_CANVAS_HOST",
    "OPENCLAW_SKIP_GMAIL_WATCHER",
];

pub fn paths_in(folder: &Path) -> Paths {
    Paths::in_state(folder.join(STATE_FOLDER), folder.to_owned())
}

pub struct ScratchGateway {
    pub directory: StateDir,
    pub client: Arc<Client>,
    pub agent: AgentId,
    stores: Stores,
    _process: Process,
}

struct Process(Child);

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}

struct Setup<'a> {
    folder: &'a Path,
    command: &'a [PathBuf],
    port: u16,
    model_port: u16,
}

impl ScratchGateway {
    pub fn start(folder: &Path, command: &[PathBuf]) -> Result<Self> {
        let listeners = [TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?, TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?];
        let (port, model_port) = (listeners[0].local_addr()?.port(), listeners[1].local_addr()?.port());
        drop(listeners);
        let setup = Setup { folder, command, port, model_port };
        setup.write_files()?;
        let needed = setup.needed_config();
        setup.write_config(&with_savings(needed.clone()))?;
        setup.require_scratch_state()?;
        // A gateway does not start with a key that it does not know, and a later one may have dropped some.
        Self::launch(&setup)?.or_else(|_| setup.write_config(&needed).and_then(|()| Self::launch(&setup)?))
    }

    /// The inner error is that of a gateway that has exited.
    fn launch(setup: &Setup) -> Result<Result<Self>> {
        let (paths, log) = (paths_in(setup.folder), setup.folder.join("output.log"));
        let output = File::create(&log).at(&log)?;
        let mut command = setup.openclaw(&["gateway", "run"]);
        command.stdout(output.try_clone()?).stderr(output);
        let mut process = Process(command.spawn().map_err(|error| setup.cannot_run(&error))?);
        let began = Instant::now();
        loop {
            std::thread::sleep(Duration::from_millis(250));
            if let Some(status) = process.0.try_wait()? {
                return Ok(Err(Error::failed(format!("the scratch gateway ended with {status}: {}", end_of(&log)))));
            }
            let log_in = |directory: StateDir| Ok((Link::for_reading().connect(&directory)?, directory));
            match StateDir::load(&paths, Overrides::default()).and_then(log_in) {
                Ok((client, directory)) => {
                    let (agent, stores) = (AgentId::main(), Stores::default());
                    return Ok(Ok(Self { directory, client, agent, stores, _process: process }));
                }
                Err(error) if began.elapsed() > START_LASTS => {
                    return Err(Error::failed(format!("the scratch gateway did not start: {error}. {}", end_of(&log))));
                }
                Err(_) => {}
            }
        }
    }

    pub fn call<C: Call>(&self, request: &C) -> Result<Answer<C::Answer>> {
        self.client.call(&self.directory, request)
    }

    /// A call without which the trial cannot go on.
    pub fn ask<C: Call>(&self, request: &C) -> Result<C::Answer> {
        self.call(request)?
            .map_err(|refusal| Error::failed(format!("the scratch gateway refused {}: {refusal}", C::METHOD)))
    }

    /// The entry and its transcript. They are read as in earnest, so a store that the worker misreads fails the trial.
    pub fn session(&self, key: &SessionKey) -> Result<Option<(Entry, Vec<String>)>> {
        let store = self.directory.layout.store(&self.agent);
        let Some(reader) = self.directory.read_store(&self.stores, &store)? else { return Ok(None) };
        let Some(entry) = reader.entry(key)? else { return Ok(None) };
        let mut events = Vec::new();
        reader.for_each_event(&entry.session_id().unwrap_or_default(), |json| {
            events.push(json.to_owned());
            Ok(())
        })?;
        Ok(Some((entry, events)))
    }
}

impl Setup<'_> {
    /// The trial's plugin imports from the other, so the folders have the names that they have in the source.
    fn write_files(&self) -> Result<()> {
        plugin::write(&self.folder.join("plugin"))?;
        let trial = self.folder.join("plugin-trial");
        for folder in [&trial, &self.folder.join("tmp"), &paths_in(self.folder).state] {
            files::create_private_dir(folder)?;
        }
        plugin::TRIAL_FILES
            .iter()
            .try_for_each(|file| files::write_atomically(&trial.join(file.name), &trial, file.text.as_bytes()))
    }

    fn write_config(&self, config: &Value) -> Result<()> {
        files::write_atomically(&paths_in(self.folder).config, self.folder, config.to_string().as_bytes())
    }

    fn needed_config(&self) -> Value {
        let model = json!({"id": "trial", "name": "trial", "contextWindow": 128_000, "maxTokens": 1024});
        let url = format!("http://127.0.0.1:{}/v1", self.model_port);
        json!({
            "gateway": {"mode": "local", "bind": "loopback", "port": self.port, "auth": {"mode": "token", "token": new_id()}},
            "logging": {"file": self.folder.join("gateway.log")},
            "plugins": {
                "allow": [plugin::ID, TRIAL_PLUGIN],
                "load": {"paths": [self.folder.join("plugin"), self.folder.join("plugin-trial")]},
                "entries": {plugin::ID: {"enabled": true}, TRIAL_PLUGIN: {"enabled": true}},
            },
            "models": {"providers": {"trial": {"baseUrl": url, "apiKey": "none", "api": "openai-completions", "models": [model]}}},
            "agents": {"defaults": {"model": {"primary": "trial/trial"}}},
            "session": {"dmScope": "per-channel-peer"},
        })
    }

    /// Of the user's environment it has only `PATH`.
    fn openclaw(&self, args: &[&str]) -> Command {
        let (folder, paths) = (self.folder, paths_in(self.folder));
        let mut command = Command::new(&self.command[0]);
        command.args(&self.command[1..]).args(args).stdin(Stdio::null());
        command.envs(SWITCHED_ON.map(|name| (name, "1"))).env("TZ", "UTC");
        command.env("TMPDIR", folder.join("tmp")).env("NODE_COMPILE_CACHE", folder.join("tmp/compiled"));
        command.env("OPENCLAW_STATE_DIR", paths.state).env("OPENCLAW_CONFIG_PATH", paths.config);
        command.env("OPENCLAW_GATEWAY_PORT", self.port.to_string());
        command.env("SESSIONWARDEN_TRIAL_MODEL_PORT", self.model_port.to_string());
        command.env("NODE_OPTIONS", format!("--require={}", json!(folder.join("plugin-trial/no-network.cjs"))));
        command
    }

    /// A program from `PATH` can be a script that chooses a state directory itself, or runs a container.
    fn require_scratch_state(&self) -> Result<()> {
        let [program] = self.command else { return Ok(()) };
        let printed = self.openclaw(&["config", "file"]).output().map_err(|error| self.cannot_run(&error))?;
        if String::from_utf8_lossy(&printed.stdout).contains(STATE_FOLDER) {
            return Ok(());
        }
        Err(Error::failed(format!(
            "`{} config file` does not name the scratch config, so no gateway was started; give the gateway's \
             openclaw.mjs with --openclaw. It printed: {}",
            program.display(),
            one_line(&String::from_utf8_lossy(&[printed.stdout, printed.stderr].concat()))
        )))
    }

    fn cannot_run(&self, error: &std::io::Error) -> Error {
        Error::failed(format!(
            "cannot run {}: {error}. Run `sessionwarden prove` where the gateway is installed, or give --openclaw PATH",
            self.command[0].display()
        ))
    }
}

/// Adds the settings that only save time.
fn with_savings(mut config: Value) -> Value {
    config["gateway"]["controlUi"] = json!({"enabled": false});
    config["plugins"]["slots"] = json!({"memory": "none"});
    config["models"]["catalogRefresh"] = json!({"enabled": false});
    config["agents"]["defaults"]["skipBootstrap"] = json!(true);
    config["agents"]["defaults"]["skills"] = json!([]);
    config["agents"]["defaults"]["heartbeat"] = json!({"every": "0m"});
    config["tools"] = json!({"deny": ["*"]});
    config["cron"] = json!({"enabled": false});
    config["update"] = json!({"checkOnStart": false});
    config["discovery"] = json!({"mdns": {"mode": "off"}});
    config
}

fn end_of(log: &Path) -> String {
    let text = String::from_utf8_lossy(&fs::read(log).unwrap_or_default()).into_owned();
    let lines: Vec<_> = text.lines().collect();
    one_line(&lines[lines.len().saturating_sub(LOG_LINES_SHOWN)..].join(" "))
}
