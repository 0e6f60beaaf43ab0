//! Whole clusters of cores, in memory and on a virtual clock.

mod admin;
mod bugs;
mod client;
mod cluster;
mod compaction;
mod config;
mod controller;
mod disk;
mod durability;
mod elections;
mod extreme_values;
mod groups;
mod protocol;
mod quirks;
mod random_faults;
mod reassignment;
mod recreation;
mod replication;
mod settings;
mod timestamps;
