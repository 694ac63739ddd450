//! Keeps back the step of a call that may yet start a run, since a step comes after its parts.
//!
//! An `agentlog.call_started` stands in for it: it shows that the call was made, and tells a run
//! which call it belongs to. A later hook or import reads the call again, and adds its step.

use foldhash::HashSet;

use super::ledger::Ledger;
use super::lifecycle::HookMoment;
use super::new_event::NewEvent;
use crate::event::own::{CallStarted, OwnData};
use crate::event::{Kind, Payload};
use crate::import::evidence::commands_of;
use crate::import::output::event::numbered;

/// Replaces the open calls among `events` with their stand-ins. Returns whether there were any.
///
/// A call that a finished step follows cannot be kept back. One that follows a call which is kept
/// back has to be.
pub(super) fn keep_back_open_calls(
    events: &mut Vec<NewEvent>,
    ledger: &mut Ledger,
    moment: &HookMoment,
    keep_content: bool,
) -> bool {
    let mut followed = HashSet::default();
    let mut open = Vec::new();
    for (position, new) in events.iter().enumerate().rev() {
        if is_open_call(new, moment) && !followed.contains(&new.index) {
            open.push(position);
        } else {
            followed.extend(new.deps.iter().flatten().copied());
        }
    }
    let mut kept_back = HashSet::default();
    for position in open.into_iter().rev() {
        let call = &mut events[position];
        let is_needed = call.may_start_run || ledger.joined_runs.is_shown_by(&call.event);
        if is_needed || call.deps.iter().flatten().any(|dep| kept_back.contains(dep)) {
            kept_back.insert(call.index);
            ledger.entries[call.index].is_step = false;
            make_stand_in(call, keep_content);
        }
    }
    let is_recorded = |new: &NewEvent| ledger.get(&new.keys[0]).is_some();
    events.retain(|new| !(kept_back.contains(&new.index) && is_recorded(new)));
    !kept_back.is_empty()
}

/// Whether `new` is a call that has no result, and that the hook does not know to have ended.
fn is_open_call(new: &NewEvent, moment: &HookMoment) -> bool {
    let call = &new.event;
    let has_outcome = ["success", "status"].iter().any(|field| call.data.contains_key(*field));
    // The hook after a command in one of Codex's scripts needs the script's step, for the files.
    let is_script_of_hook =
        call.string("tool_name") == Some("exec") && call.time <= Some(moment.time);
    let has_ended =
        moment.ended_call.as_ref().is_some_and(|id| *id == call.key || is_script_of_hook);
    call.kind() == Kind::ToolCalled && !new.keys.is_empty() && !has_outcome && !has_ended
}

fn make_stand_in(call: &mut NewEvent, keep_content: bool) {
    let event = &mut call.event;
    let commands = commands_of(event, &event.masked_content);
    event.masked_content.retain(|item| item.name == "input");
    for (number, command) in (1..).zip(commands) {
        let name = numbered("command", number);
        event.masked_content.push(Payload::new(&name, command.text.into(), false, keep_content));
    }
    event.type_name = CallStarted::TYPE.to_owned();
    event.data.retain(|field, _| ["tool_name", "agent_id", "actions"].contains(&field.as_str()));
    event.data.insert("call_id".to_owned(), call.keys[0].clone().into());
    call.keys = vec![format!("{}:started", call.keys[0])];
}
