//! A consumer with fixed partitions and no group: one fetch in flight to each leader.

mod cursor;
mod requests;

use futures::channel::mpsc::UnboundedSender;
use highwater_history::{NodeId, Partition};
use highwater_interfaces::ConsumerReport;
use highwater_wire::{Response, ResponseError};

use cursor::{Cursor, Need};

use super::{Role, Session, Settings, blames_leader};
use crate::network::Network;
use crate::timeline::{MILLISECOND, Nanos};

/// librdkafka's fixed wait before it repeats a failed ListOffsets or OffsetForLeaderEpoch.
const QUERY_BACKOFF: Nanos = 500 * MILLISECOND;

pub struct Consuming {
    reports: UnboundedSender<ConsumerReport>,
    /// By partition.
    cursors: Vec<Cursor>,
    questions: u64,
}

#[derive(Clone, Copy)]
pub struct Question {
    serial: u64,
    need: Need,
}

impl Consuming {
    pub fn new(reports: UnboundedSender<ConsumerReport>, partitions: u32, settings: &Settings) -> Self {
        let cursor = |partition| Cursor::new(partition, settings.partition_fetch_bytes);
        Self { reports, cursors: (0..).take(partitions as usize).map(cursor).collect(), questions: 0 }
    }

    fn ask(&mut self, at: usize, node: NodeId, session: &mut Session<Question>, network: &mut Network) {
        self.questions += 1;
        let question = Question { serial: self.questions, need: self.cursors[at].need };
        let (topic, settings, now) = (session.metadata.topic.clone(), &session.settings, session.pacer.now);
        let mut deadline = now + settings.socket_timeout;
        let (version, request) = match question.need {
            Need::Start => requests::start(topic, &self.cursors[at], settings),
            Need::Validation => requests::validation(topic, &self.cursors[at]),
            Need::Records => {
                deadline += settings.fetch_wait_ms as Nanos * MILLISECOND;
                let mut positions = Vec::new();
                for cursor in self.cursors.iter_mut().filter(|it| it.awaited.is_none() && it.retry_at <= now)
                {
                    if cursor.need == Need::Records && cursor.leader.node == Some(node) {
                        cursor.awaited = Some(question.serial);
                        positions.push(requests::position(cursor));
                    }
                }
                // Only the first partition is sure to get a batch above the limit, so each gets its turn.
                let first = session.pacer.dice.between(0, positions.len() as u64 - 1);
                positions.rotate_left(first as usize);
                requests::fetch(topic, positions, settings)
            }
        };
        self.cursors[at].awaited = Some(question.serial);
        session.send(node, version, request, Some((deadline, question)), network);
    }

    /// Takes one partition's part of an answer. Gives its cursor if the answer is current and no error.
    fn accept(
        &mut self,
        session: &mut Session<Question>,
        question: Question,
        partition: Partition,
        error_code: i16,
    ) -> Option<&mut Cursor> {
        let cursor = self.cursors.get_mut(partition as usize)?;
        cursor.awaited.take_if(|serial| *serial == question.serial)?;
        let Some(error) = ResponseError::try_from_code(error_code) else { return Some(cursor) };
        cursor.retry_at = retry_time(session, question);
        if blames_leader(error) {
            session.doubt_leaders();
        } else if error == ResponseError::OffsetOutOfRange {
            cursor.reset();
        } else {
            tell(&self.reports, ConsumerReport::Error(format!("partition {partition}: Broker: {error}")));
        }
        None
    }
}

impl Role for Consuming {
    type Work = Question;

    fn advance(&mut self, session: &mut Session<Question>, network: &mut Network) {
        self.cursors.iter_mut().for_each(|cursor| cursor.follow(&session.metadata));
        // Fetches go last: a broker answers in order, and a fetch can wait long.
        for fetches in [false, true] {
            for at in 0..self.cursors.len() {
                let cursor = &self.cursors[at];
                if let Some(node) = cursor.leader.node
                    && cursor.awaited.is_none()
                    && fetches == (cursor.need == Need::Records)
                    && session.pacer.reached(cursor.retry_at)
                    && session.ready(node, network)
                    && !(fetches && session.awaits(node, |question| question.need == Need::Records))
                {
                    self.ask(at, node, session, network);
                }
            }
        }
    }

    fn answered(
        &mut self,
        session: &mut Session<Question>,
        node: NodeId,
        question: Question,
        response: Response,
    ) {
        match response {
            Response::Fetch(body) => {
                for part in body.responses.into_iter().flat_map(|topic| topic.partitions) {
                    let index = part.partition_index;
                    if self.accept(session, question, index, part.error_code).is_some() {
                        let (cursor, data) =
                            (&mut self.cursors[index as usize], part.records.unwrap_or_default());
                        if !cursor
                            .read(data, node, session.settings.check_crcs, &|it| tell(&self.reports, it))
                        {
                            cursor.retry_at = retry_time(session, question);
                        }
                    }
                }
            }
            Response::ListOffsets(body) => {
                for part in body.topics.iter().flat_map(|topic| &topic.partitions) {
                    if let Some(cursor) =
                        self.accept(session, question, part.partition_index, part.error_code)
                    {
                        cursor.start_at(part.offset);
                    }
                }
            }
            Response::OffsetForLeaderEpoch(body) => {
                for part in body.topics.iter().flat_map(|topic| &topic.partitions) {
                    if let Some(cursor) = self.accept(session, question, part.partition, part.error_code) {
                        cursor.validate(part.leader_epoch, part.end_offset);
                    }
                }
            }
            _ => {}
        }
        // For any partition that the answer left out.
        self.unanswered(session, question);
    }

    fn unanswered(&mut self, session: &mut Session<Question>, question: Question) {
        for cursor in self.cursors.iter_mut().filter(|cursor| cursor.awaited == Some(question.serial)) {
            (cursor.awaited, cursor.retry_at) = (None, retry_time(session, question));
        }
    }

    fn report_trouble(&self, trouble: String) {
        tell(&self.reports, ConsumerReport::Error(trouble));
    }
}

fn retry_time(session: &Session<Question>, question: Question) -> Nanos {
    let fetching = question.need == Need::Records;
    session.pacer.now + if fetching { session.settings.fetch_error_backoff } else { QUERY_BACKOFF }
}

fn tell(reports: &UnboundedSender<ConsumerReport>, report: ConsumerReport) {
    // The workload may have stopped listening.
    let _ = reports.unbounded_send(report);
}
