//! What can be done to a store at this moment. It is all that policy knows of the gateway, beside the rule set.

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum GatewayState {
    #[default]
    NeverRan,
    Stopped,
    Running,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Capabilities {
    pub gateway: GatewayState,
    /// The gateway keeps its sessions in `sessions.json`.
    pub file_backed: bool,
}

impl Capabilities {
    /// Changes go through a gateway that runs.
    pub fn is_live(self) -> bool {
        self.gateway == GatewayState::Running
    }

    /// A file-backed gateway never revives an archived session.
    pub fn can_archive(self) -> bool {
        !self.file_backed
    }

    /// The store cannot be written directly.
    pub fn needs_gateway(self) -> bool {
        self.is_live() || self.file_backed
    }
}

/// Who will make a change.
#[derive(Clone, Copy, Debug, PartialEq, serde::Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Actor {
    Worker,
    Gateway,
}
