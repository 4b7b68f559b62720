//! Which stored text to destroy, once the operator has set `resetArchiveRetention` or `maxDiskBytes`.
//!
//! Both keys were set for the gateway, so the plan follows the gateway's cleanup step by step and only ever leaves
//! steps out. What it leaves out still counts as freed: otherwise other text would go in its place.

mod inventory;
mod owners;
mod queue;

use std::collections::BTreeMap;

pub use super::maintenance::SizeLimit;
pub use inventory::{ArchiveForm, Inventory, StoredArchive, Transcript};
pub use owners::Kept;

use super::retention::Options;
use super::{Session, Settings};
use crate::model::time::{DAY, HOUR};
use crate::model::{SessionId, SessionKey, Span, Timestamp};
use queue::{Candidate, Queue};

/// Destroying anything costs a rewrite of the database. Above this size, expired archives wait for a day's worth.
const QUICKLY_REWRITTEN: u64 = 64 << 20;

/// Removing rows frees at most twice their share of the tables, plus a page or two of each table.
const ESTIMATE_FACTOR: u64 = 2;
const ESTIMATE_SLACK: u64 = 128 << 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
#[derive(serde::Serialize, strum::Display, strum::IntoStaticStr, strum::VariantArray)]
#[serde(into = "&str")]
pub enum Cause {
    #[strum(serialize = "resetArchiveRetention")]
    Expired,
    #[strum(serialize = "maxDiskBytes")]
    OverSize,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Text {
    Archive {
        name: String,
        session_id: SessionId,
    },
    /// A transcript in the store that no entry names.
    Earlier {
        session_id: SessionId,
    },
    /// A session that the cap archived, with its transcripts.
    Session {
        session_id: SessionId,
    },
}

impl Text {
    pub fn session_id(&self) -> &SessionId {
        match self {
            Self::Archive { session_id, .. } | Self::Earlier { session_id } | Self::Session { session_id } => {
                session_id
            }
        }
    }
}

#[derive(Clone, Debug)]
pub struct Item<'a> {
    pub text: Text,
    /// Its session's key or, where that is unknown, its file's name.
    pub key: SessionKey,
    /// As it was when the plan was made.
    pub owner: Option<&'a Session>,
    /// An estimate, with `file_bytes` in it.
    pub bytes: u64,
    pub file_bytes: u64,
}

#[derive(Clone, Debug)]
pub struct Victim<'a> {
    pub item: Item<'a>,
    pub cause: Cause,
    /// The gateway's cleanup gets as far as this one only while the store takes more bytes than this.
    pub while_above: u64,
}

impl Victim<'_> {
    pub fn key(&self) -> &SessionKey {
        &self.item.key
    }

    pub fn reason(&self) -> String {
        let what = match self.item.text {
            Text::Archive { .. } => "the archive of a transcript",
            Text::Earlier { .. } => "an earlier transcript that no session names",
            Text::Session { .. } => "a session that maxEntries archived",
        };
        format!("{what}, under session.maintenance.{}", self.cause)
    }
}

/// How a store stands against `maxDiskBytes`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SizeState {
    Within,
    /// It fits once retention has deleted what is due.
    RetentionFirst,
    /// It fits once the victims are gone.
    Reachable,
    /// It would still take this many bytes, so nothing is destroyed for the limit.
    OutOfReach {
        least_bytes: u64,
    },
}

#[derive(Debug)]
pub struct Plan<'a> {
    /// In the order of destruction.
    pub victims: Vec<Victim<'a>>,
    pub size_state: SizeState,
    /// What `maxDiskBytes` is compared with.
    pub used_bytes: u64,
    /// The part of `used_bytes` that is outside the database.
    pub file_bytes: u64,
    /// The bytes that no limit may take, by the reason.
    pub kept: BTreeMap<Kept, u64>,
    /// When to look again for expired archives.
    pub next_due: Option<Timestamp>,
}

/// Of `options`, only `active_keys` and `is_command` count.
pub fn plan<'a>(inventory: &Inventory<'a>, settings: &Settings, options: &Options, now: Timestamp) -> Plan<'a> {
    let Queue { candidates, kept, file_bytes, due_bytes } = Queue::of(inventory, settings, options, now);
    let used_bytes = inventory.database_bytes + file_bytes;

    let wait = if options.is_command || inventory.database_bytes <= QUICKLY_REWRITTEN { Span::ZERO } else { DAY };
    let expiry = |candidate: &Candidate| expiry(candidate, settings);
    let is_expired = |candidate: &Candidate| candidate.kept.is_none() && expiry(candidate).is_some_and(|at| at < now);
    let is_time = candidates.iter().any(|next| is_expired(next) && expiry(next).is_some_and(|at| at + wait < now));
    let (expired, rest): (Vec<_>, Vec<_>) = candidates.into_iter().partition(|next| is_time && is_expired(next));
    // Of all the reasons to keep an archive, only this one passes with no write to the store.
    let may_expire = rest.iter().filter(|candidate| matches!(candidate.kept, None | Some(Kept::Recent)));
    let next_due = may_expire.filter_map(expiry).min().map(|at| (at + wait).just_after().max(now + HOUR));

    let left = used_bytes.saturating_sub(expired.iter().map(|candidate| candidate.item.bytes).sum());
    let victim = |candidate: Candidate<'a>| Victim { item: candidate.item, cause: Cause::Expired, while_above: 0 };
    let mut victims: Vec<_> = expired.into_iter().map(victim).collect();
    let size_state = match settings.maintenance.size_limit.filter(|limit| left > limit.max_bytes) {
        None => SizeState::Within,
        Some(limit) if left.saturating_sub(due_bytes) <= limit.max_bytes => SizeState::RetentionFirst,
        Some(limit) => {
            let taken = take_down_to(limit.high_water_bytes + due_bytes, left, rest);
            let least_bytes = left.saturating_sub(due_bytes + taken.iter().map(|taken| taken.item.bytes).sum::<u64>());
            if least_bytes > limit.max_bytes {
                SizeState::OutOfReach { least_bytes }
            } else {
                victims.extend(taken);
                SizeState::Reachable
            }
        }
    };
    Plan { victims, size_state, used_bytes, file_bytes, kept, next_due }
}

/// 2026.8 and 2026.9 age only the archives of deleted sessions, though their manuals name `.reset.` files too.
fn expiry(candidate: &Candidate, settings: &Settings) -> Option<Timestamp> {
    let archive =
        candidate.archive.filter(|archive| !archive.is_of_reset() || settings.traits.expires_reset_archives)?;
    Some(archive.created_at + settings.maintenance.archive_retention?)
}

fn take_down_to<'a>(mut target: u64, mut left: u64, candidates: Vec<Candidate<'a>>) -> Vec<Victim<'a>> {
    let mut victims = Vec::new();
    for Candidate { item, kept, .. } in candidates {
        if left <= target {
            break;
        } else if kept.is_some() {
            // The gateway would have freed these bytes, and would stop that much sooner.
            target += item.bytes;
        } else {
            left = left.saturating_sub(item.bytes);
            victims.push(Victim { item, cause: Cause::OverSize, while_above: target });
        }
    }
    victims
}

/// What to do with the victims that are left, before the store is measured again.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Round {
    /// So many of the first.
    Destroy(usize),
    /// Move the first into an archive, as that may be enough. The gateway does so with every earlier transcript.
    Compress,
    Stop,
}

/// A plan rests on estimates. This goes by `used_bytes` as measured, and takes only what is sure to be needed.
pub fn next_round(victims: &[Victim], used_bytes: u64) -> Round {
    let expired = victims.iter().take_while(|victim| victim.cause == Cause::Expired).count();
    if expired > 0 {
        return Round::Destroy(expired);
    }
    let Some(first) = victims.first().filter(|first| used_bytes > first.while_above) else { return Round::Stop };
    let (mut least_before, mut sure) = (used_bytes.saturating_sub(ESTIMATE_SLACK), 0);
    for victim in victims {
        let least_after = least_before.saturating_sub(victim.item.bytes * ESTIMATE_FACTOR);
        let least = if matches!(victim.item.text, Text::Earlier { .. }) { least_after } else { least_before };
        if least <= victim.while_above {
            break;
        }
        (least_before, sure) = (least_after, sure + 1);
    }
    match first.item.text {
        Text::Earlier { .. } if sure == 0 => Round::Compress,
        _ => Round::Destroy(sure.max(1)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_round_takes_only_what_is_needed_even_if_each_frees_twice_its_estimate() {
        const MIB: u64 = 1 << 20;
        let victims = |text: Text| {
            let item = Item { text, key: SessionKey::default(), owner: None, bytes: MIB, file_bytes: 0 };
            vec![Victim { item, cause: Cause::OverSize, while_above: 10 * MIB }; 9]
        };
        let sessions = victims(Text::Session { session_id: SessionId::default() });
        let earlier = victims(Text::Earlier { session_id: SessionId::default() });
        let rounds = |used| [next_round(&sessions, used), next_round(&earlier, used)];
        assert_eq!(rounds(10 * MIB), [Round::Stop, Round::Stop]);
        assert_eq!(rounds(10 * MIB + 1), [Round::Destroy(1), Round::Compress]);
        assert_eq!(rounds(15 * MIB), [Round::Destroy(3), Round::Destroy(2)]);
    }
}
