//! Where the broker that ran differs from the user's, in what decides a hazard.

use highwater_history::{Target, Version};
use highwater_settings::Reading;

use crate::release;

pub fn differences(reading: &Reading, target: &Target) -> Vec<String> {
    let mut differences = Vec::new();
    if reading.zookeeper {
        differences.push("your cluster uses ZooKeeper, and this one KRaft".to_owned());
    }
    let Some(((own, _), ran)) = reading.version.as_ref().zip(release(target)) else { return differences };
    if (own.major, own.minor) == (ran.major, ran.minor) {
        return differences;
    }
    let advice = match own.patch {
        _ if *own < Version::OLDEST => String::new(),
        patch => format!("; --target kafka:{}.{}.{} runs yours", own.major, own.minor, patch.unwrap_or(0)),
    };
    differences.push(format!("your Kafka is {own}, and this one is {ran}{advice}"));
    if own.has_strict_min_isr() != target.strict_min_isr {
        differences.push(
            "before 3.7, consumers can read what only the leader holds while the ISR is below min.insync.replicas, \
             and a minimum above the replication factor refuses every acks=all write"
                .to_owned(),
        );
    }
    let is_unclean =
        reading.configurations.iter().any(|configuration| configuration.durability.unclean_election);
    if is_unclean
        && !reading.zookeeper
        && own.has_automatic_unclean_election() != target.automatic_unclean_election
    {
        differences.push(
            "before 3.9, KRaft does not by itself act on unclean.leader.election.enable=true in every case"
                .to_owned(),
        );
    }
    differences
}
