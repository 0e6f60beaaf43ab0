//! One node in its container.

use std::cell::RefCell;
use std::io::{self, Write};
use std::net::Ipv4Addr;
use std::path::Path;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::{Context, Result};
use bytes::{Buf, BytesMut};
use highwater_history::NodeId;
use highwater_interfaces::Exit;
use highwater_secrets::Log;
use http_body_util::BodyExt;
use hyper::{Method, StatusCode};
use serde_json::{Value, json};
use tokio::task::JoinSet;

use super::api::{Engine, Refusal, url_encoded};
use super::engine::Labels;
use super::pull::{platform, pull};
use crate::lock;
use crate::logs::{self, Death};
use crate::properties::Settings;

const POLL: Duration = Duration::from_millis(50);
/// Enough to reach back past the long shutdown that follows a fatal error.
const LAST_LINES: &str = "tail=400";

/// What the containers of one run have in common.
pub struct Common {
    pub engine: Engine,
    pub image: String,
    pub run: String,
    pub labels: Labels,
    pub exits: Mutex<Vec<Exit>>,
}

impl Common {
    /// The network that carries the published ports.
    pub fn outer_network(&self) -> String {
        format!("{}-clients", self.run)
    }

    /// The network on which the nodes reach each other.
    pub fn inner_network(&self) -> String {
        format!("{}-nodes", self.run)
    }

    async fn state(&self, container: &str) -> Result<Value> {
        Ok(self.engine.get(&format!("/containers/{container}/json")).await?["State"].clone())
    }

    /// Such as `start`, or `kill?signal=TERM`.
    async fn act(&self, container: &str, action: &str) -> Result<()> {
        self.engine.post(&format!("/containers/{container}/{action}"), None).await
    }

    /// Waits until the container is down. None if the engine no longer knows it.
    async fn exit_code(&self, container: &str) -> Option<i64> {
        loop {
            // The wait can fail or time out, so the state decides.
            let _ = self.act(container, "wait").await;
            let state = self.state(container).await.ok()?;
            if state["Running"] != true {
                return state["ExitCode"].as_i64();
            }
            tokio::time::sleep(POLL).await;
        }
    }

    /// Copies the lines that `query` chooses, with any secrets in them. A container that is gone has none.
    async fn copy_log(&self, container: &str, query: &str, out: &mut impl Write) -> io::Result<()> {
        let path = format!("/containers/{container}/logs?stdout=true&stderr=true&{query}");
        let request = self.engine.request(Method::GET, &path);
        let Ok(mut body) = self.engine.send(request, None).await else { return Ok(()) };
        let mut received = BytesMut::new();
        while let Some(Ok(frame)) = body.frame().await {
            received.extend_from_slice(&frame.into_data().unwrap_or_default());
            // Each piece of output has a header: four bytes that say stdout or stderr, and four for its length.
            while let Some((header, rest)) = received.split_first_chunk::<8>()
                && let Some(piece) = rest.get(..(&header[4..]).get_u32() as usize)
            {
                out.write_all(piece)?;
                received.advance(header.len() + piece.len());
            }
        }
        Ok(())
    }
}

pub struct Container {
    common: Arc<Common>,
    id: NodeId,
    name: String,
    address: Ipv4Addr,
    /// Reports an unexpected exit, and follows the log. Empty while the node is meant to be down.
    watch: RefCell<JoinSet<()>>,
    unread: UnreadLog,
}

/// What a running container has logged since it was last asked.
#[derive(Clone, Default)]
struct UnreadLog(Arc<Mutex<Vec<u8>>>);

impl Write for UnreadLog {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        lock(&self.0).write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Container {
    pub fn new(common: Arc<Common>, id: NodeId, address: Ipv4Addr) -> Self {
        Self {
            name: format!("{}-node-{id}", common.run),
            common,
            id,
            address,
            watch: RefCell::default(),
            unread: UnreadLog::default(),
        }
    }

    /// Creates and starts it, pulling the image if needed, with one of its ports on the host's loopback.
    pub async fn create(&self, variables: Settings, port: u16, host_port: u16) -> Result<()> {
        let (common, engine) = (&self.common, &self.common.engine);
        let port = format!("{port}/tcp");
        let config = json!({
            "Image": common.image,
            "Labels": common.labels,
            "Env": Vec::from_iter(variables.iter().map(|(name, value)| format!("{name}={value}"))),
            "ExposedPorts": { &port: {} },
            "HostConfig": {
                "NetworkMode": common.outer_network(),
                "PortBindings": { &port: [{ "HostIp": "127.0.0.1", "HostPort": host_port.to_string() }] },
            },
        });
        let path = format!("/containers/create?name={}&platform={}", self.name, url_encoded(&platform()));
        let start = async {
            if let Err(error) = engine.post(&path, Some(&config)).await {
                if error
                    .downcast_ref()
                    .is_none_or(|refusal: &Refusal| refusal.status != StatusCode::NOT_FOUND)
                {
                    return Err(error);
                }
                pull(engine, &common.image).await?;
                engine.post(&path, Some(&config)).await?;
            }
            self.start().await
        };
        start.await.with_context(|| format!("cannot start a container of {}", common.image))?;
        self.connect().await
    }

    async fn is_running(&self) -> Result<bool> {
        Ok(self.common.state(&self.name).await?["Running"] == true)
    }

    fn watch(&self) {
        let (common, name, node) = (self.common.clone(), self.name.clone(), self.id);
        self.watch.replace(JoinSet::from_iter([async move {
            let status = match common.exit_code(&name).await {
                Some(code) => format!("exit code {code}"),
                None => "the loss of its container".to_owned(),
            };
            let mut log = Vec::new();
            common.copy_log(&name, LAST_LINES, &mut log).await.expect("writing to memory cannot fail");
            let death = Death::new(status, &String::from_utf8_lossy(&log));
            lock(&common.exits).push(death.into_exit(node));
        }]));
        let (common, name, mut unread) = (self.common.clone(), self.name.clone(), self.unread.clone());
        self.watch.borrow_mut().spawn(async move {
            common
                .copy_log(&name, "tail=0&follow=true", &mut unread)
                .await
                .expect("writing to memory cannot fail")
        });
    }

    /// Not scrubbed.
    pub fn take_unread_log(&self) -> String {
        String::from_utf8_lossy(&std::mem::take(&mut *lock(&self.unread.0))).into_owned()
    }

    pub async fn start(&self) -> Result<()> {
        self.common.act(&self.name, "start").await?;
        self.watch();
        Ok(())
    }

    /// Sends the signal, and returns once the container is down.
    pub async fn end(&self, signal: &str) -> Result<()> {
        self.watch.take();
        if let Err(error) = self.common.act(&self.name, &format!("kill?signal={signal}")).await
            && self.is_running().await?
        {
            return Err(error);
        }
        while self.is_running().await? {
            tokio::time::sleep(POLL).await;
        }
        Ok(())
    }

    /// Does nothing to a container that is down.
    pub async fn set_paused(&self, paused: bool) -> Result<()> {
        let outcome = self.common.act(&self.name, if paused { "pause" } else { "unpause" }).await;
        let state = self.common.state(&self.name).await?;
        if state["Running"] == true && state["Paused"] != paused {
            outcome?;
            anyhow::bail!("the engine did not pause or resume {}", self.name);
        }
        Ok(())
    }

    pub async fn connect(&self) -> Result<()> {
        let endpoint = json!({ "IPAMConfig": { "IPv4Address": self.address.to_string() } });
        let path = format!("/networks/{}/connect", self.common.inner_network());
        self.common
            .engine
            .post(&path, Some(&json!({ "Container": self.name, "EndpointConfig": endpoint })))
            .await
    }

    pub async fn disconnect(&self) -> Result<()> {
        let path = format!("/networks/{}/disconnect", self.common.inner_network());
        self.common.engine.post(&path, Some(&json!({ "Container": self.name, "Force": true }))).await
    }

    pub async fn keep_log(&self, path: &Path) -> io::Result<()> {
        let mut log = Log::new(logs::create(path)?);
        self.common.copy_log(&self.name, "tail=all", &mut log).await?;
        log.end_line()
    }
}
