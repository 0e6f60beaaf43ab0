//! What is done to a cluster other than faults: the topic, the `log` workload, the probes and the final read.
//!
//! Everything reaches the cluster through [`highwater_interfaces`], so it runs the same on a virtual clock.
//! Nothing here knows how faults are made.

mod client_settings;
mod final_read;
mod log;
mod payload;
mod probes;
mod requests;
mod topic;

pub use client_settings::check_client_settings;
pub use final_read::final_read;
pub use log::{LogPlan, LogWorkload, Rate};
pub use probes::Probes;
pub use topic::{TopicError, TopicPlan, create_topic};
