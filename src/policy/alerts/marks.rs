//! What the owner has been told: names, each with a time. The journal stores them, so the names are part of its format.
//! A key, an agent or a model is in a name only as a digest, so that an erasure has nothing to remove here.

use std::collections::BTreeMap;

use crate::model::Timestamp;

#[derive(Default)]
pub struct Marks(BTreeMap<String, Timestamp>);

#[derive(Clone)]
pub struct Edit {
    pub name: String,
    /// `None` removes the mark.
    pub at: Option<Timestamp>,
}

impl Edit {
    pub(super) fn set(name: &str, at: Timestamp) -> Self {
        Self { name: name.to_owned(), at: Some(at) }
    }

    pub(super) fn clear(name: &str) -> Self {
        Self { name: name.to_owned(), at: None }
    }
}

impl FromIterator<(String, Timestamp)> for Marks {
    fn from_iter<I: IntoIterator<Item = (String, Timestamp)>>(marks: I) -> Self {
        Self(marks.into_iter().collect())
    }
}

impl Marks {
    pub(super) fn get(&self, name: &str) -> Option<Timestamp> {
        self.0.get(name).copied()
    }

    pub(super) fn under<'a>(&'a self, prefix: &'a str) -> impl Iterator<Item = (&'a str, Timestamp)> {
        let from_there = self.0.range(prefix.to_owned()..).map(|(name, at)| (name.as_str(), *at));
        from_there.take_while(move |(name, _)| name.starts_with(prefix))
    }

    pub fn apply(&mut self, edits: impl IntoIterator<Item = Edit>) {
        for Edit { name, at } in edits {
            match at {
                Some(at) => self.0.insert(name, at),
                None => self.0.remove(&name),
            };
        }
    }
}
