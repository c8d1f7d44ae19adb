use proptest::prelude::*;
use serde_json::{Value, json};

use super::*;
use crate::base::keys::Secret;
use crate::base::policy::{Policy, Preset};
use crate::node::sources::Reading;
use crate::node::table::Table;
use crate::testing::seeded;

fn release_under(policy: &Policy, rows: usize, value: &Value) -> Option<String> {
    let text = "id,name,PATIENT,secreted\n1,a,b,2\n";
    let schema = Table::from_csv(text, &Reading::default())
        .expect("loads")
        .schema;
    let egress = Egress::new(policy, &schema, rows, None).expect("valid");
    egress
        .release(RawOutput::new(value.to_string()), &Secret::new([0; 32]))
        .ok()
        .map(|released| released.text().into())
}

fn leaves(value: &Value) -> bool {
    release_under(&Policy::default(), 900, value).is_some()
}

#[test]
fn the_listed_outputs_are_blocked_or_released() {
    let cases: Value =
        serde_json::from_str(include_str!("../../../tests/cases/egress.json")).expect("JSON");
    for (kind, expected) in [("blocked", false), ("released", true)] {
        for value in cases[kind].as_array().expect("a list") {
            assert_eq!(leaves(value), expected, "{value}");
        }
    }
}

#[test]
fn identifiers_are_found_as_people_print_them() {
    for (name, texts) in [
        (
            "EMAIL",
            &[
                "ａｎａ＠clinic.org",
                "ana\u{200b}@clinic.org",
                "josé@clínica.es",
                "a@example.com.evil.org",
                "a@test.com b@x.io",
            ][..],
        ),
        (
            "CREDIT_CARD",
            &[
                "3782 822463 10005",
                "3056-930902-5904",
                "6011111111111117",
                "card:2223003122003222.",
                "٤١١١١١١١١١١١١١١١",
                "12 4111 1111 1111 1111 12",
                "6200000000000005",
                "4111–1111–1111–1111",
            ],
        ),
        (
            "IBAN",
            &[
                "gb82 west 1234 5698 7654 32",
                "NO9386011117947",
                "pay FR14 2004 1010 0505 0001 3M02 606 now",
                "MT84MALT011000012345MTLCAST001S",
            ],
        ),
        (
            "PHONE",
            &[
                "(415) 555-0132",
                "415.555.0132",
                "+14155550132",
                "020 7946 0958",
                "06 12 34 56 78",
                "+44 (0)20 7946 0958",
                "555-0132",
                "tel: 4155550132",
                "1-800-555-0199",
                "415-555-0132x12",
                "612 345 678",
                "030/1234567",
            ],
        ),
        (
            "SSN",
            &[
                "536 90 4399",
                "SSN 536904399",
                "000-90-4399 536-90-4399",
                "id-536-90-4399",
            ],
        ),
        (
            "IP_ADDRESS",
            &[
                "10.0.0.1:8080",
                "at 192.168.001.010.",
                "2001:db8::8a2e:370:7334",
            ],
        ),
        (
            "PASSPORT_MRZ",
            &["L898902C36UTO7408122F1204159ZE184226B<<<<<10"],
        ),
    ] {
        for text in texts {
            assert_eq!(
                patterns::find(&patterns::normalise(text), Preset::All),
                Some(name),
                "{text}"
            );
        }
    }
}

#[test]
fn timestamps_decimals_ranges_and_codes_are_not_identifiers() {
    for text in [
        "2024-01-15 10:30:00.123456+02:00",
        "01/15/2024",
        "15.01.2024 08:05",
        "2020-01-01/2020-12-31",
        "1705314600000",
        "20240115103000",
        "0.4111111111111111",
        "+3.14159265",
        "1,234,567.89",
        "12 345 678",
        "1.234.567",
        "500-1000",
        "1000000-1999999",
        "0.25-0.75",
        "2019-2020",
        "E11.9",
        "0002-7597-01",
        "02155-1234",
        "2160-0",
        "368581000119106",
        "999-17-5017",
        "111-111-1111",
        "1.2.840.10008",
        "2024-01 2024-02",
        "120/80",
        "[140, 160)",
        "v1.2.3",
        "10:30-11:45",
    ] {
        assert_eq!(patterns::find(text, Preset::All), None, "{text}");
    }
}

#[test]
fn presets_and_custom_patterns_choose_what_is_blocked() {
    let ssn = json!("536-90-4399");
    let iban = json!("DE89370400440532013000");
    for (preset, expected) in [
        (Preset::EuGdpr, [true, false]),
        (Preset::GlobalStrict, [true, false]),
        (Preset::UsCompliant, [false, true]),
    ] {
        let mut policy = Policy::default();
        policy.egress.preset = preset;
        policy.egress.patterns = vec![r"MRN-\d+".into()];
        assert_eq!(
            [&ssn, &iban].map(|value| release_under(&policy, 99, value).is_some()),
            expected
        );
        assert_eq!(
            release_under(&policy, 99, &json!({ "v": "see MRN-12" })),
            None
        );
    }
}

#[test]
fn keys_match_by_word_or_substring_and_safe_words_are_spared() {
    for key in [
        "ID",
        "patientId",
        "record_id",
        "user-id",
        "userIDs",
        "firstName",
        "names",
        "e-mail",
        "ＳＳＮ",
        "patients_name",
        "secreted_secret",
        "ssn_count",
    ] {
        assert!(!leaves(&json!({ key: 1 })), "{key}");
    }
    for key in [
        "grid",
        "valid",
        "image_id",
        "secreted",
        "avg_secreted",
        "patientCount",
        "patients",
        "the mail",
        "secretion",
    ] {
        assert!(leaves(&json!({ key: 1 })), "{key}");
    }
    assert!(!leaves(&json!({ "v": r#"see {"\u0073sn": 1}"# })));
    assert!(!leaves(&json!({ "v": "liop~00ff" })));
}

#[test]
fn numbers_are_rounded_and_keep_their_sign_unless_the_steward_says_otherwise() {
    let mut policy = Policy::default();
    let value = json!([-0.81996, 117.63331139400017, 2.0, -0.00001, 1e22]);
    assert_eq!(
        release_under(&policy, 99, &value).expect("leaves"),
        "[-0.82,117.6333,2,-0.00001,1e+22]"
    );
    (policy.egress.decimals, policy.egress.clamp_negatives) = (17, true);
    assert_eq!(
        release_under(&policy, 99, &value).expect("leaves"),
        "[0,117.63331139400017,2,0,1e+22]"
    );
}

#[test]
fn rounding_never_makes_a_number_zero() {
    let mut policy = Policy::default();
    let value = json!([1e-7, -4.56789e-5, 5e-324, 0.00005, -0.0, 0.26]);
    assert_eq!(
        release_under(&policy, 99, &value).expect("leaves"),
        "[1e-7,-0.00004568,5e-324,0.0001,0,0.26]"
    );
    policy.egress.decimals = 0;
    assert_eq!(
        release_under(&policy, 99, &value).expect("leaves"),
        "[1e-7,-0.00005,5e-324,0.00005,0,0.3]"
    );
}

fn passes(rows: usize, value: Value) -> bool {
    release_under(&Policy::default(), rows, &value).is_some()
}

#[test]
fn each_shape_rule_holds_at_its_edge() {
    assert!(
        passes(900, json!(vec![json!({ "n": 1 }); 10]))
            && !passes(900, json!(vec![json!([{ "n": 1 }]); 11]))
    );
    assert!(passes(900, json!(vec![1; 256])) && !passes(900, json!(vec![1; 257])));
    assert!(passes(900, json!("é".repeat(256))) && !passes(900, json!({ "é".repeat(257): 1 })));
    assert!(
        passes(900, json!(vec!["x".repeat(250); 32]))
            && !passes(900, json!(vec!["x".repeat(250); 33]))
    );
    assert!(passes(9, json!({ "a": 1, "b": 2, "c": 3 })) && passes(10, json!([1])));
    assert!(!passes(9, json!([1])) && !passes(9, json!({ "a": { "b": 1 } })));
}

fn keyed(items: Vec<Value>) -> Value {
    let items = items.into_iter().enumerate();
    items.map(|(at, item)| (format!("k{at}"), item)).collect()
}

fn is_iban(check: u32, account: &str) -> bool {
    patterns::find(&format!("DE{check:02}{account}"), Preset::All) == Some("IBAN")
}

fn list(count: usize) -> String {
    let numbers: Vec<_> = (0..count).map(|n| (n % 90).to_string()).collect();
    numbers.join(",")
}

fn tree() -> impl Strategy<Value = Value> {
    let leaf = prop_oneof![
        Just(json!(1)),
        Just(json!("a")),
        Just(json!(null)),
        Just(json!([])),
        Just(json!({}))
    ];
    leaf.prop_recursive(3, 60, 9, |inner| {
        let list = prop::collection::vec(inner, 1..9);
        prop_oneof![list.clone().prop_map(Value::Array), list.prop_map(keyed)]
    })
}

proptest! {
    #![proptest_config(seeded(256))]

    #[test]
    fn no_nesting_gets_more_values_out(value in tree(), rows in 10usize..90) {
        let text = value.to_string();
        let leaves = [":1", "[1", ",1", "\"a\"", "null", "[]", "{}"];
        let values: usize = leaves.iter().map(|leaf| text.matches(leaf).count()).sum();
        let roomy = crate::base::policy::Egress { max_output_rows: 999, ..Default::default() };
        prop_assert_eq!(shape::check(&value, text.len(), rows, &roomy).is_ok(), values <= rows / 3);
    }

    #[test]
    fn one_check_digit_in_ten_makes_a_card(
        body in "(4[0-9]{14}|5[1-5][0-9]{13}|65[0-9]{13})",
        gap in "[ .-]?",
    ) {
        let found = (0..10).filter(|last| {
            let digits = format!("{body}{last}");
            let printed = [&digits[..4], &digits[4..8], &digits[8..12], &digits[12..]].join(&gap);
            patterns::find(&format!("paid {printed}, thanks"), Preset::All) == Some("CREDIT_CARD")
        }).count();
        // In groups, the last twelve digits may be a card by themselves.
        prop_assert!(found == 1 || (!gap.is_empty() && found > 1));
    }

    #[test]
    fn an_iban_is_found_only_with_its_check_digits(account in "[0-9]{18}", check in 2u32..99) {
        let digits = format!("{account}131400");
        let rest = digits.bytes().fold(0, |rest, digit| (rest * 10 + u32::from(digit - b'0')) % 97);
        prop_assert!(is_iban(98 - rest, &account));
        prop_assert_eq!(is_iban(check, &account), check == 98 - rest);
    }

    #[test]
    fn no_decimal_or_range_is_an_identifier(
        x in 0.0..1e9f64,
        low in 1000u32..9_999_999,
        width in 0u32..9_999_999,
    ) {
        let text = format!("mean {x:?} in {low}-{}", low + width);
        prop_assert_eq!(patterns::find(&text, Preset::All), None);
    }

    #[test]
    fn no_text_panics_the_shield(text in "[0-9a-fP+()<@:./ \"\\\\é٣-]{0,80}|\\PC{0,40}") {
        let _ = leaves(&json!({ &text: &text }));
        prop_assert!(patterns::normalise(&text).chars().all(|c| c != '٣'));
    }
}

#[test]
fn numbers_joined_into_strings_count_one_by_one() {
    assert!(leaves(&json!({ "bins": list(30) })));
    assert!(!leaves(&json!(vec![list(80); 4])));
}

#[test]
fn a_label_that_touches_its_number_hides_nothing() {
    for text in [
        "SSN536-90-4399",
        "card4111111111111111",
        "415-555-0132ext12",
        "IBANDE89370400440532013000",
        "4111111111111111.0",
        r#"say " then {"email":"x"}"#,
        "7d23ce414e225fbe2470072d",
    ] {
        assert!(!leaves(&json!({ "v": text })), "{text}");
    }
    for text in [
        "chol (303) 126-564",
        "change: +1500000",
        "05/2020-06/2021",
        "bins 100 500 1000",
        "700 800 900",
    ] {
        assert!(leaves(&json!({ "v": text })), "{text}");
    }
}
