//! The oldest text under each text rule, why any is older than the rule allows, and where no rule reaches.

use std::collections::BTreeMap;
use std::ops::ControlFlow;
use std::path::PathBuf;

use serde::Serialize;

use super::figures::{Advice, Status};
use super::operations::erasure_time;
use crate::apply::Env;
use crate::apply::erase::aging::{self, Judged, Review};
use crate::apply::erase::conversations;
use crate::base::Result;
use crate::base::text::count;
use crate::catalog::FileKind;
use crate::config::StorePaths;
use crate::gateway::StateDir;
use crate::model::shell::for_shell;
use crate::model::units::{show_duration, show_relative};
use crate::model::{AgentId, Span, Timestamp};
use crate::ops::erase::elsewhere::{gateways_places, memory_notes, other_programs_places};
use crate::policy::Settings;
use crate::policy::retention::Mode;
use crate::policy::text_rules::Kept;
use crate::spool::Queue;

/// How many of the sessions with the oldest text are named.
const NAMED: usize = 10;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct TextRetention {
    pub rules: Vec<TextUnderRule>,
    pub to_erase: TextToErase,
    /// Text that no rule selects, and that is older than the longest of them allows.
    pub unselected: OldText,
    /// The same in transcripts that no session claims.
    pub without_key: OldText,
    /// Files and folders that may hold text of any age, and that no rule reaches.
    pub other_places: Vec<PathBuf>,
    /// The stores whose files may still hold the bytes of erased text.
    pub awaits_rewrite: Vec<AgentId>,
    /// Why the rules cannot erase, in a store or for one conversation.
    pub obstacles: Vec<String>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct TextUnderRule {
    pub name: String,
    pub older_than_ms: Span,
    pub oldest_at: Option<Timestamp>,
    pub too_old: BTreeMap<Kept, OldText>,
}

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct TextToErase {
    pub conversations: usize,
    pub first_at: Option<Timestamp>,
    pub last_at: Option<Timestamp>,
}

#[derive(Default, Serialize)]
pub struct OldText {
    pub sessions: usize,
    /// Oldest first.
    pub oldest: Vec<OldSession>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct OldSession {
    pub agent_id: AgentId,
    /// For a transcript that has no key, its session id.
    pub key: String,
    pub oldest_at: Timestamp,
}

impl OldText {
    fn add(&mut self, agent: &AgentId, judged: &Judged, oldest_at: Timestamp) {
        self.sessions += 1;
        let place = self.oldest.partition_point(|older| older.oldest_at <= oldest_at);
        self.oldest.insert(place, OldSession { agent_id: agent.clone(), key: judged.holding.name().into(), oldest_at });
        self.oldest.truncate(NAMED);
    }

    /// `None` if there is none.
    fn describe(&self, noun: &str, now: Timestamp) -> Option<String> {
        let OldSession { key, oldest_at, .. } = self.oldest.first()?;
        Some(format!("{} (oldest: {key}, {})", count(self.sessions, noun), show_relative(*oldest_at, now)))
    }
}

impl TextRetention {
    /// `None` if there is no text rule.
    pub(super) fn new(settings: &Settings) -> Option<Self> {
        let rules = settings.text_rules.iter().map(|rule| TextUnderRule {
            name: rule.name.clone(),
            older_than_ms: rule.older_than,
            oldest_at: None,
            too_old: BTreeMap::new(),
        });
        (!settings.text_rules.is_empty()).then(|| Self {
            rules: rules.collect(),
            to_erase: TextToErase::default(),
            unselected: OldText::default(),
            without_key: OldText::default(),
            other_places: Vec::new(),
            awaits_rewrite: Vec::new(),
            obstacles: Vec::new(),
        })
    }

    pub(super) fn add_store(&mut self, env: Env, store: &StorePaths) -> Result<()> {
        let listing = env.catalog(store).sessions()?;
        let (review, agent) = (Review::new(env, store, &listing.sessions, &listing.unreadable)?, &store.agent);
        let (mut due, mut is_selected) = (Vec::new(), false);
        let _ = review.judge_all(None, |judged| {
            is_selected |= judged.ruling.is_some();
            if self.add(agent, &judged, review.now).contains(&Kept::Due) {
                due.push(judged);
            }
            Ok(ControlFlow::Continue(()))
        })?;
        let obstacles = match conversations::reach(env, store) {
            Ok(()) if due.is_empty() => Vec::new(),
            Ok(()) => aging::refusals(&review, &due).unwrap_or_else(|error| vec![error]),
            Err(error) => Vec::from_iter(is_selected.then_some(error)),
        };
        self.obstacles.extend(obstacles.iter().take(NAMED).map(|why| format!("agent {agent}: {why}")));
        if env.journal.is_rewrite_due(agent)? {
            self.awaits_rewrite.push(agent.clone());
        }
        self.add_other_places(env, store)
    }

    /// Returns why it has text that is too old.
    fn add(&mut self, agent: &AgentId, judged: &Judged, now: Timestamp) -> Vec<Kept> {
        let Some(ruling) = judged.ruling else {
            let longest = self.rules.iter().map(|rule| rule.older_than_ms).max().unwrap_or_default();
            if let Some(oldest_at) = judged.oldest_at.filter(|at| now - *at > longest) {
                let among = if judged.holding.key.is_some() { &mut self.unselected } else { &mut self.without_key };
                among.add(agent, judged, oldest_at);
            }
            return Vec::new();
        };
        for erase_at in judged.conversations.iter().filter_map(|it| it.erase_at()).map(|at| at.max(now)) {
            let all = &mut self.to_erase;
            all.conversations += 1;
            all.first_at = all.first_at.into_iter().chain([erase_at]).min();
            all.last_at = all.last_at.max(Some(erase_at));
        }
        let (rule, too_old) = (&mut self.rules[ruling.position], judged.too_old(now));
        rule.oldest_at = rule.oldest_at.into_iter().chain(judged.oldest_at).min();
        too_old.iter().for_each(|(kept, at)| rule.too_old.entry(*kept).or_default().add(agent, judged, *at));
        too_old.into_iter().map(|(kept, _)| kept).collect()
    }

    fn add_other_places(&mut self, env: Env, store: &StorePaths) -> Result<()> {
        let queue = Queue::at(&env.directory.paths);
        let set_aside = (queue.count_set_aside()?.files > 0).then_some(queue.failed);
        let copies = env.catalog(store).files()?.into_iter().filter(|file| file.kind == FileKind::Backups);
        let mut copies: Vec<_> = copies.map(|file| file.path).collect();
        if copies.len() > NAMED {
            copies = copies.iter().filter_map(|path| Some(path.parent()?.to_owned())).collect();
        }
        self.other_places
            .extend(gateways_places(env, store).into_iter().map(|(path, _)| path).chain(set_aside).chain(copies));
        self.other_places.extend(memory_notes(env, store).into_iter().chain(other_programs_places(env, store)));
        if let Some(reader) = env.catalog(store).database()?
            && reader.has_text_beside_transcripts()?
        {
            self.other_places.push(store.database.clone());
        }
        self.other_places.sort();
        self.other_places.dedup();
        Ok(())
    }

    /// A line for each rule, and one for all that is beyond them.
    pub fn describe(&self, state_dir: &str, now: Timestamp) -> Vec<(&'static str, String)> {
        let describe_rule = |rule: &TextUnderRule| {
            let oldest = rule.oldest_at.map(|at| format!("oldest text {}", show_relative(at, now)));
            let too_old = rule.too_old.iter().filter_map(|(kept, text)| {
                Some(format!("too old in {}, because {}", text.describe("session", now)?, kept.describe()))
            });
            let parts = Vec::from_iter([oldest.unwrap_or_else(|| "no text".into())].into_iter().chain(too_old));
            ("Text rule", format!("{} ({}): {}", rule.name, show_duration(rule.older_than_ms), parts.join("; ")))
        };
        let places =
            self.other_places.iter().map(|path| path.strip_prefix(state_dir).unwrap_or(path).display().to_string());
        let (places, agents) =
            (Vec::from_iter(places), Vec::from_iter(self.awaits_rewrite.iter().map(AgentId::as_str)));
        let beyond = [
            self.unselected.describe("session", now).map(|sessions| format!("in {sessions} that no text rule selects")),
            self.without_key.describe("transcript", now).map(|transcripts| format!("in {transcripts} under no key")),
            (!agents.is_empty()).then(|| {
                format!("as bytes in the database of {}, until `reclaim` has written it anew", agents.join(", "))
            }),
            (!places.is_empty()).then(|| format!("perhaps in {}, which no rule reaches", places.join(", "))),
        ];
        let beyond = Vec::from_iter(beyond.into_iter().flatten());
        let beyond = (!beyond.is_empty()).then(|| ("Older text", beyond.join("; ")));
        self.rules.iter().map(describe_rule).chain(beyond).collect()
    }
}

pub(super) fn advice(status: &Status, directory: &StateDir) -> Vec<Advice> {
    let Some(text) = &status.totals.text_retention else { return Vec::new() };
    let (settings, mut advice) = (&directory.settings, Vec::new());
    for obstacle in &text.obstacles {
        advice.push(Advice::new(
            format!("a text rule cannot erase: {obstacle}"),
            "once that is mended, the next pass does",
        ));
    }
    if let TextToErase { conversations, first_at: Some(first), last_at: Some(last) } = text.to_erase {
        let (conversations, when) =
            (count(conversations, "conversation"), erasure_time(first, last, settings, status.now));
        let waits = !status.daemon_running && settings.maintenance.mode == Mode::Enforce;
        let run = if waits { "run `sessionwarden --run-once` now and then, or start the daemon" } else { "nothing" };
        advice.push(Advice::new(
            format!("{conversations} will be erased for good by a text rule, {when}"),
            format!(
                "{run}, if that is meant; `sessionwarden cleanup --dry-run` lists them. To keep them, change the rule"
            ),
        ));
    }
    let running_on = text.rules.iter().filter_map(|rule| {
        let oldest = rule.too_old.get(&Kept::NewerMessages)?.oldest.first()?;
        (status.now - (oldest.oldest_at + rule.older_than_ms) > rule.older_than_ms).then_some((rule, oldest))
    });
    for (rule, oldest) in running_on {
        advice.push(Advice::new(
            format!("a conversation of {} has text that is over twice as old as {} allows", oldest.key, rule.name),
            "a conversation goes whole, so end them sooner; `sessionwarden audit` says where no reset does",
        ));
    }
    if let Some(oldest) = text.without_key.oldest.first() {
        advice.push(Advice::new(
            format!(
                "no text rule can tell whose the old text is in {}",
                count(text.without_key.sessions, "transcript")
            ),
            format!(
                "add a last text rule with no kind, channel or key; or run `sessionwarden erase {}`",
                for_shell(&oldest.key)
            ),
        ));
    }
    advice
}
