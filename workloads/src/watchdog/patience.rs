//! How long each kind of suspect may stand still before it is looked at, and before that means that it is stuck.

use std::time::Duration;

use highwater_history::Suspect;
use highwater_interfaces::{ClientSettings, Timeouts};

use super::Watchdog;
use crate::{WorkloadPlan, client_settings, groups};

/// Client settings in milliseconds that never make a client wait before it tries again.
const NO_WAITS: &[&str] =
    &["delivery.timeout.ms", "max.block.ms", "message.timeout.ms", "statistics.interval.ms"];

/// Covers the waits that no setting of the run shows, such as TCP's retransmissions and a library's defaults.
const UNLISTED_WAITS: Duration = Duration::from_secs(15);

impl Watchdog<'_> {
    /// Longer than a healthy cluster takes, so that a healthy run has no controls.
    pub(super) fn grace(&self, suspect: &Suspect) -> Duration {
        if suspect.is_of_cluster() {
            self.world.cluster.timeouts().session_timeout * 3 / 2
        } else {
            self.longest_grace()
        }
    }

    /// A group waits two session timeouts for a member that has crashed.
    pub(super) fn longest_grace(&self) -> Duration {
        self.world.cluster.timeouts().session_timeout * 4
    }

    pub(super) fn patience(&self, suspect: &Suspect) -> Duration {
        let (plan, timeouts @ Timeouts { session_timeout, longest_timeout, abort_interval, .. }) =
            (self.plan, self.world.cluster.timeouts());
        let of_transactions = || {
            let producer = client_settings::transactional(plan, timeouts, 0, 0);
            if plan.workload.has_transactions() {
                longest_wait(&producer) + abort_interval
            } else {
                Duration::ZERO
            }
        };
        let own = match suspect {
            Suspect::Transaction { .. } | Suspect::GroupOffsets { .. } | Suspect::TransactionalId { .. } => {
                of_transactions()
            }
            // A member can wait for offsets that are part of a transaction, and the others then wait for it.
            Suspect::Group { .. } => wait_of_members(plan, timeouts) + of_transactions(),
            // A request can time out only after it has waited for a connection and for metadata.
            Suspect::Producer { .. } => longest_wait(&client_settings::producer(plan, timeouts, 0, 0)) * 2,
            Suspect::Consumer { .. } => longest_wait(&client_settings::consumer(plan, timeouts, 0, None)) * 2,
            _ => Duration::ZERO,
        };
        let unlisted = if self.world.cluster.target().simulated { Duration::ZERO } else { UNLISTED_WAITS };
        own.max(longest_timeout).max(unlisted)
            + session_timeout * 2
            + self.world.orders.get().clock_shifts.iter().sum::<Duration>()
    }
}

/// Under KIP-848 a member's session is the broker's setting, and not among its own.
fn wait_of_members(plan: &WorkloadPlan, timeouts: Timeouts) -> Duration {
    longest_wait(&client_settings::member(plan, timeouts, 0, groups::EAGER)).max(timeouts.member_session)
}

fn longest_wait(settings: &ClientSettings) -> Duration {
    let waits = settings.iter().filter(|(key, _)| key.ends_with(".ms") && !NO_WAITS.contains(&key.as_str()));
    Duration::from_millis(
        waits.filter_map(|(_, millis)| millis.trim().parse::<u32>().ok()).max().unwrap_or(0).into(),
    )
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Rate, Workload};

    #[test]
    fn a_group_may_wait_for_the_session_that_its_broker_sets() {
        let plan = WorkloadPlan {
            workload: Workload::Group,
            name: "orders".to_owned(),
            shared_from: None,
            seed: 1,
            acks: Vec::new(),
            consumers: 2,
            rate: Rate::PerSecond(100),
            record_size: 100,
            keys: 0,
            extras: Vec::new(),
            client_config: ClientSettings::new(),
            is_driven: false,
            app: None,
            tries_writes: false,
            reads_replicas: false,
        };
        let settings = [("group.consumer.session.timeout.ms".to_owned(), "600000".to_owned())].into();
        let timeouts = Timeouts::of_kafka(&settings, Duration::ZERO);
        assert_eq!(wait_of_members(&plan, timeouts), Duration::from_secs(600));
    }
}
