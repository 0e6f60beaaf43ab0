//! The sentences and tables that every view of a verification shares.

use highwater_checker::Verdict;

use super::{ConfigurationResult, HazardResult, Outcome, TestEnvironment, VerifyResult};
use crate::document::{Body, Cell, Section};
use crate::text::{commas, counted, number};

const MAX_TOPICS: usize = 8;
const NEVER: &str = "9223372036854775807";

pub fn headline(result: &VerifyResult) -> String {
    match (result.verdict, loss_sentences(result, false)) {
        (None, _) => "The settings were read, and nothing was run.".to_owned(),
        (Some(Verdict::Violation), _) => {
            format!("{} {}", loss_sentences(result, true), gate_reasons(result, Verdict::Violation))
                .trim()
                .to_owned()
        }
        (Some(Verdict::Inconclusive), _) => match gate_reasons(result, Verdict::Inconclusive) {
            reasons if reasons.is_empty() => {
                "A hazard was inconclusive, and a pass needs its result.".to_owned()
            }
            reasons => reasons,
        },
        (Some(Verdict::Pass), others) if others.is_empty() => {
            "No hazard that was tested loses a record.".to_owned()
        }
        (Some(Verdict::Pass), others) => {
            format!(
                "No hazard that affects the exit code loses a record. {others} To fail on those too, use --require."
            )
        }
    }
}

/// The values of each key, with the keys in the order in which they first appear.
fn grouped<K: PartialEq, V>(pairs: impl Iterator<Item = (K, V)>) -> Vec<(K, Vec<V>)> {
    let mut groups = Vec::<(K, Vec<V>)>::new();
    for (key, value) in pairs {
        match groups.iter_mut().find(|(known, _)| *known == key) {
            Some((_, values)) => values.push(value),
            None => groups.push((key, vec![value])),
        }
    }
    groups
}

/// The reasons of the gates that have this verdict. Each names its topics, unless it applies to all.
fn gate_reasons(result: &VerifyResult, verdict: Verdict) -> String {
    let reasons = result.configurations.iter().flat_map(|ConfigurationResult { gates, topics, .. }| {
        let matching = gates.iter().filter(|(_, gate)| gate.verdict == verdict);
        matching.filter_map(|(_, gate)| Some((gate.reason.clone()?, topic_list(topics))))
    });
    let sentence = |(reason, topics): (String, Vec<String>)| {
        let is_for_all = topics.len() == result.configurations.len();
        if is_for_all { reason } else { format!("For {}: {reason}", topic_list(&topics)) }
    };
    Vec::from_iter(grouped(reasons).into_iter().map(sentence)).join(" ")
}

/// Which topics lose records under which hazards: either the required hazards, or the others.
fn loss_sentences(result: &VerifyResult, required: bool) -> String {
    let losses = result.configurations.iter().map(|ConfigurationResult { hazards, topics, .. }| {
        let losing = hazards.iter().filter(|(_, it)| (it.outcome, it.required) == (Outcome::Lost, required));
        (commas(losing.map(|(name, _)| name)), topic_list(topics))
    });
    let by_hazards = grouped(losses.filter(|(hazards, _)| !hazards.is_empty()));
    let kind = if result.deciding.settings["acks"].value == "0" { "Sent" } else { "Acknowledged" };
    let sentence = |(hazards, topics): &(String, Vec<String>)| match result.configurations.len() {
        1 => format!("{kind} records are lost under {hazards}."),
        _ => format!("{kind} records of {} are lost under {hazards}.", topic_list(topics)),
    };
    Vec::from_iter(by_hazards.iter().map(sentence)).join(" ")
}

pub fn topic_list(topics: &[String]) -> String {
    match topics.split_at_checked(MAX_TOPICS) {
        _ if topics.is_empty() => "a topic that the files do not name".to_owned(),
        Some((first, rest @ [_, ..])) => format!("{} and {} more", first.join(", "), rest.len()),
        _ => topics.join(", "),
    }
}

pub fn assumptions(result: &VerifyResult) -> Vec<(&'static str, String)> {
    let version = match (&result.kafka_version, &result.kafka_version_source) {
        (Some(version), Some(source)) => format!("{version} ({source})"),
        _ => "version unknown (set it with --kafka-version)".to_owned(),
    };
    let elr = match (result.elr, &*result.elr_source) {
        (false, "default") => "off (assumed; override with --elr on)".to_owned(),
        (false, source) => format!("off ({source})"),
        (true, source) => {
            format!(
                "on ({source}), so the default min.insync.replicas comes from the controllers, not the brokers"
            )
        }
    };
    let storage = match &*result.storage {
        "persistent" => "persistent (assumed; override with --storage ephemeral)",
        ephemeral => ephemeral,
    };
    let mut facts = vec![
        ("Client", format!("{}, {}", result.client, result.client_reason)),
        ("Kafka", version),
        ("ELR", format!("eligible leader replicas are {elr}")),
        ("Storage", storage.to_owned()),
    ];
    facts.extend(result.zones.clone().map(|zones| ("Zones", zones)));
    let note = "if a hazard takes down a majority of them, writes are assumed to stop, which is not measured";
    facts.extend(result.quorum.iter().map(|quorum| ("Quorum", format!("{quorum}; {note}"))));
    facts
}

pub fn what_ran(ran: &TestEnvironment) -> Vec<(&'static str, String)> {
    let broker = match (&*ran.target, &ran.version) {
        ("bundled" | "sim", Some(version)) => {
            format!("{}, Highwater's own broker, which behaves as Kafka {version}", ran.target)
        }
        _ => ran.target.clone(),
    };
    let disk = match &ran.writeback {
        Some(interval) => {
            format!("the page cache is flushed every {interval}, and a power loss discards later writes")
        }
        None => "only fsynced data survives a power loss (the worst case; --writeback 30s adds the kernel's \
                 background flush)"
            .to_owned(),
    };
    let mut facts =
        vec![("Ran", format!("{broker}, with {}; seed {}", ran.client, ran.seed)), ("Disk", disk)];
    if !ran.emulated.is_empty() {
        facts.push(("Emulated", format!("{}, because the sandbox is not in use", commas(&ran.emulated))));
    }
    facts.extend(ran.differences.iter().map(|difference| ("Caveat", difference.clone())));
    facts
}

/// What an auditor needs to know about how the result was produced.
pub fn provenance(result: &VerifyResult) -> Vec<(&'static str, String)> {
    let mut facts =
        vec![("Date", result.started.clone()), ("Highwater", result.highwater_version.to_owned())];
    facts.extend(
        result.inputs.iter().map(|input| ("Input", format!("{}, SHA-256 {}", input.name, input.sha256))),
    );
    facts.extend(assumptions(result));
    if let Some(ran) = &result.ran {
        facts.extend(what_ran(ran));
        let timeouts = commas(ran.shortened_timeouts.iter().map(|(key, value)| format!("{key}={value}")));
        facts.push((
            "Shortened timeouts",
            format!("{timeouts}; the clients' timeouts are shortened to match"),
        ));
    }
    facts
}

pub fn settings(verified: &ConfigurationResult, heading: String) -> Section {
    let row = |(name, setting): (&String, &highwater_settings::Setting)| {
        let value = if setting.value == NEVER { "never" } else { &setting.value };
        let source = setting
            .note
            .as_ref()
            .map_or(setting.source.clone(), |note| format!("{}: {note}", setting.source));
        vec![name.into(), value.into(), source.into()]
    };
    Section {
        heading,
        body: Body::Table(&["Setting", "Value", "From"], verified.settings.iter().map(row).collect()),
    }
}

pub fn hazards(verified: &ConfigurationResult, heading: String) -> Section {
    let row = |(name, hazard): &(&str, HazardResult)| {
        let tone = match hazard.outcome {
            Outcome::Survived => Verdict::Pass,
            Outcome::Lost => Verdict::Violation,
            Outcome::Inconclusive => Verdict::Inconclusive,
        };
        let count = |count| {
            Cell::from(if hazard.outcome == Outcome::Inconclusive { "?".to_owned() } else { number(count) })
        };
        vec![
            Cell { link: hazard.page.clone(), ..name.into() },
            if hazard.required { "yes" } else { "no" }.into(),
            count(hazard.acknowledged),
            Cell { tone: Some(tone), ..count(hazard.lost) },
            count(hazard.duplicated),
            count(hazard.reordered),
            writes(hazard).into(),
        ]
    };
    let headings = &["Hazard", "Affects exit code", "Records", "Lost", "Duplicated", "Reordered", "Writes"];
    Section { heading, body: Body::Table(headings, verified.hazards.iter().map(row).collect()) }
}

fn writes(hazard: &HazardResult) -> String {
    match (hazard.available, &hazard.unavailable_because) {
        (Some(true), _) => "available".to_owned(),
        (_, Some(reason)) => format!("stop: {reason}"),
        _ => "?".to_owned(),
    }
}

pub fn survived(verified: &ConfigurationResult) -> Vec<String> {
    let matching = verified.hazards.iter().filter(|(_, hazard)| hazard.outcome == Outcome::Survived);
    let line = |(name, hazard): &(&str, HazardResult)| {
        let mut line = format!("{name}: {}", hazard.description);
        line.extend(
            hazard.unavailable_because.iter().map(|reason| format!(" Writes stop during it ({reason}).")),
        );
        line.extend(
            (hazard.duplicated > 0)
                .then(|| format!(" It caused {}.", counted(hazard.duplicated, "duplicate"))),
        );
        line + &hazard.explanation.as_ref().map(|text| format!(" {text}")).unwrap_or_default()
    };
    matching.map(line).collect()
}

pub fn losses(verified: &ConfigurationResult) -> Vec<String> {
    let matching = verified.hazards.iter().filter(|(_, hazard)| hazard.outcome == Outcome::Lost);
    let note = |hazard: &HazardResult| if hazard.required { "" } else { " (does not affect the exit code)" };
    matching.map(|(name, hazard)| format!("{name}{}: {}", note(hazard), loss(hazard))).collect()
}

pub fn loss(hazard: &HazardResult) -> String {
    let explanation = hazard.explanation.as_deref().unwrap_or_default();
    format!(
        "{} {} of {} lost. {explanation}",
        hazard.description,
        number(hazard.lost),
        counted(hazard.acknowledged, "record")
    )
}

pub fn not_tested(verified: &ConfigurationResult) -> Vec<String> {
    let inconclusive = verified.hazards.iter().filter(|(_, hazard)| hazard.outcome == Outcome::Inconclusive);
    let inconclusive = inconclusive.map(|(name, hazard)| {
        format!("{name} was inconclusive: {}", hazard.explanation.as_deref().unwrap_or_default())
    });
    let by_reason = grouped(verified.not_tested.iter().map(|(name, why)| (why, name)));
    inconclusive.chain(by_reason.iter().map(|(why, names)| format!("{}: {why}", commas(names)))).collect()
}
