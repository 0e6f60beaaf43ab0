//! Ctrl-C and SIGTERM. The first asks the run to heal and check what there is; a second ends it at once, or as soon as it has
//! cleaned up what would outlast it.
//!
//! SIGHUP counts as the first, but never as a later one: a terminal that closes often sends it twice.

use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use futures::FutureExt;
use highwater_interfaces::Clock;
use highwater_nemesis::Stop;
use highwater_sandbox::processes;
use nix::sys::signal::Signal;
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};
use signal_hook::iterator::Signals;
use signal_hook::{SigId, flag};

/// A flag that is polled on the run's clock works in real and in virtual time alike.
const POLL: Duration = Duration::from_millis(100);
const SIGNALS: [i32; 2] = [SIGINT, SIGTERM];

#[derive(Clone, Default)]
pub struct Interrupt {
    raised: Arc<AtomicBool>,
    cleans_up: Arc<AtomicBool>,
    abandoned: Arc<AtomicBool>,
    /// The handlers that end the process at the second signal.
    shutdowns: Vec<SigId>,
    /// The process that waits for this one's result, if any.
    parent: Option<u32>,
}

impl Interrupt {
    pub fn on_signals() -> std::io::Result<Self> {
        let mut interrupt = Self::default();
        for signal in SIGNALS {
            let raised = interrupt.raised.clone();
            interrupt.shutdowns.push(flag::register_conditional_shutdown(
                signal,
                crate::EXIT_INCONCLUSIVE.into(),
                raised,
            )?);
            flag::register(signal, interrupt.raised.clone())?;
        }
        if let Some(signal) = hangup() {
            flag::register(signal, interrupt.raised.clone())?;
        }
        Ok(interrupt)
    }

    /// Ends this process once `parent` is gone. It does not heal first: a successor may want its folder.
    pub(crate) fn ending_with(self, parent: u32) -> Self {
        Self { parent: Some(parent), ..self }
    }

    /// From here on, what would have ended the process only abandons the run, and a third signal ends it.
    /// Starts a thread.
    pub(crate) fn clean_up_before_exit(&self) -> std::io::Result<()> {
        let mut signals = Signals::new(SIGNALS.into_iter().chain(hangup()))?;
        self.cleans_up.store(true, Ordering::SeqCst);
        for shutdown in &self.shutdowns {
            signal_hook::low_level::unregister(*shutdown);
        }
        let (mut count, abandoned) =
            (usize::from(self.raised.load(Ordering::SeqCst)), self.abandoned.clone());
        let listen = move || {
            for signal in signals.forever() {
                count = if signal == SIGHUP { count.max(1) } else { count + 1 };
                match count {
                    1 => {}
                    2 => abandoned.store(true, Ordering::SeqCst),
                    _ => signal_hook::low_level::exit(crate::EXIT_INCONCLUSIVE.into()),
                }
            }
        };
        std::thread::Builder::new().spawn(listen).map(drop)
    }

    pub fn raise(&self) {
        self.raised.store(true, Ordering::SeqCst);
    }

    pub fn was_raised(&self) -> bool {
        if self.parent.is_some_and(|parent| parent != std::os::unix::process::parent_id()) {
            if !self.cleans_up.load(Ordering::SeqCst) {
                std::process::exit(crate::EXIT_INCONCLUSIVE.into());
            }
            self.raise();
            self.abandoned.store(true, Ordering::SeqCst);
        }
        self.raised.load(Ordering::SeqCst)
    }

    pub(crate) fn stop(&self, clock: Rc<dyn Clock>) -> Stop {
        let interrupt = self.clone();
        let raised = async move {
            while !interrupt.was_raised() {
                clock.sleep(POLL).await;
            }
        };
        raised.boxed_local().shared()
    }

    pub(crate) async fn abandoned(&self, clock: &(dyn Clock + 'static)) {
        while !(self.was_raised() && self.abandoned.load(Ordering::SeqCst)) {
            clock.sleep(POLL).await;
        }
    }
}

fn hangup() -> Option<i32> {
    (!processes::is_ignored(Signal::SIGHUP)).then_some(SIGHUP)
}
