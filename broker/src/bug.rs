//! Bugs that `highwater.bug` plants, to show that the checker finds them. Each is one condition in the code.

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Bug {
    ReadPastHw,
    EarlyHw,
    AckBeforeReplication,
    NoDedup,
    ReadPastLso,
    ForgetAborts,
    DropOffsetCommit,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct BugInfo {
    /// The value of `highwater.bug`.
    pub name: &'static str,
    /// The workload that exposes it.
    pub workload: &'static str,
    /// Where the bug is known from.
    pub source: &'static str,
    pub summary: &'static str,
    pub(crate) switch: Bug,
}

pub const BUGS: &[BugInfo] = &[
    BugInfo {
        name: "read-past-hw",
        workload: "log",
        source: "synthetic",
        summary: "Serves consumers up to the log end instead of the high watermark",
        switch: Bug::ReadPastHw,
    },
    BugInfo {
        name: "early-hw",
        workload: "log",
        source: "synthetic",
        summary: "Moves the high watermark without waiting for followers",
        switch: Bug::EarlyHw,
    },
    BugInfo {
        name: "ack-before-replication",
        workload: "log",
        source: "synthetic",
        summary: "Answers acks=all as soon as the leader has appended",
        switch: Bug::AckBeforeReplication,
    },
    BugInfo {
        name: "no-dedup",
        workload: "idempotent",
        source: "synthetic",
        summary: "Appends an idempotent producer's retry as if it were new",
        switch: Bug::NoDedup,
    },
    BugInfo {
        name: "read-past-lso",
        workload: "txn",
        source: "synthetic",
        summary: "Serves read_committed consumers up to the high watermark instead of the last stable offset",
        switch: Bug::ReadPastLso,
    },
    BugInfo {
        name: "forget-aborts",
        workload: "txn",
        source: "synthetic",
        summary: "Leaves aborted transactions out of its answers to Fetch",
        switch: Bug::ForgetAborts,
    },
    BugInfo {
        name: "drop-offset-commit",
        workload: "group",
        source: "synthetic",
        summary: "Acknowledges an offset commit that it keeps only in memory, so a fail-over drops it",
        switch: Bug::DropOffsetCommit,
    },
];
