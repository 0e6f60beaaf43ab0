//! Which packets are blocked, and the few that are kept for when the block lifts.
//!
//! TCP retries a blackholed connection only once a second at best. Delivering its latest packets on healing gets an
//! answer at once. To both ends, that looks like a network that lost most packets and delayed some.

use std::collections::{BTreeMap, VecDeque};
use std::net::Ipv4Addr;
use std::time::Duration;

use crate::{Rule, RuleId};

const HELD_PER_CONNECTION: usize = 8;
const HELD_PER_RULE: usize = 512;

/// The addresses of an IPv4 packet, and its ports if it has any.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Flow {
    from: Ipv4Addr,
    pub to: Ipv4Addr,
    ports: Option<[u16; 2]>,
}

impl Flow {
    pub fn of(packet: &[u8]) -> Option<Self> {
        let header: &[u8; 20] = packet.first_chunk().filter(|header| header[0] >> 4 == 4)?;
        let address = |at: usize| Ipv4Addr::new(header[at], header[at + 1], header[at + 2], header[at + 3]);
        let has_ports = matches!(i32::from(header[9]), libc::IPPROTO_TCP | libc::IPPROTO_UDP);
        let payload = packet.get(usize::from(header[0] & 0xf) * 4..).filter(|_| has_ports);
        let ports = payload.and_then(|payload| payload.first_chunk());
        let ports = ports.map(|&[a, b, c, d]| [u16::from_be_bytes([a, b]), u16::from_be_bytes([c, d])]);
        Some(Self { from: address(12), to: address(16), ports })
    }

    fn matches(&self, rule: &Rule) -> bool {
        rule.from == self.from
            && rule.to == self.to
            && self.ports.is_some_and(|ports| ports.contains(&rule.port))
    }
}

type Held = VecDeque<(Flow, Vec<u8>)>;

#[derive(Default)]
pub(crate) struct Rules {
    blocks: BTreeMap<RuleId, (Rule, Held)>,
    delays: BTreeMap<RuleId, (Rule, Duration)>,
    /// For every rule there has been, by id.
    dropped: Vec<u64>,
}

impl Rules {
    pub fn add(&mut self, rule: Rule) -> RuleId {
        let id = self.new_id();
        self.blocks.insert(id, (rule, Held::new()));
        id
    }

    pub fn add_delay(&mut self, rule: Rule, by: Duration) -> RuleId {
        let id = self.new_id();
        self.delays.insert(id, (rule, by));
        id
    }

    fn new_id(&mut self) -> RuleId {
        self.dropped.push(0);
        RuleId(self.dropped.len() - 1)
    }

    /// How long to delay the packet. Every rule that matches counts it.
    pub fn delay(&mut self, flow: Flow) -> Option<Duration> {
        let matching = self.delays.iter().filter(|(_, (rule, _))| flow.matches(rule));
        matching.inspect(|(id, _)| self.dropped[id.0] += 1).map(|(_, (_, by))| *by).max()
    }

    pub fn dropped(&self, id: RuleId) -> u64 {
        self.dropped.get(id.0).copied().unwrap_or(0)
    }

    /// Returns the packets that it held, oldest first.
    pub fn remove(&mut self, id: RuleId) -> Vec<Vec<u8>> {
        self.delays.remove(&id);
        self.blocks.remove(&id).into_iter().flat_map(|(_, held)| held).map(|(_, packet)| packet).collect()
    }

    /// Whether the packet is blocked. Every rule that matches counts it, and the first holds it.
    pub fn stop(&mut self, flow: Flow, packet: &[u8]) -> bool {
        let mut stopped = false;
        for (id, (_, held)) in self.blocks.iter_mut().filter(|(_, (rule, _))| flow.matches(rule)) {
            self.dropped[id.0] += 1;
            if !stopped {
                hold(held, flow, packet);
            }
            stopped = true;
        }
        stopped
    }
}

fn hold(held: &mut Held, flow: Flow, packet: &[u8]) {
    let mut same_flow =
        held.iter().enumerate().filter(|(_, (other, _))| *other == flow).map(|(index, _)| index);
    if let Some(oldest) = same_flow.next().filter(|_| same_flow.count() + 1 == HELD_PER_CONNECTION) {
        held.remove(oldest);
    } else if held.len() == HELD_PER_RULE {
        held.pop_front();
    }
    held.push_back((flow, packet.to_vec()));
}

#[cfg(test)]
mod tests {
    use super::*;

    const A: Ipv4Addr = Ipv4Addr::new(198, 18, 0, 2);
    const B: Ipv4Addr = Ipv4Addr::new(198, 18, 0, 3);

    fn tcp(from: Ipv4Addr, to: Ipv4Addr, ports: [u16; 2], mark: u8) -> Vec<u8> {
        let header = [0x45, 0, 0, 0, 0, 0, 0, 0, 0, 6, 0, 0];
        [&header[..], &from.octets(), &to.octets(), &ports[0].to_be_bytes(), &ports[1].to_be_bytes(), &[mark]]
            .concat()
    }

    fn stops(rules: &mut Rules, packet: &[u8]) -> bool {
        rules.stop(Flow::of(packet).unwrap(), packet)
    }

    const RULE: Rule = Rule { from: std::net::IpAddr::V4(A), to: std::net::IpAddr::V4(B), port: 80 };

    #[test]
    fn a_rule_matches_one_direction_and_either_port() {
        let mut rules = Rules::default();
        let (first, second) = (rules.add(RULE), rules.add(RULE));
        assert!(stops(&mut rules, &tcp(A, B, [80, 5], 0)));
        assert!(stops(&mut rules, &tcp(A, B, [5, 80], 0)));
        assert!(!stops(&mut rules, &tcp(B, A, [5, 80], 0)));
        assert!(!stops(&mut rules, &tcp(A, B, [5, 81], 0)));
        assert_eq!((rules.remove(first).len(), rules.remove(second).len()), (2, 0));
        assert_eq!((rules.dropped(first), rules.dropped(second)), (2, 2));
        assert!(!stops(&mut rules, &tcp(A, B, [5, 80], 0)));
    }

    #[test]
    fn a_busy_connection_keeps_its_latest_packets_and_evicts_no_other() {
        let mut rules = Rules::default();
        let id = rules.add(RULE);
        stops(&mut rules, &tcp(A, B, [1, 80], 255));
        (0..100).for_each(|mark| assert!(stops(&mut rules, &tcp(A, B, [2, 80], mark))));
        let marks: Vec<u8> = rules.remove(id).iter().map(|packet| packet[24]).collect();
        assert_eq!(marks, [255, 92, 93, 94, 95, 96, 97, 98, 99]);
    }

    #[test]
    fn many_connections_stay_within_the_bound() {
        let mut rules = Rules::default();
        let id = rules.add(RULE);
        (0..2000).for_each(|port| assert!(stops(&mut rules, &tcp(A, B, [port, 80], 0))));
        assert_eq!(rules.remove(id).len(), HELD_PER_RULE);
    }
}
