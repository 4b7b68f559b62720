//! The worker's own file, `<state>/sessionwarden/config.json5`.

use std::net::SocketAddr;
use std::path::PathBuf;

use hyper::Uri;
use serde::{Deserialize, Deserializer};

use super::credentials::LoginOverrides;
use super::deserialize::{parsed, span, word};
use super::{Document, Paths, budgets, named_zone, paths, reset_rules, retention_rules, text_rules};
use crate::base::Result;
use crate::model::Span;
use crate::model::ids::non_blank;
use crate::model::time::Zone;
use crate::policy::budgets::Budget;
use crate::policy::live::{LiveRules, When};
use crate::policy::rules::{Rule, TextRule};
use crate::policy::{RuleSet, rule_resets};

/// What spooled messages do while the gateway is down.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
#[derive(serde::Serialize, strum::Display, strum::IntoStaticStr, strum::VariantArray)]
#[strum(serialize_all = "kebab-case")]
#[serde(into = "&str")]
pub enum Offline {
    Store,
    Wait,
}

#[derive(Clone, Debug)]
pub struct WorkerConfig {
    pub rules: Option<RuleSet>,
    pub timezone: Option<Zone>,
    /// How long a gateway that was seen running counts as restarting.
    pub grace: Span,
    pub login: LoginOverrides,
    pub live: LiveRules,
    pub offline: Option<Offline>,
    pub quiet: Span,
    pub reset_rules: Vec<rule_resets::Rule>,
    pub reset_carry: usize,
    pub retention_rules: Vec<Rule>,
    pub text_rules: Vec<TextRule>,
    pub erase_grace: Span,
    pub budgets: Vec<Budget>,
    pub history_age: Span,
    pub metrics_listen: Option<SocketAddr>,
    pub metrics_file: Option<PathBuf>,
    /// As written. If it is empty, the gateway's config names the owner.
    pub owner: Vec<String>,
    pub alerts: bool,
    pub chat_commands: bool,
}

impl WorkerConfig {
    pub fn read(document: &Document, paths: &Paths) -> Result<Self> {
        let file: WorkerFile = document.root().deserialize()?;
        let rule_places = document.root().get("retention.rules")?.items()?;
        let rules = file.retention.rules.into_iter().zip(&rule_places);
        let text_places = document.root().get("retention.text")?.items()?;
        let text_rules = file.retention.text.into_iter().zip(&text_places);
        let reset_places = document.root().get("reset.rules")?.items()?;
        let reset_rules = file.reset.rules.into_iter().zip(&reset_places);
        let path = |written: Option<String>| match written.as_deref().and_then(non_blank) {
            Some(path) => paths::expand(path.as_ref(), &paths.home).map(Some),
            None => Ok(None),
        };
        Ok(Self {
            rules: file.rules,
            timezone: file.timezone,
            grace: file.gateway.grace.unwrap_or(Span::minutes(5)),
            login: LoginOverrides { url: file.gateway.url, secret_file: path(file.gateway.secret_file)? },
            live: LiveRules {
                resets: file.reset.live != Some(When::Never),
                archives: file.retention.live != Some(When::Never),
            },
            offline: file.spool.offline,
            quiet: file.reset.quiet.unwrap_or(Span::minutes(10)),
            reset_rules: reset_rules.map(|(rule, place)| rule.check(place)).collect::<Result<_>>()?,
            reset_carry: file.reset.carry.unwrap_or(0),
            retention_rules: rules.map(|(rule, place)| rule.check(place)).collect::<Result<_>>()?,
            text_rules: text_rules.map(|(rule, place)| rule.check(place)).collect::<Result<_>>()?,
            erase_grace: file.retention.erase_grace.unwrap_or(Span::days(1)),
            budgets: budgets::check_all(file.budgets, &document.root().get("budgets")?)?,
            history_age: file.journal.keep.unwrap_or(Span::days(90)),
            metrics_listen: file.metrics.listen,
            metrics_file: path(file.metrics.file)?,
            owner: file.owner,
            alerts: file.alerts.enabled.unwrap_or(true),
            chat_commands: file.chat.commands,
        })
    }
}

/// The file as it is written.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct WorkerFile {
    #[serde(deserialize_with = "word")]
    rules: Option<RuleSet>,
    #[serde(deserialize_with = "zone")]
    timezone: Option<Zone>,
    gateway: GatewaySection,
    spool: SpoolSection,
    reset: ResetSection,
    retention: RetentionSection,
    budgets: Vec<budgets::WrittenRule>,
    journal: JournalSection,
    metrics: MetricsSection,
    owner: Vec<String>,
    alerts: AlertsSection,
    chat: ChatSection,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct AlertsSection {
    enabled: Option<bool>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct ChatSection {
    commands: bool,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
struct GatewaySection {
    #[serde(deserialize_with = "span")]
    grace: Option<Span>,
    #[serde(deserialize_with = "url")]
    url: Option<Uri>,
    secret_file: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct SpoolSection {
    #[serde(deserialize_with = "word")]
    offline: Option<Offline>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct ResetSection {
    rules: Vec<reset_rules::WrittenRule>,
    #[serde(deserialize_with = "reset_rules::carry")]
    carry: Option<usize>,
    #[serde(deserialize_with = "span")]
    quiet: Option<Span>,
    #[serde(deserialize_with = "word")]
    live: Option<When>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
struct RetentionSection {
    #[serde(deserialize_with = "span")]
    erase_grace: Option<Span>,
    rules: Vec<retention_rules::WrittenRule>,
    text: Vec<text_rules::WrittenRule>,
    #[serde(deserialize_with = "word")]
    live: Option<When>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct JournalSection {
    #[serde(deserialize_with = "span")]
    keep: Option<Span>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct MetricsSection {
    #[serde(deserialize_with = "address")]
    listen: Option<SocketAddr>,
    file: Option<String>,
}

fn zone<'de, D: Deserializer<'de>>(value: D) -> Result<Option<Zone>, D::Error> {
    parsed(value, named_zone)
}

fn address<'de, D: Deserializer<'de>>(value: D) -> Result<Option<SocketAddr>, D::Error> {
    parsed(value, |text| {
        text.trim().parse().map_err(|_| "must be an address and port, such as \"127.0.0.1:9464\"".into())
    })
}

fn url<'de, D: Deserializer<'de>>(value: D) -> Result<Option<Uri>, D::Error> {
    // A password in the URL would end up in logs.
    let has_plain_host = |url: &Uri| url.authority().is_some_and(|authority| !authority.as_str().contains('@'));
    parsed(value, |text| match text.trim().parse::<Uri>() {
        Ok(url) if url.scheme_str() == Some("ws") && has_plain_host(&url) => Ok(url),
        _ => Err("must look like \"ws://127.0.0.1:18789\"; for wss, put a local tunnel in between".into()),
    })
}
