//! The modules keep to the order in `docs/code-map.md`, and policy stays pure.

use std::fs;
use std::path::{Path, PathBuf};

const ROOT: &str = env!("CARGO_MANIFEST_DIR");

fn entries(folder: &Path) -> impl Iterator<Item = PathBuf> {
    fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path())
}

/// Each line under `src/<layer>` that has one of `needles`.
fn mentions(layer: &str, needles: &[String]) -> Vec<String> {
    let (mut paths, mut found) = (vec![Path::new(ROOT).join("src").join(layer)], Vec::new());
    while let Some(path) = paths.pop() {
        if path.is_dir() {
            paths.extend(entries(&path));
            continue;
        }
        let source = fs::read_to_string(&path).unwrap();
        let lines = source.lines().filter(|line| needles.iter().any(|needle| line.contains(needle)));
        found.extend(lines.map(|line| format!("{}: {line}", path.display())));
    }
    found
}

#[test]
fn a_module_imports_only_from_those_above_it() {
    let map = fs::read_to_string(Path::new(ROOT).join("docs/code-map.md")).unwrap();
    let rows = map.lines().skip_while(|line| !line.starts_with("| `src/`")).skip(2).take_while(|line| !line.is_empty());
    let layers: Vec<_> = rows.map(|row| row.split(['`', '/']).nth(1).unwrap()).collect();
    assert_eq!(layers.len(), entries(&Path::new(ROOT).join("src")).filter(|path| path.is_dir()).count());

    for (position, layer) in layers.iter().enumerate() {
        // A group in braces could hide any of them.
        let below = layers[position + 1..].iter().chain(&["{"]).map(|lower| format!("crate::{lower}"));
        assert_eq!(mentions(layer, &below.collect::<Vec<_>>()), [""; 0]);
    }
}

#[test]
fn policy_has_no_io_and_no_clock() {
    let impure = ["rusqlite", "tokio", "std::fs", "std::env", "std::net", "std::process", "::now("].map(String::from);
    assert_eq!([mentions("model", &impure), mentions("policy", &impure)].concat(), [""; 0]);
    assert_ne!(mentions("base", &impure), [""; 0]);
}

#[test]
fn no_job_asks_about_a_dry_run_or_the_gateway() {
    let questions =
        ["dry_run", "file_backed", ".gateway.", "GatewayState", "Access::", "Dialect", "RuleSet::"].map(String::from);
    assert_eq!(mentions("jobs", &questions), [""; 0]);
    assert_ne!(mentions("apply", &questions), [""; 0]);
}
