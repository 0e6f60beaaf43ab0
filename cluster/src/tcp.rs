//! Single Kafka requests over TCP.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::io;
use std::net::SocketAddr;
use std::time::Duration;

use bytes::{Bytes, BytesMut};
use futures::future::LocalBoxFuture;
use highwater_history::NodeId;
use highwater_interfaces::{Wire, WireError};
use highwater_wire::{Request, Response, split_frame};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

const CLIENT_ID: &str = "highwater-probe";
const MAX_IDLE_CONNECTIONS: usize = 16;
const READ_BYTES: usize = 16 * 1024;

/// Gives each call a connection to itself, because a broker answers one connection's requests in order and a
/// long poll would delay the rest. A connection is reused only after a whole exchange.
pub struct TcpWire {
    pools: BTreeMap<NodeId, Pool>,
    correlation_id: Cell<i32>,
}

struct Pool {
    address: SocketAddr,
    idle: RefCell<Vec<TcpStream>>,
}

impl TcpWire {
    pub fn new(nodes: impl IntoIterator<Item = (NodeId, SocketAddr)>) -> Self {
        let pools = nodes.into_iter().map(|(id, address)| (id, Pool { address, idle: RefCell::default() }));
        Self { pools: pools.collect(), correlation_id: Cell::new(0) }
    }

    /// Drops the connections to a node's earlier process, whose end may never have been announced.
    pub(crate) fn forget(&self, node: NodeId) {
        self.pools.get(&node).inspect(|pool| pool.idle.borrow_mut().clear());
    }

    async fn exchange(&self, node: NodeId, version: i16, request: Request) -> Result<Response, WireError> {
        let pool = self.pools.get(&node).ok_or_else(|| disconnected(format!("there is no node {node}")))?;
        let sent_id = self.correlation_id.replace(self.correlation_id.get().wrapping_add(1));
        let frame = request.encode(version, sent_id, CLIENT_ID).map_err(malformed)?;
        let mut stream = pool.take().await.map_err(disconnected)?;
        stream.write_all(&frame).await.map_err(disconnected)?;
        let answer =
            read_frame(&mut stream, &mut BytesMut::new()).await.map_err(|error| match error.kind() {
                io::ErrorKind::InvalidData => malformed(error),
                _ => disconnected(error),
            })?;
        let (answered_id, response) =
            Response::decode(answer, request.api_key(), version).map_err(malformed)?;
        if answered_id != sent_id {
            return Err(malformed(format!("correlation id {answered_id} answers request {sent_id}")));
        }
        pool.give_back(stream);
        Ok(response)
    }
}

impl Pool {
    async fn take(&self) -> io::Result<TcpStream> {
        // An idle connection that has anything to read has been closed.
        let open = |stream: &TcpStream| {
            stream.try_read(&mut [0]).is_err_and(|error| error.kind() == io::ErrorKind::WouldBlock)
        };
        match std::iter::from_fn(|| self.idle.borrow_mut().pop()).find(open) {
            Some(stream) => Ok(stream),
            None => connect(self.address).await,
        }
    }

    fn give_back(&self, stream: TcpStream) {
        let mut idle = self.idle.borrow_mut();
        if idle.len() < MAX_IDLE_CONNECTIONS {
            idle.push(stream);
        }
    }
}

impl Wire for TcpWire {
    fn call(
        &self,
        node: NodeId,
        version: i16,
        request: Request,
        timeout: Duration,
    ) -> LocalBoxFuture<'_, Result<Response, WireError>> {
        Box::pin(async move {
            let exchange = self.exchange(node, version, request);
            tokio::time::timeout(timeout, exchange).await.unwrap_or(Err(WireError::TimedOut))
        })
    }
}

fn disconnected(cause: impl ToString) -> WireError {
    WireError::Disconnected(cause.to_string())
}

fn malformed(cause: impl ToString) -> WireError {
    WireError::Malformed(cause.to_string())
}

pub async fn connect(address: SocketAddr) -> io::Result<TcpStream> {
    let stream = TcpStream::connect(address).await?;
    stream.set_nodelay(true)?;
    Ok(stream)
}

/// The next frame, without its size prefix. `buffer` keeps whatever was read beyond it.
pub async fn read_frame(stream: &mut (impl AsyncRead + Unpin), buffer: &mut BytesMut) -> io::Result<Bytes> {
    loop {
        let frame = split_frame(buffer).map_err(|error| io::Error::new(io::ErrorKind::InvalidData, error))?;
        if let Some(frame) = frame {
            return Ok(frame);
        }
        buffer.reserve(READ_BYTES);
        if stream.read_buf(buffer).await? == 0 {
            return Err(io::Error::new(io::ErrorKind::UnexpectedEof, "the connection was closed"));
        }
    }
}
