//! How a spooled message's turn ended: answered, failed or unknown.

use super::said::Said;
use super::turn::has_header;

/// What the gateway says of a run. It forgets after a few minutes, and at a restart.
#[derive(Clone, Debug, PartialEq)]
pub enum RunReport {
    Ok,
    Error(String),
    /// It runs no longer.
    Forgotten,
    /// The gateway is down, and may resume the turn when it starts.
    GatewayStopped,
}

#[derive(Clone, Debug, PartialEq)]
pub enum TurnEnd {
    /// By the gateway's word, which covers the sending of the reply.
    Answered,
    /// By the transcript alone.
    HasReply,
    Failed(String),
    Unknown(&'static str),
}

/// What followed the message with this marker. `None` if it is not there.
fn after<'a>(said: &'a [Said], marker: &str) -> Option<&'a [Said]> {
    let position = said.iter().rposition(|item| matches!(item, Said::User(text) if has_header(text, marker)))?;
    Some(&said[position + 1..])
}

/// The last thing that the model did before anyone else wrote. A turn can go on after a compaction.
fn last_step(later: &[Said]) -> Option<&Said> {
    later.iter().take_while(|item| !matches!(item, Said::User(_))).filter(|item| **item != Said::Break).last()
}

pub fn is_stored(said: &[Said], marker: &str) -> bool {
    after(said, marker).is_some()
}

pub fn reply<'a>(said: &'a [Said], marker: &str) -> Option<&'a str> {
    match last_step(after(said, marker)?) {
        Some(Said::Reply(text)) => Some(text),
        _ => None,
    }
}

/// `None` if the message never got into the session, so that it can be sent again.
pub fn judge(report: &RunReport, said: &[Said], marker: &str) -> Option<TurnEnd> {
    let Some(later) = after(said, marker) else { return (*report == RunReport::Ok).then_some(TurnEnd::Answered) };
    Some(match (report, last_step(later)) {
        (RunReport::Error(error), Some(Said::Reply(_))) => {
            TurnEnd::Failed(format!("its reply could not be sent: {error}"))
        }
        (RunReport::Error(error), _) | (_, Some(Said::Error(error))) => {
            TurnEnd::Failed(format!("its turn failed: {error}"))
        }
        (RunReport::Ok, last) if last != Some(&Said::Aborted) => TurnEnd::Answered,
        (_, Some(Said::Reply(_))) => TurnEnd::HasReply,
        // So it is when the gateway resumes a turn, under a prompt of its own.
        _ if later.iter().any(|item| matches!(item, Said::Reply(_))) => {
            TurnEnd::Unknown("its turn was cut off, and a later reply may have answered it")
        }
        (RunReport::GatewayStopped, _) => TurnEnd::Unknown("the gateway stopped during its turn, and may resume it"),
        _ => TurnEnd::Failed("its turn was cut off before it had a reply".into()),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_gateways_word_and_the_transcript_together_say_how_a_turn_ended() {
        use RunReport::{Forgotten, GatewayStopped, Ok};
        let (reply, error) = (|| Said::Reply("hi".into()), || Said::Error("503".into()));
        let other = || Said::User("> [sessionwarden 7] quoted".into());
        let broke = || RunReport::Error("down".into());
        for (report, later, expected) in [
            (Ok, vec![Said::ToolCall, reply()], "Answered"),
            (Ok, vec![error(), Said::Break, reply()], "Answered"),
            (Ok, vec![error()], "Failed(\"its turn failed: 503"),
            (Ok, vec![Said::Aborted], "Failed(\"its turn was cut off"),
            (broke(), vec![], "Failed(\"its turn failed: down"),
            (broke(), vec![reply()], "Failed(\"its reply could not be sent"),
            (Forgotten, vec![reply(), other(), error()], "HasReply"),
            (Forgotten, vec![error(), other(), reply()], "Failed(\"its turn failed"),
            (Forgotten, vec![Said::ToolCall], "Failed(\"its turn was cut off"),
            (Forgotten, vec![Said::Aborted, other(), reply()], "Unknown"),
            (GatewayStopped, vec![], "Unknown"),
            (GatewayStopped, vec![error()], "Failed"),
        ] {
            let said = [vec![reply(), Said::User("[sessionwarden 7] Message".into())], later].concat();
            let end = format!("{:?}", judge(&report, &said, "7").unwrap());
            assert!(end.starts_with(expected), "{report:?} {said:?}: {end}");
        }
        assert_eq!(judge(&broke(), &[other(), reply()], "7"), None);
    }
}
