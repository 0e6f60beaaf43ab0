//! A run in a process of its own, for commands that make many. A run may enter namespaces, and cannot leave them.

use std::io::{Read, Seek, Write};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow};
use highwater_checker::RunResult;
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use crate::scenario::Scenario;

/// Short, because a simulated run takes only a tenth of a second.
const POLL: Duration = Duration::from_millis(2);
/// Far more than healing and reading take. A run that hangs must not outlast a time limit for ever.
const TIME_TO_STOP: Duration = Duration::from_secs(300);

/// How a run in another process ended.
pub enum Ended {
    Judged(Box<RunResult>),
    /// Its settings were at fault, or this machine cannot make it. Another seed would fare no better.
    Refused(anyhow::Error),
    /// Its process died without a verdict.
    Died(anyhow::Error),
}

impl Ended {
    /// For callers to whom a refusal and a death are the same.
    pub fn into_result(self) -> Result<RunResult> {
        match self {
            Self::Judged(result) => Ok(*result),
            Self::Refused(error) | Self::Died(error) => Err(error),
        }
    }
}

/// Makes the run into `folder`, which must not hold one. Once `should_stop`, it heals and checks what there is.
/// It also ends if this process does.
pub fn run_in_child(scenario: &Scenario, folder: &Path, should_stop: &dyn Fn() -> bool) -> Result<Ended> {
    in_child(scenario, None, folder, should_stop)
}

/// The same, or with a claim its experiment on the scenario's cluster.
pub(super) fn in_child(
    scenario: &Scenario,
    claim: Option<&str>,
    folder: &Path,
    should_stop: &dyn Fn() -> bool,
) -> Result<Ended> {
    let text = scenario.to_toml_with_secrets()?;
    // Files rather than pipes, which would fill while nobody reads them.
    let (mut stdout, mut stderr) = (tempfile::tempfile()?, tempfile::tempfile()?);
    let mut child = Command::new(std::env::current_exe()?)
        .args(["run-child", "--parent", &std::process::id().to_string()])
        .args(claim.iter().flat_map(|claim| ["--claim", claim]))
        .arg("--")
        .arg(folder)
        .stdin(Stdio::piped())
        .stdout(stdout.try_clone()?)
        .stderr(stderr.try_clone()?)
        // Ctrl-C reaches it once, from here. A second signal would end it without a verdict.
        .process_group(0)
        .spawn()
        .context("cannot start a run")?;
    // If the child is already gone, its status says why.
    let _ = child.stdin.take().context("the run has no stdin")?.write_all(text.as_bytes());
    let mut told_to_stop = None;
    let status = loop {
        if let Some(status) = child.try_wait()? {
            break status;
        }
        if told_to_stop.is_none() && should_stop() {
            told_to_stop = Some(Instant::now());
            kill(Pid::from_raw(child.id().cast_signed()), Signal::SIGTERM)?;
        } else if told_to_stop.is_some_and(|told| told.elapsed() > TIME_TO_STOP) {
            child.kill()?;
        }
        std::thread::sleep(POLL);
    };
    if let Ok(result) = serde_json::from_str(&read_back(&mut stdout)?) {
        return Ok(Ended::Judged(result));
    }
    let said = read_back(&mut stderr)?;
    Ok(if status.code() == Some(crate::EXIT_USAGE.into()) {
        let cause = said.split_once("error: ").map_or(&*said, |(_, cause)| cause);
        Ended::Refused(anyhow!("{}", cause.trim_end()))
    } else {
        Ended::Died(anyhow!("{}", format!("the run ended without a verdict ({status})\n{said}").trim_end()))
    })
}

fn read_back(file: &mut std::fs::File) -> Result<String> {
    let mut bytes = Vec::new();
    file.rewind()?;
    file.read_to_end(&mut bytes)?;
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}
