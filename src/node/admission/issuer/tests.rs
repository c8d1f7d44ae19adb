//! Tokens made here, and tokens that OpenSSL signed under each algorithm.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::path::Path;
use std::sync::Barrier;
use std::time::{Duration, Instant};

use base64::prelude::{BASE64_URL_SAFE_NO_PAD as URL_SAFE, Engine};
use ed25519_dalek::{Signer, SigningKey};
use hmac::Mac;
use jsonwebtoken::DecodingKey;
use serde_json::{Value, json};
use tempfile::NamedTempFile;

use super::provider::PROVIDER;
use super::{Issuer, IssuerSettings, keys};
use crate::base::keys::Secret;

/// A key set, and under each key's id a token of the client `lab`.
const VECTORS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/tokens.json");

/// A valid token's header and claims, with `change` made to the claims. Null removes one.
fn unsigned(header: Value, change: Value) -> String {
    let mut claims = json!({
        "iss": "https://id.test",
        "aud": "liop",
        "exp": 99_999_999_999u64,
        "client_id": "lab",
    });
    let fields = claims.as_object_mut().expect("an object");
    fields.extend(change.as_object().expect("an object").clone());
    fields.retain(|_, value| !value.is_null());
    [header, claims]
        .map(|part| URL_SAFE.encode(part.to_string()))
        .join(".")
}

fn signed(key: u8, text: String) -> String {
    let signature = SigningKey::from_bytes(&[key; 32]).sign(text.as_bytes());
    format!("{text}.{}", URL_SAFE.encode(signature.to_bytes()))
}

fn token(key: u8, kid: u8, change: Value) -> String {
    let header = json!({ "alg": "EdDSA", "typ": "at+jwt", "kid": kid.to_string() });
    signed(key, unsigned(header, change))
}

fn with_secret(kid: &str, secret: [u8; 32]) -> String {
    let text = unsigned(
        json!({ "alg": "HS256", "typ": "at+jwt", "kid": kid }),
        json!({}),
    );
    let tag = Secret::new(secret).mac(text.as_bytes()).finalize();
    format!("{text}.{}", URL_SAFE.encode(tag.into_bytes()))
}

fn publish(file: &Path, key: u8) {
    let x = URL_SAFE.encode(SigningKey::from_bytes(&[key; 32]).verifying_key());
    let keys = json!({ "keys": [
        { "kty": "OKP", "crv": "Ed25519", "kid": key.to_string(), "x": x },
        { "kty": "OKP", "crv": "Ed25519", "kid": "8", "x": x, "use": "enc" },
        { "kty": "OKP", "crv": "Ed25519", "kid": "9", "x": x, "key_ops": ["deriveKey"] },
        { "kty": "oct", "kid": "shared", "k": URL_SAFE.encode([7; 32]) },
    ] });
    std::fs::write(file, keys.to_string()).expect("written");
}

fn settings(file: &Path) -> IssuerSettings {
    IssuerSettings {
        issuer: "https://id.test".into(),
        jwks: file.display().to_string(),
        audience: "liop".into(),
        clients: Some(vec!["lab".into()]),
        datasets: Some(vec!["d".into()]),
        untyped_tokens: false,
    }
}

/// An issuer that has published key 1 in the file.
fn issuer() -> (NamedTempFile, [Issuer; 1]) {
    let file = NamedTempFile::new().expect("a file");
    publish(file.path(), 1);
    let issuer = Issuer::new(settings(file.path())).expect("valid");
    (file, [issuer])
}

fn check(issuers: &[Issuer], token: &str, dataset: &str) -> Result<String, String> {
    Issuer::check(issuers, token, dataset, Instant::now()).map(|client| client.client_id)
}

#[track_caller]
fn assert_refused(issuers: &[Issuer], token: &str, why: &str) {
    let told = check(issuers, token, "d").expect_err(why);
    assert!(told.contains(why), "{told:?} lacks {why:?}");
}

fn vectors() -> Value {
    serde_json::from_slice(&std::fs::read(VECTORS).expect("a file")).expect("JSON")
}

#[test]
fn a_token_needs_its_signature_algorithm_issuer_audience_time_and_client() {
    let (_file, issuers) = issuer();
    let valid = token(1, 1, json!({}));
    assert_eq!(check(&issuers, &valid, "d").as_deref(), Ok("lab"));
    assert!(check(&issuers, &valid, "other").is_err());
    for (change, why) in [
        (json!({ "iss": "https://else.test" }), "trust its issuer"),
        (json!({ "aud": "else" }), "audience"),
        (json!({ "aud": null }), "`aud`"),
        (json!({ "exp": 1 }), "expired"),
        (json!({ "exp": null }), "`exp`"),
        (json!({ "nbf": 99_999_999_998u64 }), "not valid yet"),
        (json!({ "client_id": null }), "`client_id`"),
        (json!({ "client_id": "stranger" }), "not admitted"),
        (json!({ "cnf": { "jkt": "x" } }), "`cnf`"),
        (json!({ "events": {} }), "no access token"),
    ] {
        assert_refused(&issuers, &token(1, 1, change), why);
    }
    let public = SigningKey::from_bytes(&[1; 32]).verifying_key().to_bytes();
    let critical = json!({ "alg": "EdDSA", "typ": "at+jwt", "crit": ["x"], "x": 1 });
    for (forged, why) in [
        (token(2, 1, json!({})), "signature"),
        (token(1, 8, json!({})), "no key"),
        (token(1, 9, json!({})), "no key"),
        (signed(1, unsigned(critical, json!({}))), "extension"),
        (
            unsigned(json!({ "alg": "none" }), json!({})) + ".",
            "its algorithm",
        ),
        (with_secret("1", public), "its algorithm"),
        (with_secret("shared", [7; 32]), "its algorithm"),
    ] {
        assert_refused(&issuers, &forged, why);
    }
}

#[test]
fn only_an_access_token_admits_and_an_untyped_one_only_if_the_steward_says_so() {
    let (file, strict) = issuer();
    let lenient = IssuerSettings {
        untyped_tokens: true,
        ..settings(file.path())
    };
    let lenient = [Issuer::new(lenient).expect("valid")];
    for (typ, expected) in [
        (json!("at+jwt"), [true, true]),
        (json!("Application/AT+JWT"), [true, true]),
        (json!("JWT"), [false, true]),
        (Value::Null, [false, true]),
        (json!("logout+jwt"), [false, false]),
        (json!("dpop+jwt"), [false, false]),
    ] {
        let token = signed(
            1,
            unsigned(json!({ "alg": "EdDSA", "typ": typ }), json!({})),
        );
        let admitted = [&strict, &lenient].map(|issuers| check(issuers, &token, "d").is_ok());
        assert_eq!(admitted, expected, "{typ}");
    }
}

#[test]
fn tokens_from_openssl_are_admitted_or_refused_for_their_real_fault() {
    let issuers = [Issuer::new(settings(Path::new(VECTORS))).expect("valid")];
    for (name, token) in vectors()["tokens"].as_object().expect("tokens") {
        let token = token.as_str().expect("text");
        match name.as_str() {
            "ES512" => assert_refused(&issuers, token, "does not take its algorithm"),
            "RSA-1024" => assert_refused(&issuers, token, "has 1024 bits"),
            _ => assert_eq!(check(&issuers, token, "d").as_deref(), Ok("lab"), "{name}"),
        }
    }
}

#[test]
fn ring_takes_each_signature_from_openssl_for_its_own_message_only() {
    let vectors = vectors();
    let mut checked = 0;
    for key in keys::fetch(VECTORS).expect("keys") {
        let name = key.common.key_id.clone().expect("an id");
        let token = vectors["tokens"][&name].as_str().expect("a token");
        let Ok(header) = jsonwebtoken::decode_header(token) else {
            continue;
        };
        let (message, signature) = token.rsplit_once('.').expect("a signature");
        let signature = URL_SAFE.decode(signature).expect("base64");
        let key = DecodingKey::from_jwk(&key).expect("a key");
        let verifier = (PROVIDER.verifier_factory)(&header.alg, &key).expect("a verifier");
        let holds = verifier.verify(message.as_bytes(), &signature).is_ok();
        assert_eq!(holds, name != "RSA-1024", "{name}");
        assert!(verifier.verify(b"another", &signature).is_err(), "{name}");
        checked += 1;
    }
    assert_eq!(checked, 11);
}

#[test]
fn a_redirect_is_named_and_not_followed() {
    let listener = TcpListener::bind("127.0.0.1:0").expect("a port");
    let url = format!("http://{}/", listener.local_addr().expect("an address"));
    let server = std::thread::spawn(move || {
        let (mut stream, _) = listener.accept().expect("a caller");
        let mut lines = BufReader::new(&stream).lines().map_while(Result::ok);
        lines.find(String::is_empty).expect("a whole request");
        let response = "HTTP/1.1 302 Found\r\nLocation: /moved\r\nContent-Length: 0\r\n\r\n";
        stream.write_all(response.as_bytes()).expect("sent");
    });
    let told = keys::fetch(&url).expect_err("refused").to_string();
    assert!(told.contains("redirects to /moved"), "{told}");
    server.join().expect("served");
}

#[test]
fn one_issuer_may_admit_different_clients_to_different_datasets() {
    let (file, [first]) = issuer();
    let second = IssuerSettings {
        clients: Some(vec!["other".into()]),
        datasets: Some(vec!["e".into()]),
        ..settings(file.path())
    };
    let issuers = [Issuer::new(second).expect("valid"), first];
    for (client, dataset, admitted) in [
        ("lab", "d", true),
        ("other", "e", true),
        ("lab", "e", false),
        ("other", "d", false),
    ] {
        let token = token(1, 1, json!({ "client_id": client }));
        assert_eq!(check(&issuers, &token, dataset).is_ok(), admitted);
    }
}

#[test]
fn tokens_that_come_together_after_a_rotation_all_wait_for_the_new_keys() {
    let (file, issuers) = issuer();
    let token = token(2, 2, json!({}));
    let together = Barrier::new(16);
    // A pipe holds the fetch up until its keys are written.
    std::fs::remove_file(file.path()).expect("removed");
    nix::unistd::mkfifo(file.path(), nix::sys::stat::Mode::S_IRWXU).expect("a pipe");
    std::thread::scope(|threads| {
        for _ in 0..15 {
            threads.spawn(|| {
                together.wait();
                assert!(check(&issuers, &token, "d").is_ok());
            });
        }
        together.wait();
        publish(file.path(), 2);
    });
}

#[test]
fn keys_follow_their_rotation_and_expire_when_they_cannot_be_read() {
    let (file, issuers) = issuer();
    let start = Instant::now();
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
