//! Makes faults with the user's commands, and keeps track of what is still to be undone.

use std::cell::RefCell;
use std::io::{Read, Seek, Write};
use std::path::PathBuf;
use std::process::Stdio;
use std::rc::Rc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use futures::future::{LocalBoxFuture, join_all};
use highwater_history::{FaultKind, NodeId};
use highwater_interfaces::{Operator, Pace};
use nix::sys::signal::{Signal, killpg};
use nix::unistd::Pid;
use tokio::time::{sleep, timeout};

use super::{Direction, FaultCommands, Remote};
use crate::secrets::Secrets;
use crate::tcp::TcpWire;
use crate::{logs, ready};

const POLL: Duration = Duration::from_millis(100);
/// A broker that does not answer Metadata in this long is taken to be paused or down.
const SILENCE: Duration = Duration::from_secs(2);

pub struct CommandOperator {
    commands: FaultCommands,
    remote: Rc<Remote>,
    wire: TcpWire,
    pace: Pace,
    log: PathBuf,
    secrets: Secrets,
    /// Each fault from before its command starts until its undoing has succeeded.
    pending: RefCell<Vec<(FaultKind, NodeId)>>,
}

impl Remote {
    /// Fails if the commands for these faults could not be filled in for some broker.
    pub fn check_commands(&self, commands: &FaultCommands, faults: &[FaultKind]) -> Result<()> {
        for (kind, broker) in
            faults.iter().flat_map(|kind| self.brokers().into_iter().map(move |id| (*kind, id)))
        {
            self.command(commands, kind, Direction::Apply, broker)?;
            self.command(commands, kind, Direction::Undo, broker)?;
        }
        Ok(())
    }

    fn command(
        &self,
        commands: &FaultCommands,
        kind: FaultKind,
        way: Direction,
        id: NodeId,
    ) -> Result<Vec<String>> {
        let address =
            self.directory.address_of(id).with_context(|| format!("no broker {id} has been listed"))?;
        commands.command(kind, way, id, &address.host)
    }
}

impl CommandOperator {
    pub fn new(commands: FaultCommands, remote: Rc<Remote>, pace: Pace, log: PathBuf) -> Self {
        let mut secrets = Secrets::default();
        // The commands inherit the environment, and may print it.
        std::env::vars_os()
            .for_each(|(name, value)| secrets.note(&name.to_string_lossy(), &value.to_string_lossy()));
        Self { commands, wire: remote.wire(), remote, pace, log, secrets, pending: RefCell::default() }
    }

    /// Tries to undo every fault that may still be in force, the latest first.
    pub async fn undo_all(&self) -> Result<()> {
        let mut failures = Vec::new();
        for (kind, node) in self.pending.take().into_iter().rev() {
            if let Err(error) = self.run(kind, Direction::Undo, node).await {
                failures.push(format!(
                    "{kind} on broker {node} COULD NOT BE UNDONE and may still be in force: {error:#}"
                ));
            }
        }
        ensure!(failures.is_empty(), failures.join("\n"));
        Ok(())
    }

    /// Its arguments are in no message and no log, since they may hold a secret.
    async fn run(&self, kind: FaultKind, direction: Direction, node: NodeId) -> Result<()> {
        let words = self.remote.command(&self.commands, kind, direction, node)?;
        let (program, arguments) =
            words.split_first().with_context(|| format!("there is no command for {kind}"))?;
        let key = if direction == Direction::Apply { "apply" } else { "undo" };
        let what = format!("[{kind}] {key} ({program}) for broker {node}");
        // A pipe would stay open for as long as a broker that the command has started.
        let mut output = tempfile::tempfile()?;
        let mut command = tokio::process::Command::new(program);
        command.args(arguments).current_dir(&self.commands.folder);
        // In a group of its own, Ctrl-C does not cut it off halfway.
        command.stdin(Stdio::null()).stdout(output.try_clone()?).stderr(output.try_clone()?).process_group(0);
        let mut running = Running(command.spawn().with_context(|| format!("cannot run {what}"))?);
        let ending = match timeout(self.commands.timeout, running.0.wait()).await {
            Ok(status) => status.map(|status| (!status.success()).then(|| format!("ended with {status}")))?,
            Err(_) => {
                Some(format!("did not end within {}", humantime::format_duration(self.commands.timeout)))
            }
        };
        drop(running);
        let mut printed = Vec::new();
        // The outcome counts for more than the record of it.
        let _ = output.rewind().and_then(|()| output.read_to_end(&mut printed));
        let printed =
            self.secrets.scrub(&self.remote.directory.security.scrub(&String::from_utf8_lossy(&printed)));
        let _ = logs::mark(&self.log, &format!("{what} {}", ending.as_deref().unwrap_or("succeeded")))
            .and_then(|_| {
                std::fs::File::options().append(true).open(&self.log)?.write_all(printed.as_bytes())
            });
        ending.map_or(Ok(()), |ending| Err(anyhow!("{what} {ending}\n{}", logs::relevant_end(&printed))))
    }

    /// The brokers that this one lists, if it answers.
    async fn listed_by(&self, broker: NodeId) -> Option<Vec<NodeId>> {
        ready::listed_by(&self.wire, broker, SILENCE).await.ok()
    }

    async fn is_struck(&self, kind: FaultKind, node: NodeId) -> bool {
        if kind != FaultKind::Partition {
            return self.listed_by(node).await.is_none();
        }
        let others = self.remote.brokers().into_iter().filter(|broker| *broker != node);
        let lists = join_all(others.map(|broker| self.listed_by(broker))).await;
        lists.into_iter().flatten().any(|listed| !listed.contains(&node))
    }

    async fn apply_and_watch(&self, kind: FaultKind, node: NodeId) -> Result<bool> {
        self.pending.borrow_mut().push((kind, node));
        let command = self.run(kind, Direction::Apply, node);
        if !(kind.ends_process() || matches!(kind, FaultKind::Pause | FaultKind::Partition)) {
            // No request shows the others, so the command's word is taken.
            return command.await.map(|()| true);
        }
        let watch = async {
            while !self.is_struck(kind, node).await {
                sleep(POLL).await;
            }
        };
        // A supervisor may have brought the broker back by the time that the command returns.
        tokio::pin!(command, watch);
        tokio::select! {
            outcome = &mut command => outcome?,
            () = &mut watch => return command.await.map(|()| true),
        }
        Ok(timeout(3 * self.pace.session_timeout, watch).await.is_ok())
    }
}

impl Operator for CommandOperator {
    fn makes(&self, kind: FaultKind) -> bool {
        self.commands.makes(kind)
    }

    fn apply(&self, kind: FaultKind, node: NodeId) -> LocalBoxFuture<'_, Result<bool>> {
        Box::pin(self.apply_and_watch(kind, node))
    }

    fn undo(&self, kind: FaultKind, node: NodeId) -> LocalBoxFuture<'_, Result<()>> {
        Box::pin(async move {
            self.run(kind, Direction::Undo, node).await?;
            self.wire.forget(node);
            self.pending.borrow_mut().retain(|fault| *fault != (kind, node));
            Ok(())
        })
    }
}

/// Ends a command that has been given up on, with its children, so that it cannot strike after its undoing.
struct Running(tokio::process::Child);

impl Drop for Running {
    fn drop(&mut self) {
        // It has no id once it has been waited for, and what it left running then stays.
        if let Some(id) = self.0.id() {
            let _ = killpg(Pid::from_raw(id.cast_signed()), Signal::SIGKILL);
        }
    }
}
