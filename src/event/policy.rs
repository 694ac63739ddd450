//! Whose verdicts can make a step trusted, and the signatures by which a judge is known.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::data::Verdict;
use super::envelope::Event;
use super::ids::EventHash;
use super::json::Json;
use super::key::{PrivateKey, PublicKey};
use crate::error::{Result, excerpt};

/// The `[policy]` table of the settings, and the `data` of `agentlog.policy`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Policy {
    /// Public keys, and names that need no signature. Absent: anyone.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) judges: Option<Vec<String>>,
    pub(crate) forbid_self_trust: bool,
}

impl Policy {
    pub(crate) const EVENT: &str = "agentlog.policy";
    /// What the agent with no id is called as a judge.
    pub(crate) const LEAD: &str = "lead";

    /// A mistyped key would otherwise be taken for a name, which anyone can claim.
    pub(crate) fn checked(self) -> Result<Self> {
        for judge in self.judges.iter().flatten().filter(|judge| judge.contains('+')) {
            let name = excerpt(judge.split('+').next().unwrap_or_default());
            judge
                .parse::<PublicKey>()
                .map_err(|error| error.at(format_args!("policy.judges: {name}")))?;
        }
        Ok(self)
    }

    pub(crate) fn to_event(&self) -> Value {
        let mut data = json!(self);
        data["changes_trust"] = true.into();
        json!({ "event": Self::EVENT, "data": data })
    }

    /// `None` if it has a rule that this version does not know.
    pub(crate) fn of(event: Event<'_>) -> Option<Self> {
        let mut data = event.data().to_value();
        data.as_object_mut()?.remove("changes_trust");
        serde_json::from_value(data).ok()
    }

    /// Whether it lists a key. The other writers' word then carries no trust anywhere.
    pub(crate) fn relies_on_signatures(&self) -> bool {
        self.judges.iter().flatten().any(|judge| judge.contains('+'))
    }

    /// `signer` is empty unless the verdict's signature holds.
    pub(crate) fn admits(&self, by: &str, signer: &str) -> bool {
        let is_it = |judge: &String| {
            !judge.is_empty() && judge == if judge.contains('+') { signer } else { by }
        };
        self.judges.as_ref().is_none_or(|judges| judges.iter().any(is_it))
            && !(self.forbid_self_trust && by.trim().is_empty())
    }
}

/// With the event before it in the message, a verdict cannot be used again later, or elsewhere.
fn message(prev: EventHash, subject: EventHash, verdict: Verdict, upstream: bool) -> String {
    format!(
        "agentlog verdict v1\nprev {prev}\nsubject {subject}\nverdict {verdict}\nupstream {upstream}\n"
    )
}

/// The `signature` in the `data` of a verdict.
pub(crate) fn sign_verdict(
    key: &PrivateKey,
    prev: EventHash,
    subject: EventHash,
    verdict: Verdict,
    upstream: bool,
) -> Value {
    let signature = key.sign(message(prev, subject, verdict, upstream).as_bytes());
    json!({ "signer": key.public.to_string(), "value": BASE64_STANDARD.encode(signature) })
}

/// The key that signed a verdict, if its signature holds and its `by` is that key's name.
pub(crate) fn signer_of(event: Event<'_>) -> Option<PublicKey> {
    let (data, signature) = (event.data(), event.data().get("signature")?);
    let key: PublicKey = signature.get_str("signer")?.parse().ok()?;
    let upstream = data.get("upstream").is_some_and(Json::is_true);
    let signed = message(event.prev()?, event.facts().subject?, event.verdict()?, upstream);
    let value = BASE64_STANDARD.decode(&*signature.get_str("value")?).ok()?;
    (data.get_str("by")? == key.name && key.has_signed(signed.as_bytes(), &value)).then_some(key)
}
