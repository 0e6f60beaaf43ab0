//! The closing summary of a campaign.

use highwater_checker::Verdict;
use textwrap::{Options, WordSplitter};

use super::{CampaignResult, words};
use crate::text::printable;

const WIDTH: usize = 100;
const INDENT: &str = "             ";
const MAX_CONFIGURATIONS: usize = 20;

/// With `colour`, the verdict is highlighted for a terminal.
pub fn summary(result: &CampaignResult, colour: bool) -> String {
    let mut text = String::new();
    for (label, fact) in words::facts(result).into_iter().chain(words::load(result)) {
        text += &rows(label, [fact]);
    }
    text += &rows("Reached", words::reach_lines(result));
    if result.configurations.len() > 1 {
        let shown = result.configurations.iter().take(MAX_CONFIGURATIONS);
        let rest = words::left_out(result.configurations.len() - shown.len(), "configuration");
        text += &rows("Matrix", shown.map(|entry| format!("{}: {}", entry.name, entry.outcomes)).chain(rest));
    }
    text += &rows("Permitted", words::permitted(result));
    text += &rows("Not checked", result.not_checked.iter().cloned());
    text +=
        &rows("Waivers", words::waivers(result).iter().map(|(waiver, effect)| format!("{waiver} {effect}")));
    let (cards, more) = words::cards(result);
    for card in cards {
        text += &format!("\n{}", rows(card.label, [format!("{}: {}", card.title, card.explanation)]));
        // Never wrapped, so that they can be pasted.
        for command in card.examples.iter().take(1).flat_map(|run| [&run.replay, &run.run]) {
            text += &format!("{INDENT}{}\n", printable(command));
        }
    }
    text += &rows("", words::left_out(more, "group"));
    text += &format!("\n{}", rows("Unproven", result.inconclusive.iter().cloned()));
    text += &format!("{:13}{}/report.html\n", "Report", printable(result.folder.trim_end_matches('/')));
    let verdict = rows(&result.verdict.name().to_uppercase(), [words::headline(result)]);
    let paint = match result.verdict {
        _ if !colour => return text + &verdict,
        Verdict::Pass => 32,
        Verdict::Violation => 31,
        Verdict::Inconclusive => 33,
    };
    format!("{text}\x1b[1;{paint}m{}\x1b[0m\n", verdict.trim_end())
}

/// The label stands before the first of them.
fn rows(label: &str, texts: impl IntoIterator<Item = String>) -> String {
    let label = format!("{label:0$}", INDENT.len());
    let labels = std::iter::once(label.as_str()).chain(std::iter::repeat(INDENT));
    let options = Options::new(WIDTH).subsequent_indent(INDENT).word_splitter(WordSplitter::NoHyphenation);
    let row = |(label, text): (_, String)| {
        textwrap::fill(&printable(&text), options.clone().initial_indent(label).break_words(false)) + "\n"
    };
    labels.zip(texts).map(row).collect()
}
