//! Asks each broker for the topics' settings again and again, since they can be changed while a run goes on.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;

use futures::future::join_all;
use highwater_admin::{AdminClient, ConfigResource};
use highwater_history::{Coordinated, Event, FaultKind, NodeId, Stamp, TopicSettings};
use highwater_interfaces::World;
use highwater_wire::ResponseError;

use super::interval;
use crate::requests::harmless;

type Values = BTreeMap<String, String>;

#[derive(Default)]
struct LastSeen {
    values: Values,
    /// When the last two answers were asked for, the older first.
    asked: [Stamp; 2],
}

pub struct SettingsProbe<'a> {
    world: &'a World,
    internal: &'static [Coordinated],
    /// The topics that the user may not describe.
    forbidden: RefCell<Vec<String>>,
    last_seen: RefCell<BTreeMap<(NodeId, String), LastSeen>>,
    /// When the last round began. A broker that is asked for the first time held no replica then.
    last_round: Cell<Stamp>,
}

impl<'a> SettingsProbe<'a> {
    pub fn new(world: &'a World, internal: &'static [Coordinated]) -> Self {
        let (forbidden, last_seen, last_round) = Default::default();
        Self { world, internal, forbidden, last_seen, last_round }
    }

    fn topics(&self) -> Vec<String> {
        let view = self.world.journal.view();
        let is_known = |name: &&str| view.topics.number(name, 0).is_some_and(|it| view.can_ask_about(it));
        let own = view.topics.names().iter().map(|name| name.as_str()).filter(is_known);
        let all = own.chain(self.internal.iter().map(|of| of.topic())).map(str::to_owned);
        all.filter(|name| !self.forbidden.borrow().contains(name)).collect()
    }

    pub async fn watch(&self) {
        // A broker can list a new topic a moment before it knows the topic's settings.
        self.world.journal.until(|view| view.last_recovered > 0).await;
        loop {
            self.poll().await;
            for _ in 0..if self.world.cluster.target().external { 2 } else { 10 } {
                self.world.clock.sleep(interval(self.world) * 2).await;
                // A stricter setting binds a broker only from when it is seen to have it.
                if self.world.journal.view().faults.values().any(|it| it.kind == FaultKind::AlterConfig) {
                    break;
                }
            }
        }
    }

    pub async fn poll(&self) {
        let world = self.world;
        let mut nodes = world.brokers();
        nodes.retain(|node| !world.cluster.target().external || world.journal.view().holds_replica(*node));
        let last_round = self.last_round.replace(world.journal.stamp());
        join_all(nodes.into_iter().map(|node| self.poll_broker(node, last_round))).await;
    }

    /// A request that fails is ignored.
    async fn poll_broker(&self, node: NodeId, last_round: Stamp) {
        let (world, topics) = (self.world, self.topics());
        if topics.is_empty() {
            return;
        }
        let asked = world.journal.stamp();
        let mut changes = Vec::new();
        let answers = AdminClient::of(world, node).configs_of_all(ConfigResource::Topic, &topics).await;
        for (topic, configs) in answers.unwrap_or_default() {
            match configs {
                Ok(configs) => {
                    changes.extend(self.change(node, topic, [last_round, asked], harmless(&configs)))
                }
                Err(error) if error.code() == Some(ResponseError::TopicAuthorizationFailed) => {
                    self.forbidden.borrow_mut().push(topic)
                }
                Err(_) => {}
            }
        }
        if !changes.is_empty() {
            // A broker reports a setting a moment before its logs apply it.
            world.clock.sleep(interval(world)).await;
            changes.into_iter().for_each(|change| world.journal.record(change));
        }
    }

    fn change(
        &self,
        node: NodeId,
        topic: String,
        [last_round, asked]: [Stamp; 2],
        mut now: Values,
    ) -> Option<Event> {
        // A reassignment sets and clears these, and has events of its own.
        now.retain(|key, _| !key.ends_with(".throttled.replicas"));
        let last_seen = &mut *self.last_seen.borrow_mut();
        let before = last_seen
            .entry((node, topic.clone()))
            .or_insert(LastSeen { values: Values::new(), asked: [last_round; 2] });
        let mut values = now.clone();
        values.retain(|key, value| match before.values.get(key) {
            Some(known) => known != value,
            None => !before.values.is_empty() || TopicSettings::KEYS.contains(&key.as_str()),
        });
        // The controller acts on a setting a moment before a broker shows it.
        let since = before.asked[0];
        *before = LastSeen { values: now, asked: [before.asked[1], asked] };
        (!values.is_empty()).then_some(Event::Settings { topic, node, since, values })
    }
}
