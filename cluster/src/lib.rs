//! Runs a Kafka-compatible cluster, or attaches to one, and applies faults to it.
//!
//! A run sees every kind of cluster as a [`Backend`]. Behind it, a [`ProcessCluster`] runs local processes, in the
//! sandbox or on loopback behind relays, and [`docker`] and [`external`] have clusters of their own.
//! Each target is one module. This crate knows nothing of the checker.

mod backend;
mod bundled;
mod clock;
mod command;
mod conditions;
pub mod docker;
pub mod external;
mod features;
mod kafka;
mod launcher;
mod layout;
mod logs;
mod network;
mod node;
mod ports;
mod process;
mod programs;
mod properties;
mod ready;
mod relay;
mod setup;
mod spec;
mod target;
mod tcp;
mod toml_file;

pub use backend::{Backend, ClientAccess, RunSetup, Running, SandboxMode, resolve};
pub use clock::TokioClock;
pub use external::ExternalBackend;
pub use kafka::{Distribution, JavaClient, JavaProgram};
pub use ports::Ports;
pub use process::ProcessCluster;
pub use setup::HostListeners;
pub use spec::TargetSpec;
pub use target::ResolvedTarget;
pub use tcp::TcpWire;
pub use toml_file::parse_toml;

/// Runs `work` on a runtime of its own, and does not wait for a name lookup that it has given up on.
pub fn block_on<T>(work: impl Future<Output = anyhow::Result<T>>) -> anyhow::Result<T> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let outcome = runtime.block_on(work);
    runtime.shutdown_background();
    outcome
}

/// A panic elsewhere must not stop the clean-up, so a poisoned lock is used as it is.
fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}

/// Runs a call that waits on processes or disks without stalling the relays and probes.
async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> anyhow::Result<T> + Send + 'static,
) -> anyhow::Result<T> {
    tokio::task::spawn_blocking(work).await?
}
