//! Which rows go when a key or a transcript is deleted, as the store's own foreign keys have it.

use indexmap::IndexMap;
use rusqlite::Row;

use crate::base::Result;
use crate::base::sqlite::Sql;
use crate::store::Reader;

pub const NODES: &str = "session_nodes";
pub const WINDOWS: &str = "session_windows";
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
    pub fn of(store: &Reader) -> Result<Self> {
        // A key that names no column of its parent means the primary key. Virtual tables have no root page.
        let sql = r#"
            SELECT lower(child.name), lower(parent.name), link.on_delete = 'CASCADE',
                json_group_array(lower(link."from") ORDER BY link.seq),
                json_group_array(lower(coalesce(link."to",
                    (SELECT name FROM pragma_table_info(parent.name) WHERE pk = link.seq + 1), 'rowid')) ORDER BY link.seq)
            FROM sqlite_schema child CROSS JOIN pragma_foreign_key_list(child.name) link CROSS JOIN sqlite_schema parent
            WHERE child.type = 'table' AND child.rootpage > 0
                AND parent.type = 'table' AND parent.name = link."table" COLLATE NOCASE
            GROUP BY child.name, link.id"#;
        let rows: Vec<(String, String, bool, String, String)> = store.db.all(sql, [], |row: &Row| row.try_into())?;
        let list = |json: &str| serde_json::from_str::<Vec<String>>(json).map(|names| quoted_list(&names));
        let mut keys = Vec::new();
        for (child, parent, cascades, columns, parent_columns) in rows {
            keys.push(ForeignKey {
                child,
                columns: list(&columns)?,
                parent,
                parent_columns: list(&parent_columns)?,
                cascades,
            });
        }
        Ok(Self(keys))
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
