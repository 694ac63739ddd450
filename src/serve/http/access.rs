//! Who may ask: the token, and the checks that keep another site's page from asking through a browser.

use std::net::IpAddr;

use axum::extract::Request;
use axum::http::uri::Authority;
use axum::http::{StatusCode, header};

use super::failure::{Failure, HttpResult};
use crate::error::{Error, Result, excerpt};
use crate::ops::random_bytes;

const MIN_TOKEN_LENGTH: usize = 16;

/// A bearer token. Only its hash is kept, and hashes compare in constant time.
#[derive(PartialEq, Eq)]
pub(crate) struct Token(blake3::Hash);

impl Token {
    pub(crate) fn of(text: &str) -> Result<Self> {
        if text.len() < MIN_TOKEN_LENGTH || !text.bytes().all(|byte| byte.is_ascii_graphic()) {
            return Err(Error::refused(format!(
                "a token is {MIN_TOKEN_LENGTH} or more ASCII characters, with no space"
            ))
            .hint("give none, and one is made for you"));
        }
        Ok(Self(blake3::hash(text.as_bytes())))
    }

    /// The text of a new, random token.
    pub(crate) fn fresh() -> Result<String> {
        Ok(const_hex::encode(&random_bytes()?[..20]))
    }
}

/// Who may use a server.
pub(crate) struct Access {
    pub(crate) write: Option<Token>,
    pub(crate) read: Option<Token>,
    /// The names, besides `localhost`, by which the server may be called.
    pub(crate) hosts: Vec<String>,
    pub(crate) is_loopback: bool,
}

/// What a request's token allows.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Role {
    /// May have the viewer's page, which holds no data.
    Nobody,
    Reader,
    Writer,
}

fn forbidden(error: Error) -> Failure {
    Failure::new(StatusCode::FORBIDDEN, error)
}

impl Access {
    /// Checks the host, the origin and the token of a request.
    pub(super) fn admit(&self, request: &Request) -> HttpResult<Role> {
        let text =
            |name| request.headers().get(name).map(|value| value.to_str().unwrap_or_default());
        let host = text(header::HOST).unwrap_or_default();
        if !self.answers_to(host) {
            let error = Error::refused(format!("this server is not called `{}`", excerpt(host)));
            return Err(forbidden(error.hint("--allow-host adds a name")));
        }
        let is_own = |origin: &str| {
            let authority = origin.strip_prefix("http://").or(origin.strip_prefix("https://"));
            authority.is_some_and(|authority| authority.eq_ignore_ascii_case(host))
        };
        if !text(header::ORIGIN).is_none_or(is_own) {
            return Err(forbidden(Error::refused(
                "a page of another origin may not call this server",
            )));
        }
        let given = text(header::AUTHORIZATION)
            .and_then(|value| value.split_once(' '))
            .filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"))
            .and_then(|(_, token)| Token::of(token.trim()).ok());
        let is_reading = request.method().is_safe();
        match given {
            Some(_) if given == self.write => Ok(Role::Writer),
            Some(_) if given == self.read && is_reading => Ok(Role::Reader),
            Some(_) if given == self.read => {
                Err(forbidden(Error::refused("this token may only read")))
            }
            _ if is_reading && request.uri().path() == "/" => Ok(Role::Nobody),
            _ => Err(Failure::new(
                StatusCode::UNAUTHORIZED,
                Error::refused("the token is missing or wrong").hint(
                    "send `Authorization: Bearer TOKEN`, or open the link that the server printed",
                ),
            )),
        }
    }

    /// Whether `host` names this server.
    ///
    /// Another site can point a name of its own at this address, but it cannot take over an address.
    fn answers_to(&self, host: &str) -> bool {
        let Some(authority) = host.parse::<Authority>().ok().filter(|_| !host.contains('@')) else {
            return false;
        };
        let name = authority.host().trim_matches(['[', ']']);
        let mut known = self.hosts.iter().map(String::as_str).chain(["localhost"]);
        known.any(|known| known.eq_ignore_ascii_case(name))
            || name
                .parse::<IpAddr>()
                .is_ok_and(|address| address.is_loopback() || !self.is_loopback)
    }
}
