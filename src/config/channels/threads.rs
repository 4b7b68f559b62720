//! Where an account's threads have sessions of their own.

use super::access_rules::first_set;
use crate::base::Result;
use crate::config::ConfigValue;
use crate::policy::admission::ThreadSessions::{self, Always, IfInThread, Never};
use crate::policy::channels::Threads;
use crate::policy::message::PeerKind;

/// `layers` are the blocks that a setting is looked for in, in order.
pub fn read(threads: Threads, layers: &[&ConfigValue], kind: PeerKind) -> Result<ThreadSessions> {
    let word = |path: &str| Ok::<_, crate::base::Error>(first_set(layers, &[path])?.raw().as_str().map(str::to_owned));
    let is_direct = kind == PeerKind::Direct;
    Ok(match threads {
        Threads::Everywhere => IfInThread,
        Threads::InRooms if !is_direct => IfInThread,
        Threads::InChannels if kind == PeerKind::Channel => IfInThread,
        Threads::InRooms | Threads::InChannels | Threads::Nowhere => Never,
        Threads::ByThreadReplies => {
            match word("dm.threadReplies")?.filter(|_| is_direct).or(word("threadReplies")?).as_deref() {
                Some("off") => Never,
                Some("always") => Always,
                _ => IfInThread,
            }
        }
        Threads::ByReplyMode => {
            let in_rooms = word("replyToMode")?.filter(|_| !is_direct);
            match word(&format!("replyToModeByChatType.{kind}"))?.or(in_rooms).as_deref() {
                Some("first" | "all" | "batched") => Always,
                _ if is_direct => Never,
                _ => IfInThread,
            }
        }
    })
}
