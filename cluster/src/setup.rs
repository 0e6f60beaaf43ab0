//! Gives each member a machine, folders, addresses and a configuration file. Starts nothing.

use std::fs;
use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use highwater_history::Target;
use highwater_interfaces::Listener;
use highwater_sandbox::{Machine, Sandbox};
use highwater_secrets::{hide_embedded, hide_environment, hide_setting, hide_variable};

use crate::conditions::{Conditions, ConditionsReader};
use crate::launcher::NodeLauncher;
use crate::layout::{Endpoint, Layout, Member, Site, random_id, usual_port};
use crate::node::Node;
use crate::ports::Ports;
use crate::relay::Route;
use crate::secrets::PrivateConfigs;

#[derive(Debug, Default)]
pub struct StartOptions {
    /// Serves clients that stay outside the sandbox. Without a sandbox it is not needed, and is ignored.
    pub host_listeners: Option<HostListeners>,
}

/// Client listeners on the host's loopback, relayed into the sandbox.
///
/// Brokers advertise these, so Kafka clients inside the sandbox cannot use the cluster. Its wire still can.
#[derive(Debug)]
pub struct HostListeners(Vec<TcpListener>);

impl HostListeners {
    /// Call this before entering the sandbox.
    pub fn bind(brokers: u32) -> Result<Self> {
        (0..brokers).map(|_| loopback_listener()).collect::<Result<_>>().map(Self)
    }

    /// Where clients will find the brokers.
    pub fn addresses(&self) -> Result<Vec<SocketAddr>> {
        self.0.iter().map(|listener| Ok(listener.local_addr()?)).collect()
    }
}

pub fn loopback_listener() -> Result<TcpListener> {
    TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).context("cannot listen on 127.0.0.1")
}

/// A cluster that is ready to be started.
pub struct Setup {
    pub layout: Layout,
    pub nodes: Vec<Arc<Node>>,
    pub routes: Vec<Route>,
    pub ports: Ports,
    pub configs: PrivateConfigs,
}

pub struct Builder {
    pub driver: Arc<dyn NodeLauncher>,
    pub sandbox: Option<Sandbox>,
    pub relayable: bool,
    /// Clients come through a relay even in the sandbox.
    pub relays_clients: bool,
    pub conditions: Option<ConditionsReader>,
    pub options: StartOptions,
    pub routes: Vec<Route>,
    pub ports: Ports,
}

impl Builder {
    pub fn build(mut self, target: &Target, services: Vec<String>, run_dir: &Path) -> Result<Setup> {
        let run_dir = std::path::absolute(run_dir)?;
        let members = (services.into_iter().map(Member::Service))
            .chain(target.controllers.iter().copied().map(Member::Controller))
            .chain(target.brokers.iter().copied().map(Member::Broker));
        let mut layout = Layout { cluster_id: random_id(), sites: Vec::new() };
        let mut machines = Vec::new();
        for member in members {
            let machine = self.machine(&member, &layout.cluster_id, &run_dir)?;
            let mut site = Site::new(member, machine.address(), &run_dir);
            for listener in site.member.listeners(!target.controllers.is_empty()) {
                site.endpoints.push(self.endpoint(&site, *listener)?);
            }
            create_dir(&site.scratch_dir())?;
            layout.sites.push(site);
            machines.push(machine);
        }
        create_dir(&run_dir.join("logs"))?;
        self.configure(layout, machines)
    }

    fn machine(&self, member: &Member, cluster_id: &str, run_dir: &Path) -> Result<Machine> {
        let data_dir = member.dir(run_dir).join(Site::DATA);
        ensure!(!data_dir.exists(), "{} holds another run's data; choose another --out", data_dir.display());
        create_dir(&data_dir)?;
        self.driver
            .format(member, cluster_id, &data_dir)
            .with_context(|| format!("cannot format {member}"))?;
        match &self.sandbox {
            Some(sandbox) => sandbox.machine(&member.name(), &data_dir),
            None => Machine::plain(&member.name(), &data_dir),
        }
        .with_context(|| format!("cannot make a machine for {member}"))
    }

    fn endpoint(&mut self, site: &Site, listener: Listener) -> Result<Endpoint> {
        let sandboxed = self.sandbox.is_some();
        let port = if sandboxed { usual_port(listener) } else { self.ports.reserve()? };
        let mut end = Endpoint::direct(listener, site.host, port);
        let Some(node) = site.member.id() else { return Ok(end) };
        let front = match &mut self.options.host_listeners {
            _ if !sandboxed && self.relayable => loopback_listener()?,
            Some(HostListeners(spare)) if sandboxed && listener == Listener::Client => {
                spare.pop().context("there are fewer host listeners than brokers")?
            }
            _ if sandboxed && self.relays_clients && listener == Listener::Client => loopback_listener()?,
            _ => return Ok(end),
        };
        end.advertised = front.local_addr()?;
        if !sandboxed {
            end.probed = end.advertised;
        }
        self.routes.push(Route { front, upstream: end.bind, node, listener: site.cut_with(&end) });
        Ok(end)
    }

    fn configure(self, layout: Layout, machines: Vec<Machine>) -> Result<Setup> {
        let mut configs = PrivateConfigs::default();
        hide_environment();
        self.driver.inserted_values().iter().for_each(|(name, value)| hide_setting(name, value));
        let mut launches = Vec::new();
        for site in &layout.sites {
            let config_file = match self.driver.config(&layout, site)? {
                Some((name, text)) => configs
                    .write(&site.dir.join(name), &text)
                    .with_context(|| format!("cannot write the configuration of {}", site.member))?,
                None => Default::default(),
            };
            let mut launch = self.driver.launch(&layout, site, &config_file)?;
            if let Some(reader) = &self.conditions {
                reader.tell(site, Conditions::default())?;
                launch.env.extend(reader.env(site));
            }
            for (name, value) in &launch.env {
                hide_variable(&name.to_string_lossy(), &value.to_string_lossy());
            }
            for command in launch.prepare.iter().chain(&launch.ready).chain([&launch.start]) {
                hide_embedded(&command.join(" ".as_ref()).to_string_lossy());
            }
            launches.push(launch);
        }
        let nodes = (layout.sites.iter().zip(launches).zip(machines))
            .map(|((site, launch), machine)| Node::new(site.clone(), launch, machine).map(Arc::new))
            .collect::<Result<_>>()?;
        Ok(Setup { layout, nodes, routes: self.routes, ports: self.ports, configs })
    }
}

fn create_dir(dir: &Path) -> Result<()> {
    fs::create_dir_all(dir).with_context(|| format!("cannot create {}", dir.display()))
}
