//! Tests of the public API. This binary also stands in for `highwater node`, a helper service and `java -version`.

mod command_file;
mod faults;
mod lab;
mod lifecycle;
mod resolving;
mod tier_kafka;
mod tier_sandbox;
mod wire;

use std::process::{Command, Stdio};

use libtest_mimic::{Arguments, Failed, Trial};

type Tests = &'static [(&'static str, fn())];

/// Lists a module's tests.
#[macro_export]
macro_rules! tests {
    ($($name:ident),* $(,)?) => {
        pub const TESTS: $crate::Tests = &[$((concat!(module_path!(), "::", stringify!($name)), $name)),*];
    };
}

fn main() -> anyhow::Result<()> {
    highwater_sandbox::run_helper_if_asked();
    let all = [
        command_file::TESTS,
        lifecycle::TESTS,
        resolving::TESTS,
        tier_kafka::TESTS,
        tier_sandbox::TESTS,
        wire::TESTS,
    ];
    let tests = all.concat().into_iter().map(|(name, test)| (name.trim_start_matches("cluster::"), test));
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    match &arguments.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["node", file] => highwater_broker::serve(file),
        ["resolve", target] => lab::resolved(target, &lab::plan(&[])).map(drop),
        ["-version"] => {
            eprintln!("openjdk version {:?}", std::env::var("FAKE_JAVA")?);
            Ok(())
        }
        ["listen", address] => {
            std::net::TcpListener::bind(address)?.incoming().for_each(drop);
            Ok(())
        }
        ["alone", wanted] => {
            tests.filter(|(name, _)| name == wanted).for_each(|(_, test)| test());
            Ok(())
        }
        _ => libtest_mimic::run(&Arguments::from_args(), tests.map(trial).collect()).exit(),
    }
}

fn trial((name, test): (&'static str, fn())) -> Trial {
    if name.starts_with("tier_") {
        return Trial::test(name, move || alone(name)).with_ignored_flag(true);
    }
    Trial::test(name, move || {
        test();
        Ok(())
    })
}

/// Entering the sandbox needs a process with one thread.
fn alone(name: &str) -> Result<(), Failed> {
    let status =
        Command::new(std::env::current_exe()?).args(["alone", name]).stdin(Stdio::null()).status()?;
    if status.success() { Ok(()) } else { Err(status.into()) }
}
