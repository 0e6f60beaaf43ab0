//! The process that runs a user's service. It ends, and the service with it, when its stdin closes.

use std::fs::File;
use std::io::Write;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::time::{Duration, Instant};

use anyhow::Result;
use highwater_sandbox::{Machine, Program};
use highwater_secrets::{PipedLog, PrivateFolder, hide};

use super::Order;

const POLL: Duration = Duration::from_millis(20);

pub fn supervise_service() -> Result<()> {
    let scratch = PrivateFolder::new()?;
    let machine = Machine::plain("the service", &scratch.path().join("unused"))?;
    let (sender, orders) = mpsc::channel();
    std::thread::spawn(move || {
        let lines = std::io::stdin().lines().map_while(Result::ok);
        lines.map_while(|line| serde_json::from_str(&line).ok()).try_for_each(|order| sender.send(order).ok())
    });
    let mut log = None;
    for order in &orders {
        let program = match order {
            Order::Start(program) => program,
            Order::Hide(secrets) => {
                secrets.iter().for_each(|secret| hide(secret));
                continue;
            }
            // It can cross the news that the process has ended by itself.
            Order::End(_) => continue,
        };
        let log = match &mut log {
            Some(log) => log,
            none => none.insert(PipedLog::new(File::options().read(true).write(true).open(&program.log)?)?),
        };
        machine.start(&Program { log: log.inlet().to_owned(), ..program })?;
        let ending = watch(&machine, &orders)?;
        machine.kill()?;
        // On a full disk the run has its own words for the trouble.
        let _ = log.begin();
        // Without a reader, the run is gone and the orders end too.
        let _ = writeln!(std::io::stdout(), "{ending}");
    }
    Ok(())
}

fn watch(machine: &Machine, orders: &Receiver<Order>) -> Result<String> {
    let mut deadline = None;
    loop {
        match (machine.exit_status()?, deadline) {
            (Some(status), None) => return Ok(status.to_string()),
            (None, _) if deadline.is_none_or(|deadline| Instant::now() < deadline) => {}
            _ => return Ok("stopped".to_owned()),
        }
        match orders.recv_timeout(POLL) {
            Ok(Order::End(Duration::ZERO)) | Err(RecvTimeoutError::Disconnected) => {
                return Ok("killed".to_owned());
            }
            Ok(Order::End(grace)) => {
                machine.terminate()?;
                deadline = Some(Instant::now() + grace);
            }
            Ok(Order::Start(_) | Order::Hide(_)) | Err(RecvTimeoutError::Timeout) => {}
        }
    }
}
