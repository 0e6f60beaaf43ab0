//! Each fault, with the effect that any ISR-replicated cluster must show.

use highwater_cluster::ResolvedTarget;
use highwater_history::{Discard, FaultKind};
use highwater_interfaces::{Block, Capability, Cluster, Listener, NodePlan, Party, ProcessRoles, WireError};
use highwater_sandbox::Sandbox;

use crate::lab::{Lab, assert_refused, block_on, until};

const ALL: &[i32] = &[1, 2, 3];

/// Broker 1 leads throughout, and broker 3 takes the faults.
pub fn apply_each(target: &ResolvedTarget, sandbox: Option<Sandbox>) {
    block_on(async {
        let no_power_loss =
            target.capabilities(sandbox.is_some()).why_missing(Capability::CutPower, FaultKind::PowerLoss);
        let lab = Lab::start(target, sandbox).await.unwrap();
        lab.create_topic().await;
        kill(&lab).await;
        pause(&lab).await;
        cut(&lab, Party::Node(1), Listener::Replication).await;
        if let Some(controller) = lab.cluster.target().controllers.first() {
            cut(&lab, Party::Node(*controller), Listener::Controller).await;
        }
        cut_off_clients(&lab).await;
        match no_power_loss {
            None => power_loss(&lab).await,
            Some(reason) => {
                drop(assert_refused(lab.cluster.power_loss(vec![3], Discard::All, 1).await, &reason))
            }
        }
        join_and_leave(&lab).await;
        assert_eq!(lab.cluster.take_exits(), []);
        lab.cluster.shutdown().await.unwrap();
    });
}

pub async fn kill(lab: &Lab) {
    lab.write(ALL).await;
    lab.cluster.kill(3).await.unwrap();
    assert!(matches!(lab.metadata(3).await, Err(WireError::Disconnected(_))));
    lab.until_isr(1, &[1, 2]).await;
    lab.write(ALL).await;
    Cluster::start(&*lab.cluster, 3).await.unwrap();
    lab.until_isr(3, ALL).await;
}

async fn pause(lab: &Lab) {
    lab.cluster.pause(3).await.unwrap();
    assert_eq!(lab.metadata(3).await, Err(WireError::TimedOut));
    lab.until_isr(1, &[1, 2]).await;
    lab.cluster.resume(3).await.unwrap();
    lab.until_isr(1, ALL).await;
}

async fn cut(lab: &Lab, other: Party, listener: Listener) {
    let id = lab.cluster.traffic().block(vec![Block { from: Party::Node(3), to: other, listener }]).unwrap();
    lab.write(ALL).await;
    lab.until_isr(1, &[1, 2]).await;
    assert!(lab.cluster.traffic().blocked(id) > 0);
    lab.metadata(3).await.expect("clients still reach it");
    lab.cluster.traffic().unblock(id).unwrap();
    lab.until_isr(1, ALL).await;
}

async fn cut_off_clients(lab: &Lab) {
    let answers = Block { from: Party::Node(3), to: Party::Clients, listener: Listener::Client };
    let id = lab.cluster.traffic().block(vec![answers]).unwrap();
    assert_eq!(lab.metadata(3).await, Err(WireError::TimedOut));
    assert!(lab.cluster.traffic().blocked(id) > 0);
    lab.cluster.traffic().unblock(id).unwrap();
    until("it answers again", async || lab.metadata(3).await.is_ok()).await;
}

async fn power_loss(lab: &Lab) {
    lab.cluster.make_durable().await.unwrap();
    lab.write(ALL).await;
    let lost = lab.cluster.power_loss(vec![3], Discard::All, 1).await.unwrap();
    assert!(matches!(lost[..], [bytes] if bytes > 0), "{lost:?}");
    lab.until_isr(1, &[1, 2]).await;
    Cluster::start(&*lab.cluster, 3).await.unwrap();
    lab.until_isr(3, ALL).await;
}

/// A broker that joins takes faults like any other.
pub async fn join_and_leave(lab: &Lab) {
    let is_listed = async |asked| {
        let response = lab.metadata(asked).await.ok()?;
        Some(response.brokers.iter().any(|broker| broker.node_id.0 == 7))
    };
    let newcomer = NodePlan::new(7, ProcessRoles::Broker);
    lab.cluster.add_node(newcomer.clone()).await.unwrap();
    until("it lists itself", async || is_listed(7).await == Some(true)).await;
    until("broker 1 lists it", async || is_listed(1).await == Some(true)).await;
    let answers = Block { from: Party::Node(7), to: Party::Clients, listener: Listener::Client };
    let id = lab.cluster.traffic().block(vec![answers]).unwrap();
    assert_eq!(lab.metadata(7).await, Err(WireError::TimedOut));
    lab.cluster.traffic().unblock(id).unwrap();

    lab.cluster.remove_node(7).await.unwrap();
    until("broker 1 no longer lists it", async || is_listed(1).await == Some(false)).await;
    assert_refused(Cluster::start(&*lab.cluster, 7).await, "there is no node 7");
    assert_refused(lab.cluster.add_node(newcomer).await, "has been used before");
    assert_refused(
        lab.cluster.add_node(NodePlan::new(8, ProcessRoles::Controller)).await,
        "only brokers can be added",
    );
}
