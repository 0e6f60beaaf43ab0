//! An experiment on a simulated cluster whose answers are altered on their way to the lab.

use std::cell::Cell;
use std::rc::Rc;
use std::time::Duration;

use futures::future::LocalBoxFuture;
use highwater_history::NodeId;
use highwater_interfaces::{ClusterPlan, Journal, Wire, WireError, World};
use highwater_report::claims::Outcome;
use highwater_sim::Simulation;
use highwater_wire::{Request, Response, ResponseError};

use super::clients::refused_until_timeout;
use super::lab::Lab;

struct AlteredWire {
    real: Rc<dyn Wire>,
    alter: Box<dyn Fn(&mut Response)>,
}

impl Wire for AlteredWire {
    fn call(
        &self,
        node: NodeId,
        version: i16,
        request: Request,
        timeout: Duration,
    ) -> LocalBoxFuture<'_, Result<Response, WireError>> {
        Box::pin(async move {
            let mut response = self.real.call(node, version, request, timeout).await?;
            (self.alter)(&mut response);
            Ok(response)
        })
    }
}

#[track_caller]
fn assert_min_isr_rejects(expected: Outcome, alter: impl Fn(&mut Response) + 'static) {
    let sim =
        Simulation::new(&ClusterPlan { brokers: 3, controllers: 1, ..ClusterPlan::default() }, 1).unwrap();
    let journal = Rc::new(Journal::new(sim.clock(), Box::new(drop)));
    sim.attach(journal.clone());
    let wire = Rc::new(AlteredWire { real: sim.wire(), alter: Box::new(alter) });
    let world = World {
        clock: sim.clock(),
        cluster: sim.cluster(),
        wire,
        clients: sim.clients(),
        journal,
        orders: Rc::default(),
    };
    let settled = sim.block_on(refused_until_timeout(Lab(&world))).unwrap();
    assert!(settled.outcome == expected, "{}: {}", settled.outcome, settled.evidence);
}

#[test]
fn a_shrink_that_shows_in_metadata_before_the_leader_acts_on_it_refutes_nothing() {
    let writes = Cell::new(0);
    assert_min_isr_rejects(Outcome::Holds, move |response| match response {
        Response::Produce(_) => writes.set(writes.get() + 1),
        // The second write is the one that leaves the followers behind.
        Response::Metadata(metadata) if writes.get() >= 2 => {
            for partition in metadata.topics.iter_mut().flat_map(|topic| &mut topic.partitions) {
                partition.isr_nodes = vec![partition.leader_id];
            }
        }
        _ => {}
    });
}

#[test]
fn a_leader_that_never_refuses_a_write_refutes_the_belief() {
    assert_min_isr_rejects(Outcome::Refuted, |response| {
        let Response::Produce(produce) = response else { return };
        for answer in produce.responses.iter_mut().flat_map(|topic| &mut topic.partition_responses) {
            if answer.error_code == ResponseError::NotEnoughReplicas.code() {
                answer.error_code = 0;
            }
        }
    });
}
