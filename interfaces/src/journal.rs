use std::cell::{Cell, Ref, RefCell};
use std::rc::Rc;

use highwater_history::{Entry, Event, Stamp};

use crate::{Clock, View, Watched};

/// Where entries go: the file, the checker.
pub type Sink = Box<dyn FnMut(Entry)>;

/// The history being written. It stamps each event, passes it on, and keeps the [`View`] that plans wait on.
pub struct Journal {
    clock: Rc<dyn Clock>,
    last_stamp: Cell<Stamp>,
    sink: RefCell<Sink>,
    view: Watched<View>,
}

impl Journal {
    pub fn new(clock: Rc<dyn Clock>, sink: Sink) -> Self {
        Self { clock, last_stamp: Cell::new(0), sink: RefCell::new(sink), view: Watched::default() }
    }

    /// A stamp above every earlier one, even if the clock has not moved.
    pub fn stamp(&self) -> Stamp {
        let stamp = (self.clock.now().as_nanos() as Stamp).max(self.last_stamp.get() + 1);
        self.last_stamp.set(stamp);
        stamp
    }

    pub fn record(&self, event: Event) {
        let entry = Entry { t: self.stamp(), event };
        self.view.change(|view| view.apply(&entry));
        (self.sink.borrow_mut())(entry);
    }

    /// What the history says so far. Drop it before recording or waiting.
    pub fn view(&self) -> Ref<'_, View> {
        self.view.get()
    }

    /// Waits until the view satisfies `condition`.
    pub async fn until(&self, condition: impl FnMut(&View) -> bool) {
        self.view.until(condition).await
    }
}
