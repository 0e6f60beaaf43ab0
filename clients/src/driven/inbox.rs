//! Routes each line from a driver to the client that it is about.

use std::collections::{HashMap, VecDeque};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use anyhow::{Context, Result, anyhow, bail, ensure};
use futures::channel::mpsc::UnboundedSender;
use futures::channel::oneshot;
use highwater_interfaces::{Consumed, ConsumerReport, Delivery, ProducerReport, Topics};
use highwater_secrets::scrub;
use percent_encoding::percent_decode;

use super::DriverFailure;
use super::line::Fields;

const VERSION: u32 = 1;
const LONGEST_QUOTE: usize = 120;

/// A driver's first line.
pub struct Hello {
    pub library: String,
    features: Vec<String>,
}

impl Hello {
    pub fn has(&self, feature: &str) -> bool {
        self.features.iter().any(|own| own == feature)
    }

    pub(super) fn parse(line: &[u8]) -> Result<Self> {
        let mut fields = Fields::of(line);
        let mut parse = || {
            ensure!(fields.text()? == "hello", "the first line must be hello; print anything else on stderr");
            let version: u32 = fields.number()?;
            ensure!(version == VERSION, "it speaks version {version}, and this release version {VERSION}");
            let (library, features) = (fields.text()?, fields.text().unwrap_or_default());
            Ok(Self { library, features: features.split(',').map(str::to_owned).collect() })
        };
        parse().with_context(|| quote(line))
    }
}

pub enum Reports {
    Producer(UnboundedSender<ProducerReport>),
    Consumer(UnboundedSender<ConsumerReport>),
}

pub struct Mailbox {
    pub topics: Topics,
    pub reports: Reports,
    /// Calls are answered in the order in which they were made.
    pub calls: VecDeque<oneshot::Sender<Result<(), String>>>,
}

#[derive(Clone, Default)]
pub struct Inbox(Arc<Mutex<HashMap<u32, Mailbox>>>);

impl Inbox {
    pub fn mailboxes(&self) -> MutexGuard<'_, HashMap<u32, Mailbox>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn take(&self, line: &[u8]) -> Result<(), DriverFailure> {
        let mut fields = Fields::of(line);
        let mut deliver = || {
            let (verb, client): (_, u32) = (fields.text()?, fields.number()?);
            if verb == "refused" {
                return fields.message().map(Some);
            }
            // A client that has crashed may still have lines on their way.
            self.mailboxes().get_mut(&client).map_or(Ok(()), |mailbox| mailbox.take(&verb, &mut fields))?;
            Ok(None)
        };
        match deliver().with_context(|| quote(line)) {
            Ok(None) => Ok(()),
            Ok(Some(why)) => Err(DriverFailure::Refused(anyhow!("the client refuses its settings: {why}"))),
            Err(error) => Err(DriverFailure::Failed(error)),
        }
    }
}

impl Mailbox {
    /// A report that nobody awaits any more is dropped.
    fn take(&mut self, verb: &str, fields: &mut Fields) -> Result<()> {
        if verb == "done" {
            let error = fields.message().ok().filter(|error| !error.is_empty());
            let _ = self
                .calls
                .pop_front()
                .context("that client has no call to answer")?
                .send(error.map_or(Ok(()), Err));
            return Ok(());
        }
        match &self.reports {
            Reports::Producer(reports) => drop(reports.unbounded_send(of_producer(verb, fields)?)),
            Reports::Consumer(reports) => {
                drop(reports.unbounded_send(of_consumer(verb, fields, &self.topics)?))
            }
        }
        Ok(())
    }
}

fn of_producer(verb: &str, fields: &mut Fields) -> Result<ProducerReport> {
    Ok(match verb {
        "sent" => ProducerReport::Delivery(Delivery {
            value: fields.number()?,
            offset: fields.optional()?.filter(|offset| *offset >= 0),
            broker: fields.optional()?,
            error: None,
        }),
        "failed" => ProducerReport::Delivery(Delivery {
            value: fields.number()?,
            offset: None,
            broker: None,
            error: Some(fields.message()?),
        }),
        "trouble" => ProducerReport::Error(fields.message()?),
        "fatal" => ProducerReport::Fatal(fields.message()?),
        "settings" => ProducerReport::Settings(fields.settings()),
        _ => bail!("a producer has no such report"),
    })
}

fn of_consumer(verb: &str, fields: &mut Fields, topics: &Topics) -> Result<ConsumerReport> {
    Ok(match verb {
        "record" => ConsumerReport::Record(Consumed {
            partition: fields.partition(topics)?,
            offset: fields.number()?,
            epoch: fields.optional()?,
            broker: fields.optional()?,
            payload: fields.bytes()?.into(),
        }),
        "shared" => {
            let (partition, offset, delivery) =
                (fields.partition(topics)?, fields.number()?, fields.number()?);
            let record =
                Consumed { partition, offset, epoch: None, broker: None, payload: fields.bytes()?.into() };
            ConsumerReport::Shared { record, delivery }
        }
        "assigned" => ConsumerReport::Assigned(fields.partitions(topics)?),
        "revoked" => ConsumerReport::Revoked(fields.partitions(topics)?),
        "trouble" => ConsumerReport::Error(fields.message()?),
        _ => bail!("a consumer has no such report"),
    })
}

fn quote(line: &[u8]) -> String {
    let line = scrub(&percent_decode(line).decode_utf8_lossy());
    format!("the client's driver wrote {:?}", &line[..line.floor_char_boundary(LONGEST_QUOTE)])
}
