//! Where the state directory and the configs are, found as the gateway finds them.

use std::path::{Path, PathBuf};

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
}

fn variable(name: &str) -> Option<PathBuf> {
    std::env::var_os(name).filter(|value| !value.as_encoded_bytes().trim_ascii().is_empty()).map(PathBuf::from)
}

/// Expands a leading `~`, and anchors a relative path at the working directory.
pub fn expand(path: &Path, home: &Path) -> Result<PathBuf> {
    let path = path.strip_prefix("~").map_or_else(|_| path.to_owned(), |rest| home.join(rest));
    Ok(std::path::absolute(&path).at(&path)?.components().collect())
}

/// The first that exists, else the first.
fn existing(folder: &Path, names: [&str; 2]) -> PathBuf {
    names.iter().map(|name| folder.join(name)).find(|path| path.exists()).unwrap_or_else(|| folder.join(names[0]))
}

impl Paths {
    pub fn resolve(locations: &Locations) -> Result<Self> {
        if locations.state_dir.as_ref().is_some_and(|dir| dir.as_os_str().as_encoded_bytes().trim_ascii().is_empty()) {
            return Err(Error::usage("--state-dir is blank; name the gateway's state directory"));
        }
        let user_home = variable("HOME")
            .or_else(|| variable("USERPROFILE"))
            .or_else(std::env::home_dir)
            .unwrap_or_else(|| "/".into());
        let home = expand(&variable("OPENCLAW_HOME").unwrap_or_else(|| user_home.clone()), &user_home)?;
        let state = match (
            locations.state_dir.clone().or_else(|| variable("OPENCLAW_STATE_DIR")),
            locations.profile.as_deref(),
        ) {
            (Some(named), _) => expand(&named, &home)?,
            (None, None) => existing(&home, [".openclaw", ".clawdbot"]),
            (None, Some(profile)) if profile.eq_ignore_ascii_case("default") => home.join(".openclaw"),
            (None, Some(profile))
                if !profile.is_empty() && profile.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c)) =>
            {
                home.join(format!(".openclaw-{profile}"))
            }
            (None, Some(_)) => return Err(Error::usage("--profile: use only letters, digits, - and _")),
        };
        let named = locations.config.clone().or_else(|| variable("OPENCLAW_CONFIG_PATH"));
        let mut paths = Self::in_state(state, home);
        paths.state_was_named =
            locations.state_dir.is_some() || locations.profile.is_some() || variable("OPENCLAW_STATE_DIR").is_some();
        if let Some(named) = named {
            paths.config = expand(&named, &paths.home)?;
            paths.config_required = true;
        }
        Ok(paths)
    }

    /// Ignores the environment.
    pub fn in_state(state: PathBuf, home: PathBuf) -> Self {
        let config = existing(&state, ["openclaw.json", "clawdbot.json"]);
        Self {
            home,
            config,
            config_required: false,
            state_was_named: false,
            worker: state.join("sessionwarden"),
            state,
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
