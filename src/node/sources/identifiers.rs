//! Columns that look as if they name a person. This is a first guess, which the steward settles.

use std::sync::LazyLock;

use arrow_array::Array;
use regex::Regex;

use super::{Column, Kind};
use crate::base::schema::words;

/// A column is an identifier if one of these is a word of its name.
const WORDS: &[&str] = &[
    "id",
    "uuid",
    "guid",
    "ssn",
    "mrn",
    "nhs",
    "dob",
    "iban",
    "passport",
    "email",
    "phone",
    "telephone",
    "fax",
    "address",
    "street",
    "surname",
    "maiden",
    "password",
    "secret",
    "latitude",
    "longitude",
];
/// Or if its name, without case or separators, is one of these.
const NAMES: &[&str] = &[
    "name",
    "first",
    "last",
    "firstname",
    "lastname",
    "fullname",
    "middlename",
    "givenname",
    "familyname",
    "username",
    "patientname",
    "customername",
    "patient",
    "person",
    "pid",
    "patientid",
    "userid",
    "customerid",
    "subjectid",
    "personid",
    "birthdate",
    "dateofbirth",
    "birthday",
    "drivers",
    "driverslicense",
    "mobile",
    "lat",
    "lon",
    "lng",
    "ip",
    "accountnumber",
    "cardnumber",
    "creditcard",
    "socialsecuritynumber",
];

pub fn by_name(name: &str) -> Option<&'static str> {
    let words = words(name);
    let named = words.iter().any(|word| WORDS.contains(&word.as_str()))
        || NAMES.contains(&words.concat().as_str());
    named.then_some("its name is that of an identifier")
}

/// Whether an identifier is, by its name, that of a person and not of a visit or a place.
pub fn names_people(name: &str) -> bool {
    let words = words(name).concat();
    let who = words.trim_end_matches("id");
    [
        "", "p", "patient", "person", "subject", "customer", "client", "user", "member", "mrn",
        "ssn",
    ]
    .contains(&who)
}

/// Why a column that names nobody may still need a smaller budget.
pub fn sensitive(name: &str, kind: Kind) -> Option<&'static str> {
    const NARROWING: &str =
        "zip zipcode postcode postal city town county birthplace occupation employer";
    const INTIMATE: &str = "race ethnicity religion diagnosis condition disease icd hiv medication drug orientation \
        income salary wage balance debt expenses";
    let among = |list: &str| {
        words(name)
            .iter()
            .any(|word| list.split_whitespace().any(|listed| listed == word))
    };
    if kind == Kind::Date || among(NARROWING) {
        return Some("with other columns it can single a person out");
    }
    among(INTIMATE).then_some("its name is that of an intimate fact")
}

pub fn by_content(column: &Column) -> Option<&'static str> {
    static SHAPES: LazyLock<Vec<(Regex, &str)>> = LazyLock::new(|| {
        let shapes = [
            (
                r"(?i)[0-9a-f]{8}(-?[0-9a-f]{4}){3}-?[0-9a-f]{12,44}",
                "its values look like UUIDs or hashes",
            ),
            (
                r"[^@\s]+@[^@\s]+\.[^@\s]+",
                "its values look like email addresses",
            ),
            (
                r"[0-9]{3}-[0-9]{2}-[0-9]{4}",
                "its values look like social security numbers",
            ),
            (
                r"\+[0-9 ().-]{8,20}|\(?[0-9]{3}[). -]+[0-9]{3}[. -][0-9]{4}",
                "its values look like phone numbers",
            ),
            (
                r"[A-Z]{2}[0-9]{2}( ?[A-Z0-9]){11,30}",
                "its values look like IBANs",
            ),
            (
                r"[0-9]{4}([ -][0-9]{4}){3}",
                "its values look like card numbers",
            ),
            (
                r"([0-9]{1,3}\.){3}[0-9]{1,3}",
                "its values look like IP addresses",
            ),
        ];
        let whole = |(shape, reason)| {
            (
                Regex::new(&format!("^(?:{shape})$")).expect("a fixed pattern"),
                reason,
            )
        };
        shapes.map(whole).into()
    });
    let Column::Texts(texts) = column else {
        return None;
    };
    let distinct = Column::dictionary(texts);
    let sample: Vec<_> = distinct.iter().flatten().take(200).collect();
    let mostly = |fits: &dyn Fn(&str) -> bool| {
        sample.iter().filter(|text| fits(text)).count() * 2 > sample.len()
    };
    if let Some((_, reason)) = SHAPES
        .iter()
        .find(|(shape, _)| mostly(&|text| shape.is_match(text)))
    {
        return Some(reason);
    }
    let unique = distinct.len() >= 20 && distinct.len() == texts.len() - texts.null_count();
    let serial = |text: &str| {
        text.len() > 5
            && !text.contains(' ')
            && text.contains(|c: char| c.is_ascii_digit())
            && !super::cells::looks_like_a_value(text)
    };
    (unique && mostly(&serial)).then_some("each row has a code of its own")
}
