//! Finds a model's price on a day, and works out what one call is charged.

use std::sync::{Arc, LazyLock};

use foldhash::HashMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::model_names::{key_of, keys_to_try};
use crate::error::{Error, Result, excerpt};
use crate::event::{ServiceTier, Usage};
use crate::fold::ModelCall;
use crate::store::parse_toml;
use crate::store::prices::{ModelPrice, PriceSettings, Rate};

/// The day on which `prices.toml` was last checked against its sources.
pub(super) const TABLE_DATE: &str = "2026-12-31";

/// The built-in prices, which are read when the first call is priced.
///
/// A test reads them too. If they were ever unreadable, every call would be unpriced.
static BUILT_IN: LazyLock<PricesByModel> = LazyLock::new(|| read_built_in().unwrap_or_default());

pub(super) fn read_built_in() -> Result<PricesByModel> {
    #[derive(Deserialize)]
    struct PriceFile {
        prices: PriceSettings,
    }
    PricesByModel::new(&parse_toml::<PriceFile>(include_bytes!("prices.toml"))?.prices.models)
}

/// The prices of one table, by the key of each model's name.
#[derive(Default)]
pub(super) struct PricesByModel(HashMap<String, Vec<Arc<ModelPrice>>>);

impl PricesByModel {
    /// Refuses two prices for one model from the same day.
    fn new(prices: &[ModelPrice]) -> Result<Self> {
        let mut by_key = HashMap::<_, Vec<Arc<ModelPrice>>>::default();
        for price in prices.iter().cloned().map(Arc::new) {
            for name in &price.names {
                let known = by_key.entry(key_of(name)).or_default();
                if known.iter().any(|other| other.from == price.from) {
                    let problem = format!("prices.models: `{}` is priced twice", excerpt(name));
                    return Err(Error::refused(problem).hint(
                        "in config.toml, remove one, or give the later one a day in `from`",
                    ));
                }
                known.push(Arc::clone(&price));
            }
        }
        Ok(Self(by_key))
    }

    fn on_day(&self, key: &str, day: &str) -> Option<&ModelPrice> {
        let begun = self.0.get(key)?.iter().filter(|price| price.from.as_str() <= day);
        begun.max_by_key(|price| &price.from).map(Arc::as_ref)
    }
}

/// Why a call has no price.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub(crate) enum UnpricedReason {
    /// Its tokens were not recorded.
    NoUsage,
    /// It names no model.
    NoModel,
    /// Its model has no price on that day.
    UnknownModel,
    /// Its model's price lacks a rate for something that it used.
    NoRate,
}

impl UnpricedReason {
    /// Whether `[prices]` could give such a call a price.
    pub(crate) fn is_mended_by_settings(self) -> bool {
        self != Self::NoUsage
    }

    pub(crate) fn text(self) -> &'static str {
        match self {
            Self::NoUsage => "no tokens were recorded",
            Self::NoModel => "no model was recorded",
            Self::UnknownModel => "the model has no price",
            Self::NoRate => "the price lacks a rate for its cache, searches, tier or region",
        }
    }
}

/// What one step is charged.
pub(in crate::analysis) struct Charge<'a> {
    pub(super) call: &'a ModelCall,
    pub(super) priced: Result<PricedCall, UnpricedReason>,
}

/// The dollars of a call that has a price.
pub(super) struct PricedCall {
    pub(super) usd: f64,
    /// Whether its cache writes were all taken to be of the cheaper kind, for want of a record.
    pub(super) lacks_cache_split: bool,
}

/// The built-in prices, with those of a store's settings over them.
pub(crate) struct PriceList {
    from_settings: PricesByModel,
    /// By the key of each alias.
    aliases: HashMap<String, String>,
    unnamed_model: Option<String>,
}

impl PriceList {
    /// Refuses settings that price a model twice, or that refer to a model with no price.
    pub(crate) fn new(settings: &PriceSettings) -> Result<Self> {
        let aliases = settings.aliases.iter().map(|(alias, model)| (key_of(alias), model.clone()));
        let list = Self {
            from_settings: PricesByModel::new(&settings.models)?,
            aliases: aliases.collect(),
            unnamed_model: settings.unnamed_model.clone(),
        };
        let mut referred_to = settings.aliases.values().chain(&settings.unnamed_model);
        match referred_to.find(|model| list.price_of_model(model, "9999-12-31").is_none()) {
            Some(model) => Err(Error::refused(format!(
                "[prices] refers to `{}`, which has no price",
                excerpt(model)
            ))
            .hint("in config.toml, check its spelling, or price it in [[prices.models]]")),
            None => Ok(list),
        }
    }

    /// Whether the settings add to the built-in prices.
    pub(super) fn has_settings(&self) -> bool {
        !self.from_settings.0.is_empty() || !self.aliases.is_empty() || self.unnamed_model.is_some()
    }

    /// The price of a recorded name, which may be an alias.
    pub(super) fn price(&self, name: &str, day: &str) -> Option<&ModelPrice> {
        keys_to_try(name).iter().find_map(|key| match self.aliases.get(key) {
            Some(model) => self.price_of_model(model, day),
            None => self.price_of_key(key, day),
        })
    }

    fn price_of_model(&self, model: &str, day: &str) -> Option<&ModelPrice> {
        keys_to_try(model).iter().find_map(|key| self.price_of_key(key, day))
    }

    fn price_of_key(&self, key: &str, day: &str) -> Option<&ModelPrice> {
        self.from_settings.on_day(key, day).or_else(|| BUILT_IN.on_day(key, day))
    }

    /// Prices a call at the rates of its day.
    pub(in crate::analysis) fn charge<'a>(&self, call: &'a ModelCall) -> Charge<'a> {
        Charge { call, priced: self.price_call(call) }
    }

    fn price_call(&self, call: &ModelCall) -> Result<PricedCall, UnpricedReason> {
        let usage = call.usage.tokens.as_deref().ok_or(UnpricedReason::NoUsage)?;
        let model = call.model.as_ref().or(self.unnamed_model.as_ref());
        let model = model.ok_or(UnpricedReason::NoModel)?;
        let price = self.price(model, call.time.date()).ok_or(UnpricedReason::UnknownModel)?;
        apply(price, usage, call.is_one_request()).ok_or(UnpricedReason::NoRate)
    }
}

/// Applies `price` to `usage`. `None` if it lacks a rate that is needed.
///
/// Only the tokens of one request give the size of a context, so a sum has the standard rates.
fn apply(price: &ModelPrice, usage: &Usage, is_one_request: bool) -> Option<PricedCall> {
    let [input, output, read, written] = usage.buckets().map(Option::unwrap_or_default);
    let context_tokens = input.saturating_add(read).saturating_add(written);
    let rates = price.rates(is_one_request.then_some(context_tokens));
    let written_for_hour = usage.cache_write_1h.unwrap_or(0).min(written);
    let times = |count: u64, rate: Option<Rate>| match count {
        0 => Some(0.0),
        _ => Some(count as f64 * rate?.0),
    };
    let millionths = times(input, Some(rates.input))?
        + times(output, Some(rates.output))?
        + times(read, rates.cache_read)?
        + times(written - written_for_hour, rates.cache_write)?
        + times(written_for_hour, rates.cache_write_1h)?;
    let searches = times(usage.web_searches.unwrap_or(0).into(), price.web_search)? / 1e3;
    Some(PricedCall {
        usd: millionths * multiplier(price, usage)? / 1e6 + searches,
        lacks_cache_split: written > 0
            && usage.cache_write_1h.is_none()
            && rates.cache_write_1h.is_some_and(|rate| Some(rate) != rates.cache_write),
    })
}

/// The factor for the tier and the region in which a call was served.
fn multiplier(price: &ModelPrice, usage: &Usage) -> Option<f64> {
    let multipliers = &price.multipliers;
    let for_tier = match usage.tier {
        None => 1.0,
        Some(ServiceTier::Fast) => multipliers.fast?.0,
        Some(ServiceTier::Priority) => multipliers.priority?.0,
        Some(ServiceTier::Flex) => multipliers.flex?.0,
        Some(ServiceTier::Batch) => multipliers.batch?.0,
        Some(ServiceTier::Other) => return None,
    };
    Some(if usage.us_only { for_tier * multipliers.us_only?.0 } else { for_tier })
}
