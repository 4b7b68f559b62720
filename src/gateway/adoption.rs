//! What the operator has to do before a SQLite gateway takes over the directory whole.

use super::{StateDir, shared_database};
use crate::base::Result;
use crate::base::sqlite::{self, Sql};
use crate::config::Paths;

/// A SQLite gateway adopts a starter as part of its start-up migrations. Once it has recorded that these are done,
/// it skips them and exits 78 over the starter, until `openclaw doctor --fix` has run.
pub fn adoption_needs_doctor(paths: &Paths) -> bool {
    let has_migrated = |db: rusqlite::Connection| {
        sqlite::user_version(&db).is_ok_and(|version| version > 1)
            && db.any("SELECT 1 FROM schema_meta WHERE meta_key = 'startup-migrations'", []).unwrap_or(false)
    };
    shared_database::open(&paths.shared_database()).is_ok_and(|db| db.is_some_and(has_migrated))
}

/// Something about the directory that only the operator can put right.
pub struct ManualStep {
    pub problem: String,
    pub fix: String,
}

/// Its first run over a starter may only create the shared database, and exit 1.
const RUN_DOCTOR: &str = "run `openclaw doctor --fix` while the gateway is stopped, and again if it exits 1";

/// Keys under `session` that 2026.8 and later refuse until they have been migrated.
const RETIRED_KEYS: [&str; 8] = [
    "idleMinutes",
    "parentForkMaxTokens",
    "typingMode",
    "typingIntervalSeconds",
    "writeLock",
    "resetByType.dm",
    "maintenance.pruneDays",
    "maintenance.rotateBytes",
];

impl StateDir {
    /// 2026.9 takes no notice of `default: true` when it picks a workspace. Its `doctor` writes the folder into the config.
    fn workspace_step(&self) -> Option<ManualStep> {
        let workspaces = &self.layout.workspaces;
        let agent = workspaces.heir.as_ref().filter(|_| workspaces.heir_is_by_mark)?;
        let (theirs, other) = (workspaces.of(agent), workspaces.by_id(agent));
        Some(ManualStep {
            problem: format!("OpenClaw 2026.9 runs agent {agent} in {}, not in {}", other.display(), theirs.display()),
            fix: format!("add workspace: {theirs:?} to that agent in {}, or {RUN_DOCTOR}", self.paths.config.display()),
        })
    }

    /// What has to change in the config of 2026.7 before a later gateway starts with it.
    pub fn steps_after_upgrade(&self) -> Result<Vec<ManualStep>> {
        let mut steps = Vec::from_iter(self.workspace_step());
        if self.config.has_includes() {
            for key in RETIRED_KEYS {
                if self.config.root().get("session")?.get(key)?.is_set() {
                    steps.push(ManualStep {
                        problem: format!(
                            "session.{key} is retired, and the gateway does not mend a config that has $include"
                        ),
                        fix: RUN_DOCTOR.into(),
                    });
                }
            }
        }
        Ok(steps)
    }

    /// What `status` has to say of the directory's layout.
    pub fn steps_left(&self) -> Result<Vec<ManualStep>> {
        let mut steps = Vec::new();
        if self.awaits_new_gateway() {
            steps = self.steps_after_upgrade()?;
        } else if self.gateway.release.is_some_and(|release| !release.traits().marked_agent_has_workspace)
            && self.has_main_workspace()
        {
            steps.extend(self.workspace_step());
        }
        for store in self.layout.former_stores()? {
            steps.push(ManualStep {
                problem: format!(
                    "{} has sessions of agent {}, whose store is elsewhere, so they are not looked after",
                    store.database.display(),
                    store.agent
                ),
                fix: "if they are still in use, change session.store back".into(),
            });
        }
        Ok(steps)
    }

    /// Whether the agent that has the main workspace without naming it has ever worked there.
    pub fn has_main_workspace(&self) -> bool {
        let workspaces = &self.layout.workspaces;
        workspaces.heir.as_ref().is_some_and(|agent| workspaces.of(agent).exists())
    }

    /// `import --upgrade` has run, and no later gateway or `doctor` has yet.
    pub fn awaits_new_gateway(&self) -> bool {
        self.paths.upgrade_marker().exists() && !self.gateway.file_backed && self.layout.records.schema <= 1
    }
}
