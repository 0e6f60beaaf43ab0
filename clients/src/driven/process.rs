//! A driver's process, and the threads that write its input and read its output.

use std::fs::File;
use std::io::{BufRead, BufReader, BufWriter, Write};
use std::os::unix::process::CommandExt;
use std::process::{Child, ChildStdin, ChildStdout, Command, Stdio};
use std::sync::mpsc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use futures::channel::oneshot;
use highwater_secrets::PipedLog;
use nix::sys::signal::{Signal, killpg};
use nix::unistd::Pid;

use super::DriverFailure;
use super::inbox::{Hello, Inbox};

const EXIT_TIMEOUT: Duration = Duration::from_secs(3);
const HELLO_TIMEOUT: Duration = Duration::from_secs(30);
const NO_HELLO: &str = "the client's driver ended before it said hello";

pub struct Process {
    child: Child,
    pub orders: mpsc::Sender<Option<String>>,
    /// Disconnects once the driver's output has ended.
    listening: mpsc::Receiver<()>,
    _log: PipedLog,
}

pub struct DriverEvents {
    pub hello: oneshot::Receiver<Result<Hello>>,
    pub failure: oneshot::Receiver<DriverFailure>,
}

impl Process {
    pub fn spawn(mut command: Command, log: File, inbox: Inbox) -> Result<(Self, DriverEvents)> {
        let log = PipedLog::new(log)?;
        // In its own process group, it survives Ctrl-C and can serve the run's last reads.
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(log.open_inlet()?).process_group(0);
        let mut child =
            command.spawn().with_context(|| format!("cannot run {}", command.get_program().display()))?;
        let (input, output) = child.stdin.take().zip(child.stdout.take()).expect("both are piped");
        let ((orders, queue), (is_listening, listening)) = (mpsc::channel(), mpsc::channel());
        let ((greet, hello), (give_up, failure)) = (oneshot::channel(), oneshot::channel());
        std::thread::spawn(move || feed(input, &queue));
        std::thread::spawn(move || {
            let _until_the_end = is_listening;
            let _ = give_up.send(listen(output, greet, &inbox));
        });
        Ok((Self { child, orders, listening, _log: log }, DriverEvents { hello, failure }))
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.orders.send(None);
        let _ = self.listening.recv_timeout(EXIT_TIMEOUT);
        end(&mut self.child);
    }
}

/// Starts a driver only to read its hello line. Its stderr is passed on without secrets. No thread is left behind.
pub fn read_hello(mut command: Command) -> Result<Hello> {
    let log = PipedLog::new(tempfile::tempfile()?)?;
    command.stderr(log.open_inlet()?);
    // Keep its input open. Otherwise a driver that never flushes would exit, flush on exit, and pass.
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).process_group(0).spawn()?;
    let (output, (sender, first)) = (child.stdout.take().expect("it is piped"), mpsc::channel());
    let line = std::thread::scope(|scope| {
        let reader = scope.spawn(move || sender.send(BufReader::new(output).split(b'\n').next()));
        let line = first.recv_timeout(HELLO_TIMEOUT);
        end(&mut child);
        let _ = reader.join();
        line
    });
    let _ = std::io::stderr().write_all(log.recent().as_bytes());
    let line = line
        .ok()
        .with_context(|| format!("the driver wrote no line in {HELLO_TIMEOUT:?}; does it flush?"))?;
    Hello::parse(&line.context(NO_HELLO)??)
}

fn end(driver: &mut Child) {
    // Until the process is reaped, its id cannot be reused for another group.
    let _ = killpg(Pid::from_raw(driver.id().cast_signed()), Signal::SIGKILL);
    let _ = driver.wait();
}

fn feed(input: ChildStdin, queue: &mpsc::Receiver<Option<String>>) -> Option<()> {
    let mut input = BufWriter::new(input);
    loop {
        for order in [queue.recv().ok()?].into_iter().chain(queue.try_iter()) {
            input.write_all(order?.as_bytes()).ok()?;
        }
        input.flush().ok()?;
    }
}

fn listen(output: ChildStdout, greet: oneshot::Sender<Result<Hello>>, inbox: &Inbox) -> DriverFailure {
    let mut lines = BufReader::new(output).split(b'\n').map_while(Result::ok);
    let first = lines.next().context(NO_HELLO);
    let _ = greet.send(first.and_then(|line| Hello::parse(&line)));
    lines
        .find_map(|line| inbox.take(&line).err())
        .unwrap_or(DriverFailure::Failed(anyhow!("the client's driver ended")))
}
