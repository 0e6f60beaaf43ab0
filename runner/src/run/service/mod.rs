//! The user's service, as the run sees it. A supervisor process, started before the run enters the sandbox, runs it in the
//! user's own namespaces, where it can reach its database.

mod supervisor;

use std::cell::RefCell;
use std::fs::File;
use std::io::{Read, Seek, Write};
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::pin::pin;
use std::process::{Child, ChildStdin, Command, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use futures::channel::oneshot;
use futures::future::{Either, LocalBoxFuture, select};
use futures::lock::Mutex;
use highwater_sandbox::Program;
use highwater_workloads::Service;
use serde::{Deserialize, Serialize};
use tokio::io::{AsyncBufReadExt, BufReader, Lines};
use tokio::process::ChildStdout;

pub use supervisor::supervise_service;

use crate::store::{LEDGER_FILE, RunFolder};

const LOG_FILE: &str = "logs/app.log";

/// A line to the supervisor. It answers each `Start` with a line that says how that process ended.
#[derive(Serialize, Deserialize)]
enum Order {
    /// The first. These secrets, and those in the supervisor's environment, stay out of the service's log.
    Hide(Vec<String>),
    Start(Program),
    /// With the time between SIGTERM and SIGKILL.
    End(Duration),
}

pub struct ServiceSupervisor {
    child: Child,
    command: String,
    folder: PathBuf,
    ledger: File,
}

impl ServiceSupervisor {
    pub fn spawn(command: &str, folder: &RunFolder) -> Result<Self> {
        folder.create(LOG_FILE)?;
        folder.create(LEDGER_FILE)?;
        let folder = std::path::absolute(folder.path())?;
        let ledger = File::open(folder.join(LEDGER_FILE))?;
        let mut supervisor = Command::new(highwater_sandbox::helper_program()?);
        // Ctrl-C is for the run, which ends the service in its own time.
        supervisor.arg("supervise-app").stdin(Stdio::piped()).stdout(Stdio::piped()).process_group(0);
        let child = supervisor.spawn().context("cannot start the service's supervisor")?;
        Ok(Self { child, command: command.to_owned(), folder, ledger })
    }

    /// Call this once, within the run's runtime.
    pub fn connect(&mut self, bootstrap_servers: &str) -> Result<SupervisedService> {
        let (orders, endings) =
            self.child.stdin.take().zip(self.child.stdout.take()).context("the supervisor is in use")?;
        let mut program = Program::new(["sh", "-c", &self.command], self.folder.join(LOG_FILE));
        program.env = vec![
            ("KAFKA_BOOTSTRAP_SERVERS".into(), bootstrap_servers.into()),
            ("HIGHWATER_LEDGER".into(), self.folder.join(LEDGER_FILE).into()),
        ];
        let endings = Mutex::new(BufReader::new(ChildStdout::from_std(endings)?).lines());
        let ledger = RefCell::new(Ledger { file: self.ledger.try_clone()?, unfinished: Vec::new() });
        let service = SupervisedService { program, orders, endings, ledger };
        highwater_secrets::hide_embedded(&self.command);
        service.order(&Order::Hide(highwater_secrets::hidden_values()))?;
        Ok(service)
    }
}

impl Drop for ServiceSupervisor {
    /// With its input closed, it kills the service and ends.
    fn drop(&mut self) {
        let _ = self.child.wait();
    }
}

pub struct SupervisedService {
    program: Program,
    orders: ChildStdin,
    endings: Mutex<Lines<BufReader<ChildStdout>>>,
    ledger: RefCell<Ledger>,
}

impl SupervisedService {
    fn order(&self, order: &Order) -> Result<()> {
        (&self.orders)
            .write_all((serde_json::to_string(order)? + "\n").as_bytes())
            .context("the service's supervisor is gone")
    }
}

impl Service for SupervisedService {
    fn live(&self, end: oneshot::Receiver<Duration>) -> LocalBoxFuture<'_, Result<String>> {
        Box::pin(async {
            // Half a line from a killed process must not join the first line of the next.
            self.ledger.borrow_mut().unfinished.clear();
            self.order(&Order::Start(self.program.clone()))?;
            let mut endings = self.endings.lock().await;
            let ending = match select(pin!(endings.next_line()), end).await {
                Either::Left((ending, _)) => ending,
                Either::Right((grace, ending)) => {
                    self.order(&Order::End(grace.unwrap_or_default()))?;
                    ending.await
                }
            };
            ending?.context("the service's supervisor is gone")
        })
    }

    fn take_confirmed(&self) -> Result<Vec<String>> {
        self.ledger.borrow_mut().take_lines()
    }
}

struct Ledger {
    file: File,
    unfinished: Vec<u8>,
}

impl Ledger {
    fn take_lines(&mut self) -> Result<Vec<String>> {
        let metadata = self.file.metadata()?;
        ensure!(
            metadata.len() >= self.file.stream_position()?
                && std::os::unix::fs::MetadataExt::nlink(&metadata) > 0,
            "the service has emptied or replaced the file named by HIGHWATER_LEDGER; it must only append to it"
        );
        self.file.read_to_end(&mut self.unfinished)?;
        let whole = self.unfinished.iter().rposition(|byte| *byte == b'\n').map_or(0, |last| last + 1);
        let text = String::from_utf8_lossy(self.unfinished.drain(..whole).as_slice()).into_owned();
        let ids = text.lines().map(|line| line.trim_start_matches('\u{feff}').trim());
        Ok(ids.filter(|id| !id.is_empty()).map(str::to_owned).collect())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_ledger_gives_whole_lines_once_and_must_not_shrink() {
        let mut written = tempfile::NamedTempFile::new().unwrap();
        let mut ledger = Ledger { file: written.reopen().unwrap(), unfinished: Vec::new() };
        written.write_all("\u{feff}1\r\n\n a b \n12".as_bytes()).unwrap();
        assert_eq!(ledger.take_lines().unwrap(), ["1", "a b"]);
        written.write_all(b"3\n").unwrap();
        assert_eq!(ledger.take_lines().unwrap(), ["123"]);
        written.as_file().set_len(0).unwrap();
        assert!(ledger.take_lines().unwrap_err().to_string().contains("only append"));
    }
}
