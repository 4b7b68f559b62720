//! The step that `restore` makes, or why it makes none.

use crate::model::shell::for_shell;
use crate::model::{ConversationId, SessionId, SessionKey, Timestamp};
use crate::policy::restoration::{Ages, PastConversation};
use crate::policy::step::{Change, Reason, Restoration, Restoring, Step};
use crate::policy::ties::Tie;
use crate::policy::{Capabilities, Facts, Session};

/// What the operator asked for.
#[derive(Clone, Copy, Debug)]
pub struct RestoreRequest<'a> {
    pub key: &'a SessionKey,
    /// A conversation's id, or the session id of a transcript that holds only one.
    pub conversation: Option<&'a str>,
    pub restoring: Restoring,
    pub ages: Ages,
}

/// What the store and the journal show of a key, beside its entry.
#[derive(Clone, Debug, Default)]
pub struct Past {
    /// Those that have ended and have a message, oldest first.
    pub conversations: Vec<PastConversation>,
    /// Those that have ended without one.
    pub empty: Vec<ConversationId>,
    pub current: Option<ConversationId>,
    /// The transcript that the entry names as the one before its current.
    pub previous_session_id: Option<SessionId>,
    /// Someone has written in the current conversation. A heartbeat or a cron job is not someone.
    pub has_messages: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub enum NoRestore {
    Busy,
    ModelLocked,
    Paused(Tie),
    ExternalAgent,
    RevivalNeedsGateway(Tie),
    ResumingNeedsGateway(Tie),
    SessionFirst,
    NothingToRestore,
    /// With the conversation that was probably meant.
    KeyIsInUse(ConversationId),
    MessagesSinceReset(ConversationId),
    /// The conversation before the current one is newer than the change that is to be undone.
    WrittenInAndResetSince,
    AlreadyCurrent,
    EmptyConversation,
    UnknownConversation,
    SeveralConversations(Vec<ConversationId>),
}

impl NoRestore {
    /// The same command can succeed later, or once the gateway has been started.
    pub fn is_passing(&self) -> bool {
        matches!(
            self,
            Self::Busy | Self::RevivalNeedsGateway(_) | Self::ResumingNeedsGateway(_) | Self::Paused(Tie::Initialising)
        )
    }

    pub fn describe(&self, key: &SessionKey) -> String {
        let typed = for_shell(key);
        let resume = |id: &ConversationId| format!("`sessionwarden restore {typed} --conversation {}`", for_shell(id));
        match self {
            Self::Busy => format!("{key} has a run in progress or input waiting for one; try again later"),
            Self::ModelLocked => format!("{key} cannot change its conversation, because its model is locked"),
            Self::Paused(tie) => format!("{key} cannot change its conversation, because {}", tie.describe()),
            Self::ExternalAgent => format!(
                "{key} was not restored: an external (ACP) agent holds its conversation, and the model would not \
                 remember an earlier one. `sessionwarden transcript` still has the text"
            ),
            Self::RevivalNeedsGateway(tie) => format!(
                "{key} stays archived: only the gateway can bring it back, because {}; \
                 start the gateway and run this again",
                tie.describe()
            ),
            Self::ResumingNeedsGateway(tie) => format!(
                "{key} can change its conversation only while the gateway runs, because {}; start it",
                tie.describe()
            ),
            Self::SessionFirst => {
                format!("{key} is archived or has no session; `sessionwarden restore {typed}` brings it back first")
            }
            Self::NothingToRestore => {
                format!("{key}: it is not archived, and has no earlier conversation; there is nothing to restore")
            }
            Self::KeyIsInUse(id) => format!(
                "{key}: a newer session has this key, and is not overwritten. {} resumes the deleted conversation, \
                 and keeps the newer one in the history",
                resume(id)
            ),
            Self::MessagesSinceReset(id) => format!(
                "{key}: its current conversation has messages, and they are not overwritten. {} resumes the one \
                 before, and keeps this one in the history",
                resume(id)
            ),
            Self::WrittenInAndResetSince => format!(
                "{key}: someone has written in it since, and it was reset again. `sessionwarden transcript {typed}` \
                 shows the id of each conversation, for `restore --conversation`"
            ),
            Self::AlreadyCurrent => format!("{key}: that conversation is the current one; there is nothing to restore"),
            Self::EmptyConversation => format!("{key}: that conversation is empty; there is nothing to restore"),
            Self::UnknownConversation => format!(
                "{key} has no earlier conversation with that id; `sessionwarden transcript {typed}` shows the id of each"
            ),
            Self::SeveralConversations(ids) => {
                let ids: Vec<_> = ids.iter().map(ConversationId::as_str).collect();
                format!("{key}: that transcript holds several conversations; name one of {}", ids.join(", "))
            }
        }
    }
}

/// Why a deleted session comes back archived, for the gateway to revive. Its delete removes a worktree as its archiving
/// does, so its unarchiving can rebuild that.
pub fn keeps_archived(facts: &Facts) -> Option<Tie> {
    if facts.has_worktree {
        Some(Tie::Worktree)
    } else if facts.has_tombstone && facts.is_archived() {
        Some(Tie::Tombstone)
    } else {
        None
    }
}

/// Undoes the latest archiving, deletion or reset, or resumes the conversation that the operator named.
pub fn restore<'a>(
    request: RestoreRequest<'a>,
    session: Option<&'a Session>,
    past: &'a Past,
    capabilities: Capabilities,
    now: Timestamp,
) -> Result<Step<'a>, NoRestore> {
    let restoration = match session {
        Some(session) if !session.facts.is_archived() => {
            let conversation = match request.conversation {
                Some(id) => past.named(id)?,
                None => past.before_last_reset(session)?,
            };
            require_switchable(session, capabilities, now)?;
            Restoration::Resume(conversation, request.restoring, request.ages)
        }
        _ if request.conversation.is_some() => return Err(NoRestore::SessionFirst),
        Some(archived) => match archived.needs_gateway() {
            Some(tie) if !capabilities.is_live() => return Err(NoRestore::RevivalNeedsGateway(tie)),
            _ => Restoration::Unarchive(request.ages),
        },
        None => Restoration::Undelete(request.restoring, request.ages),
    };
    Ok(Step { key: request.key, expect: session, change: Change::Restore(restoration), reason: Reason::Asked })
}

fn require_switchable(session: &Session, capabilities: Capabilities, now: Timestamp) -> Result<(), NoRestore> {
    if session.facts.model_locked {
        Err(NoRestore::ModelLocked)
    } else if let Some(tie) = session.pause() {
        Err(NoRestore::Paused(tie))
    } else if session.has_external_agent() {
        // The gateway ties the agent to the entry's revision, so a new entry would also cut the session off from it.
        Err(NoRestore::ExternalAgent)
    } else if session.is_running(now) || session.pending_input {
        Err(NoRestore::Busy)
    } else if let Some(tie) = session.reset_needs_gateway()
        && !capabilities.is_live()
    {
        Err(NoRestore::ResumingNeedsGateway(tie))
    } else {
        Ok(())
    }
}

impl Past {
    fn named(&self, id: &str) -> Result<&PastConversation, NoRestore> {
        let named: Vec<_> = self.conversations.iter().filter(|each| each.id == id || each.session_id == id).collect();
        match named[..] {
            [one] => Ok(one),
            [] if self.current.as_ref().is_some_and(|current| *current == id) => Err(NoRestore::AlreadyCurrent),
            [] if self.empty.iter().any(|empty| *empty == id) => Err(NoRestore::EmptyConversation),
            [] => Err(NoRestore::UnknownConversation),
            _ => Err(NoRestore::SeveralConversations(named.iter().map(|each| each.id.clone()).collect())),
        }
    }

    /// Without an id, only a conversation in which nobody has written yet is displaced.
    fn before_last_reset(&self, session: &Session) -> Result<&PastConversation, NoRestore> {
        let last_in = |id: &SessionId| self.conversations.iter().rfind(|each| each.session_id == *id);
        // The gateway resets within a transcript, and a direct reset begins a new one.
        let before = last_in(&session.facts.session_id)
            .or_else(|| last_in(self.previous_session_id.as_ref()?))
            .or(self.conversations.last());
        // One with nothing but heartbeats is passed over, as an empty one is.
        let up_to_it = self.conversations.iter().rev().skip_while(|each| Some(*each) != before);
        let before = up_to_it.take_while(|each| !each.is_in_archive).find(|each| each.has_persons_message).or(before);
        match before {
            None => Err(NoRestore::NothingToRestore),
            Some(before) if !self.has_messages => Ok(before),
            Some(before) if before.is_in_archive => Err(NoRestore::KeyIsInUse(before.id.clone())),
            Some(before) => Err(NoRestore::MessagesSinceReset(before.id.clone())),
        }
    }
}
