//! Requests about the cluster as a whole, which any broker can take.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};
use highwater_admin::{AdminClient, Error, OffsetQuery};
use highwater_history::NodeId;
use highwater_wire::ResponseError;
use highwater_wire::protocol::messages::metadata_response::MetadataResponseTopic;

use super::Remote;
use crate::tcp::TcpWire;

pub(super) const REQUEST_TIMEOUT: Duration = Duration::from_secs(10);

pub struct ExternalAdmin<'a> {
    pub(super) remote: &'a Remote,
    wire: TcpWire,
}

/// The error code that a broker answered with, if that is the cause.
pub(super) fn code_of(error: &anyhow::Error) -> Option<ResponseError> {
    error.downcast_ref::<Error>()?.code()
}

impl<'a> ExternalAdmin<'a> {
    pub fn new(remote: &'a Remote) -> Self {
        Self { remote, wire: remote.wire() }
    }

    pub(super) fn client(&self, broker: NodeId) -> AdminClient<'_> {
        AdminClient::new(&self.wire, broker, REQUEST_TIMEOUT)
    }

    /// Asks one broker after another until one answers, even if with an error code.
    pub(super) async fn ask_any<'s, T>(
        &'s self,
        request: impl AsyncFn(AdminClient<'s>) -> Result<T, Error>,
    ) -> Result<T> {
        let mut failure = anyhow!("no broker is known");
        for broker in self.remote.brokers() {
            match request(self.client(broker)).await {
                Err(error) if error.code().is_none() => {
                    failure = anyhow!(error).context(format!("broker {broker}"))
                }
                answer => return Ok(answer?),
            }
        }
        Err(failure)
    }

    pub(super) async fn topic(&self, name: &str) -> Result<MetadataResponseTopic> {
        let servers = self.remote.bootstrap_servers();
        let mut metadata = self.ask_any(async |client| client.metadata(Some(&[name])).await).await?;
        let topic = metadata.topics.pop().context("Metadata answered with no topic")?;
        match ResponseError::try_from_code(topic.error_code) {
            None | Some(ResponseError::LeaderNotAvailable) if !topic.partitions.is_empty() => Ok(topic),
            Some(ResponseError::TopicAuthorizationFailed) => {
                bail!("an ACL is missing on {servers}: Describe on topic {name}")
            }
            None | Some(ResponseError::UnknownTopicOrPartition) => bail!("{servers} has no topic {name:?}"),
            Some(error) => bail!("{servers} does not describe the topic {name:?}: {error}"),
        }
    }

    /// The high watermark of each partition.
    pub async fn ends(&self, name: &str) -> Result<BTreeMap<i32, i64>> {
        let mut ends = BTreeMap::new();
        for partition in self.topic(name).await?.partitions {
            let (index, leader) = (partition.partition_index, self.client(partition.leader_id.0));
            let end = leader.offset(name, index, OffsetQuery::HighWatermark);
            ends.insert(index, end.await.with_context(|| format!("cannot find the end of {name}-{index}"))?);
        }
        Ok(ends)
    }
}
