//! The cron jobs that would write to an erased person again, and so bring their session back.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use super::Erase;
use crate::apply::Env;
use crate::base::Result;
use crate::gateway;
use crate::journal::Erasure;
use crate::model::shell::for_shell;
use crate::model::{AgentId, Entry, SessionKey, key};
use crate::policy::cron_jobs::{Recipients, job_of};
use crate::policy::delivery::{Address, bare_id};

#[derive(Debug, Serialize)]
pub struct CronJob {
    pub id: String,
    /// Only a running gateway tells it.
    pub name: Option<String>,
    /// Removes it.
    pub command: String,
    /// Its own sessions, which hold its prompt.
    pub sessions: Vec<SessionKey>,
}

/// A session of a cron job.
struct JobSession {
    agent: AgentId,
    key: SessionKey,
    /// Its reply address is among the recipients.
    reaches_them: bool,
}

impl Erase {
    /// Call this before anything goes. `senders` are the ids of the person, who may have no session any more.
    pub(super) fn add_cron_jobs(&mut self, env: Env, erasures: &[Erasure], senders: &[(String, String)]) -> Result<()> {
        let mut recipients = recipients(env, erasures)?;
        recipients.ids.extend(senders.iter().cloned());
        let mut sessions = BTreeMap::new();
        for agent in env.directory.layout.agents()? {
            // The plan has named each store that cannot be read.
            let _unreadable = add_job_sessions(env, &agent, &recipients, &mut sessions);
        }
        let jobs: Vec<(String, Option<String>)> = match gateway::cron_jobs(env.directory, env.link) {
            Ok(jobs) => jobs
                .iter()
                .filter(|job| recipients.are_reached_by(job))
                .filter_map(|job| Some((job["id"].as_str()?.to_owned(), job["name"].as_str().map(str::to_owned))))
                .collect(),
            Err(error) => {
                // Without the database, no gateway has had a job here.
                let path = env.directory.paths.shared_database();
                if path.exists() {
                    let what = format!(
                        "cron jobs that would write to them again. They could not be listed ({error}), so look for \
                         their id once the gateway answers"
                    );
                    self.add_remainder(path, &what, Some("openclaw cron list --all --json".into()));
                }
                let has_written = |(_, of_job): &(&String, &Vec<JobSession>)| of_job.iter().any(|it| it.reaches_them);
                sessions.iter().filter(has_written).map(|(id, _)| (id.clone(), None)).collect()
            }
        };
        let erased: BTreeSet<_> = erasures.iter().flat_map(|erasure| &erasure.keys).collect();
        for (id, name) in jobs {
            let mut of_job = sessions.remove(&id.to_lowercase()).unwrap_or_default();
            of_job.retain(|session| !erased.contains(&session.key));
            let keys: BTreeSet<&str> = of_job.iter().map(|session| session.key.as_str()).collect();
            self.left.retain(|left| !keys.contains(left.key.as_str()));
            for JobSession { agent, key, .. } in &of_job {
                let reason = "it is a session of a cron job that writes to them, and has its prompt";
                self.add_left(agent, key.to_string(), reason);
            }
            let command = format!("openclaw cron rm {}", for_shell(&id));
            let sessions = of_job.into_iter().map(|session| session.key).collect();
            self.cron_jobs.push(CronJob { id, name, command, sessions });
        }
        Ok(())
    }
}

fn recipients(env: Env, erasures: &[Erasure]) -> Result<Recipients> {
    let (mut recipients, moves) = (Recipients::default(), env.journal.moved()?);
    for erasure in erasures {
        let mut keys: BTreeSet<&SessionKey> = erasure.keys.iter().collect();
        let arrived = moves.iter().filter(|moved| moved.to.0 == erasure.agent && keys.contains(&moved.to.1));
        arrived.map(|moved| &moved.from.1).chain(&erasure.keys).for_each(|key| recipients.add_key(key));
        // An automation only borrows its reply address, and a thread shares it with other sessions.
        keys.retain(|key| key::automation(key).is_none() && !key::has_thread(key));
        let (keys, store) = (Vec::from_iter(keys), env.directory.layout.store(&erasure.agent));
        let mut add_address = |entry: Entry| {
            if let Some(address) = Address::of_entry(&entry) {
                let ids = [address.peer_id(), bare_id(&address.channel, &address.to)];
                recipients.ids.extend(ids.map(|id| (address.channel.clone(), id.to_owned())));
            }
        };
        env.journal.each_kept_entry(&erasure.agent, &keys, &mut add_address)?;
        let (transcripts, snapshot) = (env.catalog(&store).transcripts_of(&keys)?, env.catalog(&store).snapshot()?);
        keys.iter().filter_map(|key| transcripts.entry(&snapshot, key).unwrap_or_default()).for_each(add_address);
    }
    Ok(recipients)
}

fn add_job_sessions(
    env: Env,
    agent: &AgentId,
    recipients: &Recipients,
    by_job: &mut BTreeMap<String, Vec<JobSession>>,
) -> Result<()> {
    let store = env.directory.layout.store(agent);
    let (transcripts, snapshot) = (env.catalog(&store).transcripts()?, env.catalog(&store).snapshot()?);
    for key in transcripts.keys() {
        let Some(job) = job_of(key) else { continue };
        let address = transcripts.entry(&snapshot, key).unwrap_or_default().as_ref().and_then(Address::of_entry);
        let reaches_them = address.is_some_and(|address| recipients.has_address(Some(&address.channel), &address.to));
        by_job.entry(job.to_owned()).or_default().push(JobSession {
            agent: agent.clone(),
            key: key.clone(),
            reaches_them,
        });
    }
    Ok(())
}
