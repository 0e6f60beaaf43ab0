//! A log that other programs write to through a named pipe, so that everything is scrubbed before it reaches the disk.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, PipeReader, PipeWriter, Read, Write};
use std::os::fd::AsFd;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::thread::JoinHandle;

use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::stat::Mode;

use crate::{Log, PrivateFolder, hide_environment, lock, scrub};

const RECENT_BYTES: usize = 512 << 10;
/// As much as a pipe can hold.
const PIPE_BYTES: u64 = 1 << 20;

/// It has a thread until it is dropped, and a process with two threads cannot enter the sandbox.
pub struct PipedLog {
    inlet: PathBuf,
    state: Arc<Mutex<State>>,
    /// Closing the pipe ends the thread.
    reader: Option<(PipeWriter, JoinHandle<()>)>,
    _folder: PrivateFolder,
}

struct State {
    pipe: File,
    log: Log,
    /// Not scrubbed, and never stored.
    recent: VecDeque<u8>,
    /// How many bytes at its end [`PipedLog::take_unread`] has not returned.
    unread: usize,
}

impl PipedLog {
    /// The file is as [`Log::new`] needs it.
    pub fn new(file: File) -> io::Result<Self> {
        hide_environment();
        let folder = PrivateFolder::new()?;
        let inlet = folder.path().join("log");
        nix::unistd::mkfifo(&inlet, Mode::S_IRUSR | Mode::S_IWUSR)?;
        // Holding it open for writing too prevents an end of file when a program exits.
        let pipe = File::options().read(true).write(true).custom_flags(nix::libc::O_NONBLOCK).open(&inlet)?;
        let watched = pipe.try_clone()?;
        let state =
            Arc::new(Mutex::new(State { pipe, log: Log::new(file), recent: VecDeque::new(), unread: 0 }));
        let ((stopped, stop), shared) = (io::pipe()?, state.clone());
        let thread = std::thread::Builder::new().spawn(move || follow(&watched, &stopped, &shared))?;
        Ok(Self { inlet, state, reader: Some((stop, thread)), _folder: folder })
    }

    /// The named pipe to which a program's output should be appended.
    pub fn inlet(&self) -> &Path {
        &self.inlet
    }

    /// Opens that pipe, for a child of this process.
    pub fn open_inlet(&self) -> io::Result<File> {
        File::options().append(true).open(&self.inlet)
    }

    /// Adds a line of Highwater's own, after all that has been written so far.
    pub fn mark(&self, line: &str) -> io::Result<()> {
        self.caught_up(|state| state.log.mark(line))
    }

    /// Call this between one program and the next. It clears [`Self::recent`].
    pub fn begin(&self) -> io::Result<()> {
        self.caught_up(|state| {
            state.recent.clear();
            state.unread = 0;
            state.log.end_line()
        })
    }

    /// The end of what the present program has written, scrubbed.
    pub fn recent(&self) -> String {
        scrub(&self.recent_unscrubbed())
    }

    /// For searching: scrubbing would break up a phrase if a secret is also a common word.
    pub fn recent_unscrubbed(&self) -> String {
        self.caught_up(|state| String::from_utf8_lossy(state.recent.make_contiguous()).into_owned())
    }

    /// The whole lines that the present program has written since the last call, not scrubbed.
    pub fn take_unread(&self) -> String {
        self.caught_up(|state| {
            let recent = state.recent.make_contiguous();
            let unread = &recent[recent.len().saturating_sub(state.unread)..];
            let lines = &unread[..unread.iter().rposition(|byte| *byte == b'\n').map_or(0, |end| end + 1)];
            state.unread = unread.len() - lines.len();
            String::from_utf8_lossy(lines).into_owned()
        })
    }

    fn caught_up<T>(&self, action: impl FnOnce(&mut State) -> T) -> T {
        let mut state = lock(&self.state);
        state.drain();
        action(&mut state)
    }
}

impl Drop for PipedLog {
    fn drop(&mut self) {
        if let Some((stop, thread)) = self.reader.take() {
            drop(stop);
            let _ = thread.join();
        }
        lock(&self.state).drain();
    }
}

fn follow(pipe: &File, stopped: &PipeReader, state: &Mutex<State>) {
    loop {
        let mut both = [pipe.as_fd(), stopped.as_fd()].map(|fd| PollFd::new(fd, PollFlags::POLLIN));
        if poll(&mut both, PollTimeout::NONE).is_ok() && both[1].any() != Some(false) {
            return;
        }
        lock(state).drain();
    }
}

impl State {
    fn drain(&mut self) {
        let mut bytes = Vec::new();
        // It ends with `WouldBlock`.
        let _ = (&self.pipe).take(PIPE_BYTES).read_to_end(&mut bytes);
        // On a full disk the lines are lost, and the program must not wait for room.
        let _ = self.log.write_all(&bytes);
        self.recent.extend(&bytes);
        self.unread += bytes.len();
        if let Some(excess) = self.recent.len().checked_sub(RECENT_BYTES + 1) {
            // Only whole lines are dropped, since the rest of a secret would not be recognised.
            let rest = self.recent.range(excess..).position(|byte| *byte == b'\n');
            self.recent.drain(..rest.map_or(self.recent.len(), |rest| excess + rest + 1));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn marks_and_the_lines_of_each_program_keep_their_order() {
        crate::hide("cormorant");
        let file = tempfile::NamedTempFile::new().unwrap();
        let log = PipedLog::new(file.reopen().unwrap()).unwrap();
        let print = |text: &str| std::fs::write(log.inlet(), text).unwrap();
        print("one\ncormo");
        log.mark("paused").unwrap();
        assert_eq!([log.take_unread(), log.take_unread()], ["one\n", ""]);
        print("rant");
        assert_eq!(log.recent(), "one\n[redacted]");
        log.begin().unwrap();
        print("two");
        assert_eq!(log.recent(), "two");
        let inlet = log.inlet().to_owned();
        drop(log);
        assert_eq!(std::fs::read_to_string(file).unwrap(), "one\npaused\n[redacted]\ntwo\n");
        assert!(!inlet.exists());
    }
}
