//! The closing summary: what was tried, what happened and what to change, on one screen.

use highwater_checker::{Example, Finding, Imported, Kind, RunResult, Verdict};
use highwater_history::{FaultKind, Guarantee};
use textwrap::Options;

use crate::text::{counted, number, printable};

const WIDTH: usize = 100;
const LABEL_WIDTH: usize = 13;
const MAX_CYCLE_STEPS: usize = 8;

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
    let (word, paint) = match result.verdict {
        Verdict::Pass => ("PASS", "32"),
        Verdict::Violation => ("VIOLATION", "31"),
        Verdict::Inconclusive => ("INCONCLUSIVE", "33"),
    };
    let mut verdict = Screen::default();
    verdict.row(word, &headline(result));
    let verdict =
        if colour { format!("\x1b[1;{paint}m{}\x1b[0m\n", verdict.0.trim_end()) } else { verdict.0 };
    format!("{}\n{verdict}", screen.0)
}

#[derive(Default)]
struct Screen(String);

impl Screen {
    fn row(&mut self, label: &str, text: &str) {
        let (first, rest) = (format!("{label:LABEL_WIDTH$}"), " ".repeat(LABEL_WIDTH));
        let options = Options::new(WIDTH).initial_indent(&first).subsequent_indent(&rest).break_words(false);
        let options = options.word_splitter(textwrap::WordSplitter::NoHyphenation);
        self.0 += &textwrap::fill(&printable(text), options);
        self.0.push('\n');
    }

    fn rows(&mut self, label: &str, texts: &[String]) {
        for (index, text) in texts.iter().enumerate() {
            self.row(if index == 0 { label } else { "" }, text);
        }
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
    match &result.app {
        Some(app) => screen.row("Service", &crate::text::app_counts(app)),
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
    let version = result.version.as_ref().filter(|version| !result.target.ends_with(*version));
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
        format!("ELR {}", if result.elr { "on" } else { "off" }),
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
    let kinds = result.faults.iter().map(|(kind, count)| {
        let emulated = if result.emulated.contains(kind) { " (emulated)" } else { "" };
        format!("{} {kind}{emulated}", number(*count))
    });
    if counts.truncations > 0 {
        effects.push(counted(counts.truncations, "truncation"));
    }
    if result.faults.contains_key(&FaultKind::PowerLoss) {
        effects.push(format!("{} discarded", counted(counts.discarded_bytes, "unflushed byte")));
    }
    format!("{}\n{}", kinds.collect::<Vec<_>>().join(", "), effects.join(", "))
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
    let under_replicated = match result.counts.read_under_replicated {
        0 => String::new(),
        count => format!(", {} of them while fewer than min.insync.replicas had a copy", number(count)),
    };
    screen.row("", &format!("{} consumed{under_replicated}", number(result.counts.consumed)));
    crate::text::workload_counts(&result.counts).iter().for_each(|counts| screen.row("", counts));
}

fn show_finding(finding: &Finding, already_told: bool, screen: &mut Screen) {
    let cause = finding.cause.map(|cause| format!(" ({cause})")).unwrap_or_default();
    let heading = format!("{} {}{cause}", number(finding.count), finding.kind);
    let label = if finding.permitted { "Permitted" } else { "Violation" };
    if already_told {
        return screen
            .row(label, &format!("{heading}: consumers had been given records that the same event took."));
    }
    screen.row(label, &format!("{heading}: {}", finding.explanation));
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
    let place = [
        example.value.map(|value| format!("record {value}")),
        example.partition.map(|partition| format!("partition {partition}")),
        example.offset.map(|offset| format!("offset {offset}")),
    ];
    let place = place.into_iter().flatten().collect::<Vec<_>>().join(", ");
    if place.is_empty() || example.key.is_some() {
        example.detail.clone()
    } else {
        format!("{place}: {}", example.detail)
    }
}

fn violations(result: &RunResult) -> String {
    let violations = result.findings.iter().filter(|finding| !finding.permitted);
    let mut kinds: Vec<_> = violations.map(|finding| finding.kind.name()).collect();
    kinds.dedup();
    format!("Found {}", kinds.join(", "))
}

/// None if the cluster, and not a service, decides the verdict.
fn of_service(result: &RunResult) -> Option<String> {
    let app = result.app.as_ref().filter(|_| result.counts.lost_committed == 0)?;
    let mut violations = result.findings.iter().filter(|finding| !finding.permitted);
    let outcome = match violations.find(|it| matches!(it.kind, Kind::MissingOutput | Kind::DuplicateOutput)) {
        Some(_) if app.missing.is_empty() => {
            format!("{} came more than once", counted(app.duplicated.len() as u64, "id"))
        }
        Some(_) => format!("{} never came", counted(app.missing.len() as u64, "id")),
        None if result.verdict == Verdict::Violation => return None,
        None if app.missing.is_empty() => "Every id came".to_owned(),
        None => format!("{} lost, as Kafka's design allows here", counted(app.missing.len() as u64, "id")),
    };
    Some(format!("{outcome} (expected: {}).", app.expect))
}

fn headline(result: &RunResult) -> String {
    let lost = result.counts.lost_committed;
    let finding = match result.verdict {
        Verdict::Inconclusive => return "This run proves nothing either way.".to_owned(),
        Verdict::Pass if result.imported.is_some() => {
            return "Every acknowledged record was seen, and Jepsen's rules forbid nothing here.".to_owned();
        }
        Verdict::Violation if result.imported.is_some() => return format!("{}.", violations(result)),
        Verdict::Pass if lost > 0 => {
            format!("{} lost, as Kafka's design allows here", counted(lost, "committed record"))
        }
        Verdict::Pass | Verdict::Violation if let Some(words) = of_service(result) => return words,
        Verdict::Pass if result.not_checked.iter().any(|gap| gap.starts_with("above-high-watermark")) => {
            "Every committed record survived".to_owned()
        }
        Verdict::Pass => {
            "Every committed record survived, and no read was above the high watermark".to_owned()
        }
        Verdict::Violation if lost > 0 && result.guarantee != Guarantee::Kafka => {
            format!("{} lost", counted(lost, "committed record"))
        }
        Verdict::Violation => violations(result),
    };
    let simulated = if result.simulated { ", simulated" } else { "" };
    let was_calm = result.faults.is_empty() && result.counts.leader_changes == 0;
    let calm = if was_calm { "No fault or leader change was seen. " } else { "" };
    format!("{calm}{finding} (guarantee: {}{simulated}).", result.guarantee)
}
