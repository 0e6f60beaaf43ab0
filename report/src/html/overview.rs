//! The top of the page: the verdict and why, what was tried, and what was counted.

use highwater_checker::RunResult;
use highwater_checker::availability::Availability;
use highwater_history::Guarantee;
use maud::{Markup, html};

use super::markup::{self, verdict_heading};
use super::words::{list, quoted};
use super::{PlantedBug, Setup, findings};
use crate::text::{commas, counted, number};
use crate::{availability, words};

const MAX_CHANGES_OF_A_KIND: usize = 25;
const MAX_FAULTS: usize = 12;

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

pub fn html(result: &RunResult, setup: &Setup, scenario_faults: &[String]) -> Markup {
    html! {
        (verdict_heading(result.verdict, &words::headline(result)))
        @if let Some(bug) = &setup.bug { (planted_bug(bug)) }
        div.overview {
            section.card {
                (sentences(words::inconclusive_heading(result.verdict), &result.inconclusive))
                h2 { "Findings" }
                (findings::list(&result.findings))
                (sentences("Not checked", &result.not_checked))
                @if let Some(measured) = &result.availability { (outages(measured)) }
            }
            section.card {
                h2 { "What was tried" }
                dl.facts { (markup::facts(facts(result, setup))) (shortened_timeouts(result)) }
                (records(result))
                (sentences("Faults, in order", scenario_faults))
                (sentences("Changes to the cluster", &words::changes(result, MAX_CHANGES_OF_A_KIND)))
            }
        }
    }
}

/// Warns the reader not to take the findings for defects of Kafka.
fn planted_bug(PlantedBug { name, summary }: &PlantedBug) -> Markup {
    html! {
        p.planted {
            b { "A bug was planted in this broker:" } " " code { (quoted(name)) } "."
            @if let Some(summary) = summary { " " (summary) "." }
            " The checker did not know about it. This run says nothing about Kafka."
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

fn outages(measured: &Availability) -> Markup {
    let worst = availability::worst_faults(measured, MAX_FAULTS);
    let lines = [availability::totals(measured)].into_iter().chain(availability::caveat(measured));
    let latencies = availability::latencies(measured).into_iter().map(|line| format!("latency under {line}"));
    html! {
        (sentences("Availability", &Vec::from_iter(lines.chain(latencies))))
        @if !worst.is_empty() {
            div.scrolls { table.outages {
                tr {
                    th scope="col" { "Costliest faults" }
                    @for name in ["No writes", "No reads"] { th.number scope="col" { (name) } }
                }
                @for fault in worst {
                    tr {
                        th scope="row" { (availability::fault(fault)) }
                        td.number { (availability::length(fault.without_writes_ms)) }
                        td.number { (fault.without_reads_ms.map(availability::length).unwrap_or_default()) }
                    }
                }
            } }
        }
    }
}

fn facts(result: &RunResult, setup: &Setup) -> Vec<(&'static str, String)> {
    let mut rows = match &result.imported {
        Some(imported) => {
            let [history, options] = words::imported(imported, result.seconds);
            let cluster = "not described in a Jepsen history, so there is no timeline".to_owned();
            vec![("History", history), ("Rules", format!("Jepsen’s, with {options}")), ("Cluster", cluster)]
        }
        None => vec![
            ("Target", target(result)),
            ("Run", run(result)),
            ("Topic", words::topic(result)),
            ("Faults", list(words::faults(result))),
            (
                "Observed",
                commas([words::effects(result)].into_iter().chain(words::workload_counts(&result.counts))),
            ),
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

fn target(result: &RunResult) -> String {
    let setting = match (result.simulated, result.sandboxed) {
        (true, _) => "simulated",
        (false, true) => "in the sandbox",
        (false, false) => "without the sandbox",
    };
    let (brokers, elr) = (counted(result.brokers as u64, "broker"), words::elr(result));
    format!("{}, {brokers}, {elr}, {setting}", words::target(result))
}

fn run(result: &RunResult) -> String {
    let RunResult { workload, seed, seconds, .. } = result;
    let interrupted = if result.interrupted { ", interrupted" } else { "" };
    let plan = result.scenario.as_ref().map(|name| format!("{name}, ")).unwrap_or_default();
    format!("{plan}seed {seed}, {workload} workload, {seconds:.1} s{interrupted}")
}

fn guarantee(guarantee: Guarantee) -> String {
    let meaning = match guarantee {
        Guarantee::Committed => "no committed record may be lost",
        Guarantee::Acknowledged => "no acknowledged record may be lost",
        Guarantee::Kafka => "only what Kafka’s design forbids is a violation",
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
