//! The worker pool. Each of its threads mostly waits for a run in another process.

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::mpsc::{Receiver, Sender, channel};
use std::thread::{self, Scope};
use std::time::Duration;

pub fn cores() -> usize {
    thread::available_parallelism().map_or(1, usize::from)
}

pub struct Pool<'scope, 'env, R> {
    scope: &'scope Scope<'scope, 'env>,
    results: (Sender<thread::Result<R>>, Receiver<thread::Result<R>>),
    /// The jobs whose results have not been taken.
    pub running: usize,
}

impl<'scope, 'env, R: Send + 'scope> Pool<'scope, 'env, R> {
    pub fn new(scope: &'scope Scope<'scope, 'env>) -> Self {
        Self { scope, results: channel(), running: 0 }
    }

    pub fn start(&mut self, job: impl FnOnce() -> R + Send + 'scope) {
        let sender = self.results.0.clone();
        self.running += 1;
        self.scope.spawn(move || sender.send(catch_unwind(AssertUnwindSafe(job))).is_ok());
    }

    /// The result of the next job to end, unless `limit` passes first. A job's panic is passed on.
    pub fn next(&mut self, limit: Duration) -> Option<R> {
        let ended = self.results.1.recv_timeout(limit).ok()?;
        self.running -= 1;
        Some(ended.unwrap_or_else(|panic| resume_unwind(panic)))
    }
}

/// Works on up to `jobs` items at once. The results are in the order of the items.
pub fn map<T: Sync, R: Send>(items: &[T], jobs: usize, work: impl Fn(&T) -> R + Sync) -> Vec<R> {
    let (work, mut waiting, mut done) = (&work, items.iter().enumerate(), Vec::new());
    thread::scope(|scope| {
        let mut pool = Pool::new(scope);
        while done.len() < items.len() {
            for (index, item) in waiting.by_ref().take(jobs - pool.running) {
                pool.start(move || (index, work(item)));
            }
            done.extend(pool.next(Duration::MAX));
        }
    });
    done.sort_by_key(|(index, _)| *index);
    done.into_iter().map(|(_, result)| result).collect()
}

#[test]
#[should_panic(expected = "a broken job")]
fn a_jobs_panic_reaches_the_caller() {
    map(&[1, 2, 3], 2, |item| assert!(*item != 2, "a broken job"));
}
