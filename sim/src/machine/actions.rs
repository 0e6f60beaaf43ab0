//! Carries out what the core asks for, as its shell does for a real process.

use highwater_broker::{Action, Outbound, Step};
use highwater_history::ProtocolStep;

use super::{Ending, Environment, Machine, Process, disk_failure};
use crate::network::{Network, Opener, Packet, Side};
use crate::node_settings::listener_named;

impl Machine {
    pub(super) fn carry_out(
        &mut self,
        action: Action,
        process: &mut Process,
        outside: &mut Environment,
    ) -> Result<(), Ending> {
        let network = &mut outside.network;
        match action {
            Action::Listen => network.listen(self.id),
            Action::Respond { connection, correlation_id, response, .. } => {
                network.send(connection, Side::Server, Packet::Response { correlation_id, response });
            }
            Action::Close(connection) => network.close(connection, Side::Server),
            Action::Send(outbound) => self.send(outbound, process, network)?,
            Action::Disconnect(link) => {
                if let Some(connection) = process.links.remove(&link) {
                    network.close(connection, Side::Opener);
                }
            }
            Action::Disk(operation) => self.disk.apply(operation).map_err(disk_failure)?,
            Action::Log(line) => self.log_line(line),
            Action::Step(partition, step) => {
                let step = match step {
                    Step::IsrProposed => ProtocolStep::IsrProposed,
                    Step::Truncated => ProtocolStep::Truncated,
                };
                outside.steps.push((self.id, partition, step));
            }
            Action::Exit(result) => return Err(result.map_or_else(Ending::Failed, |()| Ending::Clean)),
        }
        Ok(())
    }

    fn send(&self, outbound: Outbound, process: &mut Process, network: &mut Network) -> Result<(), Ending> {
        let Outbound { link, node, listener, version, request, .. } = outbound;
        let connection = match process.links.get(&link) {
            Some(connection) => *connection,
            None => {
                let unknown = || Ending::Failed(format!("node {node} has no listener {listener}"));
                let listener = listener_named(&listener).ok_or_else(unknown)?;
                *process.links.entry(link).or_insert(network.connect(
                    Opener::Link(self.id, link),
                    node,
                    listener,
                ))
            }
        };
        // A link has one request in flight, so it needs no correlation id.
        network.request(connection, 0, version, request);
        Ok(())
    }
}
