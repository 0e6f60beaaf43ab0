//! The list of findings, and a section for each of their examples.

use highwater_checker::{Example, Finding, RunResult};

use super::page::Text;
use super::story::{ExampleId, Stories};
use super::words::{quoted, seconds};
use super::{cycle, markup};
use crate::text::number;
use crate::words::{blame, consequences, place};

pub fn list_html(findings: &[Finding]) -> String {
    let item = |(index, finding): (usize, &Finding)| {
        let notes = consequences(finding).into_iter().chain([format!("At fault: {}.", blame(finding.blame))]);
        let echoes = format!("<p class=\"muted\">{}</p>", Vec::from_iter(notes).join(" "));
        format!(
            "<li class=\"finding {}\"><h3>{}</h3><p>{}</p>{echoes}{}</li>\n",
            permission(finding),
            heading(finding),
            with_settings_marked(&explanation(finding, &findings[..index])),
            links(index, finding),
        )
    };
    format!("<ul class=\"findings\">\n{}</ul>", findings.iter().enumerate().map(item).collect::<String>())
}

pub fn examples(result: &RunResult, stories: &Stories) -> String {
    let of_finding = |(index, finding): (usize, &Finding)| {
        let sections = finding.examples.iter().enumerate();
        sections.map(|(nth, example)| section((index, nth), finding, example, stories)).collect::<String>()
    };
    result.findings.iter().enumerate().map(of_finding).collect()
}

fn section(id: ExampleId, finding: &Finding, example: &Example, stories: &Stories) -> String {
    let told = stories.tell(id);
    let span =
        told.span.map(|(from, to)| format!(" data-from=\"{}\" data-to=\"{}\"", seconds(from), seconds(to)));
    let partition = example.partition.map(|partition| format!(" data-partition=\"{partition}\""));
    let offset = example.offset.map(|offset| format!(" data-offset=\"{offset}\""));
    let data: String = [span, partition, offset].into_iter().flatten().collect();
    let place = match &example.key {
        Some(key) => format!("key {}", Text(quoted(key))),
        None => place(example),
    };
    let (detail, log) = example.detail.split_once('\n').unwrap_or((&example.detail, ""));
    let log = if log.is_empty() { String::new() } else { format!("<pre>{}</pre>", Text(log)) };
    let anchor = anchor(id);
    format!(
        "<section class=\"card example {}\" id=\"{anchor}\" tabindex=\"-1\" aria-labelledby=\"{anchor}-title\"{data}>\n\
         <header><h2 id=\"{anchor}-title\">{} {}: {}</h2>{}</header>\n<p>{}</p>\n\
         <div class=\"story\">{}</div>{log}{}</section>\n",
        permission(finding),
        badge(finding),
        finding.kind,
        if place.is_empty() { name(id.1, example) } else { place },
        if finding.examples.len() > 1 { links(id.0, finding) } else { String::new() },
        Text(detail),
        told.html,
        cycle::html(&example.cycle),
    )
}

fn anchor((finding, example): ExampleId) -> String {
    format!("finding-{}-{}", finding + 1, example + 1)
}

fn permission(finding: &Finding) -> &'static str {
    if finding.permitted { "permitted" } else { "violation" }
}

fn badge(finding: &Finding) -> String {
    markup::badge(permission(finding), permission(finding))
}

fn heading(finding: &Finding) -> String {
    let cause =
        finding.cause.map(|cause| format!(" <span class=\"muted\">({cause})</span>")).unwrap_or_default();
    format!("{} {} {}{cause}", badge(finding), number(finding.count), finding.kind)
}

fn name(nth: usize, example: &Example) -> String {
    match (example.value, example.offset) {
        _ if !example.cycle.is_empty() => format!("cycle {}", nth + 1),
        (Some(value), _) if example.key.is_none() => format!("record {value}"),
        (_, Some(offset)) if example.key.is_none() => format!("offset {offset}"),
        _ => format!("example {}", nth + 1),
    }
}

fn links(index: usize, finding: &Finding) -> String {
    if finding.examples.is_empty() {
        return String::new();
    }
    let link = |(nth, example)| format!(" <a href=\"#{}\">{}</a>", anchor((index, nth)), name(nth, example));
    let links: String = finding.examples.iter().enumerate().map(link).collect();
    format!(
        "<div class=\"examples\" role=\"group\" aria-label=\"Examples of {}\">Show{links}</div>",
        finding.kind
    )
}

/// One event often makes two findings, which differ only in their first sentence.
fn explanation(finding: &Finding, earlier: &[Finding]) -> String {
    let Some((what, why)) = finding.explanation.split_once(". ") else { return finding.explanation.clone() };
    let tells_it = |other: &&Finding| other.explanation.split_once(". ").is_some_and(|(_, told)| told == why);
    match earlier.iter().find(tells_it).filter(|_| finding.cause.is_some()) {
        Some(other) => format!("{what}. The cause and the remedy are those of {} above.", other.kind),
        None => finding.explanation.clone(),
    }
}

/// Sets each `name=value` as code, since that is what the reader has to change.
fn with_settings_marked(text: &str) -> String {
    let mark = |word: &str| {
        let setting = word.trim_end_matches([',', '.', ';', ':']);
        let is_setting =
            setting.contains('=') && setting.chars().all(|c| c.is_alphanumeric() || "=._-".contains(c));
        if is_setting {
            format!("<code>{}</code>{}", Text(setting), &word[setting.len()..])
        } else {
            Text(word).to_string()
        }
    };
    text.split(' ').map(mark).collect::<Vec<_>>().join(" ")
}
