//! The closing summary: what was tried, what happened and what to change, on one screen.

use highwater_checker::{Cause, Counts, Example, Finding, Kind, RunResult};

use crate::terminal::{inconclusive_rows, rows, verdict_row};
use crate::text::{commas, counted, number};
use crate::{availability, words};

const MAX_CYCLE_STEPS: usize = 8;
const MAX_CHANGES_OF_A_KIND: usize = 4;

/// With `colour`, the verdict is highlighted for a terminal.
pub fn summary(result: &RunResult, colour: bool) -> String {
    let mut text = match &result.imported {
        Some(imported) => {
            rows("Checked", words::imported(imported, result.seconds))
                + &rows("Records", [words::totals(&result.counts)])
        }
        None => run_rows(result),
    };
    for (index, finding) in result.findings.iter().enumerate() {
        // Losing a record that was both acknowledged and read makes two findings with the same explanation.
        let has_same_cause = |earlier: &Finding| {
            (earlier.kind, finding.kind) == (Kind::LostWrite, Kind::LostRead)
                && (earlier.cause, earlier.permitted) == (finding.cause, finding.permitted)
        };
        let label = if finding.permitted { "Permitted" } else { "Violation" };
        text += &rows(label, finding_lines(finding, result.findings[..index].iter().any(has_same_cause)));
    }
    text += &rows("Not checked", &result.not_checked);
    text += &inconclusive_rows(result.verdict, &result.inconclusive);
    format!("{text}\n{}", verdict_row(result.verdict, words::headline(result), colour))
}

fn run_rows(result: &RunResult) -> String {
    let brokers = counted(result.brokers as u64, "broker");
    let mut tried =
        vec![what_ran(result), format!("{brokers}, {}, {}", words::topic(result), words::elr(result))];
    if !result.shortened_timeouts.is_empty() {
        let count = counted(result.shortened_timeouts.len() as u64, "broker timeout");
        tried.push(format!("{count} shortened (listed in result.json)"));
    }
    let outcome = match &result.app {
        Some(app) => rows("Service", [words::app_counts(app)]),
        None => rows("Records", records(&result.counts)),
    };
    rows("Tried", tried)
        + &rows("Faults", [faults(result)])
        + &rows("Changes", words::changes(result, MAX_CHANGES_OF_A_KIND))
        + &outcome
        + &rows("Outages", result.availability.iter().flat_map(availability::outages))
        + &rows("Latency", result.availability.iter().flat_map(availability::latencies))
}

fn what_ran(result: &RunResult) -> String {
    let unnamed = if result.faults.is_empty() { "a run" } else { "random faults" };
    let plan = result.scenario.as_deref().unwrap_or(unnamed);
    let clock = if result.simulated { " of simulated time" } else { "" };
    let parts = [
        Some(format!("{plan} on {}", words::target(result))),
        result.client.as_ref().map(|library| format!("with {library}")),
        (result.workload != "log").then(|| format!("workload {}", result.workload)),
        Some(format!("seed {}, {:.1} s{clock}", result.seed, result.seconds)),
        result.interrupted.then(|| "interrupted".to_owned()),
    ];
    commas(parts.into_iter().flatten())
}

fn faults(result: &RunResult) -> String {
    let counts = &result.counts;
    if !result.faults.is_empty() {
        format!("{}\n{}", commas(words::faults(result)), words::effects(result))
    } else if counts.leader_changes + counts.isr_shrinks + counts.outages > 0 {
        format!("none injected\nobserved {}", words::effects(result))
    } else {
        "none".to_owned()
    }
}

fn records(counts: &Counts) -> Vec<String> {
    let line = |acks: &str, [sent, acknowledged, unknown, failed, missing]: [String; 5]| {
        format!("{acks:<5}{sent:>11}{acknowledged:>14}{unknown:>11}{failed:>9}{missing:>9}")
    };
    let mut lines =
        vec![line("acks", ["sent", "acknowledged", "unknown", "failed", "missing"].map(str::to_owned))];
    for (acks, it) in &counts.by_acks {
        lines.push(line(
            acks.name(),
            [it.sent, it.acknowledged, it.unknown, it.failed, it.missing].map(number),
        ));
    }
    lines.push(words::consumed(counts));
    lines.extend(words::workload_counts(counts));
    lines
}

fn finding_lines(finding: &Finding, is_explained_above: bool) -> Vec<String> {
    let heading = words::finding(finding.count, finding.kind, finding.cause);
    if is_explained_above {
        let is_one_event = finding.events.is_none() && finding.cause != Some(Cause::Unexplained);
        let how = if is_one_event { "in the same event" } else { "in the same way" };
        return vec![format!("{heading}: Records that consumers had already read were lost {how}.")];
    }
    let mut lines = vec![format!("{heading}: {}", finding.explanation)];
    lines.extend(words::consequences(finding));
    if finding.permitted {
        return lines;
    }
    lines.push(words::at_fault(finding.blame).to_owned());
    if let Some(first) = finding.examples.first() {
        lines.push(format!("For example, {}.", example(first)));
        let steps = first.cycle.iter().take(MAX_CYCLE_STEPS);
        lines.extend(steps.map(|step| format!("- {} ({})", step.because, step.edge)));
        if first.cycle.len() > MAX_CYCLE_STEPS {
            lines.push("- and so on; --json has the whole cycle".to_owned());
        }
    }
    lines
}

fn example(example: &Example) -> String {
    let place = words::place(example);
    if place.is_empty() || example.key.is_some() {
        example.detail.clone()
    } else {
        format!("{place}: {}", example.detail)
    }
}
