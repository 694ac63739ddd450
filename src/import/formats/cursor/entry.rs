//! What a transcript holds, in either of its forms.

use chrono::NaiveDateTime;

use crate::event::Timestamp;
use crate::import::input::transcript::JsonRecord;

/// One thing that a transcript records, and where.
pub(super) struct Entry {
    pub(super) record: JsonRecord,
    pub(super) body: Body,
}

pub(super) enum Body {
    User(UserMessage),
    Assistant(AssistantMessage),
    Result(ToolResult),
    /// The end of a turn, with the error if it did not succeed.
    TurnEnd {
        error: Option<String>,
        is_aborted: bool,
    },
    Unknown {
        record_type: String,
    },
}

/// A message in a person's turn.
pub(super) struct UserMessage {
    /// What was typed. `None` if Cursor wrote all of it.
    pub(super) prompt: Option<String>,
    /// The rest, such as attached files.
    pub(super) context: Option<String>,
    pub(super) time: Option<Timestamp>,
}

#[derive(Default)]
pub(super) struct AssistantMessage {
    pub(super) text: String,
    pub(super) thinking: String,
    pub(super) calls: Vec<ToolCall>,
}

pub(super) struct ToolCall {
    /// The source's id for it, which is rare.
    pub(super) id: Option<String>,
    pub(super) name: String,
    /// The JSON of its arguments.
    pub(super) input: String,
}

/// That a call returned.
pub(super) struct ToolResult {
    /// The call's id, or else its tool's name.
    pub(super) call: String,
    pub(super) output: Option<String>,
    pub(super) is_error: Option<bool>,
}

impl UserMessage {
    /// Parts what a person typed from what Cursor put around it.
    pub(super) fn of(text: &str) -> Self {
        /// How Cursor starts the queries that it writes itself when a background task ends.
        const OWN_QUERIES: [&str; 2] = [
            "Briefly inform the user about the task result",
            "Perform any necessary follow-up actions",
        ];
        let time = time_in(text);
        let stamp = text.trim_start().strip_prefix("<timestamp>");
        let text =
            stamp.and_then(|it| it.split_once("</timestamp>")).map_or(text, |it| it.1).trim();
        let tagged = text.split_once("<user_query>").map(|(before, rest)| {
            let (query, after) = rest.rsplit_once("</user_query>").unwrap_or((rest, ""));
            (query.trim(), format!("{before}{after}"))
        });
        let (prompt, context) = match tagged {
            Some((query, _)) if OWN_QUERIES.iter().any(|own| query.starts_with(own)) => {
                (None, text.to_owned())
            }
            Some((query, around)) => (Some(query), around.trim().to_owned()),
            None if text.is_empty() || (text.starts_with('<') && text.ends_with('>')) => {
                (None, text.to_owned())
            }
            None => (Some(text), String::new()),
        };
        let context = Some(context).filter(|context| !context.is_empty());
        Self { prompt: prompt.map(str::to_owned), context, time }
    }
}

/// The time that newer versions put before a prompt, as `Monday, Jan 5, 2026, 8:51 PM (UTC+5:30)`.
pub(super) fn time_in(message: &str) -> Option<Timestamp> {
    let before_query = message.split("<user_query>").next()?;
    let (stamp, _) = before_query.split_once("<timestamp>")?.1.split_once("</timestamp>")?;
    let (local, zone) = stamp.split_once(", ")?.1.split_once(" (UTC")?;
    // Some systems put a narrow space before `PM`.
    let local = local.replace('\u{202f}', " ");
    let local = NaiveDateTime::parse_from_str(&local, "%B %d, %Y, %I:%M %p").ok()?;
    let zone = zone.strip_suffix(')')?;
    let (hours, minutes) = zone.split_once(':').unwrap_or((zone, "0"));
    let hours =
        if hours.is_empty() { 0 } else { i64::from(hours.parse::<i8>().ok()?.unsigned_abs()) };
    let offset = (hours * 60 + i64::from(minutes.parse::<u8>().ok()?)) * 60_000;
    let offset = if zone.starts_with('-') { -offset } else { offset };
    Timestamp::from_millis(local.and_utc().timestamp_millis() - offset)
}
