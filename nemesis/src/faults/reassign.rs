use std::pin::pin;

use anyhow::{Context, bail, ensure};
use futures::FutureExt;
use futures::future::select;
use highwater_admin::spared_brokers;
use highwater_history::{LogName, PartitionState, named_enum};

use super::*;
use crate::operations::placement::{ALL_REPLICAS, are_same};
use crate::operations::settings::{Changes, Configurable};

named_enum! {
    /// What a partition's replicas become.
    #[derive(Default)]
    pub enum Replicas as "choice of replicas" {
        /// Another broker takes over each replica that is aimed at. If there is none, the replica is only removed.
        #[default]
        Other = "other",
        Fewer = "fewer",
        More = "more",
    }
}

/// Moves one partition's replicas. Aimed at a coordinator, it moves the partition of that coordinator's topic.
/// Healing brings a partition that has got more or fewer replicas back to those that it had.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Reassign {
    pub replicas: Replicas,
    /// Just these brokers, in place of `replicas`.
    pub to: Vec<NodeId>,
    /// How many bytes a second a new replica may copy until healing.
    pub throttle: Option<u32>,
    /// Healing cancels the move if it has not ended.
    pub cancel: bool,
    /// Healing leaves the number of replicas as it has become.
    pub keep: bool,
}

impl FaultType for Reassign {
    const PROFILE: Profile = Profile {
        hits: Hits::OnlyBrokers,
        default_role: Some(Role::Leader),
        is_masked_by: |_| false,
        ..Profile::DEFAULT
    };

    fn read(&mut self, options: &mut Options) -> Result<()> {
        self.to = options.take("to")?.unwrap_or_default();
        if self.to.is_empty() {
            self.replicas = options.take("replicas")?.unwrap_or_default();
        }
        let mut seen = self.to.iter().enumerate();
        ensure!(seen.all(|(place, node)| !self.to[..place].contains(node)), "to names a broker twice");
        self.throttle = options.take("throttle")?;
        ensure!(self.throttle != Some(0), "throttle must be at least 1 byte a second");
        self.cancel = options.take("cancel")?.unwrap_or_default();
        self.keep = options.take("keep")?.unwrap_or_default();
        Ok(())
    }

    fn write(&self, options: &mut Options) {
        if self.to.is_empty() {
            options.put("replicas", self.replicas.name());
        } else {
            options.put("to", self.to.clone());
        }
        self.throttle.iter().for_each(|rate| options.put("throttle", *rate));
        options.put_if_set("cancel", self.cancel);
        options.put_if_set("keep", self.keep);
    }

    fn check_target(&self, step: &FaultStep, target: &Target) -> Result<()> {
        let what = match (self.throttle, step.on.coordinated()) {
            _ if !target.external => return Ok(()),
            (Some(_), _) => "a throttle is a setting of the brokers",
            (_, Some(_)) => "a coordinator's topic is not the run's own",
            _ => return Ok(()),
        };
        bail!("{what}, and on an external cluster operations touch only the run's own topics")
    }

    fn draw(&mut self, Draw { random, .. }: Draw) {
        self.replicas = random.pick(&[Replicas::Other, Replicas::Other, Replicas::Fewer, Replicas::More]);
        let may_throttle = !random.target().external;
        self.throttle = random.pick(&[None, Some(1_000), Some(20_000)]).filter(|_| may_throttle);
        self.cancel = random.pick(&[true, false, false]);
    }

    fn claims(&self, step: &FaultStep) -> Vec<String> {
        let log = step.on.coordinated().map_or(step.partition.to_string(), |of| of.to_string());
        let throttle = self.throttle.map(|_| "throttle/".to_owned());
        [format!("{ALL_REPLICAS}{log}/")].into_iter().chain(throttle).collect()
    }

    async fn operate(&self, operation: &Operation<'_, '_>) -> Result<()> {
        let moving = Move::of(operation)?;
        let before = moving.state().replicas;
        let after = self.choose(operation, &before)?;
        let added = Vec::from_iter(after.iter().copied().filter(|node| !before.contains(node)));
        let throttles = self.throttles(&moving, &before, &added);
        let mut undo = Vec::new();
        for (what, changes) in &throttles {
            undo.push((what, operation.present_values(what, changes).await?));
            operation.alter(what, changes).await?;
        }
        moving.order(operation, &after).await?;
        moving.until(|state| state.replicas != before).await;
        operation.took_effect();
        operation.reach(Stage::Begun);

        let made = async {
            moving.until(|state| has_ended(state, &before, &after)).await;
            operation.reach(Stage::Made);
        };
        let is_temporary = after.len() != before.len() && !self.keep;
        if !is_temporary && !self.cancel && throttles.is_empty() {
            made.await;
            return Ok(());
        }
        let mut made = pin!(futures::future::maybe_done(made));
        select(pin!(operation.healed()), pin!(made.as_mut().then(|()| futures::future::pending::<()>())))
            .await;
        if self.cancel {
            operation
                .order(async |broker| broker.cancel_reassignment(&moving.topic, moving.index).await)
                .await?;
        }
        for (what, changes) in undo {
            operation.alter(what, &changes).await?;
        }
        select(made, pin!(moving.until(|state| self.cancel && are_same(&state.replicas, &before)))).await;
        if is_temporary {
            let now = moving.state().replicas;
            moving.order(operation, &before).await?;
            moving.until(|state| has_ended(state, &now, &before)).await;
        }
        Ok(())
    }
}

/// A move that only adds replicas shows them all at once, and is still under way until they are all in sync.
fn has_ended(state: &PartitionState, from: &[NodeId], to: &[NodeId]) -> bool {
    let only_adds = to.len() > from.len() && from.iter().all(|node| to.contains(node));
    are_same(&state.replicas, to) && (!only_adds || to.iter().all(|node| state.isr.contains(node)))
}

impl Reassign {
    fn choose(&self, operation: &Operation, before: &[NodeId]) -> Result<Vec<NodeId>> {
        let brokers = operation.world.brokers();
        if !self.to.is_empty() {
            if let Some(node) = self.to.iter().find(|node| !brokers.contains(node)) {
                bail!("there is no broker {node}: the brokers are {brokers:?}");
            }
            ensure!(self.to != before, "the partition already has the replicas {before:?}");
            return Ok(self.to.clone());
        }
        let mut spare = Vec::from_iter(brokers.into_iter().filter(|node| !before.contains(node)));
        let mut take_spare = || operation.pick(&spare).inspect(|taken| spare.retain(|node| node != taken));
        let mut aimed = Vec::from_iter(before.iter().copied().filter(|node| operation.nodes.contains(node)));
        aimed.extend(before.last().filter(|_| aimed.is_empty()));
        let mut after = before.to_vec();
        // A random plan does not know how many brokers there are by now, so it gets the change that is possible.
        let is_free = operation.step.optional;
        match self.replicas {
            Replicas::More if let Some(node) = take_spare() => return Ok([before, &[node]].concat()),
            Replicas::More if !is_free => bail!("every broker already has a replica; use more --brokers"),
            _ => {}
        }
        for node in aimed {
            let is_replaced = self.replicas == Replicas::Other || (is_free && before.len() <= 2);
            match is_replaced.then(&mut take_spare).flatten() {
                Some(other) => after.iter_mut().filter(|it| **it == node).for_each(|it| *it = other),
                None if after.len() > 1 => after.retain(|it| *it != node),
                None => {}
            }
        }
        ensure!(after != before, "the partition has one replica, and no other broker can take it");
        Ok(after)
    }

    /// The settings of Kafka's own tool. A broker that is under a fault goes without.
    fn throttles(&self, moving: &Move, before: &[NodeId], added: &[NodeId]) -> Vec<(Configurable, Changes)> {
        let Some(rate) = self.throttle.filter(|_| !added.is_empty()) else { return Vec::new() };
        let sides = [("leader", before), ("follower", added)];
        let lists = sides.map(|(side, nodes)| {
            let replicas = Vec::from_iter(nodes.iter().map(|node| format!("{}:{node}", moving.index)));
            (format!("{side}.replication.throttled.replicas"), Some(replicas.join(",")))
        });
        let mut all = vec![(Configurable::topic(&moving.topic), Changes::from(lists))];
        for (side, nodes) in sides {
            let rate =
                Changes::from([(format!("{side}.replication.throttled.rate"), Some(rate.to_string()))]);
            let reachable = spared_brokers(moving.world).into_iter().filter(|node| nodes.contains(node));
            all.extend(reachable.map(|node| (Configurable::broker(node), rate.clone())));
        }
        all
    }
}

/// The partition that is moved.
struct Move<'a> {
    world: &'a World,
    log: LogName,
    topic: String,
    index: i32,
}

impl<'a> Move<'a> {
    fn of(operation: &Operation<'_, 'a>) -> Result<Self> {
        let (world, step) = (operation.world, operation.step);
        let view = world.journal.view();
        let internal = step.on.coordinated().map(|of| LogName { of: Some(of), partition: 0 });
        let own = LogName { of: None, partition: step.partition };
        // A random plan falls back on the run's own partition where the coordinators' topics are not followed.
        let log = internal.filter(|log| view.log(*log).is_some() || !step.optional).unwrap_or(own);
        view.log(log).with_context(|| format!("the history does not show the replicas of {log}"))?;
        let (topic, index) = view.locate(log);
        Ok(Self { world, log, topic, index })
    }

    fn state(&self) -> PartitionState {
        self.world.journal.view().log(self.log).expect("it was there at the start").clone()
    }

    async fn order(&self, operation: &Operation<'_, '_>, replicas: &[NodeId]) -> Result<()> {
        operation.order(async |broker| broker.reassign(&self.topic, self.index, replicas).await).await
    }

    async fn until(&self, holds: impl Fn(&PartitionState) -> bool) {
        self.world.journal.until(|view| view.log(self.log).is_none_or(&holds)).await
    }
}
