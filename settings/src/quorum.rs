//! The controller quorum, as far as the files show it.

use crate::declared::{Declared, Node};

#[derive(Clone, Debug, PartialEq)]
pub struct Quorum {
    pub voters: u32,
    /// The voters are brokers too, so a broker that goes down takes a vote with it.
    pub is_combined: bool,
    pub source: String,
}

impl Quorum {
    pub(crate) fn weakness(&self) -> Option<String> {
        let source = &self.source;
        (self.voters == 2).then(|| {
            format!(
                "{source}: a quorum of two controllers needs both, so no leader is elected while one is down"
            )
        })
    }
}

pub fn find(declared: &Declared) -> Option<Quorum> {
    let listed = || {
        // The bootstrap servers of a dynamic quorum may be only some of the voters, so they are not counted.
        let list = declared.static_layers().find_map(|layer| layer.get("controller.quorum.voters"));
        let list = list.filter(|list| !list.value.is_empty() && !list.value.contains(['$', '{']))?;
        let is_both = |node: &Node| node.has_role("broker") && node.has_role("controller");
        Some(Quorum {
            voters: list.value.split(',').filter(|voter| !voter.trim().is_empty()).count() as u32,
            is_combined: declared.nodes.iter().any(is_both),
            source: list.place.to_string(),
        })
    };
    let deployed = || {
        let group = declared.groups.iter().find(|group| group.is_controller)?;
        Some(Quorum {
            voters: declared.count(|group| group.is_controller)?,
            is_combined: group.is_broker,
            source: group.place.to_string(),
        })
    };
    listed().or_else(deployed).filter(|_| !declared.has_zookeeper())
}
