//! Where each leader epoch starts in a log.

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct EpochEnd {
    pub epoch: i32,
    pub end_offset: i64,
}

/// Epochs with their start offsets, both ascending. It is rebuilt from the batches, so it has no file.
#[derive(Default)]
pub(super) struct Epochs(Vec<(i32, i64)>);

impl Epochs {
    #[inline]
    pub fn assign(&mut self, epoch: i32, start_offset: i64) {
        if self.0.last().is_some_and(|(last, _)| *last == epoch) {
            return;
        }
        // A leader that wrote nothing leaves an entry that the next writer's batches replace.
        while self.0.pop_if(|(other, start)| *other >= epoch || *start >= start_offset).is_some() {}
        self.0.push((epoch, start_offset));
    }

    pub fn truncate(&mut self, end_offset: i64) {
        self.0.retain(|(_, start)| *start < end_offset);
    }

    pub fn first(&self) -> Option<i32> {
        self.0.first().map(|(epoch, _)| *epoch)
    }

    /// The largest epoch not above `requested` and where it ends, as `LeaderEpochFileCache.endOffsetFor`.
    pub fn end_of(&self, requested: i32, log_end: i64) -> Option<EpochEnd> {
        if requested >= 0 && self.0.last().is_some_and(|(latest, _)| *latest == requested) {
            return Some(EpochEnd { epoch: requested, end_offset: log_end });
        }
        let (floor, higher) = self.0.split_at(self.0.partition_point(|(epoch, _)| *epoch <= requested));
        let epoch = floor.last().map(|(epoch, _)| *epoch);
        let (_, start) = higher.first().filter(|_| requested >= 0)?;
        Some(EpochEnd { epoch: epoch.unwrap_or(requested), end_offset: *start })
    }
}
