//! The `[indicators]` table of the settings: where each indicator's bands lie.

use serde::{Deserialize, Serialize};

use crate::error::{Error, Result};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Band {
    Target,
    /// Off the target, but short of a warning.
    Fair,
    Warning,
    Critical,
}

impl Band {
    pub(crate) fn name(self) -> &'static str {
        ["target", "fair", "warning", "critical"][self as usize]
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged, expecting = "expected a number, or a range such as [10, 20]")]
enum Target {
    Past(f64),
    Within([f64; 2]),
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Bands {
    target: Target,
    warning: f64,
    critical: f64,
}

impl Bands {
    /// The order of the two bounds tells which way is worse.
    fn is_worse(&self, value: f64, than: f64) -> bool {
        if self.critical > self.warning { value > than } else { value < than }
    }

    pub(crate) fn band_of(&self, value: f64) -> Band {
        match self.target {
            _ if self.is_worse(value, self.critical) => Band::Critical,
            _ if self.is_worse(value, self.warning) => Band::Warning,
            Target::Past(bound) if self.is_worse(bound, value) => Band::Target,
            Target::Within([low, high]) if (low..=high).contains(&value) => Band::Target,
            _ => Band::Fair,
        }
    }

    /// As in `under 15` or `10 to 20`, with each number as `show` writes it.
    pub(crate) fn target(&self, show: impl Fn(f64) -> String) -> String {
        match self.target {
            Target::Within([low, high]) => format!("{} to {}", show(low), show(high)),
            Target::Past(bound) if self.critical > self.warning => format!("under {}", show(bound)),
            Target::Past(bound) => format!("over {}", show(bound)),
        }
    }
}

#[derive(Clone, Copy, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Indicators {
    pub(crate) agent_success_rate: Bands,
    pub(crate) tools_per_agent: Bands,
    pub(crate) iterations: Bands,
    pub(crate) tokens: Bands,
    pub(crate) minutes: Bands,
}

impl Default for Indicators {
    fn default() -> Self {
        let bands = |target, warning, critical| Bands { target, warning, critical };
        Self {
            agent_success_rate: bands(Target::Past(90.0), 80.0, 60.0),
            tools_per_agent: bands(Target::Within([10.0, 20.0]), 30.0, 50.0),
            iterations: bands(Target::Within([1.0, 2.0]), 2.0, 4.0),
            tokens: bands(Target::Past(100e3), 150e3, 200e3),
            minutes: bands(Target::Past(15.0), 30.0, 60.0),
        }
    }
}

impl Indicators {
    /// Bands in the wrong order would turn a gate around without a word.
    pub(super) fn checked(self) -> Result<Self> {
        for (name, bands, more_is_worse) in [
            ("agent_success_rate", self.agent_success_rate, false),
            ("tools_per_agent", self.tools_per_agent, true),
            ("iterations", self.iterations, true),
            ("tokens", self.tokens, true),
            ("minutes", self.minutes, true),
        ] {
            let [low, high] = match bands.target {
                Target::Past(bound) => [bound; 2],
                Target::Within(range) => range,
            };
            let is_ordered = match more_is_worse {
                true => high <= bands.warning && bands.warning < bands.critical,
                false => low >= bands.warning && bands.warning > bands.critical,
            };
            if !(is_ordered && low <= high) {
                let way = if more_is_worse { "rise" } else { "fall" };
                return Err(Error::refused(format!(
                    "indicators.{name} must {way} from `target` to `warning` to `critical`"
                )));
            }
        }
        Ok(self)
    }
}
