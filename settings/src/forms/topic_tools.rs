//! The files of topicctl and Julie, which have no `apiVersion`.

use super::topics::{self, JULIE, TOPICCTL};
use crate::declared::Declared;
use crate::tree::Node;

#[derive(Default)]
pub struct Definitions {
    topicctl: Vec<Node>,
    topologies: Vec<Node>,
    plans: Vec<(String, Node)>,
}

impl Definitions {
    /// Returns whether the documents are of either tool.
    pub fn add(&mut self, documents: &[Node]) -> bool {
        let mut is_known = false;
        for document in documents {
            let has = |path| document.find(path).is_some();
            if has("meta/name") && has("spec/partitions") {
                self.topicctl.push(document.clone());
            } else if has("context") && has("projects") {
                self.topologies.push(document.clone());
            } else if document.pairs_of("plans").iter().any(|(_, plan)| plan.get("config").is_some()) {
                self.plans.extend_from_slice(document.pairs_of("plans"));
            } else if !(has("meta/name") && has("spec/bootstrapAddrs")) {
                continue;
            }
            is_known = true;
        }
        is_known
    }

    pub fn declare(&self, declared: &mut Declared) {
        for topic in &self.topicctl {
            TOPICCTL.read(topic, declared);
            let strategy = topic.find("spec/placement/strategy");
            if let Some(strategy) =
                strategy.filter(|it| it.text().is_some_and(|name| name.ends_with("in-rack")))
            {
                declared.warn(
                    &strategy.place,
                    "a partition's replicas share a zone here, which --zones 1 verifies",
                );
            }
        }
        for topology in &self.topologies {
            // Julie names a topic after the context, every other text at the top, and the project.
            let others = topology
                .pairs()
                .iter()
                .filter(|(key, _)| key != "context")
                .filter_map(|(_, node)| node.text());
            let prefix = Vec::from_iter(topology.text_at("context").into_iter().chain(others));
            for project in topology.items_of("projects") {
                skip_acl_grants(project);
                for topic in project.items_of("topics") {
                    let own = [project.text_at("name"), Some(JULIE.name(topic)), topic.text_at("dataType")];
                    let name =
                        Vec::from_iter(prefix.iter().copied().chain(own.into_iter().flatten())).join(".");
                    self.declare_for_julie(&name, topic, declared);
                }
            }
            for topic in topology.items_of("special_topics") {
                self.declare_for_julie(JULIE.name(topic), topic, declared);
            }
        }
        // A plan that no topic uses has no effect.
        if !self.topologies.is_empty() {
            self.plans.iter().for_each(|(_, plan)| plan.used.set());
        }
    }

    fn declare_for_julie(&self, name: &str, topic: &Node, declared: &mut Declared) {
        skip_acl_grants(topic);
        let mut entries = Vec::new();
        if let Some(wanted) = topic.find("plan") {
            match self.plans.iter().rfind(|(name, _)| Some(&**name) == wanted.text()) {
                Some((_, plan)) => entries = JULIE.entries(plan, declared),
                None => {
                    let what = "this plan is not in the given files";
                    declared.unread.add_for_topics(&wanted.place, what);
                }
            }
        }
        entries.extend(JULIE.entries(topic, declared));
        topics::declare(name, entries, declared);
    }
}

/// Julie's `idempotence` only gives a principal the right to use it.
fn skip_acl_grants(owner: &Node) {
    owner.get("producers").inspect(|principals| principals.used.set());
}
