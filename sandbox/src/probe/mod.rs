//! Finding out whether this host allows the sandbox, and what would make it.

#[cfg(linux)]
mod diagnosis;
#[cfg(linux)]
pub(crate) mod trial;

use serde::{Deserialize, Serialize};

/// Something that the sandbox needs from the host.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Capability {
    /// Such as "user namespaces".
    pub name: &'static str,
    /// Whether trying it worked.
    pub available: bool,
    /// What went wrong. `None` if available.
    pub problem: Option<String>,
    /// The command that enables it. `None` if available.
    pub fix: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
enum Need {
    User,
    Pid,
    Mount,
    Network,
    Fuse,
    Tun,
}

const NEEDS: [(Need, &str); 6] = [
    (Need::User, "user namespaces"),
    (Need::Pid, "PID namespaces"),
    (Need::Mount, "mount namespaces"),
    (Need::Network, "network namespaces"),
    (Need::Fuse, "FUSE mounts"),
    (Need::Tun, "TUN devices"),
];

const DOCKER_RUN: &str = "docker run --device /dev/fuse --device /dev/net/tun --security-opt seccomp=unconfined \
    --security-opt apparmor=unconfined --security-opt systempaths=unconfined IMAGE";

struct Obstacle {
    problem: String,
    fix: String,
}

/// Tries each capability in a child process. Enter the sandbox only if all are available.
///
/// It starts no thread, so [`Sandbox::enter`](crate::Sandbox::enter) can follow.
pub fn probe() -> Vec<Capability> {
    let report = |(need, name)| {
        let (problem, fix) = obstacle(need).map(|Obstacle { problem, fix }| (problem, fix)).unzip();
        Capability { name, available: problem.is_none(), problem, fix }
    };
    NEEDS.map(report).into()
}

#[cfg(linux)]
fn obstacle(need: Need) -> Option<Obstacle> {
    let error = trial::attempt(need).err()?;
    Some(diagnosis::explain(need, &error.to_string(), &diagnosis::ThisHost))
}

#[cfg(not(linux))]
fn obstacle(_: Need) -> Option<Obstacle> {
    if cfg!(target_os = "linux") {
        let problem = "this binary was built without the `linux` feature".into();
        return Some(Obstacle { problem, fix: "build it without --no-default-features".into() });
    }
    let problem =
        format!("{} lacks this; it takes Linux, in a virtual machine or a container", std::env::consts::OS);
    Some(Obstacle { problem, fix: DOCKER_RUN.into() })
}
