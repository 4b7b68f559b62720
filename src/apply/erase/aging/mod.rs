//! The erasures of `retention.text`, from the pass that finds a conversation due until `retention.eraseGrace` is over.
//!
//! Only the beginning of each grace is stored. Every pass judges anew, so a change to the rules, a pin or a message
//! calls an erasure off.

mod review;

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::ops::ControlFlow;

pub use review::{AgeCache, Judged, JudgedConversation, Review};

use super::conversations::{self, Plan};
use crate::apply::{Count, DryRun, Env, Report};
use crate::base::text::count;
use crate::base::{Error, ErrorKind, Result};
use crate::journal::{ChangeKind, Effects, TextMark, Work};
use crate::model::{CauseWord, ConversationId, SessionKey, Timestamp, Worded};
use crate::policy::retention::{Action, Mode, Options};
use crate::policy::text_rules::Fate;

/// How many keys one erasure takes, but in a large store. Their spooled messages wait for its end.
const KEYS_AT_ONCE: usize = 500;
/// A key takes the memory of about this many events.
const EVENTS_FOR_A_KEY: usize = 8;
/// In a plan, for conversations whose grace is not over.
const ERASE_LATER: &str = "erase-later";

/// Begins the grace of what has fallen due, erases what has had it, and spares what is no longer due.
pub fn run(review: &Review, options: &Options, cache: Option<&AgeCache>, report: &mut Report) -> Result<()> {
    let env = review.env;
    if env.directory.settings.text_rules.is_empty() && review.marks.0.is_empty() {
        return Ok(());
    }
    let mut pass = TextPass { review, options, batch: Vec::new(), seen: BTreeSet::new(), report };
    let (mut keys_judged, mut events) = (0, 0);
    let flow = review.judge_all(cache, |judged| {
        keys_judged += 1;
        pass.report.due(judged.next_due(review.now));
        if judged.conversations.iter().any(|it| it.erase_at().is_some() || review.marks.0.contains_key(&it.mark)) {
            events += EVENTS_FOR_A_KEY + judged.conversations.iter().map(|it| it.age.events).sum::<usize>();
            pass.batch.push(judged);
        }
        // Each erasure lists the store's files and reads the indexes of its imports. With an event to erase for each
        // key of the store, that stays a small part of its work.
        if pass.batch.len() >= KEYS_AT_ONCE && events >= review.sessions.len().max(keys_judged) {
            events = 0;
            pass.flush()?;
        }
        Ok(if env.must_stop() { ControlFlow::Break(()) } else { ControlFlow::Continue(()) })
    })?;
    if flow.is_break() {
        pass.report.out_of_time();
        return Ok(());
    }
    pass.flush()?;
    let gone = review.marks.0.keys().filter(|mark| !pass.seen.contains(mark));
    review.edit_marks(&Vec::from_iter(gone.map(|mark| (mark.clone(), None))), &Effects::default())
}

/// Why a pass could not erase those of them whose grace is over. An error is for them all.
pub fn refusals(review: &Review, due: &[Judged]) -> Result<Vec<Error>> {
    let dry_run = DryRun::default();
    let env = Env { dry_run: Some(&dry_run), ..review.env };
    let plan = review.plan(env, &Vec::from_iter(due), String::new())?;
    Ok(plan.refused.into_iter().map(|(_, why)| why).collect())
}

impl Judged<'_> {
    fn past_grace(&self, now: Timestamp) -> impl Iterator<Item = &JudgedConversation> {
        self.conversations.iter().filter(move |it| it.erase_at().is_some_and(|at| at <= now))
    }

    /// What a plan and the history call it.
    fn label(&self) -> SessionKey {
        SessionKey::new(self.holding.name())
    }
}

impl Review<'_> {
    fn edit_marks(&self, edits: &[(TextMark, Option<Timestamp>)], effects: &Effects) -> Result<()> {
        self.env.remember(|journal| journal.edit_text_marks(&self.store.agent, edits, effects))
    }

    /// Reads them again, and leaves out each conversation that has got a message since it was judged.
    fn plan(&self, env: Env, due: &[&Judged], reason: String) -> Result<Plan> {
        if due.iter().any(|judged| judged.holding.key.is_some()) {
            // Before the reading, which each pass would repeat in vain.
            conversations::reach(env, self.store)?;
        }
        let mut named = Vec::new();
        for judged in due {
            let last_at: HashMap<&ConversationId, Timestamp> =
                judged.past_grace(self.now).map(|it| (&it.age.id, it.age.last_at)).collect();
            env.catalog(self.store).each_conversation_age(&judged.holding, |conversation, age| {
                if last_at.get(&age.id).is_some_and(|judged_at| age.last_at <= *judged_at) {
                    named.push(conversations::name(conversation)?);
                }
                Ok(())
            })?;
        }
        conversations::plan(env, self.store, named, reason, true)
    }
}

struct TextPass<'a, 'b> {
    review: &'b Review<'a>,
    options: &'b Options,
    /// Those with a conversation that is due, or was.
    batch: Vec<Judged<'a>>,
    /// The marks whose conversation is still there.
    seen: BTreeSet<TextMark>,
    report: &'b mut Report,
}

impl TextPass<'_, '_> {
    fn flush(&mut self) -> Result<()> {
        let (batch, Review { env, now, .. }) = (std::mem::take(&mut self.batch), self.review);
        let enforces = self.options.mode(&env.directory.settings) == Mode::Enforce;
        self.note_graces(&batch, enforces)?;
        let mut by_rule: BTreeMap<usize, Vec<&Judged>> = BTreeMap::new();
        for judged in &batch {
            let is_active = judged.holding.key.as_ref().is_some_and(|key| self.options.active_keys.contains(key));
            let Some(ruling) = judged.ruling.filter(|_| !is_active) else { continue };
            if enforces && judged.past_grace(*now).next().is_some() {
                by_rule.entry(ruling.position).or_default().push(judged);
            }
            if env.dry_run.is_some() || !enforces {
                let waits = |it: &&JudgedConversation| it.erase_at().is_some_and(|at| at > *now || !enforces);
                self.list(judged, ERASE_LATER, judged.conversations.iter().filter(waits).collect());
            }
        }
        if !enforces && batch.iter().flat_map(|judged| &judged.conversations).any(|it| it.erase_at().is_some()) {
            let agent = &self.review.store.agent;
            self.report.note(format!("agent {agent}: session.maintenance.mode is \"warn\", so no text rule erases"));
        }
        for (position, due) in by_rule {
            // The graces of the other keys must still begin.
            if let Err(error) = self.erase(position, &due) {
                self.report.error(&error);
            }
        }
        Ok(())
    }

    /// Under `warn` none begins.
    fn note_graces(&mut self, batch: &[Judged], enforces: bool) -> Result<()> {
        let Review { env, store, marks, .. } = self.review;
        let (mut edits, mut effects, mut begun, mut spared) = (Vec::new(), Effects::default(), 0, 0);
        for judged in batch {
            let spared_before = spared;
            for JudgedConversation { mark, fate, .. } in &judged.conversations {
                let noted = marks.0.get(mark);
                self.seen.extend(noted.map(|_| mark.clone()));
                match *fate {
                    Some(Fate::Due { grace_from, erase_at }) if enforces => {
                        let waits = erase_at > self.review.now;
                        self.report.due(waits.then_some(erase_at));
                        if waits && noted != Some(&grace_from) {
                            edits.push((mark.clone(), Some(grace_from)));
                            begun += 1;
                        }
                    }
                    Some(Fate::Due { .. }) => {}
                    _ if noted.is_some() => {
                        edits.push((mark.clone(), None));
                        spared += 1;
                    }
                    _ => {}
                }
            }
            if spared > spared_before {
                let reason = format!("no text rule erases {} any more", count(spared - spared_before, "conversation"));
                env.list(self.report, &store.agent, &judged.label(), "spare", || reason.clone());
                let key = judged.holding.key.clone().unwrap_or_default();
                effects.records.push(env.record(&key, ChangeKind::Spare, CauseWord::ERASE, reason, None));
            }
        }
        self.review.edit_marks(&edits, &effects)?;
        let counts = [(Count::DueConversations, begun), (Count::SparedConversations, spared)];
        for (name, number) in counts.into_iter().filter(|(_, number)| *number > 0) {
            self.report.count(name, number);
            self.report.changed = true;
        }
        Ok(())
    }

    fn list(&mut self, judged: &Judged, action: &str, conversations: Vec<&JudgedConversation>) {
        let zone = &self.review.env.directory.settings.zone;
        let last_at = conversations.iter().map(|it| it.age.last_at).max();
        let (Some(ruling), Some(last_at)) = (judged.ruling, last_at) else { return };
        let what = format!("{} up to {}", count(conversations.len(), "conversation"), zone.show(last_at));
        let reason = match conversations.iter().filter_map(|it| it.erase_at()).min() {
            Some(at) if at > self.review.now => {
                format!("{what}, from {} on: {}", zone.show(at), ruling.rule.describe())
            }
            _ => format!("{what}: {}", ruling.rule.describe()),
        };
        self.report.plan(&self.review.store.agent, &judged.label(), action, &reason);
    }

    fn erase(&mut self, rule: usize, due: &[&Judged]) -> Result<()> {
        let Review { env, store, now, .. } = *self.review;
        let operations = env.operations()?;
        let keys = due.iter().filter_map(|judged| judged.holding.key.clone());
        operations.finish_those_on(&Vec::from_iter(keys.map(|key| (store.agent.clone(), key))))?;
        let Plan { erasure, refused } =
            self.review.plan(env, due, env.directory.settings.text_rules[rule].describe())?;
        let stays: HashSet<_> = refused.iter().map(|(named, _)| (named.key.as_ref(), &named.id)).collect();
        let mut done = Vec::new();
        for judged in due {
            let goes = |it: &&JudgedConversation| !stays.contains(&(judged.holding.key.as_ref(), &it.age.id));
            let going: Vec<_> = judged.past_grace(now).filter(goes).collect();
            done.extend(going.iter().map(|it| (it.mark.clone(), None)));
            if env.dry_run.is_some() && !going.is_empty() {
                self.report.count(Count::ErasedConversations, going.len());
                self.list(judged, Action::Erase.word(), going);
            }
        }
        for (_, why) in &refused {
            let why_not = format!("agent {}: a conversation is not erased yet: {why}", store.agent);
            match why.kind {
                ErrorKind::TryLater => env.cannot(self.report, why_not),
                _ => self.report.leave_undone(1, why_not),
            }
        }
        if env.dry_run.is_none() && !erasure.conversations.is_empty() {
            let begun = operations.begin(vec![(erasure.claims(), Work::Erase(erasure))], &[])?;
            begun.iter().try_for_each(|operation| operations.advance(operation, self.report))?;
        }
        self.review.edit_marks(&done, &Effects::default())
    }
}
