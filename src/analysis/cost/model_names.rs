//! The spellings under which a model's price is looked for.
//!
//! Only what is known to leave the model the same is removed from a name. Nothing is matched by its
//! start or by likeness, since `gpt-5-pro` costs twelve times as much as `gpt-5`.

/// Makers, hosts and routers whose name may stand before a model's, followed by `/`, `:` or `.`.
#[rustfmt::skip]
const PROVIDERS: [&str; 17] = [
    "anthropic", "openai", "google", "gemini", "models", "azure", "azure_ai", "bedrock", "converse",
    "vertex_ai", "vertex", "google-gla", "google-vertex", "google_genai", "openrouter",
    "litellm_proxy", "responses",
];

/// The groups of regions that stand before a maker's name at Bedrock.
const REGIONS: [&str; 7] = ["global.", "us.", "us-gov.", "eu.", "apac.", "jp.", "au."];

/// What comes just before a model's name in a resource name of Bedrock or Vertex.
const RESOURCE_PATHS: [&str; 3] = [":inference-profile/", ":foundation-model/", "/models/"];

/// The keys to try for a recorded name, the most exact first: as it is, without its provider, and
/// without its date.
pub(super) fn keys_to_try(name: &str) -> [String; 3] {
    let name = name.trim().to_ascii_lowercase();
    let bare = without_provider(name.strip_suffix("[1m]").unwrap_or(&name));
    let dated = without_revision(bare);
    [key_of(&name), key_of(dated), key_of(without_revision(without_date(dated)))]
}

/// One spelling for the names of one model: `Claude-4.5-Sonnet` gives `claude-sonnet-4-5`.
pub(super) fn key_of(name: &str) -> String {
    let name = name.trim().to_ascii_lowercase().replace(['.', '@'], "-");
    let mut words: Vec<_> = name.split('-').collect();
    if words[0] != "claude" {
        return name;
    }
    let is_digit = |word: &str| matches!(word.as_bytes(), [b'0'..=b'9']);
    let version_words = words[1..].iter().take_while(|word| is_digit(word)).count();
    if let Some(version_and_family) = words.get_mut(1..version_words + 2) {
        version_and_family.rotate_right(1);
    }
    // `claude-opus-4-0` is `claude-opus-4`.
    if words.get(3) == Some(&"0") {
        words.remove(3);
    }
    words.join("-")
}

fn without_provider(name: &str) -> &str {
    let in_resource = RESOURCE_PATHS.iter().find_map(|path| Some(name.rsplit_once(path)?.1));
    let mut name = in_resource.unwrap_or(name);
    loop {
        let after_provider = |provider| name.strip_prefix(provider)?.strip_prefix(['/', ':', '.']);
        let after_region = |region| name.strip_prefix(region);
        let rest = (PROVIDERS.into_iter().find_map(after_provider))
            .or_else(|| REGIONS.into_iter().find_map(after_region));
        match rest {
            Some(rest) => name = rest,
            None => return name,
        }
    }
}

/// Removes the `-v1:0` or `-v2` with which Bedrock and Vertex number a model of Anthropic.
fn without_revision(name: &str) -> &str {
    let revisions = ["-v1:0", "-v2:0", "-v1", "-v2"];
    let rest = revisions.into_iter().find_map(|revision| name.strip_suffix(revision));
    rest.filter(|_| name.starts_with("claude")).unwrap_or(name)
}

/// Removes the date of a snapshot, or the word that stands for the newest one.
fn without_date(name: &str) -> &str {
    // In these, `#` is any digit.
    let endings = ["-20######", "@20######", "-20##-##-##", "-latest", "@latest", "@default"];
    let without = |ending: &str| {
        let (rest, end) = name.split_at_checked(name.len().checked_sub(ending.len())?)?;
        let fits = |(wanted, byte): (u8, u8)| match wanted {
            b'#' => byte.is_ascii_digit(),
            _ => byte == wanted,
        };
        ending.bytes().zip(end.bytes()).all(fits).then_some(rest)
    };
    endings.into_iter().find_map(without).unwrap_or(name)
}
