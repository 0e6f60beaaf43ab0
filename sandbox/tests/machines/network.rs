//! The switch.

use std::io::Write;
use std::net::{SocketAddr, TcpListener, UdpSocket};
use std::process::Command;
use std::thread;

use highwater_sandbox::{Rule, RuleId, Sandbox};

use crate::fixture::*;

crate::cases![
    bulk_data_crosses_the_switch_intact,
    a_rule_cuts_one_port_between_two_machines,
    a_rule_cuts_one_direction,
    healing_delivers_the_latest_packets,
    two_sandboxes_do_not_disturb_each_other,
];

fn sandbox(lab: &Lab) -> &Sandbox {
    lab.sandbox.as_ref().unwrap()
}

fn await_drops(lab: &Lab, rule: RuleId, count: u64) {
    eventually("dropped packets", || (sandbox(lab).dropped(rule) >= count).then_some(()));
}

fn bulk_data_crosses_the_switch_intact(lab: &Lab) {
    let machine = lab.machine("a");
    let stream = connect(start_echo(&machine)[0]);
    assert_eq!(stream.local_addr().unwrap().ip(), sandbox(lab).address());
    let bytes = (0..=250).collect::<Vec<u8>>().repeat(40_000);
    thread::scope(|scope| {
        scope.spawn(|| (&stream).write_all(&bytes).unwrap());
        expect_bytes(&stream, &bytes);
    });
}

fn a_rule_cuts_one_port_between_two_machines(lab: &Lab) {
    let [server, client, bystander] = ["server", "client", "bystander"].map(|name| lab.machine(name));
    let [cut, open] = start_echo(&server);
    let dial = |machine, address: SocketAddr| guest(machine, &["dial", &address.to_string()]);
    let rule = sandbox(lab).block(Rule { from: client.address(), to: server.address(), port: cut.port() });
    succeed(&client, &dial(&client, open));
    succeed(&bystander, &dial(&bystander, cut));
    round_trip(&connect(cut));
    assert_eq!(sandbox(lab).dropped(rule), 0);

    client.start(&dial(&client, cut)).unwrap();
    await_drops(lab, rule, 2);
    assert_eq!(client.exit_status().unwrap(), None);
    sandbox(lab).unblock(rule);
    assert!(eventually("the client", || client.exit_status().unwrap()).success());
}

fn a_rule_cuts_one_direction(lab: &Lab) {
    let machine = lab.machine("a");
    let [address, _] = start_echo(&machine);
    let mut stream = connect(address);
    let rule =
        sandbox(lab).block(Rule { from: address.ip(), to: sandbox(lab).address(), port: address.port() });
    stream.write_all(b"one way").unwrap();
    // The server has something to send only because the request reached it.
    await_drops(lab, rule, 1);
    assert_silent(&stream);
    sandbox(lab).unblock(rule);
    sandbox(lab).unblock(rule);
    expect_bytes(&stream, b"one way");
}

/// UDP never retransmits, so whatever arrives was held by the switch.
fn healing_delivers_the_latest_packets(lab: &Lab) {
    let machine = lab.machine("a");
    let socket = UdpSocket::bind((sandbox(lab).address(), 0)).unwrap();
    socket.set_read_timeout(Some(LIMIT)).unwrap();
    let target = socket.local_addr().unwrap();
    let rule = sandbox(lab).block(Rule { from: machine.address(), to: target.ip(), port: target.port() });
    succeed(&machine, &guest(&machine, &["count-to-20", &target.to_string()]));
    await_drops(lab, rule, 20);
    sandbox(lab).unblock(rule);
    for expected in 13..=20 {
        let mut byte = [0];
        socket.recv(&mut byte).unwrap();
        assert_eq!(byte, [expected]);
    }
}

fn two_sandboxes_do_not_disturb_each_other(lab: &Lab) {
    let machine = lab.machine("a");
    let stream = connect(start_echo(&machine)[0]);
    let _held = TcpListener::bind((sandbox(lab).address(), 9000)).unwrap();
    let mut other = Command::new(this_executable());
    assert!(
        other.args(["guest", "second-sandbox", &machine.address().to_string()]).status().unwrap().success()
    );
    round_trip(&stream);
}

/// Takes the same addresses as the first sandbox, and cuts its own machine off and down.
pub fn second_sandbox(taken_address: &str) {
    let lab = Lab::new(true, &std::env::temp_dir());
    let machine = lab.machine("a");
    assert_eq!(machine.address().to_string(), taken_address);
    TcpListener::bind((sandbox(&lab).address(), 9000)).unwrap();
    round_trip(&connect(start_echo(&machine)[0]));
    cut_power(&machine, highwater_sandbox::Discard::All, 0);
}
