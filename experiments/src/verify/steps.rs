//! How to make those changes whose place or order matters.

use highwater_report::verify::{ConfigurationResult, Step, topic_list};
use highwater_settings::{LiveTopic, Reading, Setting};

use super::changes::{Candidate, Change};
use super::{Setup, gates};

const MIN_ISR: &str = "min.insync.replicas";

/// The user's cluster, as far as advice depends on it.
pub struct Site {
    pub can_have_elr: bool,
    servers: String,
    /// What a topic that sets no minimum gets today. None if that is not certain.
    default_min_isr: Option<u32>,
    /// The topics of each configuration that cannot bear acks=all as it is. All share the producer.
    harmed_by_acks_all: Vec<Vec<String>>,
}

impl Site {
    pub fn new(reading: &Reading, live: Option<&LiveTopic>, target_has_elr: bool) -> Self {
        let default_min_isr = match live {
            Some(live) => live.default_min_isr(),
            // Files that leave the brokers out give 1 too, and setting that would lower the real value.
            None => Some(reading.default_min_isr).filter(|value| *value > 1),
        };
        let servers = live.and_then(|live| live.source.strip_prefix("external:")).unwrap_or("HOST:PORT");
        let harmed =
            reading.configurations.iter().filter(|it| gates::is_harmed_by_acks_all(&Setup::new(reading, it)));
        Self {
            harmed_by_acks_all: harmed.map(|configuration| configuration.topics.clone()).collect(),
            can_have_elr: reading.elr.is_possible && target_has_elr,
            servers: servers.to_owned(),
            default_min_isr,
        }
    }

    fn set_min_isr(&self, entity: &str, value: &str) -> String {
        let servers = &self.servers;
        format!(
            "kafka-configs.sh --bootstrap-server {servers} --alter {entity} --add-config {MIN_ISR}={value}"
        )
    }
}

/// In the order in which they are safe.
pub fn steps(candidate: &Candidate, verified: &ConfigurationResult, site: &Site) -> Vec<Step> {
    let has = |change| candidate.changes.contains(&change);
    let mut steps = Vec::new();
    if has(Change::Replicas) {
        let mut first = String::new();
        first.extend(candidate.adds_brokers.then_some("add brokers until there are three, then "));
        first.extend(candidate.adds_voters.then_some("make three nodes the controllers' voters, then "));
        steps.push(step(
            format!(
                "Before any other change, {first}give each partition three replicas with \
                 kafka-reassign-partitions.sh, and wait until they are in sync."
            ),
            None,
        ));
    }
    if has(Change::MinIsr) {
        steps.push(min_isr(verified, candidate.setup.elr == Some(true), site));
    }
    if has(Change::AcksAll) {
        let others = site.harmed_by_acks_all.iter().filter(|topics| **topics != verified.topics);
        let others = Vec::from_iter(others.flatten().cloned());
        if !others.is_empty() {
            let text = format!(
                "Give {} three replicas and {MIN_ISR}=2. Otherwise acks=all stops their writes, always or at each restart.",
                topic_list(&others)
            );
            steps.push(step(text, None));
        }
        steps.extend((!steps.is_empty()).then(|| step("Only then set acks=all in the producer.", None)));
        if verified.settings["acks"].value == "0" {
            steps.push(step("Set enable.idempotence=true with acks=all, since a retry can otherwise write a record twice.", None));
        }
    }
    if has(Change::Elr) {
        steps.extend(turn_elr_on(site));
    }
    steps
}

fn step(text: impl Into<String>, command: Option<String>) -> Step {
    Step { text: text.into(), command }
}

fn min_isr(verified: &ConfigurationResult, has_elr: bool, site: &Site) -> Step {
    // The command is made to be pasted, so it takes no name that a shell would act on.
    let is_plain = |name: &str| name.chars().all(|it| it.is_ascii_alphanumeric() || "._-".contains(it));
    let topic = match &verified.topics[..] {
        [name] if is_plain(name) => name,
        _ => "TOPIC",
    };
    let elsewhere = if has_elr {
        " With eligible leader replicas the brokers' files have no effect on it: a topic that sets none gets the \
         cluster-wide value (--entity-type brokers --entity-default), which starts as the controllers'."
    } else {
        ""
    };
    let command = site.set_min_isr(&format!("--entity-type topics --entity-name {topic}"), "2");
    let Setting { value, source, .. } = &verified.settings[MIN_ISR];
    let text = format!(
        "Change {MIN_ISR} from {value} ({source}) to 2 on the topic. If a tool manages the topic, do so in its file, or \
         the tool may undo it.{elsewhere}"
    );
    step(text, Some(command))
}

/// Where no cluster-wide minimum is set, raising the feature makes one from the active controller's file.
fn turn_elr_on(site: &Site) -> [Step; 3] {
    let servers = &site.servers;
    let (value, where_from) = match site.default_min_isr {
        Some(value) => (value.to_string(), ""),
        None => (
            "N".to_owned(),
            " N is the value that kafka-configs.sh --describe --all --entity-type brokers shows; it is 1 unless the \
             brokers set it.",
        ),
    };
    [
        step(
            format!(
                "Set the {MIN_ISR} that topics get today for the whole cluster, or the controllers' value would \
                 replace the brokers'.{where_from}"
            ),
            Some(site.set_min_isr("--entity-type brokers --entity-default", &value)),
        ),
        step(
            format!(
                "Put {MIN_ISR}={value} in every controller's file that you keep, so that the files and the cluster agree."
            ),
            None,
        ),
        step(
            "Only then raise the feature, and from then on verify the files with --elr on.",
            Some(format!(
                "kafka-features.sh --bootstrap-server {servers} upgrade --feature eligible.leader.replicas.version=1"
            )),
        ),
    ]
}
