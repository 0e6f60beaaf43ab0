//! A TCP relay in front of a listener. It passes whole Kafka frames, and holds those that a block covers.
//!
//! Each direction runs to its own end, so a held request still reaches the broker after its client has gone,
//! as one that TCP retransmits would.

mod gate;
mod tap;
#[cfg(test)]
mod tests;

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use bytes::{Buf, Bytes, BytesMut};
use highwater_history::NodeId;
use highwater_interfaces::{Block, ClientProxy, Listener, Party};
use highwater_security::Stream;
use highwater_wire::peek_header;
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;

pub use gate::Gate;
use tap::Tap;

use crate::external::Directory;
use crate::tcp::{connect, read_frame};

/// Accepting fails at once while the process is out of file descriptors.
const ACCEPT_BACKOFF: Duration = Duration::from_millis(50);

pub struct Route {
    pub front: std::net::TcpListener,
    pub upstream: SocketAddr,
    pub node: NodeId,
    pub listener: Listener,
}

/// The relays run until the set is dropped.
pub fn spawn(routes: Vec<Route>, gate: &Gate) -> io::Result<JoinSet<()>> {
    let mut relays = JoinSet::new();
    for Route { front, upstream, node, listener } in routes {
        front.set_nonblocking(true)?;
        let relay = Relay { upstream: Upstream::Fixed(node, upstream), listener, gate: gate.clone() };
        relays.spawn(relay.serve(TcpListener::from_std(front)?));
    }
    Ok(relays)
}

/// One relay for all the brokers of someone else's cluster, whose addresses cannot be changed.
pub async fn spawn_client_proxy(
    directory: Arc<Directory>,
    gate: &Gate,
) -> io::Result<(Arc<ClientProxy>, JoinSet<()>)> {
    let front = TcpListener::bind((std::net::Ipv4Addr::LOCALHOST, 0)).await?;
    let client_proxy = Arc::new(ClientProxy::new(front.local_addr()?.port()));
    let upstream = Upstream::Announced(client_proxy.clone(), directory);
    let relay = Relay { upstream, listener: Listener::Client, gate: gate.clone() };
    Ok((client_proxy, JoinSet::from_iter([relay.serve(front)])))
}

#[derive(Clone)]
enum Upstream {
    Fixed(NodeId, SocketAddr),
    /// Wherever the client said that it was going.
    Announced(Arc<ClientProxy>, Arc<Directory>),
}

impl Upstream {
    /// The node that the connection from this port is for, and a stream unless that node refuses.
    async fn open(&self, from_port: u16) -> Option<(NodeId, Option<Box<dyn Stream>>)> {
        match self {
            Self::Fixed(node, address) => {
                Some((*node, connect(address).await.ok().map(|stream| Box::new(stream) as _)))
            }
            Self::Announced(client_proxy, directory) => {
                let address = client_proxy.destination(from_port)?.parse().ok()?;
                Some((directory.broker_at(&address), directory.transport(&address).await.ok()))
            }
        }
    }
}

struct Dropped;

#[derive(Clone)]
struct Relay {
    upstream: Upstream,
    listener: Listener,
    gate: Gate,
}

impl Relay {
    async fn serve(self, front: TcpListener) {
        let mut connections = JoinSet::new();
        loop {
            match front.accept().await {
                Ok((client, _)) => drop(connections.spawn(self.clone().carry(client))),
                Err(_) => tokio::time::sleep(ACCEPT_BACKOFF).await,
            }
            while connections.try_join_next().is_some() {}
        }
    }

    async fn carry(self, mut client: TcpStream) -> io::Result<()> {
        client.set_nodelay(true)?;
        let mut buffer = BytesMut::new();
        let first = read_frame(&mut client, &mut buffer).await?;
        // Connecting before the gate ties the connection to the present process: nothing held reaches the next.
        let Some((node, upstream)) = self.upstream.open(client.peer_addr()?.port()).await else {
            return Ok(());
        };
        let (caller, owner) = (self.caller(&first), Party::Node(node));
        let inward = Block { from: caller, to: owner, listener: self.listener };
        let outward = Block { from: owner, to: caller, listener: self.listener };
        let Some(upstream) = upstream else {
            // A refusal is an answer, and needs both directions.
            self.gate.pass(inward).await;
            self.gate.pass(outward).await;
            return Ok(());
        };
        let ((from_client, to_client), (from_node, to_node)) =
            (client.into_split(), tokio::io::split(upstream));
        let tap = Tap::on(node, &first).filter(|_| self.listener == Listener::Client);
        // A dropped message ends both directions at once: TCP cannot lose one and carry on.
        let _ = tokio::try_join!(
            self.pump((inward, tap.as_ref()), Some(first), buffer, from_client, to_node),
            self.pump((outward, tap.as_ref()), None, BytesMut::new(), from_node, to_client),
        );
        Ok(())
    }

    /// Carries one direction. It passes the close on, once that too has got through the gate.
    async fn pump(
        &self,
        (path, tap): (Block, Option<&Tap>),
        mut next: Option<Bytes>,
        mut buffer: BytesMut,
        mut from: impl AsyncRead + Unpin,
        mut to: impl AsyncWrite + Unpin,
    ) -> Result<(), Dropped> {
        loop {
            let frame = match next.take() {
                Some(frame) => Ok(frame),
                None => read_frame(&mut from, &mut buffer).await,
            };
            self.gate.pass(path).await;
            let Ok(frame) = frame else {
                let _ = to.shutdown().await;
                return Ok(());
            };
            if let Some(tap) = tap
                && !tap.lets_pass(&self.gate, &frame, path.to == Party::Clients).await
            {
                return Err(Dropped);
            }
            let size = (frame.len() as u32).to_be_bytes();
            // If the receiver has gone, the other direction tells the sender, when a block lets it.
            let _ = to.write_all_buf(&mut Buf::chain(&size[..], frame)).await;
        }
    }

    fn caller(&self, first_request: &[u8]) -> Party {
        let client_id = peek_header(first_request).ok().and_then(|header| header.client_id);
        match client_id.and_then(|id| node_named(&id)) {
            Some(node) if self.listener != Listener::Client => Party::Node(node),
            _ => Party::Clients,
        }
    }
}

/// Kafka's nodes call themselves `1`, `raft-client-1`, `broker-1-fetcher-0`, `broker-1-txn-marker-sender` or
/// `__remote_log_metadata_client_1_producer`.
fn node_named(client_id: &str) -> Option<NodeId> {
    let id =
        match ["broker-", "__remote_log_metadata_client_"].iter().find_map(|it| client_id.strip_prefix(it)) {
            Some(rest) => rest.split(['-', '_']).next()?,
            None => client_id.strip_prefix("raft-client-").unwrap_or(client_id),
        };
    id.parse().ok()
}
