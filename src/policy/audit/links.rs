//! Identity links that cannot work.

use std::collections::{BTreeMap, HashSet};

use super::Finding;
use crate::model::ids::fold;
use crate::policy::Settings;
use crate::policy::routing::DmScope;

pub fn identity_links(settings: &Settings) -> Vec<Finding> {
    let routing = &settings.routing;
    let joins_channels = routing.dm_scope == Some(DmScope::PerPeer)
        || routing.bindings.iter().any(|binding| binding.dm_scope == Some(DmScope::PerPeer));
    let scope = routing.dm_scope.unwrap_or(DmScope::Main);
    let all_share_main = scope == DmScope::Main
        && routing.bindings.iter().all(|binding| binding.dm_scope.is_none_or(|scope| scope == DmScope::Main));
    let mut findings = Vec::new();
    let mut owners: BTreeMap<String, &str> = BTreeMap::new();
    for link in &routing.identity_links {
        let place = format!("session.identityLinks.{}", link.name);
        let channels: HashSet<_> = link.ids.iter().filter_map(|id| Some(fold(id.split_once(':')?.0))).collect();
        // Such a link says that two senders who share the main session are one person.
        let joins_within_channel = link.ids.len() > channels.len().max(1);
        if all_share_main && !joins_within_channel {
            let problem =
                format!("{place} does not affect routing: under dmScope \"main\" every DM goes to the main session");
            findings.push(Finding::new(
                "link-unused",
                problem,
                "set session.dmScope to \"per-peer\" to give each person one session across channels",
            ));
        } else if !all_share_main && channels.len() > 1 && !joins_channels {
            let problem = format!(
                "{place} spans {} channels, but under dmScope \"{scope}\" each channel keeps its own session",
                channels.len()
            );
            findings.push(Finding::new(
                "link-cannot-join",
                problem,
                "set session.dmScope to \"per-peer\", the only scope that joins channels",
            ));
        }
        for id in &link.ids {
            if let Some(first) = Some(*owners.entry(fold(id)).or_insert(&link.name)).filter(|first| *first != link.name)
            {
                findings.push(Finding::new(
                    "link-shadowed",
                    format!("{place} lists {id}, but so does {first}, which wins"),
                    "list each id under one name",
                ));
            }
        }
    }
    findings
}
