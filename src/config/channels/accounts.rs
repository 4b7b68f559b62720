//! Which of a channel's accounts is its default one.

use crate::base::Result;
use crate::config::ConfigValue;
use crate::model::AgentId;
use crate::model::ids::{self, DEFAULT_ACCOUNT, fold};
use crate::policy::Traits;
use crate::policy::channels::{self, TELEGRAM};

/// Keys whose presence at a channel's top makes it an account of its own, called `default`.
const CREDENTIALS: [&str; 9] =
    ["token", "secret", "password", "privatekey", "serviceaccount", "appid", "authdir", "clipath", "accountsid"];

fn has_own_account(root: &ConfigValue, channel: &str, block: &ConfigValue) -> bool {
    let is_credential = |key: &str| match channels::named(channel).credentials {
        Some(keys) => keys.contains(&key),
        None => key == "account" || key == "nick" || CREDENTIALS.iter().any(|word| key.to_lowercase().contains(word)),
    };
    let is_given =
        |value: &serde_json::Value| !value.is_null() && value.as_str().is_none_or(|text| !text.trim().is_empty());
    block.raw().as_object().into_iter().flatten().any(|(key, value)| is_credential(key) && is_given(value))
        || root.has_variable(&format!("{}_BOT_TOKEN", channel.to_uppercase()))
}

/// A binding that names one account of the channel.
struct Bound {
    account: String,
    /// `None` for an ACP binding.
    agent: Option<AgentId>,
}

fn bound_accounts(root: &ConfigValue, channel: &str) -> Result<Vec<Bound>> {
    let mut bound = Vec::new();
    for binding in root.get("bindings")?.items()? {
        let account = binding.get("match.accountId")?.id()?.filter(|id| id != "*");
        let is_ours = binding.get("match.channel")?.id()?.is_some_and(|name| fold(&name) == channel);
        if let Some(account) = account
            && is_ours
        {
            let agent = if binding.raw()["type"] == "acp" { None } else { binding.get("agentId")?.id()? };
            bound.push(Bound { account: ids::account_id(&account), agent: agent.as_deref().map(ids::agent_id) });
        }
    }
    Ok(bound)
}

/// `defaultAccount`, else `default`, else the first in JavaScript's `localeCompare` order: `_`, `-`, digits, letters.
fn preferred(block: &ConfigValue, accounts: Vec<String>) -> Result<String> {
    let named = block.get("defaultAccount")?.id()?.map(|id| ids::account_id(&id));
    let mut choices = named.into_iter().chain([DEFAULT_ACCOUNT.to_owned()]);
    let chosen = choices.find(|choice| accounts.contains(choice));
    let first = accounts.into_iter().min_by_key(|id| id.replace('_', " "));
    Ok(chosen.or(first).unwrap_or_else(|| DEFAULT_ACCOUNT.to_owned()))
}

fn configured(root: &ConfigValue, channel: &str, block: &ConfigValue) -> Result<Vec<String>> {
    let mut accounts: Vec<_> = block.get("accounts")?.entries()?.iter().map(|(id, _)| ids::account_id(id)).collect();
    if has_own_account(root, channel, block) {
        accounts.extend([DEFAULT_ACCOUNT.to_owned()]);
    }
    Ok(accounts)
}

/// The account of a message that names none: the one called `default`, if the channel has it.
pub fn unnamed(root: &ConfigValue, channel: &str, block: &ConfigValue) -> Result<String> {
    let accounts = configured(root, channel, block)?;
    if accounts.iter().any(|id| id == DEFAULT_ACCOUNT) {
        Ok(DEFAULT_ACCOUNT.into())
    } else {
        preferred(block, accounts)
    }
}

/// The account whose messages Telegram's adapter routes with no binding. `owner` is the agent whose first bound
/// account it is, if there is one.
pub fn default_for_telegram(root: &ConfigValue, owner: Option<&AgentId>, traits: &Traits) -> Result<String> {
    let block = root.get("channels.telegram")?;
    let mut accounts = configured(root, TELEGRAM, &block)?;
    // With no account there is no adapter, and a binding's account is only a name that the producer uses.
    if accounts.is_empty() && !block.is_set() && !traits.binding_alone_makes_account {
        return Ok(DEFAULT_ACCOUNT.into());
    }
    let bound = bound_accounts(root, TELEGRAM)?;
    if let Some(binding) = bound.iter().find(|binding| owner.is_some() && binding.agent.as_ref() == owner) {
        return Ok(binding.account.clone());
    }
    // The gateway may have its token in a variable that we do not see.
    if accounts.is_empty() {
        accounts.push(DEFAULT_ACCOUNT.into());
    }
    accounts.extend(bound.into_iter().map(|binding| binding.account));
    preferred(&block, accounts)
}
