//! The programs that test machines run, in their data folder.

use std::fs::File;
use std::io::{self, Write};
use std::net::{TcpListener, UdpSocket};
use std::thread;

use highwater_sandbox::FSYNC_JOURNAL_VARIABLE;

use crate::{fixture, script};

pub const RECORD: &[u8] = b"0123456789";

pub fn main(args: &[&str]) {
    match args {
        ["echo", address] => echo(address),
        ["dial", address] => fixture::round_trip(&fixture::connect(address.parse().unwrap())),
        ["acknowledge"] => acknowledge(),
        ["script", ops] => script::perform(".".as_ref(), &serde_json::from_str::<Vec<_>>(ops).unwrap()),
        #[cfg(linux)]
        ["system-calls"] => crate::fuse::use_many_system_calls(),
        #[cfg(linux)]
        ["second-sandbox", address] => crate::network::second_sandbox(address),
        ["count-to-20", address] => {
            let socket = UdpSocket::bind("0.0.0.0:0").unwrap();
            (1..=20).for_each(|number| assert_eq!(socket.send_to(&[number], address).unwrap(), 1));
        }
        _ => panic!("no such guest: {args:?}"),
    }
}

/// Appends a line to the fsync journal, on a machine that has one.
pub fn note(line: &str) {
    if let Some(path) = std::env::var_os(FSYNC_JOURNAL_VARIABLE) {
        File::options().append(true).open(path).unwrap().write_all(format!("{line}\n").as_bytes()).unwrap();
    }
}

fn echo(address: &str) {
    let listeners = [(); 2].map(|()| TcpListener::bind((address, 0)).unwrap());
    println!("{}", serde_json::json!(listeners.each_ref().map(|listener| listener.local_addr().unwrap())));
    thread::scope(|scope| {
        for listener in &listeners {
            scope.spawn(|| {
                for stream in listener.incoming().flatten() {
                    thread::spawn(move || io::copy(&mut &stream, &mut &stream));
                }
            });
        }
    });
}

/// Appends for ever, and prints a dot for each record once it is synced. It would print an error that it saw.
fn acknowledge() {
    let mut file = File::options().create(true).append(true).open("records").unwrap();
    loop {
        file.write_all(RECORD).unwrap();
        file.sync_data().unwrap();
        note(&format!("sync\t{}\trecords", file.metadata().unwrap().len()));
        eprint!(".");
    }
}
