//! Asks each broker for the topics' settings again and again, since they can be changed while a run goes on.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;

use futures::future::join_all;
use highwater_history::{Coordinated, Event, NodeId, Stamp, TopicSettings};
use highwater_interfaces::World;
use highwater_wire::ResponseError;

use super::interval;
use crate::requests::{describe_topics, settings_in};

type Values = BTreeMap<String, String>;

#[derive(Default)]
struct Shown {
    values: Values,
    /// When the last two answers were asked for, the older first.
    asked: [Stamp; 2],
}

pub struct SettingsProbe<'a> {
    world: &'a World,
    topics: RefCell<Vec<String>>,
    shown: RefCell<BTreeMap<(NodeId, String), Shown>>,
    /// When the last round began. A broker that is asked for the first time held no replica then.
    last_round: Cell<Stamp>,
}

impl<'a> SettingsProbe<'a> {
    pub fn new(world: &'a World, internal: &[Coordinated]) -> Self {
        let own = Vec::from_iter(world.journal.view().topics.names().iter().map(|name| name.to_string()));
        let topics = own.into_iter().chain(internal.iter().map(|of| of.topic().to_owned())).collect();
        Self { world, topics: RefCell::new(topics), shown: RefCell::default(), last_round: Cell::new(0) }
    }

    pub async fn watch(&self) {
        // A broker can list a new topic a moment before it knows the topic's settings.
        self.world.journal.until(|view| view.last_recovered > 0).await;
        loop {
            self.look().await;
            self.world
                .clock
                .sleep(interval(self.world) * if self.world.cluster.target().external { 4 } else { 20 })
                .await;
        }
    }

    pub async fn look(&self) {
        let world = self.world;
        let mut nodes = world.brokers();
        nodes.retain(|node| !world.cluster.target().external || world.journal.view().holds_replica(*node));
        let last_round = self.last_round.replace(world.journal.stamp());
        join_all(nodes.into_iter().map(|node| self.look_at(node, last_round))).await;
    }

    /// No answer proves nothing.
    async fn look_at(&self, node: NodeId, last_round: Stamp) {
        let (world, topics) = (self.world, self.topics.borrow().clone());
        if topics.is_empty() {
            return;
        }
        let asked = world.journal.stamp();
        let mut changes = Vec::new();
        for result in describe_topics(world, node, &topics).await.unwrap_or_default() {
            let topic = result.resource_name.to_string();
            if result.error_code == ResponseError::TopicAuthorizationFailed.code() {
                self.topics.borrow_mut().retain(|other| *other != topic);
            } else if result.error_code == 0 {
                changes.extend(self.change(node, topic, [last_round, asked], settings_in(&result)));
            }
        }
        if !changes.is_empty() {
            // A broker shows a setting a moment before its logs go by it.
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
        // Those come and go with a reassignment, which is told of by itself.
        now.retain(|key, _| !key.ends_with(".throttled.replicas"));
        let shown = &mut *self.shown.borrow_mut();
        let before = shown
            .entry((node, topic.clone()))
            .or_insert(Shown { values: Values::new(), asked: [last_round; 2] });
        let mut values = now.clone();
        values.retain(|key, value| match before.values.get(key) {
            Some(known) => known != value,
            None => !before.values.is_empty() || TopicSettings::KEYS.contains(&key.as_str()),
        });
        // The controller acts on a setting a moment before a broker shows it.
        let since = before.asked[0];
        *before = Shown { values: now, asked: [before.asked[1], asked] };
        (!values.is_empty()).then_some(Event::Settings { topic, node, since, values })
    }
}
