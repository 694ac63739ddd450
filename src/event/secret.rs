//! Finds secrets in text and replaces each with `[masked:<kind>]`.

use std::cmp::Reverse;
use std::ops::Range;
use std::sync::{LazyLock, OnceLock};

use memchr::{memchr, memrchr};
use regex::bytes::{Regex, RegexBuilder};
use serde_json::Value;

use super::ids::EventHash;
use super::secret_rules::{RULES, SECRET_FIELD, Scope};
use super::secret_triggers::any_trigger;
use crate::error::{Error, Result};

/// The mask for a value that is secret because of its name or position.
pub(super) const CREDENTIAL: &str = "[masked:credential]";

/// The pattern of each rule, compiled when one of its triggers is first met.
static PATTERNS: [OnceLock<Regex>; RULES.len()] = [const { OnceLock::new() }; RULES.len()];
static FIELD_PATTERN: LazyLock<Regex> = LazyLock::new(|| compile_built_in(SECRET_FIELD));

#[expect(clippy::expect_used, reason = "the patterns are constants, and a test compiles each")]
fn compile_built_in(pattern: &str) -> Regex {
    RegexBuilder::new(pattern).unicode(false).build().expect("a valid built-in pattern")
}

/// Masks secrets, by the built-in rules and a store's own patterns.
#[derive(Clone, Default)]
pub(crate) struct Masker {
    custom_patterns: Vec<regex::Regex>,
    /// The values of environment variables that are named like secrets.
    secret_values: Vec<String>,
}

impl Masker {
    pub(crate) fn new(extra_patterns: &[String]) -> Result<Self> {
        let compile = |pattern: &String| {
            regex::Regex::new(pattern)
                .map_err(|cause| Error::refused(cause.to_string()).caused_by(cause))
        };
        Ok(Self {
            custom_patterns: extra_patterns.iter().map(compile).collect::<Result<_>>()?,
            secret_values: vec![],
        })
    }

    /// From now on, masks the value of a variable that is named like a secret, whatever its shape.
    pub(crate) fn learn(&mut self, name: &str, value: &str) {
        const MIN_BYTES: usize = 8;
        if value.len() >= MIN_BYTES && self.is_secret_name(name) {
            let quoted = Value::from(value).to_string();
            for spelling in [value, &quoted[1..quoted.len() - 1]] {
                if !self.secret_values.iter().any(|known| known == spelling) {
                    self.secret_values.push(spelling.to_owned());
                }
            }
        }
    }

    /// Masks each stretch of text in `bytes`. A secret in compressed data is not found.
    pub(super) fn mask_binary(&self, bytes: &[u8]) -> Option<Vec<u8>> {
        const MIN_TEXT: usize = 8;
        let is_text = |byte: &u8| matches!(byte, b' '..=b'~' | b'\n' | b'\r' | b'\t');
        let (mut masked, mut copied, mut start) = (Vec::new(), 0, 0);
        // No text starts before the last other byte of a window, so most bytes are skipped.
        while let Some(window) = bytes.get(start..start + MIN_TEXT) {
            if let Some(other) = window.iter().rposition(|byte| !is_text(byte)) {
                start += other + 1;
                continue;
            }
            let end = start + bytes[start..].iter().take_while(|byte| is_text(byte)).count();
            let text = str::from_utf8(&bytes[start..end]).unwrap_or_default();
            if let Some(clean) = self.may_hold_secret(text).then(|| self.mask(text)).flatten() {
                masked.extend([&bytes[copied..start], clean.as_bytes()].concat());
                copied = end;
            }
            start = end;
        }
        (copied > 0).then(|| [&masked, &bytes[copied..]].concat())
    }

    /// A quick test that is true of any text, or canonical JSON, that masking would change.
    pub(crate) fn may_hold_secret(&self, text: &str) -> bool {
        any_trigger(text.as_bytes(), &mut |_, _| true)
            || !self.custom_patterns.is_empty()
            || self.secret_values.iter().any(|secret| text.contains(secret))
    }

    /// `text` without its secrets, or `None` if it has none.
    pub(crate) fn mask(&self, text: &str) -> Option<String> {
        let mut secrets = self.find(text);
        secrets.sort_by_key(|(range, _)| (range.start, Reverse(range.end)));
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

    /// Where each secret in `text` is, and its kind. They may overlap.
    fn find(&self, text: &str) -> Vec<(Range<usize>, &'static str)> {
        let bytes = text.as_bytes();
        // For each rule, how far the text has been searched.
        let mut searched = [0; RULES.len()];
        let mut found = Vec::new();
        any_trigger(bytes, &mut |at, index| {
            if at >= searched[index] {
                let rule = &RULES[index];
                let range = match rule.scope {
                    Scope::WholeText => 0..bytes.len(),
                    Scope::Line => line_around(bytes, at),
                };
                searched[index] = range.end;
                let pattern = PATTERNS[index].get_or_init(|| compile_built_in(rule.pattern));
                let part = &bytes[range.clone()];
                // Captures cost several times as much, and most triggers lead to no match.
                let matches = pattern.is_match(part).then(|| pattern.captures_iter(part));
                for groups in matches.into_iter().flatten() {
                    let secret = groups.iter().skip(1).flatten().next();
                    found.extend(
                        secret.map(|it| (index, range.start + it.start()..range.start + it.end())),
                    );
                }
            }
            false
        });
        // Where two rules find the same secret, the earlier one names it.
        found.sort_by_key(|(index, _)| *index);
        let mut secrets: Vec<_> =
            found.into_iter().map(|(index, range)| (range, RULES[index].kind)).collect();
        let custom = self.custom_patterns.iter().flat_map(|pattern| pattern.find_iter(text));
        secrets.extend(
            custom.filter(|found| !found.is_empty()).map(|secret| (secret.range(), "custom")),
        );
        let known = self.secret_values.iter().flat_map(|secret| text.match_indices(secret));
        secrets.extend(known.map(|(at, secret)| (at..at + secret.len(), "credential")));
        secrets
    }

    /// Whether a built-in rule finds a secret in `text`. A store's own patterns are left out, since
    /// they may match any long id.
    pub(crate) fn holds_known_secret(text: &str) -> bool {
        Self::default().mask(text).is_some()
    }

    /// Whether a field or variable with this name holds a secret, as `DB_PASSWORD` does.
    pub(super) fn is_secret_name(&self, name: &str) -> bool {
        self.may_hold_secret(name) && FIELD_PATTERN.is_match(name.as_bytes())
    }

    /// The mask for a whole value whose field is named like a secret.
    pub(super) fn mask_field(&self, name: &str, value: &str) -> Option<&'static str> {
        (needs_mask(value) && self.is_secret_name(name)).then_some(CREDENTIAL)
    }

    /// Masks every string and key in `value`, and says whether any changed.
    pub(crate) fn mask_value(&self, value: &mut Value) -> bool {
        match value {
            Value::String(text) => self.mask(text).map(|masked| *text = masked).is_some(),
            Value::Array(items) => {
                let (mut changed, mut after_flag) = (false, false);
                for item in items {
                    changed |= self.mask_value(item) | (after_flag && mask_whole(item));
                    after_flag = item
                        .as_str()
                        .is_some_and(|flag| flag.starts_with("--") && self.is_secret_name(flag));
                }
                changed
            }
            Value::Object(members) => self.mask_members(members),
            _ => false,
        }
    }

    /// Masks the keys and values of an object, and says whether any changed.
    fn mask_members(&self, members: &mut serde_json::Map<String, Value>) -> bool {
        let mut changed = false;
        let mut renamed = Vec::new();
        let names_secret = |field| {
            members.get(field).and_then(Value::as_str).is_some_and(|name| self.is_secret_name(name))
        };
        // As in `{"name": "API_KEY", "value": ...}`.
        let is_pair = names_secret("name") || names_secret("key");
        for (key, value) in members.iter_mut() {
            let is_link = matches!(key.as_str(), "subject" | "same_as" | "copied_from");
            if is_link && value.as_str().and_then(EventHash::from_hex).is_some() {
                continue;
            }
            changed |= self.mask_value(value);
            if self.is_secret_name(key) || (is_pair && key == "value") {
                // Under other names, such as `token`, a number is more likely a count.
                if value.as_u64() >= Some(1000) && key.to_ascii_lowercase().contains("pass") {
                    *value = value.to_string().into();
                }
                changed |= mask_whole(value);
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

/// The line of `text` that has the byte at `at`, with its newline.
fn line_around(text: &[u8], at: usize) -> Range<usize> {
    let start = memrchr(b'\n', &text[..at]).map_or(0, |newline| newline + 1);
    start..memchr(b'\n', &text[at..]).map_or(text.len(), |newline| at + newline + 1)
}

/// Whether a value under a secret's name is long enough to be one, and not masked already.
fn needs_mask(text: &str) -> bool {
    text.len() >= 4 && !text.starts_with("[masked:")
}

/// Masks a value that is secret because of where it stands, and says whether it changed.
fn mask_whole(value: &mut Value) -> bool {
    match value {
        Value::Array(items) => {
            items.iter_mut().fold(false, |changed, item| mask_whole(item) | changed)
        }
        Value::Object(members) => members.get_mut("value").is_some_and(mask_whole),
        Value::String(text) if needs_mask(text) => {
            CREDENTIAL.clone_into(text);
            true
        }
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn text_among_other_bytes_is_masked_wherever_it_starts() {
        let mut masker = Masker::default();
        masker.learn("DB_PASSWORD", "two \"words\"");
        masker.learn("CITY", "somewhere");
        for padding in 0..20 {
            let around = |text: &str| [&vec![0xff; padding][..], text.as_bytes(), b"\0ab"].concat();
            for secret in ["two \"words\"", "two \\\"words\\\""] {
                assert_eq!(masker.mask_binary(&around(secret)), Some(around(CREDENTIAL)));
            }
            assert_eq!(masker.mask_binary(&around("somewhere")), None);
        }
    }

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
    fn no_line_of_a_key_is_left_however_it_is_printed_or_cut() {
        let edge = |word| format!("-----{word} RSA {}-----", "PRIVATE KEY");
        let lines = [edge("BEGIN"), key("", 64), key("", 64), key("", 24), edge("END")];
        for prefix in ["", "     N→", "    N\t", "N | ", "keys/a-b.pem:N:", "a.pem-N-", "+", "> "]
        {
            for shown in [0..5, 0..3, 1..5] {
                let line = |at: usize| prefix.replace('N', &at.to_string()) + &lines[at];
                let text = shown.map(line).collect::<Vec<_>>().join("\n") + "\n$ ls";
                for text in [Value::from(text.as_str()).to_string(), text] {
                    let masked = Masker::default().mask(&text).unwrap();
                    assert!(!masked.contains("ZK2M") && masked.contains("$ ls"), "{masked}");
                }
            }
        }
    }

    #[test]
    fn the_quick_test_passes_over_common_words_only() {
        let masker = Masker::default();
        assert!(!masker.may_hold_secret(r#"{"input_tokens":1,"t":"task-1 risk-2"}"#));
        for text in [r#""\u001ask-1""#, "task-sk-1", r#"{"input_tokens":1,"token":"x"}"#] {
            assert!(masker.may_hold_secret(text), "{text}");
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
            ("connect(password=Hunter2222, db=x)", "connect(password=#, db=x)"),
            ("DB_PASS=\"correct horse 9\" run", "DB_PASS=\"#\" run"),
            ("`BOT_TOKEN=123456:AA?x` SECRET_KEY_BASE=abcdef", "`BOT_TOKEN=#` SECRET_KEY_BASE=#"),
            ("login --api-key Hunter2222 -v", "login --api-key # -v"),
            (r#"["--password", "Hunter2222"]"#, r##"["--password", "#"]"##),
            (r#"{"name":"API_KEY","value":"Hunter2222"}"#, r##"{"name":"API_KEY","value":"#"}"##),
            (
                "curl -s -u admin:hunter x; mysql -u root -phunter db",
                "curl -s -u admin:# x; mysql -u root -p# db",
            ),
            ("https://abcdefghij0123456789@host/x?sig=abcdefghij012345", "https://#@host/x?sig=#"),
            (
                "Cookie: session=abcdef12; a=b\n<password>hunter</password>",
                "Cookie: #\n<password>#</password>",
            ),
            ("/cb?access_token=abcdef12&x=1", "/cb?access_token=#&x=1"),
            ("Server=db;UID=sa;PWD=hunter;x=1", "Server=db;UID=sa;PWD=#;x=1"),
            ("Host=db; Password=two words(!);", "Host=db; Password=#;"),
            ("DSN=a;Pwd={a;b}}c};", "DSN=a;Pwd=#;"),
            ("Pwd=hunter;Uid=sa", "Pwd=#;Uid=sa"),
            (
                "jdbc:oracle:thin:app/hunter@db app:hunter@tcp(db)",
                "jdbc:oracle:thin:app/#@db app:#@tcp(db)",
            ),
            (
                "machine example.org login bot password hunter",
                "machine example.org login bot password #",
            ),
            (
                "machine a\\n  login b\\n  password hunter\\n",
                "machine a\\n  login b\\n  password #\\n",
            ),
            (
                " 1→machine a\n 2→ login b\n 3→ password hunter",
                " 1→machine a\n 2→ login b\n 3→ password #",
            ),
            (
                "machine example.org password hunter login b",
                "machine example.org password # login b",
            ),
            ("db:5432:shop:app:hun\\:ter\n*:*:*:app:hunter\n", "db:5432:shop:app:#\n*:*:*:app:#\n"),
            (".pgpass:2:db:7001:shop:app:hunter", ".pgpass:2:db:7001:shop:app:#"),
        ] {
            assert_eq!(Masker::default().mask(text), Some(masked.replace('#', CREDENTIAL)));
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
            "MAX_TOKENS=100000 PWD=/home/someone if TOKEN==another: pass --token is required",
            "http://localhost:3000/@scope/name",
            "the login and password fields; this machine needs password rotation",
            "cd x; PWD=/srv ls; f\"UID={user};PWD={password_of(user)\" db:5432:shop:app:$PASS",
            "arn:aws:logs:*:1234:log-group:name 0.0.0.0:5432->5432/tcp aa:54:bb:cc:dd:ee",
        ] {
            assert_eq!(Masker::default().mask(text), None);
        }
    }

    #[test]
    fn keys_and_named_fields_are_masked_and_no_value_is_lost() {
        let mut value = json!({
            key("ghp_", 36): 1, key("ghp_", 37): 2,
            "env": [{"DB_PASSWORD": "a b c", "tokens": "many", "token": 7}],
            "argv": ["--token", "abcd", "-v"], "password": ["abcd"], "passwd": 1234, "secret": {"value": "abcd"}, "pair": {"name": "API_KEY", "value": "abcd"},
        });
        assert!(Masker::default().mask_value(&mut value));
        let expected = json!({
            "[masked:github-token]": 1, "[masked:github-token]#2": 2,
            "env": [{"DB_PASSWORD": CREDENTIAL, "tokens": "many", "token": 7}],
            "argv": ["--token", CREDENTIAL, "-v"], "password": [CREDENTIAL], "passwd": CREDENTIAL, "secret": {"value": CREDENTIAL}, "pair": {"name": "API_KEY", "value": CREDENTIAL},
        });
        assert_eq!(value, expected);
    }

    #[test]
    fn a_store_can_add_patterns() {
        let masker = Masker::new(&["acme-[0-9]+".to_owned(), "x*".to_owned()]).unwrap();
        assert_eq!(masker.mask("use acme-42.").unwrap(), "use [masked:custom].");
        assert!(Masker::new(&["(".to_owned()]).is_err());
        let mut verdict = json!({ "subject": "ab".repeat(32) });
        assert!(!Masker::new(&["[0-9a-f]{32}".to_owned()]).unwrap().mask_value(&mut verdict));
    }
}
