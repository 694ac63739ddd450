//! Listens to a running scanner until its script ends, and answers what it asks.

use std::io::{BufReader, PipeWriter, Write};
use std::process::Child;

use serde_json::json;

use super::launch::{Running, exit_code};
use super::message::Message;
use super::reuse::Earlier;
use super::signals::Signals;
use crate::error::{Error, Result};

#[derive(Default)]
pub(super) struct Ending {
    pub(super) exit_code: i32,
    /// The interpreter's version. `None` if the scanner never started, and so neither did the script.
    pub(super) python: Option<String>,
    /// Whether native code was watched.
    pub(super) watched: bool,
    /// Whether the user asked for it to stop.
    pub(super) interrupted: bool,
    /// What went wrong in the scanner, or between it and the host.
    pub(super) faults: Vec<String>,
}

/// `report` gets every message that is no question.
pub(super) fn converse(
    Running { child, input, mut output }: Running,
    mut earlier: Option<&mut Earlier<'_>>,
    mut report: impl FnMut(Message),
) -> Result<Ending> {
    let signals = Signals::pass_to(&child);
    let (mut input, mut ending) = (BufReader::with_capacity(1 << 16, input), Ending::default());
    loop {
        match Message::read(&mut input) {
            Ok(None) => break,
            Err(cause) => {
                break ending.faults.push(format!("the scanner's message is unreadable: {cause}"));
            }
            Ok(Some(Message::End { faults })) => break ending.faults.extend(faults),
            Ok(Some(Message::Ready { python, watched })) => {
                (ending.python, ending.watched) = (Some(python), watched);
            }
            Ok(Some(question @ (Message::Find { .. } | Message::Fetch { .. }))) => {
                if let Err(error) = answer(&question, earlier.as_deref_mut(), &mut output) {
                    // Whatever went wrong, the script can go on by running its steps.
                    ending.faults.push(format!("earlier steps cannot be read: {error}"));
                    earlier = None;
                    answer(&question, None, &mut output)?;
                }
            }
            Ok(Some(message)) => report(message),
        }
    }
    // A scanner that is still talking finds the pipe closed, and leaves the script alone.
    drop((input, output));
    Ok(Ending { exit_code: wait(child)?, interrupted: signals.was_interrupted(), ..ending })
}

pub(super) fn wait(mut child: Child) -> Result<i32> {
    child.wait().map(exit_code).map_err(|cause| Error::io("wait for", "the script".as_ref(), cause))
}

fn answer(
    question: &Message,
    earlier: Option<&mut Earlier<'_>>,
    output: &mut PipeWriter,
) -> Result<()> {
    let (reply, items) = match (question, earlier) {
        (Message::Find { name, keys }, Some(earlier)) => {
            (json!({ "found": earlier.find(name, keys)? }), Vec::new())
        }
        (Message::Fetch { step, names }, Some(earlier)) => match earlier.fetch(*step, names)? {
            Ok(items) => {
                (json!({ "sizes": items.iter().map(Vec::len).collect::<Vec<_>>() }), items)
            }
            Err(problem) => (json!({ "problem": problem }), Vec::new()),
        },
        _ => (json!({ "found": [], "problem": "the store cannot be read" }), Vec::new()),
    };
    // A script that has died needs no answer.
    let _ = output.write_all(format!("{reply}\n").as_bytes());
    let _ = items.iter().try_for_each(|item| output.write_all(item));
    Ok(())
}
