//! The closing summary: what was tried, what happened and what to change, on one screen.

use highwater_checker::{Cause, Example, Finding, Imported, Kind, RunResult};
use highwater_history::FaultKind;

use crate::terminal::{rows, verdict_row};
use crate::text::{counted, number};
use crate::words;

const MAX_CYCLE_STEPS: usize = 8;
const MAX_CHANGES_OF_A_KIND: usize = 4;

/// With `colour`, the verdict is highlighted for a terminal.
pub fn summary(result: &RunResult, colour: bool) -> String {
    let mut screen = Screen::default();
    match &result.imported {
        Some(imported) => show_import(result, imported, &mut screen),
        None => show_run(result, &mut screen),
    }
    for (index, finding) in result.findings.iter().enumerate() {
        // A record that was both acknowledged and read is two findings with one story.
        let same_story = |earlier: &Finding| {
            (earlier.kind, finding.kind) == (Kind::LostWrite, Kind::LostRead)
                && (earlier.cause, earlier.permitted) == (finding.cause, finding.permitted)
        };
        show_finding(finding, result.findings[..index].iter().any(same_story), &mut screen);
    }
    screen.rows("Not checked", &result.not_checked);
    screen.rows("Unproven", &result.inconclusive);
    format!("{}\n{}", screen.0, verdict_row(result.verdict, words::headline(result), colour))
}

#[derive(Default)]
struct Screen(String);

impl Screen {
    fn row(&mut self, label: &str, text: &str) {
        self.rows(label, &[text.to_owned()]);
    }

    fn rows(&mut self, label: &str, texts: &[String]) {
        self.0 += &rows(label, texts.iter().cloned());
    }
}

fn show_run(result: &RunResult, screen: &mut Screen) {
    screen.row("Tried", &what_ran(result));
    screen.row("", &shape(result));
    if !result.shortened_timeouts.is_empty() {
        let count = counted(result.shortened_timeouts.len() as u64, "broker timeout");
        screen.row("", &format!("{count} shortened (listed in result.json)"));
    }
    screen.row("Faults", &faults(result));
    screen.rows("Changes", &words::changes(result, MAX_CHANGES_OF_A_KIND));
    match &result.app {
        Some(app) => screen.row("Service", &words::app_counts(app)),
        None => records(result, screen),
    }
}

fn show_import(result: &RunResult, imported: &Imported, screen: &mut Screen) {
    let (operations, keys) = (counted(imported.operations, "operation"), counted(imported.keys, "key"));
    screen.row("Checked", &format!("a Jepsen history of {operations} on {keys}, {:.1} s", result.seconds));
    let sub_via: Vec<_> = imported.sub_via.iter().map(|via| via.name()).collect();
    let sub_via = if sub_via.is_empty() { "none".to_owned() } else { sub_via.join(",") };
    screen.row("", &format!("sub-via {sub_via}, ww-deps {}", if imported.ww_deps { "on" } else { "off" }));
    let counts = &result.counts;
    let [sent, acknowledged, consumed] = [counts.sent, counts.acknowledged, counts.consumed].map(number);
    screen.row("Records", &format!("{sent} sent, {acknowledged} acknowledged, {consumed} consumed"));
}

fn what_ran(result: &RunResult) -> String {
    let plan = result.scenario.as_deref().unwrap_or(if result.faults.is_empty() {
        "a run"
    } else {
        "random faults"
    });
    let version = words::unnamed_version(result);
    let version = version.map(|version| format!(" (as Kafka {version})")).unwrap_or_default();
    let clock = if result.simulated { " of simulated time" } else { "" };
    let interrupted = if result.interrupted { ", interrupted" } else { "" };
    let workload =
        if result.workload == "log" { String::new() } else { format!(", workload {}", result.workload) };
    let client = result.client.as_ref().map(|library| format!(", with {library}")).unwrap_or_default();
    format!(
        "{plan} on {}{version}{client}{workload}, seed {}, {:.1} s{clock}{interrupted}",
        result.target, result.seed, result.seconds
    )
}

fn shape(result: &RunResult) -> String {
    let topic = &result.topic;
    let mut parts = vec![
        counted(result.brokers as u64, "broker"),
        counted(topic.partitions.into(), "partition"),
        format!("replication factor {}", topic.replication_factor),
        format!("min.insync.replicas={}", topic.min_insync_replicas),
        words::elr(result).to_owned(),
    ];
    parts.extend(topic.flush_messages.map(|count| format!("flush.messages={count}")));
    parts.extend(topic.unclean_election.then(|| "unclean.leader.election.enable=true".to_owned()));
    parts.join(", ")
}

fn faults(result: &RunResult) -> String {
    let counts = &result.counts;
    let mut effects =
        vec![counted(counts.leader_changes, "leader change"), counted(counts.isr_shrinks, "ISR shrink")];
    effects.extend((counts.outages > 0).then(|| counted(counts.outages, "broker outage")));
    if result.faults.is_empty() {
        let saw_any = counts.leader_changes + counts.isr_shrinks + counts.outages > 0;
        return if saw_any {
            format!("none of its own\nit saw {}", effects.join(", "))
        } else {
            "none".to_owned()
        };
    }
    if counts.truncations > 0 {
        effects.push(counted(counts.truncations, "truncation"));
    }
    if result.faults.contains_key(&FaultKind::PowerLoss) {
        effects.push(words::discarded(counts.discarded_bytes));
    }
    format!("{}\n{}", Vec::from_iter(words::faults(result)).join(", "), effects.join(", "))
}

fn records(result: &RunResult, screen: &mut Screen) {
    let line = |cells: [String; 6]| {
        let [acks, sent, acknowledged, unknown, failed, missing] = cells;
        format!("{acks:<5}{sent:>11}{acknowledged:>14}{unknown:>11}{failed:>9}{missing:>9}")
    };
    screen.row(
        "Records",
        &line(["acks", "sent", "acknowledged", "unknown", "failed", "missing"].map(str::to_owned)),
    );
    for (acks, counts) in &result.counts.by_acks {
        let [sent, acknowledged, unknown, failed, missing] =
            [counts.sent, counts.acknowledged, counts.unknown, counts.failed, counts.missing].map(number);
        screen.row("", &line([acks.to_string(), sent, acknowledged, unknown, failed, missing]));
    }
    screen.row("", &words::consumed(&result.counts));
    words::workload_counts(&result.counts).iter().for_each(|counts| screen.row("", counts));
}

fn show_finding(finding: &Finding, already_told: bool, screen: &mut Screen) {
    let heading = words::finding(finding.count, finding.kind, finding.cause);
    let label = if finding.permitted { "Permitted" } else { "Violation" };
    if already_told {
        let events = if finding.events.is_some() || finding.cause == Some(Cause::Unexplained) {
            "were lost in that way"
        } else {
            "the same event took"
        };
        return screen.row(label, &format!("{heading}: consumers had been given records that {events}."));
    }
    screen.row(label, &format!("{heading}: {}", finding.explanation));
    words::consequences(finding).iter().for_each(|sentence| screen.row("", sentence));
    if !finding.permitted {
        screen.row("", &format!("At fault: {}.", words::blame(finding.blame)));
    }
    if let Some(first) = finding.examples.first().filter(|_| !finding.permitted) {
        screen.row("", &format!("For example, {}.", example(first)));
        for step in first.cycle.iter().take(MAX_CYCLE_STEPS) {
            screen.row("", &format!("- {} ({})", step.because, step.edge));
        }
        if first.cycle.len() > MAX_CYCLE_STEPS {
            screen.row("", "- and so on; --json has the whole cycle");
        }
    }
}

fn example(example: &Example) -> String {
    let place = words::place(example);
    if place.is_empty() || example.key.is_some() {
        example.detail.clone()
    } else {
        format!("{place}: {}", example.detail)
    }
}
