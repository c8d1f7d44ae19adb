//! OAuth 2.1 identities: access tokens, as JWTs, from issuers that the steward trusts.

use std::io::Read;
use std::path::Path;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use jsonwebtoken::jwk::{AlgorithmParameters, Jwk, PublicKeyUse};
use jsonwebtoken::{DecodingKey, Header, Validation};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::base::error::{Context, Error, Result};
use crate::base::util::{lock, read_limited};
use crate::protocol::client::Client;

const MAX_TOKEN_BYTES: usize = 16 << 10;
const MAX_JWKS_BYTES: usize = 1 << 20;
const LEEWAY_SECONDS: u64 = 5;
/// A key that the issuer has withdrawn is accepted for this long at most, or while the issuer is out of reach...
const REFRESH_AFTER: Duration = Duration::from_secs(300);
/// ...for this long.
const EXPIRE_AFTER: Duration = Duration::from_secs(3600);
/// Tokens with unknown keys cause no more fetches than this.
const FETCH_PAUSE: Duration = Duration::from_secs(2);

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct IssuerSettings {
    /// The `iss` of its tokens.
    pub issuer: String,
    /// A URL or a file.
    pub jwks: String,
    pub audience: String,
    /// The clients to admit, and the datasets to admit them to. Without a list, all.
    pub clients: Option<Vec<String>>,
    pub datasets: Option<Vec<String>>,
}

pub struct Issuer {
    settings: IssuerSettings,
    keys: Mutex<Keys>,
    /// Held during a fetch, for which only the tokens that need it wait.
    fetching: Mutex<()>,
}

#[derive(Default)]
struct Keys {
    list: Vec<Jwk>,
    fetched: Option<Instant>,
    tried: Option<Instant>,
}

#[derive(Deserialize)]
struct Claims {
    iss: String,
    client_id: Option<String>,
}

impl IssuerSettings {
    pub fn is_url(&self) -> bool {
        self.jwks.contains("://")
    }
}

impl Issuer {
    pub fn new(settings: IssuerSettings) -> Result<Self> {
        if [&settings.issuer, &settings.jwks, &settings.audience]
            .iter()
            .any(|setting| setting.is_empty())
        {
            return Err(Error::local(
                "each [[node.issuer]] needs an `issuer`, a `jwks` and an `audience`",
            ));
        }
        if settings.is_url() {
            let url = ureq::get(&settings.jwks)
                .request_url()
                .context("`jwks` is no URL")?;
            if url.scheme() != "https" && !["localhost", "127.0.0.1", "[::1]"].contains(&url.host())
            {
                return Err(Error::local(
                    "a `jwks` URL must be https, unless it is on loopback",
                ));
            }
        }
        let issuer = Self {
            settings,
            keys: Mutex::default(),
            fetching: Mutex::default(),
        };
        match issuer.fetch() {
            Ok(list) => {
                *lock(&issuer.keys) = Keys {
                    list,
                    fetched: Some(Instant::now()),
                    tried: None,
                }
            }
            Err(error) if issuer.settings.is_url() => {
                tracing::warn!("{error}. Its tokens are refused until that works")
            }
            Err(error) => return Err(error),
        }
        Ok(issuer)
    }

    /// The client that `token` names, if one of `issuers` admits it to `dataset`; or else why not.
    pub fn check(
        issuers: &[Self],
        token: &str,
        dataset: &str,
        now: Instant,
    ) -> Result<Client, String> {
        let unchecked = (token.len() <= MAX_TOKEN_BYTES)
            .then(|| jsonwebtoken::dangerous::insecure_decode::<Claims>(token).ok());
        let unchecked = unchecked
            .flatten()
            .ok_or("it is not a signed JWT with an `iss`")?;
        let mut verdict = Err("this node does not trust its issuer".into());
        for issuer in issuers
            .iter()
            .filter(|issuer| issuer.settings.issuer == unchecked.claims.iss)
        {
            verdict = verdict.or_else(|_| issuer.verify(token, &unchecked.header, dataset, now));
        }
        verdict
    }

    fn verify(
        &self,
        token: &str,
        header: &Header,
        dataset: &str,
        now: Instant,
    ) -> Result<Client, String> {
        let IssuerSettings {
            issuer,
            audience,
            clients,
            datasets,
            ..
        } = &self.settings;
        let mut validation = Validation::new(header.alg);
        validation.set_issuer(&[issuer]);
        validation.set_audience(&[audience]);
        validation.set_required_spec_claims(&["exp", "iss", "aud"]);
        (validation.leeway, validation.validate_nbf) = (LEEWAY_SECONDS, true);
        let mut verified = Err("its issuer publishes no key with that id and algorithm".to_owned());
        for key in self
            .keys_for(header, now)
            .ok_or("this node cannot fetch its issuer's keys; tell its steward")?
        {
            let decoded = DecodingKey::from_jwk(&key)
                .and_then(|key| jsonwebtoken::decode::<Claims>(token, &key, &validation));
            verified = verified.or(decoded.map_err(|cause| cause.to_string()));
        }
        let client_id = verified?
            .claims
            .client_id
            .filter(|id| (1..=256).contains(&id.len()))
            .ok_or("it has no `client_id`")?;
        let admits = |list: &Option<Vec<String>>, name: &str| {
            list.as_ref()
                .is_none_or(|list| list.iter().any(|entry| entry == name))
        };
        if !admits(clients, &client_id) || !admits(datasets, dataset) {
            return Err("the steward has not admitted its client to this dataset".into());
        }
        Ok(Client {
            issuer: issuer.clone(),
            client_id,
        })
    }

    /// The keys that may have signed. They are fetched again if they are old, or if none fits.
    fn keys_for(&self, header: &Header, now: Instant) -> Option<Vec<Jwk>> {
        let fits = |key: &&Jwk| {
            let common = &key.common;
            (header.kid.is_none() || common.key_id == header.kid)
                && common
                    .key_algorithm
                    .is_none_or(|named| serde_json::json!(named) == serde_json::json!(header.alg))
        };
        let within = |time: Option<Instant>, span| {
            time.is_some_and(|time| now.saturating_duration_since(time) < span)
        };
        let is_current = |keys: &Keys| {
            within(keys.fetched, REFRESH_AFTER) && keys.list.iter().any(|key| fits(&key))
        };
        if !is_current(&lock(&self.keys)) {
            let (_fetching, start) = (lock(&self.fetching), Instant::now());
            if !within(lock(&self.keys).tried, FETCH_PAUSE) {
                let (fetched, mut keys) = (self.fetch(), lock(&self.keys));
                keys.tried = Some(now + start.elapsed());
                match fetched {
                    Ok(list) => (keys.list, keys.fetched) = (list, Some(now)),
                    Err(error) => tracing::warn!("{error}"),
                }
            }
        }
        let keys = lock(&self.keys);
        within(keys.fetched, EXPIRE_AFTER).then(|| keys.list.iter().filter(fits).cloned().collect())
    }

    fn fetch(&self) -> Result<Vec<Jwk>> {
        #[derive(Deserialize)]
        struct Set {
            keys: Vec<Value>,
        }
        let (jwks, mut bytes) = (&self.settings.jwks, Vec::new());
        let doing = format!("cannot read the issuer's keys at {jwks}");
        if self.settings.is_url() {
            let client = ureq::builder()
                .timeout(Duration::from_secs(5))
                .redirects(0)
                .build();
            let body = client.get(jwks).call().context(&doing)?.into_reader();
            body.take(MAX_JWKS_BYTES as u64)
                .read_to_end(&mut bytes)
                .context(&doing)?;
        } else {
            bytes = read_limited(Path::new(jwks), MAX_JWKS_BYTES).context(&doing)?;
        }
        // A shared secret in a published set would let anyone sign.
        let signs = |key: &Jwk| {
            !matches!(key.algorithm, AlgorithmParameters::OctetKey(_))
                && key.common.public_key_use != Some(PublicKeyUse::Encryption)
        };
        let set: Set = serde_json::from_slice(&bytes).context(&doing)?;
        Ok(set
            .keys
            .into_iter()
            .filter_map(|key| serde_json::from_value(key).ok())
            .filter(signs)
            .collect())
    }
}

#[cfg(test)]
mod tests {
    use base64::prelude::{BASE64_URL_SAFE_NO_PAD as URL_SAFE, Engine};
    use ed25519_dalek::{Signer, SigningKey};
    use hmac::Mac;
    use serde_json::json;

    use super::*;
    use crate::base::keys::Secret;

    fn unsigned(header: Value, change: Value) -> String {
        let mut claims = json!({ "iss": "https://id.test", "aud": "liop", "exp": 99_999_999_999u64, "client_id": "lab" });
        change
            .as_object()
            .into_iter()
            .flatten()
            .for_each(|(key, value)| claims[key] = value.clone());
        claims
            .as_object_mut()
            .expect("an object")
            .retain(|_, value| !value.is_null());
        [header, claims]
            .map(|part| URL_SAFE.encode(part.to_string()))
            .join(".")
    }

    fn token(key: u8, kid: u8, change: Value) -> String {
        let text = unsigned(json!({ "alg": "EdDSA", "kid": kid.to_string() }), change);
        format!(
            "{text}.{}",
            URL_SAFE.encode(
                SigningKey::from_bytes(&[key; 32])
                    .sign(text.as_bytes())
                    .to_bytes()
            )
        )
    }

    fn publish(file: &Path, key: u8) {
        let x = URL_SAFE.encode(SigningKey::from_bytes(&[key; 32]).verifying_key());
        let shared = json!({ "kty": "oct", "kid": "shared", "k": URL_SAFE.encode([7; 32]) });
        let keys = json!({ "keys": [{ "kty": "OKP", "crv": "Ed25519", "kid": key.to_string(), "x": x }, shared] });
        std::fs::write(file, keys.to_string()).expect("written");
    }

    fn issuer(file: &Path) -> [Issuer; 1] {
        publish(file, 1);
        let (issuer, jwks, audience) = (
            "https://id.test".into(),
            file.display().to_string(),
            "liop".into(),
        );
        let settings = IssuerSettings {
            issuer,
            jwks,
            audience,
            clients: Some(vec!["lab".into()]),
            datasets: Some(vec!["d".into()]),
        };
        [Issuer::new(settings).expect("valid")]
    }

    #[test]
    fn a_token_needs_its_signature_algorithm_issuer_audience_time_and_client() {
        let file = tempfile::NamedTempFile::new().expect("a file");
        let issuers = issuer(file.path());
        let check = |token: &str, dataset| {
            Issuer::check(&issuers, token, dataset, Instant::now()).map(|client| client.client_id)
        };
        assert_eq!(check(&token(1, 1, json!({})), "d").as_deref(), Ok("lab"));
        assert!(check(&token(1, 1, json!({})), "other").is_err());
        let changes = [
            json!({ "iss": "https://else.test" }),
            json!({ "aud": "else" }),
            json!({ "aud": null }),
            json!({ "exp": 1 }),
            json!({ "exp": null }),
            json!({ "nbf": 99_999_999_998u64 }),
            json!({ "client_id": null }),
            json!({ "client_id": "stranger" }),
        ];
        let with_secret = |kid: &str, secret: [u8; 32]| {
            let text = unsigned(json!({ "alg": "HS256", "kid": kid }), json!({}));
            format!(
                "{text}.{}",
                URL_SAFE.encode(
                    Secret::new(secret)
                        .mac(text.as_bytes())
                        .finalize()
                        .into_bytes()
                )
            )
        };
        let public = SigningKey::from_bytes(&[1; 32]).verifying_key().to_bytes();
        let forged = [
            token(2, 1, json!({})),
            unsigned(json!({ "alg": "none" }), json!({})) + ".",
            with_secret("1", public),
            with_secret("shared", [7; 32]),
        ];
        for token in changes
            .map(|change| token(1, 1, change))
            .into_iter()
            .chain(forged)
        {
            assert!(check(&token, "d").is_err(), "{token}");
        }
    }

    #[test]
    fn one_issuer_may_admit_different_clients_to_different_datasets() {
        let file = tempfile::NamedTempFile::new().expect("a file");
        let [first] = issuer(file.path());
        let (clients, datasets) = (Some(vec!["other".into()]), Some(vec!["e".into()]));
        let issuers = [
            Issuer::new(IssuerSettings {
                clients,
                datasets,
                ..first.settings.clone()
            })
            .expect("valid"),
            first,
        ];
        let holds = |client: &str, dataset| {
            Issuer::check(
                &issuers,
                &token(1, 1, json!({ "client_id": client })),
                dataset,
                Instant::now(),
            )
            .is_ok()
        };
        assert!(
            holds("lab", "d") && holds("other", "e") && !holds("lab", "e") && !holds("other", "d")
        );
    }

    #[test]
    fn tokens_that_come_together_after_a_rotation_all_wait_for_the_new_keys() {
        let file = tempfile::NamedTempFile::new().expect("a file");
        let (issuers, token, together) = (
            issuer(file.path()),
            token(2, 2, json!({})),
            std::sync::Barrier::new(16),
        );
        // A pipe holds the fetch up until its keys are written.
        std::fs::remove_file(file.path()).expect("removed");
        nix::unistd::mkfifo(file.path(), nix::sys::stat::Mode::S_IRWXU).expect("a pipe");
        let check = || {
            together.wait();
            assert!(Issuer::check(&issuers, &token, "d", Instant::now()).is_ok());
        };
        std::thread::scope(|threads| {
            (0..15).for_each(|_| _ = threads.spawn(check));
            together.wait();
            publish(file.path(), 2);
        });
    }

    #[test]
    fn keys_follow_their_rotation_and_expire_when_they_cannot_be_read() {
        let file = tempfile::NamedTempFile::new().expect("a file");
        let (issuers, start) = (issuer(file.path()), Instant::now());
        let holds = |key, seconds| {
            Issuer::check(
                &issuers,
                &token(key, key, json!({})),
                "d",
                start + Duration::from_secs(seconds),
            )
            .is_ok()
        };
        publish(file.path(), 2);
        assert!(holds(1, 0) && holds(2, 0) && !holds(1, 3));
        publish(file.path(), 3);
        assert!(holds(2, 10) && !holds(2, 400) && holds(3, 400));
        drop(file);
        assert!(holds(3, 800) && !holds(3, 4100));
    }
}
