//! The five figures that say at a glance how a session went.

use schemars::JsonSchema;
use serde::Serialize;

use crate::fold::Metrics;
use crate::store::{Band, IndicatorThresholds, Thresholds};
use crate::text::{duration, number};

/// One figure, the band that it falls in, and the bounds of its bands.
#[derive(Serialize, JsonSchema)]
pub(crate) struct Indicator {
    /// Its name in the settings.
    pub(crate) name: &'static str,
    /// Null where the log does not record it.
    pub(crate) value: Option<f64>,
    pub(crate) band: Option<Band>,
    /// Whether the value includes estimates.
    pub(crate) estimated: bool,
    #[serde(flatten)]
    bands: Thresholds,
    /// Its name in a report.
    #[serde(skip)]
    pub(crate) label: &'static str,
    #[serde(skip)]
    format_value: fn(f64) -> String,
}

impl Indicator {
    /// Its value, as in `75%`.
    pub(crate) fn value_text(&self) -> Option<String> {
        Some(format!(
            "{}{}",
            if self.estimated { "about " } else { "" },
            (self.format_value)(self.value?)
        ))
    }

    /// Its value and band, as in `75%: warning (the target is over 90%)`.
    pub(crate) fn text(&self) -> String {
        let (Some(value), Some(band)) = (self.value_text(), self.band) else {
            return "not recorded".to_owned();
        };

        match band {
            Band::Target => {
                format!("{value}: on target ({})", self.bands.target(self.format_value))
            }
            _ => {
                format!(
                    "{value}: {} (the target is {})",
                    band.name(),
                    self.bands.target(self.format_value)
                )
            }
        }
    }
}

/// Works out the five indicators. Where `metrics` totals several `sessions`, they are those of the
/// average one.
pub(super) fn rate(
    metrics: &Metrics,
    sessions: usize,
    bands: &IndicatorThresholds,
) -> [Indicator; 5] {
    let Metrics { agents, tools, tokens, .. } = metrics;
    let ratio = |part: u64, whole: u64| (whole > 0).then(|| part as f64 / whole as f64);
    let sessions = sessions as u64;
    // Where no call names its agent, the calls are those of the agents that were spawned.
    let lead_works =
        tools.by_lead > 0 && (tools.by_lead < tools.total_calls || agents.spawned == 0);
    let workers = (agents.spawned + if lead_works { sessions } else { 0 }).max(sessions);
    let indicator = |name, label, value: Option<f64>, bands: Thresholds, format_value| Indicator {
        name,
        label,
        value,
        band: value.map(|value| bands.band_of(value)),
        estimated: name == "tokens" && tokens.has_estimates(),
        bands,
        format_value,
    };
    [
        indicator(
            "agent_success_rate",
            "Agent success rate",
            ratio(agents.succeeded * 100, agents.finished),
            bands.agent_success_rate,
            |rate| format!("{}%", one_decimal(rate)),
        ),
        indicator(
            "tools_per_agent",
            "Tools per agent",
            ratio(tools.total_calls, workers).filter(|_| tools.total_calls > 0),
            bands.tools_per_agent,
            one_decimal,
        ),
        indicator(
            "iterations",
            "Iteration count",
            ratio(metrics.iterations, sessions).filter(|_| metrics.iterations > 0),
            bands.iterations,
            one_decimal,
        ),
        indicator(
            "tokens",
            "Token efficiency",
            tokens.without_cache_reads().and_then(|count| ratio(count, sessions)),
            bands.tokens,
            |count| number(count.round() as u64),
        ),
        indicator(
            "minutes",
            "Time to completion",
            metrics.duration_ms.and_then(|millis| ratio(millis.unsigned_abs(), sessions * 60_000)),
            bands.minutes,
            |minutes| duration((minutes * 60e3).round()).replace(" 0 s", "").replace(" 0 min", ""),
        ),
    ]
}

/// As in `2.5` or `3`.
fn one_decimal(value: f64) -> String {
    format!("{value:.1}").trim_end_matches(".0").to_owned()
}
