//! The blocks, delays and intercept rules in force, shared by all the relays of a cluster.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use highwater_interfaces::{Block, BlockId, InterceptId, InterceptRules};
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

/// The traffic faults of `Cluster`, for a cluster that makes them all in its field `gate`.
macro_rules! traffic_faults_at_gate {
    () => {
        fn intercept(
            &self,
            rule: highwater_interfaces::InterceptRule,
            nodes: Vec<highwater_history::NodeId>,
        ) -> Result<(
            highwater_interfaces::InterceptId,
            futures::channel::oneshot::Receiver<highwater_interfaces::Intercepted>,
        )> {
            Ok(self.gate.intercepts().set(rule, nodes))
        }

        fn release_intercept(&self, id: highwater_interfaces::InterceptId) {
            self.gate.release(id);
        }

        fn delay(
            &self,
            blocks: Vec<highwater_interfaces::Block>,
            by: std::time::Duration,
        ) -> Result<highwater_interfaces::BlockId> {
            Ok(self.gate.delay(blocks, by))
        }

        fn block(&self, blocks: Vec<highwater_interfaces::Block>) -> Result<highwater_interfaces::BlockId> {
            Ok(self.gate.block(blocks))
        }

        fn blocked(&self, id: highwater_interfaces::BlockId) -> u64 {
            self.gate.held(id)
        }

        fn unblock(&self, id: highwater_interfaces::BlockId) -> Result<()> {
            self.gate.unblock(id).context("no such block is in force")
        }
    };
}
pub(crate) use traffic_faults_at_gate;

impl Gate {
    pub fn block(&self, paths: Vec<Block>) -> BlockId {
        self.add(Hold { paths, delay: None, messages: 0 })
    }

    pub fn delay(&self, paths: Vec<Block>, by: Duration) -> BlockId {
        self.add(Hold { paths, delay: Some(by), messages: 0 })
    }

    pub fn intercepts(&self) -> MutexGuard<'_, InterceptRules> {
        lock(&self.0.intercepts)
    }

    pub fn release(&self, id: InterceptId) {
        self.intercepts().release(id);
        self.0.changed.notify_waiters();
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

    fn add(&self, hold: Hold) -> BlockId {
        let mut holds = lock(&self.0.holds);
        holds.push(hold);
        self.0.changed.notify_waiters();
        BlockId(holds.len() as u64 - 1)
    }

    /// None if there is no such block.
    pub fn unblock(&self, id: BlockId) -> Option<()> {
        lock(&self.0.holds).get_mut(id.0 as usize)?.paths = Vec::new();
        self.0.changed.notify_waiters();
        Some(())
    }

    pub fn held(&self, id: BlockId) -> u64 {
        lock(&self.0.holds).get(id.0 as usize).map_or(0, |hold| hold.messages)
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
