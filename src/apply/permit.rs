//! The one answer to "may the worker write this store now?", and the only way to a [`Writer`].
//!
//! `status`, `explain`, dry runs and refusals all print this answer, so none can promise what will be refused.

use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;

use super::Env;
use crate::base::{Error, Result};
use crate::config::StorePaths;
use crate::gateway::{Access, Locks, unsafe_for_wal};
use crate::model::units::show_duration;
use crate::model::{AgentId, Span};
use crate::policy::{Release, RuleSet};
use crate::store::{Format, IN_POSTGRES, Reader, Shape, Shrinker, Store, Unfamiliar, Writer};

/// What a writer is wanted for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Need {
    /// A change while no gateway runs, which a running one could make in our place.
    Change,
    /// Work for which the gateway has to be stopped.
    StoppedGateway,
    /// As `StoppedGateway`, but a legacy index is no hindrance, and a missing store is made.
    Import,
    /// Rows that no session uses, whether a gateway runs or not: staging a restore, or the last step of an erasure.
    UnusedRows,
    /// Shrinking or rewriting the file, whether a gateway runs or not. No row changes.
    FreePages,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Obstacle {
    Postgres,
    FileBacked,
    /// With the filesystem's name.
    UnsafeDisk(&'static str),
    Structure {
        database: PathBuf,
        format: String,
        unfamiliar: Unfamiliar,
    },
    GatewayRuns,
    CommandRuns,
    /// With `gateway.grace`.
    Restarting(Span),
    UntestedRelease(Option<Release>),
    /// Our locks may not reach a gateway that cannot be verified. With the sign of it.
    Unverified(String),
    NotAdopted,
    /// With the legacy index.
    NotImported(PathBuf),
    NoStore(AgentId),
    Unreadable(Error),
}

/// Its text says what is in the way, and only such steps as would help.
#[derive(Clone, Debug, PartialEq)]
pub struct NoPermit {
    pub obstacle: Obstacle,
    /// A running gateway would make the change, and none runs.
    pub starting_helps: bool,
}

impl NoPermit {
    /// No waiting, starting or stopping ends it: the worker does not write this store.
    pub fn is_lasting(&self) -> bool {
        use Obstacle::*;
        matches!(self.obstacle, Postgres | FileBacked | UnsafeDisk(_) | Structure { .. })
    }
}

impl fmt::Display for NoPermit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let start_or = if self.starting_helps { "start the gateway, or " } else { "" };
        match &self.obstacle {
            Obstacle::Postgres if self.starting_helps => write!(f, "{IN_POSTGRES}; start the gateway"),
            Obstacle::Postgres => f.write_str(IN_POSTGRES),
            Obstacle::FileBacked => write!(
                f,
                "a file-backed gateway owns this directory; {start_or}leave it with `sessionwarden import --upgrade`"
            ),
            Obstacle::UnsafeDisk(name) => {
                write!(f, "the store is on {name}, where SQLite's locks are unsafe; {start_or}use a local volume")
            }
            Obstacle::Structure { database, format, unfamiliar } => write!(
                f,
                "{}: {format} is not written directly, as {unfamiliar}; {start_or}upgrade sessionwarden",
                database.display()
            ),
            Obstacle::GatewayRuns => f.write_str("that needs the gateway stopped; stop it and run this again"),
            Obstacle::CommandRuns => f.write_str(Locks::HELD_BY_A_COMMAND),
            Obstacle::Restarting(grace) => write!(
                f,
                "the gateway ran within the last {} (gateway.grace), so it counts as restarting",
                show_duration(*grace)
            ),
            Obstacle::UntestedRelease(release) => write!(
                f,
                "{} is not confirmed to be safe beside a second writer; \
                 upgrade sessionwarden, or run this with the gateway stopped",
                release.map_or("this gateway".into(), |release| format!("OpenClaw {release}"))
            ),
            Obstacle::Unverified(sign) => write!(f, "nothing is written beside an unverified gateway: {sign}"),
            Obstacle::NotAdopted => {
                f.write_str("the gateway has not adopted the store yet; run this again once it has")
            }
            Obstacle::NotImported(index) => {
                write!(f, "{} has to be imported first; run `sessionwarden import`", index.display())
            }
            Obstacle::NoStore(agent) => {
                let advice = if self.starting_helps { "; start the gateway" } else { "" };
                write!(f, "agent {agent} has no store yet, and only the gateway may create it{advice}")
            }
            Obstacle::Unreadable(error) => error.fmt(f),
        }
    }
}

impl From<NoPermit> for Error {
    fn from(refusal: NoPermit) -> Self {
        match refusal.obstacle {
            Obstacle::Unreadable(error) => error,
            Obstacle::Postgres if !refusal.starting_helps => Self::failed(refusal),
            _ => Self::try_later(refusal),
        }
    }
}

impl From<Error> for Obstacle {
    fn from(error: Error) -> Self {
        Self::Unreadable(error)
    }
}

/// Leave to write one store. Having it changes nothing, so a dry run may ask for it too.
pub struct Permit<'a> {
    env: Env<'a>,
    paths: StorePaths,
    need: Need,
    /// It was given because no gateway runs, so each transaction looks again.
    is_exclusive: bool,
    /// The store has no session tables yet, or an import is to fit them to the gateway.
    makes_starter: bool,
}

/// A store that is open for writing, under a [`Permit`].
pub struct Writable<'a> {
    permit: Permit<'a>,
    store: Arc<Store>,
}

impl<'a> Env<'a> {
    /// It reads the store's structure, and asks no gateway.
    pub fn permit(&self, store: &StorePaths, need: Need) -> Result<Permit<'a>, NoPermit> {
        self.judge(store, need).map_err(|obstacle| self.refusal(obstacle, need))
    }

    /// Why a change to a session can be made neither through a running gateway nor directly.
    pub fn obstacle_to_changes(&self, store: &StorePaths) -> Option<NoPermit> {
        if self.directory.gateway.running { None } else { self.permit(store, Need::Change).err() }
    }

    /// The way that changes take, as far as the gateway and the disk decide it. `Direct` still needs a permit.
    pub fn access(&self, store: &StorePaths) -> Result<Access> {
        if self.directory.gateway.running {
            return Ok(Access::Live);
        }
        let obstacle = self.gateway_in_the_way()?.or_else(|| self.place_in_the_way(store, Need::Change));
        Ok(obstacle.map_or(Access::Direct, |obstacle| Access::Wait(self.refusal(obstacle, Need::Change).to_string())))
    }

    fn refusal(&self, obstacle: Obstacle, need: Need) -> NoPermit {
        NoPermit { obstacle, starting_helps: need == Need::Change && !self.directory.gateway.running }
    }

    /// What lasts is said first, so that nobody stops a gateway to no purpose.
    fn judge(&self, store: &StorePaths, need: Need) -> Result<Permit<'a>, Obstacle> {
        if let Some(obstacle) = self.place_in_the_way(store, need) {
            return Err(obstacle);
        }
        let shape = self.directory.shape_of(self.stores, store)?;
        require_familiar(&shape, store)?;
        let gateway = &self.directory.gateway;
        let in_the_way = self.gateway_in_the_way()?;
        let is_exclusive = in_the_way.is_none();
        match (in_the_way, need) {
            (None, _) | (Some(Obstacle::Restarting(_)), Need::Import) => {}
            (Some(_), Need::UnusedRows | Need::FreePages) => self.require_safe_neighbour(&shape, need)?,
            (Some(obstacle), _) => return Err(obstacle),
        }
        let is_imported_by_dry_run = self.dry_run.is_some_and(|dry_run| dry_run.has_imported(store));
        if matches!(need, Need::Change | Need::StoppedGateway) && store.has_pending_index() && !is_imported_by_dry_run {
            return Err(Obstacle::NotImported(store.index.clone()));
        }
        let may_create = need == Need::Import || is_imported_by_dry_run || !gateway.has_run;
        if !shape.has_sessions() && !may_create {
            return Err(Obstacle::NoStore(store.agent.clone()));
        }
        Ok(Permit {
            env: *self,
            paths: store.clone(),
            need,
            is_exclusive: is_exclusive || need == Need::Import,
            makes_starter: need == Need::Import || !shape.has_sessions(),
        })
    }

    fn place_in_the_way(&self, store: &StorePaths, need: Need) -> Option<Obstacle> {
        let gateway = &self.directory.gateway;
        if gateway.uses_postgres {
            Some(Obstacle::Postgres)
        } else if gateway.file_backed && need != Need::Import {
            Some(Obstacle::FileBacked)
        } else {
            unsafe_for_wal(&store.database).map(Obstacle::UnsafeDisk)
        }
    }

    fn gateway_in_the_way(&self) -> Result<Option<Obstacle>> {
        let (gateway, grace) = (&self.directory.gateway, self.directory.worker.grace);
        if gateway.running {
            return Ok(Some(Obstacle::GatewayRuns));
        } else if gateway.command_runs {
            return Ok(Some(Obstacle::CommandRuns));
        }
        let seen_at = if self.is_command { None } else { self.journal.gateway_seen_at()? };
        Ok(seen_at.filter(|seen| (self.now() - *seen).abs() < grace).map(|_| Obstacle::Restarting(grace)))
    }

    /// SQLite's WAL-reset bug can damage a database on which two processes write and checkpoint at once. It is fixed in
    /// 3.51.3, 3.50.7 and 3.44.6, and so in our bundled copy. The tested releases refuse to run on a SQLite that has it,
    /// and they see what another process commits. Later ones cache entries, and rule a second writer out.
    fn require_safe_neighbour(&self, shape: &Shape, need: Need) -> Result<(), Obstacle> {
        let gateway = &self.directory.gateway;
        if let Some(doubt) = &gateway.doubt {
            Err(Obstacle::Unverified(doubt.to_string()))
        } else if need == Need::FreePages && shape.format != Format::Gateways {
            Err(Obstacle::NotAdopted)
        } else if !gateway.release.is_some_and(Release::is_tested) {
            Err(Obstacle::UntestedRelease(gateway.release))
        } else {
            Ok(())
        }
    }
}

fn require_familiar(shape: &Shape, store: &StorePaths) -> Result<(), Obstacle> {
    match &shape.unfamiliar {
        _ if shape.format == Format::Postgres => Err(Obstacle::Postgres),
        Some(unfamiliar) => Err(Obstacle::Structure {
            database: store.database.clone(),
            format: shape.describe(),
            unfamiliar: unfamiliar.clone(),
        }),
        None => Ok(()),
    }
}

impl<'a> Permit<'a> {
    /// Makes a starter if there are no session tables.
    pub(super) fn open(self) -> Result<Writable<'a>> {
        let (env, paths) = (self.env, &self.paths);
        let store = if self.makes_starter {
            let gateway = &env.directory.gateway;
            // A file-backed gateway's successor is taken to be the newest release.
            let adopter = gateway.release.filter(|release| !release.traits().is_file_backed).map(Release::rules);
            // Agents can share a database, and SQLite does not wait for another connection that is switching it to WAL.
            let _held = env.lock_store(paths)?;
            env.stores.create(paths, adopter.unwrap_or(RuleSet::V9), env.now(), &|| gateway.locks.require_free())?
        } else {
            let gone = || Error::failed(format!("{} is gone", paths.database.display()));
            env.stores.for_writing(paths)?.ok_or_else(gone)?
        };
        Ok(Writable { permit: self, store })
    }

    /// For work of one transaction.
    pub(super) fn write(self) -> Result<Writer> {
        self.open()?.write()
    }

    pub(super) fn shrinker(&self, reader: Reader) -> Result<Shrinker> {
        self.require_unchanged(&reader)?;
        Shrinker::open(reader)
    }

    fn require_unchanged(&self, store: &Reader) -> Result<()> {
        if self.is_exclusive {
            self.env.directory.gateway.locks.require_free()?;
        }
        Ok(require_familiar(&store.shape, &self.paths).map_err(|obstacle| self.env.refusal(obstacle, self.need))?)
    }
}

impl Writable<'_> {
    pub fn paths(&self) -> &StorePaths {
        &self.store.paths
    }

    pub fn read(&self) -> Result<Reader> {
        self.store.read()
    }

    /// Takes the write lock, and then makes sure that the permit still holds.
    pub fn write(&self) -> Result<Writer> {
        let writer = self.store.write()?;
        self.require_unchanged(&writer)?;
        Ok(writer)
    }

    /// For a writer that has let go of the write lock and taken it again.
    pub fn require_unchanged(&self, writer: &Writer) -> Result<()> {
        self.permit.require_unchanged(writer)
    }

    /// As [`Store::rewrite`].
    pub fn rewrite(&self, guard: &(dyn Fn() -> Result<()> + Sync)) -> Result<()> {
        drop(self.write()?);
        self.store.rewrite(guard)
    }

    pub fn checkpoint(&self) -> Result<()> {
        self.permit.require_unchanged(&self.read()?)?;
        self.store.checkpoint()
    }
}
