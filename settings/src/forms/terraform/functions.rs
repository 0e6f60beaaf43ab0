//! The functions with which Terraform files usually put Kafka's settings together.

use anyhow::Result;

use super::source::Source;
use super::values::{Scope, elements, is_unknown, text};
use crate::entry::{Place, layer_of};
use crate::files::File;
use crate::forms::yaml;
use crate::tree::{Content, Node};

/// None if the result cannot be known.
pub fn call(scope: &Scope, name: &str, arguments: &[Node], place: &Place) -> Result<Option<Node>> {
    let new = |content| Node::new(place, content).map(Some);
    let first_unless = |is_passed_over: fn(&Node) -> bool| {
        arguments.iter().find(|argument| !is_passed_over(argument)).cloned()
    };
    match (name, arguments) {
        (
            "tostring" | "tonumber" | "tobool" | "tomap" | "tolist" | "trimspace" | "chomp" | "jsonencode",
            [value],
        ) => Ok(Some(value.clone())),
        ("try", _) => Ok(first_unless(Node::is_null)),
        ("coalesce", _) => Ok(first_unless(|argument| argument.is_null() || argument.text() == Some(""))),
        ("lookup", [map, key, rest @ ..]) if !is_unknown(map) && !is_unknown(key) => {
            Ok(key.text().and_then(|key| map.get(key)).or(rest.first()).cloned())
        }
        ("templatefile", [path, variables]) => {
            let Some(file) = read(scope, path)? else { return Ok(None) };
            let Ok(template) = hcl_edit::parser::parse_template(&file.text) else { return Ok(None) };
            let bound =
                variables.pairs().iter().map(|(name, value)| (name.as_str().into(), value.clone())).collect();
            let (source, start) = (&Source::without_body(file.clone()), file.place(1));
            Scope { source, bound, ..*scope }.template(template.iter(), &start, Some(start.clone())).map(Some)
        }
        ("file", [path]) => {
            let as_text =
                |file: File| Node::new(&file.place(1), Content::Text(file.text.clone(), Some(file.place(1))));
            read(scope, path)?.map(as_text).transpose()
        }
        ("format", [pattern, values @ ..]) => {
            let mut values = values.iter().inspect(|value| value.used.set());
            let fill = |_: &regex_lite::Captures| {
                values.next().and_then(Node::text).unwrap_or("${format}").to_owned()
            };
            text(place, regex!("%[sdv]").replace_all(pattern.text().unwrap_or("${format}"), fill)).map(Some)
        }
        _ if arguments.iter().any(is_unknown) => Ok(None),
        ("yamldecode" | "jsondecode", [value]) => {
            Ok(value.as_file(name).map(|file| yaml::parse(&file)).transpose()?.and_then(|mut all| all.pop()))
        }
        ("merge", _) => {
            let pairs = Vec::from_iter(arguments.iter().flat_map(Node::pairs).cloned());
            // Building a layer marks the overridden entries as used.
            layer_of(pairs.iter().filter_map(|(key, value)| value.entry(key)));
            new(Content::Map(Vec::from_iter(std::collections::BTreeMap::from_iter(pairs))))
        }
        ("concat" | "flatten", _) => {
            new(Content::List(arguments.iter().flat_map(|list| items(list, name == "flatten")).collect()))
        }
        ("toset", [list]) => new(Content::Map(
            list.items().iter().filter_map(|item| Some((item.text()?.to_owned(), item.clone()))).collect(),
        )),
        ("length", [value]) if value.text().is_none() => text(place, elements(value).len()).map(Some),
        ("join", [separator, list]) => {
            let parts =
                Vec::from_iter(list.items().iter().inspect(|item| item.used.set()).filter_map(Node::text));
            text(place, parts.join(separator.text().unwrap_or_default())).map(Some)
        }
        ("min" | "max", _) => {
            let numbers = arguments
                .iter()
                .inspect(|number| number.used.set())
                .map(|number| number.text()?.parse::<i64>().ok());
            let numbers = numbers.collect::<Option<Vec<_>>>().unwrap_or_default().into_iter();
            (if name == "min" { numbers.min() } else { numbers.max() })
                .map(|number| text(place, number))
                .transpose()
        }
        _ => Ok(None),
    }
}

fn items(list: &Node, is_deep: bool) -> Vec<Node> {
    let spread = |item: &Node| match item.content() {
        Content::List(_) if is_deep => items(item, true),
        _ => vec![item.clone()],
    };
    list.items().iter().flat_map(spread).collect()
}

fn read(scope: &Scope, path: &Node) -> Result<Option<File>> {
    let written = regex!(r"^\$\{path\.(module|root|cwd)\}/").replace(path.text().unwrap_or_default(), "");
    let path = scope.source.file.folder().join(&*written);
    path.is_file().then(|| scope.module.files.borrow_mut().read(&path)).transpose()
}
