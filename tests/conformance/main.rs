//! Holds the bundled broker to Apache Kafka's answers, and to what Kafka's tools and other clients expect.

mod held;
mod lab;
mod metadata_log;
mod probe;
mod programs;
mod script;
mod tier_clients;
mod tier_kafka;
mod tier_kafka_tools;
mod transcript;

const HIGHWATER: &str = env!("CARGO_BIN_EXE_highwater");
const KAFKA_VERSION: &str = "4.1.2";

/// A cluster supervises its nodes by running this binary again, and the test harness owns `main`.
#[ctor::ctor]
fn before_main() {
    highwater_sandbox::run_helper_if_asked();
}
