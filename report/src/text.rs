//! Numbers and foreign text, as a terminal should show them.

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

/// A history can come from anyone, and its text must not drive the reader's terminal.
pub fn printable(text: &str) -> String {
    let escape = |character: char| {
        let reorders_text = matches!(character, '\u{202A}'..='\u{202E}' | '\u{2066}'..='\u{2069}');
        if reorders_text || (character.is_control() && character != '\n') {
            character.escape_default().collect()
        } else {
            String::from(character)
        }
    };
    text.chars().map(escape).collect()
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
