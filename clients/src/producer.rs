use futures::channel::mpsc::{UnboundedReceiver, UnboundedSender, unbounded};
use highwater_history::{Partition, Value};
use highwater_interfaces::{Delivery, Producer, ProducerReport};
use rdkafka::config::RDKafkaLogLevel;
use rdkafka::error::{KafkaError, KafkaResult};
use rdkafka::producer::{BaseRecord, DeliveryResult, ProducerContext, ThreadedProducer};
use rdkafka::{ClientConfig, ClientContext, Message};

use crate::message;

pub fn create(
    config: &ClientConfig,
    topic: &str,
) -> KafkaResult<(Box<dyn Producer>, UnboundedReceiver<ProducerReport>)> {
    let (sender, reports) = unbounded();
    let client = Some(config.create_with_context(Reporter(sender))?);
    Ok((Box::new(RdKafkaProducer { client, topic: topic.to_owned() }), reports))
}

struct RdKafkaProducer {
    /// Taken only when dropped.
    client: Option<ThreadedProducer<Reporter>>,
    topic: String,
}

impl Producer for RdKafkaProducer {
    fn send(&self, partition: Partition, value: Value, payload: &[u8]) -> Result<(), String> {
        let record = BaseRecord::<(), _, _>::with_opaque_to(&self.topic, Box::new(value));
        let client = self.client.as_ref().expect("the client lives as long as the producer");
        client.send(record.partition(partition).payload(payload)).map_err(|(error, _)| short_name(&error))
    }
}

impl Drop for RdKafkaProducer {
    /// Closing can take most of a second, which the run's one thread cannot spare.
    fn drop(&mut self) {
        let client = self.client.take();
        std::thread::spawn(move || drop(client));
    }
}

struct Reporter(UnboundedSender<ProducerReport>);

impl Reporter {
    fn report(&self, report: ProducerReport) {
        // The run has stopped listening, and takes what is unreported as unknown.
        let _ = self.0.unbounded_send(report);
    }
}

impl ClientContext for Reporter {
    fn error(&self, _: KafkaError, reason: &str) {
        self.report(ProducerReport::Error(reason.to_owned()));
    }

    /// Requests that time out and connections that fail are logged rather than raised, and both cause resends.
    fn log(&self, _: RDKafkaLogLevel, facility: &str, message: &str) {
        if matches!(facility, "REQTMOUT" | "FAIL") {
            self.report(ProducerReport::Error(message.to_owned()));
        }
    }
}

impl ProducerContext for Reporter {
    type DeliveryOpaque = Box<Value>;

    fn delivery(&self, result: &DeliveryResult<'_>, value: Box<Value>) {
        self.report(ProducerReport::Delivery(match result {
            Ok(message) => Delivery {
                value: *value,
                offset: Some(message.offset()).filter(|offset| *offset >= 0),
                broker: message::broker(message),
                error: None,
            },
            Err((error, _)) => {
                Delivery { value: *value, offset: None, broker: None, error: Some(short_name(error)) }
            }
        }));
    }
}

fn short_name(error: &KafkaError) -> String {
    error.rdkafka_error_code().map_or_else(|| error.to_string(), |code| format!("{code:?}"))
}
