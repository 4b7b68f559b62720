//! What may be done unasked beside a running gateway, whose reset and archive calls abort a turn that has just begun.

use super::time::DAY;
use super::{Millis, worded_enum};

/// A live reset makes the session look new to the gateway's own retention and listing, so one that
/// nobody has used for this long is left to the gateway, which resets it on its next message.
pub const LONGEST_UNUSED: Millis = 7 * DAY;

worded_enum! {
    pub enum When {
        /// The default: on every release, the trials in `docs/live.md` left some message unanswered.
        Never = "never",
        Always = "always",
    }
}

#[derive(Clone, Copy, Debug)]
pub struct LiveRules {
    pub resets: bool,
    pub archives: bool,
}
