//! YAML as a tree that keeps each value's line, with anchors and merge keys resolved.

use std::collections::BTreeMap;
use std::rc::Rc;

use anyhow::{Context, Result, anyhow, ensure};
use saphyr_parser::{Event, Parser, ScalarStyle};

use crate::declared::{Entry, Place};
use crate::files::File;

const MAX_DEPTH: usize = 64;
/// Aliases can make a short file stand for billions of values.
const MAX_VALUES: usize = 1_000_000;

#[derive(Clone)]
pub struct Node {
    /// Of its key, if it has one.
    pub place: Place,
    content: Rc<Content>,
    /// How many values it stands for, and how deeply they nest.
    size: usize,
    depth: usize,
}

enum Content {
    Null,
    Text(String),
    List(Vec<Node>),
    Map(Vec<(String, Node)>),
}

impl Node {
    pub fn get(&self, key: &str) -> Option<&Self> {
        self.pairs().iter().rfind(|(name, _)| name == key).map(|(_, node)| node)
    }

    pub fn at(&self, path: &[&str]) -> Option<&Self> {
        path.iter().try_fold(self, |node, key| node.get(key))
    }

    pub fn text_at(&self, path: &[&str]) -> Option<&str> {
        self.at(path)?.text()
    }

    pub fn text(&self) -> Option<&str> {
        if let Content::Text(text) = &*self.content { Some(text) } else { None }
    }

    /// Later ones override earlier ones of the same key.
    pub fn pairs(&self) -> &[(String, Self)] {
        if let Content::Map(pairs) = &*self.content { pairs } else { &[] }
    }

    /// A single text counts as a list of one.
    pub fn items(&self) -> &[Self] {
        match &*self.content {
            Content::List(items) => items,
            Content::Text(_) => std::slice::from_ref(self),
            _ => &[],
        }
    }

    /// None if it has no value. A list is joined with commas.
    pub fn entry(&self, key: &str) -> Option<Entry> {
        let value = match &*self.content {
            Content::Null => return None,
            Content::Map(_) => "{{…}}".to_owned(),
            _ => Vec::from_iter(self.items().iter().filter_map(Self::text)).join(","),
        };
        Some(Entry::new(key, &value, self.place.clone()))
    }

    /// Every value, under its keys joined with dots.
    pub fn flatten(&self) -> Vec<Entry> {
        let under = |(key, node): &(String, Self)| match node.pairs() {
            // YAML reads an unquoted {{ template }} as a mapping whose key is a mapping.
            [] => Vec::from_iter(node.entry(key)),
            [(inner, _)] if inner.is_empty() => Vec::from_iter(node.entry(key)),
            _ => node.flatten().iter().map(|entry| entry.renamed(&format!("{key}.{}", entry.key))).collect(),
        };
        self.pairs().iter().flat_map(under).collect()
    }

    fn new(place: Place, content: Content, children: &[Self]) -> Result<Self> {
        let size = 1 + children.iter().map(|child| child.size).sum::<usize>();
        let depth = 1 + children.iter().map(|child| child.depth).max().unwrap_or(0);
        ensure!(size <= MAX_VALUES, "{place}: this stands for more than the limit of {MAX_VALUES} values");
        ensure!(depth <= MAX_DEPTH, "{place}: this nests deeper than the limit of {MAX_DEPTH}");
        Ok(Self { place, content: Rc::new(content), size, depth })
    }
}

/// A list or mapping that has begun.
struct Open {
    place: Place,
    anchor: usize,
    children: Vec<Node>,
}

pub fn parse(file: &File) -> Result<Vec<Node>> {
    // Maven fills in such a value before Spring reads it. Unquoted, it is not YAML.
    let text = regex!(r"(?m)(:[ \t]+)(@[\w.-]+@)[ \t]*$").replace_all(&file.text, "$1'$2'");
    let (mut documents, mut open, mut anchors) =
        (Vec::new(), Vec::<Open>::new(), BTreeMap::<usize, Node>::new());
    for event in Parser::new_from_str(&text) {
        let (event, span) = event.map_err(|error| {
            anyhow!("{}: this is not valid YAML: {}", file.place(error.marker().line()), error.info())
        })?;
        let place = file.place(span.start.line());
        let (node, anchor) = match event {
            Event::Scalar(text, style, anchor, _) => {
                let is_null =
                    style == ScalarStyle::Plain && matches!(&*text, "" | "~" | "null" | "Null" | "NULL");
                (
                    Node::new(place, if is_null { Content::Null } else { Content::Text(text.into()) }, &[])?,
                    anchor,
                )
            }
            Event::Alias(anchor) => {
                let node = anchors
                    .get(&anchor)
                    .with_context(|| format!("{place}: an alias lies inside its anchor"))?;
                (node.clone(), 0)
            }
            Event::SequenceStart(anchor, _) | Event::MappingStart(anchor, _) => {
                ensure!(open.len() < MAX_DEPTH, "{place}: this nests deeper than the limit of {MAX_DEPTH}");
                open.push(Open { place, anchor, children: Vec::new() });
                continue;
            }
            Event::SequenceEnd | Event::MappingEnd => {
                let Open { place, anchor, children } =
                    open.pop().context("the YAML ends what it never began")?;
                // Measured before merging, which copies.
                let measured = Node::new(place, Content::Null, &children)?;
                let content =
                    if event == Event::SequenceEnd { Content::List(children) } else { mapping(&children) };
                (Node { content: Rc::new(content), ..measured }, anchor)
            }
            _ => continue,
        };
        if anchor != 0 {
            anchors.insert(anchor, node.clone());
        }
        open.last_mut().map_or(&mut documents, |parent| &mut parent.children).push(node);
    }
    Ok(documents)
}

/// What `<<` merges in goes first, so that the mapping's own keys win, and an earlier source over a later one.
fn mapping(keys_and_values: &[Node]) -> Content {
    let (mut merged, mut own) = (Vec::new(), Vec::new());
    for [key, value] in keys_and_values.as_chunks().0 {
        match key.text().unwrap_or_default() {
            "<<" => merged.extend(value.items().iter().rev().chain([value]).flat_map(Node::pairs).cloned()),
            name => own.push((name.to_owned(), Node { place: key.place.clone(), ..value.clone() })),
        }
    }
    merged.retain(|(name, _)| own.iter().all(|(own, _)| own != name));
    merged.extend(own);
    Content::Map(merged)
}
