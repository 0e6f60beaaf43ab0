//! A verification on a terminal, and as the files that CI and auditors get.

use highwater_checker::Verdict;
use maud::html;

use super::{ConfigurationResult, GateResult, HazardResult, Outcome, VerifyResult, advice, words};
use crate::document::{Body, Section};
use crate::html::markup::verdict_heading;
use crate::html::page::Page;
use crate::junit::{Case, Status, Suite, render};
use crate::markdown::opening;
use crate::terminal::{report_row, rows, verdict_row};

const NEVER_TESTED: &str =
    "Your own code, transactions, failures of the controllers, and the real machines, disks and network.";

/// The settings come first and the verdict last, where the eye ends up.
pub fn summary(result: &VerifyResult, colour: bool) -> String {
    let facts = words::assumptions(result).into_iter().chain(result.ran.iter().flat_map(words::what_ran));
    let mut text: String = facts.map(|(label, fact)| rows(label, [fact])).collect();
    text += &rows("Warnings", &result.warnings);
    for verified in &result.configurations {
        if !verified.topics.is_empty() {
            text += &format!("\n{}", rows("Topics", [words::topic_list(&verified.topics)]));
        }
        let remarks = verified.hazards.iter().filter(|(_, hazard)| hazard.outcome == Outcome::Survived);
        let remarks =
            remarks.filter_map(|(name, hazard)| Some(format!("{name}: {}", hazard.explanation.as_ref()?)));
        let sections = [
            words::settings(verified, String::new()),
            words::hazards(verified, String::new()),
            Section::list("Notes", remarks),
            Section::list("Not tested", words::not_tested(verified)),
        ];
        text.extend(sections.iter().map(Section::terminal));
        text += &advice::terminal(&verified.proposals);
    }
    text.extend(result.folder.as_deref().map(report_row));
    let text = text.replace("\n\n\n", "\n\n");
    match result.verdict {
        Some(verdict) => text + &verdict_row(verdict, words::headline(result), colour),
        None => text + &words::headline(result) + "\n",
    }
}

pub fn markdown(result: &VerifyResult) -> String {
    let opening =
        opening("verification", result.verdict.unwrap_or(Verdict::Inconclusive), &words::headline(result));
    format!("{opening}\n{}", String::from_iter(sections(result).iter().map(Section::markdown)))
}

pub fn html(result: &VerifyResult) -> String {
    let verdict = result.verdict.unwrap_or(Verdict::Inconclusive);
    let body = html! {
        (verdict_heading(verdict, &words::headline(result)))
        @for section in sections(result) { (section.html()) }
    };
    Page { title: format!("verification: {verdict}"), body, ..Page::default() }.render()
}

fn sections(result: &VerifyResult) -> Vec<Section> {
    let heading = |verified: &ConfigurationResult, heading: &str| match &verified.topics[..] {
        [] => heading.to_owned(),
        topics => format!("{heading}: {}", words::topic_list(topics)),
    };
    let mut sections = Vec::new();
    for verified in &result.configurations {
        let never_tested = if result.ran.is_some() { NEVER_TESTED } else { "Every hazard." };
        sections.extend([
            Section::list(heading(verified, "Survived"), words::survived(verified)),
            Section::list(heading(verified, "Loses data"), words::losses(verified)),
            Section::list(
                heading(verified, "Not tested"),
                words::not_tested(verified).into_iter().chain([never_tested.to_owned()]),
            ),
        ]);
    }
    for verified in &result.configurations {
        sections.extend([
            words::hazards(verified, heading(verified, "Hazards")),
            Section::list(
                heading(verified, "What to change"),
                verified.proposals.iter().map(advice::paragraph),
            ),
            words::settings(verified, heading(verified, "Effective settings")),
        ]);
    }
    sections.push(Section::list("Warnings", result.warnings.iter().cloned()));
    let facts = words::provenance(result).into_iter().map(|(label, fact)| vec![label.into(), fact.into()]);
    sections.push(Section {
        heading: "How this was tested".to_owned(),
        body: Body::Table(&["Item", "Detail"], facts.collect()),
    });
    sections.retain(|section| !section.is_empty());
    sections
}

/// A suite for each configuration, and a case for each hazard and gate.
pub fn junit(result: &VerifyResult) -> String {
    let suite = |verified: &ConfigurationResult| {
        let skipped =
            verified.not_tested.iter().map(|(name, why)| Case::new(name, Status::Skipped, why.clone()));
        let settings = verified
            .settings
            .iter()
            .map(|(name, setting)| (name.clone(), format!("{} ({})", setting.value, setting.source)));
        let provenance = words::provenance(result).into_iter().map(|(label, fact)| (label.to_owned(), fact));
        let proposals = verified.proposals.iter().map(advice::paragraph);
        Suite {
            name: if verified.topics.is_empty() {
                "verify".to_owned()
            } else {
                words::topic_list(&verified.topics)
            },
            properties: provenance.chain(settings).collect(),
            cases: verified
                .hazards
                .iter()
                .map(case)
                .chain(verified.gates.iter().map(gate_case))
                .chain(skipped)
                .collect(),
            output: [words::headline(result)]
                .into_iter()
                .chain(proposals)
                .chain(result.warnings.iter().cloned())
                .collect(),
        }
    };
    render(&Vec::from_iter(result.configurations.iter().map(suite)), &result.started)
}

/// A loss that does not affect the exit code is marked as skipped, so that it neither fails CI nor looks like a pass.
fn case((name, hazard): &(&str, HazardResult)) -> Case {
    let (status, message) = match hazard.outcome {
        Outcome::Survived => (Status::Passed, String::new()),
        Outcome::Lost => (Status::Failure("lost-write".to_owned()), words::loss(hazard)),
        Outcome::Inconclusive => {
            (Status::Error("inconclusive"), hazard.explanation.clone().unwrap_or_default())
        }
    };
    let case = if hazard.required || hazard.outcome == Outcome::Survived {
        Case::new(name, status, message)
    } else {
        Case::new(name, Status::Skipped, format!("does not affect the exit code: {message}"))
    };
    Case {
        seconds: hazard.seconds,
        details: format!("See {}", hazard.page.as_ref().unwrap_or(&hazard.run)),
        ..case
    }
}

fn gate_case((name, gate): &(&str, GateResult)) -> Case {
    let status = match gate.verdict {
        Verdict::Pass => Status::Passed,
        Verdict::Violation => Status::Failure("violation".to_owned()),
        Verdict::Inconclusive => Status::Error("inconclusive"),
    };
    Case::new(name, status, gate.reason.clone().unwrap_or_default())
}
