//! The worker's own file, `<state>/sessionwarden/config.json5`.

use std::net::SocketAddr;
use std::path::PathBuf;

use wildmatch::WildMatch;

use super::{Document, Node, Paths, credentials, named_zone, paths};
use crate::base::Result;
use crate::policy::ids::{self, canonical_channel};
use crate::policy::live::{LiveRules, When};
use crate::policy::rules::{Keep, Rule};
use crate::policy::time::{DAY, MINUTE, Zone};
use crate::policy::{Millis, RuleSet, worded_enum};

worded_enum! {
    /// What spooled messages do while the gateway is down.
    pub enum Offline {
        Store = "store",
        Wait = "wait",
    }
}

#[derive(Clone, Debug)]
pub struct WorkerConfig {
    pub rules: Option<RuleSet>,
    pub timezone: Option<Zone>,
    /// How long a gateway that was seen running counts as restarting.
    pub grace: Millis,
    pub login: credentials::Overrides,
    pub live: LiveRules,
    pub offline: Option<Offline>,
    pub quiet: Millis,
    pub retention_rules: Vec<Rule>,
    pub history_age: Millis,
    pub metrics_listen: Option<SocketAddr>,
    pub metrics_file: Option<PathBuf>,
}

impl WorkerConfig {
    pub fn read(document: &Document, paths: &Paths) -> Result<Self> {
        let root = document.root();
        root.allow_only(&["rules", "timezone", "gateway", "spool", "reset", "retention", "journal", "metrics"])?;
        let block = |name, keys: &[&str]| root.get(name).and_then(|node| node.allow_only(keys).map(|()| node));
        let gateway = block("gateway", &["grace", "url", "secretFile"])?;
        let reset = block("reset", &["quiet", "live"])?;
        let metrics = block("metrics", &["listen", "file"])?;
        let retention = block("retention", &["rules", "live"])?;
        let rules = retention.get("rules")?.items()?;
        let address = |text: &str| {
            text.trim().parse().map_err(|_| "must be an address and port, such as \"127.0.0.1:9464\"".into())
        };
        Ok(Self {
            rules: root.get("rules")?.word()?,
            timezone: root.get("timezone")?.parsed(named_zone)?,
            grace: span(&gateway.get("grace")?)?.unwrap_or(5 * MINUTE),
            login: credentials::Overrides::read(&gateway, &paths.home)?,
            live: LiveRules {
                resets: reset.get("live")?.word()? != Some(When::Never),
                archives: retention.get("live")?.word()? != Some(When::Never),
            },
            offline: block("spool", &["offline"])?.get("offline")?.word()?,
            quiet: span(&reset.get("quiet")?)?.unwrap_or(10 * MINUTE),
            retention_rules: rules.iter().map(rule).collect::<Result<_>>()?,
            history_age: span(&block("journal", &["keep"])?.get("keep")?)?.unwrap_or(90 * DAY),
            metrics_listen: metrics.get("listen")?.parsed(address)?,
            metrics_file: metrics
                .get("file")?
                .id()?
                .map(|file| paths::expand(file.as_ref(), &paths.home))
                .transpose()?,
        })
    }
}

/// A bare number could be minutes or days, so only 0 may go without a unit.
pub(super) fn span(node: &Node) -> Result<Option<Millis>> {
    if node.id()?.as_deref() == Some("0") { Ok(Some(0)) } else { node.duration(None) }
}

fn rule(node: &Node) -> Result<Rule> {
    node.allow_only(&["name", "kind", "agent", "channel", "key", "olderThan", "keepLast", "keep", "action"])?;
    // An empty selector would quietly select every session.
    let selector = |key| -> Result<Vec<String>> {
        let list = node.get(key)?;
        let values = list.ids()?;
        if list.is_set() && values.is_empty() {
            Err(list.error("is empty; name something, or leave the key out"))
        } else {
            Ok(values)
        }
    };
    let kind = |word: &String| {
        crate::policy::Worded::from_word(&word.replace('-', ""))
            .map_err(|choices| node.error(format!("kind {choices}")))
    };
    let forever = |word: &str| match ids::fold(word).as_str() {
        "forever" | "for ever" => Ok(Keep::Forever),
        _ => Err("must be \"forever\"; for an age, write olderThan".to_owned()),
    };
    let age = node.get("olderThan")?;
    let limits = [
        span(&age)?.map(Keep::For),
        node.get("keepLast")?.integer(1..=1 << 32)?.map(Keep::Last),
        node.get("keep")?.parsed(forever)?,
    ];
    let keep = match limits.into_iter().flatten().collect::<Vec<_>>()[..] {
        [Keep::For(0)] => return Err(age.error("must be more than 0")),
        [keep] => keep,
        _ => return Err(node.error("needs exactly one of olderThan, keepLast and keep")),
    };
    let rule = Rule {
        name: node.get("name")?.id()?.unwrap_or_else(|| node.place()),
        kinds: selector("kind")?.iter().map(kind).collect::<Result<_>>()?,
        agents: selector("agent")?.iter().map(|id| ids::agent_id(id)).collect(),
        channels: selector("channel")?.iter().map(|id| canonical_channel(id)).collect(),
        keys: selector("key")?.iter().map(|glob| WildMatch::new_case_insensitive(glob)).collect(),
        keep,
        disposal: node.get("action")?.word()?,
    };
    if matches!(keep, Keep::Last(_)) && rule.kinds.iter().any(|kind| *kind != crate::policy::key::Kind::Cron) {
        return Err(node.error("keepLast counts the runs of a cron job, so kind can only be cron"));
    }
    Ok(rule)
}
