//! Which rows go when a key or a transcript is deleted, as the store's own foreign keys have it.

use indexmap::IndexMap;

use crate::store::Reader;
use crate::store::tables::{NODES, WINDOWS};

pub const OF_KEY: &str = r#""session_key" = ?1"#;
const OF_TRANSCRIPT: &str = r#""session_id" = ?1"#;

/// By table, parents first: an SQL condition with one parameter, which picks rows of it.
pub type Conditions = IndexMap<String, String>;

pub fn quoted(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}

pub fn quoted_list(names: &[String]) -> String {
    names.iter().map(|name| quoted(name)).collect::<Vec<_>>().join(", ")
}

struct ForeignKey {
    child: String,
    /// Quoted, with commas.
    columns: String,
    parent: String,
    parent_columns: String,
    cascades: bool,
}

impl ForeignKey {
    fn children(&self, of_parents: &str) -> String {
        let Self { columns, parent_columns, .. } = self;
        if of_parents == format!("{parent_columns} = ?1") {
            // The usual case, in which a subquery would cost more than the look-up.
            format!("{columns} = ?1")
        } else {
            format!("({columns}) IN (SELECT {parent_columns} FROM {} WHERE {of_parents})", quoted(&self.parent))
        }
    }

    fn parents(&self, of_children: &str) -> String {
        let Self { columns, parent_columns, .. } = self;
        format!("({parent_columns}) IN (SELECT {columns} FROM {} WHERE {of_children})", quoted(&self.child))
    }
}

pub struct ForeignKeys(Vec<ForeignKey>);

impl ForeignKeys {
    pub fn of(store: &Reader) -> Self {
        let keys = store.shape.foreign_keys.iter().filter(|key| store.shape.has_table(&key.parent));
        let quoted_keys = keys.map(|key| ForeignKey {
            child: key.child.clone(),
            columns: quoted_list(&key.columns),
            parent: key.parent.clone(),
            parent_columns: quoted_list(&key.parent_columns),
            cascades: key.cascades,
        });
        Self(quoted_keys.collect())
    }

    /// The window whose id is the parameter, and all that goes with it.
    pub fn of_transcript(&self) -> Conditions {
        self.cascade(WINDOWS, OF_TRANSCRIPT, Vec::new())
    }

    /// The node whose key is the parameter, and all that goes with it but not with one of its transcripts.
    pub fn of_key(&self) -> Conditions {
        let mut found = self.cascade(NODES, OF_KEY, vec![WINDOWS]);
        for (table, of_windows) in self.cascade(WINDOWS, OF_KEY, Vec::new()) {
            if let Some(condition) = found.get_mut(&table) {
                *condition = format!("({condition}) AND NOT coalesce({of_windows}, false)");
            }
        }
        found
    }

    /// The rows that hang directly on the node whose key is the parameter, apart from its windows.
    pub fn children_of_node(&self) -> Vec<(String, String)> {
        let keys = self.0.iter().filter(|key| key.cascades && key.parent == NODES && key.child != WINDOWS);
        keys.map(|key| (key.child.clone(), key.children(OF_KEY))).collect()
    }

    /// The rows of other tables that these rows refer to.
    pub fn parents_of(&self, table: &str, condition: &str) -> Vec<(String, String)> {
        let keys = self.0.iter().filter(|key| key.child == table);
        keys.map(|key| (key.parent.clone(), key.parents(condition))).collect()
    }

    /// `path` holds the tables that are not to be entered.
    fn cascade<'a>(&'a self, table: &'a str, condition: &str, mut path: Vec<&'a str>) -> Conditions {
        let mut found = Conditions::from([(table.to_owned(), condition.to_owned())]);
        path.push(table);
        for key in
            self.0.iter().filter(|key| key.cascades && key.parent == table && !path.contains(&key.child.as_str()))
        {
            for (descendant, mut picked) in self.cascade(&key.child, &key.children(condition), path.clone()) {
                // A table with several parents moves behind the last of them.
                if let Some(earlier) = found.shift_remove(&descendant) {
                    picked = format!("{earlier} OR {picked}");
                }
                found.insert(descendant, picked);
            }
        }
        found
    }
}
