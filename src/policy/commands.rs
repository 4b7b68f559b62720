//! Chat commands in a message's text: reset triggers, the model after one, and docking.

use std::collections::HashMap;

use super::RuleSet;
use super::admission::{SenderList, SenderRights};
use super::delivery::Address;
use super::message::Chat;
use super::routing::Routing;
use crate::model::ids::{canonical_channel, fold, trim};

pub const DEFAULT_TRIGGERS: [&str; 2] = ["/new", "/reset"];

/// Providers that a gateway knows without any configuration.
const BUILT_IN_PROVIDERS: [&str; 10] =
    ["anthropic", "openai", "google", "openrouter", "xai", "mistral", "groq", "deepseek", "ollama", "github-copilot"];

#[derive(Clone, Debug, Default)]
pub struct Commands {
    pub triggers: Vec<String>,
    /// `commands.allowFrom`, by channel or `*`.
    pub allow_from: HashMap<String, SenderList>,
    /// `commands.ownerAllowFrom`. Telegram lets them give commands in any group that lets them in.
    pub owners: SenderList,
    pub models: Vec<Model>,
    /// `models` is an allow list, not just the ones that the config happens to name.
    pub only_listed_models: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Model {
    pub provider: String,
    pub name: String,
    pub alias: Option<String>,
}

/// Which of the gateway's two hooks a reset fires. Every trigger but `/reset` counts as `/new`.
#[derive(Clone, Copy, Debug, PartialEq, serde::Serialize)]
#[serde(rename_all = "lowercase")]
pub enum ResetHook {
    New,
    Reset,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Command {
    /// `prompt` is the rest of the text, the new session's first message; it may be empty.
    Reset {
        hook: ResetHook,
        model: Option<Model>,
        prompt: String,
    },
    Dock {
        channel: String,
    },
}

/// `None` if the text is no command, or its sender may not give one: then it is an ordinary message.
pub fn interpret(
    commands: &Commands,
    rules: RuleSet,
    chat: &Chat,
    sender_rights: SenderRights,
    text: &str,
) -> Option<Command> {
    let text = if chat.is_direct() { trim(text) } else { without_mentions(text) };
    let command = if let Some(rest) = commands.triggers.iter().find_map(|trigger| after_trigger(text, trigger)) {
        let hook = if after_trigger(text, "/reset").is_some() { ResetHook::Reset } else { ResetHook::New };
        if hook == ResetHook::Reset && after_trigger(rest, "soft").is_some() {
            return None;
        }
        let (model, prompt) = commands.take_model(rest).map_or((None, rest), |(model, prompt)| (Some(model), prompt));
        Command::Reset { hook, model, prompt: prompt.to_owned() }
    } else {
        let (head, channel) = text.split_at_checked("/dock-".len())?;
        let is_name = !channel.is_empty() && channel.chars().all(|c| c.is_ascii_alphanumeric() || c == '-' || c == '_');
        if !is_name || !["/dock-", "/dock_"].iter().any(|dock| dock.eq_ignore_ascii_case(head)) {
            return None;
        }
        Command::Dock { channel: canonical_channel(channel) }
    };
    may_command(commands, rules, chat, sender_rights).then_some(command)
}

fn may_command(commands: &Commands, rules: RuleSet, chat: &Chat, sender_rights: SenderRights) -> bool {
    let lists = &commands.allow_from;
    match lists.get(&canonical_channel(&chat.channel)).or_else(|| lists.get("*")) {
        Some(list) => {
            list.admits(chat) || (rules.traits().listed_senders_may_command && sender_rights == SenderRights::Listed)
        }
        None => {
            let is_owner = |id| commands.owners.names(&chat.channel, id);
            let heeds_owners = super::channels::named(&chat.channel).owners_may_command;
            sender_rights != SenderRights::Guest || (heeds_owners && chat.writer().is_some_and(is_owner))
        }
    }
}

fn first_word(text: &str) -> (&str, &str) {
    text.split_once(char::is_whitespace).map_or((text, ""), |(word, rest)| (word, trim(rest)))
}

fn without_mentions(text: &str) -> &str {
    let mut text = trim(text);
    while text.starts_with('@') || text.starts_with("<@") {
        text = first_word(text).1;
    }
    text
}

fn after_trigger<'a>(text: &'a str, trigger: &str) -> Option<&'a str> {
    let (head, rest) = text.split_at_checked(trigger.len())?;
    let ends_word = rest.is_empty() || rest.starts_with(char::is_whitespace);
    (ends_word && head.chars().flat_map(char::to_lowercase).eq(trigger.chars().flat_map(char::to_lowercase)))
        .then(|| trim(rest))
}

impl Commands {
    /// Reads `provider model`, `provider/model`, an alias or a unique part of a name from the start of `text`.
    fn take_model<'a>(&self, text: &'a str) -> Option<(Model, &'a str)> {
        let (first, after_first) = first_word(text);
        let (second, after_second) = first_word(after_first);
        let word = fold(first);
        let listed = |provider: &str, name: &str| {
            self.models.iter().find(|m| m.provider == provider && m.name.eq_ignore_ascii_case(name))
        };
        if let Some(model) = listed(&word, second) {
            return Some((model.clone(), after_second));
        }
        let model = match first.split_once('/') {
            Some((provider, name)) => {
                let provider = fold(provider);
                let known = BUILT_IN_PROVIDERS.contains(&provider.as_str())
                    || self.models.iter().any(|model| model.provider == provider);
                let open = known && !self.only_listed_models && !name.is_empty();
                listed(&provider, name)
                    .cloned()
                    .or_else(|| open.then(|| Model { provider, name: name.to_owned(), alias: None }))
            }
            None => {
                let find = |test: &dyn Fn(&Model) -> bool| self.models.iter().find(|model| test(model)).cloned();
                // A short word is too likely to be the start of a sentence.
                find(&|model| model.alias.as_deref().is_some_and(|alias| fold(alias) == word))
                    .or_else(|| find(&|model| fold(&model.name) == word))
                    .or_else(|| {
                        find(&|model| {
                            model.provider == word || (word.chars().count() >= 6 && fold(&model.name).contains(&word))
                        })
                    })
            }
        };
        Some((model?, after_first))
    }
}

/// Where `/dock-<channel>` sends the replies; `None` if they already go there.
pub fn dock(routing: &Routing, chat: &Chat, channel: &str) -> Result<Option<Address>, String> {
    if canonical_channel(&chat.channel) == channel {
        return Ok(None);
    } else if !chat.is_direct() {
        return Err("docking works only in a direct chat".to_owned());
    }
    let links = routing.identity_links.iter();
    let mut ids =
        links.filter(|link| chat.writer().is_some_and(|id| link.lists(&chat.channel, id))).flat_map(|link| &link.ids);
    let target = ids.find_map(|id| id.split_once(':').filter(|(prefix, to)| fold(prefix) == channel && !to.is_empty()));
    match target {
        Some((_, to)) => Ok(Some(Address::docked(channel, trim(to)))),
        None => {
            Err("cannot dock: list the sender and an id on the target channel together in session.identityLinks"
                .to_owned())
        }
    }
}
