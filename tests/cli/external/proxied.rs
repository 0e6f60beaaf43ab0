//! The bundled cluster behind a proxy that makes it offer older versions, or enforce a quota.

use std::collections::BTreeMap;
use std::io::{self, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::time::Instant;

use bytes::Bytes;
use highwater_wire::ApiKey::{self, *};
use highwater_wire::protocol::messages::create_topics_response::CreatableTopicResult;
use highwater_wire::protocol::messages::delete_topics_response::DeletableTopicResult;
use highwater_wire::protocol::messages::{
    BrokerId, CreateTopicsResponse, DeleteTopicsResponse, FetchResponse,
};
use highwater_wire::{Request, Response, ResponseError};

use super::inventory::Inventory;
use super::{assert_refused, hold, start};

/// The newest versions that Redpanda offered in December 2024.
const REDPANDA: &[(ApiKey, i16)] = &[
    (Produce, 7),
    (Fetch, 11),
    (ListOffsets, 4),
    (Metadata, 8),
    (FindCoordinator, 3),
    (ApiVersions, 3),
    (CreateTopics, 6),
    (DeleteTopics, 5),
    (OffsetCommit, 8),
    (OffsetFetch, 7),
    (ListGroups, 4),
    (EndTxn, 3),
];
const THROTTLE_MS: i32 = 300;

#[derive(Default)]
struct Proxy {
    newest: Vec<(ApiKey, i16)>,
    /// As in Redpanda, which takes every ListOffsets and Fetch for a consumer's.
    ignores_replica_id: bool,
    /// The next request of Highwater's own to each of these APIs is turned away.
    over_quota: Mutex<Vec<ApiKey>>,
    /// Requests in a version that was not offered, or within a throttle time.
    misuses: Mutex<Vec<String>>,
}

impl Proxy {
    /// Returns the bootstrap servers.
    fn start(self: &Arc<Self>, servers: &str) -> String {
        let listen = |server: &str| (server.to_owned(), TcpListener::bind("127.0.0.1:0").unwrap());
        let listeners = Vec::from_iter(servers.split(',').map(listen));
        let ports = BTreeMap::from_iter(listeners.iter().map(|(server, listener)| {
            (
                server.rsplit(':').next().unwrap().parse().unwrap(),
                listener.local_addr().unwrap().port().into(),
            )
        }));
        for (server, listener) in listeners {
            let (proxy, ports) = (self.clone(), ports.clone());
            std::thread::spawn(move || {
                for client in listener.incoming() {
                    let (proxy, ports, server) = (proxy.clone(), ports.clone(), server.clone());
                    std::thread::spawn(move || proxy.serve(client?, TcpStream::connect(server)?, &ports));
                }
            });
        }
        Vec::from_iter(ports.values().map(|port| format!("127.0.0.1:{port}"))).join(",")
    }

    /// Every request must have a response, so acks=0 cannot go through.
    fn serve(
        &self,
        mut client: TcpStream,
        mut broker: TcpStream,
        ports: &BTreeMap<i32, i32>,
    ) -> io::Result<()> {
        let mut muted_until = Instant::now();
        loop {
            let (header, mut request) = Request::decode(read_frame(&mut client)?).unwrap();
            let (api, version, id) = (request.api_key(), header.version, header.correlation_id);
            if version > self.newest_of(api as i16) || Instant::now() < muted_until {
                self.misuses.lock().unwrap().push(format!("{header:?}"));
            }
            match &mut request {
                Request::ListOffsets(it) if self.ignores_replica_id => it.replica_id = BrokerId(-1),
                Request::Fetch(it) if self.ignores_replica_id => it.replica_id = BrokerId(-1),
                _ => {}
            }
            // Before v11, only the leader answers a consumer.
            let inner_version =
                if api == Fetch && self.ignores_replica_id { version.min(10) } else { version };
            let client_id = header.client_id.unwrap_or_default();
            let mut response = match self.refusal(api, &client_id) {
                Some(refusal) => refusal,
                None => {
                    broker.write_all(&request.encode(inner_version, id, &client_id).unwrap())?;
                    Response::decode(read_frame(&mut broker)?, api, inner_version).unwrap().1
                }
            };
            let redirect = |port: &mut i32| *port = ports.get(port).copied().unwrap_or(*port);
            match &mut response {
                Response::ApiVersions(it) => it
                    .api_keys
                    .iter_mut()
                    .for_each(|it| it.max_version = it.max_version.min(self.newest_of(it.api_key))),
                Response::Metadata(it) => it.brokers.iter_mut().for_each(|it| redirect(&mut it.port)),
                Response::FindCoordinator(it) => redirect(&mut it.port),
                _ => {}
            }
            muted_until = Instant::now() + response.throttle_time();
            client.write_all(&response.encode(version, id).unwrap())?;
        }
    }

    fn newest_of(&self, api_key: i16) -> i16 {
        self.newest.iter().find(|(api, _)| *api as i16 == api_key).map_or(i16::MAX, |(_, newest)| *newest)
    }

    fn refusal(&self, api: ApiKey, client_id: &str) -> Option<Response> {
        let mut over_quota = self.over_quota.lock().unwrap();
        let place = over_quota.iter().position(|it| *it == api && client_id == "highwater-probe")?;
        let code = ResponseError::ThrottlingQuotaExceeded.code();
        Some(match over_quota.remove(place) {
            CreateTopics => CreateTopicsResponse::default()
                .with_topics(vec![CreatableTopicResult::default().with_error_code(code)])
                .with_throttle_time_ms(THROTTLE_MS)
                .into(),
            DeleteTopics => DeleteTopicsResponse::default()
                .with_responses(vec![DeletableTopicResult::default().with_error_code(code)])
                .with_throttle_time_ms(THROTTLE_MS)
                .into(),
            _ => FetchResponse::default().with_throttle_time_ms(THROTTLE_MS).into(),
        })
    }
}

fn read_frame(stream: &mut TcpStream) -> io::Result<Bytes> {
    let mut length = [0; 4];
    stream.read_exact(&mut length)?;
    let mut frame = vec![0; u32::from_be_bytes(length) as usize];
    stream.read_exact(&mut frame).map(|()| frame.into())
}

#[test]
fn a_cluster_with_redpandas_versions_passes_and_its_followers_are_not_checked() {
    let cluster = hold("");
    let proxy = Arc::new(Proxy { newest: REDPANDA.to_vec(), ignores_replica_id: true, ..Proxy::default() });
    let inventory = Inventory::of(&cluster.servers);
    let before = inventory.contents();
    let run = start(&proxy.start(&cluster.servers), "--time 12s --workload exactly-once").finish();
    run.assert_verdict("pass");
    let not_checked = run.result["not_checked"].to_string();
    assert!(
        not_checked.contains("replica-divergence") && not_checked.contains("counting copies"),
        "{not_checked}"
    );
    assert_eq!(*proxy.misuses.lock().unwrap(), [""; 0]);
    inventory.assert_holds(&before);
}

#[test]
fn a_cluster_whose_offsets_have_no_leader_epoch_is_refused() {
    let cluster = hold("");
    let proxy = Arc::new(Proxy { newest: vec![(ListOffsets, 3)], ..Proxy::default() });
    let run = start(&proxy.start(&cluster.servers), "--acks all").finish();
    assert_refused(
        &run,
        &["cannot test broker", "needs ListOffsets v4 to v7, but the broker offers v1 to v3"],
    );
}

#[test]
fn a_run_waits_for_quotas_and_sees_no_outage() {
    let cluster = hold("");
    let over_quota = Mutex::new([CreateTopics, DeleteTopics, Fetch].repeat(3));
    let proxy = Arc::new(Proxy { newest: REDPANDA.to_vec(), over_quota, ..Proxy::default() });
    let inventory = Inventory::of(&cluster.servers);
    let before = inventory.contents();
    let run = start(&proxy.start(&cluster.servers), "--time 1s --acks all").finish();
    run.assert_verdict("pass");
    assert!(!std::fs::read_to_string(run.path("history.jsonl")).unwrap().contains(r#""type":"unreachable""#));
    assert_eq!(*proxy.over_quota.lock().unwrap(), []);
    assert_eq!(*proxy.misuses.lock().unwrap(), [""; 0]);
    inventory.assert_holds(&before);
}
