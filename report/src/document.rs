//! The lists and tables of a report, which can be written for a terminal, as Markdown or as HTML.

use highwater_checker::Verdict;
use maud::{Markup, Render, html};

use crate::html::markup::{badge, card, list_card, table};
use crate::markdown;
use crate::terminal::{INDENT, rows};
use crate::text::printable;

pub struct Section {
    pub heading: String,
    pub body: Body,
}

pub enum Body {
    List(Vec<String>),
    Table(&'static [&'static str], Vec<Vec<Cell>>),
}

#[derive(Default)]
pub struct Cell {
    pub text: String,
    /// Colours the cell as this verdict.
    pub tone: Option<Verdict>,
    /// A path relative to this page.
    pub link: Option<String>,
}

impl<T: ToString> From<T> for Cell {
    fn from(text: T) -> Self {
        Self { text: text.to_string(), ..Self::default() }
    }
}

impl Section {
    pub fn list(heading: impl ToString, items: impl IntoIterator<Item = String>) -> Self {
        Self { heading: heading.to_string(), body: Body::List(items.into_iter().collect()) }
    }

    pub fn is_empty(&self) -> bool {
        match &self.body {
            Body::List(items) => items.is_empty(),
            Body::Table(_, rows) => rows.is_empty(),
        }
    }

    /// A list's heading becomes its label, so it must be short. A table's is not shown.
    pub fn terminal(&self) -> String {
        let (headings, cells) = match &self.body {
            _ if self.is_empty() => return String::new(),
            Body::List(items) => return rows(&self.heading, items),
            Body::Table(headings, cells) => (headings, cells),
        };
        let mut lines = vec![Vec::from_iter(headings.iter().map(ToString::to_string))];
        lines.extend(
            cells.iter().map(|row| row.iter().map(|cell| printable(&cell.text).replace('\n', " ")).collect()),
        );
        let width =
            |column: usize| lines.iter().map(|line| line[column].chars().count()).max().unwrap_or_default();
        let widths: Vec<_> = (0..headings.len())
            .map(|column| (width(column) + 2).max(if column == 0 { INDENT.len() } else { 0 }))
            .collect();
        let line = |cells: &Vec<String>| {
            let padded: String =
                cells.iter().zip(&widths).map(|(cell, width)| format!("{cell:width$}")).collect();
            padded.trim_end().to_owned() + "\n"
        };
        format!("\n{}\n", lines.iter().map(line).collect::<String>())
    }

    pub fn markdown(&self) -> String {
        let body = match &self.body {
            Body::List(items) => markdown::list(items.iter().map(|item| markdown::text(item))),
            Body::Table(headings, rows) => {
                let cell = |cell: &Cell| {
                    let symbol = cell.tone.map(|tone| markdown::symbol(tone).to_owned() + " ");
                    format!("| {}{} ", symbol.unwrap_or_default(), markdown::text(&cell.text))
                };
                let rows: String = rows
                    .iter()
                    .map(|row| format!("\n{}|", row.iter().map(cell).collect::<String>()))
                    .collect();
                format!("| {} |\n{}|{rows}", headings.join(" | "), "|---".repeat(headings.len()))
            }
        };
        format!("\n### {}\n\n{body}\n", markdown::text(&self.heading))
    }

    pub fn html(&self) -> Markup {
        match &self.body {
            Body::List(items) => list_card(&self.heading, items),
            Body::Table(headings, rows) => card(&self.heading, table(headings, rows.iter())),
        }
    }
}

impl Render for Cell {
    fn render(&self) -> Markup {
        match (self.tone, &self.link) {
            (Some(tone), _) => badge(tone, &self.text),
            (None, Some(link)) => html! { a href=(link) { (self.text) } },
            (None, None) => self.text.render(),
        }
    }
}

/// Serialises pairs as a JSON object that keeps their order.
pub fn in_order<S: serde::Serializer, T: serde::Serialize>(
    pairs: &[(&'static str, T)],
    out: S,
) -> Result<S::Ok, S::Error> {
    out.collect_map(pairs.iter().map(|(key, value)| (key, value)))
}
