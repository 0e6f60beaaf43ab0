//! The step `raise`, which ends an upgrade: it raises `metadata.version` and the other features.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use anyhow::{Result, anyhow, ensure};
use highwater_admin::{AdminClient, Feature};
use highwater_history::Event;
use highwater_interfaces::World;

/// The others can depend on it, so it is raised first.
const METADATA_VERSION: &str = "metadata.version";
/// A static quorum becomes a dynamic one only together with a change of every node's settings.
const KRAFT_VERSION: &str = "kraft.version";

#[derive(Clone, Debug, PartialEq)]
pub struct RaiseStep {
    /// None means every feature.
    pub feature: Option<String>,
    /// Go on without it if some node still runs the older release, or if it times out.
    pub optional: bool,
}

/// Raises features to the highest level that the nodes support, and returns once a broker shows them. The error says
/// what stood in the way.
pub async fn raise(world: &World, step: &RaiseStep, limit: Duration) -> Result<()> {
    let (target, view) = (world.cluster.target(), || world.journal.view());
    let mut older = BTreeSet::from_iter(world.brokers());
    older.extend(&target.controllers);
    older.retain(|node| view().upgraded.contains(node) != target.upgrades_forward());
    ensure!(older.is_empty(), "the nodes {older:?} still run the older release");
    let (deadline, mut ordered) = (world.clock.now() + limit, BTreeMap::new());
    let mut obstacle = anyhow!("no broker shows the new levels");
    for turn in (0..).take_while(|_| world.clock.now() < deadline) {
        let broker = AdminClient::of(world, world.broker_in_turn(turn));
        if let Ok(features) = broker.features().await {
            let levels = wanted(&features, step.feature.as_deref())?;
            let next = levels.get_key_value(METADATA_VERSION).or(levels.first_key_value());
            let Some((name, level)) = next else { return Ok(()) };
            if !ordered.contains_key(name) {
                ordered.extend(levels.clone());
                world.journal.record(Event::FeaturesOrdered { levels: levels.clone() });
            }
            obstacle = broker.raise_feature(name, *level).await.err().map_or(obstacle, Into::into);
        }
        world.clock.sleep(world.cluster.timeouts().session_timeout / 20).await;
    }
    Err(obstacle.context("timed out"))
}

/// The new level of each feature that is below its highest.
fn wanted(features: &BTreeMap<String, Feature>, only: Option<&str>) -> Result<BTreeMap<String, i16>> {
    let raisable = || features.iter().filter(|(name, _)| *name != KRAFT_VERSION);
    if let Some(only) = only {
        let names = Vec::from_iter(raisable().map(|(name, _)| name.as_str()));
        ensure!(
            names.contains(&only),
            "there is no feature {only:?} to raise; choose from all, {}",
            names.join(", ")
        );
    }
    let low = raisable().filter(|(name, it)| it.level < it.highest && only.is_none_or(|only| only == *name));
    Ok(low.map(|(name, feature)| (name.clone(), feature.highest)).collect())
}
