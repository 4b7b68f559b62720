//! A change to the gateway's config, which the gateway makes itself.

use serde_json::{Map, Value};

use super::openclaw::Openclaw;
use super::{Installer, config_notice};
use crate::base::{Error, Result};
use crate::gateway::rpc::admin_calls::{PatchConfig, ReadConfig};
use crate::gateway::{Link, StateDir};

#[derive(Default)]
pub struct ConfigEdit {
    /// A phrase for each key.
    pub(super) described: Vec<String>,
    /// Each key's path and its new value. Null removes the key.
    keys: Vec<(Vec<&'static str>, Value)>,
    /// The gateway shortens only the lists that the caller names.
    lists: Vec<String>,
}

impl ConfigEdit {
    pub fn set(&mut self, path: &[&'static str], value: Value, what: String) {
        self.described.push(what);
        self.keys.push((path.to_vec(), value));
    }

    /// An empty list is removed.
    pub(super) fn set_list(&mut self, path: &[&'static str], items: Vec<Value>, what: String) {
        self.lists.push(path.join("."));
        self.set(path, if items.is_empty() { Value::Null } else { items.into() }, what);
    }

    pub(super) fn and(mut self, more: Self) -> Self {
        self.described.extend(more.described);
        self.keys.extend(more.keys);
        self.lists.extend(more.lists);
        self
    }

    pub fn is_empty(&self) -> bool {
        self.keys.is_empty()
    }

    /// What the operator is told first. `None` if there is nothing to change.
    pub fn notice(&self, directory: &StateDir) -> Option<String> {
        config_notice(directory, &self.described)
    }

    /// As a JSON merge patch.
    fn patch(&self) -> Value {
        let mut patch = Value::Object(Map::new());
        for (path, value) in &self.keys {
            *path.iter().fold(&mut patch, |parent, key| &mut parent[*key]) = value.clone();
        }
        patch
    }
}

impl Installer<'_> {
    /// A gateway that answers does it in a moment. Its program takes many seconds to start.
    pub fn edit_config(&self, edit: &ConfigEdit) -> Result<()> {
        if edit.is_empty() {
            return Ok(());
        }
        let directory = self.reload()?;
        let Some(Ok(client)) = directory.gateway.running.then(|| Link::for_reading().connect(&directory)) else {
            return Openclaw::find(self.program, &directory)?.patch_config(&edit.patch());
        };
        let refused = |refusal| Error::failed(format!("the gateway refused to change its config: {refusal}"));
        let base_hash = client.call(&directory, &ReadConfig {})?.map_err(refused)?.hash;
        let request = PatchConfig { raw: edit.patch().to_string(), base_hash, replace_paths: &edit.lists };
        client.call(&directory, &request)?.map(drop).map_err(refused)
    }
}
