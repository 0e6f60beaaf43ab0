use std::pin::pin;
use std::time::Duration;

use futures::future::{Either, LocalBoxFuture, select};

/// What a virtual wall clock shows when a run begins: 2025-01-01 00:00 UTC.
pub const VIRTUAL_EPOCH: Duration = Duration::from_secs(1_735_689_600);

pub trait Clock {
    /// The time since the run began.
    fn now(&self) -> Duration;

    fn sleep_until(&self, deadline: Duration) -> LocalBoxFuture<'static, ()>;

    /// The time since 1970, as in a record's timestamp. The default is for a virtual clock.
    fn wall_clock(&self) -> Duration {
        VIRTUAL_EPOCH + self.now()
    }
}

impl dyn Clock {
    pub fn sleep(&self, length: Duration) -> LocalBoxFuture<'static, ()> {
        self.sleep_until(self.now().saturating_add(length))
    }

    /// Runs `work`, and drops it if `limit` passes first. The work wins a tie, so the order repeats.
    pub async fn within<T>(&self, limit: Duration, work: impl Future<Output = T>) -> Option<T> {
        match select(pin!(work), self.sleep(limit)).await {
            Either::Left((output, _)) => Some(output),
            Either::Right(_) => None,
        }
    }
}
