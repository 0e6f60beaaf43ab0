//! Evaluates Terraform's expressions as far as the files allow. What only `terraform plan` could know stays a
//! placeholder.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::rc::Rc;

use anyhow::{Result, ensure};
use hcl_edit::Span;
use hcl_edit::expr::{
    BinaryOp, BinaryOperator, Expression, ForExpr, ObjectKey, Traversal, TraversalOperator, UnaryOperator,
};
use hcl_edit::structure::{Body, Structure};
use hcl_edit::template::Element;

use super::source::Source;
use super::{functions, types};
use crate::entry::Place;
use crate::files::Files;
use crate::tree::{Content, Node};

/// These bound values that refer to themselves, and loops within loops.
const MAX_NESTING: u32 = 200;
const MAX_STEPS: u32 = 5_000_000;

/// What `var.NAME` and `local.NAME` stand for.
pub struct Module<'a> {
    pub definitions: BTreeMap<String, Definition<'a>>,
    pub types: BTreeMap<String, (&'a Source, &'a Expression)>,
    pub files: RefCell<&'a mut Files>,
    pub known: RefCell<BTreeMap<String, Node>>,
    pub steps: Cell<u32>,
}

pub enum Definition<'a> {
    Written(&'a Source, &'a Expression),
    Given(Node),
}

#[derive(Clone)]
pub struct Scope<'s, 'a> {
    pub module: &'s Module<'a>,
    pub source: &'s Source,
    /// `each`, and the variables of loops and templates.
    pub bound: Vec<(Rc<str>, Node)>,
    pub nesting: u32,
}

pub fn text(place: &Place, text: impl ToString) -> Result<Node> {
    Node::new(place, Content::Text(text.to_string(), None))
}

pub fn unknown(place: &Place, name: &str) -> Result<Node> {
    text(place, format!("${{{name}}}"))
}

pub fn object<const N: usize>(place: &Place, fields: [(&str, Node); N]) -> Result<Node> {
    Node::new(place, Content::Map(fields.map(|(name, value)| (name.to_owned(), value)).into()))
}

pub fn is_unknown(node: &Node) -> bool {
    node.text().is_some_and(|text| text.contains("${"))
}

/// The keys and values that a loop goes through. A list's keys are its indexes.
pub fn elements(collection: &Node) -> Vec<(String, Node)> {
    match collection.content() {
        Content::List(items) => {
            items.iter().enumerate().map(|(index, item)| (index.to_string(), item.clone())).collect()
        }
        _ => collection.pairs().to_vec(),
    }
}

impl Scope<'_, '_> {
    pub fn with(&self, name: &str, value: Node) -> Self {
        let mut inner = self.clone();
        inner.bound.push((name.into(), value));
        inner
    }

    /// A block within it is a mapping under the block's name.
    pub fn body(&self, body: &Body, place: &Place) -> Result<Node> {
        let pair = |structure: &Structure| match structure {
            Structure::Attribute(attribute) => {
                Ok((attribute.key.to_string().trim().to_owned(), self.value(&attribute.value)?))
            }
            Structure::Block(block) => {
                let place = self.source.place(block.ident.span());
                match block.labels.first().filter(|_| block.has_ident("dynamic")) {
                    Some(name) => Ok((name.as_str().to_owned(), self.dynamic(name, &block.body, &place)?)),
                    None => Ok((block.ident.as_str().to_owned(), self.body(&block.body, &place)?)),
                }
            }
        };
        Node::new(place, Content::Map(body.iter().map(pair).collect::<Result<_>>()?))
    }

    /// Every block that is read may occur at most once.
    fn dynamic(&self, name: &str, body: &Body, place: &Place) -> Result<Node> {
        let collection = body.get_attribute("for_each").map(|each| self.value(&each.value)).transpose()?;
        let known =
            collection.filter(|collection| !is_unknown(collection) && !body.has_attribute("iterator"));
        match (known.as_ref().map(elements).as_deref(), body.get_blocks("content").next()) {
            (Some([]), _) => Node::new(place, Content::Null),
            (Some([(_, value)]), Some(content)) => {
                self.with(name, object(place, [("value", value.clone())])?).body(&content.body, place)
            }
            _ => unknown(place, "dynamic"),
        }
    }

    pub fn value(&self, expression: &Expression) -> Result<Node> {
        let place = &self.source.place(expression.span());
        self.module.steps.set(self.module.steps.get() + 1);
        ensure!(
            self.module.steps.get() <= MAX_STEPS,
            "{place}: this takes more than the limit of {MAX_STEPS} steps to evaluate"
        );
        ensure!(
            self.nesting <= MAX_NESTING,
            "{place}: this refers to itself, or nests deeper than the limit of {MAX_NESTING}"
        );
        let inner = &Self { nesting: self.nesting + 1, ..self.clone() };
        match expression {
            Expression::Null(_) => Node::new(place, Content::Null),
            Expression::Bool(value) => text(place, value.value()),
            Expression::Number(value) => text(place, value.value()),
            Expression::String(value) => text(place, value.value()),
            Expression::Array(items) => Node::new(
                place,
                Content::List(items.iter().map(|item| inner.value(item)).collect::<Result<_>>()?),
            ),
            Expression::Object(object) => {
                let pairs =
                    object.iter().map(|(key, value)| Ok((inner.key(key)?, inner.value(value.expr())?)));
                Node::new(place, Content::Map(pairs.collect::<Result<_>>()?))
            }
            Expression::StringTemplate(template) => inner.template(template.iter(), place, None),
            Expression::HeredocTemplate(heredoc) => inner.template(
                heredoc.template.iter(),
                place,
                Some(Place { line: place.line + 1, ..place.clone() }),
            ),
            Expression::Parenthesis(parenthesis) => inner.value(parenthesis.inner()),
            Expression::Variable(name) => {
                inner.bound_to(name.as_str()).map_or_else(|| unknown(place, name.as_str()), Ok)
            }
            Expression::Conditional(choice) => match inner.value(&choice.cond_expr)?.text() {
                Some("true") => inner.value(&choice.true_expr),
                Some("false") => inner.value(&choice.false_expr),
                _ => unknown(place, "condition"),
            },
            Expression::FuncCall(call) => {
                let arguments =
                    call.args.iter().map(|argument| inner.value(argument)).collect::<Result<Vec<_>>>()?;
                let name = call.name.name.as_str();
                let result = if call.args.expand_final() {
                    None
                } else {
                    functions::call(inner, name, &arguments, place)?
                };
                result.map_or_else(|| unknown(place, name), Ok)
            }
            Expression::Traversal(traversal) => inner.traversal(traversal, place),
            Expression::UnaryOp(operation) => {
                match (operation.operator.value(), inner.value(&operation.expr)?.text()) {
                    (UnaryOperator::Not, Some(value @ ("true" | "false"))) => text(place, value == "false"),
                    (UnaryOperator::Neg, Some(value)) if value.parse::<u64>().is_ok() => {
                        text(place, format!("-{value}"))
                    }
                    _ => unknown(place, "expression"),
                }
            }
            Expression::BinaryOp(operation) => inner.operation(operation, place),
            Expression::ForExpr(repeat) => inner.repeat(repeat, place),
        }
    }

    /// `start` is where its lines are, if they are those of a file.
    pub fn template<'e>(
        &self,
        elements: impl Iterator<Item = &'e Element>,
        place: &Place,
        start: Option<Place>,
    ) -> Result<Node> {
        let (elements, mut whole) = (Vec::from_iter(elements), String::new());
        for element in &elements {
            match element {
                Element::Literal(literal) => whole += literal.value(),
                Element::Interpolation(inner) if elements.len() == 1 => return self.value(&inner.expr),
                Element::Interpolation(inner) => {
                    let value = self.value(&inner.expr)?;
                    value.used.set();
                    whole += value.text().unwrap_or("${expression}");
                }
                Element::Directive(_) => whole += "${directive}\n",
            }
            ensure!(
                whole.len() as u64 <= crate::files::MAX_BYTES,
                "{place}: this text is over the limit of 32 MiB"
            );
        }
        Node::new(place, Content::Text(whole, start))
    }

    fn bound_to(&self, name: &str) -> Option<Node> {
        self.bound.iter().rfind(|(bound, _)| **bound == *name).map(|(_, value)| value.clone())
    }

    pub fn key(&self, key: &ObjectKey) -> Result<String> {
        Ok(match key {
            ObjectKey::Ident(name) => name.as_str().to_owned(),
            ObjectKey::Expression(key) => self.value(key)?.text().unwrap_or("${key}").to_owned(),
        })
    }

    /// What is missing from a known value is null, which is what `try` and optional attributes need.
    fn traversal(&self, traversal: &Traversal, place: &Place) -> Result<Node> {
        let mut steps = Vec::new();
        for operator in &traversal.operators {
            steps.push(match operator.value() {
                TraversalOperator::GetAttr(name) => name.as_str().to_owned(),
                TraversalOperator::LegacyIndex(index) => index.value().to_string(),
                TraversalOperator::Index(index) => self.value(index)?.text().unwrap_or("${index}").to_owned(),
                _ => "${splat}".to_owned(),
            });
        }
        let root = traversal
            .expr
            .as_variable()
            .map(|name| name.as_str())
            .filter(|name| self.bound_to(name).is_none());
        let name = Vec::from_iter(
            root.into_iter().chain(steps.iter().map(|step| step.trim_matches(['$', '{', '}']))),
        )
        .join(".");
        let (start, rest) = match root {
            Some(root) => (self.defined(&format!("{root}.{}", steps[0]))?, &steps[1..]),
            None => (Some(self.value(&traversal.expr)?), &steps[..]),
        };
        let Some(mut value) = start else { return unknown(place, &name) };
        for step in rest {
            if is_unknown(&value) || step.contains("${") {
                return unknown(place, &name);
            }
            match value.get(step).or_else(|| value.items().get(step.parse::<usize>().ok()?)) {
                Some(inner) => value = inner.clone(),
                None => return Node::new(place, Content::Null),
            }
        }
        Ok(value)
    }

    pub fn defined(&self, name: &str) -> Result<Option<Node>> {
        if let Some(known) = self.module.known.borrow().get(name) {
            return Ok(Some(known.clone()));
        }
        let value = match self.module.definitions.get(name) {
            None => return Ok(None),
            Some(Definition::Given(value)) => value.clone(),
            Some(Definition::Written(source, expression)) => {
                Scope { source, bound: Vec::new(), ..*self }.value(expression)?
            }
        };
        let value = match self.module.types.get(name) {
            Some((source, kind)) => {
                types::with_defaults(&Scope { source, bound: Vec::new(), ..*self }, kind, value)?
            }
            None => value,
        };
        self.module.known.borrow_mut().insert(name.to_owned(), value.clone());
        Ok(Some(value))
    }

    fn operation(&self, operation: &BinaryOp, place: &Place) -> Result<Node> {
        use BinaryOperator::*;
        let (left, right) = (self.value(&operation.lhs_expr)?, self.value(&operation.rhs_expr)?);
        let number = |side: &Node| side.text()?.parse::<i64>().ok();
        let numbers = number(&left).zip(number(&right));
        let is_plain = |side: &Node| side.is_null() || (side.text().is_some() && !is_unknown(side));
        let is_true = |side: &Node| side.text() == Some("true");
        let truth = match operation.operator.value() {
            Eq | NotEq if left.is_null() != right.is_null() && !is_unknown(&left) && !is_unknown(&right) => {
                Some(*operation.operator.value() == NotEq)
            }
            _ if !is_plain(&left) || !is_plain(&right) => None,
            Eq => Some(left.text() == right.text()),
            NotEq => Some(left.text() != right.text()),
            And => Some(is_true(&left) && is_true(&right)),
            Or => Some(is_true(&left) || is_true(&right)),
            Less => numbers.map(|(left, right)| left < right),
            LessEq => numbers.map(|(left, right)| left <= right),
            Greater => numbers.map(|(left, right)| left > right),
            GreaterEq => numbers.map(|(left, right)| left >= right),
            _ => None,
        };
        let amount = numbers.and_then(|(left, right)| match operation.operator.value() {
            Plus => left.checked_add(right),
            Minus => left.checked_sub(right),
            Mul => left.checked_mul(right),
            Div => left.checked_div(right).filter(|quotient| quotient * right == left),
            _ => None,
        });
        // The operands have then been read.
        [left, right].iter().for_each(|side| side.used.set());
        let result = truth.map(|truth| truth.to_string()).or(amount.map(|amount| amount.to_string()));
        result.map_or_else(|| unknown(place, "expression"), |result| text(place, result))
    }

    fn repeat(&self, repeat: &ForExpr, place: &Place) -> Result<Node> {
        let collection = self.value(&repeat.intro.collection_expr)?;
        if is_unknown(&collection) || repeat.grouping {
            return unknown(place, "for");
        }
        let mut results = Vec::new();
        for (key, value) in elements(&collection) {
            let key = text(&value.place, key)?;
            let mut inner = self.with(repeat.intro.value_var.as_str(), value);
            inner.bound.extend(repeat.intro.key_var.as_ref().map(|name| (name.as_str().into(), key)));
            let condition = repeat.cond.as_ref().map(|condition| inner.value(&condition.expr)).transpose()?;
            match condition.as_ref().map_or(Some("true"), Node::text) {
                Some("true") => {}
                Some("false") => continue,
                _ => return unknown(place, "for"),
            }
            let key = repeat.key_expr.as_ref().map(|key| inner.value(key)).transpose()?;
            results.push((
                key.as_ref().and_then(Node::text).unwrap_or_default().to_owned(),
                inner.value(&repeat.value_expr)?,
            ));
        }
        let content = match repeat.key_expr {
            Some(_) => Content::Map(results),
            None => Content::List(results.into_iter().map(|(_, value)| value).collect()),
        };
        Node::new(place, content)
    }
}
