//! `junit.xml`: a suite for each configuration and a case for each run.

use super::{CampaignResult, Outcome, RunEntry, words};
use crate::junit::{Case, Status, Suite, render};

/// The first few failures of a configuration give every command. The rest name their folder.
const MAX_DETAILED: usize = 50;

pub fn junit(result: &CampaignResult) -> String {
    let waivers =
        words::waivers(result).into_iter().map(|(waiver, effect)| (format!("allow {waiver}"), effect));
    let waivers = Vec::from_iter(waivers);
    let suite = |name: &str| Suite { name: name.to_owned(), properties: waivers.clone(), ..Suite::default() };
    let mut suites: Vec<_> = result.configurations.iter().map(|entry| suite(&entry.name)).collect();
    let mut details = vec![0; suites.len()];
    for run in &result.runs {
        details[run.configuration] += usize::from(run.witness.is_some());
        let suite = &mut suites[run.configuration];
        suite.cases.push(case(run, details[run.configuration] <= MAX_DETAILED));
        if run.first_try.is_some() || run.outcome == Outcome::Expected {
            suite.output.push(format!("seed {} {}: {}", run.seed, run.outcome, words::run_note(run)));
        }
    }
    // An inconclusive run is an error already. Any other reason needs a case of its own to turn CI red.
    for (suite, entry) in suites.iter_mut().zip(&result.configurations) {
        if entry.untested && suite.cases.is_empty() {
            let case = Case::new("had a run", Status::Error("untested"), entry.why_untested());
            suite.cases.push(Case { details: entry.command.clone(), ..case });
        }
    }
    suites.retain(|suite| !suite.cases.is_empty());
    if let Some(first) = result.unfinished.first() {
        let case = Case::new("ran to its end", Status::Error("inconclusive"), first.clone());
        let case = Case { details: result.unfinished.join("\n"), ..case };
        suites.push(Suite { cases: vec![case], ..suite("campaign") });
    }
    if let Some(first) = suites.first_mut() {
        first.output.push(words::headline(result));
        first.output.extend(words::coverage_lines(result).map(|line| format!("Coverage: {line}")));
        first.output.extend(result.not_checked.iter().map(|gap| format!("Not checked: {gap}")));
    }
    render(&suites, &result.started)
}

fn case(run: &RunEntry, detailed: bool) -> Case {
    let passed = Case { name: format!("seed {}", run.seed), seconds: run.seconds, ..Case::default() };
    let Some(witness) = &run.witness else { return passed };
    let note = words::run_note(run);
    let (status, message) = match run.outcome {
        Outcome::Passed | Outcome::Expected => return passed,
        Outcome::Waived => (Status::Skipped, format!("waived: {note}")),
        Outcome::Inconclusive => (Status::Error("inconclusive"), note),
        Outcome::Failed => {
            (Status::Failure(run.violations.first().map_or("missed-violation", String::as_str).into()), note)
        }
    };
    let mut lines = Vec::new();
    if detailed {
        lines.extend(run.explanation.clone());
        lines.extend(witness.page.iter().map(|page| format!("See {page}")));
        lines.push(witness.run.clone());
    }
    lines.push(witness.replay.clone());
    Case { status, message, details: lines.join("\n"), ..passed }
}
