//! A look into a file of the spool, for a listing.

use std::fs::File;
use std::io::Read;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use nix::libc::{O_NOFOLLOW, O_NONBLOCK};
use serde_json::value::RawValue;

use super::MAX_MESSAGE_BYTES;
use super::items::is_erased;

#[derive(Default)]
pub struct Peek {
    /// The first message's JSON, which may be faulty.
    pub first: Option<String>,
    /// `None` for a file that is too large to count, or cannot be read.
    pub messages: Option<usize>,
}

/// It follows no link and waits for no pipe, since those are set aside too.
pub fn peek(path: &Path) -> Peek {
    let opened = File::options().read(true).custom_flags(O_NOFOLLOW | O_NONBLOCK).open(path);
    let Some(file) = opened.ok().filter(|file| file.metadata().is_ok_and(|file| file.is_file())) else {
        return Peek::default();
    };
    let (mut bytes, limit) = (Vec::new(), MAX_MESSAGE_BYTES + 1);
    if encoding_rs_io::DecodeReaderBytes::new(file).take(limit as u64 + 1).read_to_end(&mut bytes).is_err() {
        return Peek::default();
    }
    let text = String::from_utf8_lossy(&bytes);
    let mut messages: Vec<&str> = if let Ok(array) = serde_json::from_str::<Vec<&RawValue>>(&text) {
        array.into_iter().map(RawValue::get).collect()
    } else if let Ok(only) = serde_json::from_str::<&RawValue>(&text) {
        vec![only.get()]
    } else {
        text.lines().filter(|line| !line.trim().is_empty()).collect()
    };
    messages.retain(|json| !is_erased(json));
    let first = messages.first().map(|&first| first.to_owned());
    Peek { first, messages: (bytes.len() <= limit).then_some(messages.len()) }
}
