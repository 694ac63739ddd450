//! What a log is known to lack, and the words in which every report says so.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

super::data::own_events! {
    Gap = "agentlog.gap";
    GapFilled = "agentlog.gap_filled";
}

/// Something that happened in the session is missing from its log, or out of place in it.
///
/// The content `message`, if there is any, is the error that was met.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub(crate) struct Gap {
    /// Why.
    pub(crate) cause: GapCause,
    /// What is missing: a line, a type of record, a subagent or a call.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub(crate) about: String,
}

/// A later import has found what the gap with this `cause` and `about` lacked.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub(crate) struct GapFilled(pub(crate) Gap);

/// Defines [`GapCause`]. Each cause has its name in the log, and a clause that explains it to a user.
macro_rules! gap_causes {
    ($($cause:ident $name:literal $meaning:literal,)*) => {
        /// Why a log has a gap.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
        pub(crate) enum GapCause {
            $(#[doc = $meaning] #[serde(rename = $name)] $cause,)*
        }

        impl GapCause {
            /// Its name in the log.
            pub(crate) fn name(self) -> &'static str {
                match self { $(Self::$cause => $name,)* }
            }

            /// What the cause with this name means. The name may be that of a later version.
            pub(crate) fn meaning(name: &str) -> &'static str {
                match name {
                    $($name => $meaning,)*
                    _ => "part of the work is missing, for a cause that this version does not know",
                }
            }
        }
    };
}

gap_causes! {
    NoTranscript "no_transcript"
        "the client kept no transcript, so model calls and tokens were not recorded",
    TranscriptUnreadable "transcript_unreadable"
        "a hook could not read all of the transcript; importing it says why",
    FilesNotRecorded "files_not_recorded" "a hook could not record the files that a step changed",
    RecorderStopped "recorder_stopped"
        "a hook stopped before it had recorded all; importing the transcript adds any steps that are missing",
    TraceFiledApart "trace_filed_apart"
        "a trace was filed in a session of its own before it named this conversation, so a fault in it may not taint this",
    SpansOutOfOrder "spans_out_of_order"
        "some spans arrived after later ones were filed, so a fault in them may not taint those",
    RecordSkipped "record_skipped" "part of the source could not be read or stored, and was left out",
    SourceCutShort "source_cut_short" "the source ended in the middle of a record",
    RecordNotUnderstood "record_not_understood"
        "records of a type that the importer does not know were kept, but made no step",
    PartNotFound "part_not_found" "a file that the source refers to was not found, so its steps are missing",
    SubagentNotFound "subagent_not_found"
        "a subagent's transcript was not found, so only its task and result are recorded",
    SubagentInPart "subagent_in_part"
        "an import found only the parent's copy of a subagent's records, so some of its responses and tokens may be missing",
    SubagentWithoutCall "subagent_without_call"
        "no call was found that started a subagent, so a fault in it may not taint its parent",
    CallNotFound "call_not_found" "a tool's result is recorded, but its call was not found",
    OutputNotFound "output_not_found"
        "a long result was saved in a file that was not found, so only its start is recorded",
    AddedLate "added_late"
        "an earlier import missed or misread some steps, so a fault in them may not taint what followed; to link them, import into a new store, or remove the session first",
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_gap_keeps_its_stored_shape() {
        for stored in [
            json!({ "cause": "no_transcript" }),
            json!({ "cause": "subagent_not_found", "about": "kid" }),
        ] {
            let gap: Gap = serde_json::from_value(stored.clone()).unwrap();
            assert_eq!(stored["cause"], gap.cause.name());
            assert_eq!(json!(GapFilled(gap)), stored);
        }
    }
}
