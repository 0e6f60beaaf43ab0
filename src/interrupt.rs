//! Ctrl-C. The first asks the run to heal and check what there is; a second ends it at once.

use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use futures::FutureExt;
use highwater_interfaces::Clock;
use highwater_nemesis::Stop;
use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::flag;

/// A flag that is polled on the run's clock works in real and in virtual time alike.
const POLL: Duration = Duration::from_millis(100);

#[derive(Clone, Default)]
pub struct Interrupt {
    raised: Arc<AtomicBool>,
    /// The process that waits for this one's result, if any.
    parent: Option<u32>,
}

impl Interrupt {
    pub fn on_signals() -> std::io::Result<Self> {
        let interrupt = Self::default();
        for signal in [SIGINT, SIGTERM] {
            flag::register_conditional_shutdown(
                signal,
                crate::EXIT_INCONCLUSIVE.into(),
                interrupt.raised.clone(),
            )?;
            flag::register(signal, interrupt.raised.clone())?;
        }
        Ok(interrupt)
    }

    /// Ends this process once `parent` is gone. It does not heal first: a successor may want its folder.
    pub fn ending_with(self, parent: u32) -> Self {
        Self { parent: Some(parent), ..self }
    }

    pub fn raise(&self) {
        self.raised.store(true, Ordering::SeqCst);
    }

    pub fn was_raised(&self) -> bool {
        if self.parent.is_some_and(|parent| parent != std::os::unix::process::parent_id()) {
            std::process::exit(crate::EXIT_INCONCLUSIVE.into());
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
}
