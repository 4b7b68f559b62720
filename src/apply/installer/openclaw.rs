//! The gateway's own program, run on the worker's state directory and config.

use std::ffi::OsStr;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use serde_json::Value;

use crate::base::text::one_line;
use crate::base::{Error, Result};
use crate::config::Paths;
use crate::gateway::StateDir;
use crate::gateway::plugin::{ID, host_command};
use crate::model::AgentId;
use crate::policy::Release;

pub struct Openclaw {
    /// The program, or Node and then the program.
    command: Vec<PathBuf>,
    paths: Paths,
    release: Release,
}

impl Openclaw {
    /// `named` is `--openclaw`. A program of another series than the gateway's is refused: it would migrate
    /// the gateway's config and shared database, or fail to read them.
    pub fn find(named: Option<&Path>, directory: &StateDir) -> Result<Self> {
        let found = Self::of_any_release(named, &directory.paths)?;
        let (program, release) = (found.program(), found.release);
        if let Some(owner) = directory.gateway.release.filter(|owner| owner.rules() != release.rules()) {
            return Err(Error::usage(format!(
                "{} is OpenClaw {release}, but {owner} owns {}; nothing was changed. Give that gateway's program \
                 with --openclaw or, after an upgrade, start the new gateway first",
                program.display(),
                directory.paths.state.display()
            )));
        }
        Ok(found)
    }

    /// Only for work that leaves the gateway's config and shared database alone, or once the release is checked.
    pub fn of_any_release(named: Option<&Path>, paths: &Paths) -> Result<Self> {
        let command = named.map(|named| vec![named.to_owned()]).or_else(host_command);
        let command = command.unwrap_or_else(|| vec!["openclaw".into()]);
        let printed = run(&command, paths, &["--version"])?;
        let Some(release) = printed.split_whitespace().find_map(Release::parse) else {
            return Err(Error::usage(format!(
                "`{} --version` names no OpenClaw release; give the gateway's program with --openclaw",
                program_of(&command).display()
            )));
        };
        Ok(Self { command, paths: paths.clone(), release })
    }

    /// As it was named: a path, or a name on `PATH`.
    pub fn program(&self) -> &Path {
        program_of(&self.command)
    }

    pub fn release(&self) -> Release {
        self.release
    }

    /// `--force` confirms a source outside the gateway's catalogue.
    pub fn link(&self, folder: &Path) -> Result<()> {
        let flags = ["plugins", "install", "--force", "--accept-capabilities", "--link"].map(OsStr::new);
        self.run(&[flags.as_slice(), &[folder.as_os_str()]].concat())
    }

    pub fn enable(&self) -> Result<()> {
        self.run(&["plugins", "enable", ID, "--accept-capabilities"])
    }

    /// Asks the gateway to restart once its running turns have ended, and returns at once. Only under a service
    /// manager is that a new process; otherwise Node keeps the code that it has loaded.
    pub fn restart(&self) -> Result<()> {
        self.run(&["gateway", "restart", "--safe"])
    }

    /// `--force` skips the question that we have asked already.
    pub fn uninstall(&self) -> Result<()> {
        self.run(&["plugins", "uninstall", ID, "--force", "--keep-files"])
    }

    /// As `uninstall`, for the add-on, whose files are the gateway's to delete.
    pub fn uninstall_add_on(&self) -> Result<()> {
        self.run(&["plugins", "uninstall", ID, "--force"])
    }

    /// Only for a release that loads plugins while it runs.
    pub fn reload(&self) -> Result<()> {
        self.run(&["plugins", "reload", ID, "--accept-capabilities"])
    }

    pub fn patch_config(&self, patch: &Value) -> Result<()> {
        let mut file = tempfile::NamedTempFile::new()?;
        file.write_all(patch.to_string().as_bytes())?;
        self.run(&[["config", "patch", "--file"].map(OsStr::new).as_slice(), &[file.path().as_os_str()]].concat())
    }

    /// Has its importer take one index, in the state directory of `paths`.
    pub fn import_sessions(&self, paths: &Paths, agent: &AgentId, index: &Path) -> Result<()> {
        let flags = ["doctor", "--session-sqlite", "import", "--session-sqlite-agent", agent, "--session-sqlite-store"];
        run(&self.command, paths, &[flags.map(OsStr::new).as_slice(), &[index.as_os_str()]].concat()).map(drop)
    }

    fn run(&self, args: &[impl AsRef<OsStr>]) -> Result<()> {
        run(&self.command, &self.paths, args).map(drop)
    }
}

fn program_of(command: &[PathBuf]) -> &Path {
    &command[command.len() - 1]
}

/// Returns standard output. A failure quotes all that the program printed.
fn run(start: &[PathBuf], paths: &Paths, args: &[impl AsRef<OsStr>]) -> Result<String> {
    let (program, mut command) = (program_of(start), Command::new(&start[0]));
    command.args(&start[1..]).args(args).stdin(Stdio::null()).env("NO_COLOR", "1");
    command.env("OPENCLAW_STATE_DIR", &paths.state).env("OPENCLAW_CONFIG_PATH", &paths.config);
    let ran = command.output().map_err(|error| {
        Error::usage(format!(
            "cannot run {}: {error}. Put openclaw on PATH or give --openclaw PATH; for a gateway in a container \
             or with a managed config, use `sessionwarden plugin write`",
            program.display()
        ))
    })?;
    let (out, err) = (String::from_utf8_lossy(&ran.stdout), String::from_utf8_lossy(&ran.stderr));
    if ran.status.success() {
        return Ok(out.into_owned());
    }
    let words: Vec<_> = args.iter().map(|arg| arg.as_ref().to_string_lossy()).collect();
    Err(Error::failed(format!(
        "`{} {}` failed ({}): {}",
        program.display(),
        words.join(" "),
        ran.status,
        one_line(&format!("{out} {err}"))
    )))
}
