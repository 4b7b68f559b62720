//! Reads the product's source as words, without its comments, strings and unit tests.

use std::collections::BTreeMap;
use std::fs;
use std::iter::Peekable;
use std::path::Path;
use std::sync::LazyLock;

use regex::Regex;

use super::{ROOT, entries};

/// Stands for `::` among the words.
pub const SEPARATOR: &str = "§";

/// By the path of each module, such as `["policy", "holds"]`. `lib.rs` has the empty one.
pub type Modules = BTreeMap<Vec<String>, Vec<String>>;

pub static MODULES: LazyLock<Modules> = LazyLock::new(|| {
    let src = Path::new(ROOT).join("src");
    let mut modules = Modules::new();
    let mut paths = vec![src.clone()];
    while let Some(path) = paths.pop() {
        if path.is_dir() {
            paths.extend(entries(&path));
        } else if path.extension().is_some_and(|end| end == "rs") {
            let name = path.strip_prefix(&src).unwrap().with_extension("");
            let parts = name.iter().map(|part| part.to_str().unwrap().to_owned());
            let module = parts.filter(|part| part != "mod" && part != "lib").collect();
            modules.insert(module, words(&fs::read_to_string(&path).unwrap()));
        }
    }
    modules
});

/// Names, and the marks that a `use` is made of.
pub fn words(source: &str) -> Vec<String> {
    static NOT_CODE: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r##"//.*|r#"(?s:.*?)"#|'\\?"'|"(?s:\\.|[^"\\])*""##).unwrap());
    let product = source.split("#[cfg(test)]\nmod ").next().unwrap();
    let mut code = NOT_CODE.replace_all(product, " ").replace("::", SEPARATOR);
    for mark in [SEPARATOR, "{", "}", ",", ";", "*"] {
        code = code.replace(mark, &format!(" {mark} "));
    }
    let is_kept = |c: char| c.is_alphanumeric() || matches!(c, '_' | '§' | '{' | '}' | ',' | ';' | '*');
    code.split(|c: char| !is_kept(c)).filter(|word| !word.is_empty()).map(String::from).collect()
}

/// Each path in a `use`, and each other one that begins with `crate` or `super`.
pub fn paths(words: &[String]) -> Vec<Vec<&str>> {
    let mut rest = words.iter().map(String::as_str).peekable();
    let mut found = Vec::new();
    while let Some(&word) = rest.peek() {
        if matches!(word, "crate" | "super") || rest.next() == Some("use") {
            read_tree(&mut rest, Vec::new(), &mut found);
        }
    }
    found
}

fn read_tree<'a>(
    rest: &mut Peekable<impl Iterator<Item = &'a str>>,
    mut path: Vec<&'a str>,
    found: &mut Vec<Vec<&'a str>>,
) {
    while rest.next_if_eq(&"{").is_none() {
        path.extend(rest.next());
        if rest.next_if_eq(&SEPARATOR).is_none() {
            return found.push(path);
        }
    }
    while rest.next_if_eq(&"}").is_none() && rest.peek().is_some() {
        read_tree(rest, path.clone(), found);
        // Past any `as`.
        while rest.next_if(|word| !matches!(*word, "," | "}")).is_some() {}
        rest.next_if_eq(&",");
    }
}
