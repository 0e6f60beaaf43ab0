use super::*;

/// One of the workload's clients, or the user's service, ends without telling the brokers.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ClientCrash;

impl FaultType for ClientCrash {
    const PROFILE: Profile = Profile { default_role: Some(Role::Client), ..Profile::DEFAULT };

    /// The workload chooses the client.
    async fn apply(&self, injection: &mut Injection<'_>) -> Result<Effect> {
        let since = injection.world.journal.stamp();
        injection.world.orders.change(|orders| orders.crashes += 1);
        Ok(Effect::seen_if(injection.world.until(injection.limit, |view| view.last_crash > since).await))
    }
}
