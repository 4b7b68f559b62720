//! The files from which the gateway takes variables.

use std::collections::HashMap;
use std::fs;
use std::path::Path;

use super::Paths;
use crate::base::files;

/// The gateway's limit.
const MAX_FILE_BYTES: u64 = 1024 * 1024;

/// Like the gateway, this skips a file that it cannot read. That shows up as an unset variable, if one is needed.
fn read(path: &Path) -> Vec<u8> {
    let is_usable = path.metadata().is_ok_and(|file| file.is_file() && file.len() <= MAX_FILE_BYTES);
    if is_usable { fs::read(path).unwrap_or_default() } else { Vec::new() }
}

/// `NAME=value` or `export NAME=value`, quoted as for a shell: the forms that the gateway's installer writes.
fn service_variable(line: &str) -> Option<(String, String)> {
    let (name, value) = line.trim().trim_start_matches("export ").split_once('=')?;
    let value = value.trim();
    let value = if value.starts_with(['"', '\'']) { shlex::split(value)?.join(" ") } else { value.to_owned() };
    Some((name.trim().to_owned(), value))
}

impl Paths {
    /// The variables of the `.env` files. The first file that has a name wins.
    pub(super) fn dotenv_variables(&self) -> HashMap<String, String> {
        let mut variables = HashMap::new();
        for path in self.dotenv_files.iter().rev() {
            variables.extend(dotenv_compat::parse(&read(path)));
        }
        variables
    }

    /// Those, and behind them what systemd or launchd gives the gateway's service.
    pub(in crate::config) fn variables(&self) -> HashMap<String, String> {
        let for_launchd = files::list(&self.state.join("service-env")).into_iter().flatten().map(|entry| entry.path());
        let is_gateways = |path: &std::path::PathBuf| {
            path.extension().is_some_and(|extension| extension == "env") && !path.ends_with("ai.openclaw.node.env")
        };
        let mut variables = HashMap::new();
        for path in for_launchd.filter(is_gateways).chain([self.state.join("gateway.systemd.env")]) {
            variables.extend(String::from_utf8_lossy(&read(&path)).lines().filter_map(service_variable));
        }
        variables.extend(self.dotenv_variables());
        variables
    }
}
