//! The `[prices]` table of the settings: prices that add to or replace the built-in ones.
//!
//! The built-in table, `analysis/cost/prices.toml`, has the same form.

use std::collections::BTreeMap;

use chrono::NaiveDate;
use serde::{Deserialize, Deserializer, de};

use crate::error::{Error, Result, excerpt};

/// The largest rate or multiplier. It keeps every sum finite.
const MAX_RATE: f64 = 1e6;

/// The `[prices]` table.
#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct PriceSettings {
    pub(crate) models: Vec<ModelPrice>,
    /// Names, such as those of deployments, and the model that each is priced as.
    pub(crate) aliases: BTreeMap<String, String>,
    /// The model that a call is priced as if it names none.
    pub(crate) unnamed_model: Option<String>,
}

/// What some models cost from one day on. Rates are US dollars for a million tokens.
#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct ModelPrice {
    pub(crate) names: Vec<String>,
    /// The first day on which it holds, in UTC, as `2026-01-31`. Empty: from the start.
    #[serde(default, deserialize_with = "day")]
    pub(crate) from: String,
    input: Rate,
    output: Rate,
    cache_read: Option<Rate>,
    cache_write: Option<Rate>,
    cache_write_1h: Option<Rate>,
    /// Dollars for a thousand searches that the model's server runs.
    pub(crate) web_search: Option<Rate>,
    long_context: Option<LongContextPrice>,
    #[serde(default)]
    pub(crate) multipliers: Multipliers,
}

/// The rates for all the tokens of a call whose input, cached or not, is `above` so many tokens.
#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
struct LongContextPrice {
    above: u64,
    input: Rate,
    output: Rate,
    cache_read: Option<Rate>,
    cache_write: Option<Rate>,
    cache_write_1h: Option<Rate>,
}

/// What the rates for tokens are multiplied by, for a call that was not served in the standard way.
#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Multipliers {
    pub(crate) fast: Option<Rate>,
    pub(crate) priority: Option<Rate>,
    pub(crate) flex: Option<Rate>,
    pub(crate) batch: Option<Rate>,
    pub(crate) us_only: Option<Rate>,
}

/// The rate for each kind of token in one call. `None` where the table gives none.
pub(crate) struct TokenRates {
    pub(crate) input: Rate,
    pub(crate) output: Rate,
    pub(crate) cache_read: Option<Rate>,
    /// For a cache of the default lifetime, which at Anthropic is five minutes.
    pub(crate) cache_write: Option<Rate>,
    pub(crate) cache_write_1h: Option<Rate>,
}

/// A number from 0 to [`MAX_RATE`].
#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(try_from = "f64")]
pub(crate) struct Rate(pub(crate) f64);

impl TryFrom<f64> for Rate {
    type Error = &'static str;

    fn try_from(rate: f64) -> Result<Self, Self::Error> {
        let is_valid = (0.0..=MAX_RATE).contains(&rate);
        is_valid.then_some(Self(rate.abs())).ok_or("expected a number from 0 to 1,000,000")
    }
}

impl ModelPrice {
    /// The rates for a call with so many tokens of input. With `None`, the standard rates.
    pub(crate) fn rates(&self, context_tokens: Option<u64>) -> TokenRates {
        match self.long_context.as_ref().filter(|long| context_tokens > Some(long.above)) {
            Some(&LongContextPrice {
                input,
                output,
                cache_read,
                cache_write,
                cache_write_1h,
                ..
            }) => TokenRates { input, output, cache_read, cache_write, cache_write_1h },
            None => {
                let Self { input, output, cache_read, cache_write, cache_write_1h, .. } = *self;
                TokenRates { input, output, cache_read, cache_write, cache_write_1h }
            }
        }
    }
}

/// Reads a day, which is a TOML date or a string.
fn day<'de, D: Deserializer<'de>>(deserializer: D) -> Result<String, D::Error> {
    let text = match toml::Value::deserialize(deserializer)? {
        toml::Value::String(text) => text,
        other => other.as_datetime().map(ToString::to_string).unwrap_or_default(),
    };
    let day = NaiveDate::parse_from_str(&text, "%Y-%m-%d").map(|day| day.to_string());
    // Days are compared as text, so only the full spelling will do.
    day.ok()
        .filter(|day| *day == text && day.len() == 10)
        .ok_or_else(|| de::Error::custom("expected a day such as 2026-01-31"))
}

impl PriceSettings {
    /// Refuses a price that is for no model.
    pub(super) fn checked(self) -> Result<Self> {
        let is_blank = |name: &String| name.trim().is_empty();
        for price in &self.models {
            if price.names.is_empty() || price.names.iter().any(is_blank) {
                let names = excerpt(&format!("{:?}", price.names)).to_string();
                return Err(Error::refused(format!("prices.models: {names} lacks a model's name")));
            }
        }
        Ok(self)
    }
}
