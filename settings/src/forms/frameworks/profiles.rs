//! Which of Spring's documents are active, and in what order.

use std::collections::BTreeSet;
use std::path::PathBuf;

use anyhow::{Result, bail};

use super::spring::relaxed;
use crate::Options;
use crate::declared::Declared;
use crate::entry::Entry;
use crate::files::File;
use crate::placeholders::{Syntax, expand};

pub struct Document {
    /// From a name such as `application-prod.yml`.
    file_profile: Option<String>,
    is_yaml: bool,
    pub path: PathBuf,
    pub entries: Vec<Entry>,
}

impl Document {
    pub fn new(file: &File, entries: Vec<Entry>) -> Self {
        let name = file.path.file_name().unwrap_or_default().to_string_lossy();
        let profile = regex!(r"^application-(.+)\.(ya?ml|properties)$")
            .captures(&name)
            .map(|parts| parts[1].to_owned());
        Self {
            file_profile: profile,
            is_yaml: !name.ends_with(".properties"),
            path: file.path.clone(),
            entries,
        }
    }

    /// The items of `key[0]` and so on are joined with commas.
    fn get(&self, key: &str) -> Option<String> {
        let (key, item) = (relaxed(key), relaxed(key) + "[");
        let items = self.entries.iter().filter(|entry| relaxed(&entry.key).starts_with(&item));
        let items = Vec::from_iter(items.map(|entry| &*entry.value));
        let whole = self.entries.iter().rfind(|entry| relaxed(&entry.key) == key);
        whole.map(|entry| entry.value.clone()).or((!items.is_empty()).then(|| items.join(",")))
    }

    pub fn application_name(&self) -> Option<String> {
        ["spring", "quarkus", "micronaut"]
            .iter()
            .find_map(|whose| self.get(&format!("{whose}.application.name")))
    }

    pub fn is_an_overlay(&self) -> bool {
        self.file_profile.is_some() || self.path.parent().is_some_and(|folder| folder.ends_with("config"))
    }

    fn condition(&self) -> Option<String> {
        self.get("spring.config.activate.on-profile").or(self.get("spring.profiles"))
    }

    fn profiles(&self) -> impl Iterator<Item = String> {
        names(&self.condition().unwrap_or_default()).into_iter().chain(self.file_profile.clone())
    }
}

/// Refuses a `--profile` that no file has.
pub fn check_chosen(documents: &[Document], options: &Options, declared: &mut Declared) -> Result<()> {
    let known: BTreeSet<_> = documents.iter().flat_map(Document::profiles).collect();
    let listing = Vec::from_iter(known.iter().cloned()).join(", ");
    let is_group = |name: &str| documents.iter().any(|document| document.get(&group_key(name)).is_some());
    // Quarkus marks single keys, and has three profiles whether or not a file names them.
    let is_of_quarkus = |name: &str| {
        let keys = documents.iter().flat_map(|document| &document.entries).map(|entry| &entry.key);
        let mut marks = keys.filter_map(|key| Some(key.strip_prefix('%')?.split_once('.')?.0));
        marks.any(|mark| {
            ["prod", "dev", "test"].contains(&name) || mark.split(',').any(|marked| marked == name)
        })
    };
    let exists =
        |name: &String| known.contains(name) || name == "default" || is_group(name) || is_of_quarkus(name);
    match options.profiles.iter().find(|name| !exists(name)) {
        Some(name) if known.is_empty() => {
            declared.warnings.push(format!("--profile {name} changes nothing: no file has profiles"))
        }
        Some(name) => bail!(
            "no file has the Spring profile {name}; they have {listing}, and --profile default means none"
        ),
        None => {}
    }
    Ok(())
}

/// The entries of the active documents, weakest first. `chosen` are the profiles that come from outside the files.
pub fn merge(
    documents: &[&Document],
    chosen: &[String],
    options: &Options,
    declared: &mut Declared,
) -> Vec<Entry> {
    let active = active_profiles(documents, chosen, options);
    let known = BTreeSet::from_iter(documents.iter().flat_map(|document| document.profiles()));
    if chosen.is_empty() && !known.is_empty() {
        declared.warnings.push(format!(
            "the Spring profile is assumed to be {}; the files have {}, and --profile picks one",
            active.join(","),
            Vec::from_iter(known).join(", ")
        ));
    }
    let (mut documents, inactive): (Vec<&Document>, Vec<_>) = documents.iter().partition(|document| {
        document.file_profile.as_ref().is_none_or(|profile| active.contains(profile))
            && document.condition().is_none_or(|condition| holds(&condition, &active))
    });
    inactive.iter().flat_map(|document| &document.entries).for_each(|entry| entry.used.set());
    warn_of_assumptions(&documents, declared);
    let rank = |profile: &String| active.iter().position(|name| name == profile);
    documents.sort_by_key(|document| (document.file_profile.as_ref().and_then(rank), !document.is_yaml));
    documents.into_iter().flat_map(|document| document.entries.clone()).collect()
}

fn warn_of_assumptions(documents: &[&Document], declared: &mut Declared) {
    for document in documents {
        let Some(first) = document.entries.first() else { continue };
        if document.get("spring.config.activate.on-cloud-platform").is_some() {
            declared.warn(&first.place, "this document is for a cloud platform, and is assumed to be active");
        }
        let has_same_name = |other: &&Document| {
            other.path != document.path && other.path.file_name() == document.path.file_name()
        };
        if documents.iter().any(has_same_name) {
            let name = document.path.file_name().unwrap_or_default().display();
            declared.warnings.push(format!(
                "the files named {name} are read as one application's, and the later one wins"
            ));
        }
    }
}

fn active_profiles(documents: &[&Document], chosen: &[String], options: &Options) -> Vec<String> {
    let unconditional = || documents.iter().filter(|document| document.profiles().next().is_none());
    let listed = |key: &str| {
        let list = unconditional().filter_map(|document| document.get(key)).next_back().unwrap_or_default();
        let list = expand(&list, Syntax::Spring, &|name| options.environment.get(name).cloned());
        if list.contains(['$', '@']) { Vec::new() } else { names(&list) }
    };
    // If the user gives the file of just one profile, that profile is active.
    let of_files: BTreeSet<_> =
        documents.iter().filter_map(|document| document.file_profile.clone()).collect();
    let mut chosen = match chosen.to_vec() {
        given if !given.is_empty() => given,
        _ if of_files.len() == 1 => Vec::from_iter(of_files),
        _ => listed("spring.profiles.active"),
    };
    chosen.splice(0..0, listed("spring.profiles.include"));
    if chosen.is_empty() {
        chosen.push(listed("spring.profiles.default").pop().unwrap_or("default".to_owned()));
    }
    chosen.iter().flat_map(|name| [vec![name.clone()], listed(&group_key(name))].concat()).collect()
}

fn group_key(name: &str) -> String {
    format!("spring.profiles.group.{name}")
}

pub fn names(text: &str) -> Vec<String> {
    regex!(r"[\w.-]+").find_iter(text).map(|name| name.as_str().to_owned()).collect()
}

/// Evaluates an expression such as `prod & !(eu | us)`.
fn holds(expression: &str, active: &[String]) -> bool {
    // The innermost brackets are replaced by `+` for true or `*` for false, which are not valid profile names.
    let flat = |expression: &str| {
        let is_true = |term: &str| {
            let name = term.trim().trim_start_matches('!').trim();
            (name == "+" || active.iter().any(|profile| profile == name)) != term.trim().starts_with('!')
        };
        expression.split([',', '|']).any(|choice| choice.split('&').all(is_true))
    };
    let mut expression = expression.to_owned();
    while let Some(inner) = regex!(r"\([^()]*\)").find(&expression) {
        let sign = if flat(inner.as_str().trim_matches(['(', ')'])) { "+" } else { "*" };
        expression.replace_range(inner.range(), sign);
    }
    flat(&expression)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn evaluates_profile_expressions() {
        let active = ["prod".to_owned(), "eu".to_owned()];
        let expressions =
            ["prod", "dev,prod", "!dev", "prod & (us | eu)", "dev", "!prod", "prod & !(us | eu)"];
        assert_eq!(
            expressions.map(|text| holds(text, &active)),
            [true, true, true, true, false, false, false]
        );
    }
}
