//! The top of the page: the verdict and why, what was tried, and what was counted.

use highwater_checker::{Imported, RunResult, Verdict};
use highwater_history::{FaultKind, Guarantee};
use maud::{Markup, html};

use super::markup::{self, verdict_heading};
use super::words::{list, quoted};
use super::{PlantedBug, Setup, findings};
use crate::text::{counted, number};
use crate::words;

const MAX_CHANGES_OF_A_KIND: usize = 25;

pub fn title(result: &RunResult, setup: &Setup) -> String {
    let RunResult { verdict, target, seed, .. } = result;
    let bug = setup.bug.as_ref().map(|bug| format!(" with planted bug {}", quoted(&bug.name)));
    let target = format!("{target}{}", bug.unwrap_or_default());
    match (&result.imported, &result.scenario) {
        (Some(_), _) => format!("{verdict}: a Jepsen history"),
        (None, Some(scenario)) => format!("{verdict}: {scenario} on {target}, seed {seed}"),
        (None, None) => format!("{verdict}: {target}, seed {seed}"),
    }
}

/// `script` has the faults of a scenario in order.
pub fn html(result: &RunResult, setup: &Setup, script: &[String]) -> Markup {
    let unproven = match result.verdict {
        Verdict::Inconclusive => "Why this run proves nothing",
        _ => "What else went wrong",
    };
    html! {
        (verdict_heading(result.verdict, &words::headline(result)))
        @if let Some(bug) = &setup.bug { (planted_bug(bug)) }
        div.overview {
            section.card {
                (sentences(unproven, &result.inconclusive))
                h2 { "Findings" }
                (findings::list(&result.findings))
                (sentences("Not checked", &result.not_checked))
            }
            section.card {
                h2 { "What was tried" }
                dl.facts { (markup::facts(facts(result, setup))) (shortened_timeouts(result)) }
                (records(result))
                (sentences("Faults, in order", script))
                (sentences("Changes to the cluster", &words::changes(result, MAX_CHANGES_OF_A_KIND)))
            }
        }
    }
}

/// Nobody should take what it causes for a defect of Kafka.
fn planted_bug(PlantedBug { name, summary }: &PlantedBug) -> Markup {
    html! {
        p.planted {
            b { "A bug was planted in this broker:" } " " code { (quoted(name)) } "."
            @if let Some(summary) = summary { " " (summary) "." }
            " The checker was not told, and this run says nothing about Kafka."
        }
    }
}

fn sentences(heading: &str, sentences: &[String]) -> Markup {
    html! {
        @if !sentences.is_empty() {
            h2 { (heading) }
            ul.caveats { @for sentence in sentences { li { (sentence) } } }
        }
    }
}

fn facts(result: &RunResult, setup: &Setup) -> Vec<(&'static str, String)> {
    let mut rows = match &result.imported {
        Some(imported) => import(imported, result.seconds),
        None => vec![
            ("Target", target(result)),
            ("Run", run(result)),
            ("Topic", topic(result)),
            ("Faults", list(words::faults(result))),
            ("Reached", reached(result)),
            ("Guarantee", guarantee(result.guarantee)),
        ],
    };
    if let Some(description) = &setup.description {
        rows.insert(0, ("Scenario", description.clone()));
    }
    rows.extend(result.client.clone().map(|library| ("Client", library)));
    rows.extend(result.app.as_ref().map(|app| ("Service", words::app_counts(app))));
    rows
}

fn import(imported: &Imported, seconds: f64) -> Vec<(&'static str, String)> {
    let (operations, keys) = (counted(imported.operations, "operation"), counted(imported.keys, "key"));
    let ww_deps = if imported.ww_deps { "on" } else { "off" };
    vec![
        ("History", format!("from Jepsen or Maelstrom: {operations} on {keys}, {seconds:.1} s")),
        ("Rules", format!("Jepsen’s, with sub-via {} and ww-deps {ww_deps}", list(&imported.sub_via))),
        ("Cluster", "not described in such a history, so there is no timeline".to_owned()),
    ]
}

fn target(result: &RunResult) -> String {
    let version = words::unnamed_version(result);
    let version = version.map(|version| format!(" as Kafka {version}")).unwrap_or_default();
    let setting = match (result.simulated, result.sandboxed) {
        (true, _) => "simulated",
        (false, true) => "in the sandbox",
        (false, false) => "without the sandbox",
    };
    let (brokers, elr) = (counted(result.brokers as u64, "broker"), words::elr(result));
    format!("{}{version}, {brokers}, {elr}, {setting}", result.target)
}

fn run(result: &RunResult) -> String {
    let RunResult { workload, seed, seconds, .. } = result;
    let interrupted = if result.interrupted { ", interrupted" } else { "" };
    let plan = result.scenario.as_ref().map(|name| format!("{name}, ")).unwrap_or_default();
    format!("{plan}seed {seed}, {workload} workload, {seconds:.1} s{interrupted}")
}

fn topic(RunResult { topic, .. }: &RunResult) -> String {
    let flush = topic.flush_messages.map(|count| format!(", flush.messages={count}")).unwrap_or_default();
    let unclean = if topic.unclean_election { ", unclean.leader.election.enable=true" } else { "" };
    let (partitions, copies) = (counted(topic.partitions.into(), "partition"), topic.replication_factor);
    format!(
        "{partitions}, replication factor {copies}, min.insync.replicas={}{flush}{unclean}",
        topic.min_insync_replicas
    )
}

fn reached(RunResult { counts, faults, .. }: &RunResult) -> String {
    let events = [
        (counts.leader_changes, "leader change"),
        (counts.isr_shrinks, "ISR shrink"),
        (counts.truncations, "truncation"),
    ];
    let bytes = faults.contains_key(&FaultKind::PowerLoss).then(|| words::discarded(counts.discarded_bytes));
    events
        .iter()
        .map(|(count, noun)| counted(*count, noun))
        .chain((counts.outages > 0).then(|| counted(counts.outages, "broker outage")))
        .chain(bytes)
        .chain(words::workload_counts(counts))
        .collect::<Vec<_>>()
        .join(", ")
}

fn guarantee(guarantee: Guarantee) -> String {
    let meaning = match guarantee {
        Guarantee::Committed => "no committed record may be lost",
        Guarantee::Acknowledged => "no acknowledged record may be lost",
        Guarantee::Kafka => "only what Kafka’s design forbids counts",
    };
    format!("{guarantee}: {meaning}")
}

fn shortened_timeouts(RunResult { shortened_timeouts: timeouts, .. }: &RunResult) -> Markup {
    html! {
        @if !timeouts.is_empty() {
            dt { "Timeouts" }
            dd { details {
                summary { (timeouts.len()) " shortened" }
                pre { @for (name, value) in timeouts { (name) "=" (value) "\n" } }
            } }
        }
    }
}

fn records(RunResult { counts, .. }: &RunResult) -> Markup {
    html! {
        @if !counts.by_acks.is_empty() {
            div.scrolls { table.records {
                tr {
                    th scope="col" { "Records" }
                    @for name in ["Sent", "Acked", "Unknown", "Failed", "Missing"] {
                        th.number scope="col" { (name) }
                    }
                }
                @for (acks, it) in &counts.by_acks {
                    tr {
                        th scope="row" { "acks=" (acks) }
                        @for count in [it.sent, it.acknowledged, it.unknown, it.failed, it.missing] {
                            td.number { (number(count)) }
                        }
                    }
                }
            } }
        }
        p.totals { (words::totals(counts)) }
    }
}
