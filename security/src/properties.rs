//! Looks settings up under any of their names, and fills in variables.

use std::collections::BTreeMap;
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use highwater_secrets::{hide, hide_setting, is_harmless};

use crate::{Sources, jaas};

const JAAS: &str = "sasl.jaas.config";
const MAX_FILE_BYTES: u64 = 16 << 20;

pub struct Properties<'a> {
    sources: &'a Sources<'a>,
    /// The options of the JAAS line, each under `jaas:NAME`.
    options: BTreeMap<String, String>,
}

impl<'a> Properties<'a> {
    pub fn new(sources: &'a Sources) -> Result<Self> {
        let mut properties = Self { sources, options: BTreeMap::new() };
        sources.properties.iter().for_each(|(key, value)| hide_setting(key, value));
        let Some(line) = sources.properties.get(JAAS).filter(|line| !line.is_empty()) else {
            return Ok(properties);
        };
        // A variable within the line is filled in after parsing, so that its value needs no quoting.
        let is_variable = line.starts_with("${");
        let line = if is_variable { properties.expand(JAAS, line)? } else { line.clone() };
        for (name, value) in jaas::options(&line).with_context(|| format!("cannot read {JAAS}"))? {
            let value = if is_variable { value } else { properties.expand(JAAS, &value)? };
            properties.options.insert(format!("jaas:{name}"), value);
        }
        Ok(properties)
    }

    /// The value of the first of these names that is set, even if it is empty.
    pub fn given(&self, names: &[&str]) -> Result<Option<String>> {
        let look_up = |name: &&str| match self.options.get(*name) {
            Some(option) => Some(Ok(option.clone())),
            None => Some(self.expand(name, self.sources.properties.get(*name)?)),
        };
        names.iter().find_map(look_up).transpose()
    }

    pub fn get(&self, names: &[&str]) -> Result<Option<String>> {
        let mut values = names.iter().filter_map(|name| self.given(&[name]).transpose());
        values.find(|value| !value.as_ref().is_ok_and(String::is_empty)).transpose()
    }

    pub fn secret(&self, names: &[&str]) -> Result<Option<String>> {
        let secret = self.get(names)?;
        secret.iter().for_each(|secret| hide(secret));
        Ok(secret)
    }

    /// The JAAS options whose names have this prefix, with the prefix removed.
    pub fn options_under(&self, prefix: &str) -> Vec<(String, String)> {
        let name = |key: &'_ String| Some(key.strip_prefix("jaas:")?.strip_prefix(prefix)?.to_owned());
        self.options.iter().filter_map(|(key, value)| Some((name(key)?, value.clone()))).collect()
    }

    /// A relative path is tried in the working folder, as a client would, and then beside the client file.
    pub fn path(&self, key: &str) -> Result<Option<PathBuf>> {
        let Some(path) = self.get(&[key])? else { return Ok(None) };
        // An error shows the path.
        ensure!(!path.contains("-----"), "{key} takes the path of a file, not its contents");
        let beside = self.sources.folder.join(&path);
        Ok(Some(if !Path::new(&path).exists() && beside.exists() { beside } else { path.into() }))
    }

    /// The bytes of the file that this setting names, and a name for it in errors.
    pub fn file(&self, key: &str) -> Result<Option<(Vec<u8>, String)>> {
        let Some(path) = self.path(key)? else { return Ok(None) };
        let mut bytes = Vec::new();
        let name = if is_harmless(key, &path.to_string_lossy()) {
            format!("{} ({key})", path.display())
        } else {
            format!("the file of {key}")
        };
        std::fs::File::open(&path)
            .and_then(|file| file.take(MAX_FILE_BYTES).read_to_end(&mut bytes))
            .with_context(|| format!("cannot read {name}"))?;
        Ok(Some((bytes, name)))
    }

    fn expand(&self, key: &str, mut rest: &str) -> Result<String> {
        let mut expanded = String::new();
        while let Some((before, after)) = rest.split_once("${") {
            expanded += before;
            let inner = after.split_once('}').map_or("", |(inner, _)| inner);
            let name = inner.strip_prefix("env:").unwrap_or(inner);
            ensure!(
                !["file:", "dir:", "directory:"].iter().any(|provider| inner.starts_with(provider)),
                "{key} uses a config provider, and only the environment is supported: write ${{env:NAME}}"
            );
            // Anything else is part of a password.
            if name.is_empty() || !name.chars().all(|it| it.is_ascii_alphanumeric() || it == '_') {
                expanded += "${";
                rest = after;
                continue;
            }
            expanded += &(self.sources.environment)(name)
                .with_context(|| format!("{key} needs the environment variable {name}, which is not set"))?;
            rest = &after[inner.len() + 1..];
        }
        Ok(expanded + rest)
    }
}
