//! Virtual time, and everything that is due to happen in it.

use std::cell::{Cell, RefCell};
use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use futures::future::LocalBoxFuture;
use highwater_broker::{ConnectionId, SyncId};
use highwater_history::NodeId;
use highwater_interfaces::Clock;

use crate::clients::ClientIndex;
use crate::network::Side;

/// A length of time, or the time since the run began.
pub type Nanos = u64;

pub const MICROSECOND: Nanos = 1000;
pub const MILLISECOND: Nanos = 1000 * MICROSECOND;
pub const SECOND: Nanos = 1000 * MILLISECOND;
pub const NEVER: Nanos = Nanos::MAX;

pub const WALL_CLOCK_START: Duration = highwater_interfaces::VIRTUAL_EPOCH;

pub fn nanos(length: Duration) -> Nanos {
    length.as_nanos().try_into().unwrap_or(NEVER)
}

pub enum Due {
    Wake(Waker),
    /// The oldest packet from this side reaches the other.
    Packet(ConnectionId, Side),
    Node(NodeId),
    Sync(NodeId, SyncId),
    Client(ClientIndex),
}

/// An entry's place in the queue. Entries for one instant keep the order in which they were made.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Ticket {
    at: Nanos,
    serial: u64,
}

/// A shared handle on the one queue.
#[derive(Clone, Default)]
pub struct Timeline(Rc<Queue>);

#[derive(Default)]
struct Queue {
    now: Cell<Nanos>,
    serial: Cell<u64>,
    /// Sorted, with the earliest last. It holds a few dozen entries and most new ones go near the end, so this
    /// beats a tree, and unlike in a heap a cancelled entry really leaves.
    entries: RefCell<Vec<(Ticket, Due)>>,
}

impl Timeline {
    pub fn now(&self) -> Nanos {
        self.0.now.get()
    }

    pub fn wall_clock(&self) -> Duration {
        WALL_CLOCK_START + Duration::from_nanos(self.now())
    }

    pub fn schedule(&self, at: Nanos, due: Due) -> Ticket {
        let ticket = Ticket { at: at.max(self.now()), serial: self.0.serial.get() };
        self.0.serial.set(ticket.serial + 1);
        self.insert(ticket, due);
        ticket
    }

    pub fn cancel(&self, ticket: Ticket) {
        let mut entries = self.0.entries.borrow_mut();
        if let Some(index) = entries.iter().position(|(other, _)| other.serial == ticket.serial) {
            entries.remove(index);
        }
    }

    /// Jumps to the next entry.
    pub fn advance(&self) -> Option<Due> {
        let (ticket, due) = self.0.entries.borrow_mut().pop()?;
        self.0.now.set(ticket.at);
        Some(due)
    }

    pub fn sleep(&self, until: Nanos) -> Sleep {
        Sleep { timeline: self.clone(), until, waiting: None }
    }

    fn insert(&self, ticket: Ticket, due: Due) {
        let mut entries = self.0.entries.borrow_mut();
        let index = entries.iter().rposition(|(other, _)| *other > ticket).map_or(0, |later| later + 1);
        entries.insert(index, (ticket, due));
    }
}

impl Clock for Timeline {
    fn now(&self) -> Duration {
        Duration::from_nanos(Timeline::now(self))
    }

    fn sleep_until(&self, deadline: Duration) -> LocalBoxFuture<'static, ()> {
        Box::pin(self.sleep(nanos(deadline)))
    }
}

pub struct Sleep {
    timeline: Timeline,
    until: Nanos,
    waiting: Option<(Ticket, Waker)>,
}

impl Future for Sleep {
    type Output = ();

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<()> {
        if self.timeline.now() >= self.until {
            return Poll::Ready(());
        }
        let waker = context.waker();
        match &mut self.waiting {
            Some((_, known)) if known.will_wake(waker) => {}
            // The entry keeps its place, because `will_wake` may answer differently from build to build.
            Some((ticket, known)) => {
                known.clone_from(waker);
                let ticket = *ticket;
                self.timeline.cancel(ticket);
                self.timeline.insert(ticket, Due::Wake(waker.clone()));
            }
            None => {
                if self.until != NEVER {
                    let ticket = self.timeline.schedule(self.until, Due::Wake(waker.clone()));
                    self.waiting = Some((ticket, waker.clone()));
                }
            }
        }
        Poll::Pending
    }
}

impl Drop for Sleep {
    fn drop(&mut self) {
        if let Some((ticket, _)) = self.waiting {
            self.timeline.cancel(ticket);
        }
    }
}

/// The one timer of a node or client. Most deadlines move later with every message, so the timer is only ever moved
/// earlier, and its owner must expect it to fire with nothing to do.
#[derive(Default)]
pub struct Alarm(Option<Ticket>);

impl Alarm {
    pub fn ring_by(&mut self, timeline: &Timeline, at: Nanos, due: Due) {
        if at < self.0.map_or(NEVER, |ticket| ticket.at) {
            self.cancel(timeline);
            self.0 = Some(timeline.schedule(at, due));
        }
    }

    pub fn rang(&mut self) {
        self.0 = None;
    }

    pub fn cancel(&mut self, timeline: &Timeline) {
        if let Some(ticket) = self.0.take() {
            timeline.cancel(ticket);
        }
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;

    #[test]
    fn a_dropped_sleep_leaves_nothing_behind() {
        let timeline = Timeline::default();
        assert_eq!(timeline.sleep(SECOND).now_or_never(), None);
        assert!(timeline.advance().is_none());
    }

    #[test]
    fn an_alarm_rings_once_at_its_earliest_time() {
        let (timeline, mut alarm) = (Timeline::default(), Alarm::default());
        for at in [5, 3, 9] {
            alarm.ring_by(&timeline, at, Due::Node(1));
        }
        assert!(timeline.advance().is_some());
        assert_eq!(timeline.now(), 3);
        assert!(timeline.advance().is_none());
    }
}
