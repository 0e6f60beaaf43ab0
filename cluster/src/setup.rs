//! Gives each member a machine, folders, addresses and a configuration file. Starts nothing.

use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{fs, io};

use anyhow::{Context, Result, ensure};
use highwater_interfaces::Listener;
use highwater_sandbox::{Machine, Sandbox};
use highwater_secrets::{
    PrivateFolder, hide_embedded, hide_environment, hide_setting, hide_variable, redact_config,
};

use crate::ResolvedTarget;
use crate::conditions::{Conditions, ConditionsReader};
use crate::launcher::Launch;
use crate::layout::{Endpoint, Layout, Member, Site, usual_port};
use crate::node::Node;
use crate::ports::Ports;
use crate::relay::Route;

/// Client listeners on the host's loopback, relayed into the sandbox. Without a sandbox they are ignored.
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

pub struct Builder {
    pub target: ResolvedTarget,
    sandbox: Option<Sandbox>,
    conditions: Option<ConditionsReader>,
    host_listeners: Option<HostListeners>,
    run_dir: PathBuf,
    ports: Ports,
    pub layout: Layout,
    /// Those that no relay serves yet.
    pub routes: Vec<Route>,
    /// The real copy of each configuration file that has a value withheld. Dropping one deletes it.
    pub private_configs: Vec<PrivateFolder>,
}

impl Builder {
    pub fn new(
        target: &ResolvedTarget,
        sandbox: Option<Sandbox>,
        conditions: Option<ConditionsReader>,
        host_listeners: Option<HostListeners>,
        run_dir: &Path,
    ) -> Result<Self> {
        hide_environment();
        target.launcher.inserted_values().iter().for_each(|(name, value)| hide_setting(name, value));
        let run_dir = std::path::absolute(run_dir)?;
        Ok(Self {
            target: target.clone(),
            sandbox,
            conditions,
            host_listeners,
            ports: Ports::default(),
            layout: Layout::new(&run_dir),
            run_dir,
            routes: Vec::new(),
            private_configs: Vec::new(),
        })
    }

    /// All get their addresses first, since each one's configuration may name the others.
    pub fn add(&mut self, members: Vec<Member>) -> Result<Vec<Arc<Node>>> {
        let placed = members.into_iter().map(|member| self.place(member)).collect::<Result<Vec<_>>>()?;
        create_dir(&self.run_dir.join("logs"))?;
        let node = |(site, machine): (Site, Machine)| {
            if let Some(reader) = &self.conditions {
                reader.tell(&site, Conditions::default())?;
            }
            let launch = self.configure(&site)?;
            Node::new(site, launch, machine).map(Arc::new)
        };
        placed.into_iter().map(node).collect()
    }

    pub fn set_upgraded(&mut self, node: &Node, is_upgraded: bool) -> Result<()> {
        let mut site = node.site.clone();
        if let Member::Node(plan) = &mut site.member {
            plan.is_upgraded = is_upgraded;
        }
        node.set_launch(self.configure(&site)?);
        Ok(())
    }

    /// Fills the member's empty data folder.
    pub fn format(&self, member: &Member) -> Result<()> {
        let Some(node) = member.plan() else { return Ok(()) };
        (self.target.launcher_of(member)?.format(
            node,
            &self.layout.cluster_id,
            &member.data_dir(&self.run_dir),
        ))
        .with_context(|| format!("cannot format {member}"))
    }

    fn place(&mut self, member: Member) -> Result<(Site, Machine)> {
        let data_dir = member.data_dir(&self.run_dir);
        ensure!(!data_dir.exists(), "{} holds another run's data; choose another --out", data_dir.display());
        create_dir(&data_dir)?;
        self.format(&member)?;
        let machine = match &self.sandbox {
            Some(sandbox) => sandbox.machine(&member.name(), &data_dir),
            None => Machine::plain(&member.name(), &data_dir),
        };
        let machine = machine.with_context(|| format!("cannot make a machine for {member}"))?;
        let mut site = Site::new(member, machine.address(), &self.run_dir);
        for listener in site.member.listeners() {
            site.endpoints.push(self.endpoint(&site, *listener)?);
        }
        create_dir(&site.scratch_dir())?;
        self.layout.sites.push(site.clone());
        Ok((site, machine))
    }

    fn endpoint(&mut self, site: &Site, listener: Listener) -> Result<Endpoint> {
        let sandboxed = self.sandbox.is_some();
        let port = if sandboxed { usual_port(listener) } else { self.ports.reserve()? };
        let mut end = Endpoint::direct(listener, site.host, port);
        let Some(node) = site.member.id() else { return Ok(end) };
        let front = match &mut self.host_listeners {
            _ if !sandboxed && self.target.profile.relayable => loopback_listener()?,
            Some(HostListeners(spare)) if sandboxed && listener == Listener::Client => {
                spare.pop().context("there are fewer host listeners than brokers")?
            }
            _ if sandboxed && self.target.plan.needs.relay && listener == Listener::Client => {
                loopback_listener()?
            }
            _ => return Ok(end),
        };
        end.advertised = front.local_addr()?;
        if !sandboxed {
            end.probed = end.advertised;
        }
        self.routes.push(Route { front, upstream: end.bind, node, listener });
        Ok(end)
    }

    fn configure(&mut self, site: &Site) -> Result<Launch> {
        let launcher = self.target.launcher_of(&site.member)?;
        let config_file = match launcher.config(&self.layout, site)? {
            Some((name, text)) => write_config(&site.dir.join(name), &text, &mut self.private_configs)
                .with_context(|| format!("cannot write the configuration of {}", site.member))?,
            None => PathBuf::new(),
        };
        let mut launch = launcher.launch(&self.layout, site, &config_file)?;
        launch.env.extend(self.conditions.iter().flat_map(|reader| reader.env(site)));
        for (name, value) in &launch.env {
            hide_variable(&name.to_string_lossy(), &value.to_string_lossy());
        }
        for command in launch.prepare.iter().chain(&launch.ready).chain([&launch.start]) {
            hide_embedded(&command.join(" ".as_ref()).to_string_lossy());
        }
        Ok(launch)
    }
}

/// Writes the file redacted, since people attach run folders to bug reports. Returns the path that the node must read.
fn write_config(path: &Path, text: &str, private: &mut Vec<PrivateFolder>) -> io::Result<PathBuf> {
    let redacted = redact_config(text);
    fs::write(path, &redacted)?;
    if redacted == text {
        return Ok(path.to_owned());
    }
    let real = private.push_mut(PrivateFolder::new()?).path().join(path.file_name().unwrap_or_default());
    fs::write(&real, text).map(|()| real)
}

pub fn create_dir(dir: &Path) -> Result<()> {
    fs::create_dir_all(dir).with_context(|| format!("cannot create {}", dir.display()))
}
