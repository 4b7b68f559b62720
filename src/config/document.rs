//! A JSON5 file with its `$include`s merged in and its variables at hand.

use std::collections::HashMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};

use serde_json::{Map, Value};

use super::{ConfigValue, Paths, expand};
use crate::base::files::read_text;
use crate::base::{Error, Result};
use crate::model::ids::non_blank;

/// The gateway's limits.
pub(super) const MAX_FILE_BYTES: u64 = 2 * 1024 * 1024;
const MAX_INCLUDE_DEPTH: usize = 10;
/// A few files that each include the next many times would otherwise never finish loading.
const MAX_INCLUDES: usize = 10_000;

const INCLUDE: &str = "$include";
/// Stands in for an object whose include failed. It is an error only for whoever reads that object.
pub(super) const BROKEN: &str = "$broken include";

#[derive(Clone, Debug, PartialEq)]
pub struct Document {
    pub path: PathBuf,
    pub exists: bool,
    value: Value,
    /// Each file as written, with the keys under which it was included; the weakest first.
    sources: Vec<ConfigFile>,
    variables: HashMap<String, String>,
    /// Folders besides its own from which it may include files.
    include_roots: Vec<PathBuf>,
    repeated_keys: RepeatedKeys,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum RepeatedKeys {
    /// As in the gateway.
    LastWins,
    /// A block that was pasted in a second time must not replace the first.
    Refused,
}

#[derive(Clone, Debug, PartialEq)]
struct ConfigFile {
    path: PathBuf,
    mount: Vec<String>,
    value: Value,
}

pub(super) fn parse(text: &str, path: &Path) -> Result<Value> {
    crate::base::json5::parse(text)
        .map_err(|problem| Error::usage(format!("{}: {problem}; correct the JSON5", path.display())))
}

fn read(path: &Path, repeated_keys: RepeatedKeys) -> Result<Option<Value>> {
    let Some(text) = read_written(path)? else { return Ok(None) };
    let value = parse(&text, path)?;
    if repeated_keys == RepeatedKeys::Refused {
        crate::base::json5::refuse_repeated_keys(&text)
            .map_err(|problem| Error::usage(format!("{}: {problem}; merge the two", path.display())))?;
    }
    Ok(Some(value))
}

fn read_written(path: &Path) -> Result<Option<String>> {
    match read_text(path, MAX_FILE_BYTES).map_err(Error::into_usage)? {
        // It may be half-way through being saved, so it does not count as "no settings".
        Some(text) if text.trim().is_empty() => {
            Err(Error::usage(format!("{}: is empty; write {{}} in it for the defaults", path.display())))
        }
        None if path.is_symlink() => Err(Error::usage(format!("{}: the link leads nowhere; mend it", path.display()))),
        text => Ok(text),
    }
}

fn merge(base: &mut Value, stronger: Value) {
    match (base, stronger) {
        (Value::Object(base), Value::Object(stronger)) if !base.contains_key(BROKEN) => {
            for (key, value) in stronger {
                merge(base.entry(key).or_insert(Value::Null), value);
            }
        }
        (Value::Object(base), _) if base.contains_key(BROKEN) => {}
        (Value::Array(base), Value::Array(stronger)) => base.extend(stronger),
        (base, stronger) => *base = stronger,
    }
}

impl Document {
    /// The gateway's config. Variables come from the environment, then the gateway's env files, then its `env` block.
    pub fn gateway(paths: &Paths) -> Result<Self> {
        let mut document = Self { variables: paths.variables(), ..Self::empty(&paths.config) };
        let roots = document.variable("OPENCLAW_INCLUDE_ROOTS").unwrap_or_default();
        let roots = roots.split(':').filter_map(non_blank).map(|root| expand(root.as_ref(), &paths.home));
        document.include_roots = roots.collect::<Result<_>>()?;
        let mut document = document.holding(read(&paths.config, RepeatedKeys::LastWins)?)?;
        if paths.config_required && !document.exists {
            return Err(Error::usage(format!(
                "{}: no such file; put it back, or name another with --config",
                paths.config.display()
            )));
        }
        let block = &document.value["env"];
        let pairs = [block, &block["vars"]].into_iter().filter_map(Value::as_object).flatten();
        let in_block = pairs.filter_map(|(name, value)| Some((name.trim(), value.as_str()?)));
        // A gateway on another state directory than the usual one has this in its environment.
        let state = paths.state.to_string_lossy();
        for (name, value) in in_block.chain([("OPENCLAW_STATE_DIR", &*state)]) {
            if document.variables.get(name).is_none_or(|known| known.trim().is_empty()) {
                document.variables.insert(name.to_owned(), value.to_owned());
            }
        }
        Ok(document)
    }

    /// One of the worker's own files.
    pub fn load(path: &Path) -> Result<Self> {
        let repeated_keys = RepeatedKeys::Refused;
        Self { repeated_keys, ..Self::empty(path) }.holding(read(path, repeated_keys)?)
    }

    /// `path` is named in errors, and anchors includes.
    pub fn from_value(path: &Path, written: Value) -> Result<Self> {
        Self::empty(path).holding(Some(written))
    }

    fn empty(path: &Path) -> Self {
        let roots = std::env::var_os("OPENCLAW_INCLUDE_ROOTS").unwrap_or_default();
        Self {
            path: path.to_owned(),
            exists: false,
            value: Value::Null,
            sources: Vec::new(),
            variables: HashMap::new(),
            include_roots: std::env::split_paths(&roots).collect(),
            repeated_keys: RepeatedKeys::LastWins,
        }
    }

    /// Takes in what the file holds. A missing file is an empty document.
    fn holding(mut self, written: Option<Value>) -> Result<Self> {
        self.exists = written.is_some();
        let (path, written) = (self.path.clone(), written.unwrap_or_else(|| Map::new().into()));
        let mut value = written.clone();
        self.include_into(&mut value, &path, &mut Vec::new(), 0);
        if !value.is_object() {
            return Err(Error::usage(format!("{}: must hold one object, in braces", path.display())));
        }
        self.sources.push(ConfigFile { path, mount: Vec::new(), value: written });
        self.value = value;
        Ok(self)
    }

    pub fn has_includes(&self) -> bool {
        self.sources.len() > 1
    }

    pub fn root(&self) -> ConfigValue<'_> {
        ConfigValue::root(self, &self.value)
    }

    /// What the file itself has at this key path, without what it includes.
    pub fn without_includes(&self, path: &str) -> &Value {
        let written = self.sources.last().map_or(&Value::Null, |file| &file.value);
        path.split('.').fold(written, |value, key| &value[key])
    }

    /// Changes when anything in the document does.
    pub fn fingerprint(&self) -> u64 {
        let mut hasher = DefaultHasher::new();
        self.value.hash(&mut hasher);
        hasher.finish()
    }

    /// An empty variable counts as unset.
    pub fn variable(&self, name: &str) -> Option<String> {
        let set = |value: &String| !value.is_empty();
        std::env::var(name).ok().filter(set).or_else(|| self.variables.get(name).cloned().filter(set))
    }

    /// The file in which the most of this key path is written.
    pub(super) fn file_of(&self, keys: &[String]) -> &Path {
        let depth = |source: &ConfigFile| {
            let inside = keys.strip_prefix(source.mount.as_slice())?;
            let found = inside.iter().scan(&source.value, |value, key| value.get(key).inspect(|child| *value = child));
            Some(
                source.mount.len()
                    + found.count()
                    + usize::from(source.value.get(INCLUDE).is_none() && !source.mount.is_empty()),
            )
        };
        self.sources.iter().max_by_key(|source| depth(source)).map_or(&self.path, |source| &source.path)
    }

    fn include_into(&mut self, value: &mut Value, file: &Path, mount: &mut Vec<String>, depth: usize) {
        match value {
            Value::Array(items) => items.iter_mut().for_each(|item| self.include_into(item, file, mount, depth)),
            Value::Object(fields) => {
                let names = fields.shift_remove(INCLUDE);
                for (key, child) in fields.iter_mut().filter(|(_, child)| child.is_object() || child.is_array()) {
                    mount.push(key.clone());
                    self.include_into(child, file, mount, depth);
                    mount.pop();
                }
                let Some(names) = names else { return };
                let siblings = std::mem::take(fields);
                *value = self
                    .included(&names, file, mount, depth)
                    .unwrap_or_else(|error| serde_json::json!({BROKEN: error.to_string()}));
                if !siblings.is_empty() {
                    merge(value, siblings.into());
                }
            }
            _ => {}
        }
    }

    fn included(&mut self, names: &Value, from: &Path, mount: &mut Vec<String>, depth: usize) -> Result<Value> {
        let refuse = |problem: &str| Error::usage(format!("{}: {INCLUDE}: {problem}", from.display()));
        let mut merged = Value::Null;
        for name in names.as_array().map_or(std::slice::from_ref(names), Vec::as_slice) {
            let name = name.as_str().ok_or_else(|| refuse("must be a path or a list of paths"))?;
            if depth >= MAX_INCLUDE_DEPTH || self.sources.len() >= MAX_INCLUDES {
                return Err(refuse(&format!("nested more than {MAX_INCLUDE_DEPTH} deep; does a file include itself?")));
            }
            let path = from.with_file_name(name);
            let real = path.canonicalize().map_err(|error| refuse(&format!("{}: {error}", path.display())))?;
            let mut roots = self.path.parent().into_iter().chain(self.include_roots.iter().map(PathBuf::as_path));
            if !roots.any(|root| root.canonicalize().is_ok_and(|root| real.starts_with(root))) {
                return Err(refuse(&format!(
                    "{name} is outside the config's folder; move it, or set OPENCLAW_INCLUDE_ROOTS"
                )));
            }
            let written = read(&path, self.repeated_keys)?.ok_or_else(|| refuse(&format!("{name} is gone")))?;
            let mut value = written.clone();
            self.include_into(&mut value, &path, mount, depth + 1);
            self.sources.push(ConfigFile { path, mount: mount.clone(), value: written });
            merge(&mut merged, value);
        }
        Ok(merged)
    }
}
