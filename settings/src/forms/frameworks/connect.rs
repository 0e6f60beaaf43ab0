//! Kafka Connect's workers and connectors, and MirrorMaker, which is made of them.

use super::{rules, table};
use crate::declared::Declared;
use crate::entry::Entry;

#[derive(Default)]
pub struct Connect {
    workers: Vec<(String, Vec<Entry>)>,
    /// They may run on any of the workers.
    connectors: Vec<Entry>,
    /// Each is a worker with its own connectors.
    mirrors: Vec<(String, Vec<Entry>)>,
}

impl Connect {
    pub fn add_worker(&mut self, owner: &str, entries: Vec<Entry>) {
        self.workers.push((owner.to_owned(), entries));
    }

    pub fn add_connector(&mut self, name: &str, entries: &[Entry]) {
        self.connectors.extend(entries.iter().map(|entry| of_connector(name, entry)));
    }

    pub fn add_mirror(&mut self, owner: &str, mut worker: Vec<Entry>, flows: Vec<(String, Vec<Entry>)>) {
        for (name, entries) in flows {
            let class = Entry::default_of("MirrorMaker", "connector.class", "MirrorSourceConnector");
            worker.extend([class].iter().chain(&entries).map(|entry| of_connector(&name, entry)));
        }
        self.mirrors.push((owner.to_owned(), worker));
    }

    /// The file of `connect-mirror-maker`. Each flow runs on a worker that has its target's settings.
    pub fn add_mirror_file(&mut self, owner: &str, entries: Vec<Entry>) {
        let under = |prefix: &str, renamed: &str| {
            let rest =
                |entry: &Entry| Some(entry.renamed(&format!("{renamed}{}", entry.key.strip_prefix(prefix)?)));
            Vec::from_iter(entries.iter().filter_map(rest))
        };
        let mut flows = Vec::new();
        for entry in &entries {
            let Some(flow) = regex!(r"^(.+->(.+))\.enabled$").captures(&entry.key) else { continue };
            let own = under(&format!("{}.", &flow[1]), "");
            if entry.value.eq_ignore_ascii_case("true") {
                let common =
                    entries.iter().filter(|entry| entry.key == "replication.factor").cloned().collect();
                flows.push((
                    flow[1].to_owned(),
                    [common, under(&format!("{}.", &flow[2]), "worker."), own].concat(),
                ));
            } else {
                own.iter().for_each(|entry| entry.used.set());
            }
        }
        let storage = entries.iter().filter(|entry| entry.key.contains(".storage.")).cloned().collect();
        self.add_mirror(owner, storage, flows);
    }

    pub fn declare(mut self, declared: &mut Declared) {
        if let (true, Some(first)) = (self.workers.is_empty(), self.connectors.first()) {
            self.workers.push((first.place.file.to_string(), Vec::new()));
        }
        self.workers.iter_mut().for_each(|(_, entries)| entries.extend_from_slice(&self.connectors));
        for (owner, entries) in self.workers.iter().chain(&self.mirrors) {
            rules::apply(&table::CONNECT, owner, entries, declared);
        }
    }
}

fn of_connector(name: &str, entry: &Entry) -> Entry {
    entry.renamed(&format!("connector.{}.{}", name.replace(['.', '='], "-"), entry.key))
}
