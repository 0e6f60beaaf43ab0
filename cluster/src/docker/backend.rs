//! Starts a cluster from an image, and removes it afterwards.

use std::cell::{OnceCell, RefCell};
use std::collections::BTreeMap;
use std::net::{Ipv4Addr, SocketAddr};
use std::path::Path;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use futures::future::LocalBoxFuture;
use highwater_admin::AdminClient;
use highwater_history::{Event, NodeId, Target, Version};
use highwater_interfaces::{Cluster, ClusterInfo, ClusterPlan, Listener};
use tokio::time::{Instant, sleep};

use super::container::{Common, Container};
use super::environment::{self, Place};
use super::{DockerCluster, Engine, engine};
use crate::external::Prefix;
use crate::layout::{random_id, usual_port};
use crate::ports::Ports;
use crate::properties::Settings;
use crate::relay::{self, Gate, Route};
use crate::setup::loopback_listener;
use crate::tcp::TcpWire;
use crate::{
    Backend, ClientAccess, RunSetup, Running, SandboxMode, TargetSpec, features, kafka, ready, target,
};

/// An image tells its version only once it runs. Earlier ones ignore the settings that they do not know.
const ASSUMED_RELEASE: &str = "4.1.0";
/// The engine takes the first address of a subnet for its gateway.
const FIRST_NODE_ADDRESS: u32 = 10;
const POLL: Duration = Duration::from_millis(200);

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

/// An image and a plan that have been checked, as far as they can be before a start.
pub struct DockerBackend {
    image: String,
    /// Until the cluster reports its version, this assumes the weaker guarantees.
    info: ClusterInfo,
    elr: Option<bool>,
    settings: Settings,
    ports: RefCell<Ports>,
    /// These two are set before anything is made in the engine, so that the cleanup finds it.
    common: OnceCell<Arc<Common>>,
    containers: OnceCell<Rc<BTreeMap<NodeId, Container>>>,
}

impl Backend for DockerBackend {
    fn info(&self) -> &ClusterInfo {
        &self.info
    }

    fn check_reachable(&self) -> Result<()> {
        crate::block_on(Engine::connect()).map(drop)
    }

    fn outlives_process(&self) -> bool {
        true
    }

    fn start<'a>(&'a self, setup: &'a RunSetup) -> LocalBoxFuture<'a, Result<Running>> {
        Box::pin(async {
            let common = self.connect().await?;
            // They are no part of this run's cluster, so a failure is only a warning.
            if let Err(error) = remove_containers_of_killed_runs(&common.engine, setup.tell).await {
                (setup.tell)(&format!("warning: cannot look for the containers of killed runs: {error:#}"));
            }
            let running = self.start_containers(common).await?;
            // An image tells its version only once it runs.
            setup.journal.record(Event::Target(Box::new(running.cluster.target().clone())));
            Ok(running)
        })
    }

    fn clean_up<'a>(&'a self, setup: &'a RunSetup) -> LocalBoxFuture<'a, Result<()>> {
        Box::pin(async {
            if let Some(common) = self.common.get()
                && let Err(error) = self.remove(common, setup.folder).await
            {
                (setup.tell)(&format!("warning: {error:#}"));
            }
            Ok(())
        })
    }
}

impl DockerBackend {
    pub fn new(image: &str, plan: &ClusterPlan, sandbox: SandboxMode) -> Result<Self> {
        ensure!(sandbox != SandboxMode::On, "containers do not run in the sandbox; leave --sandbox out");
        let spec = TargetSpec::Docker(image.to_owned());
        target::check_plan(&spec, plan)?;
        let (profile, settings) = kafka::check_plan(ASSUMED_RELEASE, plan)?;
        let target = Target {
            brokers: plan.broker_ids(),
            controllers: plan.controller_ids(),
            automatic_unclean_election: true,
            controller_commits_before_fsync: plan.controllers == 1,
            shortened_timeouts: profile.shortened_timeouts,
            ..Target::named(spec.to_string())
        };
        let info = ClusterInfo { target, timeouts: profile.timeouts, capabilities: super::capabilities() };
        let (ports, common, containers) = Default::default();
        Ok(Self { image: image.to_owned(), info, elr: plan.elr, settings, ports, common, containers })
    }

    async fn connect(&self) -> Result<&Arc<Common>> {
        self.settings.iter().for_each(|(key, value)| highwater_secrets::hide_setting(key, value));
        let (run, engine) = (Prefix::new(None)?.new_run_name(), Engine::connect().await?);
        let labels = engine::labels(&run, self.ports.borrow_mut().reserve()?);
        let common = Common { engine, image: self.image.clone(), labels, run, exits: Default::default() };
        Ok(self.common.get_or_init(|| Arc::new(common)))
    }

    async fn start_containers(&self, common: &Arc<Common>) -> Result<Running> {
        common.engine.create_network(&common.outer_network(), &common.labels).await?;
        let subnet = common.engine.create_inner_network(&common.inner_network(), &common.labels).await?;
        let Addresses { places, published, routes, probed } = self.choose_addresses(subnet)?;
        let each =
            places.iter().map(|place| (place.id, Container::new(common.clone(), place.id, place.address)));
        let containers = self.containers.get_or_init(|| Rc::new(each.collect()));
        let cluster_id = random_id();
        for place in &places {
            let listener = if place.client_port.is_some() { Listener::Client } else { Listener::Controller };
            let variables = environment::variables(&self.settings, &cluster_id, &places, place);
            containers[&place.id].create(variables, usual_port(listener), published[&place.id]).await?;
        }
        let gate = Gate::default();
        let servers = Vec::from_iter(self.info.target.brokers.iter().map(|id| probed[id].to_string()));
        let mut cluster = DockerCluster {
            info: self.info.clone(),
            common: common.clone(),
            containers: containers.clone(),
            wire: Rc::new(TcpWire::new(probed)),
            _relays: relay::spawn(routes, &gate)?,
            gate,
            partitions: RefCell::default(),
        };
        wait_until_ready(&cluster).await?;
        self.learn_version(&mut cluster).await?;
        let access = ClientAccess::Open(Rc::new(move || servers.join(",")));
        Ok(Running { wire: cluster.wire.clone(), cluster: Rc::new(cluster), access })
    }

    fn choose_addresses(&self, subnet: Ipv4Addr) -> Result<Addresses> {
        let Target { controllers, brokers, .. } = &self.info.target;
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

    async fn learn_version(&self, cluster: &mut DockerCluster) -> Result<()> {
        let ClusterInfo { target, timeouts, .. } = &mut cluster.info;
        let versions =
            AdminClient::new(&*cluster.wire, target.brokers[0], timeouts.max_wait).api_versions().await?;
        features::apply(&versions, target);
        target.automatic_unclean_election =
            features::release(&versions).is_none_or(Version::has_automatic_unclean_election);
        ensure!(
            self.elr.is_none_or(|wanted| wanted == target.elr),
            "{} formats its own storage, with eligible leader replicas {}; leave --elr out, or use a kafka: target",
            target.name,
            if target.elr { "on" } else { "off" }
        );
        Ok(())
    }

    /// Keeps each node's log in the run folder, and removes the containers and networks.
    async fn remove(&self, Common { engine, run, .. }: &Common, run_dir: &Path) -> Result<()> {
        let logs = run_dir.join("logs");
        let mut kept = std::fs::create_dir_all(&logs);
        for (id, container) in self.containers.get().into_iter().flat_map(|all| all.iter()) {
            kept = kept.and(container.keep_log(&logs.join(format!("node-{id}.log"))).await);
        }
        let removal =
            async { engine.remove(&engine.leftovers().await?.remove(run).unwrap_or_default()).await };
        removal.await.context("`highwater clean --target docker` removes what is left")?;
        kept.with_context(|| format!("cannot write to {}", logs.display()))
    }
}

async fn wait_until_ready(cluster: &DockerCluster) -> Result<()> {
    // An image's script starts several JVMs before the broker's own.
    let max_wait = 2 * cluster.info.timeouts.max_wait;
    let (deadline, brokers) = (Instant::now() + max_wait, &cluster.info.target.brokers);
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

async fn remove_containers_of_killed_runs(engine: &Engine, tell: &dyn Fn(&str)) -> Result<()> {
    for (run, outcome) in engine.remove_abandoned().await? {
        tell(&match outcome {
            Ok(()) => format!("Removed the containers and networks of the killed run {run}"),
            Err(error) => format!("warning: {error:#}\n`highwater clean --target docker` tries again"),
        });
    }
    Ok(())
}
