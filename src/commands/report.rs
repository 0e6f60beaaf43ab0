use std::process::ExitCode;

use anyhow::{Result, bail};

#[derive(clap::Args)]
pub struct ReportArgs {}

pub fn report(_args: &ReportArgs) -> Result<ExitCode> {
    bail!("this command is not built yet")
}
