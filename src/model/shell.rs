//! The one way in which a key, an id or a path gets into a command that we print.

use std::ffi::OsStr;
use std::fmt::Write;
use std::os::unix::ffi::OsStrExt;

/// Control characters, line separators, and the marks that reverse the direction of text.
pub fn is_unprintable(c: char) -> bool {
    c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// One word of a command, such that a shell passes it on as it is.
///
/// The output escapes what is unprintable, and a backtick ends a command in our sentences. A word with either is
/// written as `$'…'`, with no quote inside it, so that a shell which lacks that form still runs nothing.
pub fn for_shell(word: impl AsRef<OsStr>) -> String {
    let word = word.as_ref();
    let printable = word.to_str().filter(|text| !text.contains(|c| c == '`' || is_unprintable(c)));
    if let Some(Ok(quoted)) = printable.map(shlex::try_quote) {
        return quoted.into();
    }
    let mut escaped = String::new();
    for &byte in word.as_bytes() {
        if byte.is_ascii_alphanumeric() || b":-_./@".contains(&byte) {
            escaped.push(byte.into());
        } else {
            // Writing to a string cannot fail.
            let _ = write!(escaped, "\\x{byte:02x}");
        }
    }
    format!("$'{escaped}'")
}
