//! What a detector reports: one thing that went wrong, and the details that the permission rules need about it.

use std::ops::Range;

use highwater_history::{
    ClientId, Epoch, ErrorCode, Expectation, NodeId, Offset, Partition, Stall, Stamp, Suspect,
};

use crate::Kind;
use crate::cluster::LogId;
use crate::cluster::leadership::LeaderTerm;
use crate::facts::cleanup::Deletion;
use crate::facts::clients::Call;
use crate::facts::records::RecordId;

pub struct Anomaly<'a> {
    pub kind: Kind,
    /// A sentence that says what was seen.
    pub what: &'static str,
    pub partition: Option<Partition>,
    pub subject: Subject<'a>,
    /// Set if several copies of one record can show the anomaly, so that the record is counted once.
    pub copy_of: Option<RecordId>,
}

impl<'a> Anomaly<'a> {
    pub fn new(kind: Kind, what: &'static str, partition: Partition, subject: Subject<'a>) -> Self {
        Self { kind, what, partition: Some(partition), subject, copy_of: None }
    }

    pub fn of_copy(self, record: RecordId) -> Self {
        Self { copy_of: Some(record), ..self }
    }
}

/// What an anomaly is about. A `transaction` is an index into `Transactions::all`.
pub enum Subject<'a> {
    /// The brokers' own responses prove it.
    Brokers,
    /// Only a client library's reports show it.
    Reports,
    /// A record sent with acks=0 that nobody read, and that is not in the final log.
    Unsent,
    /// A duplicate: the record is stored at both ends of `between`. With `overtaken_by`, a reordering: that record was
    /// sent later, but is stored at `between.start`.
    Resend {
        record: RecordId,
        overtaken_by: Option<RecordId>,
        between: Range<Offset>,
    },
    /// A record that was sent to a deleted topic is in its successor.
    Inherited(RecordId),
    Jump(&'a Jump),
    /// A group skipped this record. `reset` is the last call that reset the group's offsets.
    GroupGap {
        skipped: (Offset, RecordId),
        /// When the group last made progress or the member was opened, whichever is later.
        since: Stamp,
        at: Stamp,
        reset: Option<Call>,
        /// The group's commit, in a deleted topic of the same name, of the offset that it went on from.
        inherited: Option<Call>,
    },
    /// A coordinator returned an offset other than the one that `expected` had committed.
    GroupOffset {
        expected: Option<Call>,
        /// When the coordinator last returned the expected offset.
        last_shown: Option<Stamp>,
        /// The earlier commits of the offset that it returned instead. None if it returned no offset.
        earlier: Option<Vec<Call>>,
        at: Stamp,
    },
    /// The latest offset had been `earlier` in the first of these epochs, and was lower in the second.
    EndOffset {
        earlier: Offset,
        epochs: (Epoch, Epoch),
        at: Stamp,
    },
    /// A replica served a record that the final log does not have at that offset.
    ReplicaRead {
        record: Option<RecordId>,
        offset: Offset,
        at: Stamp,
    },
    Deletion(Deletion),
    /// This replica has a key's old value, and lacks the tombstone that was acknowledged at `offset`.
    Resurrected {
        node: NodeId,
        tombstone: RecordId,
        offset: Offset,
    },
    /// After the run, this replica and the leader differ in whether they have this record, or in whether it committed.
    OnReplica {
        node: NodeId,
        record: RecordId,
    },
    /// This replica's last stable offset stays at a transaction that has ended in the leader's log.
    Frozen {
        node: NodeId,
        transaction: Option<usize>,
    },
    /// The final log, up to this offset, contradicts the answer to a lookup by timestamp.
    TimeLookup {
        offset: Offset,
        asked: Stamp,
    },
    /// The markers are not what the producer asked for. `early_ends` lists the premature EndTxn requests that would
    /// explain them: true for a commit, false for an abort.
    Markers {
        transaction: usize,
        early_ends: &'static [bool],
    },
    /// The transaction has no marker on one of its partitions.
    Hanging {
        transaction: usize,
    },
    /// A read_committed consumer was given this record of the transaction.
    TransactionRead {
        transaction: usize,
        record: RecordId,
        at: Stamp,
    },
    /// This input has too many committed outputs, or none. Consecutive inputs often go wrong together: `last_in_row` is
    /// the transaction that wrote the first output of the last input in that row.
    Output {
        input: RecordId,
        offset: Offset,
        outputs: &'a [RecordId],
        last_in_row: Option<usize>,
    },
    /// A service lost or repeated an id that it had been sent, or had confirmed, at `since`.
    Service {
        expect: Expectation,
        since: Stamp,
        /// The loss or repeat had happened by this time.
        until: Stamp,
        input_offset: Option<Offset>,
        advice: &'static str,
    },
    /// A share group gave a record to the second member after it had confirmed the first one's acceptance.
    Redelivery {
        record: Option<RecordId>,
        members: [ClientId; 2],
        confirmed: Stamp,
        again: Stamp,
        lock: Stamp,
    },
    /// A share group skipped a record that had `deliveries_left` deliveries left at the start of `during`.
    Dropped {
        record: RecordId,
        offset: Offset,
        during: Range<Stamp>,
        deliveries_left: u64,
        members: usize,
        departures: usize,
    },
    /// A node exited by itself.
    Exit {
        at: Stamp,
        /// The gist of its log.
        error: Option<&'a str>,
        timed_out_under_fault: bool,
        had_full_disk: bool,
    },
    /// The healed cluster did not recover in the time that it was given.
    NoRecovery,
    /// A partition that only an unclean election could give a leader.
    Stranded {
        has_new_minimum: bool,
    },
    /// If it is a last stable offset, `transaction` is the one that is open there.
    Stalled {
        suspect: &'a Suspect,
        stall: &'a Stall,
        transaction: Option<usize>,
    },
    /// A node logged a problem, perhaps while a fault was ending its process.
    Logged {
        was_ending: bool,
        of_failed_folder: bool,
        error: Option<&'a str>,
    },
    /// With a `producer`, it is fatal to that producer's transactions.
    ErrorCode {
        code: ErrorCode,
        at: Stamp,
        producer: Option<FailedProducer>,
    },
    UncleanElection {
        log: LogId,
        term: &'a LeaderTerm,
    },
    /// Writes stopped for longer than the user's limit.
    Outage,
}

#[derive(Clone, Copy)]
pub struct FailedProducer {
    pub client: ClientId,
    /// When it was opened, or an earlier producer with its id that never became ready.
    pub since: Stamp,
    /// There was such an earlier producer, or a later one has been opened.
    pub has_rival: bool,
    /// Its latest transaction began longer ago than its timeout.
    pub is_overdue: bool,
}

#[derive(Clone, Copy)]
pub struct PolledRecord {
    pub offset: Offset,
    pub record: RecordId,
    pub epoch: Option<Epoch>,
    pub read_at: Stamp,
}

impl PolledRecord {
    pub fn next_offset(self) -> Offset {
        self.offset.saturating_add(1)
    }
}

/// Two records in a row that a consumer was given, and that are not at neighbouring offsets.
pub struct Jump {
    pub client: ClientId,
    pub partition: Partition,
    /// Where the consumer was to begin.
    pub start: Offset,
    /// None at its first record.
    pub from: Option<PolledRecord>,
    pub to: PolledRecord,
    pub at: Stamp,
    /// When the consumer got its first record, or last went back or skipped records that may have been deleted.
    pub last_moved: Stamp,
    /// The first record that the consumer skipped, if it jumped forward.
    pub skipped: Option<(Offset, RecordId)>,
}

impl Jump {
    pub fn due(&self) -> Offset {
        self.from.map_or(self.start, PolledRecord::next_offset)
    }

    pub fn goes_back(&self) -> bool {
        self.to.offset < self.due()
    }
}
