//! Hands items to a second thread, in order and in batches.

use std::mem::{replace, take};
use std::panic::resume_unwind;
use std::sync::mpsc::{SyncSender, sync_channel};
use std::thread::{self, JoinHandle};

const BATCH_ITEMS: usize = 1024;
/// Beyond this, `push` waits for the thread.
const MAX_WAITING_BATCHES: usize = 64;

/// The thread folds the items into a state `S`. Even if the relay is only dropped, it gets them all.
pub struct Relay<T, S> {
    batch: Vec<T>,
    running: Option<(SyncSender<Vec<T>>, JoinHandle<S>)>,
}

impl<T: Send + 'static, S: Send + 'static> Relay<T, S> {
    pub fn start(mut state: S, take_batch: fn(&mut S, &[T])) -> std::io::Result<Self> {
        let (sender, batches) = sync_channel::<Vec<T>>(MAX_WAITING_BATCHES);
        let thread = thread::Builder::new().spawn(move || {
            batches.iter().for_each(|batch| take_batch(&mut state, &batch));
            state
        })?;
        Ok(Self { batch: Vec::new(), running: Some((sender, thread)) })
    }
}

impl<T, S> Relay<T, S> {
    pub fn push(&mut self, item: T) {
        self.batch.push(item);
        if self.batch.len() == BATCH_ITEMS
            && let Some((sender, _)) = &self.running
        {
            // This fails only after a panic in the thread, which `finish` passes on.
            let _ = sender.send(replace(&mut self.batch, Vec::with_capacity(BATCH_ITEMS)));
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

impl<T, S> Drop for Relay<T, S> {
    fn drop(&mut self) {
        self.join();
    }
}

#[cfg(test)]
mod tests {
    use std::sync::mpsc::channel;

    use super::*;

    #[test]
    fn every_item_arrives_in_order_even_if_the_relay_is_dropped() {
        let (sender, arrived) = channel();
        let mut relay = Relay::start(sender, |sender, items| sender.send(items.to_vec()).unwrap()).unwrap();
        let items = 0..2 * BATCH_ITEMS + 1;
        items.clone().for_each(|item| relay.push(item));
        drop(relay);
        assert!(arrived.try_iter().flatten().eq(items));
    }

    #[test]
    #[should_panic(expected = "a broken checker")]
    fn a_panic_in_the_thread_reaches_the_caller() {
        let mut relay = Relay::start((), |(), _| panic!("a broken checker")).unwrap();
        (0..2 * MAX_WAITING_BATCHES * BATCH_ITEMS).for_each(|item| relay.push(item));
        relay.finish();
    }
}
