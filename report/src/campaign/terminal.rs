//! The closing summary of a campaign.

use super::{CampaignResult, words};
use crate::terminal::{INDENT, report_row, rows, verdict_row};
use crate::text::printable;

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
    text += &report_row(&result.folder);
    text + &verdict_row(result.verdict, words::headline(result), colour)
}
