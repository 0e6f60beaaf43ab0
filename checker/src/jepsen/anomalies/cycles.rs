//! An imported history's operations as a dependency graph, and the cycles that Jepsen permits in it.

use highwater_history::Outcome;

use crate::findings::Findings;
use crate::graph::{self, Dependencies, Lifetime};
use crate::jepsen::facts::{JepsenFacts, KeyId, OpId, Role};
use crate::jepsen::versions::ValueId;
use crate::{Edge, Kind};

pub fn judge(facts: &JepsenFacts, ww_deps: bool, findings: &mut Findings) {
    graph::judge(&Operations { facts, ww_deps }, findings, |kind| match kind {
        Kind::WriteCycle | Kind::RealTimeWriteCycle => {
            Some("Jepsen permits that, since Kafka does not isolate transactions' writes from each other.")
        }
        _ => ww_deps
            .then_some("Jepsen permits this when write-write edges are included; --no-ww-deps forbids it."),
    });
}

struct Operations<'a> {
    facts: &'a JepsenFacts,
    ww_deps: bool,
}

impl Operations<'_> {
    /// Visits each data edge into `op`, with its source, its key, the source's value and the value in `op`.
    #[inline]
    fn edges_into(&self, op: OpId, mut visit: impl FnMut(OpId, Edge, KeyId, ValueId, ValueId)) {
        for (access, values) in self.facts.accesses(op, Role::Send).filter(|_| self.ww_deps) {
            let versions = self.facts.versions(access.key);
            for &value in values.iter().filter(|value| versions[**value].writer() == Some(op)) {
                if let Some(earlier) = versions.predecessor(value)
                    && let Some(writer) = versions[earlier].writer()
                {
                    visit(writer, Edge::WriteWrite, access.key, earlier, value);
                }
            }
        }
        for (access, values) in self.facts.accesses(op, Role::Poll) {
            let versions = self.facts.versions(access.key);
            for &value in values {
                if let Some(writer) = versions[value].writer() {
                    visit(writer, Edge::WriteRead, access.key, value, value);
                }
            }
        }
    }
}

impl Dependencies for Operations<'_> {
    type Op = OpId;

    fn data_edges(&self, mut visit: impl FnMut(OpId, OpId, Edge)) {
        for op in self.facts.ids() {
            self.edges_into(op, |from, edge, _, _, _| visit(from, op, edge));
        }
    }

    fn lifetime(&self, op: OpId) -> Lifetime {
        let completed = (self.facts[op].outcome == Outcome::Ok).then_some(op.into());
        Lifetime { invoked: self.facts[op].invoked.into(), completed }
    }

    fn name(&self, op: OpId) -> String {
        self.facts.op_name(op)
    }

    fn summary(&self, op: OpId) -> String {
        self.facts.op_summary(op)
    }

    fn because(&self, from: OpId, to: OpId, edge: Edge) -> String {
        let (facts, first, second) = (self.facts, self.name(from), self.name(to));
        let mut witness = None;
        self.edges_into(to, |source, kind, key, theirs, ours| {
            if (source, kind) == (from, edge) {
                witness.get_or_insert((key, theirs, ours));
            }
        });
        let Some((key, theirs, ours)) = witness else {
            return format!("{first} completed before {second} began");
        };
        let sent = format!("{first} sent {} to key {}", facts.placed(key, theirs), facts.key_name(key));
        match edge {
            Edge::WriteWrite => {
                format!("{sent}, just before {}, which {second} sent", facts.placed(key, ours))
            }
            _ => format!("{sent}, and {second} polled it"),
        }
    }
}
