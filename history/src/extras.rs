//! The unusual but legal things that a workload's clients can be told to do as well.

crate::named_enum! {
    #[non_exhaustive]
    pub enum Extra as "extra" {
        /// Records that are stamped days ago.
        OldTimestamps = "old-timestamps",
        /// Records that are stamped days ahead.
        FutureTimestamps = "future-timestamps",
        /// Batches of just the size that the topic allows, and of one byte more.
        LargeBatches = "large-batches",
        /// A reader that starts at random offsets and timestamps.
        Seeks = "seeks",
        /// A producer that soon gives up on a record.
        GivingUp = "giving-up",
        /// A producer that stalls until its transaction has timed out, and then goes on.
        OverdueTransactions = "overdue-transactions",
        /// Offsets in a transaction, of which one has more metadata than the broker allows.
        LargeMetadata = "large-metadata",
        /// Members with a `group.instance.id`.
        StaticMembers = "static-members",
        /// The topic is compacted.
        Compaction = "compaction",
        /// The final read makes each replica the leader in turn.
        EachLeader = "each-leader",
    }
}
