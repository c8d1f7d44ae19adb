//! An issuer's public keys, from a URL or a file, fetched again as they rotate.

use std::path::Path;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use jsonwebtoken::jwk::{Jwk, KeyOperations, PublicKeyUse};
use jsonwebtoken::{Algorithm, DecodingKey};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::base::error::{Context, Error, Result};
use crate::base::util::{clipped, lock, printable, read_limited, read_up_to};

const MAX_JWKS_BYTES: usize = 1 << 20;
const FETCH_TIME: Duration = Duration::from_secs(5);
/// A key that the issuer has withdrawn is accepted for this long at most.
const REFRESH_AFTER: Duration = Duration::from_secs(300);
/// While the issuer is out of reach, its keys hold for this long.
const EXPIRE_AFTER: Duration = Duration::from_secs(3600);
/// Tokens with unknown keys cause no more fetches than this.
const FETCH_PAUSE: Duration = Duration::from_secs(2);

pub struct KeySet {
    location: String,
    cache: Mutex<Cache>,
    /// Held during a fetch, for which only the tokens that need it wait.
    fetching: Mutex<()>,
}

#[derive(Default)]
struct Cache {
    keys: Vec<Jwk>,
    fetched: Option<Instant>,
    tried: Option<Instant>,
}

/// Each key is read by itself, so that one of an unknown kind does not hide the others.
#[derive(Deserialize)]
struct Published {
    keys: Vec<Value>,
}

pub fn is_url(location: &str) -> bool {
    location.contains("://")
}

impl KeySet {
    /// A file must be there. A server may be down for now.
    pub fn open(location: &str) -> Result<Self> {
        if is_url(location) {
            check_url(location)?;
        }
        let mut cache = Cache::default();
        match fetch(location) {
            Ok(keys) => {
                cache.keys = keys;
                cache.fetched = Some(Instant::now());
            }
            Err(error) if is_url(location) => {
                tracing::warn!("{error}. Its tokens are refused until that works");
            }
            Err(error) => return Err(error),
        }
        Ok(Self {
            location: location.into(),
            cache: Mutex::new(cache),
            fetching: Mutex::default(),
        })
    }

    /// The keys that may have signed, or `None` if the set has expired. It is fetched again if it
    /// is old, or if no key fits.
    pub fn fitting(
        &self,
        id: Option<&str>,
        algorithm: Algorithm,
        now: Instant,
    ) -> Option<Vec<DecodingKey>> {
        let cached = lock(&self.cache).fitting(id, algorithm, now, REFRESH_AFTER);
        if cached.as_ref().is_some_and(|keys| !keys.is_empty()) {
            return cached;
        }
        self.refresh(now);
        lock(&self.cache).fitting(id, algorithm, now, EXPIRE_AFTER)
    }

    fn refresh(&self, now: Instant) {
        let _fetching = lock(&self.fetching);
        if is_within(lock(&self.cache).tried, FETCH_PAUSE, now) {
            return;
        }
        let start = Instant::now();
        let fetched = fetch(&self.location);
        let mut cache = lock(&self.cache);
        cache.tried = Some(now + start.elapsed());
        match fetched {
            Ok(keys) => {
                cache.keys = keys;
                cache.fetched = Some(now);
            }
            Err(error) => tracing::warn!("{error}"),
        }
    }
}

impl Cache {
    fn fitting(
        &self,
        id: Option<&str>,
        algorithm: Algorithm,
        now: Instant,
        max_age: Duration,
    ) -> Option<Vec<DecodingKey>> {
        if !is_within(self.fetched, max_age, now) {
            return None;
        }
        let named = self.keys.iter().filter(|key| {
            let meant_for = key.common.key_algorithm;
            (id.is_none() || key.common.key_id.as_deref() == id)
                && meant_for.is_none_or(|meant_for| json!(meant_for) == json!(algorithm))
        });
        let keys = named.filter_map(|key| DecodingKey::from_jwk(key).ok());
        Some(
            keys.filter(|key| key.family() == algorithm.family())
                .collect(),
        )
    }
}

fn is_within(time: Option<Instant>, span: Duration, now: Instant) -> bool {
    time.is_some_and(|time| now.saturating_duration_since(time) < span)
}

fn check_url(url: &str) -> Result<()> {
    let url = ureq::get(url).request_url().context("`jwks` is no URL")?;
    if url.scheme() != "https" && !["localhost", "127.0.0.1", "[::1]"].contains(&url.host()) {
        return Err(Error::local(
            "a `jwks` URL must be https, unless it is on loopback",
        ));
    }
    Ok(())
}

pub fn fetch(location: &str) -> Result<Vec<Jwk>> {
    let doing = format!("cannot read the issuer's keys at {location}");
    let bytes = if is_url(location) {
        download(location).context(&doing)?
    } else {
        read_limited(Path::new(location), MAX_JWKS_BYTES).context(&doing)?
    };
    let published: Published = serde_json::from_slice(&bytes).context(&doing)?;
    let keys = published.keys.into_iter();
    let known = keys.filter_map(|key| serde_json::from_value(key).ok());
    Ok(known.filter(is_for_signatures).collect())
}

/// A redirect is not followed: it could lead to plain HTTP, or to a host that nobody named.
fn download(url: &str) -> Result<Vec<u8>> {
    let client = ureq::builder().timeout(FETCH_TIME).redirects(0).build();
    let response = client.get(url).call().context("the request failed")?;
    if (300..400).contains(&response.status()) {
        let target = response.header("location").unwrap_or("another place");
        return Err(Error::local(format!(
            "it redirects to {}, and this node follows no redirect. If you trust that place, set \
             `jwks` to it",
            printable(&clipped(target, 300))
        )));
    }
    read_up_to(response.into_reader(), MAX_JWKS_BYTES).context("the response is unusable")
}

fn is_for_signatures(key: &Jwk) -> bool {
    let purpose = key.common.public_key_use.as_ref();
    let operations = key.common.key_operations.as_ref();
    purpose.is_none_or(|purpose| *purpose == PublicKeyUse::Signature)
        && operations.is_none_or(|operations| operations.contains(&KeyOperations::Verify))
}
