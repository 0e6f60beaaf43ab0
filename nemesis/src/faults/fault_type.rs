//! What each fault's type provides. Each has a `PROFILE`, and either `apply` or, as an operation, `operate`.

use super::*;

pub trait FaultType: Default {
    const PROFILE: Profile;

    /// Takes its keys from a scenario's step. Any key that is left is refused.
    fn read(&mut self, _: &mut Options) -> Result<()> {
        Ok(())
    }

    fn write(&self, _: &mut Options) {}

    /// The option that is scaled when a scenario runs on a cluster with another session timeout.
    fn length_to_scale(&mut self) -> Option<&mut Duration> {
        None
    }

    /// Refuses options that need more of the cluster than [`Profile::needs`].
    fn check(&self, _: &Capabilities) -> Result<()> {
        Ok(())
    }

    /// Refuses a step that this cluster, or this role, rules out.
    fn check_target(&self, _: &FaultStep, _: &Target) -> Result<()> {
        Ok(())
    }

    /// The traffic that it acts on, if it is a network fault.
    fn cut(&self) -> Option<Cut> {
        None
    }

    /// Sets its options for a random plan.
    fn draw(&mut self, _: Draw) {}

    /// What a random plan does while the fault is in force. None leaves that to [`Profile::moves_leaders`].
    fn draw_wait(&self, _: &mut RandomPlan, _on: Role) -> Option<Vec<Step>> {
        None
    }

    /// Whether the node's place in the cluster lets the fault do anything to it.
    fn applies_to(&self, _: &View, _: NodeId) -> bool {
        true
    }

    /// Acts on machines through `world.cluster`, or sends Kafka requests through `world.wire`.
    async fn apply(&self, _: &mut Injection<'_>) -> Result<Effect> {
        Ok(Effect::NotSeen)
    }

    /// All that an operation does, healing included. It runs beside the later steps. An error fails the step.
    async fn operate(&self, _: &Operation<'_, '_>) -> Result<()> {
        Ok(())
    }

    /// What an operation changes, as paths. It does not begin while another has such a path, or one above or below.
    fn claims(&self, _: &FaultStep) -> Vec<String> {
        Vec::new()
    }

    /// Whether the cluster is in a state for it. A random plan skips it otherwise, and a scenario waits.
    fn can_begin(&self, _: &World, _: &FaultStep) -> bool {
        true
    }

    /// Asked after [`Effect::Pending`] for up to a session timeout, and once more before `undo`.
    async fn has_taken_effect(&self, _: &Injection<'_>) -> Result<bool> {
        Ok(false)
    }

    /// Also called if `apply` failed. If [`FaultKind::ends_process`], the nemesis then starts the nodes.
    async fn undo(&self, _: &Injection<'_>) -> Result<()> {
        Ok(())
    }
}

/// Only a fault that was seen to take effect counts towards a pass.
#[derive(Clone, Copy, PartialEq)]
pub enum Effect {
    Seen,
    NotSeen,
    /// It shows only once it has stopped or slowed something.
    Pending,
}

impl Effect {
    pub fn seen_if(seen: bool) -> Self {
        if seen { Self::Seen } else { Self::NotSeen }
    }
}

/// Where a kind of fault applies and what it does, whatever its options.
pub struct Profile {
    pub needs: Option<Capability>,
    pub hits: Hits,
    /// With one, a step needs no `on`. Unless it is the leader, random plans use no other role.
    pub default_role: Option<Role>,
    /// Whether it would do nothing to a node that is under this other fault.
    pub is_masked_by: fn(FaultKind) -> bool,
    /// A broker under it loses its leaderships, and leaves the ISRs.
    pub moves_leaders: bool,
    /// It stops a node at once, so a random plan can time it to a caught request.
    pub is_instant: bool,
    /// It waits for a message, and makes that message's broker the `trigger` of later steps.
    pub sets_trigger: bool,
    /// Its effect lasts as long as the node's process, so healing kills the node and starts it again.
    pub needs_restart: bool,
    pub loses: Loses,
}

impl Profile {
    pub const DEFAULT: Self = Self {
        needs: None,
        hits: Hits::AnyNode,
        default_role: None,
        is_masked_by: FaultKind::ends_process,
        moves_leaders: false,
        is_instant: false,
        sets_trigger: false,
        needs_restart: false,
        loses: Loses::Nothing,
    };

    /// The role of every such fault in a random plan.
    pub fn fixed_role(&self) -> Option<Role> {
        self.default_role.filter(|role| *role != Role::Leader)
    }

    pub const fn needing(capability: Capability) -> Self {
        Self { needs: Some(capability), ..Self::DEFAULT }
    }
}

#[derive(PartialEq)]
pub enum Hits {
    AnyNode,
    /// A scenario may aim it at a controller. Random plans do not, since a controller writes too little to notice.
    MostlyBrokers,
    OnlyBrokers,
}

/// The records that a node loses.
#[derive(PartialEq)]
pub enum Loses {
    Nothing,
    Unflushed,
    Everything,
}
