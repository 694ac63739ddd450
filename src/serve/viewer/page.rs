//! The page as one document. Its policy lets only its own script and style take effect.

use std::sync::LazyLock;

use base64::prelude::{BASE64_STANDARD, Engine};
use sha2::{Digest, Sha256};

const SCRIPT: &str = include_str!(concat!(env!("OUT_DIR"), "/viewer.js"));
const STYLE: &str = include_str!(concat!(env!("OUT_DIR"), "/viewer.css"));
const ICON: &str = "data:image/svg+xml,%3Csvg xmlns='http://www.w3.org/2000/svg' viewBox='0 0 16 16'%3E%3Cpath d='M3 8h4l3-4h3M7 8l3 4h3' fill='none' stroke='%234f46e5' stroke-width='2.4' stroke-linecap='round'/%3E%3C/svg%3E";

static HASHES: LazyLock<[String; 2]> = LazyLock::new(|| {
    [SCRIPT, STYLE].map(|text| format!("'sha256-{}'", BASE64_STANDARD.encode(Sha256::digest(text))))
});

/// `data` is markup that the script finds already there. `connect` is where it may send requests.
pub(super) fn document(data: &str, connect: &str) -> String {
    let [script, style] = &*HASHES;
    format!(
        r#"<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; script-src {script}; style-src {style}; img-src data:; connect-src {connect}; base-uri 'none'; form-action 'none'">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>agentlog</title>
<link rel="icon" href="{ICON}">
<style>{STYLE}</style>
<body>
<noscript>This page needs JavaScript.</noscript>
{data}<script>{SCRIPT}</script>
"#
    )
}

pub(in crate::serve) fn served_page() -> String {
    document("", "'self'")
}
