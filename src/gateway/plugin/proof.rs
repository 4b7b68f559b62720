//! What a trial showed of one build of the gateway, kept in a file. Without its file a build is only tried again.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::base::{Result, files};
use crate::config::Paths;
use crate::model::Timestamp;
use crate::policy::live::Abilities;

const MAX_BYTES: u64 = 1 << 20;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Build {
    /// As the gateway names itself at login.
    pub release: String,
    /// The plugin's fingerprint of the installed files.
    pub id: String,
    /// What starts it, by the paths that the gateway has for them.
    pub node: PathBuf,
    pub program: PathBuf,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Proof {
    pub build: Build,
    pub tried_at: Timestamp,
    pub abilities: Abilities,
}

impl Proof {
    pub fn folder(paths: &Paths) -> PathBuf {
        paths.worker.join("proofs")
    }

    /// The name stands for the build, this worker and its plugin, so a change to any of them needs a new trial.
    fn path(paths: &Paths, build: &Build) -> PathBuf {
        let mut hash = Sha256::new();
        let plugin = super::FILES.iter().map(|file| file.text);
        for part in [&build.release, &build.id, env!("CARGO_PKG_VERSION")].into_iter().chain(plugin) {
            hash.update(part);
            hash.update([0]);
        }
        Self::folder(paths).join(format!("{}.json", hex::encode(&hash.finalize()[..16])))
    }

    /// A file that cannot be read proves nothing.
    pub fn read(paths: &Paths, build: &Build) -> Option<Self> {
        serde_json::from_str(&files::read_text(&Self::path(paths, build), MAX_BYTES).ok()??).ok()
    }

    pub fn write(&self, paths: &Paths) -> Result<()> {
        let folder = Self::folder(paths);
        files::create_private_dir(&folder)?;
        files::write_atomically(&Self::path(paths, &self.build), &folder, &serde_json::to_vec_pretty(self)?)
    }
}
