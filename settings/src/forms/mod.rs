//! Tells the forms apart by their content, and hands each file to its reader.

mod commands;
mod compose;
mod container;
mod described;
pub mod live;
mod mounts;
mod plain;
pub mod properties;
mod spring;
mod spring_profiles;
mod strimzi;
mod yaml;

use std::path::PathBuf;

use anyhow::{Result, bail};

use crate::Options;
use crate::declared::{Declared, Entry};
use crate::files::{File, Files};

/// Forms in which one file can refer to another are gathered first, and read together.
#[derive(Default)]
struct Gathered {
    compose: compose::Project,
    strimzi: Vec<yaml::Node>,
    spring: Vec<spring_profiles::Document>,
    outputs: Vec<File>,
    topic_files: Vec<plain::TopicFile>,
    /// Why each file that lies among the others, and says nothing about Kafka's settings, is left out.
    left_out: Vec<String>,
}

pub fn read_all(paths: &[PathBuf], files: &mut Files, options: &Options) -> Result<Declared> {
    let (mut declared, mut gathered) = (Declared::default(), Gathered::default());
    for path in paths {
        let file = files.read(path)?;
        if file.is_blank() && !plain::is_named_for_its_role(&file) {
            gathered.left_out.push(format!("{} holds no Kafka setting", file.name));
        } else if file.base_name().ends_with(".env") {
            gathered.left_out.push(format!("{} is read only through a Compose file that uses it", file.name));
        } else if described::is_output(&file) {
            gathered.outputs.push(file);
        } else if is_yaml(&file) {
            gathered.add_yaml(&file, files, options)?;
        } else {
            gathered.add_properties(&file, &mut declared)?;
        }
    }
    plain::declare_topics(gathered.topic_files, &mut declared);
    gathered.left_out.extend(gathered.compose.declare(&mut declared)?);
    if gathered.left_out.len() == paths.len() && options.live.is_none() {
        bail!("{}", gathered.left_out.join("; "));
    }
    declared.warnings.extend(gathered.left_out);
    strimzi::read(&gathered.strimzi, options, &mut declared)?;
    let properties = spring_profiles::merge(gathered.spring, options, &mut declared)?;
    spring::read(&properties, options, &mut declared)?;
    described::read(&gathered.outputs, &mut declared)?;
    options.live.iter().for_each(|topic| live::read(topic, &mut declared));
    Ok(declared)
}

fn is_yaml(file: &File) -> bool {
    let opens_like_it =
        regex!(r#"(?m)\A\s*\{|^(services|spring|spec|items)(\.kafka)?:\s*(#.*)?$|^apiVersion:"#);
    let name = file.base_name();
    [".yml", ".yaml", ".json"].iter().any(|ending| name.ends_with(ending))
        || (!name.ends_with(".properties") && opens_like_it.is_match(&file.text))
}

impl Gathered {
    fn add_properties(&mut self, file: &File, declared: &mut Declared) -> Result<()> {
        let documents = properties::documents(file);
        let entries = documents.concat();
        if has_spring_keys(&entries)
            || (is_named_for_spring(file) && !entries.iter().any(plain::is_a_setting))
        {
            self.add_spring(file, documents);
        } else {
            self.topic_files.extend(plain::read(file, entries, declared)?);
        }
        Ok(())
    }

    fn add_yaml(&mut self, file: &File, files: &mut Files, options: &Options) -> Result<()> {
        let documents = yaml::parse(file)?;
        let resources: Vec<_> = documents.iter().flat_map(strimzi::resources).collect();
        let flat: Vec<_> = documents.iter().map(yaml::Node::flatten).collect();
        let is_of_kubernetes = documents.iter().any(|document| document.get("apiVersion").is_some());
        if !resources.is_empty() {
            self.strimzi.extend(resources);
        } else if flat.iter().any(|entries| has_spring_keys(entries)) || is_named_for_spring(file) {
            self.add_spring(file, flat);
        } else if let Some(services) = documents.iter().find_map(compose::parts) {
            self.compose.add(file, services, files, options)?;
        } else if is_of_kubernetes
            && !regex!(r"(?i)insync|replication.?factor|unclean|acks").is_match(&file.text)
        {
            self.left_out.push(format!("{} holds no Kafka, KafkaNodePool or KafkaTopic", file.name));
        } else {
            bail!(
                "{} is YAML, but not Docker Compose, Spring, or Strimzi's Kafka, KafkaNodePool or KafkaTopic",
                file.name
            );
        }
        Ok(())
    }

    fn add_spring(&mut self, file: &File, documents: Vec<Vec<Entry>>) {
        self.spring
            .extend(documents.into_iter().map(|entries| spring_profiles::Document::new(file, entries)));
    }
}

fn has_spring_keys(entries: &[Entry]) -> bool {
    entries.iter().any(|entry| spring::is_its_own(&entry.key))
}

fn is_named_for_spring(file: &File) -> bool {
    regex!(r"^application(-.+)?\.(ya?ml|properties)$").is_match(&file.base_name())
}
