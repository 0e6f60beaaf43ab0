//! Single Kafka requests over TCP.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::io;
use std::net::SocketAddr;
use std::ops::RangeInclusive;
use std::rc::Rc;
use std::time::Duration;

use bytes::{Bytes, BytesMut};
use futures::FutureExt;
use futures::future::LocalBoxFuture;
use highwater_history::NodeId;
use highwater_interfaces::{Wire, WireError};
use highwater_security::Stream;
use highwater_wire::protocol::messages::{ApiVersionsRequest, ApiVersionsResponse};
use highwater_wire::{ApiKey, Call, Request, Response, split_frame};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpStream, ToSocketAddrs};
use tokio::sync::{Mutex, OnceCell};
use tokio::time::{Instant, sleep};

const CLIENT_ID: &str = "highwater-probe";
const MAX_IDLE_CONNECTIONS: usize = 16;
const READ_BYTES: usize = 16 * 1024;
/// A longer throttle time is reported, so that no broker can hold a run up for ever.
const MAX_THROTTLE_WAIT: Duration = Duration::from_secs(60);

type Pending<'a, T> = LocalBoxFuture<'a, Result<T, WireError>>;
type Offered = Option<RangeInclusive<i16>>;

/// Gives each call a connection to itself, because a broker answers one connection's requests in order and a
/// long poll would delay the rest. A connection is reused only after a whole exchange.
pub struct TcpWire {
    dial: Box<dyn Dial>,
    idle: RefCell<BTreeMap<NodeId, Vec<Connection>>>,
    /// A quota is the client's, so the pause that one response asks for holds for every connection to that node.
    throttled_until: RefCell<BTreeMap<NodeId, Instant>>,
    to_controllers: Option<Box<TcpWire>>,
}

/// How a wire gets to its nodes.
pub(crate) trait Dial {
    fn dial(&self, node: NodeId) -> LocalBoxFuture<'_, anyhow::Result<Connection>>;

    /// Sees each response, which may say that a node has moved.
    fn notice(&self, _response: &Response) {}
}

/// Shared with whoever adds nodes.
pub(crate) type Addresses = Rc<RefCell<BTreeMap<NodeId, SocketAddr>>>;

impl Dial for Addresses {
    fn dial(&self, node: NodeId) -> LocalBoxFuture<'_, anyhow::Result<Connection>> {
        Box::pin(async move {
            let address = self
                .borrow()
                .get(&node)
                .copied()
                .ok_or_else(|| anyhow::anyhow!("there is no node {node}"))?;
            Ok(Connection::new(Box::new(connect(address).await?)))
        })
    }
}

pub(crate) struct Connection {
    stream: Mutex<Box<dyn Stream>>,
    correlation_id: Cell<i32>,
    /// Each connection asks for itself, since it may reach a node that has restarted as another release.
    api_versions: OnceCell<ApiVersionsResponse>,
    /// A broker closes a connection whose SASL session has ended.
    pub good_until: Option<Instant>,
}

impl Connection {
    pub fn new(stream: Box<dyn Stream>) -> Self {
        Self {
            stream: stream.into(),
            correlation_id: 0.into(),
            api_versions: OnceCell::new(),
            good_until: None,
        }
    }

    /// Asks only once, because a SASL listener takes only one such request before a login. Every broker takes v0.
    pub async fn api_versions(&self) -> Result<&ApiVersionsResponse, WireError> {
        self.api_versions.get_or_try_init(|| self.handshake(0, ApiVersionsRequest::default())).await
    }

    /// For the requests that set a connection up. The caller limits their time.
    pub async fn handshake<C: Call>(&self, version: i16, request: C) -> Result<C::Response, WireError> {
        let response = self.exchange(version, request.into()).await?;
        response.try_into().map_err(|_| malformed("the response is of another API"))
    }

    async fn offered(&self, api: ApiKey) -> Result<Offered, WireError> {
        let offered = self.api_versions().await?.api_keys.iter().find(|it| it.api_key == api as i16);
        Ok(offered.map(|it| it.min_version..=it.max_version))
    }

    async fn exchange(&self, version: i16, request: Request) -> Result<Response, WireError> {
        let stream = &mut *self.stream.lock().await;
        self.correlation_id.update(|id| id.wrapping_add(1));
        let sent_id = self.correlation_id.get();
        let frame = request.encode(version, sent_id, CLIENT_ID).map_err(malformed)?;
        stream.write_all(&frame).await.map_err(disconnected)?;
        let answer = read_frame(stream, &mut BytesMut::new()).await.map_err(|error| match error.kind() {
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
            && tokio::task::unconstrained(self.stream.get_mut().read(&mut [0])).now_or_never().is_none()
    }
}

/// For a bootstrap server, whose node id is not known yet.
impl Wire for Connection {
    fn call(&self, _: NodeId, version: i16, request: Request, timeout: Duration) -> Pending<'_, Response> {
        Box::pin(within(timeout, self.exchange(version, request)))
    }

    fn versions(&self, _: NodeId, api: ApiKey, timeout: Duration) -> Pending<'_, Offered> {
        Box::pin(within(timeout, self.offered(api)))
    }
}

impl TcpWire {
    pub fn new(nodes: impl IntoIterator<Item = (NodeId, SocketAddr)>) -> Self {
        Self::over(Rc::new(RefCell::new(BTreeMap::from_iter(nodes))))
    }

    pub(crate) fn over(dial: impl Dial + 'static) -> Self {
        let (idle, throttled_until, to_controllers) = Default::default();
        Self { dial: Box::new(dial), idle, throttled_until, to_controllers }
    }

    pub(crate) fn with_controllers(self, dial: impl Dial + 'static) -> Self {
        Self { to_controllers: Some(Box::new(Self::over(dial))), ..self }
    }

    /// Drops the connections to a node's earlier process, whose end may never have been announced.
    pub(crate) fn forget(&self, node: NodeId) {
        self.idle.borrow_mut().remove(&node);
        self.to_controllers.iter().for_each(|wire| wire.forget(node));
    }

    async fn with_connection<T>(
        &self,
        node: NodeId,
        timeout: Duration,
        work: impl AsyncFnOnce(&Connection) -> Result<T, WireError>,
    ) -> Result<T, WireError> {
        while let Some(left) = self.throttle_left(node) {
            if left > MAX_THROTTLE_WAIT {
                return Err(WireError::Throttled(left));
            }
            sleep(left).await;
        }
        let attempt = async {
            let connection = match self.take_idle(node) {
                Some(connection) => connection,
                None => self.dial.dial(node).await.map_err(|error| disconnected(format!("{error:#}")))?,
            };
            let outcome = work(&connection).await?;
            let mut idle = self.idle.borrow_mut();
            let pool = idle.entry(node).or_default();
            if pool.len() < MAX_IDLE_CONNECTIONS {
                pool.push(connection);
            }
            Ok(outcome)
        };
        within(timeout, attempt).await
    }

    fn throttle_left(&self, node: NodeId) -> Option<Duration> {
        Some(*self.throttled_until.borrow().get(&node)? - Instant::now()).filter(|left| !left.is_zero())
    }

    fn take_idle(&self, node: NodeId) -> Option<Connection> {
        let mut idle = self.idle.borrow_mut();
        let pool = idle.get_mut(&node)?;
        std::iter::from_fn(|| pool.pop())
            .find_map(|mut connection| connection.is_open().then_some(connection))
    }
}

impl Wire for TcpWire {
    fn call(&self, node: NodeId, version: i16, request: Request, timeout: Duration) -> Pending<'_, Response> {
        Box::pin(self.with_connection(node, timeout, async move |connection| {
            let response = connection.exchange(version, request).await?;
            self.dial.notice(&response);
            let pause = response.throttle_time().max(self.throttle_left(node).unwrap_or_default());
            self.throttled_until.borrow_mut().insert(node, Instant::now() + pause);
            Ok(response)
        }))
    }

    fn to_controllers(&self) -> Option<&dyn Wire> {
        self.to_controllers.as_deref().map(|wire| wire as _)
    }

    /// The connection that tells them is the first in line for the next call.
    fn versions(&self, node: NodeId, api: ApiKey, timeout: Duration) -> Pending<'_, Offered> {
        Box::pin(self.with_connection(node, timeout, async move |connection| connection.offered(api).await))
    }
}

async fn within<T>(
    limit: Duration,
    work: impl Future<Output = Result<T, WireError>>,
) -> Result<T, WireError> {
    tokio::time::timeout(limit, work).await.unwrap_or(Err(WireError::TimedOut))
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
