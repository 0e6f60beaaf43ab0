//! Tells the forms apart by their content, and hands each file to its reader.

mod commands;
mod compose;
mod described;
mod plain;
mod properties;
mod spring;
mod spring_profiles;
mod strimzi;
mod yaml;

use std::path::PathBuf;

use anyhow::{Result, bail, ensure};

use crate::Options;
use crate::declared::Declared;
use crate::files::{File, Files};

/// Forms in which one file can refer to another are gathered first, and read together.
#[derive(Default)]
struct Gathered {
    compose: compose::Project,
    strimzi: Vec<yaml::Node>,
    spring: Vec<spring_profiles::Document>,
}

pub fn read_all(paths: &[PathBuf], files: &mut Files, options: &Options) -> Result<Declared> {
    let (mut declared, mut gathered) = (Declared::default(), Gathered::default());
    let mut outputs = Vec::new();
    for path in paths {
        let file = files.read(path)?;
        if described::is_output(&file) {
            outputs.push(file);
        } else if is_yaml(&file) {
            read_yaml(&file, files, options, &mut gathered)?;
        } else {
            let documents = properties::documents(&file);
            if documents.iter().flatten().any(|entry| spring::is_its_own(&entry.key)) {
                gathered.spring.extend(
                    documents.into_iter().map(|entries| spring_profiles::Document::new(&file, entries)),
                );
            } else {
                plain::read(&file, documents.concat(), &mut declared)?;
            }
        }
    }
    gathered.compose.declare(&mut declared)?;
    strimzi::read(&gathered.strimzi, options, &mut declared)?;
    let properties = spring_profiles::merge(gathered.spring, options, &mut declared)?;
    spring::read(&properties, options, &mut declared)?;
    // What a running cluster reports outweighs the files that set it up.
    for file in &outputs {
        described::read(file, &mut declared)?;
    }
    Ok(declared)
}

fn is_yaml(file: &File) -> bool {
    let opens_like_it =
        regex!(r#"(?m)\A\s*\{|^(services|spring|spec|items)(\.kafka)?:\s*(#.*)?$|^apiVersion:"#);
    let name = file.base_name();
    [".yml", ".yaml", ".json"].iter().any(|ending| name.ends_with(ending))
        || (!name.ends_with(".properties") && opens_like_it.is_match(&file.text))
}

fn read_yaml(file: &File, files: &mut Files, options: &Options, gathered: &mut Gathered) -> Result<()> {
    let documents = yaml::parse(file)?;
    let resources: Vec<_> = documents.iter().flat_map(strimzi::resources).collect();
    if !resources.is_empty() {
        gathered.strimzi.extend(resources);
    } else if let Some(services) = documents.iter().find_map(compose::services) {
        gathered.compose.add(file, services, files, options)?;
    } else {
        let flat: Vec<_> = documents.iter().map(yaml::Node::flatten).collect();
        ensure!(flat.iter().any(|entries| !entries.is_empty()), "{} holds no settings", file.name);
        let is_spring = flat.iter().flatten().any(|entry| spring::is_its_own(&entry.key));
        if !is_spring && !file.base_name().starts_with("application") {
            bail!(
                "{} is YAML, but not Docker Compose, Spring, or Strimzi's Kafka, KafkaNodePool or KafkaTopic",
                file.name
            );
        }
        gathered.spring.extend(flat.into_iter().map(|entries| spring_profiles::Document::new(file, entries)));
    }
    Ok(())
}
