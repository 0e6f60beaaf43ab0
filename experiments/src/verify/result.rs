//! The parts of a verification's result that no single hazard gives.

use std::time::SystemTime;

use anyhow::Result;
use highwater_checker::Verdict;
use highwater_history::Target;
use highwater_report::verify::{ConfigurationResult, TestEnvironment, VerifyResult};
use highwater_runner::scenario::Scenario;
use highwater_settings::{Configuration, Reading};

use super::differences::differences;

/// The effective settings, before anything is run.
pub fn unverified(reading: &Reading) -> VerifyResult {
    let blank = |configuration: &Configuration| ConfigurationResult {
        topics: configuration.topics.clone(),
        settings: configuration.settings.clone(),
        hazards: Vec::new(),
        not_tested: Vec::new(),
        gates: Vec::new(),
        proposals: Vec::new(),
    };
    let (version, source) = reading.version.clone().unzip();
    let ephemeral = reading.ephemeral.as_ref();
    VerifyResult {
        format: 1,
        verdict: None,
        deciding: blank(&reading.configurations[0]),
        configurations: reading.configurations.iter().map(blank).collect(),
        client: reading.client,
        client_reason: reading.client_reason.clone(),
        kafka_version: version.map(|version| version.to_string()),
        kafka_version_source: source,
        elr: reading.elr.is_on,
        elr_source: reading.elr.source.clone(),
        quorum: reading
            .quorum
            .as_ref()
            .filter(|quorum| quorum.is_combined)
            .map(|quorum| format!("voters that are brokers too: {} ({})", quorum.voters, quorum.source)),
        storage: ephemeral.map_or("persistent".to_owned(), |place| {
            format!("ephemeral ({place}), so a node that goes down comes back empty")
        }),
        zones: reading.zones.as_ref().map(|zones| format!("{} ({})", zones.count(), zones.source)),
        warnings: reading.warnings.clone(),
        inputs: reading.inputs.clone(),
        started: humantime::format_rfc3339_seconds(SystemTime::now()).to_string(),
        highwater_version: env!("CARGO_PKG_VERSION"),
        ran: None,
        folder: None,
    }
}

/// The configuration with the gravest verdict speaks for all.
pub fn give_verdict(result: &mut VerifyResult) {
    let first_with = |verdict| result.configurations.iter().find(|verified| verified.verdict() == verdict);
    let deciding = first_with(Verdict::Violation)
        .or(first_with(Verdict::Inconclusive))
        .unwrap_or(&result.configurations[0]);
    (result.verdict, result.deciding) = (Some(deciding.verdict()), deciding.clone());
}

/// For a user of the Java client, `java` names the library that ran, or says why none could.
pub fn what_ran(
    reading: &Reading,
    target: Target,
    base: &Scenario,
    java: Option<Result<String>>,
) -> TestEnvironment {
    let stand_in = java
        .as_ref()
        .and_then(|java| java.as_ref().err())
        .map(|why| format!("librdkafka stands in for the Java client, with its effective settings: {why:#}"));
    TestEnvironment {
        differences: stand_in.into_iter().chain(differences(reading, &target)).collect(),
        client: match java {
            Some(Ok(library)) => library,
            _ if target.simulated => "a model of librdkafka".to_owned(),
            _ => highwater_clients::library(),
        },
        target: target.name,
        version: target.version,
        seed: base.seed.unwrap_or_default(),
        emulated: target.emulated,
        shortened_timeouts: target.shortened_timeouts,
        writeback: base.writeback.map(|interval| interval.to_string()),
    }
}
