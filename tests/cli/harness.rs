use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Output, Stdio};
use std::time::{Duration, Instant};

use nix::sys::signal::{SigHandler, Signal, kill, signal};
use nix::unistd::Pid;
use serde_json::Value;
use tempfile::TempDir;

pub fn highwater(arguments: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_highwater"));
    command.args(arguments.split_whitespace()).current_dir(env!("CARGO_MANIFEST_DIR"));
    command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
    command
}

/// As on a machine that has none, so that a test does the same on one that has.
pub fn without_java(command: &mut Command) -> &mut Command {
    command.env("JAVA_HOME", "/nonexistent")
}

/// For a test that sends these signals. The tests themselves may be ignoring them, under `nohup` or as a shell's
/// background job, and a child would inherit that.
#[allow(unsafe_code)]
pub fn with_default_signals(command: &mut Command) -> &mut Command {
    // SAFETY: `signal` is async-signal-safe, installs no handler here, and the closure does not allocate.
    unsafe {
        command.pre_exec(|| {
            for inherited in [Signal::SIGHUP, Signal::SIGINT, Signal::SIGQUIT] {
                signal(inherited, SigHandler::SigDfl)?;
            }
            Ok(())
        })
    }
}

/// One that has kafka-python.
pub fn python() -> String {
    std::env::var("HIGHWATER_TEST_PYTHON").unwrap_or("python3".to_owned())
}

pub fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).into_owned()
}

/// A run that is under way.
pub struct Running {
    pub child: Child,
    folder: TempDir,
}

impl Running {
    pub fn start(arguments: &str) -> Self {
        Self::spawn(&mut highwater(&format!("run {arguments}")))
    }

    pub fn spawn(command: &mut Command) -> Self {
        let folder = TempDir::new().unwrap();
        let child = command.arg("--json").arg("--out").arg(folder.path()).spawn().unwrap();
        Self { child, folder }
    }

    pub fn folder(&self) -> &Path {
        self.folder.path()
    }

    pub fn wait_for_event(&mut self, kind: &str) {
        let history = self.folder().join("history.jsonl");
        wait_until(kind, || {
            assert!(self.child.try_wait().unwrap().is_none(), "the run ended before any {kind} event");
            std::fs::read_to_string(&history).is_ok_and(|text| text.contains(&format!("\"type\":\"{kind}\"")))
        });
    }

    pub fn signal(&self, signal: Signal) {
        kill(Pid::from_raw(self.child.id().cast_signed()), signal).unwrap();
    }

    pub fn finish(self) -> Run {
        Run::new(self.child.wait_with_output().unwrap(), self.folder)
    }
}

pub struct Run {
    pub code: Option<i32>,
    /// Null if there was none.
    pub result: Value,
    pub stderr: String,
    folder: TempDir,
}

impl Run {
    pub fn of(arguments: &str) -> Self {
        Running::start(arguments).finish()
    }

    fn new(output: Output, folder: TempDir) -> Self {
        let result = if output.stdout.is_empty() {
            Value::Null
        } else {
            serde_json::from_slice(&output.stdout).unwrap()
        };
        Self { code: output.status.code(), result, stderr: text(&output.stderr), folder }
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn count(&self, name: &str) -> u64 {
        self.result["counts"][name].as_u64().unwrap_or_else(|| panic!("no count {name}: {}", self.stderr))
    }

    pub fn findings(&self, kind: &str, permitted: bool) -> Vec<&Value> {
        let findings = self.result["findings"].as_array().unwrap().iter();
        findings.filter(|finding| finding["kind"] == kind && finding["permitted"] == permitted).collect()
    }

    #[track_caller]
    pub fn assert_verdict(&self, verdict: &str) {
        let code =
            [("pass", 0), ("violation", 1), ("inconclusive", 3)].iter().find(|(name, _)| *name == verdict);
        let expected = (Some(verdict), code.map(|(_, code)| *code));
        // The cause comes first and on one line, since CI may show only the start of a long message.
        let cause = ["findings", "inconclusive"].map(|key| format!("{key}: {}", self.result[key])).join("\n");
        let (result, stderr) = (&self.result, &self.stderr);
        assert_eq!((result["verdict"].as_str(), self.code), expected, "\n{cause}\n{stderr}\n{result}");
    }

    /// `highwater replay` or `shrink` on this run's folder, into a new one.
    pub fn again(&self, command_and_flags: &str) -> Run {
        Running::spawn(highwater(command_and_flags).arg(self.folder.path())).finish()
    }

    pub fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.path(name))
            .unwrap_or_else(|error| panic!("{name}: {error}\n{}", self.stderr))
    }

    /// `highwater check` on this run's folder.
    pub fn check(&self, flags: &str) -> Run {
        let output = highwater(&format!("check --json {flags}")).arg(self.folder.path()).output().unwrap();
        Run::new(output, TempDir::new().unwrap())
    }
}

#[track_caller]
pub fn wait_until(what: &str, mut holds: impl FnMut() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(120);
    while !holds() {
        assert!(Instant::now() < deadline, "gave up waiting for {what}");
        std::thread::sleep(Duration::from_millis(20));
    }
}

/// Returns its stdout.
#[track_caller]
pub fn succeed(command: &mut Command) -> String {
    let output =
        command.output().unwrap_or_else(|error| panic!("cannot run {:?}: {error}", command.get_program()));
    assert!(output.status.success(), "{}\n{}{}", output.status, text(&output.stdout), text(&output.stderr));
    text(&output.stdout)
}
