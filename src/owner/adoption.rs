//! Whether the gateway's next start will adopt a starter.

use crate::base::sqlite::{self, Sql};
use crate::config::Paths;

/// A SQLite gateway adopts a starter as part of its start-up migrations. Once it has recorded that these are done,
/// it skips them and exits 78 over the starter, until `openclaw doctor --fix` has run.
pub fn adoption_needs_doctor(paths: &Paths) -> bool {
    let has_migrated = |db: rusqlite::Connection| {
        sqlite::user_version(&db).is_ok_and(|version| version > 1)
            && db.any("SELECT 1 FROM schema_meta WHERE meta_key = 'startup-migrations'", []).unwrap_or(false)
    };
    paths.shared_database().exists()
        && sqlite::open_for_reading(&paths.shared_database(), false).is_ok_and(has_migrated)
}
