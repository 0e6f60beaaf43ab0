//! Sets `cfg(linux)`, behind which stands all code that only Linux can run.

use std::env::var;

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    println!("cargo::rustc-check-cfg=cfg(linux)");
    if var("CARGO_FEATURE_LINUX").is_ok() && var("CARGO_CFG_TARGET_OS").is_ok_and(|os| os == "linux") {
        println!("cargo::rustc-cfg=linux");
    }
}
