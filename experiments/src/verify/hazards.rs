//! The failures that a configuration is put through, each as a script.

use std::time::Duration;

use highwater_history::FaultKind::{DiskLoss, Kill, Pause, PowerLoss, Stop};
use highwater_history::{Acks, Cut, FaultKind, Interception, NodeId, named_enum};
use highwater_nemesis::Condition::{Deposed, Fenced, IsrIsLeader, Leader, OutOfIsr};
use highwater_nemesis::{Election, Role, Step, faults};
use highwater_runner::scenario::{Scenario, Workload};
use highwater_wire::ApiKey;

use super::{Script, Setup, consumer};

/// How far behind the followers are when a leader fails, as they are at any busy moment.
const USUAL_LAG: Duration = Duration::from_millis(100);
pub const NO_ZONES: &str = "no zones are known; give broker.rack for every broker, or --zones N";

named_enum! {
    pub enum Hazard as "hazard" {
        LeaderKilled = "leader-killed",
        LeaderPaused = "leader-paused",
        LeaderIsolated = "leader-isolated",
        LeaderPowerLoss = "leader-power-loss",
        LeaderDiskLoss = "leader-disk-loss",
        RollingRestart = "rolling-restart",
        LostAck = "lost-ack",
        TwoBrokersDown = "two-brokers-down",
        AllKilled = "all-killed",
        StaleReplicaReturns = "stale-replica-returns",
        LoneLeaderDestroyed = "lone-leader-destroyed",
        ZonePowerLoss = "zone-power-loss",
        LastReplicaStanding = "last-replica-standing",
        AllPowerLoss = "all-power-loss",
        ConsumerCrash = "consumer-crash",
        OffsetReset = "offset-reset",
    }
}

use Hazard::*;

impl Hazard {
    pub fn is_required_by_default(self) -> bool {
        !matches!(self, LastReplicaStanding | AllPowerLoss) && !self.is_of_consumer()
    }

    /// One broker's restart or failure.
    pub fn is_routine(self) -> bool {
        matches!(
            self,
            LeaderKilled | LeaderPaused | LeaderIsolated | LeaderPowerLoss | LeaderDiskLoss | RollingRestart
        )
    }

    pub fn is_of_consumer(self) -> bool {
        matches!(self, ConsumerCrash | OffsetReset)
    }

    pub fn description(self) -> &'static str {
        match self {
            LeaderKilled => "The leader's process is killed.",
            LeaderPaused => "The leader freezes until it has been replaced.",
            LeaderIsolated => "The leader is cut off from the cluster, but not from its clients.",
            LeaderPowerLoss => "The leader loses power.",
            LeaderDiskLoss => "The leader dies, and comes back with an empty disk.",
            RollingRestart => "Each broker in turn is shut down cleanly and started again.",
            LostAck => "The answer to a write is lost on its way to the producer.",
            TwoBrokersDown => "The leader and a follower are killed together.",
            AllKilled => "Every broker is killed at once.",
            StaleReplicaReturns => "A follower falls behind, and is then the only replica that is up.",
            LoneLeaderDestroyed => {
                "The followers drop out, the leader's disk is destroyed, and the longest log left is elected."
            }
            ZonePowerLoss => "The leader's zone loses power.",
            LastReplicaStanding => "The followers drop out, and the leader then loses power.",
            AllPowerLoss => "Every broker loses power at once.",
            ConsumerCrash => "A consumer crashes while it handles a record, and another takes over.",
            OffsetReset => "A consumer is down for so long that its group's offsets expire.",
        }
    }

    /// The error says why it does not apply to these settings.
    pub fn scenario(self, setup: &Setup, base: &Scenario) -> Result<Scenario, &'static str> {
        let mut scenario = match self {
            ConsumerCrash => consumer::scenario(setup, base, self.name(), Workload::Consumer)?,
            OffsetReset => consumer::scenario(setup, base, self.name(), Workload::LapsedConsumer)?,
            _ => setup.scenario(base, self.name(), &self.steps(setup, base)?),
        };
        scenario.description = Some(self.description().to_owned());
        Ok(scenario)
    }

    /// If it holds the followers back.
    pub fn lag_in_words(self, setup: &Setup, base: &Scenario) -> Option<String> {
        let lag = USUAL_LAG.as_millis();
        (followers_lag(setup) && self.steps(setup, base).ok()?.contains(&Step::Wait(USUAL_LAG)))
            .then(|| format!(" The followers had been held {lag} ms behind, as they are at any busy moment."))
    }

    fn steps(self, setup: &Setup, base: &Scenario) -> Result<Vec<Step>, &'static str> {
        let mut script = Script::new(setup);
        let cuts_power = matches!(self, LeaderPowerLoss | ZonePowerLoss | LastReplicaStanding | AllPowerLoss);
        if let Some(interval) = base.writeback.filter(|_| cuts_power) {
            script.wait(interval.0).write();
        }
        self.add_steps(setup, &mut script)?;
        Ok(script.finish())
    }

    fn add_steps(self, setup: &Setup, script: &mut Script) -> Result<(), &'static str> {
        let replicas = setup.durability.replication_factor;
        match self {
            LeaderKilled | LeaderPaused | LeaderPowerLoss | LeaderDiskLoss => {
                let kinds = [(LeaderPaused, Pause), (LeaderPowerLoss, PowerLoss), (LeaderDiskLoss, DiskLoss)];
                let kind = kinds.iter().find(|(hazard, _)| *hazard == self).map_or(Kill, |(_, kind)| *kind);
                lag(script, setup);
                script.fault(kind, Role::Leader, "leader").until(Deposed).write()
            }
            LeaderIsolated => script.cut(Cut::Peers, Role::Leader).until(Deposed).write(),
            RollingRestart => {
                lag(script, setup);
                (1..=replicas as NodeId).fold(script, |script, node| {
                    script.fault(Stop, Role::Node(node), "restart").until(Fenced).write().recover()
                })
            }
            LostAck if setup.producer.acks == Acks::None => {
                return Err("under acks=0 there is no answer to lose");
            }
            LostAck => {
                let lost = faults::Request::response_to(ApiKey::Produce, Interception::Drop);
                script.step(Step::Fault(lost.on(Role::Brokers))).write()
            }
            TwoBrokersDown if replicas == 1 => return Err("with one replica, this is leader-killed"),
            TwoBrokersDown | ZonePowerLoss => {
                let (kind, count) = match (self, &setup.zones) {
                    (TwoBrokersDown, _) => (Kill, 2),
                    (_, Some(zones)) => (PowerLoss, zones.most_replicas_in_one(replicas)),
                    (_, None) => return Err(NO_ZONES),
                };
                if count == replicas {
                    fail_all(script, setup, kind);
                    script.write()
                } else {
                    lag(script, setup);
                    // Broker 1 leads. It goes last, so that it is the last to be fenced.
                    for node in (1..=count as NodeId).rev() {
                        script.fault(kind, Role::Node(node), &format!("broker-{node}"));
                    }
                    script.until(Fenced).write()
                }
            }
            AllKilled | AllPowerLoss => {
                fail_all(script, setup, if self == AllKilled { Kill } else { PowerLoss });
                script.write()
            }
            StaleReplicaReturns if replicas == 1 => return Err("with one replica, none can fall behind"),
            StaleReplicaReturns => {
                script.cut(Cut::Replication, Role::Follower).until(OutOfIsr).write();
                script.when(replicas > 2, |script| fail_leader_first(script, setup, Kill));
                script.fault(Kill, Role::InSync, "in-sync").until(Fenced).until(Deposed);
                script.step(Step::Elect(Election::AsConfigured, 0)).write()
            }
            LoneLeaderDestroyed => destroy_lone_leader(script, replicas),
            LastReplicaStanding => cut_power_of_last_replica(script, setup),
            ConsumerCrash | OffsetReset => script,
        };
        Ok(())
    }
}

/// Under acks=all the lag holds nothing acknowledged, and on a busy machine it could grow into another hazard.
fn followers_lag(setup: &Setup) -> bool {
    setup.durability.replication_factor > 1 && !setup.waits_for_replicas()
}

fn lag(script: &mut Script, setup: &Setup) {
    script.when(followers_lag(setup), |script| script.cut(Cut::Replication, Role::Leader).wait(USUAL_LAG));
}

/// Which broker the controller gives up on first is luck. Where followers lag, the worst is the leader.
fn fail_leader_first<'a>(script: &'a mut Script, setup: &Setup, kind: FaultKind) -> &'a mut Script {
    lag(script, setup);
    script.when(followers_lag(setup), |script| script.fault(kind, Role::Leader, "leader").until(Deposed))
}

fn fail_all(script: &mut Script, setup: &Setup, kind: FaultKind) {
    fail_leader_first(script, setup, kind).fault(kind, Role::Brokers, "brokers").until(Fenced);
}

/// The follower that drops out first has the shortest log, so it stays away during the election.
fn destroy_lone_leader(script: &mut Script, replicas: u32) -> &mut Script {
    script
        .when(replicas > 2, |script| script.fault(Pause, Role::Follower, "shortest").until(OutOfIsr).write())
        .when(replicas > 1, |script| {
            script.fault(Pause, Role::Followers, "longest").until(IsrIsLeader).until(Fenced).write()
        })
        .fault(DiskLoss, Role::Leader, "leader")
        .until(Deposed)
        .write()
        .when(replicas > 1, |script| script.heal("longest").step(Step::Elect(Election::Unclean, 0)))
}

/// A follower drops out only if it misses writes, so they all go together if the first would stop those. Broker 2 is
/// the stalest, since an unclean election would pick it.
fn cut_power_of_last_replica<'a>(script: &'a mut Script, setup: &Setup) -> &'a mut Script {
    let replicas = setup.durability.replication_factor;
    script
        .when(replicas > setup.durability.min_insync_replicas.max(2), |script| {
            script.cut(Cut::Replication, Role::Node(2)).until(OutOfIsr).write()
        })
        .when(replicas > 1, |script| script.cut(Cut::Replication, Role::Followers).until(IsrIsLeader).write())
        .fault(PowerLoss, Role::Leader, "leader")
        .until(Deposed)
        .write()
        .heal("leader")
        .until(Leader)
}
