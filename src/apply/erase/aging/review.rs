//! What the text rules say of the conversations that an agent has. It changes nothing.
//!
//! A key whose oldest message is young enough is read no further, and the daemon reads nothing twice that is unchanged.

use std::collections::HashMap;
use std::ops::ControlFlow;

use parking_lot::Mutex;

use crate::apply::Env;
use crate::base::{Error, Result};
use crate::catalog::{Holding, Location, StoredTranscript};
use crate::config::StorePaths;
use crate::journal::{TextMark, TextMarks};
use crate::model::time::is_far_ahead;
use crate::model::{AgentId, SessionKey, Span, Timestamp};
use crate::policy::Session;
use crate::policy::text_rules::{self, ConversationAge, Fate, Kept, Owner, Ruling};

/// How long the daemon goes by one look through the originals of imports, which reads each import's index.
const ORIGINALS_HOLD_FOR: Span = Span::hours(6);

#[derive(Default)]
pub struct AgeCache(Mutex<HashMap<AgentId, Known>>);

#[derive(Default)]
struct Known {
    /// By [`Holding::version`].
    readings: HashMap<u64, Reading>,
    lone_originals: Option<(Timestamp, Vec<StoredTranscript>)>,
}

struct Reading {
    oldest_at: Option<Timestamp>,
    /// `None` unless all of it has been read without a fault.
    conversations: Option<Vec<ConversationAge>>,
}

pub struct Review<'a> {
    pub(super) env: Env<'a>,
    pub(super) store: &'a StorePaths,
    /// In key order.
    pub(super) sessions: &'a [Session],
    damaged: &'a [SessionKey],
    pub(super) marks: TextMarks,
    restored: HashMap<SessionKey, Timestamp>,
    pub now: Timestamp,
}

pub struct Judged<'a> {
    pub holding: Holding,
    pub ruling: Option<Ruling<'a>>,
    pub oldest_at: Option<Timestamp>,
    /// Empty if none can be due or in its grace.
    pub conversations: Vec<JudgedConversation>,
    /// Why some of it could not be read.
    pub problem: Option<Error>,
}

pub struct JudgedConversation {
    pub age: ConversationAge,
    pub(super) mark: TextMark,
    /// `None` if no rule selects it.
    pub fate: Option<Fate>,
}

impl JudgedConversation {
    pub fn erase_at(&self) -> Option<Timestamp> {
        self.fate?.erase_at()
    }
}

impl Judged<'_> {
    /// For each reason why it has text that is older than its rule allows, the oldest such text.
    pub fn too_old(&self, now: Timestamp) -> Vec<(Kept, Timestamp)> {
        let (Some(ruling), Some(oldest_at)) = (self.ruling, self.oldest_at) else { return Vec::new() };
        let whole =
            ruling.outranked_by.or(self.problem.as_ref().map(|_| Kept::Unreadable)).map(|kept| (kept, oldest_at));
        let each = self.conversations.iter().filter_map(|it| Some((it.fate?.kept(now), it.age.first_at)));
        let mut found: Vec<_> = each.chain(whole).filter(|(_, at)| ruling.too_old_from(*at) <= now).collect();
        found.sort();
        found.dedup_by_key(|(kept, _)| *kept);
        found
    }

    /// The first time at which one of its conversations can fall due, of those that have not.
    pub fn next_due(&self, now: Timestamp) -> Option<Timestamp> {
        let ruling = self.ruling.filter(|ruling| ruling.outranked_by.is_none())?;
        let due_at = |it: &JudgedConversation| if let Some(Fate::DueAt(at)) = it.fate { Some(at) } else { None };
        let by_oldest = || self.oldest_at.map(|at| ruling.too_old_from(at)).filter(|at| *at > now);
        self.conversations.iter().filter_map(due_at).min().or_else(by_oldest)
    }
}

impl<'a> Review<'a> {
    /// `sessions` are all of the agent's, and `damaged` the keys whose entry cannot be read.
    pub fn new(
        env: Env<'a>,
        store: &'a StorePaths,
        sessions: &'a [Session],
        damaged: &'a [SessionKey],
    ) -> Result<Self> {
        let (marks, now) = (env.journal.text_marks(&store.agent)?, env.now());
        let restored = marks.0.values().min().map(|since| env.journal.restored_since(&store.agent, *since));
        let mut restored = restored.transpose()?.unwrap_or_default();
        restored.retain(|_, at| !is_far_ahead(*at, now));
        Ok(Self { env, store, sessions, damaged, marks, restored, now })
    }

    pub fn judge(&self, holding: Holding) -> Result<Judged<'a>> {
        self.judge_with(holding, &mut None)
    }

    /// All that the agent has, until `visit` breaks.
    pub fn judge_all(
        &self,
        cache: Option<&AgeCache>,
        mut visit: impl FnMut(Judged<'a>) -> Result<ControlFlow<()>>,
    ) -> Result<ControlFlow<()>> {
        let (catalog, agent) = (self.env.catalog(self.store), &self.store.agent);
        let mut known = cache.and_then(|cache| cache.0.lock().remove(agent)).unwrap_or_default();
        let (mut readings, mut read_count) = (HashMap::new(), 0);
        let mut judge = |holding: Holding| {
            let (version, mut reading) = (holding.version, known.readings.remove(&holding.version));
            read_count += usize::from(reading.is_none());
            let judged = self.judge_with(holding, &mut reading)?;
            readings.extend(cache.and(reading).map(|reading| (version, reading)));
            visit(judged)
        };
        let flow = catalog.each_holding(&mut judge).and_then(|flow| {
            let originals = if flow.is_break() { Vec::new() } else { self.lone_originals(&mut known.lone_originals)? };
            for original in originals {
                if judge(Holding::alone(original))?.is_break() {
                    return Ok(ControlFlow::Break(()));
                }
            }
            Ok(flow)
        });
        tracing::debug!(agent = agent.as_str(), count = read_count, "read the ages of text");
        if let Some(cache) = cache {
            if !matches!(flow, Ok(ControlFlow::Continue(()))) {
                readings.extend(known.readings);
            }
            cache.0.lock().insert(agent.clone(), Known { readings, lone_originals: known.lone_originals });
        }
        flow
    }

    fn lone_originals(&self, known: &mut Option<(Timestamp, Vec<StoredTranscript>)>) -> Result<Vec<StoredTranscript>> {
        let catalog = self.env.catalog(self.store);
        match known {
            Some((at, originals)) if (self.now - *at).abs() < ORIGINALS_HOLD_FOR => {
                originals.retain(|original| matches!(&original.location, Location::File(path) if path.exists()));
                catalog.drop_stored(originals)?;
                Ok(originals.clone())
            }
            _ => Ok(known.insert((self.now, catalog.lone_originals()?)).1.clone()),
        }
    }

    fn owner<'b>(&'b self, key: Option<&'b SessionKey>) -> Owner<'b> {
        let Some(key) = key else { return Owner::Nobody };
        match self.sessions.binary_search_by(|session| session.key.cmp(key)) {
            Ok(position) => Owner::Session(&self.sessions[position]),
            Err(_) if self.damaged.contains(key) => Owner::Damaged(key),
            Err(_) => Owner::Deleted(key),
        }
    }

    /// `known` is what was read of this version before, and is brought up to date.
    fn judge_with(&self, holding: Holding, known: &mut Option<Reading>) -> Result<Judged<'a>> {
        let (catalog, key) = (self.env.catalog(self.store), holding.key.as_ref());
        let ruling = text_rules::ruling(&self.env.directory.settings, &self.store.agent, self.owner(key));
        let reading = match known {
            Some(reading) => reading,
            None => known.insert(Reading { oldest_at: catalog.oldest_text(&holding)?, conversations: None }),
        };
        let may_be_due = ruling.zip(reading.oldest_at).is_some_and(|(ruling, oldest_at)| {
            ruling.outranked_by.is_none() && ruling.too_old_from(oldest_at) <= self.now
        });
        if !may_be_due && !self.marks.has_any_of(key) {
            return Ok(Judged {
                oldest_at: reading.oldest_at,
                holding,
                ruling,
                conversations: Vec::new(),
                problem: None,
            });
        }
        let judge = |ages: &[ConversationAge]| -> Vec<JudgedConversation> {
            ages.iter().map(|age| self.judge_conversation(key, ruling, age)).collect()
        };
        // An erasure need not change the version. So no grace begins on the word of an earlier reading.
        let begins_grace = |it: &JudgedConversation| it.erase_at().is_some() && !self.marks.0.contains_key(&it.mark);
        let as_known = reading.conversations.as_deref().map(judge).filter(|all| !all.iter().any(begins_grace));
        let (conversations, problem) = match as_known {
            Some(conversations) => (conversations, None),
            None => {
                let (ages, problem) = self.read(&holding)?;
                let conversations = judge(&ages);
                let oldest_at = ages.iter().map(|age| age.first_at).min();
                *reading = match problem {
                    None => Reading { oldest_at, conversations: Some(ages) },
                    Some(_) => {
                        Reading { oldest_at: oldest_at.into_iter().chain(reading.oldest_at).min(), conversations: None }
                    }
                };
                (conversations, problem)
            }
        };
        Ok(Judged { oldest_at: reading.oldest_at, holding, ruling, conversations, problem })
    }

    /// What cannot be read may be newer than the rest. So the conversation at the end of such a key's transcript counts
    /// from that transcript's last change.
    fn read(&self, holding: &Holding) -> Result<(Vec<ConversationAge>, Option<Error>)> {
        let mut found = Vec::new();
        let mut problems = self.env.catalog(self.store).each_conversation_age(holding, |conversation, age| {
            found.push((age, conversation.ends_transcript().then(|| conversation.transcript().changed_at)));
            Ok(())
        })?;
        let cautious = |(age, changed_at): (ConversationAge, Option<Timestamp>)| {
            let last_at = changed_at.filter(|_| !problems.is_empty()).map_or(age.last_at, |at| at.max(age.last_at));
            ConversationAge { last_at, ..age }
        };
        Ok((found.into_iter().map(cautious).collect(), problems.pop()))
    }

    fn judge_conversation(
        &self,
        key: Option<&SessionKey>,
        ruling: Option<Ruling>,
        age: &ConversationAge,
    ) -> JudgedConversation {
        let (mark, restored_at) = (TextMark::of(key, &age.id), key.and_then(|key| self.restored.get(key)));
        // Whoever restores a session gets the whole grace to change the rule.
        let noted = self.marks.0.get(&mark).map(|at| *at.max(restored_at.unwrap_or(at)));
        let fate = ruling.map(|ruling| ruling.fate(age, noted, self.env.directory.settings.erase_grace, self.now));
        JudgedConversation { age: age.clone(), mark, fate }
    }
}
