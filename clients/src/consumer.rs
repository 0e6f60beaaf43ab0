use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures::channel::mpsc::{UnboundedSender, unbounded};
use highwater_interfaces::{Consumed, Consumer, ConsumerReport};
use rdkafka::config::RDKafkaLogLevel;
use rdkafka::consumer::{BaseConsumer, Consumer as _, ConsumerContext};
use rdkafka::error::{KafkaError, KafkaResult, RDKafkaErrorCode};
use rdkafka::message::BorrowedMessage;
use rdkafka::{ClientConfig, ClientContext, Message, Offset, TopicPartitionList};

use crate::message;

/// How soon the polling thread notices that the consumer was closed.
const POLL_TIMEOUT: Duration = Duration::from_millis(250);

pub fn create(config: &ClientConfig, topic: &str, partitions: u32) -> KafkaResult<Consumer> {
    let (sender, reports) = unbounded();
    let client: BaseConsumer<Reporter> = config.create_with_context(Reporter(sender))?;
    let mut assignment = TopicPartitionList::new();
    for partition in 0..partitions {
        assignment.add_partition_offset(topic, partition as i32, Offset::Beginning)?;
    }
    client.assign(&assignment)?;
    let handle = Arc::new(());
    let open = Arc::downgrade(&handle);
    std::thread::spawn(move || {
        while open.strong_count() > 0 {
            // Errors have already reached the context, with their reasons.
            if let Some(Ok(message)) = client.poll(POLL_TIMEOUT) {
                client.context().report(ConsumerReport::Record(consumed(&message)));
            }
        }
    });
    Ok(Consumer { reports, handle: Box::new(handle) })
}

fn consumed(message: &BorrowedMessage) -> Consumed {
    Consumed {
        partition: message.partition(),
        offset: message.offset(),
        broker: message::broker(message),
        epoch: message::leader_epoch(message),
        payload: Bytes::copy_from_slice(message.payload().unwrap_or_default()),
    }
}

struct Reporter(UnboundedSender<ConsumerReport>);

impl Reporter {
    fn report(&self, report: ConsumerReport) {
        // The run has stopped listening.
        let _ = self.0.unbounded_send(report);
    }
}

impl ClientContext for Reporter {
    fn error(&self, error: KafkaError, reason: &str) {
        let problem = reason.to_owned();
        self.report(match error.rdkafka_error_code() {
            Some(RDKafkaErrorCode::BadMessage | RDKafkaErrorCode::BadCompression) => {
                ConsumerReport::Corrupt { partition: None, problem }
            }
            _ => ConsumerReport::Error(problem),
        });
    }

    /// A reset of the consumer's position is only logged, and it is what explains a rewind.
    fn log(&self, _: RDKafkaLogLevel, facility: &str, message: &str) {
        if facility == "OFFSET" {
            self.report(ConsumerReport::Error(message.to_owned()));
        }
    }
}

impl ConsumerContext for Reporter {}
