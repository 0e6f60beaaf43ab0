//! The blocks in force, shared by all the relays of a cluster.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};

use highwater_interfaces::{Block, BlockId};
use tokio::sync::Notify;

use crate::lock;

#[derive(Clone, Default)]
pub struct Gate(Arc<Shared>);

#[derive(Default)]
struct Shared {
    /// Indexed by id.
    holds: Mutex<Vec<Hold>>,
    changed: Notify,
}

struct Hold {
    /// Empty once lifted.
    paths: Vec<Block>,
    messages: u64,
}

impl Gate {
    pub fn block(&self, paths: Vec<Block>) -> BlockId {
        let mut holds = lock(&self.0.holds);
        holds.push(Hold { paths, messages: 0 });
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
                stopped = true;
            }
        }
        stopped
    }
}
