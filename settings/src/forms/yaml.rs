//! YAML and JSON, with anchors and merge keys resolved.
//!
//! The tree is built from the parser's events, because an alias must share its anchor's `used` marks and must not
//! copy its values. libyaml's own tree refuses an anchor that is defined twice, which YAML allows.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result, anyhow, ensure};
use libyaml_safer::{EventData, Parser, ScalarStyle};

use crate::entry::Place;
use crate::files::File;
use crate::tree::{Content, MAX_DEPTH, Node};

/// A list or mapping whose end has not been reached.
struct Open {
    place: Place,
    anchor: Option<String>,
    children: Vec<Node>,
}

/// The parser is libyaml's, as Compose's and kubectl's are: people's files rely on its leniency.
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
            let is_template = regex!(r"\{\{|\{%").is_match(&file.text);
            let hint = if is_template { "; if it is a template, give what it renders to" } else { "" };
            anyhow!("{place}: this is not valid YAML: {}{hint}", error.problem())
        })?;
        let place = file.place(event.start_mark.line as usize + 1);
        let ends_a_list = event.data == EventData::SequenceEnd;
        let (node, anchor) = match event.data {
            EventData::Scalar { value: text, style, anchor, .. } => {
                let is_null =
                    style == ScalarStyle::Plain && matches!(&*text, "" | "~" | "null" | "Null" | "NULL");
                let start =
                    (style == ScalarStyle::Literal).then(|| file.place(event.start_mark.line as usize + 2));
                (Node::new(place, if is_null { Content::Null } else { Content::Text(text, start) })?, anchor)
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
                    open.pop().context("the YAML closes a list or mapping that is not open")?;
                // The limits are checked before merging, which copies.
                let list = Node::new(place.clone(), Content::List(children))?;
                (if ends_a_list { list } else { Node::new(place, mapping(list.items()))? }, anchor)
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
            _ => own.push((name, value.moved_to(&key.place))),
        }
    }
    let names = BTreeSet::from_iter(own.iter().map(|(name, _)| name));
    merged.retain(|(name, _)| !names.contains(name));
    merged.extend(own);
    Content::Map(merged)
}
