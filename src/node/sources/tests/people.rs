//! What is taken for a person's identifier, and what a loaded table tells of its people.

use super::*;

#[test]
fn identifiers_start_as_forbidden_and_only_their_pseudonyms_are_kept() {
    let text = "patientId,contact,grid\n7,ana@clinic.org,1\n7,bo@clinic.org,2\n8,,3\n";
    let table = load(text, &Reading::default()).expect("loads");
    let forbidden: Vec<_> = table.schema.0.iter().map(Field::is_forbidden).collect();
    assert_eq!(forbidden, [true, true, false]);
    let ids: Vec<_> = (0..3)
        .filter_map(|row| table.columns[0].scalar(row).text())
        .collect();
    assert!(ids[0].starts_with(PSEUDONYM_MARK) && ids[0] == ids[1] && ids[1] != ids[2]);
    assert_eq!(table.columns[1].scalar(2), Scalar::Null);
}

#[test]
fn a_private_schema_is_the_same_whatever_the_rows() {
    let reading = Reading {
        private: true,
        ..Reading::default()
    };
    let schema = |text| Table::from_csv(text, &reading).expect("loads").schema;
    assert_eq!(
        schema("a,b\n1,x\n"),
        schema("a,b\n1,x\nword,ana@clinic.org\n007,bo@clinic.org\n")
    );
    assert_eq!(schema("a,b\n1,x\n"), schema("a,b\n"));
    assert_eq!(
        values_of(&Table::from_csv("a\n1.0\nword\n007\n?\n", &reading).expect("loads")),
        json!({ "a": [1, "word", "007", null] })
    );
    assert_eq!(
        values("d\n03/15/2019\n2 May 2024\n", &reading),
        json!({ "d": ["2019-03-15", "2024-05-02"] })
    );
    assert!(load("d\n03/15/2019\n03/04/2019\nunknown\n", &reading).is_err());
    let columns = [(
        "d".into(),
        ColumnRule {
            kind: Some(Kind::Any),
            ..ColumnRule::default()
        },
    )]
    .into();
    assert!(
        load(
            "d\n03/15/2019\n03/04/2019\n",
            &Reading { columns, ..reading }
        )
        .is_err()
    );
}

#[test]
fn a_frame_holds_no_text_of_other_rows() {
    let table = load("t\nmine\ntheirs\n", &Reading::default()).expect("loads");
    let bytes = postcard::to_stdvec(&table.frame(&[0], 0..1)).expect("encodes");
    let text = String::from_utf8_lossy(&bytes);
    assert!(text.contains("mine") && !text.contains("theirs"));
}

#[test]
fn a_manifest_tells_nothing_of_a_label_that_few_people_have() {
    let spellings = |rare: &str, policy: &Policy| {
        let common: String = (0..5).map(|person| format!("{person},Gout\n")).collect();
        let few: String = (0..40)
            .map(|row| format!("{},{rare}\n", 5 + row % 4))
            .collect();
        let table = load(
            format!("patient_id,ill\n{common}{few}"),
            &Reading::default(),
        );
        table.expect("loads").spellings(policy).listed()
    };
    let mut policy = Policy::default();
    assert_eq!(spellings("Kuru", &policy)["ill"], [Spelling::of("Gout")]);
    assert_eq!(spellings("Kuru", &policy), spellings("yaws", &policy));
    policy.mode = Mode::Private;
    assert!(spellings("Kuru", &policy).is_empty());
}

#[test]
fn values_that_are_each_one_person_s_are_forbidden_and_shared_codes_and_amounts_are_not() {
    type Cell = fn(usize) -> String;
    let cases: [(&str, Cell, bool); 11] = [
        ("v1", |at| format!("{:03}-{at:03}", at % 7), true),
        ("v1", |at| format!("{}A", 1000 + at), true),
        ("v1", |at| format!("070-{}-5599", 1000 + at * 7), true),
        ("v1", |at| (10_007 + at * 613).to_string(), true),
        (
            "v1",
            |at| (at.min(1) * 4_000_007 + at * 9973).to_string(),
            true,
        ),
        (
            "study_code",
            |at| format!("A{}", 4_000_007 + at * 9973),
            true,
        ),
        ("v1", |at| format!("{}/{}", 100 + at, 60 + at % 30), false),
        ("v1", |at| format!("{at}.5 mg"), false),
        ("viral_load", |at| (100_007 + at * 9973).to_string(), false),
        (
            "created_at",
            |at| (1_650_000_007 + at * 9973).to_string(),
            false,
        ),
        ("education_id", |at| (at % 6).to_string(), false),
    ];
    for (name, cell, is_forbidden) in cases {
        let table = load(weighed(name, cell), &Reading::default()).expect(name);
        assert_eq!(
            table.schema.0[0].is_forbidden(),
            is_forbidden,
            "{name}: {}",
            cell(1)
        );
    }
}

#[test]
fn rows_that_may_be_one_person_s_are_never_taken_for_several_people_unasked() {
    for name in ["Patientennummer", "num_patient", "idno", "Proband"] {
        let table = load(
            weighed(name, |at| (at % 30).to_string()),
            &Reading::default(),
        );
        assert_eq!(table.expect(name).person, Some(0), "{name}");
    }
    for text in [
        weighed("eid", |at| (at % 30).to_string()),
        weighed("runner", |at| (1 + at / 4).to_string()),
        weighed("who", |at| format!("P{:03}", at / 4)),
        weighed("dob,surname", |at| {
            format!("19{}-03-04,Testwick", 50 + at % 30)
        }),
    ] {
        assert_eq!(answered(&text, 0).person, Some(0), "{text}");
        assert_eq!(answered(&text, 1).person, None, "{text}");
    }
    let sorted = load(
        weighed("week", |at| (1 + at / 4).to_string()),
        &Reading::default(),
    );
    assert_eq!(sorted.expect("loads").person, None);
}
