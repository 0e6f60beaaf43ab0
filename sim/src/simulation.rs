//! The handle on a simulation, and the executor that runs a plan in it.

use std::cell::RefCell;
use std::pin::{Pin, pin};
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Context, Wake, Waker};

use anyhow::Result;
use futures::stream::FuturesUnordered;
use futures::{FutureExt, StreamExt};
use highwater_history::{Event, NodeId};
use highwater_interfaces::{Clients, Clock, Cluster, ClusterInfo, ClusterPlan, Journal, Wire};

use crate::calls::SimWire;
use crate::clients::{SimClients, Tasks};
use crate::cluster::{SimCluster, capabilities};
use crate::node_settings::Layout;
use crate::timeline::Timeline;
use crate::world::{SharedWorld, World};

/// A cluster, its network and its clients. Time passes only inside [`Simulation::block_on`].
pub struct Simulation {
    timeline: Timeline,
    world: SharedWorld,
    cluster: Rc<SimCluster>,
    journal: RefCell<Option<Rc<Journal>>>,
    tasks: Tasks,
}

impl Simulation {
    /// Checks the plan and boots its nodes at time zero.
    pub fn new(plan: &ClusterPlan, seed: u64) -> Result<Self> {
        let Layout { nodes, target, timeouts } = Layout::new(plan)?;
        let timeline = Timeline::default();
        let world = Rc::new(RefCell::new(World::boot(nodes, &timeline, seed)?));
        let brokers = Rc::new(RefCell::new(target.brokers.clone()));
        let info = ClusterInfo { target, timeouts, capabilities: capabilities() };
        let cluster = Rc::new(SimCluster {
            world: world.clone(),
            timeline: timeline.clone(),
            info,
            plan: plan.clone(),
            brokers,
        });
        Ok(Self { timeline, world, cluster, journal: RefCell::default(), tasks: Tasks::default() })
    }

    pub fn clock(&self) -> Rc<dyn Clock> {
        Rc::new(self.timeline.clone())
    }

    pub fn cluster(&self) -> Rc<dyn Cluster> {
        self.cluster.clone()
    }

    pub fn wire(&self) -> Rc<dyn Wire> {
        let controllers = self.cluster.info.target.controllers.clone();
        Rc::new(SimWire {
            world: self.world.clone(),
            timeline: self.timeline.clone(),
            controllers,
            client: None,
        })
    }

    pub fn clients(&self) -> Rc<dyn Clients> {
        let brokers = self.cluster.brokers.clone();
        Rc::new(SimClients {
            world: self.world.clone(),
            timeline: self.timeline.clone(),
            brokers,
            tasks: self.tasks.clone(),
        })
    }

    /// From now on, records protocol steps in `journal`. Whatever waits for one runs before the next event.
    pub fn attach(&self, journal: Rc<Journal>) {
        self.journal.replace(Some(journal));
    }

    /// Polls `plan` until it stalls, jumps to the next event, and repeats until the plan ends.
    ///
    /// # Panics
    /// If the plan waits and nothing is left that could ever happen.
    pub fn block_on<T>(&self, plan: impl Future<Output = T>) -> T {
        let mut output = None;
        self.run(pin!(plan.map(|value| output = Some(value))));
        output.expect("the plan has ended")
    }

    /// Not generic, so that this loop is optimised however the caller's crate is compiled.
    fn run(&self, mut plan: Pin<&mut dyn Future<Output = ()>>) {
        let mut tasks = FuturesUnordered::new();
        let woken = Arc::new(Woken(AtomicBool::new(true)));
        let waker = Waker::from(woken.clone());
        loop {
            if woken.0.load(Ordering::Relaxed) {
                woken.0.store(false, Ordering::Relaxed);
                let context = &mut Context::from_waker(&waker);
                if plan.as_mut().poll(context).is_ready() {
                    return;
                }
                tasks.extend(self.tasks.take());
                while !tasks.is_empty() && tasks.poll_next_unpin(context).is_ready() {}
            } else {
                let due = self.timeline.advance().expect("the plan waits for something that cannot happen");
                self.world.borrow_mut().handle(due);
            }
            if !self.world.borrow().outside.steps.is_empty() {
                self.record_steps();
            }
        }
    }

    /// What each node has logged since the last call. Lines start with the virtual time in seconds.
    pub fn take_logs(&self) -> Vec<(NodeId, String)> {
        let machines = &mut self.world.borrow_mut().machines;
        machines.iter_mut().map(|(node, machine)| (*node, std::mem::take(&mut machine.log))).collect()
    }

    fn record_steps(&self) {
        let steps = std::mem::take(&mut self.world.borrow_mut().outside.steps);
        if let Some(journal) = &*self.journal.borrow() {
            for (node, name, step) in steps {
                // A history's partitions are those under test, never those of an internal topic.
                let partition = journal.view().topics.number(&name.topic, name.partition);
                if let Some(partition) = partition {
                    journal.record(Event::Protocol { node, partition, step });
                }
            }
        }
    }
}

struct Woken(AtomicBool);

impl Wake for Woken {
    fn wake(self: Arc<Self>) {
        self.wake_by_ref();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        self.0.store(true, Ordering::Relaxed);
    }
}
