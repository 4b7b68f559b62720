//! What is recorded when a spooled message's turn is over.

use super::Live;
use super::turns::{CLOCK_SLACK, run_id, said_since_sent};
use super::view::View;
use crate::apply::{Applied, Env, RoutedMessage};
use crate::base::text::one_line;
use crate::base::{Result, crash};
use crate::config::StorePaths;
use crate::gateway::plugin::was_paused;
use crate::journal::{ChangeKind, Effects, Record};
use crate::model::{AgentId, SessionKey, Timestamp};
use crate::policy::message::FailedTurn;
use crate::policy::said::Said;
use crate::policy::turn_end::{self, RunReport, TurnEnd};

/// A provider's error can be a whole page.
const LONGEST_REASON: usize = 300;

impl Live<'_> {
    pub(super) fn end_turn(&self, routed: &RoutedMessage, end: TurnEnd) -> Result<Applied> {
        let address = routed.message.reply_address();
        let place = match (self.deliverable(address.as_ref())?, &address) {
            (Some(address), _) => format!("on {}", address.channel),
            (None, Some(address)) => {
                format!("in the transcript only, as the gateway has no {} account {}", address.channel, address.account)
            }
            (None, None) => "in the transcript".into(),
        };
        record_end(self.env, self.agent(), routed, end, &place)
    }
}

pub(super) fn give_receipt(env: Env, agent: &AgentId, routed: &RoutedMessage, record: Record) -> Result<Applied> {
    let effects = Effects { records: vec![record], receipts: vec![routed.receipt], ..Effects::default() };
    crash::point("before-live-receipt");
    env.remember(|journal| journal.end_dispatch(routed.receipt.0, agent, &effects))?;
    Ok(Applied::Done)
}

/// A failed turn keeps its dispatch until its message has been set aside. So a crash before that finds it failed again.
fn record_end(env: Env, agent: &AgentId, routed: &RoutedMessage, end: TurnEnd, place: &str) -> Result<Applied> {
    let identity = routed.receipt.0;
    let dispatch = env.journal.dispatch(identity)?.unwrap_or_default();
    // The gateway reports a run that the plugin has refused as a success.
    let is_paused = was_paused(&env.directory.paths, &run_id(identity, &dispatch))?;
    let end = if is_paused { TurnEnd::Failed("a budget has paused its session".into()) } else { end };
    let (cause, remark) = match end {
        TurnEnd::Answered => ("answered", format!("answered {place}")),
        TurnEnd::HasReply => ("answered", "answered, as the transcript shows".into()),
        TurnEnd::Unknown(reason) => ("unknown", format!("its outcome is unknown: {reason}")),
        TurnEnd::Failed(reason) => {
            let turn = FailedTurn { marker: identity.to_string(), sent_at: dispatch.first_sent_at.unwrap_or_default() };
            return Ok(Applied::Unanswered { turn, reason: one_line(&reason).chars().take(LONGEST_REASON).collect() });
        }
    };
    let reason = format!("a message from the spool; {remark}");
    give_receipt(env, agent, routed, env.record(&routed.key, ChangeKind::Deliver, cause, reason, None))
}

/// For a message that was sent to a gateway which has stopped since. `None` if it never got into the session, and may
/// be stored directly.
pub fn settle_turn(env: Env, store: &StorePaths, routed: &RoutedMessage) -> Result<Option<Applied>> {
    let identity = routed.receipt.0;
    let Some(dispatch) = env.journal.dispatch(identity)? else { return Ok(None) };
    let said = said_since_sent(&View::new(env, store), &routed.key, &dispatch)?;
    let Some(end) = turn_end::judge(&RunReport::GatewayStopped, &said, &identity.to_string()) else {
        env.remember(|journal| journal.end_dispatch(identity, &store.agent, &Effects::default()))?;
        return Ok(None);
    };
    record_end(env, &store.agent, routed, end, "in the transcript").map(Some)
}

/// What was said in a session since a message was sent to it.
pub fn said_since(env: Env, store: &StorePaths, key: &SessionKey, sent_at: Timestamp) -> Result<Vec<Said>> {
    View::new(env, store).said(key, &[], sent_at - CLOCK_SLACK)
}
