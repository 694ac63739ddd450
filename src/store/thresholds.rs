//! The `[indicators]` table of the settings: the thresholds by which each indicator is rated.

use serde::{Deserialize, Serialize};

use crate::error::{Error, Result};

/// How an indicator's value rates, from best to worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, schemars::JsonSchema)]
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

/// The values that meet an indicator's target.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(untagged, expecting = "expected a number, or a range such as [10, 20]")]
enum Target {
    /// Those on the good side of this bound.
    Past(f64),
    /// Those in this range, ends included.
    Within([f64; 2]),
}

/// The bounds between the bands of one indicator.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Thresholds {
    target: Target,
    warning: f64,
    critical: f64,
}

impl Thresholds {
    /// Whether `value` is worse than `than`. The order of `warning` and `critical` tells which way
    /// that is.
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

    /// The target in words, as in `under 15` or `10 to 20`, with each number as `show` writes it.
    pub(crate) fn target(&self, show: impl Fn(f64) -> String) -> String {
        match self.target {
            Target::Within([low, high]) => format!("{} to {}", show(low), show(high)),
            Target::Past(bound) if self.critical > self.warning => format!("under {}", show(bound)),
            Target::Past(bound) => format!("over {}", show(bound)),
        }
    }
}

/// The thresholds of every indicator.
#[derive(Clone, Copy, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct IndicatorThresholds {
    pub(crate) agent_success_rate: Thresholds,
    pub(crate) tools_per_agent: Thresholds,
    pub(crate) iterations: Thresholds,
    pub(crate) tokens: Thresholds,
    pub(crate) minutes: Thresholds,
}

impl Default for IndicatorThresholds {
    fn default() -> Self {
        let thresholds = |target, warning, critical| Thresholds { target, warning, critical };
        Self {
            agent_success_rate: thresholds(Target::Past(90.0), 80.0, 60.0),
            tools_per_agent: thresholds(Target::Within([10.0, 20.0]), 30.0, 50.0),
            iterations: thresholds(Target::Within([1.0, 2.0]), 2.0, 4.0),
            tokens: thresholds(Target::Past(100e3), 150e3, 200e3),
            minutes: thresholds(Target::Past(15.0), 30.0, 60.0),
        }
    }
}

impl IndicatorThresholds {
    /// Refuses thresholds in the wrong order, which would silently reverse a gate.
    pub(super) fn checked(self) -> Result<Self> {
        for (name, thresholds, more_is_worse) in [
            ("agent_success_rate", self.agent_success_rate, false),
            ("tools_per_agent", self.tools_per_agent, true),
            ("iterations", self.iterations, true),
            ("tokens", self.tokens, true),
            ("minutes", self.minutes, true),
        ] {
            let [low, high] = match thresholds.target {
                Target::Past(bound) => [bound; 2],
                Target::Within(range) => range,
            };
            let is_ordered = match more_is_worse {
                true => high <= thresholds.warning && thresholds.warning < thresholds.critical,
                false => low >= thresholds.warning && thresholds.warning > thresholds.critical,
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
