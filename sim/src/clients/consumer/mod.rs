//! The fetching half of a consumer: one fetch in flight to each broker.

mod cursor;
mod requests;

use futures::channel::mpsc::UnboundedSender;
use highwater_history::{NodeId, Offset, Partition};
use highwater_interfaces::ConsumerReport;
use highwater_wire::{Response, ResponseError};

use cursor::{Cursor, Need};

use super::{Role, Session, Settings, means_stale_leader};
use crate::network::Network;
use crate::timeline::{MILLISECOND, Nanos};

/// librdkafka's fixed wait before it repeats a failed ListOffsets or OffsetForLeaderEpoch.
const QUERY_BACKOFF: Nanos = 500 * MILLISECOND;

pub struct Consuming {
    reports: UnboundedSender<ConsumerReport>,
    /// A member reads what it is assigned. Any other consumer reads every partition that it hears of.
    is_member: bool,
    /// In order of partition.
    cursors: Vec<Cursor>,
    fetch_bytes: i32,
    metadata_answers: u64,
    requests_sent: u64,
}

#[derive(Clone, Copy)]
pub struct PendingRequest {
    serial: u64,
    need: Need,
}

impl Consuming {
    pub fn new(reports: UnboundedSender<ConsumerReport>, is_member: bool, settings: &Settings) -> Self {
        let (cursors, fetch_bytes) = (Vec::new(), settings.partition_fetch_bytes);
        Self { reports, is_member, cursors, fetch_bytes, metadata_answers: 0, requests_sent: 0 }
    }

    /// A new one starts at the beginning.
    fn cursor(&mut self, partition: Partition) -> &mut Cursor {
        let at = self.cursors.binary_search_by_key(&partition, |cursor| cursor.partition);
        let at = at.unwrap_or_else(|at| {
            self.cursors.insert(at, Cursor::new(partition, self.fetch_bytes));
            at
        });
        &mut self.cursors[at]
    }

    pub fn unassign(&mut self, partition: Partition) {
        let cursor = self.cursor(partition);
        (cursor.need, cursor.awaited, cursor.epoch) = (Need::Nothing, None, None);
    }

    /// With no offset, from the beginning.
    pub fn assign(&mut self, partition: Partition, offset: Option<Offset>) {
        let cursor = self.cursor(partition);
        match offset {
            Some(offset) => cursor.start_at(offset),
            None => cursor.reset(),
        }
    }

    fn ask(&mut self, at: usize, node: NodeId, session: &mut Session<PendingRequest>, network: &mut Network) {
        self.requests_sent += 1;
        let pending = PendingRequest { serial: self.requests_sent, need: self.cursors[at].need };
        let (topics, settings, now) = (&session.metadata.topics, &session.settings, session.timers.now);
        let mut deadline = now + settings.socket_timeout;
        let (version, request) = match pending.need {
            Need::Nothing => return,
            Need::Start => requests::start(topics, &self.cursors[at], settings),
            Need::Validation => requests::validation(topics, &self.cursors[at]),
            Need::Records => {
                deadline += settings.fetch_wait_ms as Nanos * MILLISECOND;
                let mut positions = Vec::new();
                for cursor in self.cursors.iter_mut().filter(|it| it.awaited.is_none() && it.retry_at <= now)
                {
                    if cursor.need == Need::Records && cursor.source() == Some(node) {
                        cursor.awaited = Some(pending.serial);
                        positions.push((cursor.partition, requests::position(cursor)));
                    }
                }
                // Only the first partition is sure to get a batch above the limit, so each gets its turn.
                let first = session.timers.rng.between(0, positions.len() as u64 - 1);
                positions.rotate_left(first as usize);
                requests::fetch(&session.metadata, positions, settings)
            }
        };
        self.cursors[at].awaited = Some(pending.serial);
        session.send(node, version, request, Some((deadline, pending)), network);
    }

    /// Takes one partition's part of a response. Returns its cursor if the response is current and has no error.
    fn accept(
        &mut self,
        session: &mut Session<PendingRequest>,
        pending: PendingRequest,
        (topic, index): (&str, i32),
        error_code: i16,
    ) -> Option<&mut Cursor> {
        let partition = session.metadata.topics.number(topic, index)?;
        let cursor = self.cursors.iter_mut().find(|cursor| cursor.partition == partition)?;
        cursor.awaited.take_if(|serial| *serial == pending.serial)?;
        let Some(error) = ResponseError::try_from_code(error_code) else { return Some(cursor) };
        cursor.retry_at = retry_time(session, pending);
        // After any error from a follower, go back to the leader.
        if cursor.follower.take().is_some() || means_stale_leader(error) {
            session.refresh_leaders();
        } else if error == ResponseError::OffsetOutOfRange {
            cursor.reset();
        } else {
            tell(&self.reports, ConsumerReport::Error(format!("partition {partition}: Broker: {error}")));
        }
        None
    }
}

impl Role for Consuming {
    type Work = PendingRequest;

    fn advance(&mut self, session: &mut Session<PendingRequest>, network: &mut Network) {
        if !self.is_member
            && std::mem::replace(&mut self.metadata_answers, session.metadata.answers)
                != self.metadata_answers
        {
            session.metadata.listed().into_iter().for_each(|partition| _ = self.cursor(partition));
        }
        self.cursors.iter_mut().for_each(|cursor| cursor.follow(&session.metadata));
        // Fetches go last: a broker answers in order, and a fetch can wait long.
        for fetches in [false, true] {
            for at in 0..self.cursors.len() {
                let cursor = &mut self.cursors[at];
                cursor
                    .follower
                    .take_if(|follower| !session.ready(*follower, network) && session.has_lost(*follower));
                if let Some(node) = cursor.source()
                    && cursor.awaited.is_none()
                    && fetches == (cursor.need == Need::Records)
                    && session.timers.reached(cursor.retry_at)
                    && session.ready(node, network)
                    && !(fetches && session.awaits(node, |pending| pending.need == Need::Records))
                {
                    self.ask(at, node, session, network);
                }
            }
        }
    }

    fn answered(
        &mut self,
        session: &mut Session<PendingRequest>,
        node: NodeId,
        pending: PendingRequest,
        response: Response,
    ) {
        match response {
            Response::Fetch(body) => {
                let reports = self.reports.clone();
                for topic in body.responses {
                    let Some(name) = session.metadata.name_of(topic.topic_id) else { continue };
                    for part in topic.partitions {
                        let name = (name.as_str(), part.partition_index);
                        let Some(cursor) = self.accept(session, pending, name, part.error_code) else {
                            continue;
                        };
                        cursor.aborted = part.aborted_transactions.unwrap_or_default();
                        let data = part.records.unwrap_or_default();
                        if part.preferred_read_replica.0 >= 0 {
                            (cursor.follower, cursor.retry_at) =
                                (Some(part.preferred_read_replica.0), retry_time(session, pending));
                        } else if !cursor
                            .read(data, node, session.settings.check_crcs, &|it| tell(&reports, it))
                        {
                            cursor.retry_at = retry_time(session, pending);
                        }
                    }
                }
            }
            Response::ListOffsets(body) => {
                for (topic, part) in
                    body.topics.iter().flat_map(|it| it.partitions.iter().map(|part| (&it.name, part)))
                {
                    if let Some(cursor) =
                        self.accept(session, pending, (topic, part.partition_index), part.error_code)
                    {
                        cursor.start_at(part.offset);
                    }
                }
            }
            Response::OffsetForLeaderEpoch(body) => {
                for (topic, part) in
                    body.topics.iter().flat_map(|it| it.partitions.iter().map(|part| (&it.topic, part)))
                {
                    if let Some(cursor) =
                        self.accept(session, pending, (topic, part.partition), part.error_code)
                    {
                        cursor.validate(part.leader_epoch, part.end_offset);
                    }
                }
            }
            _ => {}
        }
        // For any partition that the answer left out.
        self.unanswered(session, pending);
    }

    fn unanswered(&mut self, session: &mut Session<PendingRequest>, pending: PendingRequest) {
        for cursor in self.cursors.iter_mut().filter(|cursor| cursor.awaited == Some(pending.serial)) {
            (cursor.awaited, cursor.retry_at) = (None, retry_time(session, pending));
        }
    }

    fn report_error(&self, error: String) {
        tell(&self.reports, ConsumerReport::Error(error));
    }
}

fn retry_time(session: &Session<PendingRequest>, pending: PendingRequest) -> Nanos {
    let fetching = pending.need == Need::Records;
    session.timers.now + if fetching { session.settings.fetch_error_backoff } else { QUERY_BACKOFF }
}

fn tell(reports: &UnboundedSender<ConsumerReport>, report: ConsumerReport) {
    // The workload may have stopped listening.
    let _ = reports.unbounded_send(report);
}
