//! Keeps secrets out of what a run stores and prints, since people attach that to bug reports.
//!
//! A setting's value is stored only if [`is_harmless`]. Text from another program can repeat any value, so each secret
//! that the process sees is given to [`hide`], and such text goes through [`scrub`] or into a [`Log`].

mod config_file;
mod hidden;
mod log;
mod names;
mod parts;
mod piped_log;
mod private_folder;

pub use config_file::redact_config;
pub use hidden::{hidden_values, hide, hide_embedded, hide_environment, hide_setting, hide_variable, scrub};
pub use log::Log;
pub use names::is_harmless;
pub use piped_log::PipedLog;
pub use private_folder::{PrivateFolder, abandoned_folders, remove_abandoned_folders};

/// Replaces a secret.
pub const REDACTED: &str = "[redacted]";

/// A panic elsewhere must not stop the clean-up, so a poisoned lock is used as it is.
fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}
