use anyhow::{Context, ensure};
use highwater_history::{Event, Interception, named_enum};
use highwater_interfaces::{InterceptRule, Intercepted};
use highwater_wire::ApiKey;

use super::*;

/// Those that a workload's clients send, and a leader's request to change its ISR.
const CATCHABLE: &[ApiKey] = &[
    ApiKey::Produce,
    ApiKey::Fetch,
    ApiKey::ListOffsets,
    ApiKey::Metadata,
    ApiKey::OffsetForLeaderEpoch,
    ApiKey::FindCoordinator,
    ApiKey::JoinGroup,
    ApiKey::SyncGroup,
    ApiKey::Heartbeat,
    ApiKey::LeaveGroup,
    ApiKey::ConsumerGroupHeartbeat,
    ApiKey::OffsetCommit,
    ApiKey::OffsetFetch,
    ApiKey::InitProducerId,
    ApiKey::AddPartitionsToTxn,
    ApiKey::AddOffsetsToTxn,
    ApiKey::TxnOffsetCommit,
    ApiKey::EndTxn,
    ApiKey::AlterPartition,
    ApiKey::ShareFetch,
    ApiKey::ShareAcknowledge,
];

named_enum! {
    enum Message as "message" {
        Request = "request",
        Response = "response",
    }
}

named_enum! {
    enum TxnEnd as "end of a transaction" {
        Commit = "commit",
        Abort = "abort",
    }
}

/// Catches the next request or response that fits, and drops it, holds it or lets it pass.
#[derive(Clone, Debug, PartialEq)]
pub struct Request(pub InterceptRule);

impl Request {
    pub fn of(api: ApiKey, action: Interception) -> Self {
        Self(InterceptRule { api, response: false, action, commit: None })
    }

    pub fn response_to(api: ApiKey, action: Interception) -> Self {
        Self(InterceptRule { api, response: true, action, commit: None })
    }
}

impl Default for Request {
    fn default() -> Self {
        Self::of(ApiKey::Produce, Interception::Drop)
    }
}

impl FaultType for Request {
    const PROFILE: Profile = Profile {
        // No client talks to a controller.
        hits: Hits::OnlyBrokers,
        default_role: Some(Role::Brokers),
        sets_trigger: true,
        ..Profile::needing(Capability::InterceptRequests)
    };

    fn read(&mut self, options: &mut Options) -> Result<()> {
        let given: String =
            options.take("api")?.context("a request fault needs the key api, as in api = \"Produce\"")?;
        let names: Vec<_> = CATCHABLE.iter().map(|api| format!("{api:?}")).collect();
        let place = names.iter().position(|name| name.eq_ignore_ascii_case(&given));
        let api = CATCHABLE
            [place.with_context(|| format!("unknown api {given:?}; choose from {}", names.join(", ")))?];
        let response = options.take("message")? == Some(Message::Response);
        let only: Option<TxnEnd> =
            if api == ApiKey::EndTxn && !response { options.take("only")? } else { None };
        let action = options.take("action")?.unwrap_or(Interception::Drop);
        self.0 = InterceptRule { api, response, action, commit: only.map(|end| end == TxnEnd::Commit) };
        Ok(())
    }

    fn write(&self, options: &mut Options) {
        let InterceptRule { api, response, action, commit } = self.0;
        options.put("api", format!("{api:?}"));
        options.put("message", if response { Message::Response } else { Message::Request }.name());
        options.put("action", action.name());
        if let Some(commit) = commit {
            options.put("only", if commit { TxnEnd::Commit } else { TxnEnd::Abort }.name());
        }
    }

    fn check(&self, capabilities: &Capabilities) -> Result<()> {
        let can_catch = !self.0.is_between_nodes() || capabilities.has(Capability::ObserveReplication);
        ensure!(can_catch, "only --target sim can catch {:?}", self.0.api);
        Ok(())
    }

    fn draw(&mut self, Draw { random, .. }: Draw) {
        let (api, response) = (random.pick(random.apis), random.flip_coin());
        let can_pass = !random.follow_up_kinds().is_empty();
        let action = random.pick(&Interception::ALL[..if can_pass { 3 } else { 2 }]);
        self.0 = InterceptRule { api, response, action, commit: None };
    }

    fn draw_wait(&self, random: &mut RandomPlan, _: Role) -> Option<Vec<Step>> {
        Some(match self.0.action {
            Interception::Drop => vec![random.wait(10, 60)],
            // Some are held beyond the client's timeout, so that they arrive after their own retry.
            Interception::Hold => vec![random.wait(10, 600)],
            // The message only marks the moment for another fault.
            Interception::Pass => {
                let kind = random.pick(&random.follow_up_kinds());
                vec![
                    Step::Heal(None),
                    Step::Fault(random.fault(kind, Role::Trigger, None)),
                    random.wait(25, 200),
                ]
            }
        })
    }

    async fn apply(&self, injection: &mut Injection<'_>) -> Result<Effect> {
        let (world, InterceptRule { api, response, action, .. }) = (injection.world, self.0);
        let (rule, mut caught) = world.cluster.traffic().intercept(self.0, injection.nodes.clone())?;
        let Some(Ok(Intercepted { node, client })) = world.clock.within(injection.limit, &mut caught).await
        else {
            world.cluster.traffic().release_intercept(rule);
            return Ok(Effect::NotSeen);
        };
        injection.keep(rule);
        injection.trigger = Some(node);
        let (id, api) = (injection.id, format!("{api:?}"));
        world.journal.record(Event::Intercepted { id, node, client, api, response, action });
        Ok(Effect::Seen)
    }

    async fn undo(&self, injection: &Injection<'_>) -> Result<()> {
        if let Some(rule) = injection.kept() {
            injection.world.cluster.traffic().release_intercept(*rule);
        }
        Ok(())
    }
}
