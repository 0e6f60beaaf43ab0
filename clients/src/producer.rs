use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use futures::channel::mpsc::{UnboundedReceiver, UnboundedSender, unbounded};
use futures::channel::oneshot;
use futures::future::LocalBoxFuture;
use highwater_history::Value;
use highwater_interfaces::{Delivery, Outgoing, Producer, ProducerReport, TOMBSTONE_HEADER, Topics, TxnCall};
use highwater_secrets::scrub;
use rdkafka::config::RDKafkaLogLevel;
use rdkafka::error::{KafkaError, RDKafkaErrorCode};
use rdkafka::message::{Header, OwnedHeaders};
use rdkafka::producer::{BaseProducer, BaseRecord, DeliveryResult, Producer as _, ProducerContext};
use rdkafka::{ClientConfig, ClientContext, Message};

use crate::external::Access;
use crate::rebootstrap::Rebootstrap;
use crate::{message, offset_list, without_value};

/// How soon the polling thread notices that the producer was closed.
const POLL_TIMEOUT: Duration = Duration::from_millis(100);

pub fn create(
    (config, access): (ClientConfig, Access),
    topics: &Topics,
) -> Result<(Box<dyn Producer>, UnboundedReceiver<ProducerReport>)> {
    let (sender, reports) = unbounded();
    let client: Arc<BaseProducer<_>> =
        Arc::new(config.create_with_context(Reporter { reports: sender, access }).map_err(without_value)?);
    Access::attach(client.client())?;
    let polled = client.clone();
    // This thread is also the one to close it, which can take most of a second.
    std::thread::spawn(move || {
        let mut rebootstrap = Rebootstrap::default();
        while Arc::strong_count(&polled) > 1 {
            polled.poll(POLL_TIMEOUT);
            rebootstrap.check(polled.client());
        }
    });
    Ok((Box::new(RdKafkaProducer { client, topics: topics.clone() }), reports))
}

struct RdKafkaProducer {
    client: Arc<BaseProducer<Reporter>>,
    topics: Topics,
}

impl Producer for RdKafkaProducer {
    fn send(&self, Outgoing { partition, value, key, payload, tombstone }: Outgoing) -> Result<(), String> {
        let (topic, index) = self.topics.locate(partition);
        let mut record = BaseRecord::<[u8], [u8], _>::with_opaque_to(topic, value as usize).partition(index);
        record.key = key;
        let record = if tombstone {
            record.headers(OwnedHeaders::new().insert(Header { key: TOMBSTONE_HEADER, value: Some(payload) }))
        } else {
            record.payload(payload)
        };
        let Err((error, _)) = self.client.send(record) else { return Ok(()) };
        // The callback reports a fatal error under the code of its cause, so it can look like an ordinary error.
        if let Some((_, reason)) = self.client.client().fatal_error() {
            self.client.context().report(ProducerReport::Fatal(scrub(&reason)));
        }
        Err(short_name(&error))
    }

    /// These calls block, so each gets a thread.
    fn transact(&self, call: TxnCall, limit: Duration) -> LocalBoxFuture<'_, Result<(), String>> {
        let (client, topics, (sender, outcome)) =
            (self.client.clone(), self.topics.clone(), oneshot::channel());
        std::thread::spawn(move || {
            let done = match call {
                TxnCall::Init => client.init_transactions(limit),
                TxnCall::Begin => client.begin_transaction(),
                TxnCall::SendOffsets(membership, offsets) => {
                    let metadata =
                        membership.0.downcast_ref().expect("members and producers are of one library");
                    offset_list(&topics, offsets)
                        .and_then(|list| client.send_offsets_to_transaction(&list, metadata, limit))
                }
                TxnCall::Commit => client.commit_transaction(limit),
                TxnCall::Abort => client.abort_transaction(limit),
            };
            drop(sender.send(done.map_err(|error| scrub(&error.to_string()))));
        });
        Box::pin(async { outcome.await.expect("the thread answers before it ends") })
    }
}

struct Reporter {
    reports: UnboundedSender<ProducerReport>,
    access: Access,
}

impl AsRef<Access> for Reporter {
    fn as_ref(&self) -> &Access {
        &self.access
    }
}

impl Reporter {
    fn report(&self, report: ProducerReport) {
        // If this fails, the run has stopped listening, and treats unreported outcomes as unknown.
        let _ = self.reports.unbounded_send(report);
    }
}

impl ClientContext for Reporter {
    fn stats_raw(&self, _: &[u8]) {
        self.access
            .renew_token()
            .unwrap_or_else(|error| self.report(ProducerReport::Error(error.to_string())));
    }

    fn error(&self, error: KafkaError, reason: &str) {
        let is_fatal =
            error.rdkafka_error_code() == Some(RDKafkaErrorCode::Fatal) || reason.starts_with("Fatal error");
        self.report(if is_fatal { ProducerReport::Fatal } else { ProducerReport::Error }(
            self.access.scrub(reason),
        ));
    }

    /// Requests that time out and connections that fail are logged rather than raised, and both cause resends.
    fn log(&self, _: RDKafkaLogLevel, facility: &str, message: &str) {
        if matches!(facility, "REQTMOUT" | "FAIL") {
            self.report(ProducerReport::Error(self.access.scrub(message)));
        }
    }
}

impl ProducerContext for Reporter {
    type DeliveryOpaque = usize;

    fn delivery(&self, result: &DeliveryResult<'_>, value: usize) {
        let value = value as Value;
        self.report(ProducerReport::Delivery(match result {
            Ok(message) => Delivery {
                value,
                offset: Some(message.offset()).filter(|offset| *offset >= 0),
                broker: message::broker(message),
                error: None,
            },
            Err((error, _)) => Delivery { value, offset: None, broker: None, error: Some(short_name(error)) },
        }));
    }
}

fn short_name(error: &KafkaError) -> String {
    error.rdkafka_error_code().map_or_else(|| error.to_string(), |code| format!("{code:?}"))
}

#[cfg(test)]
mod tests {
    use std::time::Instant;

    use rdkafka::mocking::MockCluster;
    use rdkafka::types::{RDKafkaApiKey, RDKafkaRespErr};

    use super::*;

    #[test]
    fn a_producer_that_can_send_no_more_says_so() {
        let cluster = MockCluster::new(1).unwrap();
        cluster.create_topic("orders", 1, 1).unwrap();
        cluster.request_errors(
            RDKafkaApiKey::Produce,
            &[RDKafkaRespErr::RD_KAFKA_RESP_ERR_OUT_OF_ORDER_SEQUENCE_NUMBER],
        );
        let clients = crate::RdKafkaClients::of_own_cluster(cluster.bootstrap_servers());
        let config = clients.config(&[("enable.idempotence".into(), "true".into())].into());
        let (producer, mut reports) = create(config, &Topics::new(["orders"], 1)).unwrap();
        let deadline = Instant::now() + Duration::from_secs(60);
        while !matches!(reports.try_recv(), Ok(ProducerReport::Fatal(_))) {
            assert!(Instant::now() < deadline, "no fatal error was reported");
            _ = producer.send(Outgoing {
                partition: 0,
                value: 0,
                key: None,
                payload: b"x",
                tombstone: false,
            });
            std::thread::sleep(Duration::from_millis(10));
        }
    }
}
