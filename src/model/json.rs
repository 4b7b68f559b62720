//! Strings in JSON that JavaScript wrote.

use std::borrow::Cow;

use serde_json::value::RawValue;

/// The JSON of a field's value, if the field is there.
pub type Field<'a> = Option<&'a str>;

/// A JSON string, borrowed unless it has escapes.
pub fn text(field: Field<'_>) -> Option<Cow<'_, str>> {
    let json = field?;
    let inner = json.strip_prefix('"')?.strip_suffix('"')?;
    if memchr::memchr(b'\\', inner.as_bytes()).is_some() {
        unescape(json).map(Cow::Owned)
    } else {
        Some(Cow::Borrowed(inner))
    }
}

/// As [`text`].
pub fn text_of(raw: &RawValue) -> Option<String> {
    text(Some(raw.get())).map(Cow::into_owned)
}

/// Half a surrogate pair, which JavaScript leaves when it cuts an emoji, becomes U+FFFD.
fn unescape(json: &str) -> Option<String> {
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
    serde::Deserializer::deserialize_bytes(&mut serde_json::Deserializer::from_str(json), Lossy).ok()
}
