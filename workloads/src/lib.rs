//! What is done to a cluster other than faults: its topics, the workloads, the probes and the final read.
//!
//! Everything reaches the cluster through [`highwater_interfaces`], so it runs the same on a virtual clock.
//! Nothing here knows how faults are made.

mod canary;
mod client_settings;
mod crew;
mod final_read;
mod groups;
mod payload;
mod plan;
mod probes;
mod readers;
mod requests;
mod topic;
mod transactions;
mod transform;
mod trimming;
mod workers;
mod writers;

pub use client_settings::check_client_settings;
pub use final_read::final_read;
pub use plan::{Rate, Workload, WorkloadPlan};
pub use probes::Probes;
pub use topic::{TopicError, TopicPlan, create_topics};
pub use workers::Workers;
