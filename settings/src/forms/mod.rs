//! Hands each file to the reader of its form.

mod commands;
mod compose;
mod container;
mod deployment;
mod described;
mod frameworks;
mod helm;
mod kubernetes;
pub mod live;
mod mounts;
mod plain;
pub mod properties;
mod syntax;
mod terraform;
mod topic_tools;
mod topics;
mod yaml;

use std::path::PathBuf;

use anyhow::{Result, bail};

use crate::Options;
use crate::declared::Declared;
use crate::entry::Place;
use crate::files::{File, Files};
use crate::tree::Node;
use crate::unread::OTHER_WAYS;
use syntax::Syntax;

/// What the readers of all forms share.
pub struct Context<'a> {
    pub files: Files,
    pub options: &'a Options,
    pub declared: Declared,
}

/// Forms in which one file can refer to another are gathered first, and read together.
#[derive(Default)]
struct PendingFiles {
    compose: compose::Project,
    kubernetes: Vec<Node>,
    helm: Vec<Node>,
    terraform: Vec<File>,
    topic_tools: topic_tools::Definitions,
    frameworks: frameworks::Frameworks,
    outputs: Vec<File>,
    topic_files: Vec<plain::TopicFile>,
    variable_files: Vec<File>,
    /// A warning for each file of a known form that has no Kafka setting.
    left_out: Vec<String>,
    /// Files of no known form. Each is refused, unless what it seems to set is given in another way.
    unknown: Vec<Place>,
}

pub fn read_all<'a>(paths: &[PathBuf], options: &'a Options) -> Result<Context<'a>> {
    let files = Files { given: paths.to_vec(), inputs: Vec::new() };
    let mut context = Context { files, options, declared: Declared::default() };
    let mut pending = PendingFiles::default();
    for path in paths {
        pending.add(context.files.read(path)?, &mut context)?;
    }
    let (left_out, unknown) = pending.declare(&mut context)?;
    let declared = &mut context.declared;
    crate::overrides::read(&options.set, declared)?;
    let given_otherwise = std::mem::take(&mut declared.unread).check()?;
    if let Some(file) =
        unknown.iter().find(|file| given_otherwise.iter().all(|(place, _)| place.file != file.file))
    {
        bail!(
            "{} holds no Kafka setting in any form that verify reads. Leave it out, and give what it sets with \
             --set KEY=VALUE. {OTHER_WAYS}",
            file.file
        );
    }
    if left_out.len() >= paths.len() && options.live.is_none() && options.set.is_empty() {
        bail!("{}", left_out.join("; "));
    }
    declared.warnings.extend(left_out);
    given_otherwise.iter().for_each(|(place, warning)| declared.warn(place, warning));
    Ok(context)
}

impl PendingFiles {
    fn add(&mut self, file: File, context: &mut Context) -> Result<()> {
        match Syntax::of(&file) {
            _ if file.is_blank() && !plain::is_named_for_its_role(&file) => {
                self.left_out.push(format!("{} holds no Kafka setting", file.name));
            }
            Syntax::Variables => self.variable_files.push(file),
            Syntax::ToolOutput => self.outputs.push(file),
            Syntax::Terraform => self.terraform.push(file),
            Syntax::Yaml => self.add_yaml(&file, context)?,
            Syntax::Properties => self.add_properties(&file, &mut context.declared),
            Syntax::Other => self.add_unknown(&file, &mut context.declared),
        }
        Ok(())
    }

    fn add_unknown(&mut self, file: &File, declared: &mut Declared) {
        declared.unread.scan_text(&file.text, |line| file.place(line));
        self.unknown.push(file.place(1));
    }

    fn add_properties(&mut self, file: &File, declared: &mut Declared) {
        let documents = properties::documents(file);
        let entries = documents.concat();
        let is_plain = plain::is_kafka_properties(file, &entries);
        if frameworks::has_framework_keys(&entries)
            || (frameworks::is_named_for_an_application(file) && !is_plain)
        {
            self.frameworks.add_application(file, documents);
        } else if self.frameworks.add_properties(&file.name, &entries) {
        } else if is_plain {
            self.topic_files.extend(plain::read(file, entries.clone(), declared));
        } else {
            self.unknown.push(file.place(1));
        }
        properties::report_templates(&entries, declared);
        declared.unread.watch_entries(&entries);
    }

    fn add_yaml(&mut self, file: &File, context: &mut Context) -> Result<()> {
        let documents = yaml::parse(file)?;
        documents.iter().for_each(|document| context.declared.unread.watch_tree(document));
        let is_a_resource = |document: &Node| document.get("apiVersion").is_some();
        if documents.iter().any(is_a_resource) {
            let resources = Vec::from_iter(documents.iter().flat_map(kubernetes::resources));
            if !resources.iter().any(kubernetes::may_concern_kafka) {
                self.left_out.push(format!("{} holds no resource that sets up Kafka", file.name));
            }
            self.kubernetes.extend(resources);
            return Ok(());
        }
        let flat: Vec<_> = documents.iter().map(Node::flatten).collect();
        if flat.iter().any(|entries| frameworks::has_framework_keys(entries))
            || frameworks::is_named_for_an_application(file)
        {
            self.frameworks.add_application(file, flat);
        } else if let Some(values) = documents.iter().find_map(helm::bitnami_values) {
            self.helm.push(values.clone());
        } else if let Some(document) = documents.iter().find(|document| compose::is_compose_file(document)) {
            self.compose.given.push(file.clone());
            self.compose.add(file, document, context)?;
        } else if !self.topic_tools.add(&documents) && !self.add_connector(file, &documents) {
            self.unknown.push(file.place(1));
        }
        Ok(())
    }

    /// A connector in the JSON form of Connect's REST API.
    fn add_connector(&mut self, file: &File, documents: &[Node]) -> bool {
        let [document] = documents else { return false };
        let config = document.get("config").unwrap_or(document);
        let is_one = config.get("connector.class").is_some();
        if is_one {
            self.frameworks
                .connect
                .add_connector(document.text_at("name").unwrap_or(&file.name), &config.flatten());
        }
        is_one
    }

    /// Returns the files that are left out, and those of no known form.
    fn declare(mut self, context: &mut Context) -> Result<(Vec<String>, Vec<Place>)> {
        let resources = std::mem::take(&mut self.kubernetes);
        for file in
            kubernetes::read(&resources, &mut self.frameworks, context.options, &mut context.declared)?
        {
            // A ConfigMap can hold any file, so one without Kafka settings is not an error.
            let (left_out, unknown) = (self.left_out.len(), self.unknown.len());
            if self.add(file.clone(), context).is_err() {
                self.add_unknown(&file, &mut context.declared);
            }
            self.left_out.truncate(left_out);
            self.unknown.truncate(unknown);
        }
        let declared = &mut context.declared;
        plain::declare_topics(self.topic_files, declared);
        for file in self.variable_files.iter().filter(|file| !self.compose.has_read(&file.path)) {
            declared.unread.scan_text(&file.text, |line| file.place(line));
            self.left_out.push(format!("{} is read only through a Compose file that uses it", file.name));
        }
        self.left_out.extend(self.compose.declare(&mut self.frameworks, declared));
        helm::read(&self.helm, declared);
        self.left_out.extend(terraform::read(&self.terraform, context)?);
        let Context { options, declared, .. } = context;
        self.topic_tools.declare(declared);
        self.frameworks.declare(options, declared)?;
        declared.mark_as_used();
        described::read(&self.outputs, declared)?;
        if let Some(topic) = &options.live {
            live::read(topic, declared);
            declared.unread.mark_topics_overridden();
        }
        Ok((self.left_out, self.unknown))
    }
}
