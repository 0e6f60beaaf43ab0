//! Prints the figures of results/sandbox.md.

use std::io::{self, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::path::Path;
use std::thread;
use std::time::{Duration, Instant};

use highwater_sandbox::{Discard, Machine, Program, Rule, Sandbox, power_loss, probe, run_helper_if_asked};

const PORT: u16 = 9000;
const BLACKHOLE: Duration = Duration::from_millis(5300);

fn main() -> io::Result<()> {
    run_helper_if_asked();
    if std::env::args().nth(1).is_some_and(|arg| arg == "echo") {
        for stream in TcpListener::bind(("0.0.0.0", PORT))?.incoming().flatten() {
            thread::spawn(move || io::copy(&mut &stream, &mut &stream));
        }
    }
    let capabilities = timed("probe", || Ok(probe()))?;
    if let Some(missing) = capabilities.iter().find(|capability| !capability.available) {
        return Err(io::Error::other(format!("{missing:?}")));
    }
    let dir = tempfile::tempdir()?;
    let log = dir.path().join("log");
    let sandbox = Sandbox::enter()?;
    let machine = timed("make a machine", || sandbox.machine("a", &dir.path().join("a")))?;
    measure_disk(&machine, &log)?;

    let echo = Program::new([std::env::current_exe()?, "echo".into()], log);
    timed("start", || machine.start(&echo))?;
    measure_healing(&sandbox, (machine.address(), PORT).into())?;
    timed("pause", || machine.pause())?;
    timed("resume", || machine.resume())?;
    timed("kill", || machine.kill())?;
    machine.start(&echo)?;
    timed("power loss", || power_loss(&[&machine], Discard::Torn, 0)).map(drop)
}

fn timed<T>(what: &str, work: impl FnOnce() -> io::Result<T>) -> io::Result<T> {
    let started = Instant::now();
    let value = work()?;
    println!("{what}: {:.1?}", started.elapsed());
    Ok(value)
}

fn measure_disk(machine: &Machine, log: &Path) -> io::Result<()> {
    for (size, count) in [("bs=4096", "count=25000"), ("bs=64000", "count=1600")] {
        let dd = Program::new(["dd", "if=/dev/zero", "of=file", size, count], log);
        let dd = Program { working_dir: Some(machine.data_dir().into()), ..dd };
        let status = timed(&format!("append 102 MB, {size}"), || machine.run(&dd, Duration::from_secs(60)))?;
        assert!(status.success());
        power_loss(&[machine], Discard::All, 0)?;
    }
    Ok(())
}

fn measure_healing(sandbox: &Sandbox, server: SocketAddr) -> io::Result<()> {
    let ping = |mut stream: &TcpStream| stream.write_all(&[0]).and_then(|()| stream.read_exact(&mut [0]));
    let open = (0..1000).find_map(|_| {
        thread::sleep(Duration::from_millis(5));
        TcpStream::connect(server).ok()
    });
    let open = open.ok_or_else(|| io::Error::other("the echo server did not start"))?;
    timed("1,000 round trips", || (0..1000).try_for_each(|_| ping(&open)))?;
    let ends = [(sandbox.address(), server.ip()), (server.ip(), sandbox.address())];
    let rules = ends.map(|(from, to)| sandbox.block(Rule { from, to, port: PORT }));
    thread::scope(|scope| {
        let waiting = [scope.spawn(|| ping(&open)), scope.spawn(|| ping(&TcpStream::connect(server)?))];
        thread::sleep(BLACKHOLE);
        timed("an old and a new connection answer after a blackhole", || {
            rules.into_iter().for_each(|rule| sandbox.unblock(rule));
            waiting.into_iter().try_for_each(|thread| thread.join().expect("a ping does not panic"))
        })
    })
}
