//! The settings of a topic on a running cluster, for `verify --from`. It only reads.

use anyhow::{Context, Result};
use highwater_cluster::block_on;
use highwater_cluster::external::Admin;
use highwater_settings::{LiveTopic, Version};

use crate::flags::ConnectionFlags;
use crate::target::external_addresses;

pub fn read_live_topic(from: &str, topic: Option<&str>, connection: &ConnectionFlags) -> Result<LiveTopic> {
    let addresses = external_addresses(from)?.context("--from takes external:HOST:PORT")?;
    let name = topic.context("--from needs --topic, to say whose settings to copy")?;
    block_on(async {
        let remote = connection.reach(&addresses).await?;
        let admin = Admin::new(&remote);
        Ok(LiveTopic {
            source: format!("external:{}", remote.bootstrap_servers()),
            name: name.to_owned(),
            replication_factor: admin.shape_of(name).await?.replication_factor,
            settings: admin.topic_settings(name).await?.effective,
            racks: admin.racks(),
            brokers: remote.brokers().len() as u32,
            version: admin
                .release()
                .and_then(|(major, minor)| format!("{major}.{minor}").parse::<Version>().ok()),
            elr: admin.has_elr(),
        })
    })
}
