//! The step that `archive` or `delete` makes, or why it makes none.

use crate::model::{AgentId, Timestamp};
use crate::policy::live::GET_PLUGIN;
use crate::policy::retention::{Protection, protection};
use crate::policy::rules::Disposal;
use crate::policy::step::{Change, Reason, Step, TranscriptUsers};
use crate::policy::ties::Tie;
use crate::policy::{Capabilities, Session, Settings};

#[derive(Clone, Debug, PartialEq)]
pub enum Spared {
    Protected(Protection),
    /// By the rule of this name.
    KeptForever(String),
    NeedsGateway(Tie),
    Cold,
    Worktree,
    NeedsPlugin,
    NeverRevived,
}

impl Spared {
    /// The same command can succeed later, or once the gateway has been started or stopped.
    pub fn is_passing(&self) -> bool {
        matches!(self, Self::Protected(Protection::Running) | Self::NeedsGateway(_) | Self::Cold | Self::NeedsPlugin)
    }

    pub fn describe(&self, settings: &Settings) -> String {
        match self {
            Self::Protected(protection) => protection.describe(settings).to_owned(),
            Self::KeptForever(rule) => format!("{rule} keeps it for ever"),
            Self::NeedsGateway(tie) => format!("{}, so only the gateway can do it; start that", tie.describe()),
            Self::Cold => "only the gateway can bring its transcript out of cold storage; start that".into(),
            Self::Worktree => "only the gateway's own archiving packs its Git worktree away".into(),
            Self::NeedsPlugin => {
                format!("beside a running gateway that needs the plugin; {GET_PLUGIN}, or stop the gateway")
            }
            Self::NeverRevived => "OpenClaw 2026.7 never revives an archived session; delete it instead".into(),
        }
    }
}

/// What the operator asked for, for the sessions of one store.
pub struct Retirement<'a> {
    pub disposal: Disposal,
    pub agent: &'a AgentId,
    pub users: &'a TranscriptUsers<'a>,
    pub settings: &'a Settings,
    pub capabilities: Capabilities,
    pub has_plugin: bool,
    pub now: Timestamp,
}

impl<'a> Retirement<'a> {
    /// It reaches what a retention rule would. `None` if the session is archived already, as was asked.
    /// One that is archived only on its way to deletion is archived anew, or retention would still delete it.
    pub fn step(&self, session: &'a Session) -> Result<Option<Step<'a>>, Spared> {
        let (archives, is_live) = (self.disposal == Disposal::Archive, self.capabilities.is_live());
        if archives && session.facts.stays_archived() {
            Ok(None)
        } else if let Some(protection) = protection(session, self.settings, self.now).filter(|it| !it.yields_to_rules())
        {
            Err(Spared::Protected(protection))
        } else if let Some(rule) = self.settings.keeps_forever(self.agent, session) {
            Err(Spared::KeptForever(rule.name.clone()))
        } else if archives && !self.capabilities.can_archive() {
            Err(Spared::NeverRevived)
        } else if archives && session.facts.has_worktree {
            Err(Spared::Worktree)
        } else if let Some(tie) = session.needs_gateway().filter(|_| !is_live) {
            Err(Spared::NeedsGateway(tie))
        } else if !archives && session.cold && !is_live {
            Err(Spared::Cold)
        } else if archives && is_live && !self.has_plugin {
            Err(Spared::NeedsPlugin)
        } else {
            let change =
                if archives { Change::Archive { archive_reason: "manual" } } else { Change::Delete(self.users) };
            Ok(Some(Step::on(session, change, Reason::Asked)))
        }
    }
}
