//! The places outside the agent's store that may hold something of an erased session, and are not ours to change.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use super::{Erase, Remainder};
use crate::apply::Env;
use crate::apply::installer::PluginSettings;
use crate::base::{Result, files};
use crate::config::{StorePaths, expand};
use crate::gateway::StateDir;
use crate::journal::Erasure;
use crate::model::key;
use crate::model::shell::for_shell;
use crate::policy::channels::TELEGRAM;
use crate::policy::live::Plugin;
use crate::policy::runtimes::{CLAUDE, CODEX, CODEX_CLI, OwnTranscripts};

/// Where the gateway logs unless `logging.file` says otherwise.
const DEFAULT_LOGS: &str = "/tmp/openclaw";

pub(super) fn forget_command(erasure: &Erasure) -> Option<String> {
    let sessions = erasure.session_ids.iter().map(|id| format!(" --session {}", for_shell(id.as_str())));
    let command = format!("openclaw memory forget --agent {}{}", erasure.agent, sessions.collect::<String>());
    (!erasure.session_ids.is_empty()).then_some(command)
}

/// Those that exist.
pub(in crate::ops) fn memory_notes(env: Env, store: &StorePaths) -> Vec<PathBuf> {
    let workspace = env.directory.layout.workspace(&store.agent);
    ["memory", "MEMORY.md"].into_iter().map(|name| workspace.join(name)).filter(|path| path.exists()).collect()
}

/// The others that exist, each with what it holds.
pub(in crate::ops) fn gateways_places(env: Env, store: &StorePaths) -> Vec<(PathBuf, &'static str)> {
    let (paths, workspace) = (&env.directory.paths, env.directory.layout.workspace(&store.agent));
    let shared = "the gateway's shared database: ids, a channel's cache of messages, and the tasks of sub-agents";
    let diary = "the gateway's summaries of its memory";
    let mut places = vec![
        (workspace.join("DREAMS.md"), diary),
        (workspace.join("dreams.md"), diary),
        (paths.state.join("state"), shared),
        (paths.state.join("media"), "attachments"),
        (paths.state.join("delivery-queue-media"), "attachments of replies that wait to be sent"),
        (paths.state.join("sandboxes"), "files that sandboxed sessions made"),
        (paths.state.join("logs"), "the gateway's logs"),
    ];
    places.retain(|(path, _)| path.exists());
    // In a container the folder is not ours to see, so it is named wherever a gateway has run.
    if paths.shared_database().exists() {
        places.push((log_of(env.directory), "the gateway's log, which has ids; so may the worker's"));
    }
    places
}

/// The folders that exist, in which Codex and Claude Code keep their own transcripts.
pub(in crate::ops) fn other_programs_places(env: Env, store: &StorePaths) -> impl Iterator<Item = PathBuf> {
    let folders = [CODEX, CODEX_CLI, CLAUDE].map(|program| home_of(env.directory, store, program).1);
    folders.into_iter().filter(|path| path.exists())
}

impl Erase {
    pub(super) fn add_gateways_places(&mut self, env: Env, store: &StorePaths, erasure: &Erasure) {
        let paths = &env.directory.paths;
        let notes =
            "memory notes, and their index in the agent's store; the command finds those whose origin is tracked";
        for path in memory_notes(env, store) {
            self.add_remainder(path, notes, forget_command(erasure));
        }
        for (path, what) in gateways_places(env, store) {
            self.add_remainder(path, what, None);
        }
        if would_quote(env, erasure) {
            let what = "Telegram's cache of their messages. The gateway will quote it to the model when they next \
                write, unless you set channels.telegram.dmHistoryLimit to 0 or install the plugin";
            self.add_remainder(paths.shared_database(), what, Some("sessionwarden plugin install".into()));
        }
    }

    /// Call this before anything goes: only the sessions have the ids.
    pub(super) fn add_other_programs(&mut self, env: Env, store: &StorePaths, erasure: &Erasure) -> Result<()> {
        let (catalog, mut found) = (env.catalog(store), OwnTranscripts::default());
        let keys = Vec::from_iter(&erasure.keys);
        let transcripts = catalog.transcripts_of(&keys)?;
        env.journal.each_kept_entry(&store.agent, &keys, |entry| found.add_entry(&entry))?;
        for key in keys {
            // A damaged entry names nothing.
            if let Ok(Some(entry)) = transcripts.entry(&catalog.snapshot()?, key) {
                found.add_entry(&entry);
            }
            catalog.each_readable_event(&transcripts, key, |json| found.add_event(json))?;
        }
        for (program, ids) in found.0 {
            let (name, path) = home_of(env.directory, store, &program);
            let is_searched = path != env.directory.paths.home;
            let files = if is_searched { files_named_after(&path, &ids) } else { BTreeSet::new() };
            let files: Vec<_> = files.iter().map(for_shell).collect();
            let (ids, command) = (Vec::from_iter(ids), (!files.is_empty()).then(|| format!("rm {}", files.join(" "))));
            let under = if ids.is_empty() { String::new() } else { format!(", which it calls {}", ids.join(", ")) };
            let what = format!("{name}'s own copy of the conversations{under}");
            if !self.dry_run {
                // The result is printed last, and after a kill no later run could tell these ids.
                tracing::warn!("erase leaves {}: {what}", path.display());
            }
            self.remains.push(Remainder { path, what, command, ids });
        }
        Ok(())
    }
}

fn log_of(directory: &StateDir) -> PathBuf {
    let named = directory.config.root().get("logging.file").and_then(|file| file.text()).ok().flatten();
    named.and_then(|file| expand(Path::new(&file), &directory.paths.home).ok()).unwrap_or_else(|| DEFAULT_LOGS.into())
}

/// Whether these may be Telegram's sessions, on a gateway that has no plugin to keep the cache out of a prompt.
fn would_quote(env: Env, erasure: &Erasure) -> bool {
    let directory = env.directory;
    let telegram = &directory.config.root().raw()["channels"][TELEGRAM];
    let may_be_telegrams =
        |key: &str| key::automation(key).is_none() && key::channel(key).is_none_or(|on| on == TELEGRAM);
    let has_plugin = || match directory.gateway.running.then(|| env.link.plugin(directory)) {
        Some(Ok(plugin)) => !directory.gateway.file_backed && matches!(plugin, Plugin::Ready | Plugin::Unproven(_)),
        _ => PluginSettings::read(directory).is_ok_and(|settings| settings.will_load_current(directory)),
    };
    let is_off = |key: &str| telegram["dmHistoryLimit"] == 0 && !key::is_room(key);
    telegram.is_object()
        && directory.paths.shared_database().exists()
        && erasure.keys.iter().any(|key| may_be_telegrams(key) && !is_off(key))
        && !has_plugin()
}

/// The operator's name for the program, and where it keeps conversations: somewhere at home, if it is unknown.
fn home_of<'a>(directory: &StateDir, store: &StorePaths, program: &'a str) -> (&'a str, PathBuf) {
    let paths = &directory.paths;
    let folder = |variable, default| directory.config.variable(variable).map_or(paths.home.join(default), Into::into);
    match program {
        CODEX => ("Codex", paths.state.join("agents").join(store.agent.as_str()).join("agent/codex-home")),
        CODEX_CLI => ("Codex", folder("CODEX_HOME", ".codex")),
        CLAUDE => ("Claude Code", folder("CLAUDE_CONFIG_DIR", ".claude").join("projects")),
        _ => (program, paths.home.clone()),
    }
}

/// Claude Code has `<project>/<id>.jsonl`, and Codex `sessions/<year>/<month>/<day>/rollout-<time>-<id>.jsonl`.
fn files_named_after(folder: &Path, ids: &BTreeSet<String>) -> BTreeSet<PathBuf> {
    let (mut found, mut folders) = (BTreeSet::new(), vec![folder.to_owned()]);
    while let Some(folder) = folders.pop() {
        for entry in files::list(&folder).into_iter().flatten() {
            let name = entry.file_name().to_string_lossy().into_owned();
            let is_named = |id: &String| {
                name == format!("{id}.jsonl")
                    || (name.starts_with("rollout-") && name.ends_with(&format!("-{id}.jsonl")))
            };
            if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                folders.push(entry.path());
            } else if ids.iter().any(is_named) {
                found.insert(entry.path());
            }
        }
    }
    found
}
