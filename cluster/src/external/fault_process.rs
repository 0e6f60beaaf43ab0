//! Runs one of the user's commands for a recorded fault.

use std::fs::File;
use std::io::{self, Read, Seek};
use std::process::{ExitStatus, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use highwater_secrets::{Log, hide_embedded, hide_environment};
use highwater_security::Security;
use nix::sys::signal::{Signal, killpg};
use nix::unistd::Pid;
use tokio::time::timeout;

use super::fault_record::FaultRecord;
use super::{Direction, FaultCommands};
use crate::logs::{self, CommandLog};

/// How much of the end of its output is searched for the reason that a command failed.
const QUOTED_BYTES: usize = 512 << 10;
/// More output than this is thrown away while the command runs, so that it cannot fill the disk.
const MAX_OUTPUT_BYTES: u64 = 64 << 20;
const POLL: Duration = Duration::from_millis(50);

pub struct CommandRunner<'a> {
    pub commands: &'a FaultCommands,
    pub security: &'a Security,
    pub log: Option<&'a CommandLog>,
}

async fn wait_limiting_output(command: &mut tokio::process::Child, output: &File) -> io::Result<ExitStatus> {
    loop {
        match timeout(POLL, command.wait()).await {
            Ok(status) => return status,
            Err(_) if output.metadata()?.len() > MAX_OUTPUT_BYTES => output.set_len(0)?,
            Err(_) => {}
        }
    }
}

impl CommandRunner<'_> {
    /// Its arguments are in no message and no log, since they may hold a secret.
    pub async fn run(&self, record: &FaultRecord, direction: Direction, words: &[String]) -> Result<()> {
        let (kind, broker, limit) = (record.fault.kind, record.fault.broker, self.commands.timeout);
        let (program, arguments) =
            words.split_first().with_context(|| format!("there is no command for {kind}"))?;
        let key = if direction == Direction::Apply { "apply" } else { "undo" };
        let what = format!("[{kind}] {key} ({program}) for broker {broker}");
        // A pipe would stay open for as long as a broker that the command has started.
        let output = tempfile::Builder::new().append(true).tempfile()?.into_file();
        let mut command = tokio::process::Command::new(program);
        command.args(arguments).current_dir(self.commands.folder());
        // In a group of its own, Ctrl-C does not cut it off halfway.
        command.stdin(Stdio::null()).stdout(output.try_clone()?).stderr(output.try_clone()?).process_group(0);
        let mut note = record.note_running()?;
        let mut running = Running(command.spawn().with_context(|| format!("cannot run {what}"))?);
        // If this fails, a later clean-up only waits longer for the command.
        let _ = running.id().map(|id| note.name(id));
        let ending = match timeout(limit, wait_limiting_output(&mut running.0, &output)).await {
            Ok(status) => status.map(|status| (!status.success()).then(|| format!("ended with {status}")))?,
            Err(_) => Some(format!("did not end within {}", humantime::format_duration(limit))),
        };
        drop((running, note));
        // A failure to read or log the output must not change the outcome.
        let printed = self.scrubbed(&output, words).unwrap_or_default();
        if let Some(log) = self.log {
            let _ = log.add(&format!("{what} {}", ending.as_deref().unwrap_or("succeeded")), &printed);
        }
        let end = &printed[printed.floor_char_boundary(printed.len().saturating_sub(QUOTED_BYTES))..];
        ending.map_or(Ok(()), |ending| Err(anyhow!("{what} {ending}\n{}", logs::relevant_end(end))))
    }

    /// It may print its arguments, or the environment that it inherits. Passing through a log bounds its length.
    fn scrubbed(&self, mut output: &File, words: &[String]) -> io::Result<String> {
        hide_environment();
        hide_embedded(&words.join(" "));
        let (mut capped, mut printed) = (tempfile::tempfile()?, Vec::new());
        output.rewind()?;
        io::copy(&mut output.take(output.metadata()?.len()), &mut Log::new(capped.try_clone()?))?;
        capped.read_to_end(&mut printed)?;
        Ok(self.security.scrub(&String::from_utf8_lossy(&printed)))
    }
}

/// Ends a command that has been given up on, with its children, so that it cannot apply its fault after the undo.
struct Running(tokio::process::Child);

impl Running {
    /// None once the command has ended. What it left running, such as a restarted broker, is then not killed.
    fn id(&self) -> Option<Pid> {
        self.0.id().map(|id| Pid::from_raw(id.cast_signed()))
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        if let Some(id) = self.id() {
            let _ = killpg(id, Signal::SIGKILL);
        }
    }
}
