//! What plain and sandboxed machines do alike.

use std::io::{self, BufRead, BufReader, ErrorKind, Write};
use std::net::TcpStream;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Duration;

use highwater_sandbox::{Discard, Discarded, Program, power_loss};
use nix::sys::signal::{Signal, killpg};
use nix::unistd::Pid;

use crate::fixture::*;
use crate::guest::RECORD;
use crate::script::{self, Op};

crate::cases![
    a_program_gets_its_arguments_environment_and_log,
    bad_programs_get_clear_errors,
    kill_reaps_descendants_even_when_paused,
    pause_holds_until_resume,
    terminate_lets_a_paused_program_finish,
    a_machine_outlives_the_thread_that_started_it,
    unsynced_data_is_remembered_across_kills,
    joint_power_loss_keeps_every_acknowledged_record,
    any_sequence_keeps_its_promises,
    nothing_is_left_after_the_harness_is_killed,
];

fn a_program_gets_its_arguments_environment_and_log(lab: &Lab) {
    let machine = lab.machine("a");
    let mut step =
        program(&machine, &["sh", "-c", r#"echo "$1"; echo "$WORD" >&2; pwd -P; exit 3"#, "sh", "$a; b"]);
    step.env.push(("WORD".into(), "two words".into()));
    for _ in 0..2 {
        assert_eq!(machine.run(&step, LIMIT).unwrap().code(), Some(3));
    }
    assert_eq!(log(&machine), format!("$a; b\ntwo words\n{}\n", machine.data_dir().display()).repeat(2));

    machine.start(&shell(&machine, "sleep 600 & kill -9 $$")).unwrap();
    assert_eq!(eventually("its end", || machine.exit_status().unwrap()).signal(), Some(9));
    assert!(machine.pause().unwrap_err().to_string().contains("no program is running"));
    succeed(&machine, &shell(&machine, "true"));
}

fn bad_programs_get_clear_errors(lab: &Lab) {
    let machine = lab.machine("a");
    let sleep = program(&machine, &["sleep", "600"]);
    for (bad, message) in [
        (program(&machine, &[]), "a: the command is empty"),
        (program(&machine, &["no-such-program"]), "a: cannot run no-such-program"),
        (Program { log: lab.path("no/log"), ..sleep.clone() }, "a: cannot open the log"),
        (Program { working_dir: Some(lab.path("no")), ..sleep.clone() }, "a: cannot use the working folder"),
    ] {
        let error = machine.start(&bad).unwrap_err().to_string();
        assert!(error.starts_with(message), "{error}");
    }
    assert_eq!(machine.run(&sleep, Duration::from_millis(20)).unwrap_err().kind(), ErrorKind::TimedOut);
    machine.start(&sleep).unwrap();
    assert_eq!(machine.start(&sleep).unwrap_err().kind(), ErrorKind::ResourceBusy);
    assert_eq!(
        power_loss(&[&machine, &machine], Discard::All, 0).unwrap_err().to_string(),
        "a is listed twice"
    );
}

fn kill_reaps_descendants_even_when_paused(lab: &Lab) {
    let machine = lab.machine("a");
    for paused in [false, true] {
        let [address, _] = start_echo(&machine);
        round_trip(&connect(address));
        if paused {
            machine.pause().unwrap();
        }
        machine.kill().unwrap();
        assert_eq!(TcpStream::connect(address).unwrap_err().kind(), ErrorKind::ConnectionRefused);
        assert_eq!(machine.exit_status().unwrap(), None);
        machine.kill().unwrap();
    }
    let [address, _] = start_echo(&machine);
    drop(machine);
    assert!(TcpStream::connect_timeout(&address, Duration::from_millis(100)).is_err());
}

fn pause_holds_until_resume(lab: &Lab) {
    let machine = lab.machine("a");
    let mut stream = connect(start_echo(&machine)[0]);
    round_trip(&stream);
    machine.pause().unwrap();
    stream.write_all(b"held").unwrap();
    assert_silent(&stream);
    machine.resume().unwrap();
    expect_bytes(&stream, b"held");

    machine.kill().unwrap();
    machine.start(&shell(&machine, "while :; do ls >listing; done")).unwrap();
    for _ in 0..50 {
        machine.pause().expect("a program that keeps forking can be paused");
        machine.resume().unwrap();
    }
}

fn terminate_lets_a_paused_program_finish(lab: &Lab) {
    let machine = lab.machine("a");
    machine.start(&shell(&machine, "trap 'exit 7' TERM; echo ready; while :; do sleep 0.01; done")).unwrap();
    eventually("the trap", || log(&machine).contains("ready").then_some(()));
    machine.pause().unwrap();
    machine.terminate().unwrap();
    assert_eq!(eventually("its end", || machine.exit_status().unwrap()).code(), Some(7));
}

fn a_machine_outlives_the_thread_that_started_it(lab: &Lab) {
    let start = || {
        let machine = lab.machine("a");
        (start_echo(&machine)[0], machine)
    };
    let (address, machine) = std::thread::scope(|scope| scope.spawn(start).join().unwrap());
    round_trip(&connect(address));
    assert_eq!(machine.exit_status().unwrap(), None);
}

fn unsynced_data_is_remembered_across_kills(lab: &Lab) {
    let machine = lab.machine("a");
    succeed(&machine, &shell(&machine, "mkdir folder && printf set-up >folder/settings"));
    machine.make_durable().unwrap();
    let write = |offset| Op::Write { name: "log".into(), offset, len: 2, fill: b'x' };
    succeed(&machine, &script::program(&machine, &[write(0), Op::Sync("log".into()), write(2)]));
    succeed(&machine, &script::program(&machine, &[write(4)]));
    assert_eq!(read(&machine, "log").unwrap(), b"xxxxxx");

    machine.start(&program(&machine, &["sleep", "600"])).unwrap();
    machine.pause().unwrap();
    assert_eq!(cut_power(&machine, Discard::All, 0), Discarded { bytes: 4, files: 1 });
    assert_eq!(cut_power(&machine, Discard::All, 0), Discarded::default());
    succeed(&machine, &shell(&machine, "cat folder/settings log"));
    assert_eq!(log(&machine), "set-upxx");
}

fn joint_power_loss_keeps_every_acknowledged_record(lab: &Lab) {
    let machines = [&lab.machine("a"), &lab.machine("b")];
    for seed in 0..15 {
        for machine in machines {
            let before = log(machine).len();
            machine.start(&guest(machine, &["acknowledge"])).unwrap();
            eventually("an acknowledgement", || (log(machine).len() > before).then_some(()));
        }
        assert_eq!(power_loss(&machines, Discard::All, seed).unwrap().len(), 2);
        for machine in machines {
            let (acknowledged, records) = (log(machine), read(machine, "records").unwrap());
            assert_eq!(acknowledged.trim_matches('.'), "", "the program saw the disk fail");
            assert!(records.starts_with(&RECORD.repeat(acknowledged.len())));
        }
    }
}

fn any_sequence_keeps_its_promises(lab: &Lab) {
    let mut lossy = 0;
    for seed in 0..90 {
        let machine = lab.machine(&format!("seed-{seed}"));
        let ops = script::generate(seed, lab.sandbox.is_some());
        succeed(&machine, &script::program(&machine, &ops));
        assert!(script::read_files(machine.data_dir()) == script::intact(&ops), "seed {seed}");
        lossy += u32::from(cut_power(&machine, DISCARDS[seed as usize % 3], seed).bytes > 0);
        assert!(
            script::keeps_its_promises(&ops, &script::read_files(machine.data_dir())),
            "seed {seed}: {ops:?}"
        );
    }
    assert!(lossy > 45, "only {lossy} sequences lost anything");
}

/// A harness whose every descendant holds its standard output open.
pub fn victim(kind: &str, dir: &Path) {
    // SAFETY: nothing in this new process owns descriptor 8. A shell can name only those up to 9.
    let inherited = unsafe { libc::dup2(libc::STDOUT_FILENO, 8) };
    let lab = Lab::new(kind == "sandbox", dir);
    let machines = [lab.machine("running"), lab.machine("paused")];
    for machine in &machines {
        let script = format!("exec 9>open-file; sleep 600 & echo started >&{inherited}; echo ready; wait");
        machine.start(&shell(machine, &script)).unwrap();
        eventually("the program", || log(machine).contains("ready").then_some(()));
    }
    machines[1].pause().unwrap();
    println!("paused");
    io::stdin().read_line(&mut String::new()).unwrap();
}

fn nothing_is_left_after_the_harness_is_killed(lab: &Lab) {
    let mut command = Command::new(this_executable());
    command.args(["victim", if lab.sandbox.is_some() { "sandbox" } else { "plain" }]).arg(lab.path(""));
    let mut harness = command.process_group(0).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let mut lines = BufReader::new(harness.stdout.take().unwrap()).lines().map(Result::unwrap);
    assert_eq!(lines.by_ref().take(3).collect::<Vec<_>>(), ["started", "started", "paused"]);

    // The whole group, as a terminal or a CI runner would.
    killpg(Pid::from_raw(harness.id() as i32), Signal::SIGKILL).unwrap();
    harness.wait().unwrap();
    let reader = std::thread::spawn(move || lines.count());
    eventually("every process to close the pipe", || reader.is_finished().then_some(()));
    // A mount ends with the last process in its namespace, so only one that leaked into ours could remain.
    #[cfg(linux)]
    assert!(!std::fs::read_to_string("/proc/self/mounts").unwrap().contains(lab.path("").to_str().unwrap()));
}
