//! The modules keep to the order in `docs/reference/code-map.md` and form no new circle, and policy stays pure.

mod circles;
mod source;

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
    let map = fs::read_to_string(Path::new(ROOT).join("docs/reference/code-map.md")).unwrap();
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

/// A job hands `Capabilities` to the policy unread. All else that tells is behind the fields and methods named here.
#[test]
fn no_job_asks_whether_it_is_a_dry_run_or_a_gateway_runs() {
    let capabilities = &source::MODULES[&["policy", "capabilities"].map(String::from)[..]];
    let mut questions = vec!["dry_run", "link", "access", "permit", "obstacle_to_changes"];
    for words in capabilities.windows(3).filter(|words| words[0] == "pub") {
        match words[1].as_str() {
            "enum" | "struct" => {}
            "fn" => questions.push(words[2].as_str()),
            field => questions.push(field),
        }
    }
    assert!(["gateway", "file_backed", "is_live"].iter().all(|name| questions.contains(name)), "{questions:?}");

    let asked_in = |layer: &str| {
        let mut asked = Vec::new();
        for (module, words) in source::MODULES.iter().filter(|(module, _)| module.first().is_some_and(|it| it == layer))
        {
            // The module `gateway` is no question.
            let names = words.windows(2).filter(|pair| pair[1] != source::SEPARATOR).map(|pair| pair[0].as_str());
            asked.extend(names.filter(|name| questions.contains(name)).map(|name| format!("{module:?}: {name}")));
        }
        asked
    };
    assert_eq!(asked_in("jobs"), [""; 0]);
    assert_ne!(asked_in("apply"), [""; 0]);
}
