//! Terraform's modules: the resources that are Kafka's clusters and topics.

mod clusters;
mod folder;
mod functions;
mod source;
mod types;
mod values;

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use anyhow::{Result, ensure};
use hcl_edit::Span;
use hcl_edit::structure::Block;

use super::{Context, topics};
use crate::Options;
use crate::declared::Declared;
use crate::files::{File, Files};
use crate::tree::Node;
use clusters::{Configuration, MSK_FORMS};
use folder::{Folder, is_the_same};
use source::Source;
use values::{Module, Scope, elements, is_unknown, object, text};

const CONFIGURATION: &str = "aws_msk_configuration";
const AIVEN: &str = "aiven_kafka";
const MAX_CALLS: usize = 100_000;
const MAX_CALL_DEPTH: usize = 8;

/// A resource or a module, once for each of its `for_each` or `count`.
struct Instance {
    /// Its type, or the module's source.
    kind: String,
    address: String,
    body: Node,
    /// Where a module on this machine is.
    folder: Option<PathBuf>,
}

struct Reader<'a> {
    files: &'a mut Files,
    options: &'a Options,
    declared: &'a mut Declared,
    /// The addresses of the calls that lead to the current module.
    callers: Vec<String>,
    calls: usize,
    /// A module may be called once for each of many topics.
    folders: BTreeMap<PathBuf, Rc<Option<Folder>>>,
}

/// Returns why each file is left out, if none has a cluster or a topic.
pub fn read(given: &[File], Context { files, options, declared }: &mut Context) -> Result<Vec<String>> {
    let sources = given.iter().cloned().map(Source::parse).collect::<Result<Vec<_>>>()?;
    let called = Vec::from_iter(sources.iter().flat_map(Source::local_modules));
    let mut roots = BTreeMap::<PathBuf, Vec<Source>>::new();
    let (variables, code): (Vec<_>, Vec<_>) = sources.into_iter().partition(Source::holds_variables);
    for source in code.into_iter().filter(|it| !called.iter().any(|path| is_the_same(path, it.file.folder())))
    {
        roots.entry(source.file.folder().to_owned()).or_default().push(source);
    }
    // A file of variables in a folder without code applies to every folder.
    for source in variables {
        if let Some(own) = roots.get_mut(source.file.folder()) {
            own.push(source);
        } else if roots.is_empty() {
            roots.insert(source.file.folder().to_owned(), vec![source]);
        } else {
            roots.values_mut().for_each(|sources| sources.push(source.clone()));
        }
    }
    let mut reader =
        Reader { files, options, declared, callers: Vec::new(), calls: 0, folders: BTreeMap::new() };
    let mut has_any = false;
    for sources in roots.into_values() {
        let folder = Folder::around(sources, reader.files, reader.declared)?;
        has_any |= reader.read_module(&folder, None)?;
    }
    let reason = |file: &File| format!("{} has no resource that is a Kafka cluster or topic", file.name);
    Ok(if has_any { Vec::new() } else { given.iter().map(reason).collect() })
}

impl Reader<'_> {
    /// Returns whether it has a cluster or a topic.
    fn read_module(&mut self, folder: &Folder, call: Option<&Node>) -> Result<bool> {
        let (instances, mut configurations, given_count) = self.evaluate(folder, call)?;
        let mut has_any = given_count > 0;
        for instance in &instances {
            has_any |= match instance.folder.as_ref().filter(|path| path.is_dir()) {
                Some(path) => self.follow(instance, path)?,
                None => instance.read(&self.callers, &mut configurations, self.options, self.declared),
            };
        }
        let has_a_cluster = instances.iter().any(|instance| instance.msk_form().is_some());
        for loose in configurations[..given_count].iter().filter(|configuration| !configuration.is_attached) {
            if has_a_cluster {
                loose.report_unattached(self.declared)
            } else {
                loose.read_alone(self.options.zones, self.declared)
            }
        }
        Ok(has_any)
    }

    /// Its resources, and the folder's configurations for MSK, with how many of those are among the resources.
    fn evaluate(
        &mut self,
        folder: &Folder,
        call: Option<&Node>,
    ) -> Result<(Vec<Instance>, Vec<Configuration>, usize)> {
        folder.report_override_files(self.declared);
        let module = &Module {
            definitions: folder.definitions(call, self.options)?,
            types: folder
                .all()
                .flat_map(|source| source.types().map(move |(name, kind)| (name, (source, kind))))
                .collect(),
            files: RefCell::new(self.files),
            known: RefCell::default(),
            steps: Cell::new(0),
        };
        let scope = |source| Scope { module, source, bound: Vec::new(), nesting: 0 };
        let mut instances = Vec::new();
        for source in &folder.sources {
            for block in
                source.body.blocks().filter(|block| block.has_ident("resource") || block.has_ident("module"))
            {
                instances.extend(instances_of(block, &scope(source), self.declared)?);
            }
        }
        let mut configurations = configurations_among(&instances);
        let given_count = configurations.len();
        for source in &folder.beside {
            for block in source.body.get_blocks("resource").filter(|block| block.has_labels(&[CONFIGURATION]))
            {
                let unwatched = instances_of(block, &scope(source), &mut Declared::default())?;
                configurations.extend(configurations_among(&unwatched));
            }
        }
        folder.sources.iter().try_for_each(|source| watch_definitions(&scope(source), self.declared))?;
        Ok((instances, configurations, given_count))
    }

    fn follow(&mut self, call: &Instance, path: &Path) -> Result<bool> {
        self.calls += 1;
        ensure!(
            self.calls <= MAX_CALLS && self.callers.len() < MAX_CALL_DEPTH,
            "{}: modules are called more than {MAX_CALLS} times, or {MAX_CALL_DEPTH} deep",
            call.body.place
        );
        if !self.folders.contains_key(path) {
            self.folders.insert(path.to_owned(), Rc::new(Folder::called(path, self.files)?));
        }
        let Some(folder) = &*self.folders[path].clone() else { return Ok(false) };
        self.callers.push(call.address.clone());
        let has_any = self.read_module(folder, Some(&call.body));
        self.callers.pop();
        has_any
    }
}

/// A value that looks like a setting must have reached a cluster or a topic. One that a resource refers to was either
/// taken, or is watched where the resource has it.
fn watch_definitions(scope: &Scope, declared: &mut Declared) -> Result<()> {
    let unreferred = Vec::from_iter(
        scope.source.values().filter(|(name, _)| !scope.module.known.borrow().contains_key(name)),
    );
    for (name, expression) in unreferred {
        let value = scope.value(expression)?;
        let name = name.split_once('.').map_or("", |(_, name)| name);
        declared.unread.watch_tree(&object(&value.place, [(name, value.clone())])?);
    }
    Ok(())
}

fn instances_of(block: &Block, scope: &Scope, declared: &mut Declared) -> Result<Vec<Instance>> {
    let place = &scope.source.place(block.ident.span());
    let labels = Vec::from_iter(block.labels.iter().map(|label| label.as_str()));
    let attribute =
        |name| block.body.get_attribute(name).map(|attribute| scope.value(&attribute.value)).transpose();
    let source = attribute("source")?.filter(|_| block.has_ident("module"));
    let kind = source.as_ref().and_then(Node::text).or(labels.first().copied()).unwrap_or_default();

    let mut scopes = Vec::new();
    let (for_each, count) = (attribute("for_each")?, attribute("count")?);
    match (for_each, count.and_then(|count| count.text()?.parse::<u16>().ok())) {
        (Some(collection), _) if !is_unknown(&collection) => {
            for (key, value) in elements(&collection) {
                // Terraform takes no list here, so it is a set, whose keys are its values.
                let key = value.text().filter(|_| collection.pairs().is_empty()).map_or(key, str::to_owned);
                let each = object(place, [("key", text(&value.place, key)?), ("value", value)])?;
                scopes.push(scope.with("each", each));
            }
        }
        (None, Some(count)) => {
            for index in 0..count {
                scopes.push(scope.with("count", object(place, [("index", text(place, index)?)])?));
            }
        }
        // What depends on the element is then a placeholder.
        _ => scopes.push(scope.clone()),
    }
    let mut body = block.body.clone();
    body.remove_attribute("for_each");
    let instance = |scope: &Scope| {
        let (address, body) = (labels.join("."), scope.body(&body, place)?);
        declared.unread.watch_tree(&object(place, [(&address, body.clone())])?);
        Ok(Instance { kind: kind.to_owned(), address, body, folder: scope.source.local_module(block) })
    };
    scopes.iter().map(instance).collect()
}

fn configurations_among(instances: &[Instance]) -> Vec<Configuration> {
    let instances = instances.iter().filter(|instance| instance.kind == CONFIGURATION);
    instances
        .map(|found| Configuration {
            name: found.address.clone(),
            body: found.body.clone(),
            is_attached: false,
        })
        .collect()
}

impl Instance {
    fn msk_form(&self) -> Option<&'static clusters::MskForm> {
        MSK_FORMS
            .iter()
            .find(|form| self.kind == form.name || (form.name.contains('/') && self.kind.contains(form.name)))
    }

    /// Returns whether it is a cluster or a topic.
    fn read(
        &self,
        callers: &[String],
        configurations: &mut [Configuration],
        options: &Options,
        declared: &mut Declared,
    ) -> bool {
        let address = [callers, std::slice::from_ref(&self.address)].concat().join(".");
        let name = format!("{address} at {}", self.body.place);
        let is_unread =
            regex!(r"(?i)(kafka|msk|redpanda)(_serverless)?_(cluster|topics?)$|[/.].*(kafka|msk|topic)");
        let is_unrelated = regex!("^confluent_kafka_cluster$|connect|acl|user|sns|pubsub|iam|security");
        if let Some((_, form)) = topics::TERRAFORM.iter().find(|(kind, _)| *kind == self.kind) {
            topics::declare_separately(
                form.name(&self.body),
                &address,
                form.entries(&self.body, declared),
                declared,
            );
        } else if let Some(form) = self.msk_form() {
            form.read(&name, &self.body, configurations, options.zones, declared);
        } else if self.kind == AIVEN {
            clusters::read_aiven(&name, &self.body, declared);
        } else if is_unread.is_match(&self.kind) && !is_unrelated.is_match(&self.kind) {
            let what = format!("{} sets up Kafka in a way that is not read", self.address);
            declared.unread.add_for_topics(&self.body.place, what);
        } else {
            return false;
        }
        true
    }
}
