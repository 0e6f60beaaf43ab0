use std::process::ExitCode;

use anyhow::{Result, bail};

#[derive(clap::Args)]
pub struct ExportArgs {}

pub fn export(_args: &ExportArgs) -> Result<ExitCode> {
    bail!("this command is not built yet")
}
