//! What a run makes on an external cluster, and the rights that this takes.

use highwater_cluster::external::Operation::{Alter, Create, Delete, Describe, DescribeConfigs, Read, Write};
use highwater_cluster::external::{Acl, Operation, Resource, RunResources};
use highwater_history::{Coordinated, FaultKind};

use super::external::{ExternalDraft, TopicChoice};
use crate::scenario::Workload;

impl ExternalDraft {
    pub(super) fn resources(&self, workload: Workload, run_name: &str) -> RunResources {
        let named = |suffixes: &[&str]| suffixes.iter().map(|suffix| format!("{run_name}{suffix}")).collect();
        let makes_topics = matches!(self.topic, TopicChoice::New { .. });
        RunResources {
            topics: named(if makes_topics { workload.topic_suffixes() } else { &[] }),
            groups: named(&workload.group_suffixes()),
        }
    }

    /// Kafka takes Describe to be implied by Read, Write and Delete.
    pub(super) fn acls(&self, workload: Workload, faults: &[FaultKind]) -> Vec<Acl> {
        let mut acls = Vec::new();
        let mut need = |resource, name: Option<&str>, operations: &[Operation], optional| {
            let prefixed = name.is_none();
            let name = name.unwrap_or(self.prefix.as_str());
            acls.extend(operations.iter().map(|operation| Acl {
                resource,
                name: name.to_owned(),
                prefixed,
                operation: *operation,
                optional,
            }));
        };
        match &self.topic {
            TopicChoice::Existing(name) => {
                need(Resource::Topic, Some(name), &[Write, Read], false);
                need(Resource::Topic, Some(name), &[DescribeConfigs], true);
            }
            TopicChoice::New { like, .. } => {
                need(Resource::Topic, None, &[Create, Write, Read, Delete, DescribeConfigs], false);
                like.iter().for_each(|model| {
                    need(Resource::Topic, Some(model), &[Describe, DescribeConfigs], false)
                });
            }
        }
        for coordinated in workload.coordinators() {
            match coordinated {
                Coordinated::Groups => need(Resource::Group, None, &[Read, Delete], false),
                Coordinated::Transactions => need(Resource::TransactionalId, None, &[Write], false),
                // That workload refuses an external cluster.
                Coordinated::Shares => {}
            }
        }
        if faults.contains(&FaultKind::Elect) {
            need(Resource::Cluster, Some(""), &[Alter], false);
        }
        need(Resource::Cluster, Some(""), &[DescribeConfigs], true);
        acls
    }
}
