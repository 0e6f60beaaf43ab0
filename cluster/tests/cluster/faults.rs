//! Each fault, with the effect that any ISR-replicated cluster must show.

use highwater_cluster::ResolvedTarget;
use highwater_history::{Discard, FaultKind};
use highwater_interfaces::{Block, Capability, Cluster, Listener, Party, WireError};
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
    let id = lab.cluster.block(vec![Block { from: Party::Node(3), to: other, listener }]).unwrap();
    lab.write(ALL).await;
    lab.until_isr(1, &[1, 2]).await;
    assert!(lab.cluster.blocked(id) > 0);
    lab.metadata(3).await.expect("clients still reach it");
    lab.cluster.unblock(id).unwrap();
    lab.until_isr(1, ALL).await;
}

async fn cut_off_clients(lab: &Lab) {
    let answers = Block { from: Party::Node(3), to: Party::Clients, listener: Listener::Client };
    let id = lab.cluster.block(vec![answers]).unwrap();
    assert_eq!(lab.metadata(3).await, Err(WireError::TimedOut));
    assert!(lab.cluster.blocked(id) > 0);
    lab.cluster.unblock(id).unwrap();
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
