//! Refuses files with something that looks like a durability setting and that no reader has used.

use std::collections::BTreeSet;

use anyhow::{Result, bail};

use crate::entry::{Entry, Place};
use crate::setting_kind::SettingKind;
use crate::tree::Node;

const MAX_LISTED: usize = 10;
/// Keys that hold prose, or that Kubernetes fills in itself.
const NEVER_SETTINGS: &[&str] = &["annotations", "description", "managedFields", "status"];

#[derive(Default)]
pub struct Unread {
    trees: Vec<Node>,
    entries: Vec<Entry>,
    suspects: Vec<Suspect>,
    /// Given by `--set`, `--from` or the output of Kafka's tools, which override the files.
    overridden: BTreeSet<SettingKind>,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Suspect {
    place: Place,
    what: String,
    kinds: Vec<SettingKind>,
}

impl Unread {
    /// [`Self::check`] will look at every value in the tree that is not marked as used by then.
    pub fn watch_tree(&mut self, tree: &Node) {
        self.trees.push(tree.clone());
    }

    pub fn watch_entries(&mut self, entries: &[Entry]) {
        self.entries.extend_from_slice(entries);
    }

    /// For text that no reader understands.
    pub fn scan_text(&mut self, text: &str, place_of_line: impl Fn(usize) -> Place) {
        let assignment = regex!(
            r#"(?i)(?:--?([\w.-]+)[ =]+|([\w.-]+)\\?["'\]]*\s*(?:=>|[=:,(>])\s*)\\?["']?(?:-?\d|true|false|all\b|[$\{@])"#
        );

        for (index, line) in text.lines().enumerate().filter(|(_, line)| !line.trim_start().starts_with('#'))
        {
            // In `retries=${ACKS:1}`, the variable's name is not a setting.
            let line = regex!(r"\$\{[^}]*\}").replace_all(line, "$$");
            for found in assignment.captures_iter(&line) {
                let name = found.get(1).or(found.get(2)).map_or("", |name| name.as_str());
                self.look_at(name, name, place_of_line(index + 1));
            }
        }
    }

    /// Reports something that is recognised but not read. `what` is the message.
    pub fn add(&mut self, place: &Place, what: impl ToString, kinds: &[SettingKind]) {
        self.suspects.push(Suspect { place: place.clone(), what: what.to_string(), kinds: kinds.to_vec() });
    }

    /// Like [`Self::add`], for something that could set any of a topic's settings.
    pub fn add_for_topics(&mut self, place: &Place, what: impl ToString) {
        self.add(place, what, SettingKind::OF_TOPICS);
    }

    /// The cluster has told a topic's settings.
    pub fn mark_topics_overridden(&mut self) {
        self.overridden.extend(SettingKind::OF_TOPICS.iter().chain(&[SettingKind::Flushing]));
    }

    pub fn mark_overridden(&mut self, kinds: impl IntoIterator<Item = SettingKind>) {
        self.overridden.extend(kinds);
    }

    /// Fails if an unread setting was not given in another way. Returns a warning for each one that was.
    pub fn check(mut self) -> Result<Vec<(Place, String)>> {
        for tree in std::mem::take(&mut self.trees) {
            self.walk(&tree, &mut String::new(), "");
        }
        for entry in std::mem::take(&mut self.entries).iter().filter(|entry| !entry.used.is_set()) {
            if !self.look_at(&entry.key, &entry.key, entry.place.clone()) {
                self.scan_text(&entry.value, |_| entry.place.clone());
            }
        }
        let is_unresolved =
            |suspect: &Suspect| suspect.kinds.iter().any(|kind| !self.overridden.contains(kind));
        let (unresolved, overridden): (Vec<_>, Vec<_>) =
            BTreeSet::from_iter(self.suspects).into_iter().partition(is_unresolved);
        if unresolved.is_empty() {
            let warning = |suspect: Suspect| {
                (suspect.place, format!("{}; the value that you gave is used", suspect.what))
            };
            return Ok(overridden.into_iter().map(warning).collect());
        }
        let mut lines: Vec<_> = unresolved
            .iter()
            .take(MAX_LISTED)
            .map(|suspect| format!("{}: {}", suspect.place, suspect.what))
            .collect();
        lines.extend(
            unresolved.get(MAX_LISTED).map(|_| format!("and {} more", unresolved.len() - MAX_LISTED)),
        );
        let kinds = BTreeSet::from_iter(unresolved.iter().flat_map(|suspect| suspect.kinds.iter().copied()));
        let flags = kinds.difference(&self.overridden).map(|kind| format!("--set {}", kind.example()));
        bail!(
            "{}\nAssuming a default here could be wrong. Give the real value with {}. {OTHER_WAYS}",
            lines.join("\n"),
            Vec::from_iter(flags).join(" ")
        )
    }

    /// `path` is the keys above the node, and `key` is the last of them.
    fn walk(&mut self, node: &Node, path: &mut String, key: &str) {
        if node.used.is_set() {
            return;
        }
        if node.text().is_some() || node.is_template() {
            if !self.look_at(path, key, node.place.clone()) {
                self.scan_text(node.text().unwrap_or_default(), |line| node.place_of_line(line));
            }
            return;
        }
        if let Some(name) = node.text_at("name").filter(|_| node.is_a_variable()) {
            self.look_at(name, name, node.place.clone());
        }
        let pairs = node.pairs().iter().map(|(key, child)| (key.as_str(), child));
        let children = pairs.chain(node.items().iter().map(|item| ("", item)));
        for (inner, child) in children.filter(|(inner, _)| !NEVER_SETTINGS.contains(inner)) {
            let length = path.len();
            path.extend([".", inner]);
            self.walk(child, path, if inner.is_empty() { key } else { inner });
            path.truncate(length);
        }
    }

    fn look_at(&mut self, path: &str, key: &str, place: Place) -> bool {
        let Some(kind) = SettingKind::of(path) else { return false };
        let shown = shown(key);
        self.add(&place, format!("{shown} looks like {}, and is not read", kind.in_words()), &[kind]);
        true
    }
}

/// A key that does not look like a name may be part of a secret, so it is not printed.
pub fn shown(key: &str) -> &str {
    if regex!(r"^[\w.%>:-]{1,100}$").is_match(key) { key } else { "this" }
}

/// How to give a topic's settings other than by `--set`.
pub const OTHER_WAYS: &str = "A topic's settings can also come from a file with the pasted output of \
                              kafka-topics --describe, or from the cluster with --from.";
