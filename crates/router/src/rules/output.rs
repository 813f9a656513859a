//! What the handling of one event produces.

use std::collections::VecDeque;

use reach_proto::{ids::RouterId, internal::notice::Kind as Notice};

use super::{AgentStream, CallKey, Effect, ToAgent, ToClient, Waiter, call::Input};

#[derive(Default)]
pub struct Output {
    /// What the runtime is to do.
    pub effects: Vec<Effect>,
    /// Inputs for other calls. The dispatcher works through them before it takes the next event.
    pub queued_inputs: VecDeque<(CallKey, Input)>,
}

impl Output {
    pub fn send_to_client(&mut self, waiter: &Waiter, message: ToClient) {
        self.effects.push(Effect::ToClient(waiter.client.clone(), waiter.id, Box::new(message)));
    }

    pub fn send_to_agent(&mut self, stream: &AgentStream, message: ToAgent) {
        self.effects.push(Effect::ToAgent(stream.recipient.clone(), message));
    }

    pub fn send_to_peer(&mut self, router: &RouterId, notice: Notice) {
        self.effects.push(Effect::ToPeer(router.clone(), Box::new(notice)));
    }

    pub fn queue_input(&mut self, call: CallKey, input: Input) {
        self.queued_inputs.push_back((call, input));
    }
}
