//! Operations: faults that change the cluster through Kafka's requests.
//!
//! Other faults can keep such a request from getting through, and can outlast the operation. So an operation runs
//! beside the later steps and never gives up, and the cluster has not recovered until it has ended.

pub mod placement;
pub mod settings;

use std::cell::RefCell;
use std::collections::BTreeMap;

use anyhow::Result;
use futures::StreamExt;
use futures::channel::mpsc::{UnboundedReceiver, UnboundedSender, unbounded};
use futures::lock::Mutex;
use highwater_admin::{AdminClient, Unanswered};
use highwater_history::{Event, FaultId, FaultKind, NodeId};
use highwater_interfaces::{Watched, World};
use rand::SeedableRng;
use rand::seq::IndexedRandom;
use rand_chacha::ChaCha8Rng;

use crate::FaultStep;
use crate::active::ActiveFaults;
use crate::faults::{FaultType, with_inner};

#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub enum Stage {
    Ordered,
    /// The cluster is at work on it, so the next step may come.
    Begun,
    /// The change is complete. It may still have to be undone.
    Made,
}

struct UnderWay {
    kind: FaultKind,
    claims: Vec<String>,
    stage: Stage,
}

struct Order {
    id: FaultId,
    step: FaultStep,
    nodes: Vec<NodeId>,
    seed: u64,
}

/// The operations that have not ended.
pub struct Operations {
    under_way: Watched<BTreeMap<FaultId, UnderWay>>,
    sender: UnboundedSender<Order>,
    orders: RefCell<Option<UnboundedReceiver<Order>>>,
}

impl Operations {
    pub fn new() -> Self {
        let (sender, orders) = unbounded();
        Self { under_way: Watched::default(), sender, orders: RefCell::new(Some(orders)) }
    }

    /// False while an earlier operation is still changing what this one would.
    pub fn has_room_for(&self, step: &FaultStep) -> bool {
        let (claims, under_way) = (claims_of(step), self.under_way.get());
        let mut taken = under_way.values().flat_map(|it| &it.claims);
        !taken.any(|other| claims.iter().any(|own| own.starts_with(other) || other.starts_with(own)))
    }

    pub fn order(&self, id: FaultId, step: &FaultStep, nodes: Vec<NodeId>, seed: u64) {
        let ordered = UnderWay { kind: step.kind(), claims: claims_of(step), stage: Stage::Ordered };
        self.under_way.change(|all| drop(all.insert(id, ordered)));
        self.sender
            .unbounded_send(Order { id, step: step.clone(), nodes, seed })
            .expect("it has the receiver");
    }

    pub async fn until_begun(&self, id: FaultId) {
        self.under_way.until(|all| all.get(&id).is_none_or(|it| it.stage >= Stage::Begun)).await
    }

    pub fn are_made(&self) -> bool {
        self.under_way.get().values().all(|it| it.stage == Stage::Made)
    }

    pub fn unfinished(&self) -> Option<FaultKind> {
        self.under_way.get().values().next().map(|it| it.kind)
    }

    /// Carries out each operation that is ordered. Never returns.
    pub async fn carry_out<'a>(&self, world: &'a World, faults: &Mutex<ActiveFaults<'a>>) {
        let orders = self.orders.take().expect("there is one supervisor");
        let carry_out = async |Order { id, step, nodes, seed }| {
            let rng = RefCell::new(ChaCha8Rng::seed_from_u64(seed));
            let unanswered = Unanswered::default();
            let operation = Operation { world, step: &step, nodes, faults, id, rng, unanswered, all: self };
            if let Err(error) = with_inner!(&step.fault, fault => fault.operate(&operation).await) {
                let (step, problem) = (format!("the {} operation", step.kind()), format!("{error:#}"));
                world.journal.record(Event::StepFailed { step, problem });
            }
            operation.unanswered.drain(world).await;
            self.under_way.change(|all| drop(all.remove(&id)));
        };
        orders.for_each_concurrent(None, carry_out).await
    }
}

fn claims_of(step: &FaultStep) -> Vec<String> {
    with_inner!(&step.fault, fault => fault.claims(step))
}

/// One use of an operation.
pub struct Operation<'a, 'w> {
    pub world: &'w World,
    pub step: &'a FaultStep,
    pub nodes: Vec<NodeId>,
    /// Whoever starts or ends a node holds this.
    pub faults: &'a Mutex<ActiveFaults<'w>>,
    id: FaultId,
    rng: RefCell<ChaCha8Rng>,
    unanswered: Unanswered,
    all: &'a Operations,
}

impl Operation<'_, '_> {
    pub fn reach(&self, stage: Stage) {
        self.all.under_way.change(|all| all.get_mut(&self.id).into_iter().for_each(|it| it.stage = stage));
    }

    /// Gets an order through to the controller. Once the operation has begun, no earlier one can overtake it.
    pub async fn order(
        &self,
        request: impl AsyncFnMut(AdminClient<'_>) -> highwater_admin::Result<()>,
    ) -> Result<()> {
        if self.all.under_way.get()[&self.id].stage >= Stage::Begun {
            self.unanswered.drain(self.world).await;
        }
        Ok(self.unanswered.insist(self.world, request).await?)
    }

    /// Call it once, when the change has been seen. Only then does it count towards a pass.
    pub fn took_effect(&self) {
        self.world.journal.record(Event::FaultEffect { id: self.id, discarded_bytes: Vec::new() });
    }

    pub async fn healed(&self) {
        self.world.journal.until(|view| !view.faults.contains_key(&self.id)).await
    }

    pub fn pick(&self, nodes: &[NodeId]) -> Option<NodeId> {
        nodes.choose(&mut self.rng.borrow_mut()).copied()
    }

    /// Tries again and again until it gives a value.
    pub async fn poll<T>(&self, mut look: impl AsyncFnMut() -> Result<Option<T>>) -> Result<T> {
        loop {
            if let Some(found) = look().await? {
                return Ok(found);
            }
            self.world.clock.sleep(self.world.cluster.timeouts().session_timeout / 10).await;
        }
    }
}
