//! The Ed25519 identity by which the gateway knows a client.

use std::fs;
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use ed25519_dalek::{Signer, SigningKey};
use sha2::{Digest, Sha256};

use crate::base::{Context, Error, Result, files};

pub struct Device(SigningKey);

impl Device {
    /// Reads the key in `file`, making one if there is none.
    pub fn load_or_create(file: &Path) -> Result<Self> {
        let mut seed = [0; 32];
        if let Some(text) = files::read_text(file, 1024)? {
            hex::decode_to_slice(text.trim(), &mut seed)
                .map_err(|_| Error::failed("not a device key; delete it, and a new one is made"))
                .at(file)?;
            // A volume mount or a restore from backup can widen the mode.
            if fs::metadata(file).at(file)?.permissions().mode() & 0o077 != 0 {
                fs::set_permissions(file, fs::Permissions::from_mode(0o600)).at(file)?;
            }
        } else {
            getrandom::fill(&mut seed).map_err(Error::failed)?;
            let folder = file.parent().unwrap_or(Path::new("."));
            files::create_private_dir(folder)?;
            let mut draft = tempfile::NamedTempFile::new_in(folder).at(folder)?;
            draft.write_all(hex::encode(seed).as_bytes()).and_then(|()| draft.as_file().sync_all()).at(file)?;
            // A job and the metrics may both be first. One key wins, so that the gateway pairs one device.
            match draft.persist_noclobber(file).map_err(|failure| failure.error) {
                Err(_) if file.exists() => return Self::load_or_create(file),
                saved => saved.at(file).and_then(|_| files::sync_dir(folder))?,
            }
        }
        Ok(Self(SigningKey::from_bytes(&seed)))
    }

    pub fn id(&self) -> String {
        hex::encode(Sha256::digest(self.0.verifying_key().as_bytes()))
    }

    pub(super) fn public_key(&self) -> String {
        URL_SAFE_NO_PAD.encode(self.0.verifying_key().as_bytes())
    }

    pub(super) fn sign(&self, text: &str) -> String {
        URL_SAFE_NO_PAD.encode(self.0.sign(text.as_bytes()).to_bytes())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_key_is_kept_and_stays_private() {
        let folder = tempfile::tempdir().unwrap();
        let file = folder.path().join("devices/admin.key");
        let mode = || fs::metadata(&file).unwrap().permissions().mode() & 0o777;
        let id = Device::load_or_create(&file).unwrap().id();
        assert_eq!(mode(), 0o600);
        fs::set_permissions(&file, fs::Permissions::from_mode(0o664)).unwrap();
        assert_eq!(Device::load_or_create(&file).unwrap().id(), id);
        assert_eq!(mode(), 0o600);
        assert_ne!(Device::load_or_create(&folder.path().join("other.key")).unwrap().id(), id);
    }
}
