//! Single Kafka requests over TCP.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::io;
use std::net::SocketAddr;
use std::time::Duration;

use bytes::{Bytes, BytesMut};
use futures::FutureExt;
use futures::future::LocalBoxFuture;
use highwater_history::NodeId;
use highwater_interfaces::{Wire, WireError};
use highwater_security::Stream;
use highwater_wire::{Call, Request, Response, split_frame};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpStream, ToSocketAddrs};
use tokio::time::Instant;

const CLIENT_ID: &str = "highwater-probe";
const MAX_IDLE_CONNECTIONS: usize = 16;
const READ_BYTES: usize = 16 * 1024;

/// Gives each call a connection to itself, because a broker answers one connection's requests in order and a
/// long poll would delay the rest. A connection is reused only after a whole exchange.
pub struct TcpWire {
    dial: Box<dyn Dial>,
    idle: RefCell<BTreeMap<NodeId, Vec<Connection>>>,
}

/// How a wire gets to its nodes.
pub(crate) trait Dial {
    fn dial(&self, node: NodeId) -> LocalBoxFuture<'_, anyhow::Result<Connection>>;

    /// Sees each response, which may say that a node has moved.
    fn notice(&self, _response: &Response) {}
}

impl Dial for BTreeMap<NodeId, SocketAddr> {
    fn dial(&self, node: NodeId) -> LocalBoxFuture<'_, anyhow::Result<Connection>> {
        Box::pin(async move {
            let address = self.get(&node).ok_or_else(|| anyhow::anyhow!("there is no node {node}"))?;
            Ok(Connection::new(Box::new(connect(address).await?)))
        })
    }
}

pub(crate) struct Connection {
    stream: Box<dyn Stream>,
    correlation_id: i32,
    /// A broker closes a connection whose SASL session has ended.
    pub good_until: Option<Instant>,
}

impl Connection {
    pub fn new(stream: Box<dyn Stream>) -> Self {
        Self { stream, correlation_id: 0, good_until: None }
    }

    pub async fn ask<C: Call>(&mut self, version: i16, request: C) -> Result<C::Response, WireError> {
        let response = self.exchange(version, request.into()).await?;
        response.try_into().map_err(|_| malformed("the response is of another API"))
    }

    async fn exchange(&mut self, version: i16, request: Request) -> Result<Response, WireError> {
        self.correlation_id = self.correlation_id.wrapping_add(1);
        let sent_id = self.correlation_id;
        let frame = request.encode(version, sent_id, CLIENT_ID).map_err(malformed)?;
        self.stream.write_all(&frame).await.map_err(disconnected)?;
        let answer =
            read_frame(&mut self.stream, &mut BytesMut::new()).await.map_err(|error| match error.kind() {
                io::ErrorKind::InvalidData => malformed(error),
                _ => disconnected(error),
            })?;
        let (answered_id, response) =
            Response::decode(answer, request.api_key(), version).map_err(malformed)?;
        if answered_id != sent_id {
            return Err(malformed(format!("correlation id {answered_id} answers request {sent_id}")));
        }
        Ok(response)
    }

    /// An idle connection that has anything to read has been closed.
    fn is_open(&mut self) -> bool {
        self.good_until.is_none_or(|end| Instant::now() < end)
            && tokio::task::unconstrained(self.stream.read(&mut [0])).now_or_never().is_none()
    }
}

impl TcpWire {
    pub fn new(nodes: impl IntoIterator<Item = (NodeId, SocketAddr)>) -> Self {
        Self::over(BTreeMap::from_iter(nodes))
    }

    pub(crate) fn over(dial: impl Dial + 'static) -> Self {
        Self { dial: Box::new(dial), idle: RefCell::default() }
    }

    /// Drops the connections to a node's earlier process, whose end may never have been announced.
    pub(crate) fn forget(&self, node: NodeId) {
        self.idle.borrow_mut().remove(&node);
    }

    async fn exchange(&self, node: NodeId, version: i16, request: Request) -> Result<Response, WireError> {
        let mut connection = match self.take_idle(node) {
            Some(connection) => connection,
            None => self.dial.dial(node).await.map_err(|error| disconnected(format!("{error:#}")))?,
        };
        let response = connection.exchange(version, request).await?;
        self.dial.notice(&response);
        let mut idle = self.idle.borrow_mut();
        let pool = idle.entry(node).or_default();
        if pool.len() < MAX_IDLE_CONNECTIONS {
            pool.push(connection);
        }
        Ok(response)
    }

    fn take_idle(&self, node: NodeId) -> Option<Connection> {
        let mut idle = self.idle.borrow_mut();
        let pool = idle.get_mut(&node)?;
        std::iter::from_fn(|| pool.pop())
            .find_map(|mut connection| connection.is_open().then_some(connection))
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

pub async fn connect(address: impl ToSocketAddrs) -> io::Result<TcpStream> {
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
