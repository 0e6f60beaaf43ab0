//! YAML and JSON, with anchors and merge keys resolved.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Result, anyhow};
use libyaml_safer::{Document, Mark, NodeData, Parser, ScalarStyle, Scanner, TokenData};

use crate::entry::Place;
use crate::files::File;
use crate::tree::{Content, Node, check_depth};

/// The loader is libyaml's, as Compose's and kubectl's parser is: people's files rely on its leniency.
pub fn parse(file: &File) -> Result<Vec<Node>> {
    let (text, mut parser, mut documents) = (loadable_text(file)?, Parser::new(), Vec::new());
    parser.set_input(text.as_bytes());
    loop {
        let document = Document::load(&mut parser).map_err(|error| syntax_error(file, &error))?;
        if document.nodes.is_empty() {
            return Ok(documents);
        }
        documents.push(convert(file, &document, 1, 0, &mut vec![None; document.nodes.len()])?);
    }
}

fn syntax_error(file: &File, error: &libyaml_safer::Error) -> anyhow::Error {
    let mark = error.problem_mark().unwrap_or_default();
    let hint = match file.text.lines().nth(mark.line as usize).unwrap_or_default() {
        line if line.starts_with("```") => "; remove the Markdown fence around it",
        line if line.trim_start_matches(' ').starts_with('\t') => "; indent with spaces, not tabs",
        _ if regex!(r"\{\{|\{%").is_match(&file.text) => "; if it is a template, give what it renders to",
        _ => "",
    };
    anyhow!("{}: this is not valid YAML: {}{hint}", place_of(file, mark), error.problem())
}

/// Rewrites what libyaml's loader would fail on. Every value stays on its line.
fn loadable_text(file: &File) -> Result<String> {
    let text = file.text.trim_start_matches('\u{feff}');
    // Maven fills in such a value before Spring reads it. Unquoted, it is not YAML.
    let text = regex!(r"(?m)([:-][ \t]+)(@[\w.-]+@)[^\n']*$").replace_all(text, "$1'$2'") + "\n";
    // libyaml-safer 0.3 panics at a comma right after a tag, as in `[!dev, !test]`.
    let text = regex!(r"!\S*").replace_all(&text, |tag: &regex_lite::Captures| tag[0].replace(',', " ,"));
    let (mut scanner, mut anchors, mut depth) = (Scanner::new(), BTreeMap::<_, usize>::new(), 0_usize);
    let (mut rewritten, mut copied) = (String::new(), 0);
    scanner.set_input(text.as_bytes());
    for token in scanner.map_while(Result::ok) {
        let is_anchor = matches!(token.data, TokenData::Anchor { .. });
        match token.data {
            // The loader refuses an anchor that is defined again, which YAML allows. So each definition is numbered.
            TokenData::Anchor { value } | TokenData::Alias { value } => {
                let (number, end) = (anchors.entry(value).or_default(), token.end_mark.index as usize);
                *number += usize::from(is_anchor);
                rewritten += &format!("{}-{number}", &text[copied..end]);
                copied = end;
            }
            // It has no limit on depth, and its time grows with the square of the number of open brackets.
            TokenData::FlowSequenceStart | TokenData::FlowMappingStart => depth += 1,
            TokenData::FlowSequenceEnd | TokenData::FlowMappingEnd => depth = depth.saturating_sub(1),
            _ => {}
        }
        check_depth(depth, &place_of(file, token.start_mark))?;
    }
    Ok(rewritten + &text[copied..])
}

/// libyaml numbers a document's nodes from 1, and an alias is its anchor's number. `done` holds the nodes converted so
/// far, so that an alias shares its anchor's values and `used` marks.
fn convert(
    file: &File,
    document: &Document,
    number: i32,
    depth: usize,
    done: &mut [Option<Node>],
) -> Result<Node> {
    let index = number as usize - 1;
    if let Some(node) = &done[index] {
        return Ok(node.clone());
    }
    let libyaml_safer::Node { data, start_mark, .. } = &document.nodes[index];
    let place = &place_of(file, *start_mark);
    check_depth(depth, place)?;
    let mut list = |numbers: &[i32]| {
        let items = numbers.iter().map(|number| convert(file, document, *number, depth + 1, done));
        Node::new(place, Content::List(items.collect::<Result<_>>()?))
    };
    let node = match data {
        NodeData::Sequence { items, .. } => list(items)?,
        NodeData::Mapping { pairs, .. } => {
            // As a list it is checked against the limits before merging, which copies.
            let children = list(&Vec::from_iter(pairs.iter().flat_map(|pair| [pair.key, pair.value])))?;
            Node::new(place, mapping(children.items()))?
        }
        NodeData::Scalar { value, style }
            if *style != ScalarStyle::Plain || !matches!(&**value, "" | "~" | "null" | "Null" | "NULL") =>
        {
            let start = (*style == ScalarStyle::Literal).then(|| file.place(start_mark.line as usize + 2));
            Node::new(place, Content::Text(value.clone(), start))?
        }
        _ => Node::new(place, Content::Null)?,
    };
    Ok(done[index].insert(node).clone())
}

fn place_of(file: &File, mark: Mark) -> Place {
    file.place(mark.line as usize + 1)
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_alias_means_the_latest_anchor_of_its_name() {
        let text = "é: &a {x: 1}\nb: {<<: *a}\nc: &a {x: !t '*a'}\nd: *a\n---\ne: &a 3";
        let file = File::within(&Place { order: 1, line: 1, file: "y".into() }, true, "y", text);
        let entries = parse(&file).unwrap().into_iter().flat_map(|document| document.flatten());
        let shown = entries.map(|entry| format!("{}|{}|{}", entry.place.line, entry.key, entry.value));
        assert_eq!(Vec::from_iter(shown), ["1|é.x|1", "1|b.x|1", "3|c.x|*a", "3|d.x|*a", "6|e|3"]);
    }
}
