//! Strings in JSON that JavaScript wrote.

use std::borrow::Cow;

use serde_json::value::RawValue;

/// A JSON string, borrowed unless it has escapes.
pub fn text(field: Option<&RawValue>) -> Option<Cow<'_, str>> {
    let raw = field?;
    let inner = raw.get().strip_prefix('"')?.strip_suffix('"')?;
    if inner.contains('\\') { text_of(raw).map(Cow::Owned) } else { Some(Cow::Borrowed(inner)) }
}

/// A JSON string. Half a surrogate pair, which JavaScript leaves when it cuts an emoji, becomes U+FFFD.
pub fn text_of(raw: &RawValue) -> Option<String> {
    struct Lossy;
    impl serde::de::Visitor<'_> for Lossy {
        type Value = String;

        fn expecting(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
            f.write_str("a string")
        }

        fn visit_bytes<E>(self, bytes: &[u8]) -> Result<String, E> {
            let mut text = String::with_capacity(bytes.len());
            for chunk in bytes.utf8_chunks() {
                text.push_str(chunk.valid());
                // A surrogate is three invalid bytes, of which the first is 0xED.
                if chunk.invalid().first() == Some(&0xED) {
                    text.push(char::REPLACEMENT_CHARACTER);
                }
            }
            Ok(text)
        }
    }
    serde::Deserializer::deserialize_bytes(raw, Lossy).ok()
}
