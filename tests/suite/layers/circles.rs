//! Circles among the modules of one folder. A module may use its parent's items, and a parent its children's.

use std::collections::{BTreeMap, BTreeSet};

use super::source::{MODULES, Modules, paths, words};

/// By folder, the modules that all reach each other by their imports. This list is only to get shorter.
const KNOWN: &[&str] = &[
    "apply: applier claims control direct erase live lock moving operations preview recovery spool",
    "apply/installer: add_on install settings",
    "apply/live: pending replay restore",
    "apply: restore undo",
    "catalog: sessions snapshot transcripts",
    "config/channels: access_rules threads",
    "config: document node",
    "gateway: directory link locks owner plugin presence rpc",
    "gateway/rpc: calls handshake socket",
    "journal: effects erase history moves operations",
    "model: ids names",
    "ops/erase: cron_jobs described elsewhere",
    "ops/status: advice alerts budgets figures operations text",
    "store: active_path import",
    "store: archives cold indexes removal restore transaction transcript",
];

/// The module that a path in `from` leads to, also through a parent that passes the name on. `None` for another crate's.
fn target(modules: &Modules, from: &[String], path: &[&str], passed_on: &Modules) -> Option<Vec<String>> {
    let (mut module, names) = match path.iter().take_while(|name| **name == "super").count() {
        0 if path.first() == Some(&"crate") => (Vec::new(), &path[1..]),
        0 => return None,
        up => (from[..from.len().checked_sub(up)?].to_vec(), &path[up..]),
    };
    for name in names {
        let inner = [module.clone(), vec![name.to_string()]].concat();
        if !modules.contains_key(&inner) {
            return Some(passed_on.get(&inner).cloned().unwrap_or(module));
        }
        module = inner;
    }
    Some(module)
}

/// For each name that a module takes from a child, that child.
fn names_passed_on(modules: &Modules) -> Modules {
    let mut children = Modules::new();
    for (module, words) in modules {
        let inside = |name: &str| [module.clone(), vec![name.to_owned()]].concat();
        for path in paths(words) {
            if let [child, .., name] = path[..]
                && modules.contains_key(&inside(child))
            {
                children.insert(inside(name), inside(child));
            }
        }
    }
    children
}

/// As in `KNOWN`. An import counts for the two modules at which its ends part.
fn circles(modules: &Modules) -> BTreeSet<String> {
    let passed_on = names_passed_on(modules);
    let mut imports: BTreeMap<Vec<String>, BTreeSet<Vec<String>>> = BTreeMap::new();
    for (from, words) in modules {
        for to in paths(words).iter().filter_map(|path| target(modules, from, path, &passed_on)) {
            if let Some(depth) = from.iter().zip(&to).position(|(one, other)| one != other) {
                imports.entry(from[..=depth].to_vec()).or_default().insert(to[..=depth].to_vec());
            }
        }
    }
    let mut reached = BTreeMap::new();
    for module in imports.keys() {
        let (mut all, mut next) = (BTreeSet::new(), vec![module]);
        while let Some(from) = next.pop() {
            next.extend(imports.get(from).into_iter().flatten().filter(|to| all.insert(*to)));
        }
        reached.insert(module, all);
    }
    let mut found = BTreeSet::new();
    for (module, all) in reached.iter().filter(|(module, all)| all.contains(*module)) {
        let members = all.iter().filter(|other| reached.get(*other).is_some_and(|back| back.contains(module)));
        let names: Vec<_> = members.map(|member| member.last().unwrap().as_str()).collect();
        found.insert(format!("{}: {}", module[..module.len() - 1].join("/"), names.join(" ")));
    }
    found
}

#[test]
fn no_module_joins_a_circle_of_imports() {
    let is_within = |circle: &str, known: &str| circle.split(' ').all(|name| known.split(' ').any(|it| it == name));
    let mut new = circles(&MODULES);
    new.retain(|circle| !KNOWN.iter().any(|known| is_within(circle, known)));
    assert!(new.is_empty(), "move what both ends need into a module below them: {new:#?}");
}

#[test]
fn a_circle_is_found_however_its_imports_are_written() {
    let with_import = |import: &str| {
        let sources = [
            ("top", "pub use one::{First, Other};"),
            ("top/one", "use super::two::inner::Second;"),
            ("top/two", ""),
            ("top/two/inner", import),
        ];
        let module = |path: &str| Vec::from_iter(path.split('/').map(String::from));
        circles(&Modules::from(sources.map(|(path, source)| (module(path), words(source)))))
    };
    for import in [
        "use crate::top::one::First;",
        "use crate::top::{two::{self as me}, Other};",
        "use super::super::one::*;",
        "fn quote() -> char { '\"' } fn first() { crate::top::First::new(\"\") }",
    ] {
        assert_eq!(Vec::from_iter(with_import(import)), ["top: one two"], "{import}");
    }
    for harmless in ["use crate::top::Own;", "// crate::top::one", "const NAME: &str = \"\\\" crate::top::one\";"] {
        assert!(with_import(harmless).is_empty(), "{harmless}");
    }
}
