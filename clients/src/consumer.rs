use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use anyhow::Result;
use bytes::Bytes;
use futures::channel::mpsc::{UnboundedSender, unbounded};
use highwater_history::librdkafka::offset_reset_in;
use highwater_interfaces::{Consumed, Consumer, ConsumerReport, Membership, Topics};
use rdkafka::config::RDKafkaLogLevel;
use rdkafka::consumer::{BaseConsumer, Consumer as _, ConsumerContext, Rebalance};
use rdkafka::error::{KafkaError, RDKafkaErrorCode};
use rdkafka::message::{BorrowedMessage, Headers};
use rdkafka::{ClientConfig, ClientContext, Message, Offset, TopicPartitionList};

use crate::external::{Access, Fetching};
use crate::rebootstrap::Rebootstrap;
use crate::{message, partition_list, without_value};

/// How soon the polling thread notices that the consumer was closed.
const POLL_TIMEOUT: Duration = Duration::from_millis(250);

pub fn create((mut config, access): (ClientConfig, Access), topics: &Topics) -> Result<Consumer> {
    let (sender, reports) = unbounded();
    let starts = access.external().map(|external| external.starts.clone());
    if starts.is_some() {
        config.remove("group.id");
    }
    let client = open(&config, Reporter::new(topics, sender, access))?;
    if starts.is_none() {
        client.assign(&partition_list(
            topics,
            topics.partitions().map(|partition| (partition, Offset::Beginning)),
        )?)?;
    }
    let handle = Arc::new(());
    let open = Arc::downgrade(&handle);
    std::thread::spawn(move || {
        let reporter = client.context();
        let fetching = starts.map(|starts| Fetching::start(client.client(), &reporter.topics, &starts));
        if let Some(Err(error)) = &fetching {
            reporter.report(ConsumerReport::Error(error.to_string()));
        }
        let mut rebootstrap = Rebootstrap::default();
        while open.strong_count() > 0 {
            if !poll(&client, POLL_TIMEOUT) {
                rebootstrap.check(client.client());
            }
        }
    });
    Ok(Consumer { reports, handle: Box::new(handle) })
}

pub fn open(config: &ClientConfig, reporter: Reporter) -> Result<BaseConsumer<Reporter>> {
    let client: BaseConsumer<_> = config.create_with_context(reporter).map_err(without_value)?;
    Access::attach(client.client())?;
    Ok(client)
}

/// Reports what comes. True if that was a record.
pub fn poll(client: &BaseConsumer<Reporter>, wait: Duration) -> bool {
    // Errors have already reached the context, with their reasons.
    let Some(Ok(message)) = client.poll(wait) else { return false };
    let reporter = client.context();
    reporter.report(ConsumerReport::Record(consumed(&reporter.topics, &message)));
    true
}

fn consumed(topics: &Topics, message: &BorrowedMessage) -> Consumed {
    let payload = message.payload().or_else(|| message.headers()?.iter().last()?.value);
    Consumed {
        partition: topics.number(message.topic(), message.partition()).unwrap_or(message.partition()),
        offset: message.offset(),
        broker: message::broker(message),
        epoch: message::leader_epoch(message),
        payload: Bytes::copy_from_slice(payload.unwrap_or_default()),
    }
}

pub struct Reporter {
    pub topics: Topics,
    reports: UnboundedSender<ConsumerReport>,
    membership: Mutex<Option<Membership>>,
    access: Access,
}

impl AsRef<Access> for Reporter {
    fn as_ref(&self) -> &Access {
        &self.access
    }
}

impl Reporter {
    pub fn new(topics: &Topics, reports: UnboundedSender<ConsumerReport>, access: Access) -> Self {
        Self { topics: topics.clone(), reports, membership: Mutex::default(), access }
    }

    pub fn membership(&self) -> Option<Membership> {
        self.membership.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }

    fn report(&self, report: ConsumerReport) {
        // The run has stopped listening.
        let _ = self.reports.unbounded_send(report);
    }
}

impl ClientContext for Reporter {
    fn stats_raw(&self, _: &[u8]) {
        self.access
            .renew_token()
            .unwrap_or_else(|error| self.report(ConsumerReport::Error(error.to_string())));
    }

    fn error(&self, error: KafkaError, reason: &str) {
        let problem = self.access.scrub(reason);
        self.report(match error.rdkafka_error_code() {
            Some(RDKafkaErrorCode::BadMessage | RDKafkaErrorCode::BadCompression) => {
                ConsumerReport::Corrupt { partition: None, problem }
            }
            _ => ConsumerReport::Error(problem),
        });
    }

    /// Resets of the consumer's position and requests that time out are only logged. They explain a rewind, and a
    /// commit that arrives twice.
    fn log(&self, _: RDKafkaLogLevel, facility: &str, message: &str) {
        if let Some((topic, index)) = offset_reset_in(message) {
            self.report(ConsumerReport::Reset { topic: topic.to_owned(), index });
        } else if matches!(facility, "OFFSET" | "REQTMOUT" | "SESSTMOUT") {
            self.report(ConsumerReport::Error(self.access.scrub(message)));
        }
    }
}

impl ConsumerContext for Reporter {
    fn post_rebalance(&self, client: &BaseConsumer<Self>, rebalance: &Rebalance) {
        let numbers = |list: &TopicPartitionList| {
            list.elements().iter().filter_map(|it| self.topics.number(it.topic(), it.partition())).collect()
        };
        // After its session has expired, a consumer has no generation, and the group would treat it as a non-member.
        let metadata = client.group_metadata().filter(|_| !client.assignment_lost());
        *self.membership.lock().unwrap_or_else(PoisonError::into_inner) =
            metadata.map(|it| Membership(Arc::new(it)));
        self.report(match rebalance {
            Rebalance::Assign(list) => ConsumerReport::Assigned(numbers(list)),
            Rebalance::Revoke(list) => ConsumerReport::Revoked(numbers(list)),
            Rebalance::Error(error) => ConsumerReport::Error(error.to_string()),
        });
    }
}

#[cfg(test)]
mod tests {
    use std::time::Instant;

    use rdkafka::mocking::MockCluster;

    use super::*;

    /// librdkafka tells of it only in its log, so this fails if an upgrade rewords that line.
    #[test]
    fn a_refused_offset_is_reported_as_a_reset() {
        let cluster = MockCluster::new(1).unwrap();
        cluster.create_topic("orders", 2, 1).unwrap();
        let clients = crate::RdKafkaClients::of_own_cluster(cluster.bootstrap_servers());
        let settings = [("group.id", "g"), ("auto.offset.reset", "earliest")]
            .map(|(key, value)| (key.into(), value.into()));
        let ((config, access), topics, (sender, mut reports)) =
            (clients.config(&settings.into()), Topics::new(["orders"], 2), unbounded());
        let client = open(&config, Reporter::new(&topics, sender, access)).unwrap();
        client.assign(&partition_list(&topics, [(1, Offset::Offset(100))]).unwrap()).unwrap();
        let (reset, deadline) = (
            ConsumerReport::Reset { topic: "orders".to_owned(), index: 1 },
            Instant::now() + Duration::from_secs(60),
        );
        while reports.try_recv().ok().as_ref() != Some(&reset) {
            assert!(Instant::now() < deadline, "no reset was reported");
            poll(&client, POLL_TIMEOUT);
        }
    }
}
