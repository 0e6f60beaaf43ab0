use std::pin::pin;
use std::time::Duration;

use futures::future::{Either, LocalBoxFuture, select};

pub trait Clock {
    /// The time since the run began.
    fn now(&self) -> Duration;

    fn sleep_until(&self, deadline: Duration) -> LocalBoxFuture<'static, ()>;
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
