//! Hands items to a second thread, in order and in batches.

use std::mem::{replace, take};
use std::panic::resume_unwind;
use std::sync::mpsc::{SyncSender, sync_channel};
use std::thread::{self, JoinHandle};

/// In records. Enough that handing a batch over costs little, and few enough to stay in the processor's cache.
const BATCH_WEIGHT: usize = 8_192;
/// An item takes about as much room as this many records, beside those that it holds.
const ITEM_WEIGHT: usize = 8;
const MOST_ITEMS: usize = BATCH_WEIGHT / ITEM_WEIGHT;

/// The thread folds the items into a state `S`. It gets them all, even if this is only dropped.
pub struct BatchThread<T, S> {
    batch: Vec<T>,
    weight: usize,
    running: Option<(SyncSender<Vec<T>>, JoinHandle<S>)>,
}

impl<T: Send + 'static, S: Send + 'static> BatchThread<T, S> {
    /// `push` waits for the thread once that is `most_waiting` batches behind.
    pub fn start(mut state: S, most_waiting: usize, take_batch: fn(&mut S, &[T])) -> std::io::Result<Self> {
        let (sender, batches) = sync_channel::<Vec<T>>(most_waiting);
        let thread = thread::Builder::new().spawn(move || {
            batches.iter().for_each(|batch| take_batch(&mut state, &batch));
            state
        })?;
        Ok(Self { batch: Vec::new(), weight: 0, running: Some((sender, thread)) })
    }
}

impl<T, S> BatchThread<T, S> {
    /// `records` is how many the item holds.
    pub fn push(&mut self, item: T, records: usize) {
        self.batch.push(item);
        self.weight += ITEM_WEIGHT + records;
        if self.weight >= BATCH_WEIGHT
            && let Some((sender, _)) = &self.running
        {
            self.weight = 0;
            // This fails only after a panic in the thread, which `finish` passes on.
            let _ = sender.send(replace(&mut self.batch, Vec::with_capacity(MOST_ITEMS)));
        }
    }

    pub fn finish(mut self) -> S {
        self.join().expect("it runs until now").unwrap_or_else(|panic| resume_unwind(panic))
    }

    fn join(&mut self) -> Option<thread::Result<S>> {
        let (sender, thread) = self.running.take()?;
        let _ = sender.send(take(&mut self.batch));
        drop(sender);
        Some(thread.join())
    }
}

impl<T, S> Drop for BatchThread<T, S> {
    fn drop(&mut self) {
        self.join();
    }
}

#[cfg(test)]
mod tests {
    use std::sync::mpsc::channel;

    use super::*;

    #[test]
    fn every_item_arrives_in_order_even_after_a_drop() {
        let (sender, arrived) = channel();
        let mut thread =
            BatchThread::start(sender, 1, |sender, items| sender.send(items.to_vec()).unwrap()).unwrap();
        let items = 0..2 * MOST_ITEMS + 1;
        items.clone().for_each(|item| thread.push(item, 0));
        drop(thread);
        assert!(arrived.try_iter().flatten().eq(items));
    }

    #[test]
    #[should_panic(expected = "a broken checker")]
    fn a_panic_in_the_thread_reaches_the_caller() {
        let mut thread = BatchThread::start((), 1, |(), _| panic!("a broken checker")).unwrap();
        (0..4 * MOST_ITEMS).for_each(|item| thread.push(item, 0));
        thread.finish();
    }
}
