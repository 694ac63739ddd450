//! What a secret looks like.

/// One built-in way to find a secret.
pub(super) struct Rule {
    /// What the mask calls the secret.
    pub(super) kind: &'static str,
    pub(super) scope: Scope,
    /// Words of three bytes or more, of which every match holds one. The pattern is compiled and run
    /// only where one is found.
    pub(super) triggers: &'static [&'static str],
    /// A regular expression. The first group that takes part in a match is the secret.
    pub(super) pattern: &'static str,
}

/// Where a rule's pattern is run, once one of its triggers is found.
pub(super) enum Scope {
    WholeText,
    /// On the trigger's own line. It is for a pattern that spans no lines, and whose triggers are common.
    Line,
}

/// Captures a pattern at the start of a word, or after an escape as in the JSON text `\nghp_...`.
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

/// Six or more characters, one of them a digit.
macro_rules! bare_value {
    () => {
        r"[A-Za-z0-9_+/~!@#%^*?-]{5,}[0-9][A-Za-z0-9_+/~!@#%^*?=.:-]*|[A-Za-z0-9_+/~-]*[0-9][A-Za-z0-9_+/~!@#%^*?=-]{7,}"
    };
}

/// White space, as it is or as JSON escapes it, and then any line number or file name that a tool
/// put in front of the next line.
macro_rules! space {
    () => {
        r"(?:\s|\\[nrt])+(?:[^\s\\]*[:-]|[0-9]+(?:\xE2\x86\x92|\\t|[ \t|]))?(?:[ \t]|\\t)*"
    };
}

/// A whole line of a key's body, and the little that may stand between it and the next.
macro_rules! key_line {
    (body) => {
        r"[A-Za-z0-9+/=]{60,}"
    };
    (between) => {
        r"(?:[^-]|-[^-]){0,160}?"
    };
}

/// One word of a `.netrc` file.
macro_rules! netrc_word {
    () => {
        r#"(?:"[^"\n]+"|[^\s"'\\$\[<{][^\s"'\\]*)"#
    };
}

/// A `.pgpass` line, `host:port:database:user:password`, whose port matches the pattern given.
macro_rules! pgpass_line {
    ($port:literal) => {
        concat!(
            r#"(?:^|[\s"'\x92]|\\[nt]|pgpass(?:\.conf)?:(?:[0-9]+:)?)[\w*./-]+:(?:"#,
            $port,
            r#"):[\w*.-]+:[\w*.@-]+:((?:\\+:|[^\s"'\\$\[<{*:])(?:\\+:|[^\s"'\\])*)"#
        )
    };
}

/// Matches the name of a field or variable whose whole value is a secret.
pub(super) const SECRET_FIELD: &str =
    concat!("(?:", secret_name!(), "|_(?:PASS|PWD|KEY)|^(?i:authorization|cookie))$");

pub(super) const RULES: &[Rule] = &[
    Rule {
        kind: "private-key",
        scope: Scope::WholeText,
        triggers: &["PRIVATE KEY"],
        // A key that was cut short lacks its END or its BEGIN line; then mask what looks like its body.
        pattern: concat!(
            r"(-----BEGIN [A-Z ]*PRIVATE KEY(?: BLOCK)?-----",
            r"(?:(?:[^-]|-{1,4}[^-])*-?-----END [A-Z ]*PRIVATE KEY(?: BLOCK)?-----",
            "|(?:",
            key_line!(between),
            key_line!(body),
            "|",
            space!(),
            "[A-Za-z0-9+/=]{16,})+)",
            "|(?:",
            key_line!(body),
            key_line!(between),
            ")+",
            r"-?-----END [A-Z ]*PRIVATE KEY(?: BLOCK)?-----)"
        ),
    },
    Rule {
        kind: "private-key",
        scope: Scope::WholeText,
        triggers: &["PRIVATE+KEY+"],
        pattern: r"(PRIVATE\+KEY\+[^\s+]+\+[0-9a-f]{8}\+[A-Za-z0-9+/]{44})",
    },
    Rule {
        kind: "github-token",
        scope: Scope::WholeText,
        triggers: &["ghp_", "gho_", "ghu_", "ghs_", "ghr_", "github_pat_"],
        pattern: r"(gh[pousr]_[A-Za-z0-9]{30,}|github_pat_[A-Za-z0-9_]{22,})",
    },
    Rule {
        kind: "api-key",
        scope: Scope::WholeText,
        triggers: &["sk-", "k_live_", "k_test_", "whsec_", "gsk_", "xai-", "AIza", "ya29."],
        pattern: token!(
            "sk-(?:ant|proj|svcacct|admin|or)-[A-Za-z0-9_-]{20,}|(?:sk-|gsk_|xai-)[A-Za-z0-9]{20,}\
             |(?:[sr]k_(?:live|test)|whsec)_[A-Za-z0-9]{16,}|(?:AIza|ya29\\.)[A-Za-z0-9_-]{30,}"
        ),
    },
    Rule {
        kind: "aws-key",
        scope: Scope::WholeText,
        triggers: &["AKIA", "ASIA"],
        pattern: token!(r"A[KS]IA[A-Z0-9]{16}\b"),
    },
    Rule {
        kind: "token",
        scope: Scope::WholeText,
        triggers: &["xox", "xapp-", "glpat-", "hf_", "npm_", "pypi-", "SG.", "dop_v1_"],
        pattern: token!(
            "(?:xox[abeprs]|xapp)-[A-Za-z0-9-]{10,}|glpat-[A-Za-z0-9_-]{20,}\
             |(?:hf|npm|dop_v1)_[A-Za-z0-9]{30,}|pypi-[A-Za-z0-9_-]{50,}\
             |SG\\.[A-Za-z0-9_-]{16,}\\.[A-Za-z0-9_-]{16,}"
        ),
    },
    Rule {
        kind: "jwt",
        scope: Scope::WholeText,
        triggers: &["eyJ"],
        pattern: r"(eyJ[A-Za-z0-9_-]{8,}\.eyJ[A-Za-z0-9_-]{8,}\.[A-Za-z0-9_-]*)",
    },
    Rule {
        kind: "credential",
        scope: Scope::WholeText,
        triggers: &["://"],
        pattern: concat!(
            r#"://[^\s/:@"']*:([^\s/"'$\{\[][^\s/"']*|[A-Za-z][^\s"'@]*)@[A-Za-z0-9\[]"#,
            r"|://([A-Za-z0-9_-]{20,})@",
            r"|://hooks\.slack\.com/services/([A-Za-z0-9/]{20,})",
            r"|[?&](?i:sig|(?:x-[a-z]+-)?signature|key)=([A-Za-z0-9%_+/=-]{16,})"
        ),
    },
    Rule {
        kind: "credential",
        scope: Scope::WholeText,
        triggers: &["earer", "EARER", "uthoriz", "UTHORIZ", "ookie"],
        pattern: concat!(
            r#"(?i:authorization)\\?["']?\s*[:=]\s*\\?["']?(?i:bearer|basic|token)\s+"#,
            r"([A-Za-z0-9._~+/=-]{8,})|(?i:bearer)\s+([A-Za-z0-9._~+/=-]{24,})",
            r#"|[Cc]ookie: *([A-Za-z0-9_.-]+=[^\r\n"'\\]{8,})"#
        ),
    },
    // A password in a connection string: ODBC and ADO.NET, a query, Oracle, or Go's MySQL driver.
    Rule {
        kind: "credential",
        scope: Scope::WholeText,
        triggers: &["PWD=", "Pwd=", "pwd=", "assword=", "ASSWORD=", "oracle:", "sqlplus ", "@tcp("],
        pattern: concat!(
            r#"; ?(?i:pwd|password)=(?:(\{(?:[^}\n]|\}\})+\})[;"'\\\s]|'([^'\n\[$][^'\n]*)'"#,
            r#"|\\?"([^"\\\s\[$+][^"\\\n]*)\\?"|([^;\s"'\\/$\[<{%][^;\r\n"'\\]*))"#,
            r#"|(?i:pwd|password)=([^;\s"'\\/$\[<%][^;\r\n"'\\]*); ?(?i:uid|user[ a-z]*|server|host|data[ a-z]+|driver|dsn)="#,
            r#"|[?&](?i:pwd|password)=([^&\s"'\\$\[<{][^&\s"'\\]*)"#,
            r#"|(?:oracle:[a-z]+:|sqlplus (?:-\w+ )*)\w+/([^\s@"'\\$\[<{][^\s@"'\\]*)"#,
            r#"|\w:([^\s"'\\$\[<{%][^\s"'\\]*)@tcp\("#
        ),
    },
    // An entry of a `.netrc` file. Prose has these words too, so the password alone is not enough.
    Rule {
        kind: "credential",
        scope: Scope::WholeText,
        triggers: &["assword"],
        pattern: concat!(
            "(?:(?:machine",
            space!(),
            netrc_word!(),
            "|default)",
            "(?:",
            space!(),
            "(?:login|account|port)",
            space!(),
            netrc_word!(),
            ")+",
            "|machine",
            space!(),
            r"(?:localhost|[\w-]+(?:\.[\w-]+)+))",
            space!(),
            "password",
            space!(),
            "(",
            netrc_word!(),
            ")"
        ),
    },
    // A `.pgpass` line looks like much else, so it needs a port of PostgreSQL's, or the file's name.
    Rule {
        kind: "credential",
        scope: Scope::WholeText,
        triggers: &[":543", ":1543", ":6432:", ":6543:", ":25060:", ":26257:", ":*:"],
        pattern: pgpass_line!(r"1?543[0-9]{1,2}|6432|6543|25060|26257|\*"),
    },
    Rule {
        kind: "credential",
        scope: Scope::WholeText,
        triggers: &["pgpass"],
        pattern: pgpass_line!("[0-9]{4,5}"),
    },
    // A password on the command line of a common client.
    Rule {
        kind: "credential",
        scope: Scope::WholeText,
        triggers: &["curl ", "mysql"],
        pattern: concat!(
            r#"curl [^\n]{0,200}?(?:-u|--user) +\\?["']?[^\s:"']+:([^\s"'\\$\[][^\s"'\\]+)"#,
            r#"|mysql[^\n]{0,200}? -p\\?["']?([^\s"'\\$\[][^\s"'\\]{3,})"#
        ),
    },
    // An environment variable named like a secret, whatever its value.
    Rule {
        kind: "credential",
        scope: Scope::Line,
        triggers: &["PASS", "_PWD", "ECRET", "OKEN", "KEY"],
        pattern: concat!(
            r"(?:(?:\b|_)PASS|PASS(?:WORD|WD|PHRASE)|_PWD|TOKEN|_KEY|SECRET[A-Z_]*)=",
            r#"(?:\\?"([^"\\$\[\n][^"\\\n]{3,})|'([^'$\[\n][^'\n]{3,})"#,
            r#"|([^\s"'`\\$\[\{<(=][^\s"'`\\]{5,}))"#
        ),
    },
    // A value that its name, flag or tag marks as secret. Code such as `token = next(tokens)` has to
    // survive, so a value without quotes needs a digit, or to stand alone after a bare `=`.
    Rule {
        kind: "credential",
        scope: Scope::Line,
        triggers: &[
            "assw", "ASSW", "assW", "assph", "assPh", "ASSPH", "ecret", "ECRET", "oken", "OKEN",
            "key", "Key", "KEY",
        ],
        pattern: concat!(
            secret_name!(),
            r#"(?:(?:\\?["']?[ \t]*(?:=>|:=|[:=])|\\?", *\\?"value\\?":)[ \t]*\[?\\?["']"#,
            r#"([^\s"'\\$<\{\[][^\s"'\\]{5,})\\?["']"#,
            r#"|=([A-Za-z0-9_+/~!@#%^*-][A-Za-z0-9_+/~!@#%^*=$.-]{5,})(?:[\s"'`\\&;|]|$)"#,
            r"|[ \t]*[:=][ \t]*(",
            bare_value!(),
            r#")(?:[\s"'`\\&;|,)\]\}]|$)"#,
            r"|>([^\s<\[$\{][^\s<]{5,})</)",
            r"|--[a-z-]*",
            secret_name!(),
            r#"(?: +|\\?", *\\?")\\?["']?("#,
            bare_value!(),
            ")"
        ),
    },
];

/// Whether the trigger at `at` is only part of a word, common in logs, that no rule can match.
pub(super) fn is_false_alarm(text: &[u8], at: usize) -> bool {
    let (before, rest) = text.split_at(at);
    let in_word = before.ends_with(b"ta") || before.ends_with(b"ri") || before.ends_with(b"di");
    (in_word && rest.starts_with(b"sk-")) || rest.starts_with(b"okens")
}
