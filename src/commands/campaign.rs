use std::process::ExitCode;

use anyhow::{Result, bail};

#[derive(clap::Args)]
pub struct CampaignArgs {}

pub fn campaign(_args: CampaignArgs) -> Result<ExitCode> {
    bail!("this command is not built yet")
}
