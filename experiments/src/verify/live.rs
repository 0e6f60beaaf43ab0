//! The settings of a topic on a running cluster, for `verify --from`. It only reads.

use std::path::Path;

use anyhow::{Context, Result};
use highwater_cluster::block_on;
use highwater_cluster::external::{ExternalAdmin, Remote};
use highwater_history::Coordinated;
use highwater_runner::TargetSpec;
use highwater_runner::plan::read_credentials;
use highwater_settings::LiveTopic;

pub fn read_live_topic(
    from: &TargetSpec,
    topic: Option<&str>,
    client_properties: Option<&Path>,
    token_command: Option<&str>,
) -> Result<LiveTopic> {
    let addresses = from.external_addresses().context("--from takes external:HOST:PORT")?;
    let name = topic.context("--from needs --topic, to say whose settings to copy")?;
    let (security, _) = read_credentials(client_properties, token_command)?;
    block_on(async {
        let remote = Remote::reach(addresses, security).await?;
        let admin = ExternalAdmin::new(&remote);
        let replication_factor = admin.shape_of(name).await?.replication_factor;
        let settings = admin.topic_settings(name).await?;
        let mut internal_topics = Vec::new();
        for name in Coordinated::EXACTLY_ONCE.iter().map(|of| of.topic()) {
            // It exists only once it has been used, and until then the brokers' settings tell.
            if let Ok(shape) = admin.shape_of(name).await {
                internal_topics.push((name.to_owned(), shape.replication_factor));
            }
        }
        Ok(LiveTopic {
            source: format!("external:{}", remote.bootstrap_servers()),
            name: name.to_owned(),
            replication_factor,
            has_own_min_isr: settings.own.contains_key("min.insync.replicas"),
            settings: settings.effective,
            // A user who may read one topic need not be allowed to read these.
            broker_settings: admin.broker_settings().await.ok(),
            internal_topics,
            racks: admin.racks(),
            brokers: remote.brokers().len() as u32,
            version: admin.release(),
            elr: admin.has_elr(),
        })
    })
}
