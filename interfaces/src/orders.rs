use highwater_history::{Partition, Stamp};

/// What the nemesis has asked the workload to do. The workload records in the history what came of it.
#[derive(Default)]
pub struct Orders {
    /// How many crashes of a client it has asked for so far.
    pub crashes: u64,
    /// Until they are done, or a later step replaces them.
    pub writes: Option<WriteOrder>,
}

#[derive(Clone, Copy, PartialEq)]
pub struct WriteOrder {
    pub given_at: Stamp,
    pub partition: Partition,
    pub count: u64,
}
