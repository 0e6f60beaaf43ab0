//! Beliefs about where a topic's settings come from.

use std::fs::OpenOptions;
use std::io::Write;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use highwater_history::NodeId;
use highwater_wire::ResponseError;

use super::Settled;
use super::lab::{LEADER, Lab};
use super::log::ALL;

const MIN_ISR: &str = "min.insync.replicas";
const FOLLOWER: NodeId = 2;

pub async fn min_isr_from_brokers(lab: Lab<'_>) -> Result<Settled> {
    for broker in [LEADER, FOLLOWER] {
        restart_with_min_isr_2(lab, broker).await?;
    }
    let log = lab.topic("plain", &[]).await?;
    let min_isr = log.settings().await?.remove(MIN_ISR).context("the topic shows no minimum")?;
    stop(lab, FOLLOWER).await?;
    log.until_isr(&[LEADER]).await?;
    // Other answers come while the leader has yet to act on the new ISR.
    let write = async || match log.produce(ALL, &[(None, Some("alone"))]).await? {
        Ok(_) => Ok(false),
        Err(ResponseError::NotEnoughReplicas) => Ok(true),
        Err(error) => Err(error.into()),
    };
    let was_refused = lab.until("the leader takes a write or refuses it", write).await?;
    let elr = if lab.0.cluster.target().elr { "on" } else { "off" };
    let answer = if was_refused { "refused" } else { "acknowledged" };
    Settled::holds_if(
        was_refused,
        format!(
            "With eligible leader replicas {elr}, {MIN_ISR}=2 in each broker's file and none in the controller's, a \
             new topic got {min_isr}. With only its leader left, an acks=all write was {answer}."
        ),
    )
}

/// A cluster's nodes all start with the same settings, so this edits one's file as its operator would.
async fn restart_with_min_isr_2(lab: Lab<'_>, broker: NodeId) -> Result<()> {
    let data = lab.broker_configs(broker).await?.values().remove("log.dirs");
    let path = Path::new(&data.context("the broker hides log.dirs")?).with_file_name("server.properties");
    let file = OpenOptions::new().append(true).open(&path);
    writeln!(file.with_context(|| format!("cannot open {}", path.display()))?, "{MIN_ISR}=2")?;
    stop(lab, broker).await?;
    lab.0.cluster.start(broker).await?;
    ensure!(
        lab.broker_configs(broker).await?.in_broker_file(MIN_ISR) == Some("2"),
        "broker {broker} did not read the file that was edited"
    );
    Ok(())
}

async fn stop(lab: Lab<'_>, broker: NodeId) -> Result<()> {
    lab.0.cluster.stop(broker, lab.0.cluster.timeouts().max_wait).await.map(drop)
}
