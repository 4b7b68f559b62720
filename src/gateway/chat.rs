//! What the plugin needs in order to take chat commands.

use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::rpc::calls::Call;
use super::{Link, StateDir};
use crate::base::{Context, Result, files};
use crate::config::Paths;

/// Why the running gateway does not hand chat commands to the worker, though `chat.commands` is on.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Obstacle {
    /// The plugin reads the setting only when the gateway loads it.
    NotRegistered,
    NoBinary,
}

/// The plugin has this method only together with the commands.
#[derive(Serialize)]
struct DescribeChat {}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct ChatDescription {
    has_binary: bool,
}

impl Call for DescribeChat {
    const METHOD: &'static str = "sessionwarden.describeChat";
    type Answer = ChatDescription;
}

/// `None` also where the setting is off, or no gateway answers.
pub fn obstacle(link: &Link, directory: &StateDir) -> Option<Obstacle> {
    if !directory.worker.chat_commands || !directory.gateway.running {
        return None;
    }
    let client = link.connect(directory).ok()?;
    if !client.hello().methods.iter().any(|method| method == DescribeChat::METHOD) {
        return Some(Obstacle::NotRegistered);
    }
    let described = client.call(directory, &DescribeChat {}).ok()?.ok()?;
    (!described.has_binary).then_some(Obstacle::NoBinary)
}

/// `plugin/chat.js` reads it, where the plugin came with no binary.
fn binary_note(paths: &Paths) -> PathBuf {
    paths.worker.join("binary-path")
}

/// Tells the plugin where this program is.
pub fn note_binary(paths: &Paths) -> Result<()> {
    files::create_private_dir(&paths.worker)?;
    files::write_atomically(&binary_note(paths), &paths.worker, std::env::current_exe()?.as_os_str().as_bytes())
}

pub fn forget_binary(paths: &Paths) -> Result<()> {
    let note = binary_note(paths);
    files::if_exists(fs::remove_file(&note)).at(&note).map(drop)
}
