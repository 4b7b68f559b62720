//! Where the state directory and the configs are, found as the gateway finds them.

mod env_files;

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Component, Path, PathBuf};

use crate::base::{Context, Error, Result};

/// What the command line says.
#[derive(Clone, Debug, Default)]
pub struct Locations {
    pub state_dir: Option<PathBuf>,
    pub profile: Option<String>,
    pub config: Option<PathBuf>,
}

/// All absolute.
#[derive(Clone, Debug)]
pub struct Paths {
    pub home: PathBuf,
    pub state: PathBuf,
    pub config: PathBuf,
    /// The config was named, so its absence is a mistake and not a wish for the defaults.
    pub config_required: bool,
    /// Likewise for the state directory.
    pub state_was_named: bool,
    /// `<state>/sessionwarden`.
    pub worker: PathBuf,
    /// The strongest first.
    dotenv_files: Vec<PathBuf>,
}

/// Trimmed; blank counts as not set.
fn named_path(value: &OsStr) -> Option<PathBuf> {
    Some(value.as_bytes().trim_ascii()).filter(|bytes| !bytes.is_empty()).map(|bytes| OsStr::from_bytes(bytes).into())
}

fn variable(name: &str) -> Option<PathBuf> {
    named_path(&std::env::var_os(name)?)
}

/// Expands a leading `~`, and anchors a relative path at the working directory.
/// As in the gateway, `..` drops the name before it, even if that is a link or does not exist.
pub fn expand(path: &Path, home: &Path) -> Result<PathBuf> {
    let path = path.strip_prefix("~").map_or_else(|_| path.to_owned(), |rest| home.join(rest));
    let mut expanded = PathBuf::new();
    for part in std::path::absolute(&path).at(&path)?.components() {
        if part == Component::ParentDir {
            expanded.pop();
        } else {
            expanded.push(part);
        }
    }
    Ok(expanded)
}

const STATE_NAMES: [&str; 2] = [".openclaw", ".clawdbot"];
const CONFIG_NAMES: [&str; 2] = ["openclaw.json", "clawdbot.json"];

/// The first that exists, else the first.
fn existing(folder: &Path, names: [&str; 2]) -> PathBuf {
    names.iter().map(|name| folder.join(name)).find(|path| path.exists()).unwrap_or_else(|| folder.join(names[0]))
}

impl Paths {
    /// A `.env` in the directory first chosen may name another directory or config, and the gateway follows it.
    pub fn resolve(locations: &Locations) -> Result<Self> {
        if locations.state_dir.as_ref().is_some_and(|dir| named_path(dir.as_os_str()).is_none()) {
            return Err(Error::usage("--state-dir is blank; name the gateway's state directory"));
        }
        let first = Self::choose(locations, variable)?;
        let dotenv = first.dotenv_variables();
        let or_in_dotenv = |name: &str| variable(name).or_else(|| named_path(dotenv.get(name)?.as_ref()));
        let mut paths = Self::choose(locations, or_in_dotenv)?;
        paths.dotenv_files.retain(|file| !first.dotenv_files.contains(file));
        paths.dotenv_files.splice(..0, first.dotenv_files);
        Ok(paths)
    }

    fn choose(locations: &Locations, selector: impl Fn(&str) -> Option<PathBuf>) -> Result<Self> {
        let user_home = variable("HOME")
            .or_else(|| variable("USERPROFILE"))
            .or_else(std::env::home_dir)
            .unwrap_or_else(|| "/".into());
        let home = expand(&variable("OPENCLAW_HOME").unwrap_or_else(|| user_home.clone()), &user_home)?;
        // A profile comes before a `.env`, but not before the environment.
        let named_state =
            if locations.profile.is_some() { variable("OPENCLAW_STATE_DIR") } else { selector("OPENCLAW_STATE_DIR") };
        let named_state = locations.state_dir.clone().or(named_state);
        let is_by_default = named_state.is_none() && locations.profile.is_none();
        let state = match (named_state, locations.profile.as_deref()) {
            (Some(named), _) => expand(&named, &home)?,
            (None, None) => existing(&home, STATE_NAMES),
            (None, Some(profile)) if profile.eq_ignore_ascii_case("default") => home.join(".openclaw"),
            (None, Some(profile))
                if !profile.is_empty() && profile.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c)) =>
            {
                home.join(format!(".openclaw-{profile}"))
            }
            (None, Some(_)) => return Err(Error::usage("--profile: use only letters, digits, - and _")),
        };
        let named = locations.config.clone().or_else(|| selector("OPENCLAW_CONFIG_PATH"));
        let mut paths = Self::in_state(state, home);
        paths.state_was_named = !is_by_default;
        if let Some(named) = named {
            paths.config = expand(&named, &paths.home)?;
            paths.config_required = true;
        } else if is_by_default && !paths.config.exists() {
            let older = existing(&paths.home.join(STATE_NAMES[1]), CONFIG_NAMES);
            if older.exists() {
                paths.config = older;
            }
        }
        if is_by_default && paths.config_required {
            paths.dotenv_files.insert(1, paths.config.with_file_name(".env"));
        }
        Ok(paths)
    }

    /// Ignores the environment.
    pub fn in_state(state: PathBuf, home: PathBuf) -> Self {
        let config = existing(&state, CONFIG_NAMES);
        let mut dotenv_files = vec![state.join(".env")];
        if STATE_NAMES.iter().any(|name| state == home.join(name)) {
            dotenv_files.push(home.join(".config/openclaw/gateway.env"));
        }
        Self {
            home,
            config,
            config_required: false,
            state_was_named: false,
            worker: state.join("sessionwarden"),
            state,
            dotenv_files,
        }
    }

    /// For a command that has nothing to do in a new directory.
    pub fn require_named_state(&self) -> Result<()> {
        if self.state_was_named && !self.state.try_exists().unwrap_or(true) {
            return Err(Error::usage(
                "there is no such state directory; check --state-dir, --profile and OPENCLAW_STATE_DIR",
            ))
            .at(&self.state);
        }
        Ok(())
    }

    pub fn worker_config(&self) -> PathBuf {
        existing(&self.worker, ["config.json5", "config.json"])
    }

    pub fn locks(&self) -> PathBuf {
        self.worker.join("locks")
    }

    pub fn journal(&self) -> PathBuf {
        self.worker.join("journal.sqlite")
    }

    pub fn shared_database(&self) -> PathBuf {
        self.state.join("state/openclaw.sqlite")
    }

    /// Its presence says that `import --upgrade` has finished here.
    pub fn upgrade_marker(&self) -> PathBuf {
        self.worker.join("upgraded")
    }
}
