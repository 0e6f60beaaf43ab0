//! The closing summary of a campaign.

use super::{CampaignResult, words};
use crate::terminal::{INDENT, inconclusive_rows, report_row, rows, verdict_row};
use crate::text::printable;

const MAX_CONFIGURATIONS: usize = 20;

/// With `colour`, the verdict is highlighted for a terminal.
pub fn summary(result: &CampaignResult, colour: bool) -> String {
    let mut text = String::new();
    for (label, fact) in words::facts(result).into_iter().chain(words::totals(result)) {
        text += &rows(label, [fact]);
    }
    text += &rows("Coverage", words::coverage_lines(result));
    if result.configurations.len() > 1 {
        let shown = result.configurations.iter().take(MAX_CONFIGURATIONS);
        let rest = words::left_out(result.configurations.len() - shown.len(), "configuration");
        text +=
            &rows("By config", shown.map(|entry| format!("{}: {}", entry.name, entry.outcomes)).chain(rest));
    }
    text += &rows("Permitted", words::permitted(result));
    text += &rows("Not checked", &result.not_checked);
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
    text += &format!("\n{}", inconclusive_rows(result.verdict, &result.inconclusive));
    text += &report_row(&result.folder);
    text + &verdict_row(result.verdict, words::headline(result), colour)
}
