//! A topic's effective settings: its own, over the brokers', over the platform's defaults.

use anyhow::{Result, bail, ensure};

use crate::declared::{Declared, Topic};
use crate::entry::{Entry, Layer};
use crate::value::{INT_MAX, NEVER};
use crate::{Configuration, Elr, Options, Setting, Settings};

pub const REPLICAS: &str = "replication.factor";
pub const MIN_ISR: &str = "min.insync.replicas";
const UNCLEAN: &str = "unclean.leader.election.enable";
const SCHEDULER: &str = "log.flush.scheduler.interval.ms";
const MAX_LISTED: usize = 20;

/// Each setting that decides what survives, with the broker's name for its default.
pub const TOPIC_NAMES: &[(&str, &str)] = &[
    (REPLICAS, "default.replication.factor"),
    (MIN_ISR, MIN_ISR),
    (UNCLEAN, UNCLEAN),
    ("flush.messages", "log.flush.interval.messages"),
    ("flush.ms", "log.flush.interval.ms"),
    (SCHEDULER, SCHEDULER),
];

/// None stands for never.
#[derive(Clone, Debug, PartialEq)]
pub struct Durability {
    pub replication_factor: u32,
    pub min_insync_replicas: u32,
    pub unclean_election: bool,
    pub flush_messages: Option<u64>,
    pub flush_ms: Option<u64>,
    pub flush_scheduler_ms: Option<u64>,
}

/// One for each distinct set of values among the chosen topics.
pub fn configurations(
    declared: &Declared,
    options: &Options,
    elr: &Elr,
    warnings: &mut Vec<String>,
) -> Result<Vec<Configuration>> {
    let unnamed = declared.topics.iter().find(|topic| topic.name.is_empty());
    let named = || declared.topics.iter().filter(|topic| !topic.name.is_empty());
    let of_users = || named().filter(|topic| !topic.name.starts_with("__"));
    let plain = Topic { name: options.topic.clone().unwrap_or_default(), settings: Layer::new() };
    let mut chosen: Vec<_> = match &options.topic {
        Some(name) => named().filter(|topic| topic.name.split(" (").next() == Some(name)).collect(),
        None => of_users().collect(),
    };
    if chosen.is_empty() {
        if let (Some(name), Some(_)) = (&options.topic, of_users().next()) {
            let names = Vec::from_iter(of_users().take(MAX_LISTED).map(|topic| &*topic.name)).join(", ");
            bail!("no file describes the topic {name}; they describe {names}");
        }
        if let (Some(name), None) = (&options.topic, unnamed) {
            warnings.push(format!("no file describes the topic {name}, so it takes the brokers' defaults"));
        }
        chosen.push(&plain);
    }
    let mut configurations = Vec::<Configuration>::new();
    for topic in chosen {
        let mut own = unnamed.map(|topic| topic.settings.clone()).unwrap_or_default();
        own.extend(topic.settings.clone());
        own.extend(declared.every_topic.clone());
        let mut resolver = Resolver { declared, elr, own: &own, settings: Settings::new(), warnings };
        let durability = resolver.durability()?;
        let settings = resolver.settings;
        let name = Some(topic.name.clone()).filter(|name| !name.is_empty());
        match configurations.iter_mut().find(|known| known.durability == durability) {
            Some(known) => known.topics.extend(name),
            None => configurations.push(Configuration { topics: Vec::from_iter(name), settings, durability }),
        }
    }
    Ok(configurations)
}

pub fn default_min_isr(declared: &Declared, elr: &Elr) -> u32 {
    let (own, warnings) = (&Layer::new(), &mut Vec::new());
    let mut resolver = Resolver { declared, elr, own, settings: Settings::new(), warnings };
    // A default that no chosen topic uses may be unreadable.
    resolver.read(MIN_ISR, 1, Weakest::Lowest, |entry| entry.number(1..=INT_MAX)).unwrap_or(1) as u32
}

/// Which value is the least durable. That one is verified if brokers disagree.
#[derive(Clone, Copy, PartialEq)]
enum Weakest {
    Lowest,
    Highest,
}

struct Resolver<'a> {
    declared: &'a Declared,
    elr: &'a Elr,
    own: &'a Layer,
    settings: Settings,
    warnings: &'a mut Vec<String>,
}

impl Resolver<'_> {
    fn durability(&mut self) -> Result<Durability> {
        use Weakest::*;
        let replication_factor =
            self.read(REPLICAS, 1, Lowest, |entry| entry.number(1..=i16::MAX as u64))? as u32;
        let min_insync_replicas = self.read(MIN_ISR, 1, Lowest, |entry| entry.number(1..=INT_MAX))? as u32;
        let unclean_election = self.read(UNCLEAN, false, Highest, Entry::flag)?;
        let flush_messages = self.read("flush.messages", NEVER, Highest, |entry| entry.number(1..=NEVER))?;
        let scheduler = self.read(SCHEDULER, NEVER, Highest, |entry| entry.number(1..=NEVER))?;
        let flush_ms = self.read("flush.ms", scheduler, Highest, |entry| entry.number(0..=NEVER))?;
        if let Some(setting) =
            self.settings.get_mut("flush.ms").filter(|setting| setting.is_default() && scheduler != NEVER)
        {
            setting.note.get_or_insert(format!("it follows {SCHEDULER}"));
        }
        self.compare_min_isr_of_brokers_and_controllers(min_insync_replicas)?;
        if let Some((brokers, place)) = &self.declared.broker_count
            && replication_factor > *brokers
        {
            let source = &self.settings[REPLICAS].source;
            self.warnings.push(format!(
                "{source}: Kafka refuses a {REPLICAS} of {replication_factor} where the number of brokers is \
                 {brokers} ({place})"
            ));
        }
        self.warn_of_controllers_without_the_default(replication_factor);
        let unless_never = |value| Some(value).filter(|value| *value != NEVER);
        Ok(Durability {
            replication_factor,
            min_insync_replicas,
            unclean_election,
            flush_messages: unless_never(flush_messages),
            flush_ms: unless_never(flush_ms),
            flush_scheduler_ms: unless_never(scheduler),
        })
    }

    fn compare_min_isr_of_brokers_and_controllers(&mut self, in_force: u32) -> Result<()> {
        let Declared { nodes, cluster_wide, .. } = self.declared;
        if self.own.contains_key(MIN_ISR) || cluster_wide.contains_key(MIN_ISR) {
            return Ok(());
        }
        let value = |entry: &Option<&Entry>| entry.map_or(Some(1), |entry| entry.value.parse::<u32>().ok());
        let has_controllers = nodes.iter().any(|node| node.may_be_controller());
        if self.elr.is_on {
            let mut on_brokers = self.declared.on_brokers(MIN_ISR).into_iter();
            let Some(higher) = on_brokers.find(|entry| value(entry) > Some(in_force)).flatten() else {
                return Ok(());
            };
            let fact = format!(
                "{}: with eligible leader replicas, the brokers' {MIN_ISR} is overridden by the controllers'",
                higher.place
            );
            ensure!(
                has_controllers,
                "{fact}, and no file describes them. Give the controllers' files, or the cluster-wide value with --set {MIN_ISR}=N"
            );
            self.warnings.push(format!(
                "{fact} {in_force}; set it in the controllers' files too, and for the running cluster with kafka-configs"
            ));
        } else if self.elr.is_possible
            && (self.elr.is_usual || nodes.iter().any(|node| !node.has_role("broker")))
            && self
                .declared
                .on_controllers(MIN_ISR)
                .iter()
                .any(|entry| value(entry).is_some_and(|it| it < in_force))
        {
            self.warnings.push(format!(
                "no file gives the controllers the brokers' {MIN_ISR}. With eligible leader replicas (the default in a \
                 cluster formatted on 4.1 or later), the controllers' value applies; use --elr on to verify that"
            ));
        }
        Ok(())
    }

    fn warn_of_controllers_without_the_default(&mut self, replicas: u32) {
        let key = "default.replication.factor";
        let mut separate = self.declared.nodes.iter().filter(|node| !node.has_role("broker"));
        let is_from_brokers = !self.own.contains_key(REPLICAS) && !self.declared.shared.contains_key(key);
        let source = &self.settings[REPLICAS];
        if is_from_brokers
            && replicas > 1
            && !source.is_default()
            && separate.any(|node| !node.settings.contains_key(key))
        {
            self.warnings.push(format!(
                "{}: the controllers lack {key}, so a topic that an admin client creates without a replication \
                 factor gets 1",
                source.source
            ));
        }
    }

    fn read<T: Copy + Ord + ToString>(
        &mut self,
        name: &str,
        default: T,
        weakest: Weakest,
        parse: impl Fn(&Entry) -> Result<T>,
    ) -> Result<T> {
        let broker_name =
            TOPIC_NAMES.iter().find(|(topic, _)| *topic == name).map_or(name, |(_, broker)| broker);
        // -1 replicas asks for the brokers' default.
        let own =
            self.own.get(name).filter(|entry| name != SCHEDULER && (name, &*entry.value) != (REPLICAS, "-1"));
        let mut candidates = match own {
            Some(own) => vec![Some(own)],
            None if name == MIN_ISR && self.elr.is_on => self.declared.on_controllers(MIN_ISR),
            None => self.declared.on_brokers(broker_name),
        };
        if own.is_none()
            && [UNCLEAN, REPLICAS].contains(&name)
            && !self.declared.cluster_wide.contains_key(broker_name)
        {
            // In KRaft the controller acts on these too.
            let controllers = self.declared.nodes.iter().filter(|node| node.has_role("controller"));
            let shared = self.declared.shared.get(broker_name).map(|entry| &entry.place);
            let written = controllers.filter_map(|node| node.settings.get(broker_name));
            candidates.extend(written.filter(|entry| Some(&entry.place) > shared).map(Some));
        }
        let parsed = candidates.into_iter().map(|entry| Ok((entry.map_or(Ok(default), &parse)?, entry)));
        let mut values = parsed.collect::<Result<Vec<_>>>()?;
        values.sort_by(
            |(one, _), (other, _)| if weakest == Weakest::Lowest { one.cmp(other) } else { other.cmp(one) },
        );
        let setting = Setting::new(values[0].0.to_string(), values[0].1);
        if let Some((other, entry)) = values.iter().find(|(value, _)| *value != values[0].0) {
            let other = Setting::new(other.to_string(), *entry);
            self.warnings.push(format!(
                "the nodes disagree on {broker_name}: {} ({}) and {} ({}); the first is less durable, so it is verified",
                setting.value, setting.source, other.value, other.source
            ));
        }
        self.settings.insert(name.to_owned(), setting);
        Ok(values[0].0)
    }
}
