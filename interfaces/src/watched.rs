use std::cell::{Ref, RefCell};
use std::future::poll_fn;
use std::task::{Poll, Waker};

/// A value on the run's one thread, whose changes can be waited for.
#[derive(Default)]
pub struct Watched<T> {
    value: RefCell<T>,
    waiting: RefCell<Vec<Waker>>,
}

impl<T> Watched<T> {
    /// Drop it before changing the value or waiting.
    pub fn get(&self) -> Ref<'_, T> {
        self.value.borrow()
    }

    pub fn change(&self, change: impl FnOnce(&mut T)) {
        change(&mut self.value.borrow_mut());
        self.waiting.borrow_mut().drain(..).for_each(Waker::wake);
    }

    pub async fn until(&self, mut condition: impl FnMut(&T) -> bool) {
        poll_fn(|context| {
            if condition(&self.get()) {
                return Poll::Ready(());
            }
            let mut waiting = self.waiting.borrow_mut();
            if !waiting.iter().any(|waker| waker.will_wake(context.waker())) {
                waiting.push(context.waker().clone());
            }
            Poll::Pending
        })
        .await
    }
}
