use super::model_names::key_of;
use super::price_list::{PriceList, read_built_in};
use crate::error::Result;
use crate::store::parse_toml;

fn prices(settings: &str) -> Result<PriceList> {
    PriceList::new(&parse_toml(settings.as_bytes())?)
}

/// The rate for input of `name` on `day`.
fn input_rate(prices: &PriceList, name: &str, day: &str) -> Option<f64> {
    Some(prices.price(name, day)?.rates(None).input.0)
}

#[test]
fn the_built_in_table_is_valid() {
    assert_eq!(read_built_in().err().map(|error| error.to_string()), None);
}

#[test]
fn a_model_is_found_under_the_names_that_hosts_give_it() {
    let prices = prices("").unwrap();
    for (name, model) in [
        ("claude-opus-4-5-20251101", "claude-opus-4-5"),
        ("claude-opus-4-20250514", "claude-opus-4"),
        ("claude-opus-4-0", "claude-opus-4"),
        ("Claude-Opus-4-6[1M]", "claude-opus-4-6"),
        ("claude-3-5-haiku-latest", "claude-3-5-haiku"),
        ("us.anthropic.claude-sonnet-4-5-20250929-v1:0[1m]", "claude-sonnet-4-5"),
        ("bedrock/converse/global.anthropic.claude-opus-4-6-v1", "claude-opus-4-6"),
        ("arn:aws:bedrock:r:1:inference-profile/eu.anthropic.claude-opus-5", "claude-opus-5"),
        ("vertex_ai/claude-3-5-sonnet-v2@20241022", "claude-3-5-sonnet"),
        ("projects/p/locations/l/publishers/google/models/gemini-2.5-pro", "gemini-2.5-pro"),
        ("openrouter/anthropic/claude-haiku-4.5", "claude-haiku-4-5"),
        ("anthropic/claude-4.5-sonnet-20250929", "claude-sonnet-4-5"),
        ("openai:gpt-4o-2024-08-06", "gpt-4o"),
        ("azure/gpt-4o-2024-05-13", "gpt-4o-2024-05-13"),
        ("codex-mini-latest", "codex-mini"),
    ] {
        let price = prices.price(name, "2026-06-01").expect(name);
        assert!(price.names.iter().any(|known| known == model), "{name}: {:?}", price.names);
    }
}

#[test]
fn a_name_that_is_only_like_a_known_one_has_no_price() {
    let prices = prices("").unwrap();
    #[rustfmt::skip]
    let names = [
        "claude-opus-4-9", "claude-opus-4-50", "claude-opus-45", "claude-opus", "opus", "claude",
        "claude-4", "claude-opus-4-6-fast", "gpt-5-turbo", "gpt-5.9", "gpt-4o-audio-preview",
        "gpt-4o:extended", "gpt-4o-v2", "ft:gpt-4o:team::x", "ollama/gpt-4o", "my-gpt-4o", "o3-2",
        "gemini-2.5-flash-image", "gemini-flash-latest", "openai/", "", "-", "ééééééé-latesté",
    ];
    for name in names {
        assert_eq!(input_rate(&prices, name, "2026-06-01"), None, "{name}");
    }
    assert_ne!(key_of("claude-3-5-sonnet"), key_of("claude-sonnet-5-3"));
}

#[test]
fn settings_replace_a_price_from_their_day_on() {
    let prices = prices(
        "aliases = { Prod = 'o3' }
        models = [{ names = ['o3', 'local'], from = 2026-01-01, input = 1, output = 4 }]",
    )
    .unwrap();
    let days = ["2025-06-09", "2025-06-10", "2025-12-31", "2026-01-01"];
    for name in ["o3", "o3-2025-04-16", "azure/prod"] {
        assert_eq!(days.map(|day| input_rate(&prices, name, day)), [10.0, 2.0, 2.0, 1.0].map(Some));
    }
    assert_eq!(days.map(|day| input_rate(&prices, "local", day)), [None, None, None, Some(1.0)]);
}

#[test]
fn settings_that_make_no_sense_are_refused() {
    let model = |fields: &str| format!("models = [{{ names = ['m'], output = 1, {fields} }}]");
    for (settings, problem) in [
        (model("input = -1"), "a number from 0"),
        (model("input = nan"), "a number from 0"),
        (model("cache_read = 1"), "missing field `input`"),
        (model("input = 1, cache_reed = 1"), "unknown field `cache_reed`"),
        (model("input = 1, from = '2026-1-2'"), "expected a day"),
        (model("input = 1, from = 2026-01-02T10:00:00"), "expected a day"),
        (model("input = 1 }, { names = ['M'], input = 2, output = 2"), "priced twice"),
        ("aliases = { prod = 'gtp-5' }".into(), "`gtp-5`, which has no price"),
        ("unnamed_model = 'gtp-5'".into(), "`gtp-5`, which has no price"),
    ] {
        let error = prices(&settings).err().expect(&settings).to_string();
        assert!(error.contains(problem), "{error}");
    }
}
