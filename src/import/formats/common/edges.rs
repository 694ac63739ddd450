//! Works out which steps a step follows, where the source gives only their order.

use serde::{Deserialize, Serialize};

use crate::event::Effects;
use crate::import::output::event::ParsedEvent;

/// Links the tool calls that one response made.
///
/// They may have run in order, so each follows the last before it that could change a file, or
/// whose result the model saw before it went on, as with a tool that its server ran.
#[derive(Default, Serialize, Deserialize)]
pub(in crate::import::formats) struct SiblingCalls {
    last_writer: Option<WritingCall>,
}

/// The keys of a call that could change a file, and of the response that made it.
#[derive(Serialize, Deserialize)]
struct WritingCall {
    call: String,
    response: String,
}

impl SiblingCalls {
    /// Makes `call` follow the response with the key `response`, and that response's last writer.
    pub(in crate::import::formats) fn link(
        &mut self,
        response: &str,
        call: ParsedEvent,
    ) -> ParsedEvent {
        self.last_writer.take_if(|writer| writer.response != response);
        let mut deps = vec![response.to_owned()];
        deps.extend(self.last_writer.as_ref().map(|writer| writer.call.clone()));
        if Effects::of_tool(call.standard_tool()).may_change_files()
            || call.data.contains_key("run_by_server")
        {
            let response = response.to_owned();
            self.last_writer = Some(WritingCall { call: call.key.clone(), response });
        }
        call.after(deps)
    }
}

/// Collects the events of a run in which each step follows the one before.
#[derive(Default)]
pub(in crate::import::formats) struct StepChain {
    pub(in crate::import::formats) events: Vec<ParsedEvent>,
    /// The keys of the steps that the next step follows.
    pub(in crate::import::formats) frontier: Vec<String>,
    siblings: SiblingCalls,
}

impl StepChain {
    /// Adds a step after all those so far.
    pub(in crate::import::formats) fn push_step(&mut self, step: ParsedEvent) {
        let deps = std::mem::replace(&mut self.frontier, vec![step.key.clone()]);
        self.events.push(step.after(deps));
    }

    /// Adds a call that the response with the key `response` made, beside any others that it made.
    pub(in crate::import::formats) fn push_call(&mut self, response: &str, call: ParsedEvent) {
        self.frontier.retain(|key| key != response);
        self.frontier.push(call.key.clone());
        self.events.push(self.siblings.link(response, call));
    }
}
