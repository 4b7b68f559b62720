//! A short name that gives nothing away. The marks in the journal and `pauses.json` hold it, so it is a stored format.

use sha2::{Digest, Sha256};

pub fn digest(parts: &[&str]) -> String {
    hex::encode(&Sha256::digest(parts.join("\0"))[..8])
}
