//! A node's settings, as the variables that the `apache/kafka` and Confluent images read.

use std::net::Ipv4Addr;

use highwater_history::NodeId;
use highwater_interfaces::{Listener, ProcessRoles};

use crate::layout::usual_port;
use crate::properties::{self, Settings};

pub struct Place {
    pub id: NodeId,
    /// On the network that the nodes share.
    pub address: Ipv4Addr,
    /// For a broker, the port of its relay on the host's loopback.
    pub client_port: Option<u16>,
}

/// `log.dirs` is left to the image. No folder suits them all: `apache/kafka-native` may not create
/// `/var/lib/kafka/data`, and Confluent's images refuse one that does not exist yet.
pub fn variables(shared: &Settings, cluster_id: &str, all: &[Place], own: &Place) -> Settings {
    let controllers = all.iter().filter(|place| place.client_port.is_none());
    let voters: Vec<_> = controllers
        .map(|place| format!("{}@{}:{}", place.id, place.address, usual_port(Listener::Controller)))
        .collect();
    let at = |listener: Listener, host: &str, port| format!("{}://{host}:{port}", listener.name());
    let bound = |listener| at(listener, "", usual_port(listener));
    let mut settings = shared.clone();
    let roles = if own.client_port.is_some() { ProcessRoles::Broker } else { ProcessRoles::Controller };
    properties::assign_role(&mut settings, own.id, roles, &voters.join(","));
    let mut set = |key: &str, value| settings.insert(key.to_owned(), value);
    if let Some(port) = own.client_port {
        let replication =
            at(Listener::Replication, &own.address.to_string(), usual_port(Listener::Replication));
        set("listeners", [bound(Listener::Client), bound(Listener::Replication)].join(","));
        set("advertised.listeners", [at(Listener::Client, "127.0.0.1", port), replication].join(","));
    } else {
        // The images refuse advertised listeners on a controller.
        set("listeners", bound(Listener::Controller));
    }
    let named = settings.into_iter().map(|(key, value)| (variable_name(&key), value));
    named
        .chain(properties::settings(&[("CLUSTER_ID", cluster_id), ("KAFKA_HEAP_OPTS", "-Xms128m -Xmx512m")]))
        .collect()
}

fn variable_name(key: &str) -> String {
    format!("KAFKA_{}", key.to_uppercase().replace('_', "__").replace('-', "___").replace('.', "_"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn follows_the_images_conventions() {
        let place = |id, client_port| Place { id, address: Ipv4Addr::new(10, 0, 0, id as u8), client_port };
        let all = [place(101, None), place(1, Some(2000))];
        let shared = properties::settings(&[("a.b_c-d", "x")]);
        let [controller, broker] = all.each_ref().map(|own| variables(&shared, "id", &all, own));
        assert_eq!(broker["KAFKA_A_B__C___D"], "x");
        assert_eq!(broker["CLUSTER_ID"], "id");
        assert!(!broker.contains_key("KAFKA_LOG_DIRS"));
        assert!(broker["KAFKA_CONTROLLER_QUORUM_VOTERS"].starts_with("101@10.0.0.101:"));
        assert!(
            broker["KAFKA_ADVERTISED_LISTENERS"]
                .starts_with("CLIENT://127.0.0.1:2000,REPLICATION://10.0.0.1:")
        );
        assert_eq!(controller["KAFKA_PROCESS_ROLES"], "controller");
        assert!(!controller.contains_key("KAFKA_ADVERTISED_LISTENERS"));
    }
}
