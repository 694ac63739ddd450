//! Policies, legal holds, copies of erased items, contained faults, and verdicts that damage may have hidden.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::data::OwnData;
use crate::event::envelope::{ContentRef, Event};
use crate::event::ids::{ContentId, EventHash, SessionId};
use crate::event::kind::Kind;
use crate::text::paths::last_part;

/// Puts a policy in force from here on: whose verdicts can make a step trusted.
// A field that this version does not know is a rule that it cannot apply, so it must not be ignored.
#[derive(Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct PolicyChanged {
    /// Who may approve: public keys, and names that need no signature. Absent: anyone.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) judges: Option<Vec<String>>,
    /// Whether an agent is barred from approving its own work.
    pub(crate) forbid_self_trust: bool,
    /// Written as true, so that a version which does not know this event refuses to report trust.
    pub(crate) changes_trust: bool,
}

/// Places a legal hold on the session that wrote it, or lifts one. A fork does not inherit a hold.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub(crate) struct HoldChanged {
    /// Whether the session is now under a hold, so that none of its content can be erased.
    pub(crate) held: bool,
    /// Who decided this.
    pub(crate) by: String,
    /// Why.
    pub(crate) reason: String,
}

/// Says which copies stand for items that an erasure of some text took.
///
/// Its `content` has up to 1,000 pairs: the erased item `original:N`, and its copy `copy:N`.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub(crate) struct ContentCopied {
    /// What the copies have in place of the text.
    pub(crate) marker: String,
}

/// An erased item, and the copy that stands for it.
#[derive(Clone, Copy, Debug)]
pub(crate) struct CopyLink {
    pub(crate) original: ContentRef,
    pub(crate) copy: ContentRef,
}

impl CopyLink {
    /// The id of the original, and that of the copy.
    pub(crate) fn ids(&self) -> (ContentId, ContentId) {
        (self.original.id, self.copy.id)
    }
}

impl ContentCopied {
    /// It is one word to a shell, a URL and a programming language, so a command still parses as it did.
    pub(crate) const MARKER: &str = "_ERASED_";

    /// Whether `copy` is `original` but for what its markers replace.
    ///
    /// With it, a path in a copy can be compared with one from outside the store.
    pub(crate) fn could_stand_for(copy: &str, original: &str) -> bool {
        let Some((start, rest)) = copy.split_once(Self::MARKER) else { return copy == original };
        let (middle, end) = rest.rsplit_once(Self::MARKER).unwrap_or(("", rest));
        let between = original.strip_prefix(start).and_then(|rest| rest.strip_suffix(end));
        let after_parts = between.and_then(|between| {
            middle
                .split(Self::MARKER)
                .try_fold(between, |rest, part| Some(rest.split_once(part)?.1))
        });
        after_parts.is_some_and(|last_replaced| !last_replaced.is_empty())
    }

    /// Whether `copy`, of a path that had `size` bytes, could be `path` with part of a folder erased.
    pub(crate) fn could_be_path(copy: &str, size: u64, path: &str) -> bool {
        size == path.len() as u64
            && !path.contains(Self::MARKER)
            && last_part(copy) == last_part(path)
            && Self::could_stand_for(copy, path)
    }

    /// The links that `event` records; none if it is of another type.
    pub(crate) fn links(event: Event<'_>) -> Vec<CopyLink> {
        if event.type_name() != Self::TYPE {
            return Vec::new();
        }
        let items: foldhash::HashMap<_, _> = event.content().collect();
        let link = |(name, original): (std::borrow::Cow<'_, str>, ContentRef)| {
            let copy = *items.get(format!("copy:{}", name.strip_prefix("original:")?).as_str())?;
            Some(CopyLink { original, copy })
        };
        event.content().filter_map(link).collect()
    }

    /// The `content` of an event that records `links`.
    pub(crate) fn named_items(links: &[CopyLink]) -> impl Iterator<Item = (String, ContentRef)> {
        (1_usize..).zip(links).flat_map(|(number, link)| {
            [(format!("original:{number}"), link.original), (format!("copy:{number}"), link.copy)]
        })
    }
}

/// Whether `event` records an erasure or its copies. It then names items that belong to other
/// events, so whatever shows or searches content should pass over it.
pub(crate) fn is_record_of_erasure(event: Event<'_>) -> bool {
    event.kind() == Kind::ContentErased || event.type_name() == ContentCopied::TYPE
}

/// An ancestor is damaged after the part that this history inherits, so a verdict there may be lost.
///
/// No earlier approval counts for an inherited step from here on.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub(crate) struct VerdictsLost {
    /// The damaged session.
    pub(crate) ancestor: SessionId,
    /// How many events at the start of this history that session could have judged.
    pub(crate) inherited: u64,
    /// Written as true, so that a version which does not know this event refuses to report trust.
    pub(crate) changes_trust: bool,
}

impl VerdictsLost {
    pub(crate) fn new(ancestor: SessionId, inherited: u64) -> Self {
        Self { ancestor, inherited, changes_trust: true }
    }
}

/// A judge found that a fault spread no further than what used it. The event's `deps` are those steps.
///
/// It counts for as long as its verdict decides the fault, and only if the policy admits its judge.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub(crate) struct FaultContained {
    /// The `verdict_recorded` that found the fault.
    pub(crate) verdict: EventHash,
    /// How many steps had used it. `deps` lists at most the first 10,000.
    pub(crate) used: u64,
    /// Who judged. A `signature` proves it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) by: Option<String>,
    /// Written as true, so that a version which does not know this event refuses to report trust.
    pub(crate) changes_trust: bool,
}

super::data::own_events! {
    FaultContained = "agentlog.contained";
    VerdictsLost = "agentlog.verdicts_lost";
    PolicyChanged = "agentlog.policy";
    HoldChanged = "agentlog.hold";
    ContentCopied = "agentlog.content_copied";
}
