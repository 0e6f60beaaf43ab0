//! Where the brokers are, and how to get a connection to one that is secured as the clients' are.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use futures::future::{LocalBoxFuture, select_ok};
use highwater_admin::AdminClient;
use highwater_history::NodeId;
use highwater_security::{Sasl, Security, Stream};
use highwater_wire::protocol::messages::{MetadataResponse, SaslAuthenticateRequest, SaslHandshakeRequest};
use highwater_wire::{Response, ResponseError};
use tokio::time::Instant;

use super::Address;
use crate::lock;
use crate::tcp::{Connection, Dial, connect};

/// Stands for a bootstrap server that is not a broker's own address, such as a load balancer.
const NO_BROKER: NodeId = -1;
/// After this long without Metadata, every broker may have moved, so the bootstrap servers are asked again.
const STALE: Duration = Duration::from_secs(10);
/// Of both requests of a login: the first in which SASL goes inside Kafka's requests, and tells its session's lifetime.
const SASL_VERSION: i16 = 1;

pub struct Directory {
    pub bootstrap: Vec<Address>,
    pub security: Arc<Security>,
    /// A broker that is down keeps its last address.
    brokers: Mutex<BTreeMap<NodeId, Address>>,
    /// Those in the latest answer.
    listed: Mutex<Vec<NodeId>>,
    last_metadata: Mutex<Instant>,
}

impl Directory {
    pub fn new(bootstrap: Vec<Address>, security: Arc<Security>) -> Self {
        Self {
            bootstrap,
            security,
            brokers: Mutex::default(),
            listed: Mutex::default(),
            last_metadata: Mutex::new(Instant::now()),
        }
    }

    pub fn address_of(&self, broker: NodeId) -> Option<Address> {
        lock(&self.brokers).get(&broker).cloned()
    }

    pub fn listed(&self) -> Vec<NodeId> {
        lock(&self.listed).clone()
    }

    pub fn broker_at(&self, address: &Address) -> NodeId {
        lock(&self.brokers).iter().find(|(_, known)| *known == address).map_or(NO_BROKER, |(id, _)| *id)
    }

    pub fn learn(&self, metadata: &MetadataResponse) {
        *lock(&self.last_metadata) = Instant::now();
        if !metadata.brokers.is_empty() {
            *lock(&self.listed) = metadata.brokers.iter().map(|broker| broker.node_id.0).collect();
        }
        lock(&self.brokers).extend(metadata.brokers.iter().map(|broker| {
            (broker.node_id.0, Address { host: broker.host.to_string(), port: broker.port as u16 })
        }));
    }

    /// TCP, and TLS if that is asked for.
    pub async fn transport(&self, address: &Address) -> Result<Box<dyn Stream>> {
        let stream = connect((address.host.as_str(), address.port)).await?;
        match &self.security.tls {
            Some(tls) => tls.handshake(&address.host, stream).await,
            None => Ok(Box::new(stream)),
        }
    }

    pub(super) async fn log_in(&self, connection: &mut Connection) -> Result<()> {
        let Some(sasl) = &self.security.sasl else { return Ok(()) };
        authenticate(sasl, connection)
            .await
            .map_err(|error| anyhow!(self.security.scrub(&format!("{error:#}"))))
    }

    async fn open(&self, address: &Address) -> Result<Connection> {
        let mut connection = Connection::new(self.transport(address).await?);
        self.log_in(&mut connection).await?;
        Ok(connection)
    }

    async fn ask_bootstrap_if_stale(&self) {
        if lock(&self.last_metadata).elapsed() < STALE {
            return;
        }
        *lock(&self.last_metadata) = Instant::now();
        let asks = self.bootstrap.iter().map(|address| {
            Box::pin(async { anyhow::Ok(client_on(&self.open(address).await?).brokers().await?) })
        });
        if let Ok((metadata, _)) = select_ok(asks).await {
            self.learn(&metadata);
        }
    }
}

impl Dial for Arc<Directory> {
    fn dial(&self, node: NodeId) -> LocalBoxFuture<'_, Result<Connection>> {
        Box::pin(async move {
            self.ask_bootstrap_if_stale().await;
            let address =
                self.address_of(node).with_context(|| format!("no broker {node} has been listed"))?;
            self.open(&address).await.context(address)
        })
    }

    fn notice(&self, response: &Response) {
        if let Response::Metadata(metadata) = response {
            self.learn(metadata);
        }
    }
}

/// Until a broker has been listed, only its connection is known.
pub(super) fn client_on(connection: &Connection) -> AdminClient<'_> {
    AdminClient::new(connection, NO_BROKER, super::admin::REQUEST_TIMEOUT)
}

async fn authenticate(sasl: &Sasl, connection: &mut Connection) -> Result<()> {
    let mechanism = sasl.mechanism();
    let mut conversation = sasl.begin().await?;
    let greeting = SaslHandshakeRequest::default().with_mechanism(mechanism.into());
    let offer = connection
        .handshake(SASL_VERSION, greeting)
        .await
        .context("it does not take SASL; check security.protocol")?;
    if offer.error_code == ResponseError::UnsupportedSaslMechanism.code() {
        let offered: Vec<_> = offer.mechanisms.iter().map(|name| name.as_str()).collect();
        bail!("it does not offer {mechanism}, only {}; check sasl.mechanism", offered.join(", "));
    }
    ensure!(offer.error_code == 0, "it does not take SASL; check security.protocol");
    let mut message = std::mem::take(&mut conversation.opening);
    loop {
        let sent = Instant::now();
        let request = SaslAuthenticateRequest::default().with_auth_bytes(message.into());
        let reply = connection
            .handshake(SASL_VERSION, request)
            .await
            .with_context(|| format!("it broke off {mechanism}"))?;
        let complaint = reply.error_message.as_deref().unwrap_or("no reason given");
        ensure!(reply.error_code == 0, "it refused the {mechanism} credentials ({complaint})");
        let Some(next) = conversation.answer(&reply.auth_bytes)? else {
            let lifetime = u64::try_from(reply.session_lifetime_ms).ok().filter(|millis| *millis > 0);
            connection.good_until =
                lifetime.and_then(|millis| sent.checked_add(Duration::from_millis(millis / 2)));
            return Ok(());
        };
        message = next;
    }
}
