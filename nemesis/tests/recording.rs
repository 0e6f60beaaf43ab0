//! What the nemesis writes into the history about a cluster that fails by itself.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use futures::FutureExt;
use futures::channel::mpsc::UnboundedReceiver;
use futures::channel::oneshot;
use futures::executor::block_on;
use futures::future::{LocalBoxFuture, pending};
use highwater_history::{Event, NodeId, PartitionState, Source, Target, Topic};
use highwater_interfaces::{
    Block, BlockId, Capabilities, ClientSettings, Clients, Clock, Cluster, ClusterInfo, Consumer, Exit,
    InterceptId, InterceptRule, Intercepted, Journal, Member, Producer, ProducerReport, Timeouts, Topics,
    Traffic, Wire, WireError, World,
};
use highwater_nemesis::{Condition, Nemesis, Step, UntilStep};
use highwater_wire::{Request, Response};

const CONTROLLER: NodeId = 101;
/// Supervision ends when a node cannot be started.
const BEYOND_REPAIR: NodeId = 3;
const REFUSED_TRUNCATION: &str = "The leader requested truncation to offset 46, which is below the current high \
    watermark LogOffsetMetadata(offset=47, metadata=Optional.empty)";

/// Surroundings in which nobody answers and every wait runs out at once.
struct Deserted {
    info: ClusterInfo,
    now: Cell<Duration>,
    exits: RefCell<Vec<Exit>>,
}

impl Clock for Deserted {
    fn now(&self) -> Duration {
        self.now.get()
    }

    fn sleep_until(&self, deadline: Duration) -> LocalBoxFuture<'static, ()> {
        self.now.set(deadline);
        async {}.boxed_local()
    }
}

impl Cluster for Deserted {
    fn info(&self) -> &ClusterInfo {
        &self.info
    }

    fn start(&self, node: NodeId) -> LocalBoxFuture<'_, Result<()>> {
        Box::pin(async move {
            ensure!(node != BEYOND_REPAIR, "beyond repair");
            Ok(())
        })
    }

    fn traffic(&self) -> &dyn Traffic {
        self
    }

    fn take_exits(&self) -> Vec<Exit> {
        self.exits.take()
    }
}

impl Traffic for Deserted {
    fn intercept(
        &self,
        _: InterceptRule,
        _: Vec<NodeId>,
    ) -> Result<(InterceptId, oneshot::Receiver<Intercepted>)> {
        bail!("no network")
    }

    fn release_intercept(&self, _: InterceptId) {}

    fn delay(&self, _: Vec<Block>, _: Duration) -> Result<BlockId> {
        bail!("no network")
    }

    fn block(&self, _: Vec<Block>) -> Result<BlockId> {
        bail!("no network")
    }

    fn blocked(&self, _: BlockId) -> u64 {
        0
    }

    fn unblock(&self, _: BlockId) -> Result<()> {
        bail!("no network")
    }
}

impl Wire for Deserted {
    fn call(
        &self,
        _: NodeId,
        _: i16,
        _: Request,
        _: Duration,
    ) -> LocalBoxFuture<'_, Result<Response, WireError>> {
        Box::pin(async { Err(WireError::TimedOut) })
    }
}

impl Clients for Deserted {
    fn producer(
        &self,
        _: &Topics,
        _: &ClientSettings,
    ) -> Result<(Box<dyn Producer>, UnboundedReceiver<ProducerReport>)> {
        bail!("no clients")
    }

    fn consumer(&self, _: &Topics, _: &ClientSettings) -> Result<Consumer> {
        bail!("no clients")
    }

    fn member(&self, _: &Topics, _: &ClientSettings) -> Result<Box<dyn Member>> {
        bail!("no clients")
    }
}

/// The events that `act` adds to a history that holds `before`.
fn recorded(before: &[Event], exits: Vec<Exit>, act: impl AsyncFnOnce(&Nemesis<'_>)) -> Vec<Event> {
    let target =
        Target { brokers: vec![1, 2, 3], controllers: vec![CONTROLLER], ..Target::named("test".to_owned()) };
    let second = Duration::from_secs(1);
    let timeouts = Timeouts::assumed(second, second, second);
    let info = ClusterInfo { target, timeouts, capabilities: Capabilities::new([], "no faults") };
    let deserted = Rc::new(Deserted { info, now: Cell::default(), exits: exits.into() });
    let events = Rc::new(RefCell::new(Vec::new()));
    let sink = events.clone();
    let journal = Journal::new(deserted.clone(), Box::new(move |entry| sink.borrow_mut().push(entry.event)));
    before.iter().cloned().for_each(|event| journal.record(event));
    let world = World {
        orders: Rc::default(),
        clock: deserted.clone(),
        cluster: deserted.clone(),
        wire: deserted.clone(),
        clients: deserted,
        journal: Rc::new(journal),
    };
    let topic: Topic = toml::from_str("partitions = 1\nreplication_factor = 3").unwrap();
    block_on(act(&Nemesis::new(&world, &topic, 0)));
    events.take().split_off(before.len())
}

fn full_isr() -> Event {
    Event::PartitionState(PartitionState {
        partition: 0,
        leader: Some(1),
        epoch: 0,
        replicas: vec![1, 2, 3],
        isr: vec![1, 2, 3],
        elr: Vec::new(),
        last_known_elr: Vec::new(),
        source: Source::Metadata,
        since: None,
    })
}

fn silence(node: NodeId) -> Event {
    Event::Unreachable { node, since: 0, error: "refused".to_owned() }
}

fn failed_recovery(before: &[Event]) -> Vec<Event> {
    recorded(before, Vec::new(), async |nemesis| assert!(!nemesis.recovers_at_rest().await))
}

#[test]
fn a_failed_recovery_names_the_brokers_that_do_not_answer() {
    let problem = "brokers [1, 2, 3] do not answer; as last seen, partition 0 has leader 1 and ISR [1, 2, 3]";
    assert_eq!(
        failed_recovery(&[full_isr(), silence(2), silence(1), silence(3)]),
        [Event::NoRecovery { problem: problem.to_owned() }]
    );
}

#[test]
fn a_broker_that_answers_again_is_not_blamed() {
    assert_eq!(
        failed_recovery(&[full_isr(), silence(2), Event::Reachable { node: 2 }]),
        [Event::NoRecovery { problem: "partition 0 has leader 1 and ISR [1, 2, 3]".to_owned() }]
    );
}

#[test]
fn a_step_that_times_out_names_them_too() {
    let steps = [Step::Until(UntilStep::new(Condition::NoLeader))];
    let events = recorded(&[full_isr(), silence(1)], Vec::new(), async |nemesis| {
        nemesis.run_script(&steps, &pending().boxed_local().shared()).await.unwrap()
    });
    let [Event::StepFailed { problem, .. }] = &events[..] else { panic!("{events:?}") };
    assert!(problem.starts_with("timed out while brokers [1] do not answer; as last seen, "), "{problem}");
}

#[test]
fn lost_metadata_that_only_brokers_saw_is_recorded_once_before_their_deaths() {
    let (status, log) = ("exit code 1".to_owned(), REFUSED_TRUNCATION.to_owned());
    let exit = |node| Exit { node, status: status.clone(), registration_timeout: false, log: log.clone() };
    let exited =
        |node| Event::Exited { node, status: status.clone(), registration_timeout: false, log: log.clone() };
    let supervised = |before: &[Event]| {
        recorded(before, vec![exit(1), exit(BEYOND_REPAIR)], async |nemesis| {
            assert_eq!(nemesis.supervise().await.to_string(), "beyond repair")
        })
    };
    let loss = Event::MetadataLost { node: CONTROLLER, committed: 47, log_end: 46 };
    assert_eq!(supervised(&[]), [loss.clone(), exited(1), exited(BEYOND_REPAIR)]);
    assert_eq!(supervised(&[loss]), [exited(1), exited(BEYOND_REPAIR)]);
}
