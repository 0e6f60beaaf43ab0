//! Numbers, lists and untrusted text, as every view shows them.

use std::fmt::Display;

/// Such as `12,345`.
pub fn number(count: u64) -> String {
    let digits = count.to_string();
    let groups: Vec<_> = digits.as_bytes().rchunks(3).rev().map(String::from_utf8_lossy).collect();
    groups.join(",")
}

/// Such as `1 record` or `12,345 records`.
pub fn counted(count: u64, noun: &str) -> String {
    format!("{} {noun}{}", number(count), if count == 1 { "" } else { "s" })
}

pub fn commas(items: impl IntoIterator<Item = impl Display>) -> String {
    Vec::from_iter(items.into_iter().map(|item| item.to_string())).join(", ")
}

/// Such as `1 failed, 7 passed`, without the counts that are zero. None if all are.
pub fn nonzero<'a>(counts: impl IntoIterator<Item = (u64, &'a str)>) -> Option<String> {
    let present = counts.into_iter().filter(|(count, _)| *count > 0);
    Some(commas(present.map(|(count, word)| format!("{} {word}", number(count)))))
        .filter(|list| !list.is_empty())
}

/// For a terminal. A history can come from anyone, so its control characters are shown and not obeyed.
pub fn printable(text: &str) -> String {
    visible(text).replace('\t', "\\t")
}

/// Characters that XML forbids, and those that a browser would drop or obey by reordering the text around them.
pub fn is_invisible(character: char) -> bool {
    matches!(character, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}' | '\u{fffe}' | '\u{ffff}')
        || (character.is_control() && !matches!(character, '\n' | '\t'))
}

/// Spells out each invisible character, as in `\u{1b}`.
pub fn visible(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for character in text.chars() {
        if is_invisible(character) {
            shown.extend(character.escape_default());
        } else {
            shown.push(character);
        }
    }
    shown
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn groups_thousands() {
        assert_eq!([0, 999, 1_000, 1_234_567].map(number), ["0", "999", "1,000", "1,234,567"]);
    }

    #[test]
    fn escapes_what_a_terminal_would_obey() {
        assert_eq!(printable("a\x1b[2Jb\r\né"), "a\\u{1b}[2Jb\\r\né");
    }
}
