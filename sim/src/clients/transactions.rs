//! A producer as the workload sees it: its batches, and the coordinator requests for its id and its transactions.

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

use super::coordinator_requests::{CoordinatorRequest, CoordinatorRequests, first_code};
use super::member::MemberIdentity;
use super::producer::Producing;
use super::{Client, Handle, Tasks};
use crate::timeline::{MILLISECOND, NEVER, Nanos, nanos};

pub struct SimProducer {
    shared: Rc<Shared>,
    tasks: Tasks,
    /// Dropping one cancels it.
    running: RefCell<Vec<RemoteHandle<()>>>,
    /// The partitions that the open transaction has asked to add.
    added: RefCell<BTreeSet<Partition>>,
    _open: Handle<Producing>,
}

struct Shared {
    client: Rc<RefCell<Client<Producing>>>,
    requests: CoordinatorRequests,
    topics: Topics,
}

impl SimProducer {
    pub(super) fn new(
        open: Handle<Producing>,
        requests: CoordinatorRequests,
        topics: Topics,
        tasks: Tasks,
    ) -> Self {
        let needs_id = requests.settings.idempotent && requests.settings.transactional_id.is_none();
        let shared = Rc::new(Shared { client: open.client.clone(), requests, topics });
        let producer =
            Self { shared, tasks, running: RefCell::default(), added: RefCell::default(), _open: open };
        if needs_id {
            producer.spawn(async |shared| shared.init(NEVER).await);
        }
        producer
    }

    fn spawn(&self, work: impl AsyncFnOnce(&Shared) -> Result<(), String> + 'static) {
        let shared = self.shared.clone();
        let task = async move {
            if let Err(error) = work(&shared).await {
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
        let settings = &self.shared.requests.settings;
        {
            let client = &mut *self.shared.client.borrow_mut();
            let look_at = client.role.enqueue(&client.session, client.timeline.now(), record)?;
            client.wake_by(look_at);
        }
        let partition = record.partition;
        if settings.transactional_id.is_some() && self.added.borrow_mut().insert(partition) {
            let deadline =
                self.shared.requests.now() + settings.transaction_timeout_ms as Nanos * MILLISECOND;
            self.spawn(async move |shared| shared.add_partition(partition, deadline).await);
        }
        Ok(())
    }

    fn transact(&self, call: TxnCall, limit: Duration) -> LocalBoxFuture<'_, Result<(), String>> {
        let (shared, deadline) = (&self.shared, self.shared.requests.now() + nanos(limit));
        Box::pin(async move {
            shared.client.borrow().role.failure.clone().map_or(Ok(()), Err)?;
            match call {
                TxnCall::Init => shared.init(deadline).await,
                TxnCall::Begin => {
                    self.added.borrow_mut().clear();
                    self.running.borrow_mut().clear();
                    shared.change(|role| role.admitted.clear());
                    Ok(())
                }
                TxnCall::SendOffsets(membership, offsets) => {
                    let member =
                        membership.0.downcast_ref().expect("members and producers are of one library");
                    shared.send_offsets(member, offsets, deadline).await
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
        (self.requests.settings.transactional_id.clone().unwrap_or_default(), id, epoch)
    }

    fn request<R>(&self, version: i16, request: R, deadline: Nanos) -> CoordinatorRequest<'_, R> {
        let to = self.requests.settings.transactional_id.as_ref().map(|id| (Coordinated::Transactions, id));
        CoordinatorRequest { to, version, request, wait: 0, deadline }
    }

    async fn init(&self, deadline: Nanos) -> Result<(), String> {
        let settings = &self.requests.settings;
        let request = InitProducerIdRequest::default()
            .with_transactional_id(settings.transactional_id.clone().map(Into::into))
            .with_transaction_timeout_ms(settings.transaction_timeout_ms);
        let answer =
            self.requests.complete(self.request(4, request, deadline), |answer| answer.error_code).await?;
        self.change(|role| role.identity = Some((answer.producer_id.0, answer.producer_epoch)));
        Ok(())
    }

    async fn add_partition(&self, partition: Partition, deadline: Nanos) -> Result<(), String> {
        let ((id, producer_id, epoch), (topic, index)) = (self.identity(), self.topics.locate(partition));
        let topic = AddPartitionsToTxnTopic::default().with_name(topic.clone()).with_partitions(vec![index]);
        let request = AddPartitionsToTxnRequest::default()
            .with_v3_and_below_transactional_id(id.into())
            .with_v3_and_below_producer_id(producer_id.into())
            .with_v3_and_below_producer_epoch(epoch)
            .with_v3_and_below_topics(vec![topic]);
        let response = self.requests.complete(self.request(0, request, deadline), |answer| {
            let results =
                answer.results_by_topic_v3_and_below.iter().flat_map(|topic| &topic.results_by_partition);
            first_code(results.map(|result| result.partition_error_code))
        });
        response.await.map(|_| self.change(|role| role.admitted.extend([partition])))
    }

    async fn send_offsets(
        &self,
        member: &MemberIdentity,
        offsets: Offsets,
        deadline: Nanos,
    ) -> Result<(), String> {
        let (id, producer_id, epoch) = self.identity();
        let request = AddOffsetsToTxnRequest::default()
            .with_transactional_id(id.clone().into())
            .with_producer_id(producer_id.into())
            .with_producer_epoch(epoch)
            .with_group_id(member.group.clone().into());
        self.requests.complete(self.request(0, request, deadline), |answer| answer.error_code).await?;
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
            .with_group_id(member.group.clone().into())
            .with_generation_id(member.generation)
            .with_member_id(member.member.clone())
            .with_group_instance_id(member.instance.clone())
            .with_topics(topics.collect());
        let request = CoordinatorRequest {
            to: Some((Coordinated::Groups, &member.group)),
            ..self.request(3, request, deadline)
        };
        let committed = self.requests.complete(request, |answer| {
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
        self.requests.complete(self.request(1, request, deadline), |answer| answer.error_code).await.map(drop)
    }
}
