//! Needs user namespaces and FUSE.

use std::io::{Read, Write};
use std::net::TcpStream;

use highwater_cluster::HostListeners;
use highwater_interfaces::ClusterPlan;
use highwater_sandbox::Sandbox;
use highwater_wire::protocol::messages::{MetadataRequest, MetadataResponse};
use highwater_wire::{ApiKey, Request, Response};

use crate::faults;
use crate::lab::{Lab, block_on, example, plan, resolved, resolved_text};

crate::tests![
    the_bundled_broker_takes_each_fault,
    a_command_target_takes_each_fault,
    clients_on_the_host_are_relayed_in
];

fn the_bundled_broker_takes_each_fault() {
    let target = resolved("bundled", &plan(&[])).unwrap();
    faults::apply_each(&target, Some(Sandbox::enter().unwrap()));
}

fn a_command_target_takes_each_fault() {
    let dir = tempfile::tempdir().unwrap();
    let text = example("bundled.toml").replace("relay = true", "");
    let target = resolved_text(text, &plan(&[]), dir.path()).unwrap();
    faults::apply_each(&target, Some(Sandbox::enter().unwrap()));
}

fn clients_on_the_host_are_relayed_in() {
    let target = resolved("bundled", &ClusterPlan { brokers: 1, ..plan(&[]) }).unwrap();
    let listeners = HostListeners::bind(1).unwrap();
    let address = listeners.addresses().unwrap()[0];
    // A socket stays in the network namespace in which it was made.
    let mut client = TcpStream::connect(address).unwrap();
    let sandbox = Sandbox::enter().unwrap();
    let request = Request::from(MetadataRequest::default()).encode(9, 1, "host").unwrap();
    let answer = block_on(async {
        let lab = Lab::start_with(&target, Some(sandbox), Some(listeners)).await.unwrap();
        assert_eq!(lab.cluster.bootstrap_servers(), address.to_string());
        let exchange = tokio::task::spawn_blocking(move || {
            client.write_all(&request)?;
            let mut size = [0; 4];
            client.read_exact(&mut size)?;
            let mut frame = vec![0; u32::from_be_bytes(size) as usize];
            client.read_exact(&mut frame).map(|()| frame)
        });
        let answer = exchange.await.unwrap().unwrap();
        lab.cluster.shutdown().await.unwrap();
        answer
    });
    let (_, response) = Response::decode(answer.into(), ApiKey::Metadata, 9).unwrap();
    let broker = &MetadataResponse::try_from(response).unwrap().brokers[0];
    assert_eq!(format!("{}:{}", broker.host, broker.port), address.to_string());
}
