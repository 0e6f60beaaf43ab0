//! Clients in another process, the driver, which takes orders and reports in lines of text. The Java client runs this
//! way, and so can any other. `docs/clients.md` describes the lines.

mod handle;
mod inbox;
mod line;
mod process;

use std::cell::Cell;
use std::fs::File;
use std::process::Command;

use anyhow::{Result, anyhow};
use futures::channel::mpsc::{UnboundedReceiver, unbounded};
use highwater_interfaces::{
    ClientSettings, Clients, Consumer, Member, Offsets, Producer, ProducerReport, ShareConsumer, Topics,
};

use crate::Bootstrap;
use handle::{Handle, Subscriber};
pub use inbox::Hello;
use inbox::{Inbox, Mailbox, Reports};
pub use process::read_hello;
use process::{DriverEvents, Process};

const BEGINNING: i64 = -2;

macro_rules! java_sources {
    ($($name:literal),+) => { &[$(($name, include_str!(concat!("../../java/", $name)))),+] };
}

/// The Java client's driver, as file names and their text. Its main class is `Driver`.
pub const JAVA_DRIVER: &[(&str, &str)] = java_sources!(
    "Client.java",
    "Driver.java",
    "Member.java",
    "Order.java",
    "Reader.java",
    "Reports.java",
    "RetryLog.java",
    "Writer.java"
);
/// The part of the Java driver that needs a client with share groups.
pub const JAVA_SHARE_CONSUMER: &[(&str, &str)] = java_sources!("Sharer.java");

/// Why a driver stopped working.
pub enum DriverFailure {
    /// Its library rejects a client's settings.
    Refused(anyhow::Error),
    Failed(anyhow::Error),
}

pub struct DrivenClients {
    process: Process,
    hello: Hello,
    inbox: Inbox,
    bootstrap_servers: Bootstrap,
    /// Where consumers begin, if not at the beginning.
    starts: Offsets,
    next_id: Cell<u32>,
}

impl DrivenClients {
    /// Waits for the driver's hello line. Its stderr goes to `log`. The returned future resolves if the driver fails,
    /// after which its clients answer nothing.
    pub async fn start(
        command: Command,
        log: File,
        bootstrap_servers: Bootstrap,
        starts: Offsets,
    ) -> Result<(Self, impl Future<Output = DriverFailure>)> {
        let inbox = Inbox::default();
        let (process, DriverEvents { hello, failure }) = Process::spawn(command, log, inbox.clone())?;
        let clients =
            Self { process, hello: hello.await??, inbox, bootstrap_servers, starts, next_id: Cell::new(0) };
        Ok((clients, async { failure.await.unwrap_or_else(|error| DriverFailure::Failed(anyhow!(error))) }))
    }

    fn handle(&self, topics: &Topics, reports: Reports) -> Handle {
        let id = self.next_id.replace(self.next_id.get() + 1);
        self.inbox.mailboxes().insert(id, Mailbox { topics: topics.clone(), reports, calls: [].into() });
        Handle { id, topics: topics.clone(), orders: self.process.orders.clone(), inbox: self.inbox.clone() }
    }

    fn complete(&self, settings: &ClientSettings) -> ClientSettings {
        let mut settings = settings.clone();
        settings.insert("bootstrap.servers".to_owned(), (self.bootstrap_servers)());
        settings
    }

    fn subscriber(&self, verb: &str, topics: &Topics, settings: &ClientSettings) -> Box<Subscriber> {
        let (sender, reports) = unbounded();
        let handle = self.handle(topics, Reports::Consumer(sender));
        handle.tell(handle.order(verb).topics(topics).settings(&self.complete(settings)));
        Box::new(Subscriber { handle, reports, held_back: [].into() })
    }
}

impl Clients for DrivenClients {
    fn producer(
        &self,
        topics: &Topics,
        settings: &ClientSettings,
    ) -> Result<(Box<dyn Producer>, UnboundedReceiver<ProducerReport>)> {
        let (sender, reports) = unbounded();
        let handle = self.handle(topics, Reports::Producer(sender));
        handle.tell(handle.order("producer").settings(&self.complete(settings)));
        Ok((Box::new(handle), reports))
    }

    fn consumer(&self, topics: &Topics, settings: &ClientSettings) -> Result<Consumer> {
        let (sender, reports) = unbounded();
        let handle = self.handle(topics, Reports::Consumer(sender));
        let start = |partition| (partition, self.starts.get(&partition).copied().unwrap_or(BEGINNING));
        let order = handle.order("consumer").positions(topics, topics.partitions().map(start));
        handle.tell(order.settings(&self.complete(settings)));
        Ok(Consumer { reports, handle: Box::new(handle) })
    }

    fn member(&self, topics: &Topics, settings: &ClientSettings) -> Result<Box<dyn Member>> {
        Ok(self.subscriber("member", topics, settings))
    }

    fn share_consumer(&self, topics: &Topics, settings: &ClientSettings) -> Result<Box<dyn ShareConsumer>> {
        Ok(self.subscriber("sharer", topics, settings))
    }

    fn library(&self) -> Option<&str> {
        Some(&self.hello.library)
    }

    fn has_kip_848(&self) -> bool {
        self.hello.has("kip-848")
    }
}
