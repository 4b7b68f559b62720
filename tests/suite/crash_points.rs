//! Each changing command, killed at each crash point that it reaches, with something else let in before its recovery.

use std::path::PathBuf;

use serde_json::json;

use crate::sandbox::*;

/// Much quicker than making it again. Nothing may have its files open.
pub fn copy_of(original: &Sandbox) -> Sandbox {
    let copy = Sandbox::new(json!({}));
    for (path, content) in original.snapshot().into_iter().filter(|(path, _)| path.is_file()) {
        copy.write(path.strip_prefix(&original.state).unwrap().to_str().unwrap(), content);
    }
    copy.set_clock(original.now.get());
    copy
}

/// Runs the command up to its crash point of this number. False if it has fewer, and so has ended well.
#[track_caller]
pub fn kill(sandbox: &Sandbox, command: &str, number: u32) -> bool {
    let ran = Ran::of(sandbox.command(command).env("SESSIONWARDEN_TEST_CRASH", format!("any:{number}")));
    if ran.code.is_some() {
        ran.exits(0);
        return false;
    }
    // Shown only if the test fails.
    println!("{command}: {}", ran.says("crash point").err.lines().last().unwrap());
    true
}

/// Those that have the word in their name or content, packed or not.
pub fn files_with(sandbox: &Sandbox, word: &str) -> Vec<PathBuf> {
    let has_word = |(path, bytes): &(PathBuf, Vec<u8>)| {
        let unpacked = zstd::decode_all(bytes.as_slice()).unwrap_or_default();
        let parts = [bytes, unpacked.as_slice(), path.as_os_str().as_encoded_bytes()];
        parts.iter().any(|part| memchr::memmem::find(part, word.as_bytes()).is_some())
    };
    sandbox.snapshot().into_iter().filter(has_word).map(|(path, _)| path).collect()
}
