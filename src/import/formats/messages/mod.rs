//! A plain list of messages, in the form of OpenAI's or Anthropic's API.
//!
//! The messages are the file's own records, or lie in arrays or documents, each of which is a
//! session. They have no ids, so keys are positions.
//!
//! [`reader`] tells a conversation what the messages say, [`items`] adds the items of the Responses
//! API, and [`tools`] describes the tools that those vendors define.

mod items;
mod reader;
mod tools;

use std::mem::{replace, take};
use std::path::Path;

use self::reader::{HEADER_ROLE, MessageReader, role_of};
use super::conversation::Conversation;
use crate::error::Result;
use crate::import::file::{FileGroup, Format, TranscriptFile, stem};
use crate::import::importer::Importer;
use crate::import::input::json::{RawJson, RawObject};
use crate::import::input::transcript::TranscriptReader;
use crate::import::output::destination::Destination;
use crate::import::report::ImportReport;

static FORMAT: Format =
    Format { is_one_run_per_file: true, has_all_text: true, ..Format::with_file_tools("messages") };

/// The names under which a document has its messages.
#[rustfmt::skip]
const LISTS: [&str; 9] = [
    "messages", "input", "items", "conversation", "conversations", "history", "chat_history", "traj", "trajectory",
];
const ROLES: [&str; 6] = ["system", "developer", "user", "assistant", "tool", "function"];

/// The importer of lists of messages.
pub(super) struct Messages;

impl Importer for Messages {
    fn format(&self) -> &'static Format {
        &FORMAT
    }

    fn detect(&self, path: &Path, record: &RawObject<'_>) -> Option<TranscriptFile> {
        let is_start = is_message(record)
            || role_of(record) == HEADER_ROLE
            || (record.kind().is_empty() && messages_in(record).is_some());
        // Other formats start with such messages, and show what they are only further on.
        is_start.then(|| TranscriptFile {
            is_tentative: true,
            ..TranscriptFile::at(path, &FORMAT, None)
        })
    }

    // A message after some other record is a part of an agent's own format.
    fn is_told_by_first_record(&self) -> bool {
        true
    }

    fn import(
        &self,
        destination: &Destination<'_>,
        group: &FileGroup,
        report: &mut ImportReport,
    ) -> Result<()> {
        let file = group.first();
        let mut reader = TranscriptReader::open(&file.path)?;
        // A name with a number or a suffix may be that of another file.
        destination.claim_every_session();
        let mut run_count = 0;
        let mut import_run = |run: Conversation, name: Option<String>, report: &mut _| {
            run_count += 1;
            let session = name.unwrap_or_else(|| match run_count {
                1 => stem(&file.path),
                _ => format!("{}-{run_count}", stem(&file.path)),
            });
            run.import_append_only(destination, TranscriptFile { session, ..file.clone() }, report)
        };
        let mut bare_list = MessageReader::default();
        let (mut array, mut last_document) = (0, None);
        let outcome = loop {
            let record = match reader.next(report) {
                Ok(Some(record)) => record,
                // What was read before a failure is kept.
                end => break end.map(drop),
            };
            if replace(&mut array, reader.array_number()) != array && bare_list.has_messages() {
                import_run(take(&mut bare_list).conversation, None, report)?;
            }
            let fields = record.fields();
            match messages_in(&fields).filter(|_| !bare_list.has_messages()) {
                Some(messages) => {
                    last_document = Some(array);
                    // It also takes any records that came before it.
                    let run = take(&mut bare_list).read_document(&record, &fields, messages);
                    let name = fields.name("session_id").or_else(|| fields.name("instance_id"));
                    import_run(run, name, report)?;
                }
                None if last_document == Some(array) => {
                    report.skip(&file.path, Some(record.line), "skipped: it holds no messages");
                }
                None => bare_list.read(&record, &fields),
            }
        };
        if !bare_list.is_empty() {
            import_run(bare_list.conversation, None, report)?;
        }
        outcome
    }
}

/// Whether `record` is a message with a known role, and not one wrapped in some client's own fields.
fn is_message(record: &RawObject<'_>) -> bool {
    ROLES.contains(&role_of(record).as_str())
        && ["content", "tool_calls", "function_call"].iter().any(|field| record.has(field))
        && matches!(record.kind().as_str(), "" | "message")
        && !record.has("message")
}

/// The messages of `record`, if it is a document that holds some.
fn messages_in<'a>(record: &RawObject<'a>) -> Option<Vec<RawJson<'a>>> {
    let has_message = |list: &Vec<RawJson<'_>>| list.iter().any(|item| is_message(&item.object()));
    LISTS.iter().map(|name| record.items(name)).find(has_message).filter(|_| !is_message(record))
}
