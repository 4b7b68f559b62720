//! Which sessions a command looks at.

use wildmatch::WildMatch;

use crate::model::ids::canonical_channel;
use crate::model::key::Kind;
use crate::policy::rules::Selector;

/// As the selectors of a retention rule. An empty list selects everything.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Filter {
    pub kinds: Vec<Kind>,
    pub channels: Vec<String>,
    /// With or without `agent:<id>:`. `*` stands for any text.
    pub keys: Vec<String>,
}

impl Filter {
    pub(super) fn selector(&self) -> Selector {
        Selector {
            kinds: self.kinds.clone(),
            agents: Vec::new(),
            channels: self.channels.iter().map(|channel| canonical_channel(channel)).collect(),
            keys: self.keys.iter().map(|pattern| WildMatch::new_case_insensitive(pattern)).collect(),
        }
    }
}
