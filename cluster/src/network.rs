//! Partitions: rules in the sandbox's switch, or holds in the relays.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::net::IpAddr;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use highwater_interfaces::{Block, BlockId, Party, Traffic};
use highwater_sandbox::{Rule, RuleId, Sandbox};

use crate::layout::Layout;
use crate::relay::Gate;

pub enum Network {
    /// Each block is some rules, listed at its id.
    Switch(Sandbox, RefCell<Vec<Vec<RuleId>>>),
    Relays(Gate),
    /// The nodes connect directly, so traffic cannot be blocked. This is the reason to give.
    Direct(String),
}

impl Network {
    /// With a delay, the traffic is delayed instead of dropped.
    pub fn block(&self, layout: &Layout, blocks: Vec<Block>, delay: Option<Duration>) -> Result<BlockId> {
        for party in blocks.iter().flat_map(|block| [block.from, block.to]) {
            if let Party::Node(id) = party {
                ensure!(layout.node(id).is_some(), "there is no node {id}");
            }
        }
        match self {
            Self::Switch(sandbox, installed) => {
                let rules = rules(layout, sandbox.address(), &blocks);
                let mut installed = installed.borrow_mut();
                let install = |rule| delay.map_or_else(|| sandbox.block(rule), |by| sandbox.delay(rule, by));
                installed.push(rules.into_iter().map(install).collect());
                Ok(BlockId(installed.len() as u64 - 1))
            }
            Self::Relays(gate) => Ok(gate.hold(blocks, delay)),
            Self::Direct(reason) => bail!("{reason}"),
        }
    }

    pub fn blocked(&self, id: BlockId) -> u64 {
        match self {
            Self::Switch(sandbox, installed) => {
                let installed = installed.borrow();
                installed.get(id.0 as usize).into_iter().flatten().map(|rule| sandbox.dropped(*rule)).sum()
            }
            Self::Relays(gate) => gate.blocked(id),
            Self::Direct(_) => 0,
        }
    }

    pub fn unblock(&self, id: BlockId) -> Result<()> {
        match self {
            Self::Switch(sandbox, installed) => {
                let installed = installed.borrow();
                installed.get(id.0 as usize).map(|rules| rules.iter().for_each(|rule| sandbox.unblock(*rule)))
            }
            Self::Relays(gate) => gate.unblock(id).ok(),
            Self::Direct(_) => None,
        }
        .with_context(|| format!("there is no block {}", id.0))
    }
}

/// Either party may own the listener: requests go to its port, and responses come from it.
fn rules(layout: &Layout, harness: IpAddr, blocks: &[Block]) -> Vec<Rule> {
    let site = |party| match party {
        Party::Node(id) => layout.node(id),
        Party::Clients => None,
    };
    let host = |party| site(party).map_or(harness, |site| site.host);
    let mut distinct = BTreeSet::new();
    for block in blocks {
        for owner in [block.from, block.to].into_iter().filter_map(site) {
            let cut = owner.endpoints.iter().filter(|end| end.listener == block.listener);
            distinct.extend(cut.map(|end| (host(block.from), host(block.to), end.bind.port())));
        }
    }
    distinct.into_iter().map(|(from, to, port)| Rule { from, to, port }).collect()
}
