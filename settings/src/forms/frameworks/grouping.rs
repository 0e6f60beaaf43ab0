//! Which files make up one application, and which containers run it. One service's settings must never hide another's.

use std::collections::{BTreeMap, BTreeSet};

use super::application::is_kafka_key;
use super::profiles::Document;
use super::variables::Client;

#[derive(Clone, Default)]
pub struct Group<'a> {
    pub documents: Vec<&'a Document>,
    name: Option<String>,
}

/// Each folder has an application of its own. A ConfigMap, a `config` folder or a folder with only a profile's file
/// overrides the one application that it matches.
pub fn applications(documents: &[Document]) -> Vec<Group<'_>> {
    let mut by_folder = BTreeMap::<_, Vec<_>>::new();
    documents.iter().for_each(|document| by_folder.entry(document.path.parent()).or_default().push(document));
    let (overlays, bases): (Vec<_>, Vec<_>) =
        by_folder.into_values().flat_map(split_by_name).partition(Group::is_an_overlay);
    let mut covered = BTreeSet::new();
    let laid_over = |overlay: &Group<'_>| {
        let fits = |index: &usize| {
            overlay.name.as_ref().zip(bases[*index].name.as_ref()).is_none_or(|(one, other)| one == other)
        };
        match Vec::from_iter((0..bases.len()).filter(fits).take(2))[..] {
            [index] => Some(index),
            _ => None,
        }
    };
    let mut all = Vec::new();
    for overlay in overlays {
        let base = laid_over(&overlay);
        covered.extend(base);
        let Group { documents, name } = base.map(|index| bases[index].clone()).unwrap_or_default();
        all.push(Group { documents: [documents, overlay.documents].concat(), name: overlay.name.or(name) });
    }
    all.extend((0..).zip(bases).filter(|(index, _)| !covered.contains(index)).map(|(_, base)| base));
    all
}

/// A file that names no application belongs to each one beside it.
fn split_by_name(documents: Vec<&Document>) -> Vec<Group<'_>> {
    let named = documents.iter().filter_map(|document| Some((&document.path, document.application_name()?)));
    let of_file = BTreeMap::from_iter(named);
    let group = |name: Option<&String>| {
        let belongs = |document: &&Document| of_file.get(&document.path).is_none_or(|own| Some(own) == name);
        Group { documents: documents.iter().copied().filter(belongs).collect(), name: name.cloned() }
    };
    match BTreeSet::from_iter(of_file.values()) {
        names if names.is_empty() => vec![group(None)],
        names => names.into_iter().map(Some).map(group).collect(),
    }
}

impl Group<'_> {
    fn is_an_overlay(&self) -> bool {
        self.documents.iter().all(|document| document.is_an_overlay())
    }

    /// The containers that run this application. None stands for its files without a container's variables.
    pub fn runners<'c>(&self, containers: &'c [Client], is_the_only_one: bool) -> Vec<Option<&'c Client>> {
        let entries = self.documents.iter().flat_map(|document| &document.entries);
        let values = entries.filter(|entry| is_kafka_key(&entry.key)).map(|entry| &entry.value);
        let found = values.flat_map(|value| regex!(r"\$\{(\w+)").captures_iter(value));
        let placeholders = BTreeSet::from_iter(found.map(|found| found[1].to_owned()));
        let those = |is_wanted: &dyn Fn(&Client) -> bool| {
            Vec::from_iter(containers.iter().filter(|container| is_wanted(container)).map(Some))
        };
        let named =
            those(&|container| container.name.split('/').any(|part| Some(part) == self.name.as_deref()));
        let filling =
            || those(&|container| container.variables.keys().any(|name| placeholders.contains(name)));
        let sure = if named.is_empty() { filling() } else { named };
        if !sure.is_empty() {
            return sure;
        }
        match those(&|container| !container.application.is_empty() || container.profiles.is_some()) {
            likely if likely.len() == 1 && is_the_only_one => likely,
            _ if is_the_only_one => [vec![None], those(&|container| container.profiles.is_some())].concat(),
            _ => vec![None],
        }
    }
}
