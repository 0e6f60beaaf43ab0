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
        while self.0.last().is_none_or(|(last, _)| *last != epoch) {
            // A leader that wrote nothing leaves an entry that the next batches replace, even those of the epoch before.
            if self.0.pop_if(|(other, start)| *other > epoch || *start >= start_offset).is_none() {
                self.0.push((epoch, start_offset));
            }
        }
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_epoch_keeps_its_start_when_it_goes_on_after_an_empty_one() {
        let mut epochs = Epochs::default();
        for (epoch, start) in [(9, 0), (15, 205), (24, 232), (15, 232), (25, 300)] {
            epochs.assign(epoch, start);
        }
        assert_eq!(epochs.0, [(9, 0), (15, 205), (25, 300)]);
    }
}
