//! Chooses a workload's extras, and gives the cluster what they need.

use anyhow::{Result, bail, ensure};
use highwater_history::{Extra, FaultKind};
use highwater_interfaces::ClusterPlan;
use highwater_nemesis::seeded_rng;
use rand::RngExt;

use crate::scenario::{ClientChoice, ExtraList, Scenario, Workload};

const EXTRA_STREAM: u64 = 12;
/// Those whose records have no key.
const KEYLESS: [Extra; 3] = [Extra::OldTimestamps, Extra::FutureTimestamps, Extra::LargeBatches];
const ABORT_INTERVAL: &str = "transaction.abort.timed.out.transaction.cleanup.interval.ms";

impl Scenario {
    /// Those that are named, or else those that the seed draws. Call it before the seed's other draws.
    pub(super) fn plan_extras(&mut self, workload: Workload, seed: u64) -> Result<Vec<Extra>> {
        if self.extras.is_none() && self.draws_extras() {
            let mut rng = seeded_rng(seed, EXTRA_STREAM);
            let drawn = workload.extras().iter().copied().filter(|extra| rng.random_ratio(1, odds(*extra)));
            let fits = |extra: &Extra| match extra {
                // It is an outage of its own making.
                Extra::OverdueTransactions => self.max_outage.is_none(),
                Extra::Compaction => self.tiered != Some(true),
                _ => true,
            };
            let mut drawn = Vec::from_iter(drawn.filter(fits));
            if drawn.contains(&Extra::Compaction) {
                drawn.retain(|extra| !KEYLESS.contains(extra));
            }
            self.extras = Some(ExtraList(drawn));
        }
        let extras = self.extras.clone().map(|list| list.0).unwrap_or_default();
        extras.iter().try_for_each(|extra| self.check_extra(*extra, workload))?;
        if let Some(keyless) =
            extras.iter().find(|it| KEYLESS.contains(it) && extras.contains(&Extra::Compaction))
        {
            bail!(
                "--extras {keyless} does not go with compaction: a compacted topic takes no record without a key"
            );
        }
        Ok(extras)
    }

    /// A stored run has had its draws. Nothing is known of what another broker, or a user's driver, can do.
    fn draws_extras(&self) -> bool {
        let is_known = self.target().runs_bundled_broker() || self.target().has_kafka_jars();
        let has_own_client = !matches!(self.client, Some(ClientChoice::Command(_)));
        self.explores() && self.drawn.is_none() && is_known && has_own_client
    }

    fn check_extra(&self, extra: Extra, workload: Workload) -> Result<()> {
        let suitable = Workload::ALL.iter().filter(|it| it.extras().contains(&extra)).map(|it| it.name());
        ensure!(
            workload.extras().contains(&extra),
            "--extras {extra} does not go with the {workload} workload; it goes with {}",
            Vec::from_iter(suitable).join(", ")
        );
        ensure!(self.topic.is_none(), "--extras need a topic of the run's own; leave --topic out");
        ensure!(
            extra != Extra::Compaction || self.tiered != Some(true),
            "--extras {extra} does not go with --tiered: Kafka has no remote tier for a compacted topic"
        );
        if self.target().is_external() {
            ensure!(
                extra != Extra::LargeMetadata,
                "--extras {extra} can block a group's offsets for good, so it is refused on an external cluster"
            );
            let named = self.faults.iter().filter(|list| list.0 != FaultKind::ALL);
            let may_reassign = named.flat_map(|list| &list.0).any(|it| *it == FaultKind::Reassign);
            ensure!(
                extra != Extra::EachLeader || may_reassign,
                "--extras {extra} moves leaders by reassignment, which an external cluster gets only with --faults reassign"
            );
        }
        Ok(())
    }
}

/// One seed in this many draws it. Most runs should be free of those that cost time or hide records.
fn odds(extra: Extra) -> u32 {
    match extra {
        Extra::Seeks | Extra::StaticMembers | Extra::EachLeader => 3,
        Extra::LargeBatches => 8,
        _ => 4,
    }
}

pub(super) fn prepare_cluster(cluster: &mut ClusterPlan, extras: &[Extra]) {
    cluster.needs.cleanup |= extras.contains(&Extra::OldTimestamps) || extras.contains(&Extra::Compaction);
    // Between the ages of the old records, and not Kafka's default, so that a broker which forgets it deletes too much.
    let has_retention =
        cluster.broker_config.keys().any(|key| key.starts_with("log.retention.") && !key.contains("check"));
    if extras.contains(&Extra::OldTimestamps) && !has_retention {
        cluster.broker_config.insert("log.retention.hours".to_owned(), "1000".to_owned());
    }
    if extras.contains(&Extra::OverdueTransactions) && !cluster.has_kafka_timeouts {
        cluster.broker_config.entry(ABORT_INTERVAL.to_owned()).or_insert("500".to_owned());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_seed_draws_compaction_for_a_tiered_topic() {
        let seeds_that_compact = |tiered: bool| {
            let text = format!(
                "format = 1\ntarget = 'kafka:4.4.0'\nguarantee = 'kafka'\noverlap = 3\ntiered = {tiered}"
            );
            let scenario = Scenario::parse(text.as_bytes()).unwrap();
            let drawn = (1..=40).map(|seed| scenario.clone().plan_extras(Workload::Txn, seed).unwrap());
            drawn.filter(|extras| extras.contains(&Extra::Compaction)).count()
        };
        assert!(seeds_that_compact(false) > 0);
        assert_eq!(seeds_that_compact(true), 0);
    }
}
