//! The defaults that a variable's type gives its optional attributes.

use anyhow::Result;
use hcl_edit::expr::Expression;

use super::values::Scope;
use crate::tree::{Content, Node};

pub fn with_defaults(scope: &Scope, kind: &Expression, value: Node) -> Result<Node> {
    let Expression::FuncCall(call) = kind else { return Ok(value) };
    let Some(inner) = call.args.get(0) else { return Ok(value) };
    let each = |element: &Node| with_defaults(scope, inner, element.clone());
    let content = match (call.name.name.as_str(), inner, value.content()) {
        ("optional", _, Content::Null) => {
            return call.args.get(1).map_or(Ok(value.clone()), |default| each(&scope.value(default)?));
        }
        ("optional", ..) => return each(&value),
        ("list" | "set", _, Content::List(items)) => {
            Content::List(items.iter().map(each).collect::<Result<_>>()?)
        }
        ("map", _, Content::Map(pairs)) => Content::Map(
            pairs.iter().map(|(key, value)| Ok((key.clone(), each(value)?))).collect::<Result<_>>()?,
        ),
        ("object", Expression::Object(attributes), Content::Map(_)) => {
            let missing = Node::new(&value.place, Content::Null)?;
            let filled = attributes.iter().map(|(key, kind)| {
                let key = scope.key(key)?;
                let written = value.get(&key).unwrap_or(&missing).clone();
                Ok((key, with_defaults(scope, kind.expr(), written)?))
            });
            Content::Map(filled.collect::<Result<_>>()?)
        }
        _ => return Ok(value),
    };
    Node::new(&value.place, content)
}
