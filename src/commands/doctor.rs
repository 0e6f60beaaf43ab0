use std::process::{Command, ExitCode, Stdio};

use anyhow::Result;
use highwater_sandbox::Capability;
use serde_json::json;

use crate::flags::Output;

/// A missing capability is no failure: the bundled cluster runs without any of them.
pub fn doctor(output: &Output) -> Result<ExitCode> {
    let mut capabilities = highwater_sandbox::probe();
    let sandbox = capabilities.iter().all(|capability| capability.available);
    let java = std::env::var_os("JAVA_HOME")
        .map_or("java".into(), |home| std::path::Path::new(&home).join("bin/java"));
    let tools = [
        tool("Java", Command::new(java), "default-jre-headless", "openjdk"),
        tool("Maven", Command::new("mvn"), "maven", "maven"),
    ];
    let kafka = tools.iter().all(|tool| tool.available);
    capabilities.extend(tools);
    let text = if output.json {
        super::to_json(&json!({ "sandbox": sandbox, "kafka": kafka, "capabilities": capabilities }))?
    } else {
        let conclusions = [
            if sandbox {
                "The sandbox works: power loss and partitions are real, on any target."
            } else {
                "No sandbox: runs use loopback. Power loss is emulated for the bundled broker, and missing for others."
            },
            if kafka {
                "--target kafka:VERSION has its tools."
            } else {
                "--target kafka:VERSION needs Java and Maven."
            },
        ];
        format!("{}\n{}\n", capabilities.iter().map(describe).collect::<String>(), conclusions.join("\n"))
    };
    super::print(&text)?;
    Ok(ExitCode::SUCCESS)
}

fn tool(
    name: &'static str,
    mut command: Command,
    debian_package: &str,
    homebrew_package: &str,
) -> Capability {
    let program = command.get_program().display().to_string();
    let problem = match command.arg("-version").stdout(Stdio::null()).stderr(Stdio::null()).status() {
        Ok(status) if status.success() => None,
        Ok(status) => Some(format!("`{program} -version` ended with {status}")),
        Err(error) => Some(format!("cannot run {program}: {error}")),
    };
    let install = if cfg!(target_os = "macos") {
        format!("brew install {homebrew_package}")
    } else {
        format!("sudo apt-get install {debian_package}")
    };
    Capability { name, available: problem.is_none(), fix: problem.is_some().then_some(install), problem }
}

fn describe(capability: &Capability) -> String {
    match (&capability.problem, &capability.fix) {
        (Some(problem), Some(fix)) => {
            format!("missing  {}: {problem}\n         fix: {fix}\n", capability.name)
        }
        _ => format!("ok       {}\n", capability.name),
    }
}
