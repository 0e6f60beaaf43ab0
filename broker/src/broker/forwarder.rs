//! Work that clients ask of a broker and that only the controller can do.

use std::collections::VecDeque;
use std::ops::Range;

use highwater_wire::kraft::BROKER_RESOURCE;
use highwater_wire::protocol::messages::create_partitions_response::CreatePartitionsTopicResult;
use highwater_wire::protocol::messages::create_topics_request::CreatableTopic;
use highwater_wire::protocol::messages::create_topics_response::CreatableTopicResult;
use highwater_wire::protocol::messages::delete_topics_response::DeletableTopicResult;
use highwater_wire::protocol::messages::elect_leaders_response::{PartitionResult, ReplicaElectionResult};
use highwater_wire::protocol::messages::incremental_alter_configs_request::AlterConfigsResource;
use highwater_wire::protocol::messages::incremental_alter_configs_response::AlterConfigsResourceResponse;
use highwater_wire::protocol::messages::*;
use highwater_wire::{Request, Response, ResponseError};

use crate::context::{Caller, Context};
use crate::link::Link;
use crate::{Time, api};

/// Kafka's limit on retries of a forwarded request.
const MAX_WAIT_MS: i32 = 60_000;
/// A producer is told to retry after this long without ids to give out.
const PRODUCER_ID_WAIT_MS: i32 = 1000;
const CREATE_TOPICS_VERSION: i16 = 7;

pub(super) struct Forwarder {
    pub link: Link,
    queue: VecDeque<Job>,
    in_flight: Option<Job>,
    producer_ids: Range<i64>,
}

struct Job {
    task: Task,
    expires: Time,
}

enum Task {
    Forward(Caller, Box<Request>),
    AutoCreate(TopicName),
    /// Fetches a block of ids, and gives one to any caller.
    ProducerId(Option<Caller>),
}

impl Forwarder {
    pub fn new(ctx: &Context) -> Self {
        let link = Link::to_controller(ctx, ctx.config.id.to_string(), super::controller_timeout(ctx) * 2);
        Self { link, queue: VecDeque::new(), in_flight: None, producer_ids: 0..0 }
    }

    pub fn forward(&mut self, ctx: &Context, caller: Caller, request: Request) {
        let timeout_ms = match &request {
            Request::CreateTopics(request) => request.timeout_ms,
            Request::CreatePartitions(request) => request.timeout_ms,
            Request::DeleteTopics(request) => request.timeout_ms,
            Request::ElectLeaders(request) => request.timeout_ms,
            Request::AlterPartitionReassignments(request) => request.timeout_ms,
            Request::ListPartitionReassignments(request) => request.timeout_ms,
            _ => MAX_WAIT_MS,
        };
        let max_wait = if timeout_ms > 0 { timeout_ms.min(MAX_WAIT_MS) } else { MAX_WAIT_MS };
        self.enqueue(ctx, Task::Forward(caller, Box::new(request)), max_wait);
    }

    pub fn auto_create(&mut self, ctx: &Context, name: TopicName) {
        let is_same = |job: &Job| matches!(&job.task, Task::AutoCreate(other) if *other == name);
        if !self.queue.iter().chain(&self.in_flight).any(is_same) {
            self.enqueue(ctx, Task::AutoCreate(name), MAX_WAIT_MS);
        }
    }

    /// Without a transactional id, Kafka gives a new producer id every time.
    pub fn init_producer_id(&mut self, ctx: &mut Context, caller: Caller) {
        if !self.give_producer_id(ctx, caller) {
            self.enqueue(ctx, Task::ProducerId(Some(caller)), PRODUCER_ID_WAIT_MS);
        }
    }

    /// If none is available, returns None and requests a new block from the controller.
    pub fn take_producer_id(&mut self, ctx: &Context) -> Option<i64> {
        self.producer_ids.next().or_else(|| {
            self.enqueue(ctx, Task::ProducerId(None), PRODUCER_ID_WAIT_MS);
            None
        })
    }

    fn enqueue(&mut self, ctx: &Context, task: Task, max_wait_ms: i32) {
        self.queue.push_back(Job { task, expires: ctx.after_ms(max_wait_ms) });
    }

    pub fn deadline(&self, now: Time) -> Option<Time> {
        self.queue.iter().map(|job| job.expires).chain(self.link.deadline(now)).min()
    }

    pub fn advance(&mut self, ctx: &mut Context, broker_epoch: i64) {
        if let Some(outcome) = self.link.poll::<Response>(ctx)
            && let Some(job) = self.in_flight.take()
        {
            match (outcome, &job.task) {
                (Ok(mut response), Task::Forward(caller, request)) => {
                    refuse_other_brokers(ctx, request, &mut response);
                    ctx.respond(*caller, response);
                }
                (Ok(_), Task::AutoCreate(_)) => {}
                (Ok(Response::AllocateProducerIds(block)), Task::ProducerId(_)) if block.error_code == 0 => {
                    self.producer_ids = block.producer_id_start.0
                        ..block.producer_id_start.0 + i64::from(block.producer_id_len);
                    self.queue.push_front(job);
                }
                _ => {
                    self.link.pause(ctx.now);
                    self.queue.push_front(job);
                }
            }
        }
        let mut queue = std::mem::take(&mut self.queue);
        queue.retain(|job| !self.finishes_here(ctx, job));
        self.queue = queue;
        if self.link.is_ready(ctx.now)
            && let Some(job) = self.queue.pop_front()
        {
            let (version, request) = job.task.request(ctx, broker_epoch);
            self.link.send_to_controller(ctx, version, request);
            self.in_flight = Some(job);
        }
    }

    /// Ends a job that has run out of time or no longer needs the controller.
    fn finishes_here(&mut self, ctx: &mut Context, job: &Job) -> bool {
        match &job.task {
            Task::ProducerId(Some(caller)) if self.give_producer_id(ctx, *caller) => {}
            Task::ProducerId(None) if !self.producer_ids.is_empty() => {}
            _ if job.expires > ctx.now => return false,
            Task::ProducerId(Some(caller)) => {
                let refusal = InitProducerIdResponse::default().with_producer_epoch(-1);
                ctx.respond(*caller, refusal.with_error_code(ResponseError::CoordinatorLoadInProgress.code()))
            }
            Task::Forward(caller, request) => match timed_out(request, caller.version) {
                Some(response) => ctx.respond(*caller, response),
                None => api::refuse(ctx, *caller, request),
            },
            Task::AutoCreate(_) | Task::ProducerId(None) => {}
        }
        true
    }

    fn give_producer_id(&mut self, ctx: &mut Context, caller: Caller) -> bool {
        let Some(id) = self.producer_ids.next() else { return false };
        ctx.respond(caller, InitProducerIdResponse::default().with_producer_id(id.into()));
        true
    }
}

impl Task {
    fn request(&self, ctx: &Context, broker_epoch: i64) -> (i16, Request) {
        match self {
            Self::Forward(caller, request) => {
                let mut request = Request::clone(request);
                if let Request::IncrementalAlterConfigs(request) = &mut request {
                    request.resources.retain(|resource| !is_another_broker(ctx, resource));
                }
                (caller.version, request)
            }
            Self::AutoCreate(name) => {
                let own =
                    |key| if ctx.config.properties.contains_key(key) { ctx.config.number(key) } else { -1 };
                let usual = || {
                    CreatableTopic::default()
                        .with_num_partitions(own("num.partitions") as i32)
                        .with_replication_factor(
                            own("default.replication.factor").try_into().unwrap_or(i16::MAX),
                        )
                };
                let topic = super::coordinator::internal_topic(ctx, name)
                    .unwrap_or_else(usual)
                    .with_name(name.clone());
                (CREATE_TOPICS_VERSION, CreateTopicsRequest::default().with_topics(vec![topic]).into())
            }
            Self::ProducerId(_) => {
                let request = AllocateProducerIdsRequest::default().with_broker_id(ctx.config.id.into());
                (0, request.with_broker_epoch(broker_epoch).into())
            }
        }
    }
}

/// As in Kafka, a change to one broker's settings must be sent to that broker.
fn is_another_broker(ctx: &Context, resource: &AlterConfigsResource) -> bool {
    let name = &resource.resource_name;
    resource.resource_type == BROKER_RESOURCE && !name.is_empty() && name.parse() != Ok(ctx.config.id)
}

fn refuse_other_brokers(ctx: &Context, request: &Request, response: &mut Response) {
    let (Request::IncrementalAlterConfigs(request), Response::IncrementalAlterConfigs(response)) =
        (request, response)
    else {
        return;
    };
    let others = request.resources.iter().filter(|resource| is_another_broker(ctx, resource));
    response.responses.extend(others.map(|resource| {
        let message = format!("This is broker {}, not {}.", ctx.config.id, resource.resource_name);
        refused_resource(resource, ResponseError::InvalidRequest.code())
            .with_error_message(Some(message.into()))
    }));
}

fn refused_resource(resource: &AlterConfigsResource, code: i16) -> AlterConfigsResourceResponse {
    AlterConfigsResourceResponse::default()
        .with_error_code(code)
        .with_error_message(None)
        .with_resource_type(resource.resource_type)
        .with_resource_name(resource.resource_name.clone())
}

fn timed_out(request: &Request, version: i16) -> Option<Response> {
    let code = ResponseError::RequestTimedOut.code();
    Some(match request {
        Request::CreateTopics(request) => {
            let failed = CreatableTopicResult::default().with_error_code(code).with_error_message(None);
            let topics = request.topics.iter().map(|topic| failed.clone().with_name(topic.name.clone()));
            CreateTopicsResponse::default().with_topics(topics.collect()).into()
        }
        Request::CreatePartitions(request) => {
            let failed = CreatePartitionsTopicResult::default().with_error_code(code);
            let topics = request.topics.iter().map(|topic| failed.clone().with_name(topic.name.clone()));
            CreatePartitionsResponse::default().with_results(topics.collect()).into()
        }
        Request::DeleteTopics(request) => {
            let failed = DeletableTopicResult::default().with_error_code(code);
            let topics = api::topics_to_delete(request)
                .map(|(name, id)| failed.clone().with_name(name).with_topic_id(id));
            DeleteTopicsResponse::default().with_responses(topics.collect()).into()
        }
        Request::IncrementalAlterConfigs(request) => {
            let resources = request.resources.iter().map(|resource| refused_resource(resource, code));
            IncrementalAlterConfigsResponse::default().with_responses(resources.collect()).into()
        }
        Request::ElectLeaders(request) => {
            let failed =
                |index: &i32| PartitionResult::default().with_partition_id(*index).with_error_code(code);
            let topics = request.topic_partitions.iter().flatten().map(|topic| {
                let result = ReplicaElectionResult::default().with_topic(topic.topic.clone());
                result.with_partition_result(topic.partitions.iter().map(failed).collect())
            });
            let response =
                ElectLeadersResponse::default().with_error_code(if version > 0 { code } else { 0 });
            response.with_replica_election_results(topics.collect()).into()
        }
        Request::AlterPartitionReassignments(_) => {
            AlterPartitionReassignmentsResponse::default().with_error_code(code).into()
        }
        Request::ListPartitionReassignments(_) => {
            ListPartitionReassignmentsResponse::default().with_error_code(code).into()
        }
        Request::UnregisterBroker(_) => UnregisterBrokerResponse::default().with_error_code(code).into(),
        _ => return None,
    })
}
