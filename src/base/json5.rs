//! JSON5 text as a value, with a bound on nesting.

use serde_json::Value;

/// Far more than any config or message needs, and far less than overflows a stack.
pub const MAX_DEPTH: usize = 64;

/// The error gives the line and column.
pub fn parse(text: &str) -> Result<Value, String> {
    if is_too_deep(text) {
        return Err(format!("nested more than {MAX_DEPTH} deep"));
    }
    json5::from_str(text).map_err(|error| error.to_string())
}

/// For JSON or JSON5. Brackets in strings and comments do not count.
pub fn is_too_deep(text: &str) -> bool {
    let mut depth = 0usize;
    let mut chars = text.chars().peekable();
    while let Some(c) = chars.next() {
        match (c, chars.peek()) {
            ('[' | '{', _) if depth == MAX_DEPTH => return true,
            ('[' | '{', _) => depth += 1,
            (']' | '}', _) => depth = depth.saturating_sub(1),
            ('"' | '\'', _) => {
                while let Some(inner) = chars.next().filter(|inner| *inner != c) {
                    chars.next_if(|_| inner == '\\');
                }
            }
            ('/', Some('/')) => {
                while chars.next_if(|c| !matches!(c, '\n' | '\r' | '\u{2028}' | '\u{2029}')).is_some() {}
            }
            ('/', Some('*')) => {
                chars.next();
                while chars.next().is_some_and(|c| c != '*' || chars.next_if_eq(&'/').is_none()) {}
            }
            _ => {}
        }
    }
    false
}
