//! Whose verdicts can make a step trusted, and the signatures by which a judge is known.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::data::Verdict;
use super::envelope::Event;
use super::ids::EventHash;
use super::json::Json;
use super::key::{PrivateKey, PublicKey};
use super::own::{FaultContained, OwnData, PolicyChanged};
use crate::error::{Result, excerpt};

/// The rules for who may approve a step.
///
/// It is the `[policy]` table of the settings, and a log records it as a [`PolicyChanged`].
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Policy {
    /// Who may approve: public keys, and names that need no signature. `None` admits anyone.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) judges: Option<Vec<String>>,
    /// Whether an agent is barred from approving its own work.
    pub(crate) forbid_self_trust: bool,
}

impl Policy {
    /// What the agent with no id is called as a judge.
    pub(crate) const LEAD: &str = "lead";

    /// The policy that `event` puts in force.
    ///
    /// `None` if it is another type of event, or has a rule that this version does not know.
    pub(crate) fn of(event: Event<'_>) -> Option<Self> {
        PolicyChanged::of(event).map(Self::from)
    }

    /// Refuses a policy in which a judge looks like a public key and is not a valid one.
    pub(crate) fn checked(self) -> Result<Self> {
        for judge in self.judges.iter().flatten().filter(|judge| is_public_key(judge)) {
            let name = excerpt(judge.split('+').next().unwrap_or_default());
            judge
                .parse::<PublicKey>()
                .map_err(|error| error.at(format_args!("policy.judges: {name}")))?;
        }
        Ok(self)
    }

    /// Whether any judge is listed by key.
    ///
    /// If so, nothing that an unsigned event claims, such as `same_as`, can extend trust.
    pub(crate) fn relies_on_signatures(&self) -> bool {
        self.judges.iter().flatten().any(|judge| is_public_key(judge))
    }

    /// Whether a verdict by this judge can count, before asking whose work it is about.
    ///
    /// `by` is the name that the verdict gives. `signer` is the key whose signature on it holds, and
    /// is empty if there is none.
    pub(crate) fn admits(&self, by: &str, signer: &str) -> bool {
        let is_this_judge = |listed: &String| {
            let identity = if is_public_key(listed) { signer } else { by };
            !listed.is_empty() && listed == identity
        };
        let is_listed = self.judges.as_ref().is_none_or(|judges| judges.iter().any(is_this_judge));
        // A judge with no name could be the very agent that did the work.
        is_listed && !(self.forbid_self_trust && by.trim().is_empty())
    }
}

impl From<PolicyChanged> for Policy {
    fn from(event: PolicyChanged) -> Self {
        Self { judges: event.judges, forbid_self_trust: event.forbid_self_trust }
    }
}

impl From<&Policy> for PolicyChanged {
    fn from(policy: &Policy) -> Self {
        Self {
            judges: policy.judges.clone(),
            forbid_self_trust: policy.forbid_self_trust,
            changes_trust: true,
        }
    }
}

/// Whether a listed judge is written as a public key, `NAME+ID+BYTES`, and not as a plain name.
fn is_public_key(judge: &str) -> bool {
    judge.contains('+')
}

/// The text that a judge signs.
///
/// It names the event before the verdict, so a signature cannot be used again later, or elsewhere.
fn signed_text(prev: EventHash, subject: EventHash, verdict: Verdict, upstream: bool) -> String {
    format!(
        "agentlog verdict v1\nprev {prev}\nsubject {subject}\nverdict {verdict}\nupstream {upstream}\n"
    )
}

/// Signs a verdict that is to follow the event `prev`. Returns the `signature` field of its data.
pub(crate) fn sign_verdict(
    key: &PrivateKey,
    prev: EventHash,
    subject: EventHash,
    verdict: Verdict,
    upstream: bool,
) -> Value {
    signature_field(key, &signed_text(prev, subject, verdict, upstream))
}

/// The text that a judge signs to contain the fault that the event `verdict` found.
fn containment_text(prev: EventHash, verdict: EventHash) -> String {
    format!("agentlog contained v1\nprev {prev}\nverdict {verdict}\n")
}

/// Like [`sign_verdict`], for an `agentlog.contained`.
pub(crate) fn sign_containment(key: &PrivateKey, prev: EventHash, verdict: EventHash) -> Value {
    signature_field(key, &containment_text(prev, verdict))
}

fn signature_field(key: &PrivateKey, text: &str) -> Value {
    let signature = BASE64_STANDARD.encode(key.sign(text.as_bytes()));
    json!({ "signer": key.public.to_string(), "value": signature })
}

/// The key that signed a verdict or a containment, if its signature holds and its `by` is that
/// key's name.
pub(crate) fn signer_of(event: Event<'_>) -> Option<PublicKey> {
    let data = event.data();
    let signature = data.get("signature")?;
    let key: PublicKey = signature.get_str("signer")?.parse().ok()?;
    let upstream = data.get("upstream").is_some_and(Json::is_true);
    let text = match FaultContained::of(event) {
        Some(contained) => containment_text(event.prev()?, contained.verdict),
        None => signed_text(event.prev()?, event.facts().subject?, event.verdict()?, upstream),
    };
    let value = BASE64_STANDARD.decode(&*signature.get_str("value")?).ok()?;
    (data.get_str("by")? == key.name && key.has_signed(text.as_bytes(), &value)).then_some(key)
}
