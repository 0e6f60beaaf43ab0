//! Drives headless Chromium through its DevTools pipe, with real mouse and key events.

use std::io::{BufRead, BufReader, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStdin, Command, Stdio};
use std::sync::mpsc::{Receiver, channel};
use std::time::{Duration, Instant};

use serde_json::{Value, json};
use tempfile::TempDir;

const NAMES: &[&str] = &["chromium", "chromium-browser", "google-chrome"];
const FLAGS: &str = "--headless --remote-debugging-pipe --disable-gpu --disable-quic --no-first-run \
                     --disable-background-networking --disable-component-update --disable-sync \
                     --window-size=1400,1000";
/// Chromium takes its commands on descriptor 3 and answers on 4.
const REDIRECT: &str = "exec \"$0\" \"$@\" 3<&0 4>&1 </dev/null >/dev/null";
const MAX_WAIT: Duration = Duration::from_secs(120);
pub const CONTROL: u8 = 2;

/// One page in a browser of its own.
pub struct Browser {
    process: Child,
    commands: ChildStdin,
    messages: Receiver<Value>,
    session: Option<Value>,
    last_id: u64,
    /// Console messages, uncaught errors, dialogs, and whatever the page's policy refused.
    complaints: Vec<Value>,
    requests: Vec<Value>,
    profile: TempDir,
}

impl Browser {
    /// Opens an HTML file, and waits until it has loaded.
    pub fn open(file: &Path) -> Self {
        let mut browser = Self::start();
        let target = browser.call("Target.createTarget", json!({"url": "about:blank"}))["targetId"].take();
        let mut attached =
            browser.call("Target.attachToTarget", json!({"targetId": target, "flatten": true}));
        browser.session = Some(attached["sessionId"].take());
        for domain in ["Runtime", "Log", "Network", "Page"] {
            browser.call(&format!("{domain}.enable"), json!({}));
        }
        browser.visit(file);
        browser
    }

    pub fn visit(&mut self, file: &Path) {
        self.call("Page.navigate", json!({"url": format!("file://{}", file.display())}));
        self.wait_for("location.protocol === 'file:' && document.readyState === 'complete'");
    }

    fn start() -> Self {
        let profile = TempDir::new().unwrap();
        let mut process = Command::new("sh")
            .args(["-c", REDIRECT])
            .arg(find_chromium())
            .args(FLAGS.split_whitespace())
            .arg(format!("--user-data-dir={}", profile.path().display()))
            // It refuses to start as root with its sandbox on.
            .args(nix::unistd::geteuid().is_root().then_some("--no-sandbox"))
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(std::fs::File::create(profile.path().join("stderr")).unwrap())
            .spawn()
            .unwrap();
        let (commands, answers) = (process.stdin.take().unwrap(), process.stdout.take().unwrap());
        let (sender, messages) = channel();
        std::thread::spawn(move || {
            let mut texts = BufReader::new(answers).split(0).map_while(Result::ok);
            texts.try_for_each(|text| sender.send(serde_json::from_slice(&text).unwrap()))
        });
        let (complaints, requests) = Default::default();
        Self { process, commands, messages, session: None, last_id: 0, complaints, requests, profile }
    }

    /// Sends a DevTools command, and returns its result.
    pub fn call(&mut self, method: &str, params: Value) -> Value {
        self.last_id += 1;
        let mut command = json!({"id": self.last_id, "method": method, "params": params});
        if let Some(session) = &self.session {
            command["sessionId"] = session.clone();
        }
        // If the browser is gone, waiting for the answer says why.
        let _ = write!(self.commands, "{command}\0");
        loop {
            let mut message = self.messages.recv_timeout(MAX_WAIT).unwrap_or_else(|error| {
                let said = std::fs::read_to_string(self.profile.path().join("stderr")).unwrap();
                panic!("no answer to {method}: {error}\n{said}")
            });
            match message["method"].as_str() {
                Some("Runtime.consoleAPICalled" | "Runtime.exceptionThrown" | "Log.entryAdded") => {
                    self.complaints.push(message);
                }
                Some("Page.javascriptDialogOpening") => panic!("the page opened a dialog: {message}"),
                Some("Network.requestWillBeSent") => {
                    self.requests.push(message["params"]["request"]["url"].take())
                }
                _ if message["id"] == self.last_id => {
                    assert!(message["error"].is_null(), "{method}: {message}");
                    return message["result"].take();
                }
                _ => {}
            }
        }
    }

    /// The value of a JavaScript expression, or of the promise that it gives.
    pub fn eval(&mut self, expression: &str) -> Value {
        let params = json!({"expression": expression, "returnByValue": true, "awaitPromise": true});
        let mut answer = self.call("Runtime.evaluate", params);
        assert!(answer["exceptionDetails"].is_null(), "{expression}: {answer}");
        answer["result"]["value"].take()
    }

    #[track_caller]
    pub fn wait_for(&mut self, condition: &str) {
        let deadline = Instant::now() + MAX_WAIT;
        while self.eval(condition) != true {
            assert!(Instant::now() < deadline, "gave up waiting for {condition}");
            std::thread::sleep(Duration::from_millis(20));
        }
    }

    /// The text of each element that matches and is not hidden, once the page has drawn what it has to.
    pub fn texts(&mut self, selector: &str) -> Vec<String> {
        self.eval("new Promise(requestAnimationFrame)");
        let all = format!("[...document.querySelectorAll({})]", json!(selector));
        let texts = self.eval(&format!("{all}.filter(it => it.checkVisibility()).map(it => it.textContent)"));
        serde_json::from_value(texts).unwrap()
    }

    pub fn text(&mut self, selector: &str) -> String {
        self.texts(selector).join("\n")
    }

    /// Scrolls to the first match, and returns the point at its middle height and `across` its width.
    pub fn point_in(&mut self, selector: &str, across: f64) -> (f64, f64) {
        serde_json::from_value(self.eval(&format!(
            "{{ const it = document.querySelector({}); it.scrollIntoView({{block: 'center'}});
                const box = it.getBoundingClientRect(); [box.x + box.width * {across}, box.y + box.height / 2] }}",
            json!(selector)
        )))
        .unwrap()
    }

    pub fn click(&mut self, selector: &str) {
        let point = self.point_in(selector, 0.5);
        self.drag(point, point);
    }

    pub fn drag(&mut self, from: (f64, f64), to: (f64, f64)) {
        for (kind, (x, y)) in [("mousePressed", from), ("mouseMoved", to), ("mouseReleased", to)] {
            let event = json!({"type": kind, "x": x, "y": y, "button": "left", "clickCount": 1});
            self.call("Input.dispatchMouseEvent", event);
        }
    }

    pub fn hover(&mut self, (x, y): (f64, f64)) {
        self.call("Input.dispatchMouseEvent", json!({"type": "mouseMoved", "x": x, "y": y}));
    }

    pub fn wheel(&mut self, (x, y): (f64, f64), down: f64, modifiers: u8) {
        let event = json!({"type": "mouseWheel", "x": x, "y": y, "deltaX": 0, "deltaY": down, "modifiers": modifiers});
        self.call("Input.dispatchMouseEvent", event);
    }

    /// `key` is as in JavaScript's `event.key`.
    pub fn press(&mut self, key: &str) {
        let (code, text) = match key {
            "Tab" => (9, ""),
            "Enter" => (13, "\r"),
            "ArrowDown" => (40, ""),
            _ => (0, ""),
        };
        for kind in ["keyDown", "keyUp"] {
            let event = json!({"type": kind, "key": key, "windowsVirtualKeyCode": code, "text": text});
            self.call("Input.dispatchKeyEvent", event);
        }
    }

    /// Presses Tab until the focus is on a match.
    #[track_caller]
    pub fn tab_to(&mut self, selector: &str) {
        let is_there = format!("document.activeElement.matches({})", json!(selector));
        let reached = (0..100).any(|_| {
            self.press("Tab");
            self.eval(&is_there) == true
        });
        assert!(reached, "Tab never reaches {selector}");
    }

    /// Asserts that the console stayed empty, and that the page loaded nothing but itself.
    #[track_caller]
    pub fn assert_quiet(&mut self) {
        self.eval("new Promise(requestAnimationFrame)");
        assert!(self.complaints.is_empty(), "{:#}", json!(self.complaints));
        let loads = self.requests.iter().filter(|url| **url != "data:,");
        assert_eq!(loads.count(), 1, "{:?}", self.requests);
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        // Asked to close, it also ends its helpers, which would else still be writing to the profile.
        let _ = write!(self.commands, "{}\0", json!({"id": 0, "method": "Browser.close"}));
        while self.messages.recv_timeout(Duration::from_secs(10)).is_ok() {}
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}

fn find_chromium() -> PathBuf {
    let path = std::env::var_os("PATH").unwrap_or_default();
    let mut files =
        NAMES.iter().flat_map(|name| std::env::split_paths(&path).map(move |folder| folder.join(name)));
    files.find(|file| file.is_file()).unwrap_or_else(|| panic!("none of {NAMES:?} is on PATH"))
}
