//! Removing the front of a log: by age, by size, or because its start was moved. Only whole, committed segments go.

use super::Log;
use crate::DiskOp;
use crate::config::TopicConfig;
use crate::context::Context;

impl Log {
    /// Never beyond the high watermark, and never back.
    pub fn raise_start_offset(&mut self, offset: i64) {
        self.start_offset = self.start_offset.max(offset.min(self.high_watermark));
    }

    /// The start offset, if it is not the first segment's base offset.
    pub fn moved_start_offset(&self) -> Option<i64> {
        (self.start_offset > self.base_offset).then_some(self.start_offset)
    }

    pub fn apply_retention(&mut self, ctx: &mut Context, config: &TopicConfig) {
        let mut remaining = self.size();
        let may_go = |place: &usize| {
            let (bytes, end) = (self.bytes_of(*place), self.end_of_segment(*place));
            remaining -= bytes.end - bytes.start;
            let newest = self.segments[*place].max_timestamp;
            let is_old = |limit| newest >= 0 && ctx.now_ms().saturating_sub(newest) > limit;
            let is_surplus = |limit| remaining >= limit;
            let is_due = end <= self.start_offset
                || config.retention_ms.is_some_and(is_old)
                || config.retention_bytes.is_some_and(is_surplus);
            is_due && !bytes.is_empty() && end <= self.high_watermark
        };
        let count = (0..self.segments.len()).take_while(may_go).count();
        if count == 0 {
            return;
        }
        self.cleaner.abandon(ctx);
        if count == self.segments.len() {
            self.roll_empty_segment(ctx);
        }
        // Oldest first, so that a crash leaves no gap.
        self.segments[..count]
            .iter()
            .for_each(|segment| ctx.disk(DiskOp::Remove { path: segment.path.clone() }));
        self.replace_segments(count, None);
        self.raise_start_offset(self.base_offset);
        self.transactions.forget_below(self.base_offset);
        ctx.log(format!("{}: deleted {count} segments; the log starts at {}", self.name, self.start_offset));
    }
}
