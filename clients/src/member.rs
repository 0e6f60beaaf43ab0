//! A subscribed consumer. Its thread polls only when asked to, so the workload sees each rebalance before the next.

use std::sync::{Arc, mpsc};
use std::time::Duration;

use anyhow::Result;
use futures::channel::mpsc::{UnboundedReceiver, unbounded};
use futures::channel::oneshot;
use futures::future::LocalBoxFuture;
use highwater_interfaces::{ConsumerReport, Member, Membership, Offsets, Topics};
use rdkafka::ClientConfig;
use rdkafka::consumer::{BaseConsumer, CommitMode, Consumer as _};

use crate::consumer::{Reporter, open, poll};
use crate::external::Access;
use crate::rebootstrap::Rebootstrap;
use crate::{message, offset_list};

const MAX_POLL_RECORDS: usize = 500;

type Client = BaseConsumer<Reporter>;

enum Order {
    Run(Box<dyn FnOnce(&Client) + Send>),
    /// The sender is dropped once it has left.
    Leave(oneshot::Sender<()>),
}

struct RdKafkaMember {
    orders: mpsc::Sender<Order>,
    reports: UnboundedReceiver<ConsumerReport>,
    reporter: Arc<Reporter>,
}

pub fn create((config, access): (ClientConfig, Access), topics: &Topics) -> Result<Box<dyn Member>> {
    let ((sender, reports), (orders, inbox)) = (unbounded(), mpsc::channel());
    let client = open(&config, Reporter::new(topics, sender, access))?;
    client.subscribe(&topics.names().iter().map(|name| name.as_str()).collect::<Vec<_>>())?;
    let reporter = client.context().clone();
    std::thread::spawn(move || {
        let mut rebootstrap = Rebootstrap::default();
        for order in inbox {
            rebootstrap.check(client.client());
            match order {
                Order::Run(work) => work(&client),
                Order::Leave(_left) => return drop(client),
            }
        }
        message::crash(client);
    });
    Ok(Box::new(RdKafkaMember { orders, reports, reporter }))
}

impl RdKafkaMember {
    async fn run<T: Send + 'static>(&self, work: impl FnOnce(&Client) -> T + Send + 'static) -> T {
        let (sender, outcome) = oneshot::channel();
        let order = Order::Run(Box::new(|client| drop(sender.send(work(client)))));
        self.orders.send(order).expect("the thread lives as long as the member");
        outcome.await.expect("the thread carries out every order")
    }
}

impl Member for RdKafkaMember {
    fn poll(&mut self, wait: Duration) -> LocalBoxFuture<'_, Vec<ConsumerReport>> {
        Box::pin(async move {
            let waits = [wait].into_iter().chain([Duration::ZERO; MAX_POLL_RECORDS - 1]);
            self.run(|client| waits.take_while(|wait| poll(client, *wait)).count()).await;
            std::iter::from_fn(|| self.reports.try_recv().ok()).collect()
        })
    }

    fn commit(&mut self, offsets: Offsets) -> LocalBoxFuture<'_, Result<(), String>> {
        Box::pin(self.run(|client| {
            let list = offset_list(&client.context().topics, offsets);
            list.and_then(|list| client.commit(&list, CommitMode::Sync)).map_err(|error| error.to_string())
        }))
    }

    fn membership(&self) -> Option<Membership> {
        self.reporter.membership()
    }

    fn leave(self: Box<Self>) -> LocalBoxFuture<'static, ()> {
        let (sender, left) = oneshot::channel();
        self.orders.send(Order::Leave(sender)).expect("the thread lives as long as the member");
        Box::pin(async { left.await.unwrap_or_default() })
    }
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use std::time::Instant;

    use super::*;

    /// Threads that outlive a member spin, and starve the cluster.
    #[test]
    fn a_member_that_crashes_leaves_no_thread() {
        let librdkafka_runs = || {
            let threads = std::fs::read_dir("/proc/self/task").unwrap().flatten();
            threads
                .flat_map(|it| std::fs::read_to_string(it.path().join("comm")))
                .any(|name| name.starts_with("rdk:"))
        };
        let config = ClientConfig::new().set("group.id", "g").clone();
        let member = create((config, Access::default()), &Topics::new(["t"], 1)).unwrap();
        assert!(librdkafka_runs());
        drop(member);
        let deadline = Instant::now() + Duration::from_secs(60);
        while librdkafka_runs() {
            assert!(Instant::now() < deadline, "its threads never ended");
            std::thread::sleep(Duration::from_millis(10));
        }
    }
}
