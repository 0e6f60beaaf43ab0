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
use std::time::Duration;

use bytes::{Buf, Bytes, BytesMut};
use highwater_history::NodeId;
use highwater_interfaces::{Block, Listener, Party};
use highwater_wire::peek_header;
use tokio::io::AsyncWriteExt;
use tokio::net::tcp::{OwnedReadHalf, OwnedWriteHalf};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;

pub use gate::Gate;
use tap::Tap;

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
        relays.spawn(
            Relay { upstream, node, listener, gate: gate.clone() }.serve(TcpListener::from_std(front)?),
        );
    }
    Ok(relays)
}

struct Dropped;

#[derive(Clone)]
struct Relay {
    upstream: SocketAddr,
    node: NodeId,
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
        let upstream = connect(self.upstream).await;
        let (caller, owner) = (self.caller(&first), Party::Node(self.node));
        let inward = Block { from: caller, to: owner, listener: self.listener };
        let outward = Block { from: owner, to: caller, listener: self.listener };
        let Ok(upstream) = upstream else {
            // A refusal is an answer, and needs both directions.
            self.gate.pass(inward).await;
            self.gate.pass(outward).await;
            return Ok(());
        };
        let ((from_client, to_client), (from_node, to_node)) = (client.into_split(), upstream.into_split());
        let tap = Tap::on(self.node, &first).filter(|_| self.listener == Listener::Client);
        // A dropped message ends both directions at once: TCP cannot lose one and carry on.
        let _ = tokio::try_join!(
            self.pump((inward, tap.as_ref()), Some(first), buffer, from_client, to_node),
            self.pump((outward, tap.as_ref()), None, BytesMut::new(), from_node, to_client),
        );
        Ok(())
    }

    /// Carries one direction. Dropping `to` passes the close on, once that too has got through the gate.
    async fn pump(
        &self,
        (path, tap): (Block, Option<&Tap>),
        mut next: Option<Bytes>,
        mut buffer: BytesMut,
        mut from: OwnedReadHalf,
        mut to: OwnedWriteHalf,
    ) -> Result<(), Dropped> {
        loop {
            let frame = match next.take() {
                Some(frame) => Ok(frame),
                None => read_frame(&mut from, &mut buffer).await,
            };
            self.gate.pass(path).await;
            let Ok(frame) = frame else { return Ok(()) };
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

/// Kafka's nodes call themselves `1`, `raft-client-1`, `broker-1-fetcher-0` or `broker-1-txn-marker-sender`.
fn node_named(client_id: &str) -> Option<NodeId> {
    let id = match client_id.strip_prefix("broker-") {
        Some(rest) => rest.split('-').next()?,
        None => client_id.strip_prefix("raft-client-").unwrap_or(client_id),
    };
    id.parse().ok()
}
