//! The first connections to a cluster, with the cause of each way in which they fail.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use futures::StreamExt;
use futures::future::join_all;
use futures::stream::FuturesUnordered;
use highwater_history::NodeId;
use highwater_security::Security;
use highwater_wire::protocol::messages::{ApiVersionsResponse, MetadataResponse};
use tokio::time::timeout;

use super::directory::client_on;
use super::{Address, Directory};
use crate::tcp::{Connection, TcpWire};

/// Once for the bootstrap servers and once for the brokers, which together stay under 15 seconds.
const LIMIT: Duration = Duration::from_secs(6);

/// A cluster all of whose brokers have answered.
pub struct Remote {
    pub(super) directory: Arc<Directory>,
    pub(super) metadata: MetadataResponse,
    pub(super) versions: ApiVersionsResponse,
}

impl Remote {
    pub async fn reach(bootstrap: &[Address], security: Arc<Security>) -> Result<Self> {
        let directory = Arc::new(Directory::new(bootstrap.to_vec(), security));
        let (through, versions, metadata) = greet_any(&directory).await?;
        directory.learn(&metadata);
        let remote = Self { directory, metadata, versions };
        let brokers = remote.brokers();
        ensure!(!brokers.is_empty(), "{through} lists no broker; if the cluster is starting, try again");
        let greetings = join_all(brokers.iter().map(|broker| remote.greet_broker(*broker, &through))).await;
        greetings.into_iter().collect::<Result<()>>()?;
        Ok(remote)
    }

    /// The brokers in the latest Metadata. With ZooKeeper, the controller comes first.
    pub fn brokers(&self) -> Vec<NodeId> {
        let mut ids = self.directory.listed();
        let is_kraft = !self.versions.finalized_features.is_empty();
        ids.sort_by_key(|id| (is_kraft || *id != self.metadata.controller_id.0, *id));
        ids
    }

    pub fn bootstrap_servers(&self) -> String {
        Address::join(&self.directory.bootstrap)
    }

    /// The bootstrap servers, and the brokers that have joined since: those may be the only ones left.
    pub fn current_servers(&self) -> String {
        let is_new = |node: &NodeId| self.metadata.brokers.iter().all(|first| first.node_id.0 != *node);
        let newcomers =
            self.brokers().into_iter().filter(is_new).filter_map(|node| self.directory.address_of(node));
        Address::join(&Vec::from_iter(self.directory.bootstrap.iter().cloned().chain(newcomers)))
    }

    pub fn security(&self) -> Arc<Security> {
        self.directory.security.clone()
    }

    pub(super) fn wire(&self) -> TcpWire {
        TcpWire::over(self.directory.clone())
    }

    async fn greet_broker(&self, broker: NodeId, through: &Address) -> Result<()> {
        let address = self.directory.address_of(broker).context("a listed broker has no address")?;
        let advice = || format!("{through} answers, but broker {broker} advertises {address}");
        let (_, metadata) = greet(&self.directory, &address).await.with_context(|| {
            format!("{}, which fails; check its advertised.listeners, or wait if it is restarting", advice())
        })?;
        ensure!(
            metadata.cluster_id == self.metadata.cluster_id,
            "{}, which belongs to another cluster; check its advertised.listeners",
            advice()
        );
        let owner = self.directory.broker_at(&address);
        ensure!(
            owner == broker,
            "{}, and so does broker {owner}; check their advertised.listeners",
            advice()
        );
        Ok(())
    }
}

/// None if no bootstrap server tells it.
pub(super) async fn cluster_id_at(bootstrap: &[Address], security: Arc<Security>) -> Option<String> {
    let (_, _, metadata) = greet_any(&Directory::new(bootstrap.to_vec(), security)).await.ok()?;
    metadata.cluster_id.map(|id| id.to_string())
}

async fn greet_any(directory: &Directory) -> Result<(Address, ApiVersionsResponse, MetadataResponse)> {
    let greet_at = async |address: &Address| (address.clone(), greet(directory, address).await);
    let mut greetings: FuturesUnordered<_> = directory.bootstrap.iter().map(greet_at).collect();
    let mut failures = Vec::new();
    while let Some((address, greeting)) = greetings.next().await {
        match greeting {
            Ok((versions, metadata)) => return Ok((address, versions, metadata)),
            Err(error) => failures.push(format!("cannot use {address}: {error:#}")),
        }
    }
    bail!(failures.join("\n"))
}

async fn greet(directory: &Directory, address: &Address) -> Result<(ApiVersionsResponse, MetadataResponse)> {
    let security = &directory.security;
    let mut on_timeout = "it is unreachable: no answer";
    let greeting = async {
        let mut connection = Connection::new(directory.transport(address).await.map_err(name_unreachable)?);
        on_timeout = "it takes the connection, but gives no answer";
        connection.api_versions().await.with_context(|| match &security.tls {
            None => "it does not speak plaintext Kafka; if it expects TLS, set security.protocol in --client-properties",
            Some(tls) if tls.has_identity() => "it ended the TLS session; it may not trust the client's certificate",
            Some(_) => "it ended the TLS session; if it requires a client certificate, set ssl.keystore.location",
        })?;
        on_timeout = "logging in gets no answer from it or from the source of tokens";
        directory.log_in(&mut connection).await?;
        on_timeout = "it gives no answer to Metadata";
        let metadata = client_on(&connection).brokers().await.with_context(|| match security.sasl {
            None => "it refuses Metadata; if it requires SASL, set security.protocol in --client-properties",
            Some(_) => "it refuses Metadata",
        })?;
        Ok((client_on(&connection).api_versions().await?, metadata))
    };
    let outcome = timeout(LIMIT, greeting).await;
    outcome.unwrap_or_else(|_| Err(anyhow!("{on_timeout} within {} s", LIMIT.as_secs())))
}

/// TLS explains its own failures.
fn name_unreachable(error: anyhow::Error) -> anyhow::Error {
    if error.chain().count() == 1 && error.is::<std::io::Error>() {
        error.context("it is unreachable")
    } else {
        error
    }
}
