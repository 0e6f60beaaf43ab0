use std::process::ExitCode;

use anyhow::Result;
use highwater_broker::BUGS;
use serde_json::json;

use crate::flags::Output;

pub fn bugs(output: &Output) -> Result<ExitCode> {
    let text = if output.json {
        let describe = BUGS.iter().map(|bug| {
            json!({ "name": bug.name, "workload": bug.workload, "source": bug.source, "summary": bug.summary })
        });
        super::to_json(&json!({ "bugs": describe.collect::<Vec<_>>() }))?
    } else {
        let width = BUGS.iter().map(|bug| bug.name.len()).max().unwrap_or(0);
        BUGS.iter()
            .map(|bug| format!("{:width$}  {:10}  {}\n", bug.name, bug.workload, bug.summary))
            .collect()
    };
    super::print(&text)?;
    Ok(ExitCode::SUCCESS)
}
