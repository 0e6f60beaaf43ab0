//! `junit.xml`: a suite for each configuration and a case for each run.

use super::{CampaignResult, Outcome, RunEntry, words};
use crate::junit::{Case, Remark, Suite, render};

/// The first few failures of a configuration give every command. The rest name their folder.
const MAX_DETAILED: usize = 50;

pub fn junit(result: &CampaignResult) -> String {
    let suite = |name: &str| Suite {
        name: name.to_owned(),
        properties: waivers(result),
        cases: Vec::new(),
        output: Vec::new(),
    };
    let mut suites: Vec<_> = result.configurations.iter().map(|entry| suite(&entry.name)).collect();
    let mut details = vec![0; suites.len()];
    for run in &result.runs {
        details[run.configuration] += usize::from(run.witness.is_some());
        let remark = remark(run, details[run.configuration] <= MAX_DETAILED);
        let suite = &mut suites[run.configuration];
        suite.cases.push(Case { name: format!("seed {}", run.seed), seconds: run.seconds, remark });
        if run.first_try.is_some() || run.outcome == Outcome::Expected {
            suite.output.push(format!("seed {} {}: {}", run.seed, run.outcome, words::run_note(run)));
        }
    }
    suites.retain(|suite| !suite.cases.is_empty());
    // One of the doubts is the inconclusive runs, which are errors already. Any other needs a case to turn CI red.
    if result.inconclusive.len() > usize::from(result.outcomes.inconclusive > 0) {
        let (message, text) = (result.inconclusive[0].clone(), result.inconclusive.join("\n"));
        let remark = Some(Remark { element: "error", kind: "inconclusive".to_owned(), message, text });
        let cases = vec![Case { name: "ran to its end".to_owned(), seconds: 0.0, remark }];
        suites.push(Suite { cases, ..suite("campaign") });
    }
    if let Some(first) = suites.first_mut() {
        first.output.push(words::headline(result));
        first.output.extend(words::reach_lines(result).map(|line| format!("The campaign reached {line}")));
        first.output.extend(result.not_checked.iter().map(|gap| format!("Not checked: {gap}")));
    }
    render(&suites, &result.started)
}

fn waivers(result: &CampaignResult) -> Vec<(String, String)> {
    words::waivers(result).into_iter().map(|(waiver, effect)| (format!("allow {waiver}"), effect)).collect()
}

fn remark(run: &RunEntry, detailed: bool) -> Option<Remark> {
    let note = words::run_note(run);
    let (element, kind, message) = match run.outcome {
        Outcome::Passed | Outcome::Expected => return None,
        Outcome::Waived => ("skipped", "", format!("waived: {note}")),
        Outcome::Inconclusive => ("error", "inconclusive", note),
        Outcome::Failed => {
            ("failure", run.violations.first().map_or("missed-violation", String::as_str), note)
        }
    };
    let witness = run.witness.as_ref()?;
    let mut lines = Vec::new();
    if detailed {
        lines.extend(run.explanation.clone());
        lines.extend(witness.page.iter().map(|page| format!("See {page}")));
        lines.push(witness.run.clone());
    }
    lines.push(witness.replay.clone());
    Some(Remark { element, kind: kind.to_owned(), message, text: lines.join("\n") })
}
