//! The daemon as a service of the gateway's user: a systemd user unit, or a launchd agent.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use sha2::{Digest, Sha256};

use crate::base::text::one_line;
use crate::base::{Context, Error, Result, files};
use crate::config::Paths;
use crate::model::shell::for_shell;

const UNIT: &str = include_str!("../../../packaging/systemd/sessionwarden.service");
const AGENT: &str = include_str!("../../../packaging/launchd/sessionwarden.plist");
/// Tells our file from one that the operator has written.
const MARK: &str = "Written by sessionwarden setup, which may write it anew.";
const NAME: &str = "sessionwarden";
/// The packaged timer, which serves the usual state directory.
const TIMER: &str = "sessionwarden-once.timer";

#[derive(Clone, Copy, PartialEq)]
enum Manager {
    Systemd,
    Launchd,
}

pub struct Service {
    manager: Manager,
    /// Each state directory has its own.
    name: String,
    pub file: PathBuf,
    paths: Paths,
}

#[derive(Clone, Copy, PartialEq)]
pub enum ServiceFile {
    Missing,
    /// Ours, for another program or from another version.
    Outdated,
    Current,
    /// The operator's, which `setup` does not rewrite.
    HandWritten,
}

impl Service {
    /// The error says why no service can be had here.
    pub fn find(paths: &Paths) -> Result<Self> {
        if ask("systemctl", &["--user", "show-environment"])? {
            Self::under(Manager::Systemd, paths)
        } else if ask("launchctl", &["print", &domain()])? {
            Self::under(Manager::Launchd, paths)
        } else {
            Err(Error::failed("there is neither systemctl nor launchctl on PATH"))
        }
    }

    /// `None` if there is none to remove. A file whose manager does not answer is an error, as its daemon would return.
    pub fn existing(paths: &Paths) -> Result<Option<Self>> {
        let is_set_up = |it: &Self| it.file.exists() || it.is_enabled() || it.is_running() || it.timer().is_some();
        Self::find(paths).map(|service| Some(service).filter(is_set_up)).or_else(|why| {
            let mut each = [Manager::Systemd, Manager::Launchd].into_iter().flat_map(|it| Self::under(it, paths));
            let Some(service) = each.find(|service| service.file.exists()) else { return Ok(None) };
            let problem = format!("this service cannot be stopped: {why}. Log in as this user, or delete the file");
            Err(Error::failed(problem)).at(&service.file)
        })
    }

    fn under(manager: Manager, paths: &Paths) -> Result<Self> {
        let home = std::env::home_dir().ok_or_else(|| Error::failed("this user has no home directory"))?;
        let name = name_for(&usual_path(&paths.state, &home), &home);
        let file = match manager {
            Manager::Systemd => {
                let config = std::env::var_os("XDG_CONFIG_HOME").map(PathBuf::from).filter(|path| path.is_absolute());
                config.unwrap_or(home.join(".config")).join(format!("systemd/user/{name}.service"))
            }
            Manager::Launchd => home.join(format!("Library/LaunchAgents/{name}.plist")),
        };
        Ok(Self { manager, name, file, paths: paths.clone() })
    }

    /// Such as `the systemd user unit sessionwarden`.
    pub fn describe(&self) -> String {
        let kind = if self.manager == Manager::Systemd { "systemd user unit" } else { "launchd agent" };
        format!("the {kind} {}", self.name)
    }

    /// What else the operator should know of a service that runs.
    pub fn advice(&self) -> String {
        match self.manager {
            Manager::Systemd => format!(
                "`journalctl --user -u {}` shows its log, and `loginctl enable-linger` keeps it up after you log out.",
                self.name
            ),
            Manager::Launchd => format!("Its log is ~/Library/Logs/{}.log.", self.name),
        }
    }

    pub fn compare_file(&self) -> Result<ServiceFile> {
        Ok(match files::read_text(&self.file, 1 << 20)? {
            None => ServiceFile::Missing,
            Some(text) if !text.contains(MARK) => ServiceFile::HandWritten,
            Some(text) if text == self.text()? => ServiceFile::Current,
            Some(_) => ServiceFile::Outdated,
        })
    }

    /// It may be, with no file of ours: the Debian package brings a unit.
    pub fn is_enabled(&self) -> bool {
        match self.manager {
            Manager::Systemd => systemctl(&["is-enabled", &self.unit()]).is_ok(),
            Manager::Launchd => run("launchctl", &["print", &self.target()]).is_ok(),
        }
    }

    pub fn is_running(&self) -> bool {
        match self.manager {
            Manager::Systemd => systemctl(&["is-active", &self.unit()]).is_ok(),
            Manager::Launchd => run("launchctl", &["print", &self.target()]).is_ok_and(|it| it.contains("pid = ")),
        }
    }

    /// The timer that makes passes in the daemon's place, if it is enabled.
    pub fn timer(&self) -> Option<&'static str> {
        let may_have = self.manager == Manager::Systemd && self.name == NAME;
        (may_have && systemctl(&["is-enabled", TIMER]).is_ok()).then_some(TIMER)
    }

    pub fn write(&self) -> Result<()> {
        let folder = self.file.parent().unwrap_or(&self.file);
        files::create_private_dir(folder)?;
        files::write_atomically(&self.file, folder, self.text()?.as_bytes())
    }

    /// Enables it, and starts a new process.
    pub fn restart(&self) -> Result<()> {
        match self.manager {
            Manager::Systemd => {
                systemctl(&["daemon-reload"])?;
                systemctl(&["enable", &self.unit()])?;
                systemctl(&["restart", &self.unit()])
            }
            Manager::Launchd => {
                self.stop()?;
                run("launchctl", &["bootstrap", &domain(), &self.file.to_string_lossy()]).map(drop)
            }
        }
    }

    /// Stops it and any timer for good, and deletes its file.
    pub fn remove(&self) -> Result<()> {
        if let Some(timer) = self.timer() {
            systemctl(&["disable", "--now", timer])?;
        }
        self.stop()?;
        let had_file = files::if_exists(fs::remove_file(&self.file)).at(&self.file)?.is_some();
        if had_file && self.manager == Manager::Systemd { systemctl(&["daemon-reload"]) } else { Ok(()) }
    }

    fn stop(&self) -> Result<()> {
        match self.manager {
            _ if !self.is_enabled() && !self.is_running() => Ok(()),
            Manager::Systemd => systemctl(&["disable", "--now", &self.unit()]),
            Manager::Launchd => {
                run("launchctl", &["bootout", &self.target()])?;
                // It returns before the job has gone, and refuses to load it again until then. `ExitTimeOut` is 60 s.
                let mut looks = 0..300;
                while self.is_enabled() && looks.next().is_some() {
                    std::thread::sleep(std::time::Duration::from_millis(200));
                }
                Ok(())
            }
        }
    }

    fn unit(&self) -> String {
        format!("{}.service", self.name)
    }

    fn target(&self) -> String {
        format!("{}/{}", domain(), self.name)
    }

    /// The packaged file, for this program and this state directory. A service sees neither our flags nor our variables.
    fn text(&self) -> Result<String> {
        let mut words = vec![std::env::current_exe()?, "--state-dir".into(), self.paths.state.clone()];
        if self.paths.config != Paths::in_state(self.paths.state.clone(), self.paths.home.clone()).config {
            words.extend(["--config".into(), self.paths.config.clone()]);
        }
        if let Some(odd) = words.iter().find(|word| word.to_str().is_none_or(|text| text.contains(char::is_control))) {
            return Err(Error::usage("a service's file cannot hold this path; rename it")).at(odd);
        }
        Ok(match self.manager {
            Manager::Systemd => {
                // systemd expands variables in the arguments, but not in the program's path.
                let arguments = words[1..].iter().map(|word| for_systemd(word).replace('$', "$$"));
                let command: Vec<_> = [for_systemd(&words[0])].into_iter().chain(arguments).collect();
                let unit = UNIT.replace("edit sessionwarden", &format!("edit {}", self.name));
                let unit = unit.replace("ExecStart=sessionwarden", &format!("ExecStart={}", command.join(" ")));
                format!("# {MARK}\n{unit}")
            }
            Manager::Launchd => {
                let command: Vec<_> = words.iter().map(for_shell).collect();
                let command = command.join(" ").replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
                AGENT
                    .replace("<plist ", &format!("<!-- {MARK} -->\n<plist "))
                    .replace("<string>sessionwarden<", &format!("<string>{}<", self.name))
                    .replace("sessionwarden.log", &format!("{}.log", self.name))
                    .replace("exec sessionwarden", &format!("exec {command}"))
            }
        })
    }
}

/// One spelling for a state directory, by whatever link it was named: its entry in `home`, or else its real path.
fn usual_path(state: &Path, home: &Path) -> PathBuf {
    let real = state.canonicalize().unwrap_or_else(|_| state.to_owned());
    let entries = fs::read_dir(home).into_iter().flatten().flatten();
    let of_openclaw = entries.filter(|entry| entry.file_name().to_string_lossy().starts_with(".openclaw"));
    let in_home =
        of_openclaw.map(|entry| entry.path()).filter(|path| path.canonicalize().is_ok_and(|it| it == real)).min();
    in_home.unwrap_or(real)
}

/// The plain name for `~/.openclaw`. Any other adds its profile, or else a hash of its path.
fn name_for(state: &Path, home: &Path) -> String {
    let in_home = state.strip_prefix(home).ok().and_then(Path::to_str);
    // `sessionwarden-once` is the timer's.
    let is_usable =
        |name: &&str| *name != "once" && name.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c));
    match in_home.and_then(|name| name.strip_prefix(".openclaw-")).filter(is_usable) {
        _ if in_home == Some(".openclaw") => NAME.to_owned(),
        Some(profile) => format!("{NAME}-{profile}"),
        None => format!("{NAME}-{}", hex::encode(&Sha256::digest(state.as_os_str().as_encoded_bytes())[..4])),
    }
}

fn for_systemd(word: &Path) -> String {
    format!("\"{}\"", word.to_string_lossy().replace('\\', "\\\\").replace('"', "\\\"").replace('%', "%%"))
}

fn domain() -> String {
    format!("gui/{}", nix::unistd::geteuid())
}

fn systemctl(args: &[&str]) -> Result<()> {
    run("systemctl", &[&["--user"], args].concat()).map(drop)
}

/// False if there is no such program. One that is there and fails is an error.
fn ask(program: &str, args: &[&str]) -> Result<bool> {
    run_if_found(program, args).map(|printed| printed.is_some())
}

fn run(program: &str, args: &[&str]) -> Result<String> {
    run_if_found(program, args)?.ok_or_else(|| Error::failed(format!("{program} is not on PATH")))
}

/// Returns standard output.
fn run_if_found(program: &str, args: &[&str]) -> Result<Option<String>> {
    let ran = files::if_exists(Command::new(program).args(args).stdin(Stdio::null()).output());
    let Some(ran) = ran.context(|| program)? else { return Ok(None) };
    if !ran.status.success() {
        let said = one_line(&String::from_utf8_lossy(&ran.stderr));
        return Err(Error::failed(format!("`{program} {}` failed ({}): {said}", args.join(" "), ran.status)));
    }
    Ok(Some(String::from_utf8_lossy(&ran.stdout).into_owned()))
}
