//! The interfaces of one network namespace.

use std::fs::{self, File};
use std::io;
use std::net::Ipv4Addr;
use std::os::fd::{AsFd, AsRawFd};
use std::os::unix::fs::OpenOptionsExt;

use nix::errno::Errno;
use nix::sys::socket::{AddressFamily, SockFlag, SockType, socket};

use crate::support::Context;

pub(crate) const TUN_DEVICE: &str = "/dev/net/tun";
/// Large packets make forwarding them one by one cheap.
pub(crate) const MTU: usize = 65_535;
const INTERFACE: &str = "sandbox0";
const NETMASK: Ipv4Addr = Ipv4Addr::new(255, 255, 0, 0);

/// TCP retries every second and for minutes. The retry counts come first: the cap alone kills connections.
const TCP_SETTINGS: [(&str, &str); 4] = [
    ("tcp_retries2", "255"),
    ("tcp_syn_retries", "127"),
    ("tcp_synack_retries", "127"),
    ("tcp_rto_max_ms", "1000"),
];

/// Brings up loopback and a TUN device with this address, in the calling thread's network namespace.
pub(crate) fn bring_up(address: Ipv4Addr) -> io::Result<File> {
    let device = File::options().read(true).write(true).custom_flags(libc::O_NONBLOCK).open(TUN_DEVICE);
    let device = device.context(format!("cannot open {TUN_DEVICE}"))?;
    configure(&device, address).context("cannot set up a TUN device")?;
    // Old kernels lack some, and containers make them read-only. They only shorten recovery.
    let _ = TCP_SETTINGS
        .iter()
        .try_for_each(|(name, value)| fs::write(format!("/proc/sys/net/ipv4/{name}"), value));
    Ok(device)
}

fn configure(device: &File, address: Ipv4Addr) -> nix::Result<()> {
    type Value = libc::__c_anonymous_ifr_ifru;
    let flags = |flags: libc::c_int| Value { ifru_flags: flags as libc::c_short };
    let ip = |ip: Ipv4Addr| {
        // A sockaddr_in: two bytes of port, then the address.
        let mut sa_data = [0; 14];
        sa_data[2..6].copy_from_slice(&ip.octets().map(|byte| byte as libc::c_char));
        Value { ifru_addr: libc::sockaddr { sa_family: libc::AF_INET as libc::sa_family_t, sa_data } }
    };
    let control = socket(AddressFamily::Inet, SockType::Datagram, SockFlag::SOCK_CLOEXEC, None)?;
    let (device, control) = (device.as_fd(), control.as_fd());
    let steps = [
        (device, libc::TUNSETIFF, INTERFACE, flags(libc::IFF_TUN | libc::IFF_NO_PI)),
        (control, libc::SIOCSIFMTU as libc::Ioctl, INTERFACE, Value { ifru_mtu: MTU as libc::c_int }),
        (control, libc::SIOCSIFADDR as libc::Ioctl, INTERFACE, ip(address)),
        (control, libc::SIOCSIFNETMASK as libc::Ioctl, INTERFACE, ip(NETMASK)),
        (control, libc::SIOCSIFFLAGS as libc::Ioctl, INTERFACE, flags(libc::IFF_UP)),
        (control, libc::SIOCSIFFLAGS as libc::Ioctl, "lo", flags(libc::IFF_UP)),
    ];
    for (fd, operation, interface, value) in steps {
        let mut request = libc::ifreq { ifr_name: [0; libc::IFNAMSIZ], ifr_ifru: value };
        request.ifr_name.iter_mut().zip(interface.bytes()).for_each(|(to, byte)| *to = byte as libc::c_char);
        // SAFETY: each of these operations takes a pointer to an ifreq, and `request` outlives the call.
        Errno::result(unsafe { libc::ioctl(fd.as_raw_fd(), operation, &raw mut request) })?;
    }
    Ok(())
}
