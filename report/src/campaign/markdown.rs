//! `summary.md`, in GitHub's Markdown. It links nothing, since a job summary is shown apart from the files.

use super::{CampaignResult, Outcome, words};
use crate::markdown::{list, opening, section, shell, text};
use crate::text::number;
use crate::words::inconclusive_heading;

const MAX_CONFIGURATIONS: usize = 100;

pub fn markdown(result: &CampaignResult) -> String {
    let title = result.name.as_deref().map_or("campaign".to_owned(), text);
    let mut blocks = vec![opening(&title, result.verdict, &words::headline(result))];
    let facts = words::facts(result).into_iter().chain(words::totals(result));
    blocks.push(list(facts.map(|(label, fact)| format!("**{label}:** {}", text(&fact)))));
    blocks.extend(section(inconclusive_heading(result.verdict), &result.inconclusive));
    blocks.extend(cards(result));
    if !result.waivers.is_empty() {
        let waivers = words::waivers(result);
        blocks.push("### Waivers".to_owned());
        blocks.push(list(waivers.iter().map(|(waiver, effect)| format!("`{waiver}` {effect}"))));
    }
    blocks.extend(section("Coverage", &words::coverage_lines(result)));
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
        let (expect, outcomes) = (words::expects(entry), entry.outcomes);
        table +=
            &format!("\n| {} | {expect} | {} | {outcomes} |", text(&entry.name), number(outcomes.finished));
    }
    let rest =
        words::left_out(result.configurations.len().saturating_sub(MAX_CONFIGURATIONS), "configuration");
    ["### Configurations".to_owned(), table].into_iter().chain(rest).collect()
}
