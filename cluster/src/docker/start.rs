//! Starts a cluster from an image, and removes it afterwards.

use std::cell::{OnceCell, RefCell};
use std::collections::BTreeMap;
use std::net::{Ipv4Addr, SocketAddr};
use std::path::Path;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use highwater_admin::AdminClient;
use highwater_history::{NodeId, Target, Version};
use highwater_interfaces::{Cluster, ClusterPlan, Listener, Timeouts};
use tokio::time::{Instant, sleep};

use super::DockerCluster;
use super::container::{Common, Container};
use super::engine::{self, Engine};
use super::environment::{self, Place};
use crate::external::Prefix;
use crate::layout::{random_id, usual_port};
use crate::ports::Ports;
use crate::properties::Settings;
use crate::relay::{self, Gate, Route};
use crate::setup::loopback_listener;
use crate::tcp::TcpWire;
use crate::{TargetSpec, features, kafka, ready, target};

/// An image tells its version only once it runs. Earlier ones ignore the settings that they do not know.
const ASSUMED_RELEASE: &str = "4.1.0";
/// The engine takes the first address of a subnet for its gateway.
const FIRST_NODE_ADDRESS: u32 = 10;
const POLL: Duration = Duration::from_millis(200);

/// An image and a plan that have been checked, as far as they can be before a start.
pub struct Image {
    name: String,
    /// Until the cluster reports its version, this assumes the weaker guarantees.
    pub target: Target,
    pub timeouts: Timeouts,
    elr: Option<bool>,
    settings: Settings,
}

impl Image {
    pub fn new(name: &str, plan: &ClusterPlan) -> Result<Self> {
        let spec = TargetSpec::Docker(name.to_owned());
        target::check_plan(&spec, plan)?;
        let (facts, settings) = kafka::check_plan(ASSUMED_RELEASE, plan)?;
        let target = Target {
            brokers: plan.broker_ids(),
            controllers: plan.controller_ids(),
            automatic_unclean_election: true,
            controller_commits_before_fsync: plan.controllers == 1,
            shortened_timeouts: facts.shortened_timeouts,
            ..Target::named(spec.to_string())
        };
        Ok(Self { name: name.to_owned(), target, timeouts: facts.timeouts, elr: plan.elr, settings })
    }
}

/// All that a run has made in the engine. Call [`Fleet::remove`] however far [`Fleet::start`] got.
pub struct Fleet {
    common: Arc<Common>,
    ports: RefCell<Ports>,
    containers: OnceCell<Rc<BTreeMap<NodeId, Container>>>,
}

#[derive(Default)]
struct Addresses {
    /// Controllers first.
    places: Vec<Place>,
    /// The port on the host's loopback that leads straight to each container.
    published: BTreeMap<NodeId, u16>,
    /// A relay in front of each broker's port.
    routes: Vec<Route>,
    /// Where the harness's own calls go.
    probed: BTreeMap<NodeId, SocketAddr>,
}

impl Fleet {
    pub async fn new(image: &Image) -> Result<Self> {
        let mut ports = Ports::default();
        image.settings.iter().for_each(|(key, value)| highwater_secrets::hide_setting(key, value));
        let run = Prefix::new(None)?.new_run_name();
        let common = Common {
            engine: Engine::connect().await?,
            image: image.name.clone(),
            labels: engine::labels(&run, ports.reserve()?),
            run,
            exits: Default::default(),
        };
        Ok(Self { common: Arc::new(common), ports: ports.into(), containers: OnceCell::new() })
    }

    pub async fn start(&self, image: &Image) -> Result<Rc<DockerCluster>> {
        let (common, Image { target, timeouts, settings, .. }) = (&self.common, image);
        common.engine.create_network(&common.outer_network(), &common.labels).await?;
        let subnet = common.engine.create_inner_network(&common.inner_network(), &common.labels).await?;
        let Addresses { places, published, routes, probed } = self.choose_addresses(target, subnet)?;
        let each =
            places.iter().map(|place| (place.id, Container::new(common.clone(), place.id, place.address)));
        let containers = self.containers.get_or_init(|| Rc::new(each.collect()));
        let cluster_id = random_id();
        for place in &places {
            let listener = if place.client_port.is_some() { Listener::Client } else { Listener::Controller };
            let variables = environment::variables(settings, &cluster_id, &places, place);
            containers[&place.id].create(variables, usual_port(listener), published[&place.id]).await?;
        }
        let gate = Gate::default();
        let mut cluster = DockerCluster {
            target: target.clone(),
            timeouts: *timeouts,
            servers: target.brokers.iter().map(|id| probed[id].to_string()).collect::<Vec<_>>().join(","),
            common: common.clone(),
            containers: containers.clone(),
            wire: Rc::new(TcpWire::new(probed)),
            _relays: relay::spawn(routes, &gate)?,
            gate,
            partitions: RefCell::default(),
        };
        wait_until_ready(&cluster).await?;
        self.learn_version(image, &mut cluster).await?;
        Ok(Rc::new(cluster))
    }

    fn choose_addresses(&self, target: &Target, subnet: Ipv4Addr) -> Result<Addresses> {
        let Target { controllers, brokers, .. } = target;
        let mut all = Addresses::default();
        for (offset, &id) in (FIRST_NODE_ADDRESS..).zip(controllers.iter().chain(brokers)) {
            let upstream = SocketAddr::from((Ipv4Addr::LOCALHOST, self.ports.borrow_mut().reserve()?));
            let front = brokers.contains(&id).then(loopback_listener).transpose()?;
            let relayed = front.as_ref().map(|front| front.local_addr()).transpose()?;
            let address = Ipv4Addr::from_bits(subnet.to_bits() + offset);
            all.places.push(Place { id, address, client_port: relayed.map(|relayed| relayed.port()) });
            all.published.insert(id, upstream.port());
            all.probed.insert(id, relayed.unwrap_or(upstream));
            all.routes.extend(front.map(|front| Route {
                front,
                upstream,
                node: id,
                listener: Listener::Client,
            }));
        }
        Ok(all)
    }

    async fn learn_version(&self, image: &Image, cluster: &mut DockerCluster) -> Result<()> {
        let wire = cluster.wire();
        let target = &mut cluster.target;
        let versions =
            AdminClient::new(&*wire, target.brokers[0], cluster.timeouts.max_wait).api_versions().await?;
        features::apply(&versions, target);
        target.automatic_unclean_election =
            features::release(&versions).is_none_or(Version::has_automatic_unclean_election);
        ensure!(
            image.elr.is_none_or(|wanted| wanted == target.elr),
            "{} formats its own storage, with eligible leader replicas {}; leave --elr out, or use a kafka: target",
            target.name,
            if target.elr { "on" } else { "off" }
        );
        Ok(())
    }

    /// Keeps each node's log in the run folder, and removes the containers and networks.
    pub async fn remove(&self, run_dir: &Path) -> Result<()> {
        let logs = run_dir.join("logs");
        let mut kept = std::fs::create_dir_all(&logs);
        for (id, container) in self.containers.get().into_iter().flat_map(|all| all.iter()) {
            kept = kept.and(container.keep_log(&logs.join(format!("node-{id}.log"))).await);
        }
        let engine = &self.common.engine;
        let removal = async {
            engine.remove(&engine.leftovers().await?.remove(&self.common.run).unwrap_or_default()).await
        };
        removal.await.context("`highwater clean --target docker` removes what is left")?;
        kept.with_context(|| format!("cannot write to {}", logs.display()))
    }
}

async fn wait_until_ready(cluster: &DockerCluster) -> Result<()> {
    // An image's script starts several JVMs before the broker's own.
    let max_wait = 2 * cluster.timeouts.max_wait;
    let (deadline, brokers) = (Instant::now() + max_wait, &cluster.target.brokers);
    for broker in brokers {
        while let Some(obstacle) = ready::metadata_obstacle(&*cluster.wire, *broker, brokers).await {
            if let Some(exit) = cluster.take_exits().pop() {
                bail!("node {} did not start: it ended with {}\n{}", exit.node, exit.status, exit.log);
            }
            ensure!(
                Instant::now() < deadline,
                "broker {broker} was not ready after {}: {obstacle}; the nodes' logs are in the run folder",
                humantime::format_duration(max_wait)
            );
            sleep(POLL).await;
        }
    }
    Ok(())
}
