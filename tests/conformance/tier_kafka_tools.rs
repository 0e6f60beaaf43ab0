//! Kafka's own command-line tools against the bundled cluster. Needs Java, and Maven on first use.

use highwater_cluster::Distribution;

use crate::KAFKA_VERSION;
use crate::held::Held;
use crate::programs::{numbered_lines, output_of};

const TOPICS: &str = "org.apache.kafka.tools.TopicCommand";
const CONFIGS: &str = "kafka.admin.ConfigCommand";
const PRODUCER: &str = "org.apache.kafka.tools.ConsoleProducer";
const CONSUMER: &str = "org.apache.kafka.tools.consumer.ConsoleConsumer";

const GROUPS: &str = "org.apache.kafka.tools.consumer.group.ConsumerGroupCommand";

struct Tools {
    cluster: Held,
    kafka: Distribution,
}

impl Tools {
    fn start() -> Self {
        let kafka = Distribution::release(KAFKA_VERSION, &mut |step| eprintln!("{step}")).unwrap();
        Self { cluster: Held::start(""), kafka }
    }

    #[track_caller]
    fn run(&self, class: &str, arguments: &str, input: &str) -> String {
        let mut tool = self.kafka.tool(class);
        output_of(tool.args(["--bootstrap-server", &self.cluster.servers]).args(arguments.split(' ')), input)
    }

    #[track_caller]
    fn expect(&self, class: &str, arguments: &str, expected: &[&str]) {
        let output = self.run(class, arguments, "");
        for text in expected {
            assert!(output.contains(text), "{arguments} printed no {text:?}:\n{output}");
        }
    }
}

#[test]
#[ignore = "tier: kafka"]
fn the_console_consumer_reads_what_the_console_producer_wrote() {
    let tools = Tools::start();
    tools.expect(TOPICS, "--create --topic console --partitions 1", &["Created topic console."]);
    let lines = numbered_lines("console", 1000);
    tools.run(PRODUCER, "--topic console", &lines);
    let read = tools.run(CONSUMER, "--topic console --partition 0 --offset earliest --max-messages 1000", "");
    assert_eq!(read, lines);
}

#[test]
#[ignore = "tier: kafka"]
fn the_groups_tool_shows_resets_and_deletes_the_console_consumers_group() {
    let tools = Tools::start();
    tools.run(TOPICS, "--create --topic console --partitions 1", "");
    let lines = numbered_lines("console", 100);
    tools.run(PRODUCER, "--topic console", &lines);
    let read = |count| {
        tools.run(
            CONSUMER,
            &format!("--topic console --group readers --from-beginning --max-messages {count}"),
            "",
        )
    };
    assert_eq!(read(100), lines);
    assert_eq!(tools.run(GROUPS, "--list", "").trim(), "readers");
    let described = tools.run(GROUPS, "--describe --group readers", "");
    let words = Vec::from_iter(described.split_whitespace()).join(" ");
    assert!(words.contains("readers console 0 100 100 0"), "{described}");
    tools.run(GROUPS, "--reset-offsets --group readers --topic console --to-offset 99 --execute", "");
    assert_eq!(read(1), "console record 99\n");
    tools.expect(GROUPS, "--delete --group readers", &["successful"]);
    assert_eq!(tools.run(GROUPS, "--list", "").trim(), "");
}

#[test]
#[ignore = "tier: kafka"]
fn the_topic_tool_creates_lists_describes_grows_and_deletes() {
    let tools = Tools::start();
    let create = "--create --topic orders --replica-assignment 2:3:1 --config flush.messages=1";
    tools.expect(TOPICS, create, &["Created topic orders."]);
    assert_eq!(tools.run(TOPICS, "--list", "").trim(), "orders");
    tools.run(TOPICS, "--alter --topic orders --partitions 4", "");
    let described = [
        "PartitionCount: 4\tReplicationFactor: 3",
        "flush.messages=1",
        "Partition: 0\tLeader: 2\tReplicas: 2,3,1\tIsr: 2,3,1\tElr: \tLastKnownElr: ",
        "Partition: 3\t",
    ];
    tools.expect(TOPICS, "--describe --topic orders", &described);
    tools.run(TOPICS, "--delete --topic orders", "");
    assert_eq!(tools.run(TOPICS, "--list", "").trim(), "");
}

#[test]
#[ignore = "tier: kafka"]
fn the_config_tool_describes_and_alters() {
    let tools = Tools::start();
    tools.run(TOPICS, "--create --topic orders --config flush.ms=500", "");
    let alter = "--alter --topic orders --add-config min.insync.replicas=3 --delete-config flush.ms";
    tools.expect(CONFIGS, alter, &["Completed updating config for topic orders."]);
    let described = tools.run(CONFIGS, "--describe --topic orders", "");
    assert!(described.contains("min.insync.replicas=3 sensitive=false"), "{described}");
    assert!(!described.contains("flush.ms"), "{described}");
    tools.expect(CONFIGS, "--describe --broker 1 --all", &["broker.session.timeout.ms=9000 sensitive=false"]);
}
