//! What a run makes on an external cluster, and the rights that this takes.

use highwater_cluster::external::Operation::{
    Alter, AlterConfigs, Create, Delete, Describe, DescribeConfigs, Read, Write,
};
use highwater_cluster::external::{Acl, Operation, Resource, RunResources};
use highwater_history::{Coordinated, FaultKind};
use highwater_interfaces::RECREATED_SUFFIX;

use super::external::{ExternalDraft, TopicChoice};
use crate::scenario::Workload;

impl ExternalDraft {
    pub(super) fn resources(&self, workload: Workload, faults: &[FaultKind], run_name: &str) -> RunResources {
        let named = |suffixes: &[&str]| suffixes.iter().map(|suffix| format!("{run_name}{suffix}")).collect();
        let makes_topics = matches!(self.topic, TopicChoice::New { .. });
        let (mut topics, mut groups) = (workload.topic_suffixes().to_vec(), workload.group_suffixes());
        if faults.contains(&FaultKind::RecreateTopic) {
            topics.push(RECREATED_SUFFIX);
            groups.extend((workload == Workload::Group).then_some(RECREATED_SUFFIX));
        }
        RunResources { topics: named(if makes_topics { &topics } else { &[] }), groups: named(&groups) }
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
                // An external cluster is refused for these.
                Coordinated::Shares | Coordinated::RemoteSegments => {}
            }
        }
        if faults.contains(&FaultKind::Elect) || faults.contains(&FaultKind::Reassign) {
            need(Resource::Cluster, Some(""), &[Alter], false);
        }
        for (kind, operation) in [(FaultKind::AddPartitions, Alter), (FaultKind::AlterConfig, AlterConfigs)] {
            if faults.contains(&kind) {
                need(Resource::Topic, None, &[operation], false);
            }
        }
        need(Resource::Cluster, Some(""), &[DescribeConfigs], true);
        acls
    }
}
