//! Tiered storage with `LocalTieredStorage`, the plugin of Kafka's own tests, which keeps the remote tier in a folder.

use std::path::{Path, PathBuf};

use anyhow::Result;
use highwater_history::Version;
use highwater_interfaces::{ClusterPlan, Listener};

use super::{Distribution, cache, maven, supported_version};
use crate::layout::Layout;
use crate::properties::{self, Settings};

const PLUGIN: &str = "org.apache.kafka.server.log.remote.storage.LocalTieredStorage";

/// Segments are copied and deleted within a second or two, by few threads.
const SETTINGS: &[(&str, &str)] = &[
    ("log.segment.delete.delay.ms", "1000"),
    ("remote.fetch.max.wait.ms", "2000"),
    ("remote.log.manager.copier.thread.pool.size", "2"),
    ("remote.log.manager.expiration.thread.pool.size", "1"),
    ("remote.log.manager.task.interval.ms", "500"),
    ("remote.log.manager.thread.pool.size", "2"),
    ("remote.log.metadata.manager.impl.prefix", "rlmm.config."),
    ("remote.log.reader.threads", "2"),
    ("remote.log.storage.manager.class.name", PLUGIN),
    ("remote.log.storage.manager.impl.prefix", "rsm.config."),
    ("remote.log.storage.system.enable", "true"),
    // A broker would otherwise give up on the remote tier if faults kept it from that topic for two minutes.
    ("rlmm.config.remote.log.metadata.initialization.retry.max.timeout.ms", "600000"),
    ("rlmm.config.remote.log.metadata.topic.num.partitions", "1"),
];

pub fn settings(plan: &ClusterPlan) -> Settings {
    let mut all = properties::settings(SETTINGS);
    all.extend(properties::settings(&[
        ("remote.log.metadata.manager.listener.name", Listener::Replication.name()),
        ("rlmm.config.remote.log.metadata.topic.replication.factor", &plan.brokers.min(3).to_string()),
        ("rlmm.config.remote.log.metadata.topic.min.isr", &plan.brokers.min(2).to_string()),
    ]));
    all
}

/// The jar gets a class loader of its own, since it also holds a configuration for the logger.
pub fn name_plugin(settings: &mut Settings, jar: &Path, layout: &Layout) {
    settings.extend(properties::settings(&[
        ("remote.log.storage.manager.class.path", &jar.display().to_string()),
        ("rsm.config.dir", &layout.remote_dir.display().to_string()),
    ]));
}

/// The jar that holds the plugin: a source tree's own if it has been built, or else the published one.
pub fn plugin(kafka: &Distribution, progress: &mut dyn FnMut(&str)) -> Result<PathBuf> {
    let release = kafka.version();
    let classifier = if supported_version(release)? >= Version::new(4, 4) { "test-fixtures" } else { "test" };
    let name = format!("kafka-storage-{release}-{classifier}.jar");
    let built = kafka.dir.join("storage/build/libs").join(&name);
    if built.is_file() {
        return Ok(built);
    }
    anyhow::ensure!(Version::is_release(release), "--tiered needs {}; build it", built.display());
    let dir = cache::root()?.join("tiered-storage").join(release);
    cache::folder(&dir, progress, |partial, progress| {
        let artifact = ["org.apache.kafka", &format!("kafka-storage:{classifier}"), release];
        maven::fetch(&format!("the tiered storage plugin {name}"), &[artifact], partial, progress)
    })?;
    Ok(dir.join("libs").join(name))
}
