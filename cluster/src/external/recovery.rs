//! Undoes the faults that earlier runs left on a cluster, because they were killed or their undo command failed.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use highwater_history::{FaultKind, NodeId};
use highwater_security::Security;
use serde::Serialize;
use tokio::time::{Instant, sleep};

use super::contact::cluster_id_at;
use super::fault_process::CommandRunner;
use super::fault_record::{Fault, FaultRecord, digest};
use super::{Address, Direction, FaultCommands, Remote, silences_broker};

/// For a broker that an undo command has started or resumed.
const TIME_TO_RETURN: Duration = Duration::from_secs(60);
const RETRY: Duration = Duration::from_millis(500);

pub struct Recovery<'a> {
    pub addresses: &'a [Address],
    pub security: Arc<Security>,
    /// Takes the place of the file that each record names.
    pub commands: Option<&'a FaultCommands>,
    pub dry_run: bool,
    /// Hears of waits, and of records that are not this cluster's.
    pub tell: &'a dyn Fn(&str),
}

/// A fault that was on record, and what became of it.
#[derive(Serialize)]
pub struct RecordedFault {
    pub fault: FaultKind,
    pub broker: NodeId,
    pub node: Option<String>,
    /// The addresses of its cluster, with commas between them.
    pub servers: String,
    pub fault_commands: PathBuf,
    pub record: PathBuf,
    pub undone: bool,
    /// Its run is still going, and will undo it.
    pub in_use: bool,
    pub error: Option<String>,
}

impl Recovery<'_> {
    /// The latest fault first. It works on a cluster that those faults keep from answering.
    pub async fn undo(&self) -> Result<Vec<RecordedFault>> {
        let records = self.claim_records().await?;
        let live: Vec<_> = records.iter().filter(|it| !it.is_claimed()).map(|it| it.fault.broker).collect();
        let mut found = Vec::new();
        for record in records {
            let in_use = !record.is_claimed();
            let outcome = match in_use || self.dry_run {
                true => None,
                false => Some(self.undo_one(&record, live.contains(&record.fault.broker)).await),
            };
            found.push(RecordedFault::new(record, Address::join(self.addresses), outcome));
        }
        Ok(found)
    }

    /// [`Remote::reach`], with time for the brokers that have just been brought back.
    pub async fn reach(&self, found: &[RecordedFault]) -> Result<Remote> {
        let awaited: Vec<_> =
            found.iter().filter(|it| it.undone && silences_broker(it.fault)).map(|it| it.broker).collect();
        let deadline = Instant::now() + TIME_TO_RETURN;
        loop {
            let outcome = Remote::reach(self.addresses, self.security.clone()).await;
            let is_back = |broker| outcome.as_ref().is_ok_and(|remote| remote.brokers().contains(broker));
            if awaited.iter().all(is_back) || Instant::now() >= deadline {
                return outcome;
            }
            sleep(RETRY).await;
        }
    }

    async fn claim_records(&self) -> Result<Vec<FaultRecord>> {
        let all = FaultRecord::all()?;
        if all.is_empty() {
            return Ok(all);
        }
        let (cluster_id, mut claimed) =
            (cluster_id_at(self.addresses, self.security.clone()).await, Vec::new());
        for record in all {
            let Fault { kind, broker, addresses, .. } = &record.fault;
            let shares_an_address =
                self.addresses.iter().any(|address| addresses.contains(&address.to_string()));
            let ids = cluster_id.as_ref().zip(record.fault.cluster_id.as_ref());
            if ids.map_or(shares_an_address, |(found, recorded)| found == recorded) {
                claimed.extend(record.claim()?);
            } else if shares_an_address {
                (self.tell)(&format!(
                    "warning: {} records {kind} on broker {broker} of another cluster that had this address; delete \
                     it if that cluster is gone",
                    record.path.display()
                ));
            }
        }
        Ok(claimed)
    }

    async fn undo_one(&self, record: &FaultRecord, shares_its_broker: bool) -> Result<()> {
        ensure!(
            !shares_its_broker,
            "a run that is still going has a fault on that broker, and it could be undone too"
        );
        record.outwait_command(self.tell).await?;
        let Fault { kind, broker, host, undo_digest, .. } = &record.fault;
        let commands =
            self.commands.cloned().map_or_else(|| FaultCommands::read(&record.fault.commands), Ok)?;
        let words = commands.command(*kind, Direction::Undo, *broker, host)?;
        // Nobody has allowed another command to run, and it may be meant for another cluster.
        ensure!(
            self.commands.is_some() || digest(&words) == *undo_digest,
            "its undo command has changed since the run"
        );
        let launcher = CommandRunner { commands: &commands, security: &self.security, log: None };
        launcher.run(record, Direction::Undo, &words).await?;
        record.delete().context("it is undone, but still on record")
    }
}

impl RecordedFault {
    /// Those of every cluster that no run is left to undo. No cluster is contacted, and no command is run.
    pub fn all_that_are_left() -> Result<Vec<Self>> {
        let mut found = Vec::new();
        for record in FaultRecord::all()? {
            let Some(record) = record.claim()?.filter(FaultRecord::is_claimed) else { continue };
            let servers = Vec::from_iter(record.fault.addresses.iter().cloned()).join(",");
            found.push(Self::new(record, servers, Some(Err(anyhow!("no --target names its cluster")))));
        }
        Ok(found)
    }

    /// `outcome` is that of undoing it, if that was tried.
    fn new(record: FaultRecord, servers: String, outcome: Option<Result<()>>) -> Self {
        let in_use = !record.is_claimed();
        let FaultRecord { fault: Fault { kind, broker, node, commands, .. }, path, .. } = record;
        Self {
            fault: kind,
            broker,
            node,
            servers,
            fault_commands: commands,
            record: path,
            undone: matches!(outcome, Some(Ok(()))),
            in_use,
            error: outcome.and_then(Result::err).map(|error| format!("{error:#}").trim_end().to_owned()),
        }
    }

    /// No run is left to undo it.
    pub fn is_left(&self) -> bool {
        !self.undone && !self.in_use
    }

    /// One line, or for a fault that is left several, which say how to undo it.
    pub fn describe(&self) -> String {
        let node = self.node.as_ref().map(|node| format!(" ({node})")).unwrap_or_default();
        let (kind, file) = (self.fault, self.fault_commands.display());
        let what = format!("{kind} on broker {}{node}", self.broker);
        match &self.error {
            _ if self.undone => format!("Undid {what}, which an earlier run had left"),
            _ if self.in_use => format!("Left {what} alone: its run is still going"),
            None => format!("Would undo {what}, which an earlier run has left, by [{kind}] undo in {file}"),
            Some(error) => format!(
                "{what}, which an earlier run has left, COULD NOT BE UNDONE and may still be in force: {error}\n\
                 The command that undoes it is [{kind}] undo in {file}. To run it as it is now, with your connection flags:\n  \
                 highwater clean --target external:{} --fault-commands {}\n\
                 Or undo the fault by hand, and delete {}",
                self.servers,
                shlex::try_quote(&file.to_string()).unwrap_or_default(),
                self.record.display()
            ),
        }
    }
}
