use std::time::Duration;

use highwater_history::{NodeId, Partition, Stamp};

/// What the nemesis has asked the workload to do. The workload records in the history what came of it.
#[derive(Default)]
pub struct Orders {
    /// How many crashes of a client it has asked for so far.
    pub crashes: u64,
    /// How many times it has asked for the topic to be recreated.
    pub recreations: u64,
    /// Until they are done, or a later step replaces them.
    pub writes: Option<WriteOrder>,
    /// The broker whose shutdown is to be watched.
    pub shutdown: Option<NodeId>,
    /// The furthest that any clock has been set forward, and back. A timer that was set meanwhile can be that late.
    pub clock_shifts: [Duration; 2],
}

#[derive(Clone, Copy, PartialEq)]
pub struct WriteOrder {
    pub given_at: Stamp,
    pub partition: Partition,
    pub count: u64,
    /// The write is to reach the leader only after its transaction has been aborted.
    pub is_late: bool,
}
