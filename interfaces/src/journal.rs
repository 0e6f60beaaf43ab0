use std::cell::{Cell, Ref, RefCell};
use std::future::poll_fn;
use std::rc::Rc;
use std::task::{Poll, Waker};

use highwater_history::{Entry, Event, Stamp};

use crate::{Clock, View};

/// Where entries go: the file, the checker.
pub type Sink = Box<dyn FnMut(Entry)>;

/// The history being written. It stamps each event, passes it on, and keeps the [`View`] that plans wait on.
pub struct Journal {
    clock: Rc<dyn Clock>,
    last_stamp: Cell<Stamp>,
    sink: RefCell<Sink>,
    view: RefCell<View>,
    waiting: RefCell<Vec<Waker>>,
}

impl Journal {
    pub fn new(clock: Rc<dyn Clock>, sink: Sink) -> Self {
        Self {
            clock,
            last_stamp: Cell::new(0),
            sink: RefCell::new(sink),
            view: RefCell::default(),
            waiting: RefCell::default(),
        }
    }

    /// A stamp above every earlier one, even if the clock has not moved.
    pub fn stamp(&self) -> Stamp {
        let stamp = (self.clock.now().as_nanos() as Stamp).max(self.last_stamp.get() + 1);
        self.last_stamp.set(stamp);
        stamp
    }

    pub fn record(&self, event: Event) {
        let entry = Entry { t: self.stamp(), event };
        self.view.borrow_mut().apply(&entry);
        (self.sink.borrow_mut())(entry);
        self.waiting.borrow_mut().drain(..).for_each(Waker::wake);
    }

    /// What the history says so far. Drop it before recording or waiting.
    pub fn view(&self) -> Ref<'_, View> {
        self.view.borrow()
    }

    /// Waits until the view satisfies `condition`.
    pub async fn until(&self, mut condition: impl FnMut(&View) -> bool) {
        poll_fn(|context| {
            if condition(&self.view()) {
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
