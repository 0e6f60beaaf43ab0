//! The other side of [`crate::run::KeeperOrder`]. It ends, and the service with it, when its stdin closes.

use std::process::ExitCode;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::time::{Duration, Instant};

use anyhow::Result;
use highwater_sandbox::Machine;

use crate::run::KeeperOrder;

const POLL: Duration = Duration::from_millis(20);

pub fn keep_app() -> Result<ExitCode> {
    let scratch = tempfile::Builder::new().prefix("highwater-app-").tempdir()?;
    let machine = Machine::plain("the service", &scratch.path().join("unused"))?;
    let (sender, orders) = mpsc::channel();
    std::thread::spawn(move || {
        let lines = std::io::stdin().lines().map_while(Result::ok);
        lines.map_while(|line| serde_json::from_str(&line).ok()).try_for_each(|order| sender.send(order).ok())
    });
    for order in &orders {
        // An `End` can cross the news that the process has ended by itself.
        let KeeperOrder::Start(program) = order else { continue };
        machine.start(&program)?;
        let ending = watch(&machine, &orders)?;
        machine.kill()?;
        super::print(&format!("{ending}\n"))?;
    }
    Ok(ExitCode::SUCCESS)
}

fn watch(machine: &Machine, orders: &Receiver<KeeperOrder>) -> Result<String> {
    let mut deadline = None;
    loop {
        match (machine.exit_status()?, deadline) {
            (Some(status), None) => return Ok(status.to_string()),
            (None, _) if deadline.is_none_or(|deadline| Instant::now() < deadline) => {}
            _ => return Ok("stopped".to_owned()),
        }
        match orders.recv_timeout(POLL) {
            Ok(KeeperOrder::End(Duration::ZERO)) | Err(RecvTimeoutError::Disconnected) => {
                return Ok("killed".to_owned());
            }
            Ok(KeeperOrder::End(grace)) => {
                machine.terminate()?;
                deadline = Some(Instant::now() + grace);
            }
            Ok(KeeperOrder::Start(_)) | Err(RecvTimeoutError::Timeout) => {}
        }
    }
}
