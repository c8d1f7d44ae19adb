//! Decides whether a token admits its client, and if not, says why.

use std::time::Instant;

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use jsonwebtoken::dangerous::insecure_decode_claims;
use jsonwebtoken::errors::ErrorKind;
use jsonwebtoken::{Algorithm, AlgorithmFamily, DecodingKey, Validation};
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};

use super::keys::{KeySet, is_url};
use super::provider;
use crate::base::error::{Error, Result};
use crate::protocol::client::Client;

const MAX_TOKEN_BYTES: usize = 16 << 10;
const MAX_CLIENT_ID_BYTES: usize = 256;
const LEEWAY_SECONDS: u64 = 5;
const NO_JWT: &str = "it is not a signed JWT with an `iss`";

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
    /// Also take tokens whose `typ` is `JWT` or absent, which an ID token's is too.
    pub untyped_tokens: bool,
}

pub struct Issuer {
    settings: IssuerSettings,
    keys: KeySet,
}

/// Read apart from `jsonwebtoken`'s, which cannot hold an algorithm that it lacks.
#[derive(Deserialize)]
struct Header {
    alg: String,
    typ: Option<String>,
    kid: Option<String>,
}

#[derive(Deserialize)]
struct Claims {
    iss: String,
    client_id: Option<String>,
    /// Binds the token to a key that its bearer must prove to hold (RFC 7800).
    cnf: Option<IgnoredAny>,
    /// Marks a logout token, or another security event (RFC 8417).
    events: Option<IgnoredAny>,
}

impl IssuerSettings {
    pub fn is_url(&self) -> bool {
        is_url(&self.jwks)
    }
}

impl Issuer {
    pub fn new(settings: IssuerSettings) -> Result<Self> {
        if settings.issuer.is_empty() || settings.jwks.is_empty() || settings.audience.is_empty() {
            return Err(Error::local(
                "each [[node.issuer]] needs an `issuer`, a `jwks` and an `audience`",
            ));
        }
        provider::install();
        let keys = KeySet::open(&settings.jwks)?;
        Ok(Self { settings, keys })
    }

    /// The client that `token` names, if one of `issuers` admits it to `dataset`; or else why not.
    pub fn check(
        issuers: &[Self],
        token: &str,
        dataset: &str,
        now: Instant,
    ) -> Result<Client, String> {
        if token.len() > MAX_TOKEN_BYTES {
            return Err(format!("it is over {MAX_TOKEN_BYTES} bytes long"));
        }
        let header = Header::of(token).ok_or(NO_JWT)?;
        let unchecked: Claims = insecure_decode_claims(token).or(Err(NO_JWT))?;
        let mut verdict = Err("this node does not trust its issuer".into());
        for issuer in issuers {
            if verdict.is_err() && issuer.settings.issuer == unchecked.iss {
                verdict = issuer.admit(token, &header, dataset, now);
            }
        }
        verdict
    }

    fn admit(
        &self,
        token: &str,
        header: &Header,
        dataset: &str,
        now: Instant,
    ) -> Result<Client, String> {
        let settings = &self.settings;
        let claims = self.verify(token, header, now)?;
        self.check_type(header, &claims)?;
        if claims.cnf.is_some() {
            return Err(
                "it is bound to a key by `cnf`, and this node cannot check who holds \
                        that; ask for a bearer token"
                    .into(),
            );
        }
        let client_id = claims
            .client_id
            .filter(|id| (1..=MAX_CLIENT_ID_BYTES).contains(&id.len()))
            .ok_or("it has no `client_id`")?;
        if !admits(&settings.clients, &client_id) || !admits(&settings.datasets, dataset) {
            return Err("the steward has not admitted its client to this dataset".into());
        }
        Ok(Client {
            issuer: settings.issuer.clone(),
            client_id,
        })
    }

    /// Checks the signature, the issuer, the audience and the times.
    fn verify(&self, token: &str, header: &Header, now: Instant) -> Result<Claims, String> {
        let algorithm = header.algorithm().ok_or(
            "this node does not take its algorithm. It takes RS256, RS384, RS512, PS256, PS384, \
             PS512, ES256, ES384 and EdDSA",
        )?;
        let mut validation = Validation::new(algorithm);
        validation.set_issuer(&[&self.settings.issuer]);
        validation.set_audience(&[&self.settings.audience]);
        validation.set_required_spec_claims(&["exp", "iss", "aud"]);
        validation.leeway = LEEWAY_SECONDS;
        validation.validate_nbf = true;
        let keys = self.keys.fitting(header.kid.as_deref(), algorithm, now);
        let keys = keys.ok_or("this node cannot fetch its issuer's keys; tell its steward")?;
        let mut why = "its issuer publishes no key with that id and algorithm".to_owned();
        for key in &keys {
            if let Err(weakness) = check_strength(key) {
                why = weakness;
                continue;
            }
            match jsonwebtoken::decode(token, key, &validation) {
                Ok(verified) => return Ok(verified.claims),
                // Without a key id, the next key may be the one.
                Err(error) if *error.kind() == ErrorKind::InvalidSignature => {
                    why = "its signature is not its issuer's".into();
                }
                Err(error) => return Err(in_words(error.kind())),
            }
        }
        Err(why)
    }

    /// An issuer signs other things with the same key, and none may pass for an access token.
    fn check_type(&self, header: &Header, claims: &Claims) -> Result<(), String> {
        let media_type = header.typ.as_deref().unwrap_or("jwt").to_ascii_lowercase();
        let subtype = media_type.strip_prefix("application/");
        match subtype.unwrap_or(&media_type) {
            _ if claims.events.is_some() => Err("it is an event, and no access token".into()),
            "at+jwt" => Ok(()),
            "jwt" if self.settings.untyped_tokens => Ok(()),
            "jwt" => Err(
                "its `typ` is not `at+jwt`, so it may be no access token. If its issuer \
                          cannot mark them so, the steward can set `untyped_tokens = true`"
                    .into(),
            ),
            _ => Err("its `typ` is not `at+jwt`, so it is no access token".into()),
        }
    }
}

impl Header {
    fn of(token: &str) -> Option<Self> {
        let (encoded, _) = token.split_once('.')?;
        serde_json::from_slice(&BASE64_URL_SAFE_NO_PAD.decode(encoded).ok()?).ok()
    }

    /// Only one with a public key will do. With a shared secret, whoever can check can sign.
    fn algorithm(&self) -> Option<Algorithm> {
        let algorithm: Algorithm = self.alg.parse().ok()?;
        (algorithm.family() != AlgorithmFamily::Hmac).then_some(algorithm)
    }
}

fn check_strength(key: &DecodingKey) -> Result<(), String> {
    match provider::modulus_bits(key) {
        Some(bits) if !(2048..=8192).contains(&bits) => Err(format!(
            "its issuer's RSA key has {bits} bits, and must have from 2048 to 8192"
        )),
        _ => Ok(()),
    }
}

fn in_words(fault: &ErrorKind) -> String {
    match fault {
        ErrorKind::ExpiredSignature => "it has expired".into(),
        ErrorKind::ImmatureSignature => "it is not valid yet".into(),
        ErrorKind::InvalidAudience => "its audience is not this node".into(),
        ErrorKind::MissingRequiredClaim(claim) => format!("it has no valid `{claim}`"),
        ErrorKind::InvalidClaimFormat(claim) => format!("its `{claim}` is malformed"),
        _ => "it is malformed, or needs an extension that this node lacks".into(),
    }
}

fn admits(list: &Option<Vec<String>>, name: &str) -> bool {
    list.as_ref()
        .is_none_or(|list| list.iter().any(|entry| entry == name))
}
