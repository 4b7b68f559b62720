//! What a session has outside its agent's store. Only the gateway can change those things along with it.

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
#[derive(serde::Serialize, strum::Display, strum::IntoStaticStr, strum::VariantArray)]
#[strum(serialize_all = "kebab-case")]
#[serde(into = "&str")]
pub enum Tie {
    ProviderReview,
    Initialising,
    RemoteWorker,
    UndeliveredResult,
    AwaitedResult,
    UndeliveredReply,
    #[strum(serialize = "bound-conversation")]
    Binding,
    ExternalAgent,
    #[strum(serialize = "failed-recovery")]
    Tombstone,
    Worktree,
}

impl Tie {
    pub fn describe(self) -> &'static str {
        match self {
            Self::ProviderReview => "it is paused until someone has reviewed a provider's findings",
            Self::Initialising => "the gateway is still setting it up",
            Self::RemoteWorker => "it is placed on a remote worker",
            Self::UndeliveredResult => "its result has not been delivered",
            Self::AwaitedResult => "a sub-agent's result has not reached it",
            Self::UndeliveredReply => "its last reply has not been delivered",
            Self::Binding => "a chat is bound to it",
            Self::ExternalAgent => "an external agent holds its conversation",
            Self::Tombstone => "the gateway gave up on resuming it after a restart",
            Self::Worktree => "it has a Git worktree",
        }
    }
}
