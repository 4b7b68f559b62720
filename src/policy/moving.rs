//! Whether a session may be given another key.

use std::collections::BTreeSet;

use super::admission::comparable;
use super::channels::WEBCHAT;
use super::person::Author;
use super::privacy::Correspondent;
use super::routing::Routing;
use super::session::{NotedActivity, RealActivity};
use super::ties::Tie;
use super::{Capabilities, Session};
use crate::model::ids::fold;
use crate::model::{SessionId, SessionKey, Timestamp, key};

/// Whose conversations a key holds: people by their linked name or else their id, or one room.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct People(BTreeSet<String>);

impl People {
    /// `correspondents` are those whose DMs are known to have reached the key.
    pub fn of(
        routing: &Routing,
        key: &SessionKey,
        session: Option<&Session>,
        correspondents: &[Correspondent],
    ) -> Self {
        let authors: Vec<_> = correspondents.iter().map(|who| Author::known(&who.channel, &who.peer)).collect();
        Self::of_authors(routing, key, session, &authors)
    }

    /// The key tells whose it is only where no author is known.
    pub fn of_authors(routing: &Routing, key: &SessionKey, session: Option<&Session>, authors: &[Author]) -> Self {
        let person = |channel: &str, id: &str| {
            let bare = comparable(channel, id);
            let linked_name = routing.linked_name(channel, id).or_else(|| routing.linked_name(channel, &bare));
            linked_name.map_or_else(|| format!("{}:{bare}", fold(channel)), str::to_owned)
        };
        let usual_channel = key::channel(key).or(session.and_then(Session::channel)).unwrap_or_default();
        let mut people = BTreeSet::new();
        for author in authors {
            // Not every record of an author has the channel.
            let of_same_id = || authors.iter().filter(|it| it.id == author.id).find_map(|it| it.channel.as_deref());
            let channel = author.channel.as_deref().or_else(of_same_id);
            // The operator can write in anybody's session from the gateway's own page.
            let is_operator = author.is_owner && channel.is_none_or(|channel| channel == WEBCHAT);
            if let Some(id) = author.id.as_deref().filter(|_| !is_operator) {
                people.insert(person(channel.unwrap_or(usual_channel), id));
            }
        }
        if key::is_room(key) {
            people.insert(key::rest(key).to_owned());
        } else if let Some(dm) = key::direct(key).filter(|_| people.is_empty()) {
            let peer = dm.peer.split_once(":thread:").map_or(dm.peer, |(peer, _)| peer);
            let is_linked_name = routing.is_linked_name(peer);
            people.insert(if is_linked_name { peer.to_owned() } else { person(usual_channel, peer) });
        }
        Self(people)
    }

    /// Anyone may have written what cannot be read.
    pub fn add_unknown(&mut self, unreadable: &SessionId) {
        self.0.insert(format!("whoever wrote the unreadable transcript {unreadable}"));
    }

    pub fn are_several(&self) -> bool {
        self.0.len() > 1
    }

    fn describe(&self) -> String {
        const NAMED: usize = 3;
        let names: Vec<_> = self.0.iter().take(NAMED).map(String::as_str).collect();
        match self.0.len() {
            0 => "nobody known".into(),
            1..=NAMED => names.join(", "),
            _ => format!("{} and others", names.join(", ")),
        }
    }
}

/// What to note of a session whose key now has a conversation that was last used at `used_at`. A rule takes all of a
/// key's conversations at once, so the session has to count as no older than the newest of them.
pub fn noted_after_move(session: &Session, used_at: Timestamp) -> Option<NotedActivity> {
    let own = session.real_activity();
    if used_at <= own.active_at {
        return session.noted;
    }
    // The entry is not changed, so the move has no `updatedAt` of its own for a stamp.
    let stamp = session.noted.map_or(Timestamp::EPOCH, |noted| noted.stamp);
    Some(NotedActivity { stamp, real: RealActivity { updated_at: own.updated_at.max(used_at), active_at: used_at } })
}

/// The key that is left, or the one that is taken.
pub struct End<'a> {
    pub key: &'a SessionKey,
    pub session: Option<&'a Session>,
    pub has_conversations: bool,
    pub people: People,
}

pub struct Move<'a> {
    pub from: End<'a>,
    pub to: End<'a>,
    pub changes_agent: bool,
    /// The operator has said that different people's conversations may be joined.
    pub may_join: bool,
    /// Another key goes on in one of the transcripts.
    pub shares_transcript: bool,
    /// One of its transcripts is in cold storage.
    pub is_cold: bool,
    /// It has a board or members, which only a session that keeps its entry, with the gateway stopped, takes along.
    pub has_board_or_members: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub enum NoMove {
    JoinsPeople {
        from: People,
        to: People,
    },
    Busy,
    Tied(Tie),
    ModelLocked,
    SharedTranscript,
    Global,
    Cold,
    LosesBoard,
    /// What cannot be moved beside a running gateway.
    NeedsStop(&'static str),
}

impl NoMove {
    /// The same command can succeed later, or once the gateway has been stopped.
    pub fn is_passing(&self) -> bool {
        matches!(self, Self::Busy | Self::Cold | Self::NeedsStop(_))
    }

    pub fn describe(&self) -> String {
        match self {
            Self::JoinsPeople { from, to } => format!(
                "that would join the conversations of {} with those of {}; if that is meant, add --join",
                from.describe(),
                to.describe()
            ),
            Self::Busy => "it has a run in progress or input waiting for one; try again later".into(),
            Self::Tied(tie) => format!("{}, which the gateway knows by the old key", tie.describe()),
            Self::ModelLocked => "its model is locked, and what runs it knows it by the old key".into(),
            Self::SharedTranscript => "another session uses one of its transcripts".into(),
            Self::Global => "each agent has a global session of its own; move it to another key first".into(),
            Self::Cold => "a transcript of it is in cold storage; open the session in the gateway first".into(),
            Self::LosesBoard => {
                "its board or members would be lost, as the new key has a session; delete that first".into()
            }
            Self::NeedsStop(what) => {
                format!("{what} cannot be moved safely beside a running gateway; stop the gateway and run this again")
            }
        }
    }
}

impl Move<'_> {
    pub fn check(&self, capabilities: Capabilities, now: Timestamp) -> Result<(), NoMove> {
        let Self { from, to, .. } = self;
        if self.joins_people() && !self.may_join {
            return Err(NoMove::JoinsPeople { from: from.people.clone(), to: to.people.clone() });
        } else if self.shares_transcript {
            return Err(NoMove::SharedTranscript);
        } else if self.changes_agent && *from.key == key::GLOBAL {
            return Err(NoMove::Global);
        } else if self.has_board_or_members && to.session.is_some() {
            return Err(NoMove::LosesBoard);
        }
        from.session.map_or(Ok(()), |session| Self::check_session(session, now))?;
        if self.is_cold {
            Err(NoMove::Cold)
        } else if !capabilities.is_live() {
            Ok(())
        } else if self.changes_agent {
            Err(NoMove::NeedsStop("a session that changes its agent"))
        } else if key::is_main(from.key) {
            Err(NoMove::NeedsStop("the main session"))
        } else if self.has_board_or_members {
            Err(NoMove::NeedsStop("a session with a board or members"))
        } else if from.session.is_some_and(|session| session.facts.pinned) {
            Err(NoMove::NeedsStop("a pinned session"))
        } else {
            Ok(())
        }
    }

    fn check_session(session: &Session, now: Timestamp) -> Result<(), NoMove> {
        if let Some(tie) = session.needs_gateway() {
            Err(NoMove::Tied(tie))
        } else if session.facts.model_locked {
            Err(NoMove::ModelLocked)
        } else if session.is_running(now) || session.has_running_child(now) || session.pending_input {
            Err(NoMove::Busy)
        } else {
            Ok(())
        }
    }

    /// A key that holds nothing is the operator's word for whose the session is now. But a session that several people
    /// shared, as a room's is, is not any one's.
    fn joins_people(&self) -> bool {
        let Self { from, to, .. } = self;
        if to.has_conversations {
            from.people != to.people
        } else {
            (from.people.are_several() || key::is_room(from.key)) && key::direct(to.key).is_some()
        }
    }
}
