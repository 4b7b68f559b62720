//! `/warden`: the status and the findings, on one screen of a phone.

use super::Asked;
use crate::base::Result;
use crate::base::hints::as_typed;
use crate::base::text::count;
use crate::model::key;
use crate::model::markup::{excerpt, literal};
use crate::model::units::show_size;
use crate::ops::health::{Check, CheckCounts, Finding, Outage, health};
use crate::ops::status::{Status, on_health, status};
use crate::policy::health::Fault;

/// Of each list.
const SHOWN: usize = 3;
const PROBLEM_CHARS: usize = 160;

impl Asked<'_> {
    pub(super) fn status(self) -> Result<String> {
        let mut health = health(self.runner)?;
        let is_own = |finding: &Finding| self.is_own(&finding.agent_id, &finding.key);
        let mut paragraphs = Vec::new();
        if !self.asker.may_see_all() {
            if self.asker.may_see_own_session() {
                paragraphs.extend(health.findings.iter().filter(|it| is_own(it)).map(|it| self.describe_finding(it)));
                if paragraphs.is_empty() {
                    paragraphs.push("No findings in this chat's session.".into());
                }
            }
            paragraphs.push(
                "Others can read this chat. Send `/warden` in a direct chat with me for the whole status.".into(),
            );
            return Ok(paragraphs.join("\n\n"));
        }
        let status = status(self.runner)?;
        health.findings.sort_by_key(|finding| !is_own(finding));
        let mut counts = CheckCounts::default();
        counts.add(health.findings.iter().map(|finding| finding.check));
        paragraphs.push(format!("{}\nFindings: {}.", summary(&status), counts.summary().as_deref().unwrap_or("none")));
        paragraphs.extend(health.outages.iter().take(SHOWN).map(describe_outage));
        paragraphs.extend(health.findings.iter().take(SHOWN).map(|finding| self.describe_finding(finding)));
        if health.findings.len().max(health.outages.len()) > SHOWN {
            paragraphs.push(as_typed("`sessionwarden health` lists them all.").into());
        }
        paragraphs.extend(self.describe_budgets(&status.budgets));
        paragraphs.extend(attention(&status));
        paragraphs.push("`/warden help` lists the commands.".into());
        Ok(paragraphs.join("\n\n"))
    }

    fn describe_finding(self, finding: &Finding) -> String {
        let Finding { check, agent_id, key, fault, .. } = finding;
        // From a chat, that key means the session of the chat's agent.
        let can_be_named = *key != key::GLOBAL || self.is_own(agent_id, key);
        let reset = self.verb("reset", agent_id, key);
        let see_health = || as_typed("`sessionwarden health` has the fix.").into();
        let fix = match (check, fault) {
            // No reset stops it.
            _ if finding.fast_burn.is_some() => see_health(),
            (Check::Failing, Some(Fault::Elsewhere)) => "No reset mends this. Check the model.".into(),
            (Check::Failing, Some(Fault::Conversation)) | (Check::Oversized | Check::Burning, _) if can_be_named => {
                format!("Send {reset}")
            }
            (Check::Failing, Some(Fault::Shared | Fault::Unproven)) if can_be_named => {
                format!("If the model works in other chats, send {reset}")
            }
            _ => see_health(),
        };
        // A problem can quote the provider, or name the session to which a room's messages now go.
        let problem =
            if self.asker.may_see_all() { excerpt(&finding.problem, PROBLEM_CHARS) + "\n" } else { String::new() };
        format!("**{check}**: {}\n{problem}{fix}", self.name(agent_id, key))
    }
}

fn summary(status: &Status) -> String {
    let sessions = status.totals.kinds.values().map(|of_kind| of_kind.active).sum();
    format!(
        "sessionwarden {}: the worker is {}, and the plugin {}.\n{}; the state directory takes {}.",
        env!("CARGO_PKG_VERSION"),
        if status.daemon_running { "running" } else { "not running" },
        status.plugin.state,
        count(sessions, "session"),
        show_size(status.totals.space.total_bytes),
    )
}

fn describe_outage(outage: &Outage) -> String {
    format!(
        "**outage**: {} has failed in {}\n{}\nNo reset mends this. Check the model.",
        outage.model.as_deref().map_or_else(|| "the model".into(), literal),
        count(outage.sessions, "session"),
        excerpt(&outage.last_error, PROBLEM_CHARS),
    )
}

/// Without the one piece of advice that only counts the findings.
fn attention(status: &Status) -> Option<String> {
    let on_findings = on_health(status);
    let all: Vec<_> =
        status.attention.iter().filter(|advice| !on_findings.iter().any(|it| it.problem == advice.problem)).collect();
    let problems: Vec<_> =
        all.iter().take(SHOWN).map(|advice| excerpt(&as_typed(&advice.problem), PROBLEM_CHARS)).collect();
    let rest = if all.len() > SHOWN { format!(", and {} more", all.len() - SHOWN) } else { String::new() };
    let hint = as_typed("`sessionwarden status` has the fixes");
    (!all.is_empty()).then(|| format!("**Also**:\n{}\n{hint}{rest}.", problems.join("\n")))
}
