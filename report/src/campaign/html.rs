//! A campaign's `report.html`: the verdict, what failed and how to see it again, then the coverage.

use maud::{Markup, Render, html};

use super::words::{self, Card};
use super::{CampaignResult, KeptRun, Outcome, Outcomes, RunEntry};
use crate::html::markup::{badge, card, facts, list_card, table, verdict_heading};
use crate::html::page::Page;
use crate::text::number;
use crate::words::inconclusive_heading;

const STYLE: &str = include_str!("../../assets/campaign.css");
/// Squares over all configurations, and rows in the table of runs. `result.json` has every run.
const MAX_SQUARES: usize = 600;
const MAX_ROWS: usize = 200;

pub fn html(result: &CampaignResult) -> String {
    let (cards, more) = words::cards(result);
    let (serious, minor) = cards.split_at(cards.iter().take_while(|card| is_serious(card)).count());
    let waivers = words::waivers(result).into_iter();
    let waivers = Vec::from_iter(waivers.map(|(waiver, effect)| html! { code { (waiver) } " " (effect) }));
    let body = html! {
        (verdict_heading(result.verdict, &words::headline(result)))
        div.columns { (overview(result)) (coverage(result)) }
        (list_card(inconclusive_heading(result.verdict), &result.inconclusive))
        @for card in serious { (group(card, result)) }
        (configurations(result))
        (list_card("Waivers", &waivers))
        @for card in minor { (group(card, result)) }
        (left_out(more, "group"))
        div.columns {
            (list_card("Not checked", &result.not_checked))
            (list_card("Permitted by the guarantee", &words::permitted(result)))
        }
        @if result.merged && result.shard_count != 1 { (shards(result)) }
        (runs(result))
    };
    let title = format!("{}: {}", result.name.as_deref().unwrap_or("Campaign"), result.verdict);
    Page { title, body, styles: &[STYLE], ..Page::default() }.render()
}

fn is_serious(card: &Card) -> bool {
    card.outcome == Outcome::Failed || card.label == "Inconclusive"
}

fn left_out(count: usize, noun: &str) -> Markup {
    html! { @if let Some(text) = words::left_out(count, noun) { p.muted { (text) } } }
}

fn overview(result: &CampaignResult) -> Markup {
    let [_, records] = words::totals(result);
    let heading = result.name.as_ref().map_or("Campaign".to_owned(), |name| format!("Campaign: {name}"));
    card(&heading, html! { dl.facts { (facts(words::facts(result))) (facts([records])) } })
}

fn coverage(result: &CampaignResult) -> Markup {
    let [faults, _] = words::totals(result);
    let content = html! {
        ul.tiles { @for event in words::coverage(result) {
            li class=[(event.total == 0).then_some("unreached")] {
                b { (number(event.total)) } " " (event.noun) @if event.total != 1 { "s" }
                " " small { (words::in_runs(event.runs, result)) }
            }
        } }
        dl.facts { (facts([faults])) }
    };
    card("Coverage", content)
}

/// A run without a page died before its verdict, and its folder is all there is.
fn href(witness: &KeptRun) -> &str {
    witness.page.as_deref().unwrap_or(&witness.folder)
}

fn link(witness: &KeptRun) -> Markup {
    html! { a href=(href(witness)) { "seed " (witness.seed) } }
}

fn group(card: &Card, result: &CampaignResult) -> Markup {
    html! {
        section.card.group.(card.outcome) {
            h2 { (badge(card.outcome, card.label)) " " (card.title) }
            p { (card.explanation) }
            @if let Some((first, others)) = card.examples.split_first() {
                p {
                    a.open href=(href(first)) { "See what happened in seed " (first.seed) }
                    @if result.configurations.len() > 1 { ", " (first.configuration) }
                    @for (index, other) in others.iter().enumerate() {
                        @if index == 0 { ". Also " } @else { ", " }
                        (link(other))
                    }
                    @if !others.is_empty() { "." }
                }
                dl.facts {
                    dt { "Replay" } dd { pre { (first.replay) } }
                    dt { "Run again" } dd { pre { (first.run) } }
                }
            }
        }
    }
}

/// The counts, in the colour of the worst outcome among them.
fn outcomes_badge(outcomes: &Outcomes) -> Markup {
    let worst = outcomes.worst_first().find(|(_, count)| *count > 0);
    badge(worst.map_or(Outcome::Inconclusive, |(outcome, _)| outcome), outcomes)
}

fn configurations(result: &CampaignResult) -> Markup {
    let mut runs = vec![Vec::new(); result.configurations.len()];
    result.runs.iter().for_each(|run| runs[run.configuration].push(run));
    let room = MAX_SQUARES.div_ceil(runs.len().max(1));
    let rows = result.configurations.iter().zip(runs).map(|(entry, runs)| {
        [
            html! { details { summary { (entry.name) } pre { (entry.command) } } },
            words::expects(entry).render(),
            outcomes_badge(&entry.outcomes),
            squares(runs, room),
        ]
    });
    let table = table(&["Configuration", "Expects", "Outcomes", "Each run"], rows);
    card("Configurations", html! { div.matrix { (table) } })
}

/// If there are too many runs, those that passed are left out first.
fn squares(mut runs: Vec<&RunEntry>, room: usize) -> Markup {
    let hidden = runs.len().saturating_sub(room);
    runs.sort_by_key(|run| run.outcome);
    runs.truncate(room);
    runs.sort_by_key(|run| run.seed);
    html! {
        div.squares {
            @for run in runs {
                @let label = format!("seed {}: {}", run.seed, run.outcome);
                @match &run.witness {
                    Some(witness) => a.square.(run.outcome) title=(label) aria-label=(label) href=(href(witness)) {},
                    None => span.square.(run.outcome) title=(label) aria-hidden="true" {},
                }
            }
            @if hidden > 0 { span.muted { "and " (number(hidden as u64)) " more" } }
        }
    }
}

fn shards(result: &CampaignResult) -> Markup {
    let missing = result.missing_shards.iter().map(|shard| (*shard, None));
    let present = result.shards.iter().map(|entry| (entry.shard, Some(entry)));
    let mut shards = Vec::from_iter(missing.chain(present).take(MAX_ROWS));
    shards.sort_by_key(|(shard, _)| *shard);
    let rows = shards.into_iter().map(|(shard, entry)| {
        let name = html! { (shard) "/" (result.shard_count) };
        match entry {
            Some(entry) => [name, entry.state.name().render(), outcomes_badge(&entry.outcomes)],
            None => [name, badge(Outcome::Inconclusive, "missing"), Markup::default()],
        }
    });
    card("Shards", table(&["Shard", "State", "Outcomes"], rows))
}

fn runs(result: &CampaignResult) -> Markup {
    let mut notable: Vec<_> =
        result.runs.iter().filter(|run| run.witness.is_some() || run.first_try.is_some()).collect();
    if notable.is_empty() {
        return Markup::default();
    }
    notable.sort_by_key(|run| run.outcome);
    let rows = notable.iter().take(MAX_ROWS).map(|run| {
        [
            run.witness.as_ref().map_or_else(|| html! { "seed " (run.seed) }, link),
            badge(run.outcome, run.outcome),
            result.configurations[run.configuration].name.render(),
            words::run_note(run).render(),
            words::duration(run.seconds).render(),
        ]
    });
    let table = table(&["Run", "Outcome", "Configuration", "What it found", "Took"], rows);
    let rest = left_out(notable.len().saturating_sub(MAX_ROWS), "such run");
    card("Runs to look at", html! { div.runs { (table) } (rest) })
}
