//! Finds secrets in text and replaces each with `[masked:<kind>]`.

use std::ops::Range;
use std::sync::{LazyLock, OnceLock};

use aho_corasick::{AhoCorasick, MatchKind};
use regex::bytes::{Regex, RegexBuilder};
use serde_json::Value;

use crate::error::{Error, Result};

const CREDENTIAL: &str = "[masked:credential]";

struct Rule {
    kind: &'static str,
    /// Every match holds one of these. They keep the patterns off the hot path, and uncompiled.
    triggers: &'static [&'static str],
    /// The first group that took part is the secret.
    pattern: &'static str,
}

/// The start of a word. A token may also follow an escape, as in the JSON text `\nghp_...`.
macro_rules! token {
    ($pattern:literal) => {
        concat!(r"(?:\b|_|\\[nrt]|%[0-9A-F]{2})(", $pattern, ")")
    };
}

/// A name that ends in a word for a secret: `DB_PASSWORD` and `apiKey`, but not `max_tokens`.
macro_rules! secret_name {
    () => {
        r"(?i:pass(?:word|wd|phrase)|secret|token|(?:api|access|secret|private|account)[_-]?key)"
    };
}

const RULES: &[Rule] = &[
    Rule {
        kind: "private-key",
        triggers: &["PRIVATE KEY"],
        // A key that was cut short has no END line; then mask what still looks like its body.
        pattern: concat!(
            r"(-----BEGIN [A-Z ]*PRIVATE KEY(?: BLOCK)?-----",
            r"(?:(?s:.)*?-----END [A-Z ]*PRIVATE KEY(?: BLOCK)?-----",
            r"|(?:(?:\s|\\[nr])+[A-Za-z0-9+/=]{16,})+))"
        ),
    },
    Rule {
        kind: "github-token",
        triggers: &["ghp_", "gho_", "ghu_", "ghs_", "ghr_", "github_pat_"],
        pattern: r"(gh[pousr]_[A-Za-z0-9]{30,}|github_pat_[A-Za-z0-9_]{22,})",
    },
    Rule {
        kind: "api-key",
        triggers: &["sk-", "k_live_", "k_test_", "whsec_", "gsk_", "xai-", "AIza", "ya29."],
        pattern: token!(
            "sk-(?:ant|proj|svcacct|admin|or)-[A-Za-z0-9_-]{20,}|(?:sk-|gsk_|xai-)[A-Za-z0-9]{20,}\
             |(?:[sr]k_(?:live|test)|whsec)_[A-Za-z0-9]{16,}|(?:AIza|ya29\\.)[A-Za-z0-9_-]{30,}"
        ),
    },
    Rule {
        kind: "aws-key",
        triggers: &["AKIA", "ASIA"],
        pattern: token!(r"A[KS]IA[A-Z0-9]{16}\b"),
    },
    Rule {
        kind: "token",
        triggers: &["xox", "xapp-", "glpat-", "hf_", "npm_", "pypi-", "SG.", "dop_v1_"],
        pattern: token!(
            "(?:xox[abeprs]|xapp)-[A-Za-z0-9-]{10,}|glpat-[A-Za-z0-9_-]{20,}\
             |(?:hf|npm|dop_v1)_[A-Za-z0-9]{30,}|pypi-[A-Za-z0-9_-]{50,}\
             |SG\\.[A-Za-z0-9_-]{16,}\\.[A-Za-z0-9_-]{16,}"
        ),
    },
    Rule {
        kind: "jwt",
        triggers: &["eyJ"],
        pattern: r"(eyJ[A-Za-z0-9_-]{8,}\.eyJ[A-Za-z0-9_-]{8,}\.[A-Za-z0-9_-]*)",
    },
    Rule {
        kind: "credential",
        triggers: &["://"],
        pattern: concat!(
            r#"://[^\s/:@"']*:([^\s/"'$\{\[][^\s/"']*)@[A-Za-z0-9\[]"#,
            r"|://hooks\.slack\.com/services/([A-Za-z0-9/]{20,})"
        ),
    },
    Rule {
        kind: "credential",
        triggers: &["earer", "EARER", "uthoriz", "UTHORIZ"],
        pattern: concat!(
            r#"(?i:authorization)\\?["']?\s*[:=]\s*\\?["']?(?i:bearer|basic|token)\s+"#,
            r"([A-Za-z0-9._~+/=-]{8,})|(?i:bearer)\s+([A-Za-z0-9._~+/=-]{24,})"
        ),
    },
    Rule {
        kind: "credential",
        triggers: &[
            "assw", "ASSW", "assW", "assph", "ASSPH", "ecret", "ECRET", "oken", "OKEN", "key",
            "Key", "KEY",
        ],
        // Code such as `token = next(tokens)` must survive, so a bare value after a spaced `=` or
        // a `:` needs a digit.
        pattern: concat!(
            secret_name!(),
            r#"(?:\\?["']?[ \t]*(?:=>|:=|[:=])[ \t]*\\?["']([^\s"'\\$<\{\[][^\s"'\\]{5,})\\?["']"#,
            r#"|=([A-Za-z0-9_+/~!@#%^*-][A-Za-z0-9_+/~!@#%^*=$.-]{5,})(?:[\s"'\\&;]|$)"#,
            r#"|[ \t]*[:=][ \t]*([A-Za-z0-9_+/~!@#%^*-]{5,}[0-9][A-Za-z0-9_+/~!@#%^*=.-]*"#,
            r#"|[A-Za-z0-9_+/~-]*[0-9][A-Za-z0-9_+/~!@#%^*=-]{7,})(?:[\s"'\\]|$))"#
        ),
    },
];

/// The searcher for all triggers, and the rule that each belongs to.
static TRIGGERS: LazyLock<(Option<AhoCorasick>, Vec<usize>)> = LazyLock::new(|| {
    let rules = RULES.iter().enumerate();
    let (words, rules): (Vec<&str>, _) =
        rules.flat_map(|(at, rule)| rule.triggers.iter().map(move |word| (*word, at))).unzip();
    (AhoCorasick::builder().match_kind(MatchKind::LeftmostFirst).build(words).ok(), rules)
});

static PATTERNS: [OnceLock<Regex>; RULES.len()] = [const { OnceLock::new() }; RULES.len()];
static SECRET_FIELD: LazyLock<Regex> =
    LazyLock::new(|| built_in(concat!("(?:", secret_name!(), "|^(?i:authorization))$")));

#[expect(clippy::expect_used, reason = "the patterns are constants, and a test compiles each")]
fn built_in(pattern: &str) -> Regex {
    RegexBuilder::new(pattern).unicode(false).build().expect("a valid built-in pattern")
}

/// The built-in rules, and a store's own patterns.
#[derive(Clone, Default)]
pub(crate) struct Masker {
    extra: Vec<regex::Regex>,
}

impl Masker {
    pub(crate) fn new(extra_patterns: &[String]) -> Result<Self> {
        let compile = |pattern: &String| {
            regex::Regex::new(pattern).map_err(|error| Error::refused(error.to_string()))
        };
        Ok(Self { extra: extra_patterns.iter().map(compile).collect::<Result<_>>()? })
    }

    /// A quick test that is true of any text, or canonical JSON, that masking would change.
    pub(crate) fn may_hold_secret(&self, text: &str) -> bool {
        !self.extra.is_empty() || TRIGGERS.0.as_ref().is_none_or(|words| words.is_match(text))
    }

    /// `text` without its secrets, or `None` if it has none.
    pub(crate) fn mask(&self, text: &str) -> Option<String> {
        let mut secrets = self.find(text);
        secrets.sort_by_key(|(range, _)| (range.start, usize::MAX - range.end));
        let (mut masked, mut copied) = (String::new(), 0);
        for (range, kind) in &secrets {
            if range.start >= copied {
                masked += &text[copied..text.floor_char_boundary(range.start).max(copied)];
                masked += &format!("[masked:{kind}]");
            }
            copied = copied.max(text.ceil_char_boundary(range.end));
        }
        (!secrets.is_empty()).then(|| masked + &text[copied..])
    }

    fn find(&self, text: &str) -> Vec<(Range<usize>, &'static str)> {
        let mut triggered = [TRIGGERS.0.is_none(); RULES.len()];
        let mut from = 0;
        // Triggers can overlap, so each search starts just after the last one did.
        while let Some(found) =
            TRIGGERS.0.as_ref().and_then(|all| all.find(&text.as_bytes()[from..]))
        {
            triggered[TRIGGERS.1[found.pattern()]] = true;
            from += found.start() + 1;
        }
        let mut secrets = Vec::new();
        for (at, rule) in RULES.iter().enumerate().filter(|(at, _)| triggered[*at]) {
            let pattern = PATTERNS[at].get_or_init(|| built_in(rule.pattern));
            let found = pattern.captures_iter(text.as_bytes());
            let found = found.filter_map(|groups| groups.iter().skip(1).flatten().next());
            secrets.extend(found.map(|secret| (secret.range(), rule.kind)));
        }
        let extra = self.extra.iter().flat_map(|pattern| pattern.find_iter(text));
        secrets.extend(extra.filter(|m| !m.is_empty()).map(|secret| (secret.range(), "custom")));
        secrets
    }

    /// The mask for a whole value whose field is named like a secret.
    pub(super) fn mask_field(&self, name: &str, value: &str) -> Option<&'static str> {
        let exposed = value.len() >= 4 && !value.starts_with("[masked:");
        (exposed && self.may_hold_secret(name) && SECRET_FIELD.is_match(name.as_bytes()))
            .then_some(CREDENTIAL)
    }

    /// Masks every string and key in `value`, and says whether any changed.
    pub(super) fn mask_value(&self, value: &mut Value) -> bool {
        match value {
            Value::String(text) => self.mask(text).map(|masked| *text = masked).is_some(),
            Value::Array(items) => {
                items.iter_mut().fold(false, |changed, item| self.mask_value(item) | changed)
            }
            Value::Object(members) => self.mask_members(members),
            _ => false,
        }
    }

    fn mask_members(&self, members: &mut serde_json::Map<String, Value>) -> bool {
        let mut changed = false;
        let mut renamed = Vec::new();
        for (key, value) in members.iter_mut() {
            changed |= self.mask_value(value);
            if let Some(mask) = value.as_str().and_then(|text| self.mask_field(key, text)) {
                (*value, changed) = (mask.into(), true);
            }
            renamed.extend(self.mask(key).map(|masked| (key.clone(), masked)));
        }
        for (index, (key, mut masked)) in renamed.into_iter().enumerate() {
            // Two secret keys get one mask, and neither value may be lost.
            while members.contains_key(&masked) {
                masked += &format!("#{}", index + 1);
            }
            let value = members.remove(&key).unwrap_or_default();
            members.insert(masked, value);
            changed = true;
        }
        changed
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    /// Made at run time, so that no scanner takes this file for a leak.
    fn key(prefix: &str, length: usize) -> String {
        prefix.to_owned() + &"Q7ZK2M9XW4".repeat(10)[..length]
    }

    #[test]
    fn known_tokens_are_masked_wherever_they_stand() {
        let masker = Masker::default();
        for secret in [
            key("ghp_", 36),
            key("github_pat_", 60),
            key("sk-", 48),
            key("sk-ant-api03-", 80),
            key("sk-proj-", 60),
            key("sk_live_", 24),
            key("AKIA", 16),
            key("AIza", 35),
            key("xoxb-", 30),
            key("glpat-", 20),
            key("hf_", 34),
            key("npm_", 36),
            format!("{}.{}.{}", key("eyJ", 20), key("eyJ", 20), key("", 20)),
            format!("-----BEGIN RSA {0}-----\nab\n-----END RSA {0}-----", "PRIVATE KEY"),
            format!("-----BEGIN {}-----\n{}\n{}", "PRIVATE KEY", key("", 64), key("", 64)),
        ] {
            for (before, after) in [("", ""), ("é ", " é"), ("\"a\\n", "\""), ("x=", ";")] {
                let masked = masker.mask(&format!("{before}{secret}{after}")).unwrap();
                let kind = masked.strip_prefix(before).unwrap().strip_suffix(after).unwrap();
                assert!(kind.starts_with("[masked:") && kind.ends_with(']'), "{masked}");
                assert!(kind.len() < 25 && masker.mask(&masked).is_none(), "{masked}");
            }
        }
    }

    #[test]
    fn credentials_are_known_by_their_place() {
        for (text, masked) in [
            ("postgres://app:p@ss@db/x", "postgres://app:#@db/x"),
            ("-H 'Authorization: Basic dXNlcjpwdw=='", "-H 'Authorization: Basic #'"),
            ("export DB_PASSWORD=correcthorse\n", "export DB_PASSWORD=#\n"),
            ("aws_secret_access_key = w7alrX/utnFEMI+K", "aws_secret_access_key = #"),
            ("password: hunter22\n", "password: #\n"),
            (r#"{"apiKey": "plain-words"}"#, r##"{"apiKey": "#"}"##),
            (r#"{\"client_secret\":\"abcdef\"}"#, r##"{\"client_secret\":\"#\"}"##),
            ("/cb?access_token=abcdef12&x=1", "/cb?access_token=#&x=1"),
        ] {
            assert_eq!(Masker::default().mask(text).unwrap(), masked.replace('#', CREDENTIAL));
        }
    }

    #[test]
    fn code_and_prose_survive() {
        for text in [
            "token = next_token(stream)",
            "let secret: String = config.secret;",
            "max_tokens=100000 token_count: 12345678",
            "login(password=password, token=self.token)",
            "API_KEY=$API_KEY password=\"${PASSWORD}\"",
            "the task-management-system-overview and risk-assessment0123456789abcdef",
            "https://example.com:8080/a@b git@example.com:org/repo",
            "the bearer of the token",
        ] {
            assert_eq!(Masker::default().mask(text), None);
        }
    }

    #[test]
    fn keys_and_named_fields_are_masked_and_no_value_is_lost() {
        let mut value = json!({
            key("ghp_", 36): 1, key("ghp_", 37): 2,
            "env": [{"DB_PASSWORD": "a b c", "tokens": "many", "token": 7}],
        });
        assert!(Masker::default().mask_value(&mut value));
        let expected = json!({
            "[masked:github-token]": 1, "[masked:github-token]#2": 2,
            "env": [{"DB_PASSWORD": CREDENTIAL, "tokens": "many", "token": 7}],
        });
        assert_eq!(value, expected);
    }

    #[test]
    fn a_store_can_add_patterns() {
        let masker = Masker::new(&["acme-[0-9]+".to_owned(), "x*".to_owned()]).unwrap();
        assert_eq!(masker.mask("use acme-42.").unwrap(), "use [masked:custom].");
        assert!(Masker::new(&["(".to_owned()]).is_err());
    }
}
