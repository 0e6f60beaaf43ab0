//! Errors with context, locks and bounded waits.

use std::fmt::Display;
use std::io;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::thread;
use std::time::{Duration, Instant};

/// How long the kernel may take over something that is normally instant, such as stopping a process.
pub(crate) const MAX_WAIT: Duration = Duration::from_secs(10);

pub(crate) trait Context<T> {
    /// Puts `what` in front of the error's message and keeps its kind.
    fn context(self, what: impl Display) -> io::Result<T>;
}

impl<T, E: Into<io::Error>> Context<T> for Result<T, E> {
    fn context(self, what: impl Display) -> io::Result<T> {
        self.map_err(|error| {
            let error = error.into();
            io::Error::new(error.kind(), format!("{what}: {error}"))
        })
    }
}

/// Ignores poisoning: cleaning up must still work after a panic.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Calls `poll` until it gives a value, and fails with `TimedOut` if that takes longer than `limit`.
pub(crate) fn wait_for<T>(
    what: &str,
    limit: Duration,
    mut poll: impl FnMut() -> io::Result<Option<T>>,
) -> io::Result<T> {
    let started = Instant::now();
    loop {
        if let Some(value) = poll()? {
            return Ok(value);
        }
        let waited = started.elapsed();
        if waited >= limit {
            return Err(io::Error::new(io::ErrorKind::TimedOut, format!("waited {limit:?} for {what}")));
        }
        thread::sleep((waited / 8).clamp(Duration::from_micros(200), Duration::from_millis(20)));
    }
}
