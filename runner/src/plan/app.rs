//! The defaults and limits of a run that tests a service.

use std::fs::File;
use std::io::Read;
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result, bail, ensure};
use highwater_cluster::external::is_topic_name;
use highwater_history::{Expectation, FaultKind};
use highwater_nemesis::Length;
use highwater_workloads::{AppPlan, IdFormat, Rate};

use super::draft::TOPIC;
use super::external::given;
use crate::scenario::{FaultList, RateSetting, Scenario, Workload};

const RATE: u32 = 100;
/// A killed consumer keeps its partitions for a session timeout, which is 45 s by default.
const TIMEOUT: Length = Length(Duration::from_secs(120));
/// An input must fit Kafka's default `max.message.bytes`.
const LARGEST_TEMPLATE: u64 = 800_000;

impl Scenario {
    /// For a workload that has a service, fills in its defaults.
    pub(super) fn plan_app(&mut self, workload: Workload) -> Result<Option<AppPlan>> {
        let of_any_service =
            [("--expect", self.expect.is_some()), ("--app-timeout", self.app_timeout.is_some())];
        let of_the_users = [
            ("--app", self.app.is_some()),
            ("--input", self.input.is_some()),
            ("--output", self.output.is_some()),
            ("--template", self.template.is_some()),
            ("--id", self.id.is_some()),
            ("--output-id", self.output_id.is_some()),
        ];
        let stray = given(of_the_users).find(|_| workload != Workload::App);
        match stray.or(given(of_any_service).find(|_| !workload.has_service())) {
            Some("--app") => bail!("--app is a workload of its own; leave --workload {workload} out"),
            Some(flag) => bail!("{flag} describes a service under test; name that with --app CMD"),
            None if !workload.has_service() => return Ok(None),
            None => self.check_for_service(workload)?,
        }
        if self.steps.is_empty() && self.faults.is_none() {
            self.faults = Some(FaultList([FaultKind::DEFAULT, &[FaultKind::ClientCrash]].concat()));
            self.optional_faults = true;
        }
        self.rate.get_or_insert(RateSetting(Rate::PerSecond(RATE)));
        let mut format = self.id_format()?;
        if let Some(field) = &self.output_id {
            ensure!(self.output.is_some(), "--output-id is a field of outputs, so it needs --output");
            format = format.with_output_field(field)?;
        }
        Ok(Some(AppPlan {
            input: if workload == Workload::App { self.input.clone() } else { Some(TOPIC.to_owned()) },
            output: self.output.clone(),
            format,
            first_id: if workload == Workload::App { fresh_id() } else { 0 },
            expect: *self.expect.get_or_insert(Expectation::AtLeastOnce),
            timeout: self.app_timeout.get_or_insert(TIMEOUT).0,
        }))
    }

    fn check_for_service(&self, workload: Workload) -> Result<()> {
        let target = self.target();
        ensure!(!target.is_simulated(), "the {workload} workload needs real clients, which sim lacks");
        ensure!(
            !target.is_external(),
            "the {workload} workload runs only on a cluster that Highwater starts"
        );
        ensure!(self.rate != Some(RateSetting(Rate::Max)), "a service could never catch up with --rate max");
        if workload != Workload::App {
            return Ok(());
        }
        ensure!(
            self.app.as_ref().is_some_and(|command| !command.trim().is_empty()),
            "give the command that starts the service with --app CMD. A run does not store it, since it may hold a secret"
        );
        ensure!(
            self.client.is_none() && self.client_config.is_empty(),
            "a service has clients of its own; leave --client and --client-config out"
        );
        ensure!(
            self.input.is_some() || self.output.is_some(),
            "--app needs --input TOPIC, --output TOPIC or both: the topics that the service reads and writes"
        );
        ensure!(self.input != self.output, "--input and --output must be different topics");
        for name in self.input.iter().chain(&self.output) {
            ensure!(is_topic_name(name) && !name.starts_with("__"), "{name:?} cannot be the name of a topic");
        }
        ensure!(
            self.template.is_none() || self.input.is_some(),
            "--template shapes inputs, so it needs --input"
        );
        Ok(())
    }

    fn id_format(&self) -> Result<IdFormat> {
        let field = self.id.as_deref().unwrap_or("id");
        let Some(path) = &self.template else { return IdFormat::new(None, field) };
        let read = || {
            let mut bytes = Vec::new();
            File::open(path)?.take(LARGEST_TEMPLATE + 1).read_to_end(&mut bytes)?;
            ensure!(bytes.len() as u64 <= LARGEST_TEMPLATE, "it is longer than {LARGEST_TEMPLATE} bytes");
            IdFormat::new(Some(&bytes), field)
        };
        read().with_context(|| format!("--template {}", path.display()))
    }
}

/// A service may remember the ids of earlier runs in its database, and rightly skip them. So they follow the clock, as
/// far as a signed 32-bit field has room.
fn fresh_id() -> u64 {
    (SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_millis() % 2_000_000_000) as u64
}
