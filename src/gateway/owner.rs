//! What a state directory shows of the gateway that owns it.

use super::presence::{self, Doubt, Port};
use super::{Holder, Locks};
use crate::base::Result;
use crate::config::credentials::LoginOverrides;
use crate::config::layout::Records;
use crate::config::{Document, Paths};
use crate::policy::{Release, RuleSet};

pub const DEFAULT_PORT: u16 = 18789;

#[derive(Clone, Debug)]
pub struct Gateway {
    pub has_run: bool,
    pub release: Option<Release>,
    /// It keeps its sessions in `sessions.json`.
    pub file_backed: bool,
    /// Set while one of its locks is held or renewed: proof that it serves this very directory.
    pub holder: Option<Holder>,
    /// By any sign: a lock, an owner file, its lease or its port.
    pub running: bool,
    /// Set if it only counts as running.
    pub doubt: Option<Doubt>,
    /// One of its commands has the locks, so that there is neither a direct nor a live way to the stores.
    pub command_runs: bool,
    /// It keeps its sessions in PostgreSQL, and each SQLite file is a stub.
    pub uses_postgres: bool,
    pub locks: Locks,
}

/// The newest release that has opened the shared database.
fn recorded_release(records: &Records) -> Option<Release> {
    // 2026.7 leaves the shared schema at 1, 2026.8.2 at 15.
    let by_schema = match records.schema {
        0 => return None,
        1 => Release(2026, 7, 0),
        2..=15 => Release(2026, 8, 0),
        _ => Release(2026, 9, 0),
    };
    let named = records.releases.iter().filter_map(|version| Release::parse(version)).max();
    named.filter(|named| !named.traits().is_file_backed || by_schema.traits().is_file_backed).or(Some(by_schema))
}

/// `18789`, or `host:18789` as Compose files have it.
fn port_in(text: &str) -> Option<u16> {
    text.trim().rsplit(':').next()?.parse().ok().filter(|port| *port > 0)
}

/// The port of a configured `gateway` block.
pub fn configured_port(config: &Document) -> Result<Option<u16>> {
    let Some(block) = config.root().get("gateway")?.if_set() else { return Ok(None) };
    let from_variable = config.variable("OPENCLAW_GATEWAY_PORT").and_then(|port| port_in(&port));
    Ok(from_variable.or(block.get("port")?.integer(1..=65_535)?).or(Some(DEFAULT_PORT)))
}

fn names_postgres(config: &Document) -> bool {
    config.root().get("database.engine").is_ok_and(|engine| engine.raw().as_str() == Some("postgres"))
}

impl Gateway {
    /// `has_index` tells whether any `sessions.json` exists.
    pub fn inspect(
        paths: &Paths,
        config: &Document,
        login: &LoginOverrides,
        records: &Records,
        has_index: impl Fn() -> bool,
    ) -> Result<Self> {
        let (mut locks, port) = (Locks::of(paths), Port { paths, config, login });
        let touched_by = config.root().get("meta.lastTouchedVersion").ok().and_then(|node| node.raw().as_str());
        let has_shared_database = paths.shared_database().exists();
        let mut release = recorded_release(records).or_else(|| Release::parse(touched_by?));
        let is_old = |release: Option<Release>| release.is_some_and(|release| release.traits().is_file_backed);

        let present = presence::find(&mut locks, &port)?;
        let legacy_holder = locks.legacy_holder().filter(|_| present.is_none());
        // An index that has come back means that the operator went back to the old gateway.
        let upgraded = paths.upgrade_marker().exists() && legacy_holder.is_none() && !has_index();
        if (upgraded && release.is_none()) || (is_old(release) && (upgraded || present.is_some())) {
            release = Some(Release(2026, 9, 0));
        }
        let command_runs = present.as_ref().is_some_and(|found| !found.holder.is_gateway());
        let mut doubt = present.as_ref().and_then(|found| found.doubt.clone());
        let is_seen = present.is_some() || legacy_holder.is_some();
        // File-backed sessions wait for their gateway either way, and the refused login says which directory this one serves.
        let is_taken =
            |number: &u16| if is_old(release) { presence::is_listening(*number) } else { port.is_taken(*number) };
        let listener = if is_seen { None } else { configured_port(config)?.filter(is_taken) };
        doubt = doubt.or(listener.map(Doubt::Port));
        let running = (is_seen && !command_runs) || listener.is_some();
        let may_be_old = listener.is_some() && release.is_none() && has_index();
        Ok(Self {
            has_run: has_shared_database || touched_by.is_some() || upgraded || running,
            release,
            file_backed: is_old(release) || legacy_holder.is_some() || may_be_old,
            running,
            doubt,
            command_runs,
            uses_postgres: names_postgres(config),
            holder: present.filter(|found| found.is_current && running).map(|found| found.holder).or(legacy_holder),
            locks,
        })
    }

    /// The rule set that suits it, and why.
    pub fn rules(&self) -> (RuleSet, String) {
        match self.release {
            _ if self.file_backed => (RuleSet::V7, "the gateway here is file-backed".into()),
            Some(release) => (release.rules(), format!("OpenClaw {release} owns this directory")),
            None if self.has_run => (RuleSet::V9, "a gateway of an unknown release has run here".into()),
            None => (RuleSet::V7, "no gateway has run here".into()),
        }
    }
}
