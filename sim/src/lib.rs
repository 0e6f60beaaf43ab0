//! The simulator: the bundled broker's own core on a virtual clock, network and disk, with clients that behave
//! as librdkafka does.
//!
//! A [`Simulation`] implements the interfaces that plans run on, so the nemesis, workloads and probes are the
//! ones that drive real targets. One seed gives one history. This crate must not know the operating system: it
//! reads no clock, starts no thread and depends on no hash order or floating point.

mod calls;
mod clients;
mod cluster;
mod disk;
mod draw;
mod machine;
mod network;
mod node_settings;
mod rng;
mod simulation;
mod timeline;
mod world;

pub use clients::check_client_setting;
pub use draw::{DRAWN_SIZES_PAYLOAD, DRAWN_SIZES_RATE, DrawnSettings, draw_settings};
pub use simulation::Simulation;
pub use timeline::WALL_CLOCK_START;
