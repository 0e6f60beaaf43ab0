use std::net::SocketAddr;

use bytes::{BufMut, Bytes, BytesMut};
use highwater_interfaces::{Block, BlockId, Listener, Party, Traffic};
use tokio::io::AsyncWriteExt;
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;

use super::{Gate, Route, node_named, spawn};
use crate::tcp::{connect, read_frame};

const OWNER: Party = Party::Node(1);
const PEER: Party = Party::Node(2);
const FETCHER: &str = "broker-2-fetcher-0";

/// A relay in front of a mock node.
struct Bench {
    gate: Gate,
    front: SocketAddr,
    listener: Listener,
    node: Option<TcpListener>,
    _relays: JoinSet<()>,
}

struct End(TcpStream, BytesMut);

impl Bench {
    async fn new(listener: Listener) -> Self {
        let node = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let front = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        let (gate, address) = (Gate::default(), front.local_addr().unwrap());
        let route = Route { front, upstream: node.local_addr().unwrap(), node: 1, listener };
        Self { _relays: spawn(vec![route], &gate).unwrap(), gate, front: address, listener, node: Some(node) }
    }

    async fn dial(&self) -> End {
        End(connect(self.front).await.unwrap(), BytesMut::new())
    }

    /// The client's end, which has sent request 1, and the node's.
    async fn pair(&self, client_id: &str) -> (End, End) {
        let mut client = self.dial().await;
        client.send(&request(client_id, 1)).await;
        (client, End(self.node.as_ref().unwrap().accept().await.unwrap().0, BytesMut::new()))
    }

    fn block(&self, from: Party, to: Party) -> BlockId {
        self.gate.block(vec![Block { from, to, listener: self.listener }]).unwrap()
    }

    async fn until_held(&self, id: BlockId) {
        while self.gate.blocked(id) == 0 {
            tokio::task::yield_now().await;
        }
    }

    /// A whole exchange on another connection, after which anything that was not held would have arrived.
    async fn exchange_as(&self, client_id: &str) {
        let (mut client, mut node) = self.pair(client_id).await;
        assert_eq!(node.next().await, Some(request(client_id, 1)));
        node.send(b"answer").await;
        assert_eq!(client.next().await.unwrap(), "answer");
    }
}

impl End {
    async fn send(&mut self, frame: &[u8]) {
        self.0.write_u32(frame.len() as u32).await.unwrap();
        self.0.write_all(frame).await.unwrap();
    }

    async fn next(&mut self) -> Option<Bytes> {
        read_frame(&mut self.0, &mut self.1).await.ok()
    }

    fn is_silent(&self) -> bool {
        self.1.is_empty()
            && self.0.try_read(&mut [0]).is_err_and(|e| e.kind() == std::io::ErrorKind::WouldBlock)
    }
}

fn request(client_id: &str, correlation_id: i32) -> Bytes {
    let mut frame = BytesMut::from(&[0, 18, 0, 0][..]);
    frame.put_i32(correlation_id);
    frame.put_i16(client_id.len() as i16);
    frame.put_slice(client_id.as_bytes());
    frame.freeze()
}

#[test]
fn nodes_are_known_by_their_client_ids() {
    for id in ["12", "raft-client-12", "broker-12-fetcher-3", "broker-12-txn-marker-sender"] {
        assert_eq!(node_named(id), Some(12), "{id}");
    }
    for id in ["highwater-probe", "rdkafka", "consumer-1", "broker-", ""] {
        assert_eq!(node_named(id), None, "{id}");
    }
}

#[tokio::test]
async fn held_requests_and_the_close_arrive_in_order_after_the_client_has_gone() {
    let bench = Bench::new(Listener::Replication).await;
    let block = bench.block(PEER, OWNER);
    let (mut client, mut node) = bench.pair(FETCHER).await;
    client.send(&request(FETCHER, 2)).await;
    drop(client);
    bench.until_held(block).await;
    bench.exchange_as("broker-3-fetcher-0").await;
    assert!(node.is_silent());

    bench.gate.unblock(block).unwrap();
    assert_eq!(node.next().await, Some(request(FETCHER, 1)));
    assert_eq!(node.next().await, Some(request(FETCHER, 2)));
    assert_eq!(node.next().await, None);
    assert_eq!(bench.gate.blocked(block), 1);
}

#[tokio::test]
async fn a_one_way_block_passes_requests_and_holds_the_close_until_every_block_is_lifted() {
    let bench = Bench::new(Listener::Controller).await;
    let first = bench.block(OWNER, PEER);
    let (mut client, mut node) = bench.pair("2").await;
    assert_eq!(node.next().await, Some(request("2", 1)));
    drop(node);
    bench.until_held(first).await;
    let second = bench.block(OWNER, PEER);
    bench.until_held(second).await;

    bench.gate.unblock(first).unwrap();
    bench.exchange_as("highwater-probe").await;
    assert!(client.is_silent());
    bench.gate.unblock(second).unwrap();
    assert_eq!(client.next().await, None);
}

#[tokio::test]
async fn everyone_on_the_client_listener_is_a_client() {
    let bench = Bench::new(Listener::Client).await;
    let of_peer = bench.block(PEER, OWNER);
    bench.exchange_as("2").await;
    assert_eq!(bench.gate.blocked(of_peer), 0);

    let of_clients = bench.block(Party::Clients, OWNER);
    let (_client, node) = bench.pair("2").await;
    bench.until_held(of_clients).await;
    assert!(node.is_silent());
}

#[tokio::test]
async fn a_node_that_is_down_looks_silent_behind_a_block_and_closed_without_one() {
    let mut bench = Bench::new(Listener::Replication).await;
    bench.node = None;
    let block = bench.block(OWNER, PEER);
    let mut client = bench.dial().await;
    client.send(&request(FETCHER, 1)).await;
    bench.until_held(block).await;
    assert!(client.is_silent());
    bench.gate.unblock(block).unwrap();
    assert_eq!(client.next().await, None);
}

#[tokio::test]
async fn a_large_frame_passes_whole_and_half_a_frame_does_not_pass() {
    let bench = Bench::new(Listener::Client).await;
    let (mut client, mut node) = bench.pair("c").await;
    assert_eq!(node.next().await, Some(request("c", 1)));
    let large = Bytes::from([&request("c", 1)[..], &vec![7; 8 << 20]].concat());
    let (_, received) = tokio::join!(client.send(&large), node.next());
    assert!(received == Some(large));
    client.0.write_all(&[0, 0, 0, 9, 1, 2]).await.unwrap();
    drop(client);
    assert_eq!((node.next().await, node.1.len()), (None, 0));
}
