//! Commands in our sentences, spelt as this user types them. The add-on puts no `sessionwarden` on `PATH`.

use std::borrow::Cow;
use std::sync::LazyLock;

/// The plugin sets it to `openclaw warden` for each process that it starts.
const VARIABLE: &str = "SESSIONWARDEN_COMMAND";
/// How every sentence of ours writes it. The journal keeps that spelling, as the way of installing can change.
pub const OWN_NAME: &str = "sessionwarden";

/// What starts this program, if not its own name.
pub fn command() -> Option<&'static str> {
    static COMMAND: LazyLock<Option<String>> = LazyLock::new(|| std::env::var(VARIABLE).ok());
    COMMAND.as_deref().map(str::trim).filter(|command| !command.is_empty())
}

/// For a sentence of ours, on its way out. Never for what a person or a model wrote.
pub fn as_typed(text: &str) -> Cow<'_, str> {
    match command() {
        Some(command) => text.replace(&format!("`{OWN_NAME} "), &format!("`{command} ")).into(),
        None => text.into(),
    }
}
