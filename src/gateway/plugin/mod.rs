//! The gateway plugin's files: built into the binary, and written to a folder that a gateway loads.

mod pauses;
mod proof;
mod standing;

pub use pauses::{Pausing, was_paused};
pub use proof::{Build, Proof};
pub use standing::{Standing, self_test};

use std::fs::{self, DirBuilder, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use serde_json::Value;
use sha2::{Digest, Sha256};

use super::user::require_gateways_user;
use crate::base::{Context, Error, Result, files};
use crate::config::Paths;
use crate::model::Timestamp;

/// The plugin's name in the gateway's config and commands.
pub const ID: &str = "sessionwarden";

pub struct File {
    pub name: &'static str,
    pub text: &'static str,
}

/// The file `name` in this folder of the project.
macro_rules! built_in {
    ($folder:literal, $name:literal) => {
        File { name: $name, text: include_str!(concat!(env!("CARGO_MANIFEST_DIR"), "/", $folder, "/", $name)) }
    };
}

const MANIFEST: File = built_in!("plugin", "openclaw.plugin.json");
/// In the package, as `packaging/npm/build` lays it out.
const PACKAGED_BINARY: &str = "bin/sessionwarden";

/// Every file of `plugin/`, in the order of writing. `build.rs` lists them.
pub const FILES: &[File] = include!(concat!(env!("OUT_DIR"), "/plugin.rs"));

/// What the scratch gateway of `prove` gets beside the plugin. No other gateway ever does.
pub const TRIAL_FILES: &[File] = include!(concat!(env!("OUT_DIR"), "/plugin-trial.rs"));

/// Names the files that we wrote into a folder, one a line, so that a later version can tell them from the operator's.
const RECORD: &str = ".sessionwarden-files";

/// The plugin has the worker's version.
pub fn version() -> &'static str {
    env!("CARGO_PKG_VERSION")
}

/// Of the built-in plugin's code, which tells two builds of one version apart. `plugin/own-code.js` takes the same.
pub fn digest() -> &'static str {
    static DIGEST: LazyLock<String> = LazyLock::new(|| {
        let mut code: Vec<_> = FILES.iter().filter(|file| file.name.ends_with(".js")).collect();
        code.sort_by_key(|file| file.name);
        let mut hash = Sha256::new();
        for part in code.iter().flat_map(|file| [file.name, "\0", file.text, "\0"]) {
            hash.update(part);
        }
        hex::encode(&hash.finalize()[..8])
    });
    &DIGEST
}

/// What to call a loaded plugin that is not the built-in one.
fn other_version(loaded_version: &str, loaded_digest: &str) -> Option<String> {
    if loaded_version != version() {
        return Some(loaded_version.to_owned());
    }
    (loaded_digest != digest()).then(|| format!("{loaded_version} with other code"))
}

/// Node and the gateway's main file, if the package's plugin has started this process: see `plugin/binary.js`.
pub fn host_command() -> Option<Vec<PathBuf>> {
    let path = |name| std::env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
    Some(vec![path("SESSIONWARDEN_NODE")?, path("SESSIONWARDEN_OPENCLAW")?])
}

/// Where `plugin install` puts the files.
pub fn folder(paths: &Paths) -> PathBuf {
    paths.worker.join("plugin")
}

/// Where the gateway finds the plugin with no path in its config.
pub fn extensions_folder(paths: &Paths) -> PathBuf {
    paths.state.join("extensions").join(ID)
}

/// Call this before an erasure deletes a session. From then on `plugin/erased.js` keeps what Telegram's adapter has
/// cached up to now out of each new session's first prompt.
pub fn note_erasure(paths: &Paths, now: Timestamp) -> Result<()> {
    files::write_atomically(&paths.worker.join("last-erasure"), &paths.worker, &serde_json::to_vec(&now)?)
}

/// Whether `dir` holds every built-in file, unchanged.
pub fn is_current(dir: &Path) -> bool {
    FILES.iter().all(|file| holds(dir, file))
}

/// Whether the gateway has installed the add-on's tarball in `dir`. Those files are the gateway's to change.
pub fn is_package(dir: &Path) -> bool {
    dir.join(PACKAGED_BINARY).exists() && dir.join(MANIFEST.name).exists()
}

/// Whether `dir` holds a file of some version of the plugin, other than as a package.
pub fn is_written(dir: &Path) -> bool {
    !is_package(dir) && (dir.join(RECORD).exists() || FILES.iter().any(|file| dir.join(file.name).exists()))
}

/// Whether `plugin install` has left files that differ from the built-in ones.
pub fn is_stale_on_disk(paths: &Paths) -> bool {
    let dir = folder(paths);
    is_written(&dir) && !is_current(&dir)
}

/// Writes the files into `dir`, and removes those that only an earlier version had.
///
/// The gateway refuses a plugin that everyone can write to, or that belongs to neither its user nor root.
/// Everyone may read the files, so that root can write them for a gateway of another user.
pub fn write(dir: &Path) -> Result<()> {
    if is_package(dir) {
        let problem = "the add-on is installed here, with a plugin of its own; update it with `openclaw plugins`";
        return Err(Error::usage(problem)).at(dir);
    }
    DirBuilder::new().recursive(true).mode(0o755).create(dir).at(dir)?;
    if dir.metadata().at(dir)?.permissions().mode() & 0o002 != 0 {
        let problem = "everyone can write to this folder, so the gateway would refuse it; name a new folder inside it";
        return Err(Error::usage(problem)).at(dir);
    }
    let earlier = our_files(dir)?;
    if let Some(file) = FILES.iter().find(|file| earlier.is_empty() && dir.join(file.name).exists()) {
        let problem = "this file is not the plugin's, and nothing was written; give the plugin a folder of its own";
        return Err(Error::usage(problem)).at(&dir.join(file.name));
    }
    let current: Vec<&str> = FILES.iter().map(|file| file.name).collect();
    let dropped: Vec<&str> = earlier.iter().map(String::as_str).filter(|name| !current.contains(name)).collect();

    // A file is in the record before it exists, and until it is gone.
    replace(dir, RECORD, &[current.as_slice(), &dropped].concat().join("\n"))?;
    for file in FILES {
        replace(dir, file.name, file.text)?;
    }
    remove_files(dir, &dropped)?;
    replace(dir, RECORD, &current.join("\n"))
}

/// As [`write`], for a folder in the state directory. It reads no config, so a mistake in one cannot fail it.
pub fn write_in_state(paths: &Paths, dir: &Path) -> Result<()> {
    require_gateways_user(paths)?;
    files::create_private_dir(dir.parent().unwrap_or(dir))?;
    write(dir)
}

/// Removes our files, and the folder if it holds no others.
pub fn delete(dir: &Path) -> Result<()> {
    let ours = our_files(dir)?;
    remove_files(dir, &ours.iter().map(String::as_str).chain([RECORD]).collect::<Vec<_>>())?;
    match files::if_exists(fs::remove_dir(dir)) {
        Err(error) if error.kind() != io::ErrorKind::DirectoryNotEmpty => Err(error).at(dir),
        _ => Ok(()),
    }
}

fn holds(dir: &Path, file: &File) -> bool {
    fs::read(dir.join(file.name)).is_ok_and(|bytes| bytes == file.text.as_bytes())
}

/// The names in the record. A copy made by hand has no record, and is known by its manifest.
fn our_files(dir: &Path) -> Result<Vec<String>> {
    const LIMIT: u64 = 1 << 20;
    if let Some(record) = files::read_text(&dir.join(RECORD), LIMIT)? {
        let is_in_folder = |name: &&str| Path::new(name).file_name().is_some_and(|last| last == *name);
        return Ok(record.lines().filter(is_in_folder).map(str::to_owned).collect());
    }
    let manifest = files::read_text(&dir.join(MANIFEST.name), LIMIT)?.unwrap_or_default();
    if serde_json::from_str::<Value>(&manifest).is_ok_and(|manifest| manifest["id"] == ID) {
        return Ok(FILES.iter().map(|file| file.name.to_owned()).collect());
    }
    Ok(Vec::new())
}

/// Whole or not at all, and with its final mode from the first moment.
fn replace(dir: &Path, name: &str, text: &str) -> Result<()> {
    let path = dir.join(name);
    let mut draft = tempfile::NamedTempFile::new_in(dir).at(dir)?;
    draft.write_all(text.as_bytes()).at(&path)?;
    draft.as_file().set_permissions(Permissions::from_mode(0o644)).at(&path)?;
    draft.as_file().sync_all().at(&path)?;
    draft.persist(&path).map_err(|failure| failure.error).at(&path)?;
    files::sync_dir(dir)
}

fn remove_files(dir: &Path, names: &[&str]) -> Result<()> {
    for name in names {
        let path = dir.join(name);
        files::if_exists(fs::remove_file(&path)).at(&path)?;
    }
    Ok(())
}
