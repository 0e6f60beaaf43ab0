//! The settings of a topic on a running cluster, for `verify --from`. It only reads.

use anyhow::{Context, Result};
use highwater_cluster::block_on;
use highwater_cluster::external::Admin;
use highwater_settings::LiveTopic;

use crate::flags::ConnectionFlags;
use crate::target::external_addresses;

const INTERNAL_TOPICS: [&str; 2] = ["__consumer_offsets", "__transaction_state"];

pub fn read_live_topic(from: &str, topic: Option<&str>, connection: &ConnectionFlags) -> Result<LiveTopic> {
    let addresses = external_addresses(from)?.context("--from takes external:HOST:PORT")?;
    let name = topic.context("--from needs --topic, to say whose settings to copy")?;
    block_on(async {
        let remote = connection.reach(&addresses).await?;
        let admin = Admin::new(&remote);
        let replication_factor = admin.shape_of(name).await?.replication_factor;
        let settings = admin.topic_settings(name).await?;
        let mut internal_topics = Vec::new();
        for name in INTERNAL_TOPICS {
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
