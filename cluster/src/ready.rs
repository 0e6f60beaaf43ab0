//! Waiting for a cluster that has just been started.

use std::process::Stdio;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use highwater_admin::AdminClient;
use highwater_history::NodeId;
use highwater_interfaces::Wire;
use tokio::net::TcpStream;
use tokio::time::{Instant, sleep, timeout};

use crate::launcher::Argv;
use crate::node::{Node, program_name};

const POLL: Duration = Duration::from_millis(25);
/// A command costs far more than a request.
const COMMAND_POLL: Duration = Duration::from_millis(250);
const ATTEMPT: Duration = Duration::from_secs(2);

/// Why a node is not ready yet.
type Obstacle = Option<String>;

pub struct Readiness<'a> {
    /// All of them are watched, since a dead controller keeps every broker waiting.
    pub nodes: &'a [Arc<Node>],
    pub brokers: &'a [NodeId],
    pub wire: &'a dyn Wire,
    pub max_wait: Duration,
}

impl Readiness<'_> {
    pub async fn wait_for(&self, node: &Node) -> Result<()> {
        let deadline = Instant::now() + self.max_wait;
        loop {
            let obstacle = self.check(node).await?;
            for watched in self.nodes {
                if let Some(death) = watched.take_deaths().pop() {
                    let (member, log) = (&watched.site.member, watched.quote_present_log());
                    bail!("{member} did not start: it ended with {}{log}", death.status);
                }
            }
            let Some(obstacle) = obstacle else { return Ok(()) };
            if Instant::now() >= deadline {
                let (waited, log) = (humantime::format_duration(self.max_wait), node.quote_present_log());
                bail!("{} was not ready after {waited}: {obstacle}{log}", node.site.member);
            }
            sleep(if node.launch().ready.is_some() { COMMAND_POLL } else { POLL }).await;
        }
    }

    async fn check(&self, node: &Node) -> Result<Obstacle> {
        let own_check = node.launch().ready;
        let obstacle = match node.site.member.id() {
            // Brokers on shared storage need not list each other, so a check of their own replaces that.
            Some(id) if node.site.member.is_broker() => {
                metadata_obstacle(self.wire, id, if own_check.is_some() { &[] } else { self.brokers }).await
            }
            _ if own_check.is_some() => None,
            _ => listening(node).await,
        };
        match own_check {
            Some(argv) if obstacle.is_none() => self.run_check(node, &argv).await,
            _ => Ok(obstacle),
        }
    }

    async fn run_check(&self, node: &Node, argv: &Argv) -> Result<Obstacle> {
        let (log, launch) = (node.log.open_inlet()?, node.launch());
        let mut command = tokio::process::Command::new(&argv[0]);
        command.args(&argv[1..]).envs(launch.env.iter().cloned()).kill_on_drop(true);
        command.stdin(Stdio::null()).stdout(log.try_clone()?).stderr(log);
        if let Some(dir) = &launch.working_dir {
            command.current_dir(dir);
        }
        let what = format!("the ready check {}", program_name(argv));
        let Ok(status) = timeout(self.max_wait, command.status()).await else {
            return Ok(Some(format!("{what} does not end")));
        };
        let status = status.with_context(|| format!("{}: cannot run {what}", node.site.member))?;
        Ok((!status.success()).then(|| format!("{what} fails")))
    }
}

/// The brokers that this one knows of.
pub async fn listed_by(wire: &dyn Wire, broker: NodeId, limit: Duration) -> Result<Vec<NodeId>> {
    let response = AdminClient::new(wire, broker, limit).brokers().await?;
    Ok(response.brokers.iter().map(|listed| listed.node_id.0).collect())
}

pub async fn metadata_obstacle(wire: &dyn Wire, broker: NodeId, expected: &[NodeId]) -> Obstacle {
    match listed_by(wire, broker, ATTEMPT).await {
        Err(error) => Some(format!("it does not answer Metadata ({error})")),
        Ok(listed) => {
            let missing = expected.iter().find(|id| !listed.contains(id));
            missing.map(|id| format!("its Metadata does not list broker {id}"))
        }
    }
}

async fn listening(node: &Node) -> Obstacle {
    let address = node.site.endpoints[0].bind;
    let connected = matches!(timeout(ATTEMPT, TcpStream::connect(address)).await, Ok(Ok(_)));
    (!connected).then(|| format!("it does not listen on {address}"))
}
