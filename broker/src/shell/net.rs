//! TCP: one task for each connection, in either direction.

use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};
use bytes::{Bytes, BytesMut};
use highwater_wire::protocol::messages::ApiVersionsRequest;
use highwater_wire::{ApiKey, Error, Header, Request, Response, StrBytes, peek_header, split_frame};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::mpsc::{self, UnboundedReceiver, UnboundedSender};
use tokio::task::AbortHandle;

use super::{Event, Events, log};
use crate::config::Listener;
use crate::{ConnectionId, Inbound, Input, LinkId, NodeConfig, Outbound, Time};

const READ_BYTES: usize = 16 * 1024;
/// After a failed accept, such as with no descriptor left.
const ACCEPT_RETRY: Time = Time::from_millis(50);

pub(super) struct Network {
    listeners: Vec<Listener>,
    connect_timeout: Time,
    /// Dropping a sender closes its connection.
    connections: BTreeMap<ConnectionId, UnboundedSender<Bytes>>,
    links: BTreeMap<LinkId, (UnboundedSender<Outbound>, AbortHandle)>,
    last_connection: u64,
    events: Events,
}

impl Network {
    pub fn new(config: &NodeConfig, events: Events) -> Self {
        Self {
            listeners: config.listeners.clone(),
            connect_timeout: config.millis("socket.connection.setup.timeout.ms"),
            connections: BTreeMap::new(),
            links: BTreeMap::new(),
            last_connection: 0,
            events,
        }
    }

    pub async fn listen(&self) -> Result<()> {
        for Listener { name, address } in &self.listeners {
            let host = if address.host.is_empty() { "0.0.0.0" } else { address.host.as_str() };
            let socket = TcpListener::bind((host, address.port)).await;
            let socket = socket.with_context(|| format!("listener {name} cannot bind {address}"))?;
            tokio::spawn(accept(socket, name.clone(), self.events.clone()));
        }
        Ok(())
    }

    pub fn adopt(&mut self, stream: TcpStream, listener: StrBytes) {
        self.last_connection += 1;
        let (id, events) = (ConnectionId(self.last_connection), self.events.clone());
        let (sender, responses) = mpsc::unbounded_channel();
        self.connections.insert(id, sender);
        tokio::spawn(async move {
            let result = relay_requests(Framed::new(stream), id, listener, responses, &events).await;
            if let Some(error) = result.err().and_then(|error| error.downcast::<Error>().ok()) {
                log(format_args!("closed a connection: {error}"));
            }
            events.send(Event::Input(Input::Closed(id))).ok();
        });
    }

    /// Forgets a connection whose closing is about to be reported to the core.
    pub fn observe(&mut self, input: &Input) {
        match input {
            Input::Closed(connection) => self.close(*connection),
            Input::LinkFailed(link) => self.disconnect(*link),
            _ => {}
        }
    }

    pub fn respond(&self, connection: ConnectionId, frame: Bytes) {
        self.connections.get(&connection).and_then(|sender| sender.send(frame).ok());
    }

    pub fn close(&mut self, connection: ConnectionId) {
        self.connections.remove(&connection);
    }

    pub fn send(&mut self, outbound: Outbound) {
        let link = outbound.link;
        let (sender, _) = self.links.entry(link).or_insert_with(|| {
            let (sender, requests) = mpsc::unbounded_channel();
            let (events, timeout) = (self.events.clone(), self.connect_timeout);
            let task = tokio::spawn(async move {
                call_peer(requests, timeout, &events).await.ok();
                events.send(Event::Input(Input::LinkFailed(link))).ok();
            });
            (sender, task.abort_handle())
        });
        sender.send(outbound).ok();
    }

    pub fn disconnect(&mut self, link: LinkId) {
        if let Some((_, task)) = self.links.remove(&link) {
            task.abort();
        }
    }
}

struct Framed {
    stream: TcpStream,
    buffer: BytesMut,
}

impl Framed {
    fn new(stream: TcpStream) -> Self {
        stream.set_nodelay(true).ok();
        Self { stream, buffer: BytesMut::new() }
    }

    /// Safe to cancel: what has been read stays in the buffer.
    async fn read(&mut self) -> Result<Bytes> {
        loop {
            if let Some(frame) = split_frame(&mut self.buffer)? {
                return Ok(frame);
            }
            // Frames share the buffer's memory and logs keep them, so fill it before taking more.
            if self.buffer.len() == self.buffer.capacity() {
                self.buffer.reserve(READ_BYTES.max(self.buffer.len()));
            }
            ensure!(self.stream.read_buf(&mut self.buffer).await? > 0, "the peer closed the connection");
        }
    }
}

async fn accept(socket: TcpListener, name: StrBytes, events: Events) {
    loop {
        match socket.accept().await {
            Ok((stream, _)) => drop(events.send(Event::Accepted(stream, name.clone()))),
            Err(_) => tokio::time::sleep(ACCEPT_RETRY).await,
        }
    }
}

/// Like Kafka, reads no further request until the last has been answered.
async fn relay_requests(
    mut framed: Framed,
    connection: ConnectionId,
    listener: StrBytes,
    mut responses: UnboundedReceiver<Bytes>,
    events: &Events,
) -> Result<()> {
    loop {
        let frame = tokio::select! {
            biased;
            _ = responses.recv() => return Ok(()),
            frame = framed.read() => frame?,
        };
        let (Header { correlation_id, version, client_id, .. }, request) = decode_request(frame)?;
        let is_answered = !matches!(&request, Request::Produce(produce) if produce.acks == 0);
        let request = Box::new(request);
        let (listener, client_id) = (listener.clone(), client_id.unwrap_or_default());
        let inbound = Inbound { connection, listener, client_id, correlation_id, version, request };
        events.send(Event::Input(Input::Request(inbound))).ok();
        if is_answered {
            let Some(frame) = responses.recv().await else { return Ok(()) };
            framed.stream.write_all(&frame).await?;
        } else {
            tokio::task::yield_now().await;
        }
    }
}

/// An ApiVersions that is too new to decode still gets an answer, which tells the client what to use.
fn decode_request(frame: Bytes) -> Result<(Header, Request), Error> {
    match Request::decode(frame.clone()) {
        Err(Error::Unsupported { api_key, .. }) if api_key == ApiKey::ApiVersions as i16 => {
            Ok((peek_header(&frame)?, ApiVersionsRequest::default().into()))
        }
        decoded => decoded,
    }
}

async fn call_peer(
    mut requests: UnboundedReceiver<Outbound>,
    connect_timeout: Time,
    events: &Events,
) -> Result<()> {
    let mut outbound = requests.recv().await.context("the link was dropped")?;
    let connecting = TcpStream::connect((outbound.address.host.to_string(), outbound.address.port));
    let mut framed = Framed::new(tokio::time::timeout(connect_timeout, connecting).await??);
    let mut correlation_id = 0_i32;
    loop {
        let Outbound { link, version, request, client_id, .. } = outbound;
        framed.stream.write_all(&request.encode(version, correlation_id, &client_id)?).await?;
        let (echoed, response) = Response::decode(framed.read().await?, request.api_key(), version)?;
        ensure!(echoed == correlation_id, "the answer is to another request");
        events.send(Event::Input(Input::Response { link, response: Box::new(response) })).ok();
        correlation_id = correlation_id.wrapping_add(1);
        outbound = tokio::select! {
            next = requests.recv() => next.context("the link was dropped")?,
            // The peer never speaks first, so this is the end of the connection.
            _ = framed.read() => return Ok(()),
        };
    }
}
