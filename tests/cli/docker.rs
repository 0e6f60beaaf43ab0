//! The `docker:` target, on an engine that each test starts in namespaces of its own.

use std::io::{BufRead, BufReader, Read, Write};
use std::os::unix::net::UnixListener;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};

use highwater_cluster::Distribution;
use serde_json::Value;
use tempfile::TempDir;

use crate::harness::{Run, Running, highwater, succeed, wait_until};

const IMAGE: &str = "highwater-test/kafka:4.1.2";
const OTHERS: &str = "someone-elses";
/// Whatever the engine writes outside its data stays in memory, and ends with it.
const DAEMON: &str = r#"
    ip link set lo up
    for folder in /run /opt /etc/docker "$0/data"; do
        if [ -d "$folder" ] && ! readlink -f "$(command -v dockerd)" | grep -q "^$folder"; then mount -t tmpfs none "$folder"; fi
    done
    exec dockerd --data-root "$0/data" --exec-root /run/docker --pidfile /run/docker.pid --host "unix://$0/socket" >"$0/log" 2>&1"#;

struct Engine {
    namespaces: Child,
    folder: TempDir,
}

impl Engine {
    fn start() -> Self {
        let folder = tempfile::tempdir().unwrap();
        std::fs::create_dir(folder.path().join("data")).unwrap();
        let mut unshare = Command::new("unshare");
        unshare
            .args(["--net", "--mount-proc", "--pid", "--fork", "--kill-child", "sh", "-ec", DAEMON])
            .arg(folder.path());
        let mut engine = Self { namespaces: unshare.spawn().unwrap(), folder };
        wait_until("the engine to start", || {
            let log = std::fs::read_to_string(engine.folder.path().join("log")).unwrap_or_default();
            assert!(engine.namespaces.try_wait().unwrap().is_none(), "{log}");
            log.contains("API listen on")
        });

        let kafka = Distribution::release("4.1.2", &mut |_| ()).unwrap();
        let jar: PathBuf = std::env::split_paths(kafka.classpath()).next().unwrap();
        let script = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/cli/fixtures/kafka-image.sh");
        succeed(engine.beside("sh").arg(script).arg(jar.parent().unwrap()).arg(IMAGE));
        engine.docker(&format!("network create {OTHERS}"));
        engine.docker(&format!("create --name {OTHERS} {IMAGE}"));
        engine
    }

    /// A program in the engine's network.
    fn beside(&self, program: &str) -> Command {
        let mut command = Command::new("nsenter");
        command.arg(format!("--net=/proc/{}/ns/net", self.namespaces.id())).arg(program);
        command.env("DOCKER_HOST", format!("unix://{}/socket", self.folder.path().display()));
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }

    fn docker(&self, arguments: &str) -> String {
        succeed(self.beside("docker").args(arguments.split(' ')))
    }

    fn highwater(&self, arguments: &str) -> Command {
        let mut command = self.beside(env!("CARGO_BIN_EXE_highwater"));
        command.args(arguments.split(' '));
        command
    }

    fn run(&self, flags: &str) -> Running {
        Running::spawn(&mut self.highwater(&format!("run --target docker:{IMAGE} {flags}")))
    }

    #[track_caller]
    fn assert_holds_only_others(&self) {
        assert_eq!(self.docker("ps --all --format {{.Names}}").trim(), OTHERS);
        assert_eq!(self.docker("network ls --filter type=custom --format {{.Name}}").trim(), OTHERS);
    }
}

impl Drop for Engine {
    fn drop(&mut self) {
        let _ = self.namespaces.kill().and_then(|()| self.namespaces.wait());
    }
}

#[test]
#[ignore = "needs root, dockerd, Java and Maven"]
fn tier_docker_kafka_passes_under_faults_and_nothing_is_left() {
    let engine = Engine::start();
    let run = engine.run("--faults kill,pause,partition,stop --time 5s --seed 1").finish();
    run.assert_verdict("pass");
    assert_eq!(run.result["faults"].as_object().unwrap().len(), 4, "{:#}", run.result);
    assert!(run.count("leader_changes") > 0 && run.count("isr_shrinks") > 0);
    assert_eq!(run.result["version"], "4.1");
    assert!(run.read("logs/node-1.log").contains("Kafka Server started"));
    engine.assert_holds_only_others();
}

#[test]
#[ignore = "needs root, dockerd, Java and Maven"]
fn tier_docker_a_failed_start_leaves_nothing_and_clean_finds_a_killed_run() {
    let engine = Engine::start();
    engine.docker(&format!("create --label highwater.run=killed {IMAGE}"));
    let refused = engine.run("--brokers 1 --broker-config num.io.threads=none").finish();
    assert!(refused.code == Some(2) && refused.stderr.contains("num.io.threads"), "{}", refused.stderr);
    assert!(refused.stderr.contains("of the killed run killed"), "{}", refused.stderr);
    engine.assert_holds_only_others();

    let clean = || {
        serde_json::from_str::<Value>(&succeed(&mut engine.highwater("clean --target docker --json")))
            .unwrap()
    };
    let mut running = engine.run("--brokers 1 --faults none --time 1h");
    running.wait_for_event("sent");
    assert_eq!(clean()["runs"][0]["removed"], false);
    running.child.kill().unwrap();
    running.finish();
    // As faults would have left it.
    let node = engine.docker("ps --quiet --filter name=node-1$");
    let network = engine.docker("network ls --quiet --filter name=-nodes");
    engine.docker(&format!("network disconnect {} {}", network.trim(), node.trim()));
    engine.docker(&format!("pause {}", node.trim()));
    let removed = &clean()["runs"][0];
    assert_eq!(["containers", "networks"].map(|kind| removed[kind].as_array().unwrap().len()), [2, 2]);
    engine.assert_holds_only_others();
}

#[test]
fn power_loss_and_a_missing_engine_are_refused() {
    let folder = tempfile::tempdir().unwrap();
    for (flags, expected) in
        [("--faults power-loss", "page cache is the host's"), ("", "no Docker engine answers")]
    {
        let mut command = highwater(&format!("run --target docker:{IMAGE} {flags}"));
        command.env("DOCKER_HOST", format!("unix://{}/none", folder.path().display()));
        let Run { code, stderr, .. } = Running::spawn(&mut command).finish();
        assert!(code == Some(2) && stderr.contains(expected), "{stderr}");
    }
}

/// Answers as an engine that lacks every image and cannot pull one. Sends on the head of each request.
fn serve_without_images(listener: UnixListener, requests: std::sync::mpsc::Sender<String>) {
    for stream in listener.incoming() {
        let (mut stream, mut head) = (BufReader::new(stream.unwrap()), String::new());
        while !head.ends_with("\r\n\r\n") && stream.read_line(&mut head).unwrap() > 0 {}
        let length = head.lines().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
        stream.read_exact(&mut vec![0; length.unwrap_or(0)]).unwrap();
        let (status, body) = match head.split([' ', '?']).nth(1).unwrap() {
            "/version" => (200, r#"{"ApiVersion":"1.41"}"#),
            "/v1.41/containers/create" => (404, r#"{"message":"No such image"}"#),
            "/v1.41/images/create" => {
                (200, r#"{"status":"Pulling"} {"errorDetail":{"message":"manifest unknown"}}"#)
            }
            path if path.ends_with("-nodes") => (200, r#"{"IPAM":{"Config":[{"Subnet":"10.9.0.0/16"}]}}"#),
            _ => (200, "[]"),
        };
        let _ = requests.send(head);
        let _ =
            write!(stream.get_mut(), "HTTP/1.1 {status} \r\ncontent-length: {}\r\n\r\n{body}", body.len());
    }
}

#[test]
fn a_missing_image_is_pulled_with_the_login_for_its_registry() {
    let folder = tempfile::tempdir().unwrap();
    let socket = folder.path().join("socket");
    let (listener, (sender, requests)) = (UnixListener::bind(&socket).unwrap(), std::sync::mpsc::channel());
    std::thread::spawn(|| serve_without_images(listener, sender));
    let mut command = highwater("run --target docker:registry.invalid:5000/kafka");
    command.env("DOCKER_HOST", format!("unix://{}", socket.display())).env_remove("DOCKER_DEFAULT_PLATFORM");
    command.env(
        "DOCKER_AUTH_CONFIG",
        r#"{"auths":{"registry.invalid:5000":{"username":"me","password":"pw"}}}"#,
    );
    let Run { code, stderr, .. } = Running::spawn(&mut command).finish();
    assert!(code == Some(2) && stderr.contains("cannot pull the image: manifest unknown"), "{stderr}");

    let pulls = Vec::from_iter(requests.try_iter().filter(|head| head.contains("/images/create")));
    let [own_platform, fallback] = &pulls[..] else { panic!("{pulls:?}") };
    assert!(own_platform.contains("%2Fkafka%3Alatest&platform= "), "{own_platform}");
    assert!(fallback.contains("&platform=linux%2Famd64 "), "{fallback}");
    let login = own_platform.lines().find_map(|line| line.strip_prefix("x-registry-auth: ")).unwrap();
    let login: Value = serde_json::from_slice(&openssl::base64::decode_block(login).unwrap()).unwrap();
    assert_eq!([&login["username"], &login["password"]], ["me", "pw"]);
}
