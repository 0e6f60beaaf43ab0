//! Numbers and foreign text, as every view shows them.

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
    spelled_out(text, |character| is_invisible(character) || character == '\t')
}

/// Spells out the characters that a reader would not see, and those that XML forbids.
pub fn visible(foreign: &str) -> String {
    spelled_out(foreign, |character| is_invisible(character) || matches!(character, '\u{fffe}' | '\u{ffff}'))
}

/// Characters that a browser would drop, or obey by reordering the text around them.
pub fn is_invisible(character: char) -> bool {
    let reorders = matches!(character, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    reorders || (character.is_control() && !matches!(character, '\n' | '\t'))
}

fn spelled_out(text: &str, is_unsafe: fn(char) -> bool) -> String {
    let mut shown = String::with_capacity(text.len());
    for character in text.chars() {
        if is_unsafe(character) {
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
