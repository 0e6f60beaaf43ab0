//! The simulator, through the interfaces that plans use.

mod clients;
mod determinism;
mod faults;
mod lab;
mod operations;
mod settings;
