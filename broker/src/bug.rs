//! Bugs that `highwater.bug` plants, to show that the checker finds them. Each is one condition in the code.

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

pub fn check_bug(name: &str) -> Result<(), String> {
    let names: Vec<_> = BUGS.iter().map(|bug| bug.name).collect();
    if names.contains(&name) {
        return Ok(());
    }
    Err(format!("there is no bug `{name}`; choose from {}", names.join(", ")))
}

/// Declares `Bug` and `BUGS` from one list of `Variant(name, workload, source): summary`.
macro_rules! bugs {
    ($($switch:ident($name:literal, $workload:literal, $source:literal): $summary:literal,)+) => {
        #[derive(Debug, Clone, Copy, PartialEq, Eq)]
        pub(crate) enum Bug {
            $($switch,)+
        }

        pub const BUGS: &[BugInfo] = &[$(BugInfo {
            name: $name,
            workload: $workload,
            source: $source,
            summary: $summary,
            switch: Bug::$switch,
        },)+];
    };
}

bugs! {
    ReadPastHw("read-past-hw", "log", "synthetic"):
        "Serves consumers up to the log end instead of the high watermark",
    EarlyHw("early-hw", "log", "synthetic"):
        "Moves the high watermark without waiting for followers",
    AckBeforeReplication("ack-before-replication", "log", "synthetic"):
        "Answers acks=all as soon as the leader has appended",
    NoDedup("no-dedup", "idempotent", "synthetic"):
        "Appends an idempotent producer's retry as if it were new",
    ReadPastLso("read-past-lso", "txn", "synthetic"):
        "Serves read_committed consumers up to the high watermark instead of the last stable offset",
    ForgetAborts("forget-aborts", "txn", "synthetic"):
        "Leaves aborted transactions out of its answers to Fetch",
    DropOffsetCommit("drop-offset-commit", "group", "synthetic"):
        "Acknowledges an offset commit that it keeps only in memory, so a fail-over drops it",
    HwBelowMinIsr("hw-below-min-isr", "log", "KAFKA-15583"):
        "Moves the high watermark while the ISR is below min.insync.replicas",
    TruncateToHw("truncate-to-hw", "log", "KIP-101"):
        "Truncates its log to its own high watermark on becoming a follower",
    EpochEndUnmatched("epoch-end-unmatched", "log", "KIP-279"):
        "Tells a follower where an epoch ends without saying which epoch it matched",
    UnfencedFetch("unfenced-fetch", "log", "KIP-320"):
        "Accepts the fetches of a follower that has missed an election",
    JoinOnStaleHw("join-on-stale-hw", "log", "KAFKA-7128"):
        "Lets a follower into the ISR before it has reached the start of the leader's epoch",
    IsrExpandsLate("isr-expands-late", "log", "KIP-497"):
        "Starts to wait for a replica that it has proposed for the ISR only once the controller answers",
    IsrShrinksEarly("isr-shrinks-early", "log", "KIP-497"):
        "Stops waiting for a replica as soon as it proposes to drop it from the ISR",
    StaleIsrExpansion("stale-isr-expansion", "log", "KIP-903"):
        "Lets a broker into the ISR on a request that was made for its earlier process",
    HwBeforeTruncation("hw-before-truncation", "log", "KAFKA-14704"):
        "Takes the leader's high watermark before it truncates the records that have diverged",
    StaleEndOffset("stale-end-offset", "log", "KIP-207"):
        "Answers ListOffsets as a new leader from a high watermark that is still behind",
    AckOnStepDown("ack-on-step-down", "log", "Redpanda #3003"):
        "Answers a waiting acks=all request with success when it stops leading",
    CommitExposesTail("commit-exposes-tail", "log", "Redpanda #14794"):
        "Makes later acks=1 records readable when an acks=all batch commits",
    OffsetZeroOnError("offset-zero-on-error", "log", "Jepsen, Bufstream 0.1.0"):
        "Answers a write that failed after its append with success at offset 0",
    FetchDropsRecords("fetch-drops-records", "log", "Jepsen, Bufstream 0.1.0"):
        "Leaves records out of a consumer's Fetch answer that would be too large",
    InheritSession("inherit-session", "log", "synthetic"):
        "Lets a restarted broker take over its earlier session, and so its place in the ISR",
    SkipFsync("skip-fsync", "log", "synthetic"):
        "Skips the fsync that flush.messages asks for",
    ReassignEndsEarly("reassign-ends-early", "log", "synthetic"):
        "Ends a reassignment, and takes the new replicas into the ISR, before they have caught up",
    ReassignBelowMinIsr("reassign-below-min-isr", "log", "after KAFKA-15665"):
        "Ends a reassignment although a replica that stays is out of sync, which can leave the ISR below its minimum",
    StaleTopicLog("stale-topic-log", "log", "synthetic"):
        "Keeps a deleted topic's log for its successor, if it missed the deletion",
    RetentionReset("retention-reset", "log", "after KAFKA-17584"):
        "Drops the retention time in its file for Kafka's 7 days, once any broker default for logs is changed",
    StaleLogSettings("stale-log-settings", "log", "synthetic"):
        "Ignores changes to a topic's settings until it restarts",
    FetcherGivesUp("fetcher-gives-up", "log", "after KAFKA-17375"):
        "Stops fetching a partition, until its next leader, once it has had to truncate it",
    MarkersNotResumed("markers-not-resumed", "txn", "after KAFKA-16352"):
        "Sends no markers for a transaction that was ending when this coordinator took it over",
    UnstableAfterAbort("unstable-after-abort", "exactly-once", "after KAFKA-16371"):
        "Keeps an aborted transaction's offsets pending, so that the group's stable offsets cannot be fetched",
    NeverFences("never-fences", "log", "synthetic"):
        "Leaves a silent broker the leader of its partitions, although its session has expired",
}
