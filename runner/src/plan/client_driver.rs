//! The program behind `--client java` or `--client command:CMD`.

use std::process::Command;

use anyhow::{Context, Result, bail, ensure};
use highwater_clients::{JAVA_DRIVER, JAVA_SHARE_CONSUMER, read_hello};
use highwater_cluster::{Distribution, JavaClient, JavaProgram};
use highwater_workloads::WorkloadPlan;

use crate::scenario::{ClientChoice, Workload};

pub struct ClientDriver {
    /// Such as `kafka-clients 4.1.2`.
    pub library: String,
    program: Program,
}

enum Program {
    Java(JavaProgram),
    Shell(String),
}

impl ClientDriver {
    /// Fetches and compiles what it needs, and refuses a run that it cannot make. None for librdkafka.
    pub(super) fn obtain(
        choice: &ClientChoice,
        plan: &WorkloadPlan,
        kafka: Option<&Distribution>,
    ) -> Result<Option<Self>> {
        match choice {
            ClientChoice::Librdkafka => Ok(None),
            ClientChoice::Java(release) => Self::java(plan, release.as_deref(), kafka).map(Some),
            ClientChoice::Command(command) => Self::shell(plan, command).map(Some).context("--client"),
        }
    }

    pub fn command(&self) -> Command {
        match &self.program {
            Program::Java(program) => program.command("Driver"),
            Program::Shell(line) => shell(line),
        }
    }

    fn java(plan: &WorkloadPlan, release: Option<&str>, kafka: Option<&Distribution>) -> Result<Self> {
        // It would ignore an unknown one, with no more than a line in its log.
        plan.client_config.keys().try_for_each(|key| highwater_settings::check_java_client_key(key))?;
        let progress = &mut |line: &str| note!("{line}");
        let client = match (release, kafka) {
            (None, Some(kafka)) => JavaClient::of(kafka, progress),
            _ => JavaClient::release(release.unwrap_or(JavaClient::USUAL_RELEASE), progress),
        }?;
        let library = format!("kafka-clients {}", client.version());
        ensure!(
            plan.workload != Workload::Share || client.has_share_groups(),
            "share groups need kafka-clients 4.2 or later, and this is {library}"
        );
        let sources =
            [JAVA_DRIVER, if client.has_share_groups() { JAVA_SHARE_CONSUMER } else { &[] }].concat();
        Ok(Self { library, program: Program::Java(client.compile(&sources, progress)?) })
    }

    fn shell(plan: &WorkloadPlan, line: &str) -> Result<Self> {
        highwater_secrets::hide_embedded(line);
        let hello = read_hello(shell(line))?;
        if let Some(feature) = plan.workload.features().iter().find(|feature| !hello.has(feature)) {
            bail!(
                "the {} workload needs {feature}, which the driver of {} does not offer",
                plan.workload,
                hello.library
            );
        }
        Ok(Self { library: hello.library, program: Program::Shell(line.to_owned()) })
    }
}

fn shell(line: &str) -> Command {
    let mut command = Command::new("sh");
    command.arg("-c").arg(line);
    command
}
