//! A campaign's `report.html`: the verdict, what failed and how to see it again, then what was reached.

use super::words::{self, Card};
use super::{CampaignResult, Outcome, Outcomes, RunEntry, Witness};
use crate::html::markup::{badge, bullets, card, table};
use crate::html::page::{Page, Text, verdict_heading};
use crate::text::number;

const STYLE: &str = include_str!("campaign.css");
/// Squares over all configurations, and rows in the table of runs. `result.json` has every run.
const MAX_SQUARES: usize = 600;
const MAX_ROWS: usize = 200;

pub fn html(result: &CampaignResult) -> String {
    let (cards, more) = words::cards(result);
    let (grave, slight) = cards.split_at(cards.iter().take_while(|card| is_grave(card)).count());
    let cards = |cards: &[Card]| cards.iter().map(|card| group(card, result)).collect::<String>();
    let waivers = words::waivers(result).into_iter();
    let waivers = waivers.map(|(waiver, effect)| format!("<code>{}</code> {}", Text(waiver), Text(effect)));
    let body = [
        verdict_heading(result.verdict, &words::headline(result)),
        format!("<div class=\"columns\">{}{}</div>", overview(result), reach(result)),
        list("Why this proves nothing", as_html(&result.inconclusive)),
        cards(grave),
        configurations(result),
        list("Waivers", waivers),
        cards(slight),
        note(words::left_out(more, "group")),
        format!(
            "<div class=\"columns\">{}{}</div>",
            list("Not checked", as_html(&result.not_checked)),
            list("Permitted by the guarantee", as_html(&words::permitted(result)))
        ),
        shards(result),
        runs(result),
    ];
    let title = format!("{}: {}", words::title(result), result.verdict);
    Page { title: &title, body: &body.concat(), styles: &[STYLE], scripts: &[] }.render()
}

fn is_grave(card: &Card) -> bool {
    card.outcome == Outcome::Failed || card.label == "Unproven"
}

fn as_html(lines: &[String]) -> impl Iterator<Item = String> {
    lines.iter().map(|line| Text(line).to_string())
}

fn list(heading: &str, items: impl Iterator<Item = String>) -> String {
    let items = Vec::from_iter(items);
    if items.is_empty() { String::new() } else { card(heading, &bullets(items.into_iter())) }
}

fn note(text: Option<String>) -> String {
    text.map(|text| format!("<p class=\"muted\">{}</p>", Text(text))).unwrap_or_default()
}

fn facts(facts: impl IntoIterator<Item = (&'static str, String)>) -> String {
    let rows = facts.into_iter().map(|(label, fact)| format!("<dt>{label}</dt><dd>{}</dd>\n", Text(fact)));
    format!("<dl class=\"facts\">{}</dl>", rows.collect::<String>())
}

fn overview(result: &CampaignResult) -> String {
    let [_, records] = words::load(result);
    card(
        &result.name.as_ref().map_or("Campaign".to_owned(), |name| format!("Campaign: {name}")),
        &facts(words::facts(result).into_iter().chain([records])),
    )
}

fn reach(result: &CampaignResult) -> String {
    let tiles = words::reach(result).map(|reach| {
        format!(
            "<li{}><b>{}</b> {}{} <small>{}</small></li>",
            if reach.total == 0 { " class=\"unreached\"" } else { "" },
            number(reach.total),
            reach.noun,
            if reach.total == 1 { "" } else { "s" },
            words::in_runs(reach.runs, result)
        )
    });
    card(
        "What it reached",
        &format!(
            "<ul class=\"tiles\">{}</ul>{}",
            tiles.concat(),
            facts(words::load(result).into_iter().take(1))
        ),
    )
}

/// A run without a page died before its verdict, and its folder is all there is.
fn href(witness: &Witness) -> Text<&str> {
    Text(witness.page.as_deref().unwrap_or(&witness.folder))
}

fn link(witness: &Witness) -> String {
    format!("<a href=\"{}\">seed {}</a>", href(witness), witness.seed)
}

fn group(card: &Card, result: &CampaignResult) -> String {
    let Card { label, outcome, title, explanation, examples } = card;
    let mut html = format!(
        "<section class=\"card group {outcome}\"><h2>{} {}</h2>\n<p>{}</p>\n",
        badge(*outcome, label),
        Text(title),
        Text(explanation)
    );
    if let Some((first, others)) = examples.split_first() {
        let of = if result.configurations.len() > 1 {
            format!(", {}", Text(&first.configuration))
        } else {
            String::new()
        };
        let others = others.iter().map(link).reduce(|links, link| links + ", " + &link);
        html += &format!(
            "<p><a class=\"open\" href=\"{}\">See what happened in seed {}</a>{of}{}</p>\n\
             <dl class=\"facts\"><dt>Replay</dt><dd><pre>{}</pre></dd><dt>Run anew</dt><dd><pre>{}</pre></dd></dl>",
            href(first),
            first.seed,
            others.map(|links| format!(". Also {links}.")).unwrap_or_default(),
            Text(&first.replay),
            Text(&first.run)
        );
    }
    html + "</section>\n"
}

fn gravest(outcomes: &Outcomes) -> Outcome {
    let counts = [
        (outcomes.failed, Outcome::Failed),
        (outcomes.inconclusive, Outcome::Inconclusive),
        (outcomes.waived, Outcome::Waived),
        (outcomes.expected, Outcome::Expected),
        (outcomes.passed, Outcome::Passed),
    ];
    counts.into_iter().find(|(count, _)| *count > 0).map_or(Outcome::Inconclusive, |(_, outcome)| outcome)
}

fn configurations(result: &CampaignResult) -> String {
    let mut runs = vec![Vec::new(); result.configurations.len()];
    result.runs.iter().for_each(|run| runs[run.configuration].push(run));
    let room = MAX_SQUARES.div_ceil(runs.len().max(1));
    let rows = result.configurations.iter().zip(runs).map(|(entry, runs)| {
        [
            format!(
                "<details><summary>{}</summary><pre>{}</pre></details>",
                Text(&entry.name),
                Text(&entry.command)
            ),
            words::expects(entry),
            badge(gravest(&entry.outcomes), &entry.outcomes.to_string()),
            squares(runs, room),
        ]
    });
    let table = table(&["Configuration", "Expects", "Outcomes", "Each run"], rows);
    card("Configurations", &format!("<div class=\"matrix\">{table}</div>"))
}

/// Where there are too many, passes give way first.
fn squares(mut runs: Vec<&RunEntry>, room: usize) -> String {
    let hidden = runs.len().saturating_sub(room);
    runs.sort_by_key(|run| urgency(run));
    runs.truncate(room);
    runs.sort_by_key(|run| run.seed);
    let square = |run: &RunEntry| {
        let (outcome, label) = (run.outcome, format!("seed {}: {}", run.seed, run.outcome));
        let common = format!("class=\"square {outcome}\" title=\"{label}\"");
        match &run.witness {
            Some(witness) => format!("<a {common} aria-label=\"{label}\" href=\"{}\"></a>", href(witness)),
            None => format!("<span {common} aria-hidden=\"true\"></span>"),
        }
    };
    let more =
        (hidden > 0).then(|| format!("<span class=\"muted\">and {} more</span>", number(hidden as u64)));
    format!("<div class=\"squares\">{}</div>", runs.into_iter().map(square).chain(more).collect::<String>())
}

fn urgency(run: &RunEntry) -> usize {
    let order = [Outcome::Failed, Outcome::Inconclusive, Outcome::Waived, Outcome::Expected];
    order.iter().take_while(|outcome| **outcome != run.outcome).count()
}

fn shards(result: &CampaignResult) -> String {
    if !result.merged || result.shard_count == 1 {
        return String::new();
    }
    let present = result.shards.iter().map(|entry| {
        (entry.shard, entry.state.to_string(), badge(gravest(&entry.outcomes), &entry.outcomes.to_string()))
    });
    let missing = result
        .missing_shards
        .iter()
        .map(|shard| (*shard, badge(Outcome::Inconclusive, "missing"), String::new()));
    let mut rows: Vec<_> = missing.chain(present).take(MAX_ROWS).collect();
    rows.sort();
    let rows = rows
        .into_iter()
        .map(|(shard, state, outcomes)| [format!("{shard}/{}", result.shard_count), state, outcomes]);
    card("Shards", &table(&["Shard", "State", "Outcomes"], rows))
}

fn runs(result: &CampaignResult) -> String {
    let mut notable: Vec<_> =
        result.runs.iter().filter(|run| run.witness.is_some() || run.first_try.is_some()).collect();
    if notable.is_empty() {
        return String::new();
    }
    notable.sort_by_key(|run| urgency(run));
    let rows = notable.iter().take(MAX_ROWS).map(|run| {
        [
            run.witness.as_ref().map_or_else(|| format!("seed {}", run.seed), link),
            badge(run.outcome, run.outcome.name()),
            Text(&result.configurations[run.configuration].name).to_string(),
            Text(words::run_note(run)).to_string(),
            words::duration(run.seconds),
        ]
    });
    let table = table(&["Run", "Outcome", "Configuration", "What it found", "Took"], rows);
    let rest = note(words::left_out(notable.len().saturating_sub(MAX_ROWS), "such run"));
    card("Runs that did not simply pass", &format!("<div class=\"runs\">{table}</div>{rest}"))
}
