//! The engine's networks, and the labels by which a run's containers and networks are found and removed.

use std::collections::BTreeMap;
use std::net::Ipv4Addr;

use anyhow::{Context, Result, anyhow, ensure};
use serde_json::{Value, json};

use super::api::{Engine, items, text, url_encoded};
use crate::ports::Ports;

/// Its value is the run's name.
const RUN_LABEL: &str = "highwater.run";
/// Its value is a port that the run keeps reserved, so a free port means that the run has ended.
const LOCK_LABEL: &str = "highwater.lock";
const SUBNET_TRIES: usize = 5;

pub type Labels = BTreeMap<String, String>;

pub fn labels(run: &str, held_port: u16) -> Labels {
    [(RUN_LABEL.to_owned(), run.to_owned()), (LOCK_LABEL.to_owned(), held_port.to_string())].into()
}

/// The containers and networks of one run.
#[derive(Default)]
pub struct Leftover {
    pub containers: Vec<String>,
    pub networks: Vec<String>,
    /// The run is still going.
    pub in_use: bool,
}

impl Engine {
    pub(super) async fn create_network(&self, name: &str, labels: &Labels) -> Result<()> {
        let network = json!({ "Name": name, "Labels": labels });
        let outcome = self.post("/networks/create", Some(&network)).await;
        outcome.with_context(|| format!("cannot create the network {name}"))
    }

    /// Creates an internal network, on which a container can keep its address. Returns the subnet's first address.
    pub(super) async fn create_inner_network(&self, name: &str, labels: &Labels) -> Result<Ipv4Addr> {
        let mut outcome = Err(anyhow!("no subnet was tried"));
        let path = format!("/networks/{name}");
        // Fixed addresses need an explicit subnet. To find a free one, a first network lets the engine choose. Another
        // program may take that subnet before the second network is created, hence the retries.
        for _ in 0..SUBNET_TRIES {
            self.create_network(name, labels).await?;
            let chosen = self.get(&path).await?;
            self.delete(&path).await?;
            let (first, subnet) = items(&chosen["IPAM"]["Config"])
                .filter_map(|config| config["Subnet"].as_str())
                .find_map(|subnet| Some((subnet.split('/').next()?.parse().ok()?, subnet)))
                .context("the engine gave the network no IPv4 subnet")?;
            let addresses = json!({ "Config": [{ "Subnet": subnet }] });
            let network = json!({ "Name": name, "Labels": labels, "Internal": true, "IPAM": addresses });
            outcome = self.post("/networks/create", Some(&network)).await.map(|()| first);
            if outcome.is_ok() {
                break;
            }
        }
        outcome.with_context(|| format!("cannot create the network {name}"))
    }

    /// Everything that has Highwater's label, by the name of its run.
    pub async fn leftovers(&self) -> Result<BTreeMap<String, Leftover>> {
        let filters = url_encoded(&json!({ "label": [RUN_LABEL] }).to_string()).to_string();
        let mut runs = BTreeMap::new();
        for container in items(&self.get(&format!("/containers/json?all=true&filters={filters}")).await?) {
            let name = text(&container["Names"][0]).or_else(|_| text(&container["Id"]))?;
            run_of(&mut runs, &container["Labels"]).containers.push(name.trim_start_matches('/').to_owned());
        }
        for network in items(&self.get(&format!("/networks?filters={filters}")).await?) {
            run_of(&mut runs, &network["Labels"]).networks.push(text(&network["Name"])?);
        }
        Ok(runs)
    }

    /// Removes the leftovers of runs that have ended, and returns the outcome for each run.
    pub async fn remove_abandoned(&self) -> Result<Vec<(String, Result<()>)>> {
        let mut outcomes = Vec::new();
        for (run, left) in self.leftovers().await?.into_iter().filter(|(_, left)| !left.in_use) {
            outcomes.push((run, self.remove(&left).await));
        }
        Ok(outcomes)
    }

    /// Also removes the containers' volumes. It carries on after a failure, and the error lists all that is left.
    pub async fn remove(&self, leftover: &Leftover) -> Result<()> {
        let mut failures = Vec::new();
        for name in &leftover.containers {
            let outcome = self.delete(&format!("/containers/{}?force=true&v=true", url_encoded(name))).await;
            failures.extend(outcome.err().map(|error| format!("the container {name} is left: {error}")));
        }
        for name in &leftover.networks {
            let outcome = self.delete(&format!("/networks/{}", url_encoded(name))).await;
            failures.extend(outcome.err().map(|error| format!("the network {name} is left: {error}")));
        }
        ensure!(failures.is_empty(), failures.join("\n"));
        Ok(())
    }
}

fn run_of<'a>(runs: &'a mut BTreeMap<String, Leftover>, labels: &Value) -> &'a mut Leftover {
    let in_use =
        labels[LOCK_LABEL].as_str().and_then(|port| port.parse().ok()).is_some_and(Ports::is_reserved);
    runs.entry(text(&labels[RUN_LABEL]).unwrap_or_default())
        .or_insert(Leftover { in_use, ..Leftover::default() })
}
