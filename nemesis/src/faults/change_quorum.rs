use anyhow::{Context, ensure};
use highwater_admin::AdminClient;

use super::*;

/// A lone voter calls a record committed before it has synced it.
const FEWEST_LEFT: usize = 2;

/// Removes a controller from the voters of a dynamic quorum. It goes on as an observer, and healing adds it again.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ChangeQuorum;

impl FaultType for ChangeQuorum {
    const PROFILE: Profile = Profile {
        default_role: Some(Role::Controller),
        // A voter that is down is the one that an operator would remove.
        is_masked_by: |_| false,
        ..Profile::needing(Capability::ChangeQuorum)
    };

    fn check_target(&self, step: &FaultStep, target: &Target) -> Result<()> {
        let is_one_voter = matches!(step.on, Role::Controller | Role::StandbyController)
            || matches!(step.on, Role::Node(node) if target.controllers.contains(&node));
        ensure!(
            is_one_voter,
            "change-quorum is aimed at controller, standby-controller or one controller's node-ID"
        );
        Ok(())
    }

    fn claims(&self, _: &FaultStep) -> Vec<String> {
        vec!["voters".to_owned()]
    }

    async fn operate(&self, operation: &Operation<'_, '_>) -> Result<()> {
        let (world, node) = (operation.world, operation.nodes[0]);
        let address = world.cluster.controller_address(node).context("it is no controller")?;
        let voters = ask(operation, async |active| active.voters().await).await?;
        let folder = *voters.get(&node).with_context(|| format!("controller {node} is no voter"))?;
        ensure!(voters.len() > FEWEST_LEFT, "only {} voters are left", voters.len());
        ask(operation, async |active| active.remove_voter(node, folder).await).await?;
        operation.took_effect();
        operation.reach(Stage::Made);
        operation.healed().await;
        ask(operation, async |active| active.add_voter(node, folder, address).await).await
    }
}

/// Asks the active controller until it succeeds. One that is halted could keep the request, and act on it long after.
async fn ask<T>(
    operation: &Operation<'_, '_>,
    mut request: impl AsyncFnMut(AdminClient<'_>) -> highwater_admin::Result<T>,
) -> Result<T> {
    let world = operation.world;
    let active = || {
        let view = world.journal.view();
        let is_halted =
            |node: &NodeId| view.faults.values().any(|it| it.kind.halts_node() && it.nodes.contains(node));
        view.active_controller.filter(|node| !is_halted(node))
    };
    operation
        .poll(async || {
            let Some(active) = active() else { return Ok(None) };
            match request(AdminClient::of_controller(world, active)).await {
                Err(error) if error.is_final() => Err(error.into()),
                outcome => Ok(outcome.ok()),
            }
        })
        .await
}
