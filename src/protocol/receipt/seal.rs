//! The protocol's v1 receipt: `0x01`, the journal's length as a big-endian u16, the journal, and
//! its HMAC.

use hmac::Mac;
use serde::Deserialize;

use super::version::unreadable;
use crate::base::error::{Error, Result};
use crate::base::keys::Secret;
use crate::base::util::sha256_hex;

const VERSION: u8 = 1;
const TAG_BYTES: usize = 32;

/// What every implementation's journal says.
#[derive(Deserialize)]
struct Claims {
    image_id: String,
    output_hash: String,
}

pub fn seal(journal: &[u8], key: &Secret) -> Result<Vec<u8>> {
    let length = u16::try_from(journal.len())
        .map_err(|_| Error::local("a receipt's journal is over 64 KiB"))?;
    Ok([
        &[VERSION][..],
        &length.to_be_bytes(),
        journal,
        &key.mac(journal).finalize().into_bytes(),
    ]
    .concat())
}

/// The journal and its tag. The tag is not checked, since only the two ends of a session can do
/// that.
pub fn split(sealed: &[u8]) -> Result<(&[u8], &[u8])> {
    match sealed {
        [VERSION, high, low, rest @ ..]
            if rest.len() == usize::from(u16::from_be_bytes([*high, *low])) + TAG_BYTES =>
        {
            Ok(rest.split_at(rest.len() - TAG_BYTES))
        }
        _ => Err(Error::bad_receipt(
            "the sealed journal does not have the layout of version 1",
        )),
    }
}

/// Checks the seal in constant time, and that the journal is about this logic and this output.
pub fn check(sealed: &[u8], key: &Secret, image_id: &str, output: &str) -> Result<()> {
    let (journal, tag) = split(sealed)?;
    key.mac(journal)
        .verify_slice(tag)
        .map_err(|_| Error::bad_receipt("the seal is not from this session"))?;
    let claims: Claims = serde_json::from_slice(journal).map_err(unreadable)?;
    if claims.image_id != image_id || claims.output_hash != sha256_hex(output) {
        return Err(Error::bad_receipt(
            "the receipt is for other logic or another output",
        ));
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use base64::prelude::{BASE64_STANDARD, Engine};

    use super::*;
    use crate::base::logic::Logic;

    fn holds_only_as_it_is(sealed: &[u8], key: &Secret, image_id: &str, output: &str) {
        check(sealed, key, image_id, output).expect("accepted");
        for at in 0..sealed.len() {
            let mut changed = sealed.to_vec();
            changed[at] ^= 1;
            assert!(check(&changed, key, image_id, output).is_err(), "byte {at}");
            assert!(
                check(&sealed[..at], key, image_id, output).is_err(),
                "cut at {at}"
            );
        }
        assert!(check(&[sealed, &[0]].concat(), key, image_id, output).is_err());
        assert!(check(sealed, key, image_id, &format!("{output} ")).is_err());
        assert!(check(sealed, key, &sha256_hex("other"), output).is_err());
    }

    #[test]
    fn a_seal_fails_with_any_byte_changed() {
        let key = Secret::new([9; 32]);
        let journal = format!(
            r#"{{"image_id":"ab","output_hash":"{}","later":1}}"#,
            sha256_hex("7")
        );
        holds_only_as_it_is(
            &seal(journal.as_bytes(), &key).expect("sealed"),
            &key,
            "ab",
            "7",
        );
    }

    #[test]
    #[ignore = "needs ../shared"]
    fn receipts_of_the_reference_sdk_are_accepted() {
        let cases = crate::testing::shared_cases("receipts-v1.json");
        for case in cases.as_array().expect("a list") {
            let text = |key: &str| case[key].as_str().expect("text");
            let image_id = Logic::javascript(text("logic")).image_id();
            assert_eq!(image_id, text("image_id_hex"));
            let key = Secret::new(hex::FromHex::from_hex(text("session_secret_hex")).expect("hex"));
            let sealed = BASE64_STANDARD
                .decode(text("receipt_base64"))
                .expect("base64");
            holds_only_as_it_is(&sealed, &key, &image_id, text("output"));
        }
    }
}
