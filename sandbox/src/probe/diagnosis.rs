//! Works out the likely cause of a failed trial, and its fix, from the host's settings.

use std::fs::{self, File};
use std::io::{self, ErrorKind};

use super::{DOCKER_RUN, Need, Obstacle};
use crate::linux::namespaces::FUSE_DEVICE;
use crate::linux::tun::TUN_DEVICE;

pub(super) trait Host {
    fn read(&self, path: &str) -> Option<String>;
    fn open_device(&self, path: &str) -> io::Result<()>;
}

pub(super) struct ThisHost;

impl Host for ThisHost {
    fn read(&self, path: &str) -> Option<String> {
        fs::read_to_string(path).ok()
    }

    fn open_device(&self, path: &str) -> io::Result<()> {
        File::options().read(true).write(true).open(path).map(drop)
    }
}

pub(super) fn explain(need: Need, error: &str, host: &impl Host) -> Obstacle {
    let contained = ["/.dockerenv", "/run/.containerenv"].iter().any(|mark| host.read(mark).is_some());
    // A container's seccomp filter hides any other problem. The marker file alone proves little: virtual machines that
    // were built from a container image have one too.
    let found = seccomp(host)
        .filter(|_| contained)
        .or_else(|| device(need, host, contained))
        .or_else(|| sysctl(need, host))
        .or_else(|| seccomp(host))
        .or_else(|| contained.then(container_flags));
    let (cause, fix) = found.unwrap_or_else(|| {
        let cause = "no known setting explains it; a security module or a chroot may forbid it to this user";
        (cause.into(), "sudo highwater doctor".into())
    });
    Obstacle { problem: format!("{error}; {cause}"), fix }
}

/// A cause and its fix.
type Finding = Option<(String, String)>;

fn container_flags() -> (String, String) {
    ("this container was not started with the flags that allow it".into(), DOCKER_RUN.into())
}

fn device(need: Need, host: &impl Host, contained: bool) -> Finding {
    let (path, module) = match need {
        Need::Fuse => (FUSE_DEVICE, "fuse"),
        Need::Tun => (TUN_DEVICE, "tun"),
        _ => return None,
    };
    Some(match host.open_device(path).err()?.kind() {
        ErrorKind::PermissionDenied => {
            (format!("this user may not open {path}"), format!("sudo chmod 0666 {path}"))
        }
        _ if contained => container_flags(),
        _ => (format!("{path} is missing"), format!("sudo modprobe {module} && sudo chmod 0666 {path}")),
    })
}

fn sysctl(need: Need, host: &impl Host) -> Finding {
    let own_limit = match need {
        Need::User => "user.max_user_namespaces",
        Need::Pid => "user.max_pid_namespaces",
        Need::Mount | Need::Fuse => "user.max_mnt_namespaces",
        Need::Network | Need::Tun => "user.max_net_namespaces",
    };
    // Each with the value that forbids, and one that allows.
    let settings = [
        ("user.max_user_namespaces", "0", "15000"),
        ("kernel.unprivileged_userns_clone", "0", "1"),
        ("kernel.apparmor_restrict_unprivileged_userns", "1", "0"),
        (own_limit, "0", "15000"),
    ];
    settings.into_iter().find_map(|(name, forbids, allows)| {
        let value = host.read(&format!("/proc/sys/{}", name.replace('.', "/")))?;
        (value.trim() == forbids)
            .then(|| (format!("{name} is {forbids}"), format!("sudo sysctl -w {name}={allows}")))
    })
}

fn seccomp(host: &impl Host) -> Finding {
    let status = host.read("/proc/self/status")?;
    let filtered = status.lines().any(|line| line.split_whitespace().eq(["Seccomp:", "2"]));
    filtered.then(|| ("a seccomp filter is in force, as in a container".into(), DOCKER_RUN.into()))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Its files, and the error that opening any device gives.
    struct FakeHost<'a>(&'a [(&'a str, &'a str)], Option<ErrorKind>);

    impl Host for FakeHost<'_> {
        fn read(&self, path: &str) -> Option<String> {
            self.0.iter().find(|(name, _)| *name == path).map(|(_, text)| format!("{text}\n"))
        }

        fn open_device(&self, _: &str) -> io::Result<()> {
            self.1.map_or(Ok(()), |kind| Err(kind.into()))
        }
    }

    #[test]
    fn each_known_obstacle_gets_its_own_fix() {
        let apparmor = ("/proc/sys/kernel/apparmor_restrict_unprivileged_userns", "1");
        let debian = ("/proc/sys/kernel/unprivileged_userns_clone", "0");
        let filter = ("/proc/self/status", "Name:\tx\nSeccomp:\t2");
        let no_networks = ("/proc/sys/user/max_net_namespaces", "0");
        let cases: [(Need, &[_], _, &str); 13] = [
            (Need::User, &[apparmor], None, "sudo sysctl -w kernel.apparmor_restrict_unprivileged_userns=0"),
            (Need::Fuse, &[debian], None, "sudo sysctl -w kernel.unprivileged_userns_clone=1"),
            (
                Need::Pid,
                &[("/proc/sys/user/max_user_namespaces", "0")],
                None,
                "sudo sysctl -w user.max_user_namespaces=15000",
            ),
            (Need::Tun, &[no_networks], None, "sudo sysctl -w user.max_net_namespaces=15000"),
            (Need::Fuse, &[], Some(ErrorKind::PermissionDenied), "sudo chmod 0666 /dev/fuse"),
            (Need::Tun, &[], Some(ErrorKind::NotFound), "sudo modprobe tun && sudo chmod 0666 /dev/net/tun"),
            (Need::User, &[filter], None, DOCKER_RUN),
            (Need::User, &[("/.dockerenv", ""), filter, apparmor], None, DOCKER_RUN),
            (Need::Fuse, &[("/.dockerenv", "")], Some(ErrorKind::NotFound), DOCKER_RUN),
            (
                Need::User,
                &[("/.dockerenv", ""), debian],
                None,
                "sudo sysctl -w kernel.unprivileged_userns_clone=1",
            ),
            (
                Need::Tun,
                &[("/.dockerenv", "")],
                Some(ErrorKind::PermissionDenied),
                "sudo chmod 0666 /dev/net/tun",
            ),
            (Need::Pid, &[("/.dockerenv", "")], None, DOCKER_RUN),
            (Need::Mount, &[no_networks], None, "sudo highwater doctor"),
        ];
        for (need, files, device_error, fix) in cases {
            let obstacle = explain(need, "it failed", &FakeHost(files, device_error));
            assert_eq!(obstacle.fix, fix, "{need:?} with {files:?}");
            assert!(obstacle.problem.starts_with("it failed; "));
        }
    }
}
