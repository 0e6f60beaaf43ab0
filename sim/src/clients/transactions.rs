//! A producer as the workload holds it: its batches, and the errands for its id and its transactions.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::rc::Rc;
use std::time::Duration;

use futures::FutureExt;
use futures::future::{LocalBoxFuture, RemoteHandle};
use highwater_history::{Coordinated, Partition};
use highwater_interfaces::{Offsets, Outgoing, Producer, Topics, TxnCall};
use highwater_wire::StrBytes;
use highwater_wire::protocol::messages::add_partitions_to_txn_request::AddPartitionsToTxnTopic;
use highwater_wire::protocol::messages::txn_offset_commit_request::{
    TxnOffsetCommitRequestPartition, TxnOffsetCommitRequestTopic,
};
use highwater_wire::protocol::messages::{
    AddOffsetsToTxnRequest, AddPartitionsToTxnRequest, EndTxnRequest, InitProducerIdRequest,
    TxnOffsetCommitRequest,
};

use super::errands::{Errand, Errands, first_code};
use super::member::Seat;
use super::producer::Producing;
use super::{Client, Handle, Tasks};
use crate::timeline::{MILLISECOND, NEVER, Nanos, nanos};

pub struct SimProducer {
    shared: Rc<Shared>,
    tasks: Tasks,
    /// Dropping one cancels it.
    running: RefCell<Vec<RemoteHandle<()>>>,
    /// The partitions that the open transaction has asked to add.
    enlisted: RefCell<BTreeSet<Partition>>,
    _open: Handle<Producing>,
}

struct Shared {
    client: Rc<RefCell<Client<Producing>>>,
    errands: Errands,
    topics: Topics,
}

impl SimProducer {
    pub(super) fn new(open: Handle<Producing>, errands: Errands, topics: Topics, tasks: Tasks) -> Self {
        let needs_id = errands.settings.idempotent && errands.settings.transactional_id.is_none();
        let shared = Rc::new(Shared { client: open.client.clone(), errands, topics });
        let producer =
            Self { shared, tasks, running: RefCell::default(), enlisted: RefCell::default(), _open: open };
        if needs_id {
            producer.spawn(async |shared| shared.init(NEVER).await);
        }
        producer
    }

    fn spawn(&self, errand: impl AsyncFnOnce(&Shared) -> Result<(), String> + 'static) {
        let shared = self.shared.clone();
        let task = async move {
            if let Err(error) = errand(&shared).await {
                shared.change(|role| role.give_up(error));
            }
        };
        let (task, handle) = task.remote_handle();
        self.tasks.borrow_mut().push(task.boxed_local());
        self.running.borrow_mut().push(handle);
    }
}

impl Producer for SimProducer {
    fn send(&self, record: Outgoing) -> Result<(), String> {
        let settings = &self.shared.errands.settings;
        {
            let client = &mut *self.shared.client.borrow_mut();
            let look_at = client.role.enqueue(&client.session, client.timeline.now(), record)?;
            client.wake_by(look_at);
        }
        let partition = record.partition;
        if settings.transactional_id.is_some() && self.enlisted.borrow_mut().insert(partition) {
            let deadline = self.shared.errands.now() + settings.transaction_timeout_ms as Nanos * MILLISECOND;
            self.spawn(async move |shared| shared.enlist(partition, deadline).await);
        }
        Ok(())
    }

    fn transact(&self, call: TxnCall, limit: Duration) -> LocalBoxFuture<'_, Result<(), String>> {
        let (shared, deadline) = (&self.shared, self.shared.errands.now() + nanos(limit));
        Box::pin(async move {
            shared.client.borrow().role.failure.clone().map_or(Ok(()), Err)?;
            match call {
                TxnCall::Init => shared.init(deadline).await,
                TxnCall::Begin => {
                    self.enlisted.borrow_mut().clear();
                    self.running.borrow_mut().clear();
                    shared.change(|role| role.admitted.clear());
                    Ok(())
                }
                TxnCall::SendOffsets(membership, offsets) => {
                    let seat = membership.0.downcast_ref().expect("members and producers are of one library");
                    shared.send_offsets(seat, offsets, deadline).await
                }
                TxnCall::Commit => shared.end(true, deadline).await,
                TxnCall::Abort => shared.end(false, deadline).await,
            }
        })
    }
}

impl Shared {
    fn change(&self, change: impl FnOnce(&mut Producing)) {
        Client::change(&self.client, change);
    }

    /// Its transactional id, producer id and epoch.
    fn identity(&self) -> (StrBytes, i64, i16) {
        let (id, epoch) = self.client.borrow().role.identity.unwrap_or((-1, -1));
        (self.errands.settings.transactional_id.clone().unwrap_or_default(), id, epoch)
    }

    fn errand<R>(&self, version: i16, request: R, deadline: Nanos) -> Errand<'_, R> {
        let to = self.errands.settings.transactional_id.as_ref().map(|id| (Coordinated::Transactions, id));
        Errand { to, version, request, wait: 0, deadline }
    }

    async fn init(&self, deadline: Nanos) -> Result<(), String> {
        let settings = &self.errands.settings;
        let request = InitProducerIdRequest::default()
            .with_transactional_id(settings.transactional_id.clone().map(Into::into))
            .with_transaction_timeout_ms(settings.transaction_timeout_ms);
        let answer =
            self.errands.complete(self.errand(4, request, deadline), |answer| answer.error_code).await?;
        self.change(|role| role.identity = Some((answer.producer_id.0, answer.producer_epoch)));
        Ok(())
    }

    async fn enlist(&self, partition: Partition, deadline: Nanos) -> Result<(), String> {
        let ((id, producer_id, epoch), (topic, index)) = (self.identity(), self.topics.locate(partition));
        let topic = AddPartitionsToTxnTopic::default().with_name(topic.clone()).with_partitions(vec![index]);
        let request = AddPartitionsToTxnRequest::default()
            .with_v3_and_below_transactional_id(id.into())
            .with_v3_and_below_producer_id(producer_id.into())
            .with_v3_and_below_producer_epoch(epoch)
            .with_v3_and_below_topics(vec![topic]);
        let added = self.errands.complete(self.errand(0, request, deadline), |answer| {
            let results =
                answer.results_by_topic_v3_and_below.iter().flat_map(|topic| &topic.results_by_partition);
            first_code(results.map(|result| result.partition_error_code))
        });
        added.await.map(|_| self.change(|role| role.admitted.extend([partition])))
    }

    async fn send_offsets(&self, seat: &Seat, offsets: Offsets, deadline: Nanos) -> Result<(), String> {
        let (id, producer_id, epoch) = self.identity();
        let request = AddOffsetsToTxnRequest::default()
            .with_transactional_id(id.clone().into())
            .with_producer_id(producer_id.into())
            .with_producer_epoch(epoch)
            .with_group_id(seat.group.clone().into());
        self.errands.complete(self.errand(0, request, deadline), |answer| answer.error_code).await?;
        let topics = self.topics.by_topic(offsets, |index, offset| {
            TxnOffsetCommitRequestPartition::default()
                .with_partition_index(index)
                .with_committed_offset(offset)
        });
        let topics = topics.map(|(name, offsets)| {
            TxnOffsetCommitRequestTopic::default().with_name(name).with_partitions(offsets)
        });
        let request = TxnOffsetCommitRequest::default()
            .with_transactional_id(id.into())
            .with_producer_id(producer_id.into())
            .with_producer_epoch(epoch)
            .with_group_id(seat.group.clone().into())
            .with_generation_id(seat.generation)
            .with_member_id(seat.member.clone())
            .with_topics(topics.collect());
        let errand =
            Errand { to: Some((Coordinated::Groups, &seat.group)), ..self.errand(3, request, deadline) };
        let committed = self.errands.complete(errand, |answer| {
            first_code(
                answer.topics.iter().flat_map(|topic| &topic.partitions).map(|result| result.error_code),
            )
        });
        committed.await.map(drop)
    }

    async fn end(&self, commit: bool, deadline: Nanos) -> Result<(), String> {
        let (id, producer_id, epoch) = self.identity();
        let request = EndTxnRequest::default()
            .with_transactional_id(id.into())
            .with_producer_id(producer_id.into())
            .with_producer_epoch(epoch)
            .with_committed(commit);
        self.errands.complete(self.errand(1, request, deadline), |answer| answer.error_code).await.map(drop)
    }
}
