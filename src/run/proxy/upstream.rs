//! Where the proxy forwards to: the address that the user had set, or else the vendor's.

use std::env;
use std::path::Path;
use std::sync::OnceLock;

use reqwest::{Client, Url};

use crate::error::{Error, Result};
use crate::store::read_start;
use crate::text::decode;

const MAX_ENV_FILE_BYTES: u64 = 1 << 20;

/// A maker of models, and how its libraries are told where to send their calls.
struct Vendor {
    /// The part of the proxy's path that stands for it.
    name: &'static str,
    /// The variables that hold its base address. The first that is set wins.
    variables: &'static [&'static str],
    default: &'static str,
}

const VENDORS: [Vendor; 3] = [
    Vendor {
        name: "openai",
        variables: &["OPENAI_BASE_URL", "OPENAI_API_BASE"],
        default: "https://api.openai.com/v1",
    },
    Vendor {
        name: "anthropic",
        variables: &["ANTHROPIC_BASE_URL"],
        default: "https://api.anthropic.com",
    },
    Vendor {
        name: "gemini",
        variables: &["GOOGLE_GEMINI_BASE_URL", "GEMINI_BASE_URL"],
        default: "https://generativelanguage.googleapis.com",
    },
];

/// One vendor's address.
pub(super) struct Upstream {
    vendor: &'static Vendor,
    base: Url,
    is_default: bool,
    /// Made on first use, since loading the system's certificates is slow.
    client: OnceLock<reqwest::Result<Client>>,
}

/// The address of each vendor.
pub(super) struct Upstreams(Vec<Upstream>);

impl Upstreams {
    /// Reads the variables of this process, or else those in the `.env` of `folder`.
    ///
    /// A program that loads that file leaves alone a variable that is set. So without this, the
    /// proxy's own would hide the user's, and calls for a private server would go to the vendor.
    pub(super) fn of_environment(folder: &Path) -> Result<Self> {
        let file = read_start(&folder.join(".env"), MAX_ENV_FILE_BYTES + 1).unwrap_or_default();
        if file.len() as u64 > MAX_ENV_FILE_BYTES {
            return Err(Error::refused(".env is past the limit of 1 MiB")
                .hint("the proxy reads that file to learn where model calls go; make it shorter"));
        }
        let file = decode(&file);
        Self::of(|name| env::var(name).ok(), |name| value_in(&file, name))
    }

    fn of(
        variable: impl Fn(&str) -> Option<String>,
        in_file: impl Fn(&str) -> Option<String>,
    ) -> Result<Self> {
        let upstream = |vendor: &'static Vendor| {
            let names = || vendor.variables.iter();
            let set = names().map(|name| (name, variable(name)));
            let mut values = set.chain(names().map(|name| (name, in_file(name))));
            let given =
                values.find_map(|(name, value)| Some((name, value.filter(|it| !it.is_empty())?)));
            let (name, text) = given.as_ref().map_or((&"", vendor.default), |(n, text)| (*n, text));
            let base =
                Url::parse(text).ok().filter(|url| ["http", "https"].contains(&url.scheme()));
            let base = base.ok_or_else(|| {
                Error::refused(format!(
                    "{name} is no HTTP address, so calls cannot be forwarded there"
                ))
                .hint("set it to an address such as http://localhost:8000/v1, or unset it")
            })?;
            Ok(Upstream { vendor, base, is_default: given.is_none(), client: OnceLock::new() })
        };
        VENDORS.iter().map(upstream).collect::<Result<_>>().map(Self)
    }

    /// The variables that send a program's calls to the proxy at `proxy`.
    ///
    /// Each address ends as its upstream's does, since some libraries look for `/v1` there.
    pub(super) fn variables(&self, proxy: &str) -> Vec<(&'static str, String)> {
        let mut variables = Vec::new();
        for upstream in &self.0 {
            let address = format!("{proxy}/{}{}", upstream.vendor.name, upstream.base_path());
            variables.extend(upstream.vendor.variables.iter().map(|name| (*name, address.clone())));
        }
        // A program must not ask another proxy, on another machine, for this one.
        if ["HTTP_PROXY", "http_proxy", "ALL_PROXY", "all_proxy"]
            .iter()
            .any(|it| env::var_os(it).is_some())
        {
            let before = env::var("no_proxy").or(env::var("NO_PROXY")).unwrap_or_default();
            let hosts = if before == "*" { before } else { format!("127.0.0.1,{before}") };
            variables.extend(["NO_PROXY", "no_proxy"].map(|name| (name, hosts.clone())));
        }
        variables
    }

    /// Where a request for `path`, which starts with a vendor's name, is to go.
    ///
    /// `None` if that would not be under the vendor's base address.
    pub(super) fn resolve(&self, path: &str, query: Option<&str>) -> Option<(&Upstream, Url)> {
        let (vendor, rest) = path.split_at(path.find('/').unwrap_or(path.len()));
        let upstream = self.0.iter().find(|upstream| upstream.vendor.name == vendor)?;
        let mut url = upstream.base.clone();
        // Anthropic's own libraries add `/v1` to the base address, and others expect it there.
        let lacks_version =
            upstream.is_default && vendor == "anthropic" && rest.starts_with("/messages");
        url.set_path(&format!("{}{rest}", if lacks_version { "/v1" } else { "" }));
        let queries: Vec<_> = [upstream.base.query(), query].into_iter().flatten().collect();
        url.set_query(Some(queries.join("&")).filter(|query| !query.is_empty()).as_deref());
        let below_base = url.path().strip_prefix(upstream.base_path())?;
        (below_base.is_empty() || below_base.starts_with('/')).then_some((upstream, url))
    }
}

impl Upstream {
    fn base_path(&self) -> &str {
        self.base.path().trim_end_matches('/')
    }

    /// The client that reaches it. It follows no redirect, which could lead a key elsewhere.
    pub(super) fn client(&self) -> Result<&Client, &reqwest::Error> {
        let build = || {
            let mut builder = Client::builder().redirect(reqwest::redirect::Policy::none());
            if matches!(self.base.host_str(), Some("127.0.0.1" | "localhost" | "[::1]")) {
                builder = builder.no_proxy();
            }
            if self.base.scheme() == "http" {
                builder = builder.tls_certs_only([]);
            }
            builder.build()
        };
        self.client.get_or_init(build).as_ref()
    }
}

/// The value that the text of a `.env` file gives to `name`.
fn value_in(file: &str, name: &str) -> Option<String> {
    file.rsplit(['\n', '\r']).find_map(|line| {
        let line = line.trim();
        let (key, value) = line.strip_prefix("export ").unwrap_or(line).split_once('=')?;
        shlex::Shlex::new(value).next().filter(|_| key.trim() == name)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_request_goes_only_below_the_address_that_the_user_set() {
        let file = "# a note\rexport GEMINI_BASE_URL = 'http://127.0.0.1:2/g' # ours\n";
        let set =
            |name: &str| (name == "OPENAI_API_BASE").then(|| "http://127.0.0.1:1/v1/?a=1".into());
        let upstreams = Upstreams::of(set, |name| value_in(file, name)).unwrap();
        let target = |path| upstreams.resolve(path, Some("b=2")).map(|(_, url)| url.to_string());
        assert_eq!(
            target("openai/v1/responses").unwrap(),
            "http://127.0.0.1:1/v1/responses?a=1&b=2"
        );
        assert_eq!(target("gemini/g/x").unwrap(), "http://127.0.0.1:2/g/x?b=2");
        for path in ["anthropic/messages", "anthropic/v1/messages"] {
            assert_eq!(target(path).unwrap(), "https://api.anthropic.com/v1/messages?b=2");
        }
        for outside in ["openai/v1/../admin", "openai/v1/%2e%2e/admin", "openai/v1x", "other/v1"] {
            assert_eq!(target(outside), None, "{outside}");
        }
        assert!(Upstreams::of(|_| Some("file:///etc".into()), |_| None).is_err());
    }
}
