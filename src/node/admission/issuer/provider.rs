//! Checks signatures for `jsonwebtoken` with `ring`, which TLS needs anyway. Its own providers
//! would each build a second stack of ciphers.

use jsonwebtoken::crypto::{CryptoProvider, JwtVerifier, KeyUtils};
use jsonwebtoken::errors::{Error, ErrorKind};
use jsonwebtoken::signature::{Error as BadSignature, Verifier};
use jsonwebtoken::{Algorithm, DecodingKey, DecodingKeyKind};
use ring::signature::{
    self, RsaParameters, RsaPublicKeyComponents, UnparsedPublicKey, VerificationAlgorithm,
};

/// It signs nothing, and takes no shared secret.
pub static PROVIDER: CryptoProvider = CryptoProvider {
    signer_factory: |_, _| Err(ErrorKind::UnsupportedAlgorithm.into()),
    verifier_factory: verifier,
    // These serve only private keys and thumbprints.
    key_utils: KeyUtils::new_unimplemented(),
};

struct RingVerifier {
    algorithm: Algorithm,
    key: PublicKey,
}

enum PublicKey {
    Curve(UnparsedPublicKey<Vec<u8>>),
    Rsa(&'static RsaParameters, RsaPublicKeyComponents<Vec<u8>>),
}

/// A process has one provider. A program that holds a node and has its own keeps that.
pub fn install() {
    if CryptoProvider::try_get_default().is_none() {
        _ = PROVIDER.install_default();
    }
}

/// The size of `key`, if it is an RSA key.
pub fn modulus_bits(key: &DecodingKey) -> Option<usize> {
    let DecodingKeyKind::RsaModulusExponent { n, .. } = key.kind() else {
        return None;
    };
    let digits = significant(n);
    let unused = digits.first().map_or(0, |top| top.leading_zeros() as usize);
    Some(digits.len() * 8 - unused)
}

fn verifier(algorithm: &Algorithm, key: &DecodingKey) -> Result<Box<dyn JwtVerifier>, Error> {
    if key.family() != algorithm.family() {
        return Err(ErrorKind::InvalidKeyFormat.into());
    }
    let key = match algorithm {
        Algorithm::EdDSA => curve(&signature::ED25519, key),
        Algorithm::ES256 => curve(&signature::ECDSA_P256_SHA256_FIXED, key),
        Algorithm::ES384 => curve(&signature::ECDSA_P384_SHA384_FIXED, key),
        Algorithm::RS256 => rsa(&signature::RSA_PKCS1_2048_8192_SHA256, key),
        Algorithm::RS384 => rsa(&signature::RSA_PKCS1_2048_8192_SHA384, key),
        Algorithm::RS512 => rsa(&signature::RSA_PKCS1_2048_8192_SHA512, key),
        Algorithm::PS256 => rsa(&signature::RSA_PSS_2048_8192_SHA256, key),
        Algorithm::PS384 => rsa(&signature::RSA_PSS_2048_8192_SHA384, key),
        Algorithm::PS512 => rsa(&signature::RSA_PSS_2048_8192_SHA512, key),
        _ => Err(ErrorKind::UnsupportedAlgorithm.into()),
    }?;
    let algorithm = *algorithm;
    Ok(Box::new(RingVerifier { algorithm, key }))
}

fn curve(
    scheme: &'static dyn VerificationAlgorithm,
    key: &DecodingKey,
) -> Result<PublicKey, Error> {
    let point = key.try_get_as_bytes()?.to_vec();
    Ok(PublicKey::Curve(UnparsedPublicKey::new(scheme, point)))
}

fn rsa(scheme: &'static RsaParameters, key: &DecodingKey) -> Result<PublicKey, Error> {
    let DecodingKeyKind::RsaModulusExponent { n, e } = key.kind() else {
        return Err(ErrorKind::InvalidKeyFormat.into());
    };
    let components = RsaPublicKeyComponents {
        n: significant(n).to_vec(),
        e: significant(e).to_vec(),
    };
    Ok(PublicKey::Rsa(scheme, components))
}

/// Some issuers publish a number with a zero in front, which `ring` would refuse.
fn significant(number: &[u8]) -> &[u8] {
    let zeros = number.iter().take_while(|byte| **byte == 0).count();
    &number[zeros..]
}

impl Verifier<Vec<u8>> for RingVerifier {
    fn verify(&self, message: &[u8], signature: &Vec<u8>) -> Result<(), BadSignature> {
        let verified = match &self.key {
            PublicKey::Curve(key) => key.verify(message, signature),
            PublicKey::Rsa(scheme, key) => key.verify(scheme, message, signature),
        };
        verified.map_err(|_| BadSignature::new())
    }
}

impl JwtVerifier for RingVerifier {
    fn algorithm(&self) -> Algorithm {
        self.algorithm
    }
}
