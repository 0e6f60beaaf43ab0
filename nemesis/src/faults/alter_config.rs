use std::collections::BTreeMap;

use anyhow::{Context, ensure};
use highwater_admin::ConfigResource;
use highwater_history::{Coordinated, Event, TopicSettings, named_enum};
use highwater_interfaces::SHARE_SUFFIX;

use super::*;
use crate::operations::settings::{Changes, Configurable};
use crate::options::flatten_settings;

const MIN_ISR: &str = "min.insync.replicas";

/// What a random plan sets on any topic. Nothing here removes records, which are the run's evidence.
const OF_ANY_TOPIC: &[(&str, &[&str])] = &[
    ("segment.bytes", &["1048576", "2097152"]),
    ("segment.ms", &["200", "2000"]),
    ("max.message.bytes", &["16384", "2097152"]),
    ("retention.ms", &["-1"]),
];
/// And on a topic that is there to have its records removed.
const OF_CLEANED_TOPIC: &[(&str, &[&str])] =
    &[("retention.ms", &["1000", "5000"]), ("retention.bytes", &["4096", "-1"])];
const OF_COMPACTED_TOPIC: &[(&str, &[&str])] =
    &[("cleanup.policy", &["delete", "compact,delete"]), ("delete.retention.ms", &["500", "60000"])];
const OF_BROKERS: &[(&str, &[&str])] = &[
    ("log.segment.bytes", &["1048576", "2097152"]),
    ("log.roll.ms", &["200", "2000"]),
    ("message.max.bytes", &["2097152"]),
];

named_enum! {
    /// Whose settings are changed.
    #[derive(Default)]
    pub enum Resource as "resource" {
        /// That of the step's partition.
        #[default]
        Topic = "topic",
        /// The default of all brokers or, with `on`, those brokers' own.
        Brokers = "brokers",
        ShareGroup = "share-group",
    }
}

/// Changes settings while the cluster runs. Healing puts them back, unless they are to `keep`.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct AlterConfig {
    pub resource: Resource,
    pub set: BTreeMap<String, String>,
    pub keep: bool,
}

impl FaultType for AlterConfig {
    const PROFILE: Profile = Profile {
        hits: Hits::OnlyBrokers,
        default_role: Some(Role::Cluster),
        is_masked_by: |_| false,
        ..Profile::DEFAULT
    };

    fn read(&mut self, options: &mut Options) -> Result<()> {
        self.resource = options.take("resource")?.unwrap_or_default();
        self.keep = options.take("keep")?.unwrap_or_default();
        let set = options.take("set")?.filter(|set: &toml::Table| !set.is_empty());
        let set = set.context("alter-config needs the key set, as in set = { \"retention.ms\" = 60000 }")?;
        self.set = flatten_settings(set)?;
        Ok(())
    }

    fn write(&self, options: &mut Options) {
        options.put("resource", self.resource.name());
        options.put("set", self.set.clone());
        options.put_if_set("keep", self.keep);
    }

    fn check_target(&self, step: &FaultStep, target: &Target) -> Result<()> {
        ensure!(
            self.resource == Resource::Brokers || step.on == Role::Cluster,
            "the key on goes only with resource = \"brokers\""
        );
        ensure!(
            self.resource == Resource::Topic || !target.external,
            "on an external cluster, operations touch only the run's own topics"
        );
        Ok(())
    }

    fn draw(&mut self, Draw { random, partition, .. }: Draw) {
        let (is_cleaned, is_compacted) = random.cleanup_of(partition);
        let (key, value) = match random.pick(&[0, 0, 1, 2]) {
            0 => (MIN_ISR, random.pick(&["1", "2", "3"][..random.replicas().min(3) as usize])),
            side => {
                let is_of_brokers = side == 2 && !random.target().external;
                self.resource = if is_of_brokers { Resource::Brokers } else { Resource::Topic };
                let table = match random.flip_coin() {
                    _ if is_of_brokers => OF_BROKERS,
                    true if is_compacted => OF_COMPACTED_TOPIC,
                    true if is_cleaned => OF_CLEANED_TOPIC,
                    _ => OF_ANY_TOPIC,
                };
                let (key, values) = random.pick(table);
                (key, random.pick(values))
            }
        };
        self.set = [(key.to_owned(), value.to_owned())].into();
    }

    fn claims(&self, _: &FaultStep) -> Vec<String> {
        self.set.keys().map(|key| format!("settings/{key}/")).collect()
    }

    /// Changing the minimum ISR clears the ELR, so Kafka never again elects a leader for a partition that has none
    /// just then. A scenario shows that defect, and random plans do not go looking for it.
    fn can_begin(&self, world: &World, step: &FaultStep) -> bool {
        let view = world.journal.view();
        let is_spared = |node: &NodeId| !view.is_harmed(*node);
        let keep_their_leaders = world.cluster.target().controllers.iter().all(is_spared)
            && view.logs().all(|(_, state)| state.leader.is_some() && state.isr.iter().any(is_spared));
        let is_safe = !step.optional || !self.set.contains_key(MIN_ISR) || keep_their_leaders;
        is_safe && view.state(step.partition).is_some()
    }

    async fn operate(&self, operation: &Operation<'_, '_>) -> Result<()> {
        let wanted: Changes =
            self.set.iter().map(|(key, value)| (key.clone(), Some(value.clone()))).collect();
        let resources = self.resources(operation);
        let affected = self.affected_topics(operation, &resources[0]).await?;
        let announce = |side: usize| {
            for (topic, values) in &affected {
                let (topic, values) = (topic.clone(), values[side].clone());
                operation.world.journal.record(Event::SettingsOrdered { topic, values });
            }
        };
        announce(1);
        let mut changed = Vec::new();
        for what in &resources {
            let before = operation.present_values(what, &wanted).await?;
            operation.alter(what, &wanted).await?;
            if before != wanted {
                // A broker may spell a new value in its own way.
                operation.await_values((what, &before), false, |now| *now != before).await?;
                changed.push((what, before));
            }
        }
        ensure!(operation.step.optional || !changed.is_empty(), "the settings already have those values");
        if !changed.is_empty() {
            operation.took_effect();
        }
        operation.reach(Stage::Made);
        if !self.keep && !changed.is_empty() {
            operation.healed().await;
            operation
                .poll(async || Ok(self.can_begin(operation.world, operation.step).then_some(())))
                .await?;
            announce(0);
            for (what, before) in &changed {
                operation.alter(what, before).await?;
            }
        }
        for (what, before) in &changed {
            operation.await_values((what, before), true, |now| (now == before) != self.keep).await?;
        }
        Ok(())
    }
}

impl AlterConfig {
    fn resources(&self, Operation { world, step, nodes, .. }: &Operation) -> Vec<Configurable> {
        let topics = &world.journal.view().topics;
        match self.resource {
            Resource::Topic => vec![Configurable::topic(topics.locate(step.partition).0)],
            Resource::Brokers if nodes.is_empty() => {
                vec![Configurable { kind: ConfigResource::Broker, name: String::new() }]
            }
            Resource::Brokers => nodes.iter().copied().map(Configurable::broker).collect(),
            Resource::ShareGroup => {
                vec![Configurable {
                    kind: ConfigResource::Group,
                    name: format!("{}{SHARE_SUFFIX}", topics.names()[0].as_str()),
                }]
            }
        }
    }

    /// Each topic on whose verdict the change bears, with its values before and after.
    async fn affected_topics(
        &self,
        operation: &Operation<'_, '_>,
        first: &Configurable,
    ) -> Result<Vec<(String, [BTreeMap<String, String>; 2])>> {
        let of_topic = |(key, value): (&String, &String)| match self.resource {
            Resource::Topic => {
                TopicSettings::KEYS.contains(&key.as_str()).then(|| (key.clone(), value.clone()))
            }
            Resource::Brokers => Some((TopicSettings::key_with_default(key)?.to_owned(), value.clone())),
            Resource::ShareGroup => None,
        };
        let judged = BTreeMap::from_iter(self.set.iter().filter_map(of_topic));
        let mut names = vec![first.name.clone()];
        if self.resource == Resource::Brokers {
            let view = operation.world.journal.view();
            let internal = Coordinated::ALL.iter().filter(|of| view.internal.contains_key(&(**of, 0)));
            let own = view.topics.names().iter().map(|name| name.as_str());
            names = own.chain(internal.map(|of| of.topic())).map(str::to_owned).collect();
        }
        let mut affected = Vec::new();
        for name in names.into_iter().filter(|_| !judged.is_empty()) {
            let configs = operation.describe(&Configurable::topic(&name)).await?;
            let (mut before, mut after) = (configs.values(), judged.clone());
            after.retain(|key, _| self.resource == Resource::Topic || configs.altered(&name, key).is_none());
            before.retain(|key, _| after.contains_key(key));
            affected.extend((!after.is_empty()).then_some((name, [before, after])));
        }
        Ok(affected)
    }
}
