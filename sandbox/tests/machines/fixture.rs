//! What the tests share.

use std::fs;
use std::io::{Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use highwater_sandbox::{Discard, Discarded, Machine, Program, Sandbox, power_loss};
use tempfile::TempDir;

pub const LIMIT: Duration = Duration::from_secs(30);
pub const DISCARDS: [Discard; 3] = [Discard::All, Discard::Part, Discard::Torn];

/// A temporary folder, and machines of one kind in it.
pub struct Lab {
    pub sandbox: Option<Sandbox>,
    dir: TempDir,
}

impl Lab {
    pub fn new(sandboxed: bool, parent: &Path) -> Self {
        Self { sandbox: sandboxed.then(|| Sandbox::enter().unwrap()), dir: TempDir::new_in(parent).unwrap() }
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.dir.path().join(name)
    }

    pub fn machine(&self, name: &str) -> Machine {
        match &self.sandbox {
            Some(sandbox) => sandbox.machine(name, &self.path(name)).unwrap(),
            None => Machine::plain(name, &self.path(name)).unwrap(),
        }
    }
}

fn log_path(machine: &Machine) -> PathBuf {
    machine.data_dir().with_extension("log")
}

pub fn log(machine: &Machine) -> String {
    fs::read_to_string(log_path(machine)).unwrap_or_default()
}

/// A program that starts in the machine's data folder.
pub fn program(machine: &Machine, argv: &[&str]) -> Program {
    Program { working_dir: Some(machine.data_dir().into()), ..Program::new(argv, log_path(machine)) }
}

pub fn shell(machine: &Machine, script: &str) -> Program {
    program(machine, &["sh", "-c", script])
}

pub fn this_executable() -> String {
    std::env::current_exe().unwrap().into_os_string().into_string().unwrap()
}

pub fn guest(machine: &Machine, args: &[&str]) -> Program {
    program(machine, &[&[&this_executable(), "guest"], args].concat())
}

pub fn succeed(machine: &Machine, program: &Program) {
    let status = machine.run(program, LIMIT).unwrap();
    assert!(status.success(), "{status}: {}", log(machine));
}

pub fn read(machine: &Machine, name: &str) -> Option<Vec<u8>> {
    fs::read(machine.data_dir().join(name)).ok()
}

pub fn cut_power(machine: &Machine, discard: Discard, seed: u64) -> Discarded {
    power_loss(&[machine], discard, seed).unwrap()[0]
}

pub fn eventually<T>(what: &str, mut poll: impl FnMut() -> Option<T>) -> T {
    let started = Instant::now();
    loop {
        if let Some(value) = poll() {
            return value;
        }
        assert!(started.elapsed() < LIMIT, "gave up waiting for {what}");
        std::thread::sleep(Duration::from_millis(2));
    }
}

/// Starts an echo server as the grandchild of a shell, and returns its two addresses.
pub fn start_echo(machine: &Machine) -> [SocketAddr; 2] {
    fs::write(log_path(machine), "").unwrap();
    let address = machine.address().to_string();
    let argv = ["sh", "-c", r#""$@" & wait"#, "sh", &this_executable(), "guest", "echo", &address];
    machine.start(&program(machine, &argv)).unwrap();
    eventually("the server's addresses", || serde_json::from_str(&log(machine)).ok())
}

pub fn connect(address: SocketAddr) -> TcpStream {
    let stream = TcpStream::connect_timeout(&address, LIMIT).unwrap();
    stream.set_read_timeout(Some(LIMIT)).unwrap();
    stream
}

pub fn expect_bytes(mut stream: &TcpStream, expected: &[u8]) {
    let mut bytes = vec![0; expected.len()];
    stream.read_exact(&mut bytes).unwrap();
    assert!(bytes == expected, "the echo differs");
}

pub fn round_trip(mut stream: &TcpStream) {
    stream.write_all(b"ping").unwrap();
    expect_bytes(stream, b"ping");
}

pub fn assert_silent(mut stream: &TcpStream) {
    stream.set_read_timeout(Some(Duration::from_millis(100))).unwrap();
    assert_eq!(stream.read(&mut [0]).unwrap_err().kind(), std::io::ErrorKind::WouldBlock);
    stream.set_read_timeout(Some(LIMIT)).unwrap();
}
