//! Changes the settings of a topic, a broker or a group, so that they can be put back.

use std::collections::BTreeMap;

use anyhow::Result;
use futures::future::join_all;
use highwater_admin::{AdminClient, ConfigResource, Configs, insist, spared_brokers};
use highwater_history::NodeId;

use super::Operation;

/// None removes a setting, so that its default applies.
pub type Changes = BTreeMap<String, Option<String>>;

#[derive(Clone)]
pub struct Configurable {
    pub kind: ConfigResource,
    pub name: String,
}

impl Configurable {
    pub fn topic(name: &str) -> Self {
        Self { kind: ConfigResource::Topic, name: name.to_owned() }
    }

    pub fn broker(node: NodeId) -> Self {
        Self { kind: ConfigResource::Broker, name: node.to_string() }
    }

    fn own_values(&self, configs: &Configs, keys: &Changes) -> Changes {
        keys.keys().map(|key| (key.clone(), configs.altered(&self.name, key).map(str::to_owned))).collect()
    }

    /// A broker's own settings can be read and changed only through that broker.
    fn only_through(&self) -> Option<NodeId> {
        self.name.parse().ok().filter(|_| self.kind == ConfigResource::Broker)
    }
}

impl Operation<'_, '_> {
    pub async fn describe(&self, what: &Configurable) -> Result<Configs> {
        self.ask(what, async |broker| broker.configs(what.kind, &what.name).await).await
    }

    /// The changes that would undo a change of these keys.
    pub async fn present_values(&self, what: &Configurable, changes: &Changes) -> Result<Changes> {
        Ok(what.own_values(&self.describe(what).await?, changes))
    }

    pub async fn alter(&self, what: &Configurable, changes: &Changes) -> Result<()> {
        let request =
            async |broker: AdminClient<'_>| broker.alter_configs(what.kind, &what.name, changes).await;
        if what.only_through().is_some() { self.ask(what, request).await } else { self.order(request).await }
    }

    /// Returns once the values that one broker shows for these keys are right, or with `everywhere` those of all.
    pub async fn await_values(
        &self,
        (what, keys): (&Configurable, &Changes),
        everywhere: bool,
        are_right: impl Fn(&Changes) -> bool,
    ) -> Result<()> {
        let world = self.world;
        let shows_them = async |node| {
            let configs = AdminClient::of(world, node).configs(what.kind, &what.name).await;
            configs.is_ok_and(|it| are_right(&what.own_values(&it, keys)))
        };
        self.poll(async || {
            let nodes = match what.only_through() {
                Some(node) => vec![node],
                None if everywhere => world.brokers(),
                None => spared_brokers(world),
            };
            let shown = join_all(nodes.into_iter().map(&shows_them)).await;
            Ok(if everywhere { !shown.contains(&false) } else { shown.contains(&true) }.then_some(()))
        })
        .await
    }

    async fn ask<T>(
        &self,
        what: &Configurable,
        mut request: impl AsyncFnMut(AdminClient<'_>) -> highwater_admin::Result<T>,
    ) -> Result<T> {
        let Some(node) = what.only_through() else { return Ok(insist(self.world, request).await?) };
        self.poll(async || {
            if !spared_brokers(self.world).contains(&node) {
                return Ok(None);
            }
            match request(AdminClient::of(self.world, node)).await {
                Err(error) if error.is_final() => Err(error.into()),
                outcome => Ok(outcome.ok()),
            }
        })
        .await
    }
}
