//! Ctrl-C. The first asks the run to heal and check what there is; a second ends it at once, or as soon as it has
//! tidied up what would outlast it.

use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use futures::FutureExt;
use highwater_interfaces::Clock;
use highwater_nemesis::Stop;
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};
use signal_hook::iterator::Signals;
use signal_hook::{SigId, flag};

/// A flag that is polled on the run's clock works in real and in virtual time alike.
const POLL: Duration = Duration::from_millis(100);
const SIGNALS: [i32; 2] = [SIGINT, SIGTERM];

#[derive(Clone, Default)]
pub struct Interrupt {
    raised: Arc<AtomicBool>,
    tidies: Arc<AtomicBool>,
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
        Ok(interrupt)
    }

    /// Ends this process once `parent` is gone. It does not heal first: a successor may want its folder.
    pub fn ending_with(self, parent: u32) -> Self {
        Self { parent: Some(parent), ..self }
    }

    /// From here on, what would have ended the process only abandons the run, and a third signal ends it.
    /// Starts a thread.
    pub fn insist_on_tidying(&self) -> std::io::Result<()> {
        let mut signals = Signals::new(SIGNALS)?;
        self.tidies.store(true, Ordering::SeqCst);
        if hangup_would_end_this_process() {
            flag::register(SIGHUP, self.raised.clone())?;
            flag::register(SIGHUP, self.abandoned.clone())?;
        }
        for shutdown in &self.shutdowns {
            signal_hook::low_level::unregister(*shutdown);
        }
        let (earlier, abandoned) = (usize::from(self.raised.load(Ordering::SeqCst)), self.abandoned.clone());
        let count = move || {
            for (count, _) in (earlier + 1..).zip(signals.forever()) {
                match count {
                    1 => {}
                    2 => abandoned.store(true, Ordering::SeqCst),
                    _ => signal_hook::low_level::exit(crate::EXIT_INCONCLUSIVE.into()),
                }
            }
        };
        std::thread::Builder::new().spawn(count).map(drop)
    }

    pub fn raise(&self) {
        self.raised.store(true, Ordering::SeqCst);
    }

    pub fn was_raised(&self) -> bool {
        if self.parent.is_some_and(|parent| parent != std::os::unix::process::parent_id()) {
            if !self.tidies.load(Ordering::SeqCst) {
                std::process::exit(crate::EXIT_INCONCLUSIVE.into());
            }
            self.raise();
            self.abandoned.store(true, Ordering::SeqCst);
        }
        self.raised.load(Ordering::SeqCst)
    }

    pub fn stop(&self, clock: Rc<dyn Clock>) -> Stop {
        let interrupt = self.clone();
        let raised = async move {
            while !interrupt.was_raised() {
                clock.sleep(POLL).await;
            }
        };
        raised.boxed_local().shared()
    }

    pub async fn abandoned(&self, clock: &(dyn Clock + 'static)) {
        while !(self.was_raised() && self.abandoned.load(Ordering::SeqCst)) {
            clock.sleep(POLL).await;
        }
    }
}

/// Under `nohup` it is ignored, and a handler would undo that.
fn hangup_would_end_this_process() -> bool {
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    let ignored =
        status.lines().find_map(|line| u64::from_str_radix(line.strip_prefix("SigIgn:")?.trim(), 16).ok());
    ignored.is_some_and(|signals| signals & (1 << (SIGHUP - 1)) == 0)
}
