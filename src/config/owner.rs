//! The setting that names the owner: `owner` in the worker's file, or else the gateway's `commands.ownerAllowFrom`.

use super::{Document, WorkerConfig};
use crate::policy::Settings;
use crate::policy::owner::Owners;

const IN_GATEWAY: &str = "commands.ownerAllowFrom";

pub fn owners(gateway: &Document, worker: &WorkerConfig, settings: &Settings) -> Owners {
    if !worker.owner.is_empty() {
        return Owners::new("the worker's setting owner", &worker.owner, &settings.access_rules);
    }
    // Reading `settings` has refused a list of the wrong shape.
    let items = gateway.root().get(IN_GATEWAY).and_then(|list| list.items()).unwrap_or_default();
    let (mut entries, mut unreadable) = (Vec::new(), Vec::new());
    for item in items {
        match item.id() {
            Ok(entry) => entries.extend(entry),
            Err(_) => unreadable.push(format!("{} has a variable that is not set for this process", item.raw())),
        }
    }
    let mut owners = Owners::new(IN_GATEWAY, &entries, &settings.access_rules);
    owners.unusable.extend(unreadable);
    owners
}
