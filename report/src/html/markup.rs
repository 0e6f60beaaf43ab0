//! The blocks of which pages are made.

use std::fmt::Display;

use super::page::Text;

/// `heading` is plain text.
pub fn card(heading: &str, content: &str) -> String {
    format!("<section class=\"card\"><h2>{}</h2>\n{content}</section>\n", Text(heading))
}

/// The items are HTML.
pub fn bullets(items: impl Iterator<Item = String>) -> String {
    format!("<ul>{}</ul>", items.map(|item| format!("<li>{item}</li>\n")).collect::<String>())
}

/// The headings and the cells are HTML.
pub fn table(headings: &[&str], rows: impl Iterator<Item = impl IntoIterator<Item = String>>) -> String {
    let headings: String =
        headings.iter().map(|heading| format!("<th scope=\"col\">{heading}</th>")).collect();
    let cell = |cell: String| format!("<td>{cell}</td>");
    let rows: String =
        rows.map(|cells| format!("<tr>{}</tr>\n", cells.into_iter().map(cell).collect::<String>())).collect();
    format!(
        "<div class=\"scrolls\"><table><thead><tr>{headings}</tr></thead><tbody>\n{rows}</tbody></table></div>"
    )
}

/// A word in the colour of `class`, which is a verdict or an outcome.
pub fn badge(class: impl Display, word: &str) -> String {
    format!("<span class=\"badge {class}\">{}</span>", Text(word))
}
