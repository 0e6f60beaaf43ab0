//! The HTML blocks that several pages use.

use std::fmt::Display;

use highwater_checker::Verdict;
use maud::{Markup, Render, html};

pub fn card(heading: &str, content: Markup) -> Markup {
    html! { section.card { h2 { (heading) } (content) } }
}

/// A card with a bulleted list, or nothing if there are no items.
pub fn list_card(heading: &str, items: &[impl Render]) -> Markup {
    html! { @if !items.is_empty() { (card(heading, html! { ul { @for item in items { li { (item) } } } })) } }
}

pub fn table(headings: &[&str], rows: impl Iterator<Item = impl IntoIterator<Item = impl Render>>) -> Markup {
    html! {
        div.scrolls { table {
            thead { tr { @for heading in headings { th scope="col" { (heading) } } } }
            tbody { @for cells in rows { tr { @for cell in cells { td { (cell) } } } } }
        } }
    }
}

/// The terms and definitions of a `dl.facts`.
pub fn facts(facts: impl IntoIterator<Item = (&'static str, impl Render)>) -> Markup {
    html! { @for (label, fact) in facts { dt { (label) } dd { (fact) } } }
}

/// Text in the colour of `class`, which is a verdict or an outcome.
pub fn badge(class: impl Display, text: impl Display) -> Markup {
    html! { span.badge.(class) { (text) } }
}

pub fn verdict_heading(verdict: Verdict, headline: &str) -> Markup {
    html! { h1.verdict.(verdict) { (badge(verdict, verdict)) " " (headline) } }
}
