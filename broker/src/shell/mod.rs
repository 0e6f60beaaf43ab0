//! Runs the core as a process: real time, TCP and files, on one thread apart from the fsyncs.

mod conditions;
mod disk;
mod journal;
mod net;
mod properties;

use std::hash::{BuildHasher, RandomState};
use std::io::Write;
use std::path::Path;
use std::time::{Instant, SystemTime};

use anyhow::{Context, Result, anyhow};
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::mpsc;

use self::disk::Disk;
use self::journal::Journal;
use self::net::Network;
use crate::{Action, Input, Node, NodeConfig, SyncId, Time};

/// What the tasks around the core report to it.
enum Event {
    Input(Input),
    Accepted(tokio::net::TcpStream, highwater_wire::StrBytes),
    Synced(SyncId, std::io::Result<()>),
    Conditions(conditions::Conditions),
}

type Events = mpsc::UnboundedSender<Event>;

/// Runs the node that a server.properties file describes, until SIGTERM or SIGINT shuts it down cleanly.
/// Its log goes to standard error. A panic on any thread ends the process.
pub fn serve(properties_path: impl AsRef<Path>) -> Result<()> {
    let path = properties_path.as_ref();
    let config = properties::read(path).with_context(|| format!("cannot use {}", path.display()))?;
    let report = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        report(panic);
        std::process::exit(101);
    }));
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let result = runtime.block_on(run(config));
    runtime.shutdown_background();
    result
}

async fn run(config: NodeConfig) -> Result<()> {
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    let (events, mut inbox) = mpsc::unbounded_channel();
    let (disk, files) = Disk::open(&config.log_dir, Journal::from_environment()?, events.clone())?;
    conditions::watch(events.clone());
    let network = Network::new(&config, events);
    let clock = Clock { started: Instant::now(), at: SystemTime::UNIX_EPOCH.elapsed()? };
    let node = Node::boot(config, files, clock.now(), RandomState::new().hash_one(clock.at));
    let mut shell = Shell { node, disk, network };
    while shell.carry_out_actions().await? {
        let wait =
            shell.node.next_deadline().map_or(Time::MAX, |deadline| deadline.saturating_sub(clock.now()));
        let input = tokio::select! {
            biased;
            _ = terminate.recv() => Input::Shutdown,
            _ = interrupt.recv() => Input::Shutdown,
            Some(event) = inbox.recv() => shell.translate(event)?,
            () = tokio::time::sleep(wait) => Input::Tick,
        };
        shell.node.handle(clock.now(), input);
    }
    log("stopped cleanly");
    Ok(())
}

/// Wall-clock time that a later change of the system's clock does not move.
struct Clock {
    started: Instant,
    at: Time,
}

impl Clock {
    fn now(&self) -> Time {
        self.at + self.started.elapsed()
    }
}

struct Shell {
    node: Node,
    disk: Disk,
    network: Network,
}

impl Shell {
    /// False once the node has stopped.
    async fn carry_out_actions(&mut self) -> Result<bool> {
        while let Some(action) = self.node.poll_action() {
            match action {
                Action::Listen => self.network.listen().await?,
                Action::Respond { connection, correlation_id, version, response } => {
                    match response.encode(version, correlation_id) {
                        Ok(frame) => self.network.respond(connection, frame),
                        Err(error) => {
                            log(format_args!("closed a connection: cannot encode a response: {error}"));
                            self.network.close(connection);
                        }
                    }
                }
                Action::Close(connection) => self.network.close(connection),
                Action::Send(outbound) => self.network.send(outbound),
                Action::Disconnect(link) => self.network.disconnect(link),
                Action::Disk(op) => self.disk.apply(op)?,
                Action::Log(line) => log(line),
                Action::Step(..) => {}
                Action::Exit(result) => return result.map(|()| false).map_err(|reason| anyhow!(reason)),
            }
        }
        Ok(true)
    }

    fn translate(&mut self, event: Event) -> Result<Input> {
        match event {
            Event::Input(input) => {
                self.network.observe(&input);
                return Ok(input);
            }
            Event::Synced(id, result) => {
                return self.disk.finish_sync(id, result).map(|()| Input::Synced(id));
            }
            Event::Conditions(conditions) => {
                self.disk.conditions = conditions;
                return Ok(Input::ClockShifted(conditions.clock_shift_ms));
            }
            Event::Accepted(stream, listener) => self.network.adopt(stream, listener),
        }
        Ok(Input::Tick)
    }
}

/// One write per line, and no failure if nobody reads it.
fn log(message: impl std::fmt::Display) {
    let line = format!("[{}] {message}\n", humantime::format_rfc3339_millis(SystemTime::now()));
    std::io::stderr().write_all(line.as_bytes()).ok();
}
