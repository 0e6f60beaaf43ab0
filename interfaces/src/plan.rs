use std::collections::BTreeMap;

use highwater_history::{NodeId, Target};

/// No elections or exits that the nemesis did not cause.
const NO_SPONTANEOUS_EVENTS: &[(&str, &str)] =
    &[("auto.leader.rebalance.enable", "false"), ("initial.broker.registration.timeout.ms", "600000")];

/// The cluster that a run asks a target for.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ClusterPlan {
    pub brokers: u32,
    pub controllers: u32,
    /// Every broker is a controller too, and there are no others.
    pub combined: bool,
    /// How many log folders each broker has beyond its first.
    pub extra_log_dirs: u32,
    /// The `kafka:` target that nodes may run later. It is fetched before the start.
    pub upgrade_to: Option<String>,
    /// The level at which the cluster is formatted, such as `3.6`. None is the newest that all its releases have.
    pub metadata_version: Option<String>,
    /// Brokers have a remote tier.
    pub tiered: bool,
    /// Eligible leader replicas; none leaves the target's own default.
    pub elr: Option<bool>,
    /// A bug to plant in the bundled broker.
    pub bug: Option<String>,
    /// The user's settings under Kafka's names, for every node. They override the target's own.
    pub broker_config: BTreeMap<String, String>,
    /// Kafka's defaults take the place of every shortened timeout that bears on an outage.
    pub has_kafka_timeouts: bool,
    pub needs: Needs,
}

/// Features that only some workloads and faults need. Other runs leave them off, since each has a cost.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Needs {
    /// Groups that notice a silent member within seconds.
    pub groups: bool,
    pub shares: bool,
    /// Retention and compaction that run within a run.
    pub cleanup: bool,
    /// A relay between clients and brokers.
    pub relay: bool,
    /// Wall clocks that can be moved.
    pub clock: bool,
    /// A quorum whose voters can be changed.
    pub dynamic_quorum: bool,
}

impl ClusterPlan {
    /// The `replica.selector.class` that heeds a consumer's rack.
    pub const RACK_AWARE: &str = "org.apache.kafka.common.replica.RackAwareReplicaSelector";
    /// The bundled broker's, in processes and in the simulator alike, so that a scenario means the same on both.
    pub const BUNDLED_TIMEOUTS: &[(&str, &str)] = &[
        ("broker.heartbeat.interval.ms", "100"),
        ("broker.session.timeout.ms", "600"),
        ("controller.quorum.fetch.timeout.ms", "600"),
        ("controller.quorum.request.timeout.ms", "600"),
        ("controller.socket.timeout.ms", "600"),
        ("replica.fetch.backoff.ms", "50"),
        ("replica.fetch.wait.max.ms", "100"),
        ("replica.lag.time.max.ms", "700"),
        ("replica.socket.timeout.ms", "700"),
        ("socket.connection.setup.timeout.ms", "300"),
    ];
    /// Far enough from the brokers' ids that a log line cannot be misread.
    const FIRST_CONTROLLER: NodeId = 101;

    pub fn broker_ids(&self) -> Vec<NodeId> {
        (1..).take(self.brokers as usize).collect()
    }

    pub fn controller_ids(&self) -> Vec<NodeId> {
        (Self::FIRST_CONTROLLER..).take(self.controllers as usize).collect()
    }

    /// What every node gets, on a target that shortens these timeouts. The user's settings win.
    pub fn node_settings(&self, timeouts: &[(&str, &str)]) -> BTreeMap<String, String> {
        let mut settings = self.shortened_timeouts(timeouts);
        settings.extend(
            NO_SPONTANEOUS_EVENTS.iter().map(|(key, value)| ((*key).to_owned(), (*value).to_owned())),
        );
        settings.extend(self.internal_topic_settings());
        settings.extend(self.broker_config.clone());
        settings
    }

    /// These timeouts and those that its needs shorten, with the user's settings applied over them.
    pub fn shortened_timeouts(&self, timeouts: &[(&str, &str)]) -> BTreeMap<String, String> {
        let in_force = |(key, value): (&str, &str)| {
            (key.to_owned(), self.broker_config.get(key).map_or(value, String::as_str).to_owned())
        };
        let all = self.needed_timeouts().into_iter().chain(timeouts.iter().copied());
        all.filter(|(key, _)| !(self.has_kafka_timeouts && Target::bears_on_outages(key)))
            .map(in_force)
            .collect()
    }

    /// Internal topics that are small, and fit the number of brokers.
    fn internal_topic_settings(&self) -> BTreeMap<String, String> {
        let settings = [
            ("offsets.topic.num.partitions", 1),
            ("offsets.topic.replication.factor", self.brokers.min(3)),
            ("transaction.state.log.min.isr", self.brokers.min(2)),
            ("transaction.state.log.num.partitions", 1),
            ("transaction.state.log.replication.factor", self.brokers.min(3)),
        ];
        let of_shares = [
            // The most that Kafka allows, so that faults seldom use a record's deliveries up.
            ("group.share.delivery.count.limit", 10),
            ("share.coordinator.state.topic.min.isr", self.brokers.min(2)),
            ("share.coordinator.state.topic.num.partitions", 1),
            ("share.coordinator.state.topic.replication.factor", self.brokers.min(3)),
        ];
        let all = settings.into_iter().chain(of_shares.into_iter().filter(|_| self.needs.shares));
        all.map(|(key, value)| (key.to_owned(), value.to_string())).collect()
    }

    /// The timeouts that its needs shorten, on the bundled broker and Kafka alike.
    fn needed_timeouts(&self) -> Vec<(&'static str, &'static str)> {
        let groups = [("group.initial.rebalance.delay.ms", "0"), ("group.min.session.timeout.ms", "100")];
        let cleanup = [
            ("log.cleaner.backoff.ms", "500"),
            ("log.initial.task.delay.ms", "0"),
            ("log.retention.check.interval.ms", "500"),
        ];
        let groups = groups.into_iter().filter(|_| self.needs.groups);
        groups.chain(cleanup.into_iter().filter(|_| self.needs.cleanup)).collect()
    }

    /// Each broker has a rack to itself, so that a consumer can choose a follower to fetch from.
    pub fn rack_of(broker: NodeId) -> String {
        format!("rack-{broker}")
    }
}
