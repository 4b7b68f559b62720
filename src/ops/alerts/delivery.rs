//! Sends a text to the owner, through the plugin. The gateway's own `send` would write it into a session.

use crate::base::hints::as_typed;
use crate::base::{Error, Result};
use crate::gateway::rpc::calls::Call;
use crate::gateway::rpc::plugin_calls::SelfTest;
use crate::gateway::rpc::plugin_calls::sdk::SendText;
use crate::gateway::{Client, Link, StateDir};
use crate::ops::Runner;
use crate::policy::live::Plugin;
use crate::policy::owner::{Owner, Owners};

const TEST: &str =
    "**sessionwarden**\n\nThis is a test. Alerts about failing sessions, outages and the like come here.";

/// Returns who got it. It counts against no limit, and goes out even if alerts are off.
pub fn send_test(runner: &Runner) -> Result<Owner> {
    let directory = runner.own_directory()?;
    let owners = super::owners(&directory);
    if owners.is_empty() {
        return Err(Error::usage(owners.how_to_name()));
    } else if !directory.gateway.running {
        return Err(Error::try_later("only a running gateway can send a message; start it"));
    }
    send(&directory, &owners, &uuid::Uuid::new_v4().to_string(), TEST)
}

/// To the first owner whom it reaches. One person is often named on several channels, and should hear it once.
pub(super) fn send(directory: &StateDir, owners: &Owners, id: &str, text: &str) -> Result<Owner> {
    let client = Link::default().connect(directory)?;
    if let Some(why) = why_plugin_cannot_send(directory, &client)? {
        return Err(Error::try_later(format!("{why}; run `sessionwarden setup`")));
    }
    let (text, mut failures) = (as_typed(text), Vec::new());
    for owner in &owners.reachable {
        let (id, to) = (format!("{id} {owner}"), owner.address());
        let why = match client.call(directory, &SendText { id: &id, channel: &owner.channel, to: &to, text: &text })? {
            Ok(delivery) if delivery.sent => return Ok(owner.clone()),
            Ok(delivery) => delivery.error,
            Err(refusal) => refusal.to_string(),
        };
        failures.push(format!("{} did not take the message: {why}", owner.channel));
    }
    Err(Error::try_later(failures.join("; ")))
}

/// Sending changes no session, so it needs neither the self-test nor a trial of the build.
pub(crate) fn why_plugin_cannot_send(directory: &StateDir, client: &Client) -> Result<Option<&'static str>> {
    let offers = |name: &str| client.hello().methods.iter().any(|method| method == name);
    Ok(if offers(SendText::METHOD) {
        None
    } else if !offers(SelfTest::METHOD) {
        Some("alerts are sent by the plugin, which the gateway has not loaded")
    } else {
        let is_outdated = matches!(client.standing(directory)?.plugin, Plugin::Outdated(_));
        is_outdated.then_some("the gateway has an older plugin, which sends no alerts")
    })
}
