//! Runs the user's command that prints a token.

use std::io::Read;
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};
use std::sync::mpsc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use nix::sys::signal::{Signal, killpg};
use nix::unistd::Pid;

use crate::tokens::MAX_ANSWER_BYTES;

const POLL_INTERVAL: Duration = Duration::from_millis(2);

/// What it writes to stderr is dropped, since that may hold a secret.
pub fn run(command: &str, limit: Duration) -> Result<String> {
    let mut shell = Command::new("sh");
    // In the environment, the line stays out of the process list.
    shell.args(["-c", "eval \"$HIGHWATER_TOKEN_COMMAND\""]).env("HIGHWATER_TOKEN_COMMAND", command);
    // Its own process group keeps Ctrl-C from killing it, since the clean-up still needs a token.
    shell.process_group(0);
    let mut child = shell.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn()?;
    let deadline = Instant::now() + limit;
    let (stdout, (sender, output)) = (child.stdout.take().context("it has no stdout")?, mpsc::channel());
    std::thread::spawn(move || sender.send(std::io::read_to_string(stdout.take(MAX_ANSWER_BYTES))));
    if let Ok(output) = output.recv_timeout(limit) {
        while Instant::now() < deadline {
            if let Some(status) = child.try_wait()? {
                ensure!(status.success(), "it failed with {status}; run it by hand to see its messages");
                return output.context("its output is not text");
            }
            std::thread::sleep(POLL_INTERVAL);
        }
    }
    // What hangs is usually a child of the shell. The shell is not yet reaped, so the group's number is still its own.
    killpg(Pid::from_raw(child.id() as i32), Signal::SIGKILL).ok();
    child.kill().and_then(|()| child.wait())?;
    bail!("it did not end within {} s", limit.as_secs())
}

#[cfg(test)]
mod tests {
    use std::fs::File;
    use std::os::unix::fs::OpenOptionsExt;

    use super::*;

    const LIMIT: Duration = Duration::from_millis(300);

    #[test]
    fn the_limit_holds_after_the_output_has_ended() {
        let error = run("echo token; exec >&-; sleep 20", LIMIT).unwrap_err();
        assert!(error.to_string().contains("did not end"), "{error}");
    }

    #[test]
    fn a_command_that_hangs_leaves_no_child_behind() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("held");
        nix::unistd::mkfifo(&path, nix::sys::stat::Mode::S_IRWXU).unwrap();
        let mut pipe = File::options().read(true).custom_flags(nix::libc::O_NONBLOCK).open(&path).unwrap();
        run(&format!("sleep 120 >'{}' & wait", path.display()), LIMIT).unwrap_err();
        // A pipe is at its end only once nobody holds it open for writing.
        let deadline = Instant::now() + Duration::from_secs(60);
        while !matches!(pipe.read(&mut [0]), Ok(0)) {
            assert!(Instant::now() < deadline, "the child is still there");
            std::thread::sleep(POLL_INTERVAL);
        }
    }
}
