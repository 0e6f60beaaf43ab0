//! A structured file, such as YAML or Terraform, as a tree that keeps each value's line.

use std::collections::BTreeSet;
use std::rc::Rc;

use anyhow::{Result, ensure};

use crate::entry::{Entry, Place, UsedMark};
use crate::files::File;

const MAX_DEPTH: usize = 64;
/// Aliases can make a short file stand for billions of values.
const MAX_VALUES: usize = 1_000_000;

#[derive(Clone)]
pub struct Node {
    /// The line of its key, if it has one.
    pub place: Place,
    /// Setting it also covers the node's children.
    pub used: UsedMark,
    content: Rc<Content>,
    /// How many values it stands for, and how deeply they nest.
    size: usize,
    depth: usize,
}

pub enum Content {
    Null,
    /// A literal block also has the place of its first line.
    Text(String, Option<Place>),
    List(Vec<Node>),
    Map(Vec<(String, Node)>),
}

/// What a patch does to a list.
#[derive(Clone, Copy, PartialEq)]
pub enum Lists {
    Replaced,
    MergedByName,
}

pub fn check_depth(depth: usize, place: &Place) -> Result<()> {
    ensure!(depth <= MAX_DEPTH, "{place}: this nests deeper than the limit of {MAX_DEPTH}");
    Ok(())
}

impl Node {
    pub fn new(place: &Place, content: Content) -> Result<Self> {
        let (used, content) = (UsedMark::default(), Rc::new(content));
        let mut node = Self { place: place.clone(), used, content, size: 1, depth: 1 };
        let items = if node.text().is_some() { &[] } else { node.items() };
        let children = || items.iter().chain(node.pairs().iter().map(|(_, child)| child));
        let size = 1 + children().map(|child| child.size).sum::<usize>();
        let depth = 1 + children().map(|child| child.depth).max().unwrap_or(0);

        ensure!(size <= MAX_VALUES, "{place}: this stands for more than the limit of {MAX_VALUES} values");
        check_depth(depth, place)?;
        (node.size, node.depth) = (size, depth);
        Ok(node)
    }

    /// The same value as written somewhere else.
    pub fn moved_to(&self, place: &Place) -> Self {
        Self { place: place.clone(), used: UsedMark::default(), ..self.clone() }
    }

    pub fn content(&self) -> &Content {
        &self.content
    }

    pub fn get(&self, key: &str) -> Option<&Self> {
        self.pairs().iter().rfind(|(name, _)| name == key).map(|(_, node)| node)
    }

    /// `path` is keys with slashes between them. A null value counts as missing.
    pub fn find(&self, path: &str) -> Option<&Self> {
        path.split('/').try_fold(self, |node, key| node.get(key)).filter(|node| !node.is_null())
    }

    pub fn text_at(&self, path: &str) -> Option<&str> {
        self.find(path)?.text()
    }

    pub fn entry_at(&self, path: &str, key: &str) -> Option<Entry> {
        self.find(path)?.entry(key)
    }

    /// None if the value is missing or is no number.
    pub fn count_at(&self, path: &str) -> Option<u32> {
        self.text_at(path)?.parse::<u16>().ok().map(u32::from)
    }

    pub fn flag_at(&self, path: &str) -> Option<bool> {
        self.text_at(path)?.to_lowercase().parse().ok()
    }

    pub fn text(&self) -> Option<&str> {
        if let Content::Text(text, _) = &*self.content { Some(text) } else { None }
    }

    pub fn is_null(&self) -> bool {
        matches!(*self.content, Content::Null)
    }

    /// YAML reads an unquoted `{{ template }}` as a mapping whose key is a mapping.
    pub fn is_template(&self) -> bool {
        matches!(self.pairs(), [(key, _)] if key.is_empty())
    }

    /// Later ones override earlier ones of the same key.
    pub fn pairs(&self) -> &[(String, Self)] {
        if let Content::Map(pairs) = &*self.content { pairs } else { &[] }
    }

    /// A single text counts as a list of one.
    pub fn items(&self) -> &[Self] {
        match &*self.content {
            Content::List(items) => items,
            Content::Text(..) => std::slice::from_ref(self),
            _ => &[],
        }
    }

    /// Empty if the path is missing.
    pub fn items_of(&self, path: &str) -> &[Self] {
        self.find(path).map_or(&[], Self::items)
    }

    pub fn pairs_of(&self, path: &str) -> &[(String, Self)] {
        self.find(path).map_or(&[], Self::pairs)
    }

    /// None if it has no value. A list is joined with commas.
    pub fn entry(&self, key: &str) -> Option<Entry> {
        let value = match &*self.content {
            Content::Null => return None,
            Content::Map(_) => "{{…}}".to_owned(),
            _ => Vec::from_iter(self.items().iter().filter_map(Self::text)).join(","),
        };
        Some(Entry { used: self.used.clone(), ..Entry::new(key, &value, self.place.clone()) })
    }

    /// Every value, under its keys joined with dots.
    pub fn flatten(&self) -> Vec<Entry> {
        let under = |(key, node): &(String, Self)| {
            if node.pairs().is_empty() || node.is_template() {
                return Vec::from_iter(node.entry(key));
            }
            node.flatten().iter().map(|entry| entry.renamed(&format!("{key}.{}", entry.key))).collect()
        };
        self.pairs().iter().flat_map(under).collect()
    }

    pub fn place_of_line(&self, line: usize) -> Place {
        match &*self.content {
            Content::Text(_, Some(start)) => Place { line: start.line + line - 1, ..start.clone() },
            _ => self.place.clone(),
        }
    }

    /// Its text as a file of that name. The node is marked as used, so the caller must report what it does not read.
    pub fn as_file(&self, name: &str) -> Option<File> {
        let Content::Text(text, start) = &*self.content else { return None };
        self.used.set();
        Some(File::within(start.as_ref().unwrap_or(&self.place), start.is_some(), name, text))
    }

    /// A deep merge, in which later nodes override earlier ones.
    pub fn merged<'a>(nodes: impl Iterator<Item = &'a Self>, lists: Lists) -> Option<Self> {
        nodes.cloned().reduce(|base, patch| {
            let both = |key: &str, pick: for<'n> fn(&'n Self, &str) -> Option<&'n Self>| {
                Self::merged(pick(&base, key).into_iter().chain(pick(&patch, key)), lists)
            };
            let content = if let (Lists::MergedByName, Some(old), Some(new)) =
                (lists, base.names(), patch.names())
            {
                let names = old.iter().chain(new.iter().filter(|name| !old.contains(name)));
                Content::List(names.filter_map(|name| both(name, Self::named)).collect())
            } else if base.pairs().is_empty() || patch.pairs().is_empty() || patch.is_a_variable() {
                base.used.set();
                return patch;
            } else {
                let keys = BTreeSet::from_iter(base.pairs().iter().chain(patch.pairs()).map(|(key, _)| key));
                Content::Map(
                    keys.into_iter().filter_map(|key| Some((key.clone(), both(key, Self::get)?))).collect(),
                )
            };
            Self { content: Rc::new(content), ..patch.clone() }
        })
    }

    /// As in a container's `env`.
    pub fn is_a_variable(&self) -> bool {
        self.text_at("name").is_some() && self.get("value").or(self.get("valueFrom")).is_some()
    }

    /// The `name` of each item of a list, if each has one.
    fn names(&self) -> Option<Vec<&str>> {
        let Content::List(items) = &*self.content else { return None };
        items.iter().map(|item| item.text_at("name")).collect()
    }

    fn named(&self, name: &str) -> Option<&Self> {
        self.items().iter().find(|item| item.text_at("name") == Some(name))
    }
}
