//! A module's folder: the files that Terraform loads from it, and the definition of each variable and local.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::source::Source;
use super::values::{Definition, text};
use crate::Options;
use crate::declared::Declared;
use crate::entry::Place;
use crate::files::Files;
use crate::tree::Node;

pub struct Folder {
    /// Their resources are read.
    pub sources: Vec<Source>,
    /// These supply only variables, locals and configurations.
    pub beside: Vec<Source>,
}

impl Folder {
    /// The root module. `sources` begin with a file of code, if there is any.
    pub fn around(sources: Vec<Source>, files: &mut Files, declared: &mut Declared) -> Result<Self> {
        let mut beside = Vec::new();
        let has_variables = sources.iter().any(Source::holds_variables);
        if let Some(first) = sources.first().filter(|first| !first.holds_variables()) {
            let is_given = |path: &PathBuf| sources.iter().any(|given| is_the_same(&given.file.path, path));
            for path in paths_in(first.file.folder()).filter(|path| !is_given(path)) {
                let name = path.file_name().unwrap_or_default().to_string_lossy();
                if name.ends_with(".tf") {
                    beside.extend(Source::parse(files.read(&path)?).ok());
                } else if loading_order(&name).is_some() {
                    beside.push(Source::parse(files.read(&path)?)?);
                } else if name.ends_with(".tfvars") && !has_variables {
                    let given = &first.file.name;
                    declared.warnings.push(format!(
                        "{name} is in the same folder as {given}, but is read only if it is given too"
                    ));
                }
            }
        }
        Ok(Self { sources, beside })
    }

    /// A module that a `module` block calls. None if it has nothing to do with Kafka.
    pub fn called(path: &Path, files: &mut Files) -> Result<Option<Self>> {
        let code =
            Vec::from_iter(paths_in(path).filter(|path| path.extension().is_some_and(|it| it == "tf")));
        let is_of_kafka = |path: &PathBuf| {
            Files::default().read(path).is_ok_and(|file| regex!("(?i)kafka|msk|topic").is_match(&file.text))
        };
        if !code.iter().any(is_of_kafka) {
            return Ok(None);
        }
        let sources = code.iter().map(|path| Source::parse(files.read(path)?)).collect::<Result<_>>()?;
        Ok(Some(Self { sources, beside: Vec::new() }))
    }

    pub fn all(&self) -> impl Iterator<Item = &Source> {
        self.beside.iter().chain(&self.sources)
    }

    pub fn report_override_files(&self, declared: &mut Declared) {
        let overrides =
            self.all().filter(|source| regex!(r"(^|_)override\.tf$").is_match(&source.file.base_name()));
        for source in
            overrides.filter(|source| regex!("variable|locals|kafka|msk").is_match(&source.file.text))
        {
            let what = "this is a Terraform override file, which is not supported";
            declared.unread.add_for_topics(&source.file.place(1), what);
        }
    }

    /// Weakest first: defaults; then a caller's arguments, or else the environment and the files of variables.
    pub fn definitions(
        &self,
        call: Option<&Node>,
        options: &Options,
    ) -> Result<BTreeMap<String, Definition<'_>>> {
        let (mut variables, code): (Vec<_>, Vec<_>) = self.all().partition(|source| source.holds_variables());
        let mut definitions = BTreeMap::from_iter(code.into_iter().flat_map(written_in));
        if let Some(call) = call {
            let arguments = call.pairs().iter().filter(|(_, value)| !value.is_null());
            definitions.extend(
                arguments.map(|(name, value)| (format!("var.{name}"), Definition::Given(value.clone()))),
            );
            return Ok(definitions);
        }
        for (variable, value) in &options.environment {
            if let Some(name) = variable.strip_prefix("TF_VAR_") {
                let place = Place { order: usize::MAX - 1, line: 0, file: variable.as_str().into() };
                definitions.insert(format!("var.{name}"), Definition::Given(text(&place, value)?));
            }
        }
        variables.sort_by_key(|source| {
            let order = loading_order(&source.file.base_name());
            (order.is_none(), order)
        });
        definitions.extend(variables.into_iter().flat_map(written_in));
        Ok(definitions)
    }
}

fn written_in(source: &Source) -> impl Iterator<Item = (String, Definition<'_>)> {
    source.values().map(move |(name, value)| (name, Definition::Written(source, value)))
}

/// None for a file of variables that Terraform does not load by itself.
fn loading_order(name: &str) -> Option<(bool, String)> {
    let found = regex!(r"^(?:(terraform)|.*\.auto)\.tfvars(\.json)?$").captures(name)?;
    Some((found.get(1).is_none(), name.to_owned()))
}

fn paths_in(folder: &Path) -> impl Iterator<Item = PathBuf> {
    let entries = folder.join(".").read_dir().into_iter().flatten().flatten();
    let mut paths = Vec::from_iter(entries.map(|entry| folder.join(entry.file_name())));
    paths.sort();
    paths.into_iter().filter(|path| path.is_file())
}

pub fn is_the_same(one: &Path, other: &Path) -> bool {
    let real = |path: &Path| Path::new(".").join(path).canonicalize().ok();
    real(one).is_some_and(|one| Some(one) == real(other))
}
