//! Beliefs about where a topic's settings come from.

use std::fs::OpenOptions;
use std::io::Write;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use highwater_history::NodeId;
use highwater_wire::ResponseError;
use highwater_wire::kraft::TOPIC_RESOURCE;
use highwater_wire::protocol::messages::DescribeConfigsRequest;
use highwater_wire::protocol::messages::describe_configs_request::DescribeConfigsResource;
use highwater_wire::protocol::messages::describe_configs_response::DescribeConfigsResourceResult;

use super::Settled;
use super::lab::{LEADER, Lab, check};
use super::log::ALL;

const MIN_ISR: &str = "min.insync.replicas";
const FOLLOWER: NodeId = 2;
const BROKER_RESOURCE: i8 = 4;
/// The source of a value that is in the broker's own file.
const FROM_ITS_FILE: i8 = 4;

pub async fn min_isr_from_brokers(lab: Lab<'_>) -> Result<Settled> {
    for broker in [LEADER, FOLLOWER] {
        restart_with_min_isr_2(lab, broker).await?;
    }
    let log = lab.topic("plain", &[]).await?;
    let described = lab.describe(TOPIC_RESOURCE, log.name.0.clone()).await?;
    let min_isr = described.get(MIN_ISR).context("the topic shows no minimum")?;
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
    let data = setting(lab, broker, "log.dirs").await?.value.context("the broker hides log.dirs")?;
    let path = Path::new(data.as_str()).with_file_name("server.properties");
    let file = OpenOptions::new().append(true).open(&path);
    writeln!(file.with_context(|| format!("cannot open {}", path.display()))?, "{MIN_ISR}=2")?;
    stop(lab, broker).await?;
    lab.0.cluster.start(broker).await?;
    let sources =
        lab.until("the broker is back", async || setting(lab, broker, MIN_ISR).await).await?.synonyms;
    ensure!(
        sources.iter().any(|it| it.source == FROM_ITS_FILE && it.value.as_deref() == Some("2")),
        "broker {broker} did not read the file that was edited"
    );
    Ok(())
}

async fn stop(lab: Lab<'_>, broker: NodeId) -> Result<()> {
    lab.0.cluster.stop(broker, lab.0.cluster.pace().patience).await.map(drop)
}

/// With the value that each source gives it, in force or not.
async fn setting(lab: Lab<'_>, broker: NodeId, key: &'static str) -> Result<DescribeConfigsResourceResult> {
    let resource = DescribeConfigsResource::default()
        .with_resource_type(BROKER_RESOURCE)
        .with_resource_name(broker.to_string().into())
        .with_configuration_keys(Some(vec![key.into()]));
    let request =
        DescribeConfigsRequest::default().with_resources(vec![resource]).with_include_synonyms(true);
    let mut result = lab.ask(broker, 1, request).await?.results.pop().context("no resource in the answer")?;
    check(result.error_code)?;
    result.configs.pop().with_context(|| format!("broker {broker} does not show {key}"))
}
