//! One file for each command.

mod bugs;
mod campaign;
mod check;
mod claims;
mod clean;
mod doctor;
mod exec;
mod export;
mod manual;
mod replay;
mod report;
mod run;
mod shrink;
mod verify;

use std::collections::BTreeMap;
use std::io::{ErrorKind, IsTerminal, Write};
use std::process::ExitCode;

use anyhow::{Context, Result};
use highwater_checker::{RunResult, Verdict};
use highwater_runner::store::to_json;
use serde::Serialize;

pub use bugs::bugs;
pub use campaign::{CampaignArgs, campaign};
pub use check::{CheckArgs, check};
pub use claims::{ClaimsArgs, claims};
pub use clean::{CleanArgs, clean};
pub use doctor::doctor;
pub use exec::{ExecArgs, exec, exec_cluster, supervise_exec};
pub use export::{ExportArgs, export};
pub use manual::{CompletionsArgs, ManArgs, completions, man};
pub use replay::{ReplayArgs, replay};
pub use report::{ReportArgs, report};
pub use run::{RunArgs, run};
pub use shrink::{ShrinkArgs, shrink};
pub use verify::{VerifyArgs, verify};

use crate::flags::Output;

/// A reader that has gone away, as `head` does, must not change the exit code.
fn print(text: &str) -> Result<()> {
    let mut stdout = std::io::stdout().lock();
    match stdout.write_all(text.as_bytes()).and_then(|()| stdout.flush()) {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
        printed => printed.context("cannot write to stdout"),
    }
}

fn wants_colour() -> bool {
    std::io::stdout().is_terminal() && std::env::var_os("NO_COLOR").is_none_or(|set| set.is_empty())
}

/// Prints the result, and returns its verdict's exit code.
fn conclude(result: &RunResult, output: &Output) -> Result<ExitCode> {
    if output.json {
        print(&to_json(result)?)?;
    } else {
        print(&highwater_report::summary(result, wants_colour()))?;
    }
    Ok(exit_code(result.verdict))
}

/// The same, for a command that has more to say: as one more key in JSON, or as a closing sentence.
fn conclude_with(
    result: &RunResult,
    output: &Output,
    (key, details): (&str, &impl Serialize),
    sentence: &str,
) -> Result<ExitCode> {
    #[derive(Serialize)]
    struct Extended<'a, T> {
        #[serde(flatten)]
        result: &'a RunResult,
        #[serde(flatten)]
        more: BTreeMap<&'a str, T>,
    }

    if output.json {
        print(&to_json(&Extended { result, more: [(key, details)].into() })?)?;
    } else {
        conclude(result, output)?;
        print(&format!("\n{}\n", textwrap::fill(sentence, 100)))?;
    }
    Ok(exit_code(result.verdict))
}

fn exit_code(verdict: Verdict) -> ExitCode {
    ExitCode::from(match verdict {
        Verdict::Pass => 0,
        Verdict::Violation => 1,
        Verdict::Inconclusive => highwater_runner::EXIT_INCONCLUSIVE,
    })
}
