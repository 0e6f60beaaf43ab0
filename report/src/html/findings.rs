//! The list of findings, and a section for each of their examples.

use highwater_checker::{Example, Finding, RunResult};
use maud::{Markup, html};

use super::story::{ExampleId, Stories};
use super::words::{quoted, seconds};
use super::{cycle, markup};
use crate::text::number;
use crate::words::{at_fault, consequences, place};

pub fn list(findings: &[Finding]) -> Markup {
    if findings.is_empty() {
        return html! { p.muted { "No anomaly was found." } };
    }
    html! {
        ul.findings { @for (index, finding) in findings.iter().enumerate() {
            li.finding.(permission(finding)) {
                h3 {
                    (badge(finding)) " " (number(finding.count)) " " (finding.kind)
                    @if let Some(cause) = finding.cause { " " span.muted { "(" (cause) ")" } }
                }
                p { (with_settings_marked(&explanation(finding, &findings[..index]))) }
                p.muted {
                    @if let Some(sentence) = consequences(finding) { (sentence) " " }
                    (at_fault(finding.blame))
                }
                @if !finding.examples.is_empty() { (links(index, finding)) }
            }
        } }
    }
}

pub fn examples(result: &RunResult, stories: &Stories) -> Markup {
    html! {
        @for (index, finding) in result.findings.iter().enumerate() {
            @for (nth, example) in finding.examples.iter().enumerate() {
                (section((index, nth), finding, example, stories))
            }
        }
    }
}

fn section(id: ExampleId, finding: &Finding, example: &Example, stories: &Stories) -> Markup {
    let story = stories.render(id);
    let (from, to) = story.span.map(|(from, to)| (seconds(from), seconds(to))).unzip();
    let place = example.key.as_ref().map_or_else(|| place(example), |key| format!("key {}", quoted(key)));
    let place = if place.is_empty() { name(id.1, example) } else { place };
    let (detail, log) = example.detail.split_once('\n').unwrap_or((&example.detail, ""));
    let title_id = anchor(id) + "-title";
    html! {
        section.card.example.(permission(finding)) id=(anchor(id)) tabindex="-1" aria-labelledby=(title_id)
            data-from=[from] data-to=[to] data-partition=[example.partition] data-offset=[example.offset]
        {
            header {
                h2 id=(title_id) { (badge(finding)) " " (finding.kind) ": " (place) }
                @if finding.examples.len() > 1 { (links(id.0, finding)) }
            }
            p { (detail) }
            div.story { (story.html) }
            @if !log.is_empty() { pre { (log) } }
            (cycle::html(&example.cycle))
        }
    }
}

fn anchor((finding, example): ExampleId) -> String {
    format!("finding-{}-{}", finding + 1, example + 1)
}

fn permission(finding: &Finding) -> &'static str {
    if finding.permitted { "permitted" } else { "violation" }
}

fn badge(finding: &Finding) -> Markup {
    markup::badge(permission(finding), permission(finding))
}

fn name(nth: usize, example: &Example) -> String {
    match (example.value, example.offset) {
        _ if !example.cycle.is_empty() => format!("cycle {}", nth + 1),
        (Some(value), _) if example.key.is_none() => format!("record {value}"),
        (_, Some(offset)) if example.key.is_none() => format!("offset {offset}"),
        _ => format!("example {}", nth + 1),
    }
}

fn links(index: usize, finding: &Finding) -> Markup {
    html! {
        div.examples role="group" aria-label={ "Examples of " (finding.kind) } {
            "Show"
            @for (nth, example) in finding.examples.iter().enumerate() {
                " " a href={ "#" (anchor((index, nth))) } { (name(nth, example)) }
            }
        }
    }
}

/// One event often makes two findings, which differ only in their first sentence.
fn explanation(finding: &Finding, earlier: &[Finding]) -> String {
    let Some((what, why)) = finding.explanation.split_once(". ") else { return finding.explanation.clone() };
    let has_same_cause =
        |other: &&Finding| other.explanation.split_once(". ").is_some_and(|(_, rest)| rest == why);
    match earlier.iter().find(has_same_cause).filter(|_| finding.cause.is_some()) {
        Some(other) => format!("{what}. The cause and the fix are the same as for {} above.", other.kind),
        None => finding.explanation.clone(),
    }
}

/// Shows each `name=value` as code, since that is what the reader has to change.
fn with_settings_marked(text: &str) -> Markup {
    let is_setting =
        |word: &str| word.contains('=') && word.chars().all(|c| c.is_alphanumeric() || "=._-".contains(c));
    html! {
        @for word in text.split_inclusive(' ') {
            @let bare = word.trim_end_matches([' ', ',', '.', ';', ':']);
            @if is_setting(bare) { code { (bare) } (&word[bare.len()..]) } @else { (word) }
        }
    }
}
