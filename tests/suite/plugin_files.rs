//! The plugin's files, as built in and as written out.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use sessionwarden::config::Paths;
use sessionwarden::owner::plugin;

/// The visible files of a folder, by name.
fn contents(dir: &Path) -> BTreeMap<String, String> {
    let entries = fs::read_dir(dir).unwrap().map(Result::unwrap);
    entries
        .map(|entry| (entry.file_name().into_string().unwrap(), fs::read_to_string(entry.path()).unwrap()))
        .filter(|(name, _)| !name.starts_with('.'))
        .collect()
}

fn built_in() -> BTreeMap<String, String> {
    plugin::FILES.iter().map(|file| (file.name.to_owned(), file.text.to_owned())).collect()
}

fn mode(path: &Path) -> u32 {
    path.metadata().unwrap().permissions().mode() & 0o777
}

#[test]
fn every_file_of_the_plugin_is_built_in() {
    let source = contents(&Path::new(env!("CARGO_MANIFEST_DIR")).join("plugin"));
    let listed = built_in();
    assert_eq!(Vec::from_iter(listed.keys()), Vec::from_iter(source.keys()), "mend FILES in src/owner/plugin.rs");
    assert!(listed == source, "an entry of FILES has another file's text");
}

#[test]
fn an_upgrade_removes_only_the_files_of_the_older_version() {
    let home = tempfile::tempdir().unwrap();
    let paths = Paths::in_state(home.path().join("state"), home.path().into());
    let dir = plugin::folder(&paths);
    assert!(!plugin::is_stale_on_disk(&paths));
    plugin::write_in_state(&paths, &dir).unwrap();
    assert!(contents(&dir) == built_in());
    assert!(!plugin::is_stale_on_disk(&paths));
    assert_eq!([mode(&paths.state), mode(&paths.worker), mode(&dir.join("index.js"))], [0o700, 0o700, 0o644]);

    fs::write(dir.join(".sessionwarden-files"), "index.js\nolder.js\n../outside\n..\n").unwrap();
    for name in ["index.js", "older.js", "notes.txt", "../outside"] {
        fs::write(dir.join(name), "old").unwrap();
    }
    assert!(plugin::is_stale_on_disk(&paths));
    plugin::write(&dir).unwrap();
    let mut expected = built_in();
    expected.insert("notes.txt".into(), "old".into());
    assert!(contents(&dir) == expected);
    assert!(!plugin::is_stale_on_disk(&paths));

    plugin::delete(&dir).unwrap();
    assert_eq!(Vec::from_iter(contents(&dir).keys()), ["notes.txt"]);
    assert!(paths.worker.join("outside").exists());
    assert!(!plugin::is_stale_on_disk(&paths));
}
