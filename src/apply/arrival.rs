//! Takes a batch of messages through policy's drafts, session by session. A direct delivery and its preview differ only
//! in where the drafts come from and go to.

use indexmap::IndexMap;

use super::{Applied, Env, RoutedMessage};
use crate::base::Result;
use crate::base::text::count;
use crate::journal::{ChangeKind, Record, Undo};
use crate::model::{SessionId, SessionKey, Worded};
use crate::policy::arrival::notices::{self, NoticeQueue};
use crate::policy::arrival::{Arrival, Decision, Draft, Effect, Logged, Stored};
use crate::store::new_session_id;

/// One agent's sessions. Each is opened, and then closed before the next.
pub(super) trait Sessions {
    fn open(&mut self, key: &SessionKey) -> Result<Option<Stored>>;

    fn notices(&self, key: &SessionKey) -> Result<NoticeQueue>;

    fn has_message(&self, session_id: &SessionId, idempotency_key: &str) -> Result<bool>;

    /// Takes a finished draft, and the history that goes with it.
    fn close(&mut self, draft: Draft, records: Vec<Record>) -> Result<()>;
}

impl RoutedMessage {
    pub(super) fn arrival(&self) -> Arrival<'_> {
        Arrival {
            key: &self.key,
            message: &self.message,
            written_at: self.at,
            command: self.command.as_ref(),
            idempotency_key: self.message.id.as_ref().map(|_| self.idempotency_key()),
        }
    }
}

/// For each key, the positions of its messages.
pub(super) fn by_session(routed_messages: &[RoutedMessage]) -> IndexMap<&SessionKey, Vec<usize>> {
    let mut positions: IndexMap<&SessionKey, Vec<usize>> = IndexMap::new();
    for (position, routed) in routed_messages.iter().enumerate() {
        positions.entry(&routed.key).or_default().push(position);
    }
    positions
}

/// Those that need a receipt, as they have taken effect.
pub(super) fn taken<'a>(
    routed_messages: &'a [RoutedMessage],
    results: &'a [Applied],
) -> impl Iterator<Item = &'a RoutedMessage> {
    let is_taken = |applied: &Applied| matches!(applied, Applied::Done | Applied::Already);
    routed_messages.iter().zip(results).filter(move |(_, applied)| is_taken(applied)).map(|(routed, _)| routed)
}

/// A result for each message. A session that cannot be read holds up no other.
pub(super) fn deliver(
    env: Env,
    sessions: &mut impl Sessions,
    routed_messages: &[RoutedMessage],
) -> Result<Vec<Applied>> {
    let mut results = vec![Applied::Done; routed_messages.len()];
    for (key, positions) in by_session(routed_messages) {
        let mut stored = match sessions.open(key) {
            Ok(stored) => stored,
            Err(error) => {
                positions.iter().for_each(|&position| results[position] = Applied::Failed(error.clone()));
                continue;
            }
        };
        if let Some(stored) = &mut stored {
            env.directory.ties()?.mark(&mut stored.session);
        }
        let mut draft = Draft::new(key, stored, sessions.notices(key)?, env.now(), || new_session_id().into());
        for (number, &position) in positions.iter().enumerate() {
            let applied = take(env, sessions, &mut draft, routed_messages[position].arrival())?;
            if matches!(applied, Applied::Busy(_)) {
                positions[number..].iter().for_each(|&position| results[position] = applied.clone());
                break;
            }
            results[position] = applied;
        }
        draft.finish();
        let records = draft.log.drain(..).map(|logged| record(env, key, logged)).collect();
        sessions.close(draft, records)?;
    }
    Ok(results)
}

fn take<'a>(env: Env, sessions: &impl Sessions, draft: &mut Draft<'a>, arrival: Arrival<'a>) -> Result<Applied> {
    // The journal normally knows. This keeps a lost journal from doubling a message.
    if let (Some(session_id), Some(mark)) = (draft.stored_conversation(), &arrival.idempotency_key)
        && sessions.has_message(session_id, mark)?
    {
        return Ok(Applied::Already);
    }
    Ok(match draft.take(arrival, &env.directory.settings, env.capabilities()) {
        Decision::Deliver(_) | Decision::Notice(_) | Decision::Dock(_) | Decision::Nothing => Applied::Done,
        Decision::Wait(reason) => Applied::Busy(reason),
        Decision::Refuse(reason) => Applied::Refused(reason),
    })
}

pub(super) const REVIVED_BY_A_MESSAGE: &str = "a message arrived for it";
pub(super) const RESET_BY_THE_SENDER: &str = "the sender asked for a new session";

pub(super) fn docked_to(channel: &str) -> String {
    format!("the sender moved the replies to {channel}")
}

pub(super) fn dropped_by_reset(notices: usize) -> String {
    format!("{} dropped by a reset", count(notices, "queued notice"))
}

fn record(env: Env, key: &SessionKey, logged: Logged) -> Record {
    let record = |change_kind, cause: &'static str, reason: String| {
        env.record(key, change_kind, cause, reason, logged.session_id.as_ref())
    };
    let from_spool = |messages| format!("{} from the spool", count(messages, "message"));
    match logged.effect {
        Effect::Created { messages } => record(ChangeKind::Create, "spool", from_spool(messages)),
        Effect::Appended { messages } => record(ChangeKind::Append, "spool", from_spool(messages)),
        Effect::Revived => record(ChangeKind::Revive, "spool", REVIVED_BY_A_MESSAGE.into()),
        Effect::Reset { staleness, ended } => {
            let reset = match staleness {
                Some(reason) => {
                    record(ChangeKind::Reset, reason.word(), format!("it was stale ({reason}) when a message arrived"))
                }
                None => record(ChangeKind::Reset, "manual", RESET_BY_THE_SENDER.into()),
            };
            Record { undo: Some(Undo { entry: ended, archives: Vec::new() }), ..reset }
        }
        Effect::Docked { channel } => record(ChangeKind::Dock, "spool", docked_to(&channel)),
        Effect::NoticeQueued(event) => {
            record(ChangeKind::Notice, event.word(), format!("a system event ({event}), queued for the next message"))
        }
        Effect::NoticeRepeated(event) => {
            record(ChangeKind::Notice, "repeat", format!("a system event ({event}) that repeats the last one queued"))
        }
        Effect::NoticesDisplaced(dropped) => {
            let (oldest, limit) = (count(dropped, "older notice"), notices::MAX_QUEUED);
            record(ChangeKind::Notice, "dropped", format!("{oldest} dropped, as a session keeps its latest {limit}"))
        }
        Effect::NoticesDroppedByReset(dropped) => record(ChangeKind::Notice, "dropped", dropped_by_reset(dropped)),
    }
}
