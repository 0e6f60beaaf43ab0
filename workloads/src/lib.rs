//! What is done to a cluster other than faults: its topics, the workloads, the probes and the final read.
//!
//! Everything reaches the cluster through [`highwater_interfaces`], so it runs the same on a virtual clock.
//! Nothing here knows how faults are made.

mod app;
mod client_settings;
mod committed_read;
mod context;
mod delete_records;
mod extras;
mod final_read;
mod groups;
mod late_write;
mod payload;
mod plan;
mod probes;
mod raw_write;
mod readers;
mod recreated;
mod requests;
mod share;
mod tiered;
mod topic;
mod transactions;
mod transform;
mod watchdog;
mod workers;
mod write_check;
mod writers;

pub use app::{AppPlan, IdFormat, Service};
pub use client_settings::check_client_settings;
pub use final_read::final_read;
pub use plan::{Rate, Workload, WorkloadPlan};
pub use probes::Probes;
pub use probes::share_group::start_share_group_at_earliest;
pub use requests::retry;
pub use topic::{TopicError, TopicPlan, create_topics};
pub use watchdog::Watchdog;
pub use workers::Workers;
