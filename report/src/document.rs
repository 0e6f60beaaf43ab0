//! A report made of lists and tables, which can be written for a terminal, as Markdown or as HTML.

use highwater_checker::Verdict;
use maud::{Markup, Render, html};

use crate::html::markup::{badge, card, list_card, table, verdict_heading};
use crate::html::page::Page;
use crate::markdown;
use crate::terminal::{INDENT, rows};
use crate::text::printable;

pub struct Document {
    pub title: &'static str,
    pub verdict: Verdict,
    pub headline: String,
    pub sections: Vec<Section>,
}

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

    fn is_empty(&self) -> bool {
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

    fn markdown(&self) -> String {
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

    fn html(&self) -> Markup {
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

impl Document {
    fn filled_sections(&self) -> impl Iterator<Item = &Section> {
        self.sections.iter().filter(|section| !section.is_empty())
    }

    pub fn markdown(&self) -> String {
        let Self { title, verdict, headline, .. } = self;
        let sections: String = self.filled_sections().map(Section::markdown).collect();
        format!("{}\n{sections}", markdown::opening(title, *verdict, headline))
    }

    pub fn html(&self) -> String {
        let body = html! {
            (verdict_heading(self.verdict, &self.headline))
            @for section in self.filled_sections() { (section.html()) }
        };
        Page { title: format!("{}: {}", self.title, self.verdict), body, ..Page::default() }.render()
    }
}

/// Serialises pairs as a JSON object that keeps their order.
pub fn in_order<S: serde::Serializer, T: serde::Serialize>(
    pairs: &[(&'static str, T)],
    out: S,
) -> Result<S::Ok, S::Error> {
    out.collect_map(pairs.iter().map(|(key, value)| (key, value)))
}
