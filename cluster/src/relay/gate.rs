//! The blocks, delays and intercept rules in force, shared by all the relays of a cluster.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use anyhow::{Context, Result};
use futures::channel::oneshot;
use highwater_history::NodeId;
use highwater_interfaces::{
    Block, BlockId, InterceptId, InterceptRule, InterceptRules, Intercepted, Traffic,
};
use tokio::sync::Notify;

use crate::lock;

#[derive(Clone, Default)]
pub struct Gate(Arc<Shared>);

#[derive(Default)]
struct Shared {
    /// Indexed by id.
    holds: Mutex<Vec<Hold>>,
    intercepts: Mutex<InterceptRules>,
    changed: Notify,
}

struct Hold {
    /// Empty once lifted.
    paths: Vec<Block>,
    /// With one, it lets each message through after this long.
    delay: Option<Duration>,
    messages: u64,
}

impl Gate {
    pub fn intercepts(&self) -> MutexGuard<'_, InterceptRules> {
        lock(&self.0.intercepts)
    }

    pub async fn until_released(&self, id: InterceptId) {
        loop {
            let changed = self.0.changed.notified();
            if !self.intercepts().holds(id) {
                return;
            }
            changed.await;
        }
    }

    pub fn hold(&self, paths: Vec<Block>, delay: Option<Duration>) -> BlockId {
        let mut holds = lock(&self.0.holds);
        holds.push(Hold { paths, delay, messages: 0 });
        self.0.changed.notify_waiters();
        BlockId(holds.len() as u64 - 1)
    }

    /// Returns when one message may travel this path. Each block that stands in its way counts it once.
    pub async fn pass(&self, path: Block) {
        let delay = lock(&self.0.holds)
            .iter()
            .filter(|hold| hold.paths.contains(&path))
            .filter_map(|hold| hold.delay)
            .max();
        if let Some(delay) = delay {
            tokio::time::sleep(delay).await;
        }
        let mut counted = BTreeSet::new();
        loop {
            let changed = self.0.changed.notified();
            if !self.stops(path, &mut counted) {
                return;
            }
            changed.await;
        }
    }

    fn stops(&self, path: Block, counted: &mut BTreeSet<usize>) -> bool {
        let mut stopped = false;
        for (id, hold) in lock(&self.0.holds).iter_mut().enumerate() {
            if hold.paths.contains(&path) {
                hold.messages += u64::from(counted.insert(id));
                stopped |= hold.delay.is_none();
            }
        }
        stopped
    }
}

impl Traffic for Gate {
    fn intercept(
        &self,
        rule: InterceptRule,
        nodes: Vec<NodeId>,
    ) -> Result<(InterceptId, oneshot::Receiver<Intercepted>)> {
        Ok(self.intercepts().set(rule, nodes))
    }

    fn release_intercept(&self, id: InterceptId) {
        self.intercepts().release(id);
        self.0.changed.notify_waiters();
    }

    fn delay(&self, blocks: Vec<Block>, by: Duration) -> Result<BlockId> {
        Ok(self.hold(blocks, Some(by)))
    }

    fn block(&self, blocks: Vec<Block>) -> Result<BlockId> {
        Ok(self.hold(blocks, None))
    }

    fn blocked(&self, id: BlockId) -> u64 {
        lock(&self.0.holds).get(id.0 as usize).map_or(0, |hold| hold.messages)
    }

    fn unblock(&self, id: BlockId) -> Result<()> {
        lock(&self.0.holds).get_mut(id.0 as usize).context("no such block is in force")?.paths = Vec::new();
        self.0.changed.notify_waiters();
        Ok(())
    }
}
