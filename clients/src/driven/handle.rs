//! One of a driver's clients, in each of the roles that a workload can give it.

use std::collections::VecDeque;
use std::sync::{Arc, mpsc};
use std::time::Duration;

use futures::channel::mpsc::UnboundedReceiver;
use futures::channel::oneshot;
use futures::future::{LocalBoxFuture, pending};
use highwater_history::{Offset, Partition};
use highwater_interfaces::{
    ConsumerReport, Member, Membership, Offsets, Outgoing, Producer, ShareConsumer, Topics, TxnCall,
};

use super::inbox::Inbox;
use super::line::Order;

pub struct Handle {
    pub id: u32,
    pub topics: Topics,
    /// None ends the driver's input.
    pub orders: mpsc::Sender<Option<String>>,
    pub inbox: Inbox,
}

impl Handle {
    pub fn order(&self, verb: &str) -> Order {
        Order::new(verb, self.id)
    }

    /// If the driver is gone, its failure ends the run.
    pub fn tell(&self, order: Order) {
        let _ = self.orders.send(Some(order.finish()));
    }

    async fn call(&self, order: Order) -> Result<(), String> {
        let (sender, answer) = oneshot::channel();
        self.inbox.mailboxes().entry(self.id).and_modify(|mailbox| mailbox.calls.push_back(sender));
        self.tell(order);
        match answer.await {
            Ok(answer) => answer,
            Err(_) => pending().await,
        }
    }
}

impl Drop for Handle {
    fn drop(&mut self) {
        self.inbox.mailboxes().remove(&self.id);
        self.tell(self.order("crash"));
    }
}

impl Producer for Handle {
    fn send(&self, Outgoing { partition, value, key, payload, tombstone }: Outgoing) -> Result<(), String> {
        let (topic, index) = self.topics.locate(partition);
        let order = self.order(if tombstone { "tombstone" } else { "send" }).text(value);
        self.tell(order.text(topic.as_str()).text(index).bytes(key.unwrap_or_default()).bytes(payload));
        Ok(())
    }

    /// The timeout is the client's own `max.block.ms`.
    fn transact(&self, call: TxnCall, _: Duration) -> LocalBoxFuture<'_, Result<(), String>> {
        Box::pin(self.call(match call {
            TxnCall::Init => self.order("init"),
            TxnCall::Begin => self.order("begin"),
            TxnCall::Commit => self.order("commit"),
            TxnCall::Abort => self.order("abort"),
            TxnCall::SendOffsets(membership, offsets) => {
                let member: &u32 =
                    membership.0.downcast_ref().expect("members and producers are of one library");
                self.order("send-offsets").text(member).positions(&self.topics, offsets)
            }
        }))
    }
}

/// A member of a group or of a share group.
pub struct Subscriber {
    pub handle: Handle,
    pub reports: UnboundedReceiver<ConsumerReport>,
    /// Reports that came after a change of assignment in the same poll, which the next poll returns.
    pub held_back: VecDeque<ConsumerReport>,
}

impl Subscriber {
    async fn next_reports(&mut self, wait: Duration) -> Vec<ConsumerReport> {
        if self.held_back.is_empty() {
            let error = self.handle.call(self.handle.order("poll").text(wait.as_millis())).await.err();
            self.held_back.extend(std::iter::from_fn(|| self.reports.try_recv().ok()));
            self.held_back.extend(error.map(ConsumerReport::Error));
        }
        let is_change = |report: &ConsumerReport| {
            matches!(report, ConsumerReport::Assigned(_) | ConsumerReport::Revoked(_))
        };
        let count = self.held_back.iter().position(is_change).map_or(self.held_back.len(), |place| place + 1);
        self.held_back.drain(..count).collect()
    }

    async fn leave_group(self) {
        // The member has left even if this call fails.
        let _ = self.handle.call(self.handle.order("leave")).await;
    }
}

impl Member for Subscriber {
    fn poll(&mut self, wait: Duration) -> LocalBoxFuture<'_, Vec<ConsumerReport>> {
        Box::pin(self.next_reports(wait))
    }

    fn commit(&mut self, offsets: Offsets) -> LocalBoxFuture<'_, Result<(), String>> {
        Box::pin(
            self.handle.call(self.handle.order("commit-offsets").positions(&self.handle.topics, offsets)),
        )
    }

    /// None while a revocation is held back: the driver's generation is then newer than the workload's positions.
    fn membership(&self) -> Option<Membership> {
        let is_behind = self.held_back.iter().any(|report| matches!(report, ConsumerReport::Revoked(_)));
        (!is_behind).then(|| Membership(Arc::new(self.handle.id)))
    }

    fn leave(self: Box<Self>) -> LocalBoxFuture<'static, ()> {
        Box::pin(self.leave_group())
    }
}

impl ShareConsumer for Subscriber {
    fn poll(&mut self, wait: Duration) -> LocalBoxFuture<'_, Vec<ConsumerReport>> {
        Box::pin(self.next_reports(wait))
    }

    fn acknowledge(&mut self, released: Vec<(Partition, Offset)>) -> LocalBoxFuture<'_, Result<(), String>> {
        Box::pin(self.handle.call(self.handle.order("acknowledge").positions(&self.handle.topics, released)))
    }

    fn leave(self: Box<Self>) -> LocalBoxFuture<'static, ()> {
        Box::pin(self.leave_group())
    }
}
