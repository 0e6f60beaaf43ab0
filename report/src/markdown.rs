//! The pieces of a Markdown page, which keep untrusted text from becoming markup.

use highwater_checker::Verdict;

use crate::text::visible;

pub fn symbol(verdict: Verdict) -> &'static str {
    match verdict {
        Verdict::Pass => "✅",
        Verdict::Violation => "❌",
        Verdict::Inconclusive => "⚠️",
    }
}

/// `title` is Markdown, and `headline` plain text.
pub fn opening(title: &str, verdict: Verdict, headline: &str) -> String {
    format!("## {} Highwater {title}: {verdict}\n\n**{}**", symbol(verdict), text(headline))
}

pub fn section(heading: &str, lines: &[String]) -> Option<String> {
    (!lines.is_empty()).then(|| format!("### {heading}\n\n{}", list(lines.iter().map(|line| text(line)))))
}

pub fn list(items: impl Iterator<Item = String>) -> String {
    items.map(|item| format!("- {item}")).collect::<Vec<_>>().join("\n")
}

/// Untrusted text on one line, where nothing in it can become markup or a link.
pub fn text(untrusted: &str) -> String {
    let mut escaped = String::new();
    for character in visible(untrusted).trim().chars() {
        let is_markup = match character {
            '/' => escaped.ends_with(':'),
            '-' | '+' => escaped.is_empty(),
            '.' | ')' => escaped.ends_with("www") || escaped.bytes().all(|byte| byte.is_ascii_digit()),
            _ => "\\`*_[]<>&|~#$@".contains(character),
        };
        escaped.extend(is_markup.then_some('\\'));
        escaped.push(if character.is_whitespace() { ' ' } else { character });
    }
    escaped
}

/// The fence is longer than any run of backticks inside it.
pub fn shell(commands: &str) -> String {
    let longest = commands.split(|character| character != '`').map(str::len).max().unwrap_or_default();
    let fence = "`".repeat(longest.max(2) + 1);
    format!("{fence}sh\n{}\n{fence}", visible(commands))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_stays_text() {
        assert_eq!(text("<b>|\n# [a](http://b) www.c\0"), r"\<b\>\| \# \[a\](http:\//b) www\.c\\u{0}");
        assert_eq!(
            ["- a", "12. b", "kafka:4.1.2 (log)"].map(text),
            [r"\- a", r"12\. b", "kafka:4.1.2 (log)"]
        );
    }

    #[test]
    fn a_command_cannot_close_its_fence() {
        assert_eq!(shell("a\n```\nb"), "````sh\na\n```\nb\n````");
    }
}
