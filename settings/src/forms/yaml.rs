//! YAML as a tree that keeps each value's line, with anchors and merge keys resolved.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use anyhow::{Context, Result, anyhow, ensure};
use libyaml_safer::{EventData, Parser, ScalarStyle};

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

    /// Empty if the key is missing.
    pub fn items_of(&self, key: &str) -> &[Self] {
        self.get(key).map_or(&[], Self::items)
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

    /// Each laid over the one before, mapping by mapping.
    pub fn merged<'a>(nodes: impl Iterator<Item = &'a Self>) -> Option<Self> {
        nodes.cloned().reduce(|base, patch| {
            if base.pairs().is_empty() || patch.pairs().is_empty() {
                return patch;
            }
            let keys: BTreeSet<_> = base.pairs().iter().chain(patch.pairs()).map(|(key, _)| key).collect();
            let pair = |key: &String| {
                Some((key.clone(), Self::merged(base.get(key).into_iter().chain(patch.get(key)))?))
            };
            Self {
                content: Rc::new(Content::Map(keys.into_iter().filter_map(pair).collect())),
                ..patch.clone()
            }
        })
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
    anchor: Option<String>,
    children: Vec<Node>,
}

/// The parser is libyaml's, as Compose's and kubectl's are: people's files rely on what it forgives.
pub fn parse(file: &File) -> Result<Vec<Node>> {
    // Maven fills in such a value before Spring reads it. Unquoted, it is not YAML.
    let text = regex!(r"(?m)([:-][ \t]+)(@[\w.-]+@)[^\n']*$").replace_all(&file.text, "$1'$2'") + "\n";
    // libyaml-safer 0.3 panics at a comma right after a tag, as in `[!dev, !test]`.
    let text = regex!(r"!\S*").replace_all(&text, |tag: &regex_lite::Captures| tag[0].replace(',', " ,"));
    let (mut documents, mut open, mut anchors) =
        (Vec::new(), Vec::<Open>::new(), BTreeMap::<String, Node>::new());
    let mut parser = Parser::new();
    parser.set_input(text.as_bytes());
    for event in parser {
        let event = event.map_err(|error| {
            let place = file.place(error.problem_mark().map_or(0, |mark| mark.line as usize) + 1);
            anyhow!("{place}: this is not valid YAML: {}", error.problem())
        })?;
        let place = file.place(event.start_mark.line as usize + 1);
        let ends_a_list = event.data == EventData::SequenceEnd;
        let (node, anchor) = match event.data {
            EventData::Scalar { value: text, style, anchor, .. } => {
                let is_null =
                    style == ScalarStyle::Plain && matches!(&*text, "" | "~" | "null" | "Null" | "NULL");
                (Node::new(place, if is_null { Content::Null } else { Content::Text(text) }, &[])?, anchor)
            }
            EventData::Alias { anchor } => {
                let node = anchors
                    .get(&anchor)
                    .with_context(|| format!("{place}: this alias has no anchor before it"))?;
                (node.clone(), None)
            }
            EventData::SequenceStart { anchor, .. } | EventData::MappingStart { anchor, .. } => {
                ensure!(open.len() < MAX_DEPTH, "{place}: this nests deeper than the limit of {MAX_DEPTH}");
                open.push(Open { place, anchor, children: Vec::new() });
                continue;
            }
            EventData::SequenceEnd | EventData::MappingEnd => {
                let Open { place, anchor, children } =
                    open.pop().context("the YAML ends what it never began")?;
                // Measured before merging, which copies.
                let measured = Node::new(place, Content::Null, &children)?;
                let content = if ends_a_list { Content::List(children) } else { mapping(&children) };
                (Node { content: Rc::new(content), ..measured }, anchor)
            }
            _ => continue,
        };
        if let Some(anchor) = anchor {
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
        // Spring's `[key]` is a list to YAML, unless it is quoted.
        let name = match (key.text(), key.items().first().and_then(Node::text)) {
            (None, Some(inner)) => format!("[{inner}]"),
            (text, _) => text.unwrap_or_default().to_owned(),
        };
        match &*name {
            "<<" => merged.extend(value.items().iter().rev().chain([value]).flat_map(Node::pairs).cloned()),
            _ => own.push((name, Node { place: key.place.clone(), ..value.clone() })),
        }
    }
    merged.retain(|(name, _)| own.iter().all(|(own, _)| own != name));
    merged.extend(own);
    Content::Map(merged)
}
