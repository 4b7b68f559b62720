//! Pinning and unpinning through the plugin, which moves none of the session's times. No turn is disturbed by it.

use serde::Serialize;

use super::Live;
use super::pending::Safeguard;
use crate::apply::Applied;
use crate::base::Result;
use crate::gateway::rpc::calls::{Call, IfIdle, SessionName};
use crate::journal::{ChangeKind, Record};
use crate::policy::Session;

#[derive(Serialize)]
struct SetHeld<'a> {
    #[serde(flatten)]
    session: SessionName<'a>,
    held: bool,
}

impl Call for SetHeld<'_> {
    const METHOD: &'static str = "sessionwarden.setHeld";
    type Answer = IfIdle;
}

impl Live<'_> {
    pub(super) fn set_hold(&self, session: &Session, record: Record) -> Result<Applied> {
        let Some(entry) = self.view.entry(&session.key)? else { return Ok(Applied::Changed) };
        let request = SetHeld { session: self.name(&session.key), held: record.change_kind == ChangeKind::Pin };
        self.recorded(session, &entry, record, Safeguard::Plugin, |_| self.if_idle(&request))
    }
}
