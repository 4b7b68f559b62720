//! Lists the files of `plugin/` and `plugin-trial/`, which `src/gateway/plugin/mod.rs` builds into the binary.

use std::path::Path;
use std::{env, fs, io};

fn main() -> io::Result<()> {
    let out = env::var_os("OUT_DIR").expect("cargo sets OUT_DIR");
    for folder in ["plugin", "plugin-trial"] {
        println!("cargo::rerun-if-changed={folder}");
        let files: String = names_in(folder)?.iter().map(|name| format!("built_in!({folder:?}, {name:?}),")).collect();
        fs::write(Path::new(&out).join(format!("{folder}.rs")), format!("&[{files}]"))?;
    }
    Ok(())
}

/// In the order of writing: what makes the gateway load a folder comes after the code that it then needs.
fn names_in(folder: &str) -> io::Result<Vec<String>> {
    let mut names = Vec::new();
    for entry in fs::read_dir(folder)? {
        names.push(entry?.file_name().to_string_lossy().into_owned());
    }
    names.retain(|name| !name.starts_with('.') && [".js", ".cjs", ".json"].iter().any(|end| name.ends_with(end)));
    names.sort_by_key(|name| (name.ends_with(".json"), name == "index.js", name.clone()));
    Ok(names)
}
