//! Tests of whole machines. This executable is also their helpers, their programs and their harnesses.
#![allow(unsafe_code)]

#[cfg(linux)]
mod ext4;
mod fixture;
#[cfg(linux)]
mod fuse;
mod guest;
mod journal;
mod lifecycle;
mod memory;
#[cfg(linux)]
mod network;
mod script;

use std::process::Command;

use fixture::Lab;
use libtest_mimic::{Arguments, Trial};

/// A test and its name.
type Case = (&'static str, fn(&Lab));

#[macro_export]
macro_rules! cases {
    ($($test:ident),* $(,)?) => { pub const CASES: &[$crate::Case] = &[$((stringify!($test), $test)),*]; };
}

/// Each group's name says which tier it needs.
const GROUPS: &[(&str, &[Case])] = &[
    ("memory", memory::CASES),
    ("plain", lifecycle::CASES),
    ("plain", journal::CASES),
    #[cfg(linux)]
    ("tier_sandbox", lifecycle::CASES),
    #[cfg(linux)]
    ("tier_sandbox", fuse::CASES),
    #[cfg(linux)]
    ("tier_sandbox", network::CASES),
    #[cfg(linux)]
    ("tier_root", ext4::CASES),
];

fn main() {
    highwater_sandbox::run_helper_if_asked();
    let args: Vec<String> = std::env::args().skip(1).collect();
    let mut tests = GROUPS
        .iter()
        .flat_map(|(group, cases)| cases.iter().map(move |(name, test)| (format!("{group}::{name}"), *test)));
    match &args.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["guest", args @ ..] => guest::main(args),
        ["victim", kind, dir] => lifecycle::victim(kind, dir.as_ref()),
        ["alone", wanted] => {
            let (name, test) = tests.find(|(name, _)| name == wanted).expect("no such test");
            test(&Lab::new(name.starts_with("tier_sandbox"), &std::env::temp_dir()));
        }
        _ => libtest_mimic::run(&Arguments::from_args(), tests.map(|(name, _)| trial(name)).collect()).exit(),
    }
}

/// Runs a test in a process of its own, since only one without threads can enter a sandbox.
fn trial(name: String) -> Trial {
    let ignored = name.starts_with("tier_");
    let run = Trial::test(name.clone(), move || {
        let output = Command::new(std::env::current_exe()?).args(["alone", &name]).output()?;
        if output.status.success() { Ok(()) } else { Err(String::from_utf8_lossy(&output.stderr).into()) }
    });
    run.with_ignored_flag(ignored)
}
