//! Shows the messages of one client's connection to the intercept rules.

use std::collections::VecDeque;
use std::sync::Mutex;

use bytes::Bytes;
use highwater_history::{Interception, NodeId};
use highwater_interfaces::{InTransit, Intercepted, client_named};
use highwater_wire::{ApiKey, Request, peek_header};

use super::Gate;
use crate::lock;

/// Under acks=0 nothing is answered, so the list of requests needs a bound.
const MAX_UNANSWERED: usize = 4096;

pub struct Tap {
    between: Intercepted,
    /// The correlation id and API of each request, since a response names only the first.
    unanswered: Mutex<VecDeque<(i32, ApiKey)>>,
}

impl Tap {
    /// None unless the connection is that of a workload's client.
    pub fn on(node: NodeId, first_request: &[u8]) -> Option<Self> {
        let client = client_named(&peek_header(first_request).ok()?.client_id?)?;
        Some(Self { between: Intercepted { node, client: Some(client) }, unanswered: Mutex::default() })
    }

    /// Returns when the frame may go on, or at once with false if it is to be dropped.
    pub async fn lets_pass(&self, gate: &Gate, frame: &Bytes, response: bool) -> bool {
        let Some(api) = (if response { self.answered(frame) } else { self.asked(frame) }) else {
            return true;
        };
        let request =
            (api == ApiKey::EndTxn && !response).then(|| Request::decode(frame.clone()).ok()).flatten();
        let message =
            InTransit { between: self.between, api, response, request: request.as_ref().map(|(_, it)| it) };
        let matched = gate.intercepts().match_message(&message);
        if let Some((id, Interception::Hold)) = matched {
            gate.until_released(id).await;
        }
        !matches!(matched, Some((_, Interception::Drop)))
    }

    fn asked(&self, frame: &[u8]) -> Option<ApiKey> {
        let header = peek_header(frame).ok()?;
        let api = ApiKey::try_from(header.api_key).ok()?;
        let mut unanswered = lock(&self.unanswered);
        if unanswered.len() == MAX_UNANSWERED {
            unanswered.pop_front();
        }
        unanswered.push_back((header.correlation_id, api));
        Some(api)
    }

    fn answered(&self, frame: &[u8]) -> Option<ApiKey> {
        let correlation_id = i32::from_be_bytes(*frame.first_chunk()?);
        let mut unanswered = lock(&self.unanswered);
        std::iter::from_fn(|| unanswered.pop_front())
            .find(|(id, _)| *id == correlation_id)
            .map(|(_, api)| api)
    }
}
