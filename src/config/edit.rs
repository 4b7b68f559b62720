//! Changes one setting in the worker's own file. Comments, order and spacing stay as the operator wrote them.

use std::fs;

use jsonc_parser::ParseOptions;
use jsonc_parser::cst::{CstInputValue, CstRootNode};

use super::{Document, Paths, WorkerConfig, document};
use crate::base::{Context, Error, Result, files};

/// `sections` lead to the object that holds `key`. The file is replaced whole, and only by one that loads.
pub fn set_worker_setting(paths: &Paths, sections: &[&str], key: &str, value: impl Into<CstInputValue>) -> Result<()> {
    let named = paths.worker_config();
    // A link stays a link.
    let file = files::if_exists(named.canonicalize()).at(&named)?.unwrap_or_else(|| named.clone());
    let text = files::read_text(&file, document::MAX_FILE_BYTES)?.unwrap_or_else(|| "{\n}\n".into());
    let root = CstRootNode::parse(&text, &ParseOptions::default()).map_err(Error::usage).at(&file)?;
    let object = sections.iter().fold(root.object_value_or_set(), |object, name| object.object_value_or_set(name));
    match object.get(key) {
        Some(setting) => setting.set_value(value.into()),
        None => drop(object.append(key, value.into())),
    }
    let edited = root.to_string();
    let loaded = Document::from_value(&named, document::parse(&edited, &named)?)?;
    WorkerConfig::read(&loaded, paths)?;
    let setting = [sections, &[key]].concat().join(".");
    // An included list is not replaced, but added to.
    if loaded.root().get(&setting)?.raw() != loaded.without_includes(&setting) {
        return Err(Error::usage(format!(
            "{}: {setting} is set in a file that this one includes; change it there, or take it out there",
            named.display()
        )));
    }

    let (folder, before) = (file.parent().unwrap_or(&paths.worker), files::if_exists(file.metadata()).at(&file)?);
    files::create_private_dir(folder)?;
    files::write_atomically(&file, folder, edited.as_bytes())?;
    before.map_or(Ok(()), |before| fs::set_permissions(&file, before.permissions()).at(&file))
}
