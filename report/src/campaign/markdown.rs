//! `summary.md`, in GitHub's Markdown. It links nothing, since a job summary is shown apart from the files.

use highwater_checker::Verdict;

use super::{CampaignResult, Outcome, words};
use crate::html::page::is_invisible;
use crate::text::number;

const MAX_CONFIGURATIONS: usize = 100;

pub fn markdown(result: &CampaignResult) -> String {
    let symbol = match result.verdict {
        Verdict::Pass => "✅",
        Verdict::Violation => "❌",
        Verdict::Inconclusive => "⚠️",
    };
    let title = result.name.as_deref().map_or("campaign".to_owned(), text);
    let mut blocks = vec![format!("## {symbol} Highwater {title}: {}", result.verdict)];
    blocks.push(format!("**{}**", text(&words::headline(result))));
    let facts = words::facts(result).into_iter().chain(words::load(result));
    blocks.push(list(facts.map(|(label, fact)| format!("**{label}:** {}", text(&fact)))));
    blocks.extend(section("Why this proves nothing", &result.inconclusive));
    blocks.extend(cards(result));
    if !result.waivers.is_empty() {
        let waivers = words::waivers(result);
        blocks.push("### Waivers".to_owned());
        blocks.push(list(waivers.iter().map(|(waiver, effect)| format!("`{waiver}` {effect}"))));
    }
    blocks.extend(section("What it reached", &words::reach_lines(result)));
    blocks.extend(section("Not checked", &result.not_checked));
    blocks.extend(section("Permitted by the guarantee", &words::permitted(result)));
    if result.configurations.len() > 1 {
        blocks.extend(configurations(result));
    }
    blocks.join("\n\n") + "\n"
}

fn cards(result: &CampaignResult) -> Vec<String> {
    let (cards, more) = words::cards(result);
    let mut blocks = Vec::new();
    for card in cards {
        blocks.push(format!("### {}: {}", card.label, text(&card.title)));
        blocks.push(text(&card.explanation));
        let Some(first) = card.examples.first() else { continue };
        let also = card.examples.iter().skip(1).map(|run| format!(", `{}`", run.folder)).collect::<String>();
        blocks.push(format!(
            "Seed {} of {}. Kept in `{}`{also}.",
            first.seed,
            text(&first.configuration),
            first.folder
        ));
        if card.outcome != Outcome::Expected {
            blocks.push(shell(&format!("{}\n{}", first.replay, first.run)));
        }
    }
    blocks.extend(words::left_out(more, "group"));
    blocks
}

fn configurations(result: &CampaignResult) -> Vec<String> {
    let mut table = "| Configuration | Expects | Runs | Outcomes |\n|---|---|--:|---|".to_owned();
    for entry in result.configurations.iter().take(MAX_CONFIGURATIONS) {
        let (expect, outcomes) = (entry.expect.unwrap_or(Verdict::Pass), entry.outcomes);
        table +=
            &format!("\n| {} | {expect} | {} | {outcomes} |", text(&entry.name), number(outcomes.finished));
    }
    let rest =
        words::left_out(result.configurations.len().saturating_sub(MAX_CONFIGURATIONS), "configuration");
    ["### Configurations".to_owned(), table].into_iter().chain(rest).collect()
}

fn section(heading: &str, lines: &[String]) -> Option<String> {
    (!lines.is_empty()).then(|| format!("### {heading}\n\n{}", list(lines.iter().map(|line| text(line)))))
}

fn list(items: impl Iterator<Item = String>) -> String {
    items.map(|item| format!("- {item}")).collect::<Vec<_>>().join("\n")
}

/// Foreign text on one line, where nothing in it can become markup or a link.
fn text(foreign: &str) -> String {
    let mut escaped = String::new();
    for character in visible(foreign).trim().chars() {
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
fn shell(commands: &str) -> String {
    let longest = commands.split(|character| character != '`').map(str::len).max().unwrap_or_default();
    let fence = "`".repeat(longest.max(2) + 1);
    format!("{fence}sh\n{}\n{fence}", visible(commands))
}

/// Spells out the characters that a reader would not see, and those that XML forbids.
pub(super) fn visible(foreign: &str) -> String {
    let mut shown = String::with_capacity(foreign.len());
    for character in foreign.chars() {
        if is_invisible(character) || matches!(character, '\u{fffe}' | '\u{ffff}') {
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
