use serde_json::{Value, json};

use super::*;
use crate::base::error::Result;
use crate::base::keys::Secret;
use crate::base::manifest::Spelling;
use crate::base::policy::{Mode, Policy};
use crate::base::schema::{ColumnRule, Field, Kind, Scalar};
use crate::node::table::{FrameValues, PSEUDONYM_MARK, Table};

pub fn load_as(extension: &str, bytes: impl AsRef<[u8]>, reading: &Reading) -> Result<Table> {
    let folder = tempfile::tempdir().expect("a folder");
    let path = folder.path().join(format!("t.{extension}"));
    std::fs::write(&path, bytes).expect("written");
    Table::load(&Source::File(path), reading, &[], &Secret::new([7; 32]))
}

fn load(text: impl AsRef<[u8]>, reading: &Reading) -> Result<Table> {
    load_as("csv", text, reading)
}

fn values(text: &str, reading: &Reading) -> Value {
    values_of(&load(text, reading).expect("loads"))
}

pub fn values_of(table: &Table) -> Value {
    let frame = table.frame(&(0..table.columns.len()).collect::<Vec<_>>(), 0..table.rows);
    let column = |(name, kind, values): &(String, Kind, FrameValues)| {
        (
            name.clone(),
            (0..frame.rows)
                .map(|row| values.scalar(*kind, row).json())
                .collect(),
        )
    };
    Value::Object(frame.columns.iter().map(column).collect())
}

fn fault(text: &str) -> String {
    load(text, &Reading::default())
        .err()
        .expect("refused")
        .to_string()
}

#[test]
fn each_column_gets_the_type_that_all_its_cells_share() {
    let text = " x \
         ,zip,big,word,ok,day\n1,0870,9007199254740993,NA,TRUE,2024-01-15\nNA,1200,1,b,?,\n.7,1,2,?,false,2024-02-01 \
         10:30\n";
    let expected = json!({
        "x": [1, null, 0.7], "zip": ["0870", "1200", "1"], "big": ["9007199254740993", "1", "2"],
        "word": [null, "b", null], "ok": [true, null, false], "day": ["2024-01-15", null, "2024-02-01T10:30:00"],
    });
    assert_eq!(values(text, &Reading::default()), expected);
}

#[test]
fn a_file_as_people_save_it_reads_like_the_clean_one() {
    let clean = values(
        "kg,seen\n1070.5,2024-01-15\n80,2024-03-02\n",
        &Reading::default(),
    );
    for variant in [
        "\u{feff}kg;seen\r\n1.070,5;15.01.2024\r\n80;02.03.2024\r\n",
        "Ward report\n\nkg\tseen\n1070.5\t1/15/2024\n\n\t\n80\t3/2/2024",
        "Ward report,,\nkg,seen,\n\"1,070.5\",\"Jan 15, 2024\",\n80,2 March 2024,\n",
        "kg, \"seen\"\n1070.5, \"2024-01-15\"\n80, \"2024-03-02\"\n",
        "kg,seen\n1070.5,2024-01-15T00:00:00.000Z\n80,2024-03-02T00:00:00Z\n",
        "kg|seen\r1070.5|2024/01/15\r80|2024/03/02\r",
    ] {
        assert_eq!(values(variant, &Reading::default()), clean, "{variant:?}");
    }
}

#[test]
fn a_doubtful_file_is_refused_with_its_cause() {
    let stray = format!("x\n{}oops\n", "1\n".repeat(30));
    for (text, cause) in [
        ("a,b\r\n1,2\r\n\r\n3\r\n4,5\r\n", "line 4 has 1 cells"),
        ("a,b\n1,2\n3,4,5\n6,7\n", "line 3 has 3 cells"),
        ("a,b\n1,\"x\n2,y\n", "line 2 opens a quote"),
        ("a,a\n1,2\n", "two columns"),
        ("63,1\n67,0\n", "no header"),
        ("Ann,F,flu\nBo,M,flu\nCy,F,gout\n", "no header"),
        ("Ward report\nAnn,F,flu\nBo,M,flu\nCy,F,gout\n", "no header"),
        ("Ann,NA,flu\nBo,70,gout\nCy,80,mumps\n", "no header"),
        (
            "name,ill,,\nAnn,flu,Oslo,x\nBo,gout,Rome,y\nCy,mumps,Bern,z\n",
            "no header",
        ),
        ("a,b,\n1,2,3\n", "line 2 has a cell under no name"),
        ("a,b\n1,2\na,b\n", "repeats the header"),
        ("a, \"b\"\nx, \"y\"\na, \"b\"\n", "repeats the header"),
        (
            "a,b\nx,2\ny,3\nTotal,6\nSource: finance,\n",
            "line 4: it looks like a row of totals",
        ),
        (
            "a\tb\n1\t\"better\n2\tsame\n3\t\"worse\n",
            "line 2 opens a quote that closes in the middle",
        ),
        ("d\n3/1/24 10:30\n", "two-digit years"),
        ("d\n01/02/2024\n", "date_order"),
        ("d\n01/02/24\n", "two-digit years"),
        ("a;b\n1,234;2\n", "decimal"),
        (&stray, "line 32: \"oops\" is not a number"),
    ] {
        assert!(fault(text).contains(cause), "{text:?}: {}", fault(text));
    }
}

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
fn a_column_has_the_same_values_whether_its_odd_cell_comes_early_or_late() {
    let plain: String = (0..sheet::TRIAL_ROWS + 9)
        .map(|row| format!("{}.50,k\n", row % 90 + 1))
        .collect();
    for odd in [
        "7",
        "NA",
        "-9",
        "0870",
        "\"1,070.5\"",
        "9007199254740993",
        "1e400",
        "word",
    ] {
        let reading = Reading {
            missing: vec!["-9".into()],
            ..Reading::default()
        };
        let sorted = |text: String| {
            let table = load(&text, &reading).ok()?;
            Some(
                (0..table.rows)
                    .map(|row| table.columns[0].scalar(row))
                    .collect::<std::collections::BTreeSet<_>>(),
            )
        };
        assert_eq!(
            sorted(format!("x,y\n{odd},k\n{plain}")),
            sorted(format!("x,y\n{plain}{odd},k\n")),
            "{odd}"
        );
    }
}

#[test]
fn accents_are_one_text_however_they_are_stored() {
    let read = values("town,n\nS\u{fc}d,1\nSu\u{308}d,2\n", &Reading::default());
    assert_eq!(read["town"][0], read["town"][1]);
}

#[test]
fn a_missing_number_is_missing_however_it_is_padded_and_a_quoted_cell_may_span_lines() {
    let reading = Reading {
        missing: vec!["-9".into()],
        ..Reading::default()
    };
    let text = "x,y,hip\n-9.0,\"a \"\"b\"\"\nc\",total\n-90,d,total\n-9.05,e,part\n";
    let read = values(text, &reading);
    assert_eq!(
        (&read["x"], &read["y"][0]),
        (&json!([null, -90, -9.05]), &json!("a \"b\"\nc"))
    );
    assert_eq!(values("y\tx\n\"a\nb\"\t1\n", &reading)["y"][0], "a\nb");
}

#[test]
fn a_point_before_three_digits_is_a_decimal_one_only_where_the_file_bears_that_out() {
    for rows in [1, sheet::TRIAL_ROWS + 9] {
        let file = |delimiter: &str, other: &str| {
            format!(
                "pay{delimiter}x\n{}1.200{delimiter}{other}\n",
                format!("850{delimiter}1\n").repeat(rows)
            )
        };
        for (delimiter, other) in [
            ("\t", "2"),
            ("|", "2"),
            (";", "2.5"),
            ("\t", "2,5"),
            (",", "\"2,5\""),
        ] {
            let text = file(delimiter, other);
            assert!(
                fault(&text).contains("may group thousands"),
                "{delimiter:?} {other}"
            );
        }
        for (delimiter, other) in [(",", "2"), ("\t", "2.5")] {
            assert_eq!(
                values(&file(delimiter, other), &Reading::default())["pay"][rows],
                1.2
            );
        }
        let commas = Reading {
            decimal: Some(','),
            ..Reading::default()
        };
        assert_eq!(values(&file("\t", "2,5"), &commas)["pay"][rows], 1200);
    }
}

#[test]
fn a_quoted_empty_cell_is_a_row_of_a_table_of_one_column() {
    assert_eq!(
        values("x\r\n1\r\n\"\"\r\n2\r\n\"\"", &Reading::default()),
        json!({ "x": [1, null, 2, null] })
    );
}

#[test]
fn amounts_in_one_unit_are_numbers() {
    let text = "a;b;c\n$1,300.00;5,5 %;x1\n($2.50);7%;x2\n";
    assert_eq!(
        values(text, &Reading::default()),
        json!({ "a": [1300, -2.5], "b": [5.5, 7], "c": ["x1", "x2"] })
    );
    assert!(fault("a\n$1\n€2\n").contains("one unit"));
}

#[test]
fn a_year_names_a_column_unless_years_stand_below_it() {
    assert_eq!(
        values("ward,2023\neast,15\nwest,12\n", &Reading::default())["2023"],
        json!([15, 12])
    );
    assert!(fault("Ann,1975,flu\nBo,1980,gout\nCy,1962,mumps\n").contains("no header"));
}

/// A table whose first column goes round `cells`, with `last` after them.
fn column_of(name: &str, cells: &[&str], rows: usize, last: &str) -> String {
    let cells = cells.iter().cycle().take(rows).chain([&last]);
    let rows: String = cells.map(|cell| format!("\"{cell}\",k\n")).collect();
    format!("{name},other\n{rows}")
}

#[test]
fn a_doubt_is_judged_on_all_rows_and_names_its_line() {
    let rows = sheet::TRIAL_ROWS + 9;
    for (name, cells, last, cause) in [
        ("x", &["250.1", "401.9"][..], "250.10", "last zero counts"),
        ("x", &["34", "71"], "05", "leading zero"),
        ("x", &["1", "2"], "None", "may be 0"),
        ("x", &["1", "2"], "pending", "is not a number"),
        ("x", &["1", "2"], ">90", "is a limit"),
        ("x", &["1", "2"], "1,2", "list of choices"),
        ("age", &["34", "71"], "-9", "lies apart"),
        ("kg", &["34.5", "71"], "999.9", "lies apart"),
        ("x", &["2021-03-04"], "1900-01-01", "lies apart"),
        ("x", &["2021-03-04"], "alive", "is not a date"),
        (
            "x",
            &["2021-03-04T10:00:00Z"],
            "2021-03-04T10:00:00",
            "no time zone",
        ),
        ("x", &["east", "west"], "East.", "differ only in case"),
        ("x", &["DE", "FR"], "NA", "or a label"),
        ("x", &["yes", "no"], "-", "or a label"),
        ("x", &["yes", "no"], "-99", "or a label"),
        ("x", &["yes", "no"], "Y", "may mean the same"),
        ("x", &["F", "M"], "Female", "may mean the same"),
        ("age", &["34", "71"], "90+", "is a limit"),
        ("x", &["1", "2", "5"], "-1", "lies apart"),
        ("sbp", &["110", "170"], "666", "lies apart"),
        ("x", &["12", "70"], "-32768", "lies apart"),
        ("died", &["2021-03-04"], "9999-12-31", "lies apart"),
        ("x", &["2021-03-04"], "1970-01-01", "lies apart"),
        (
            "visit_date",
            &["2021-03"],
            "Mar 2021",
            "no date in a known spelling",
        ),
    ] {
        let told = fault(&column_of(name, cells, rows, last));
        let place = format!("column `{name}`, line {}", rows + 2);
        assert!(
            told.contains(&place) && told.contains(cause),
            "{last}: {told}"
        );
    }
}

#[test]
fn values_that_only_resemble_a_doubtful_kind_load_as_they_are() {
    for (name, cells, last, expected) in [
        ("spo2", &["94", "96", "98", "99"][..], "99", json!(99)),
        ("age", &["18", "45", "89"], "99", json!(99)),
        ("change", &["-2", "0", "1", "2"], "-1", json!(-1)),
        ("pain", &["0", "3", "5", "7", "8"], "9", json!(9)),
        ("month", &["01", "11"], "02", json!(2)),
        ("site", &["01", "11"], "02", json!("02")),
        ("dx", &["V58.6", "401.9"], "250.00", json!("250.00")),
        ("x", &["10.50", "11.25"], "12.00", json!(12)),
        ("x", &["2,3", "0,8", "1"], "3,1", json!(3.1)),
        ("age", &["34", "71"], "None", json!(null)),
        ("drinks", &["None"], "None", json!("None")),
        ("hip", &["total", "partial"], "total", json!("total")),
        ("smoker", &["yes", "no"], "unknown", json!("unknown")),
        ("rhesus", &["+", "-"], "-", json!("-")),
        ("titre", &["1:10", "1:20"], "1:40", json!("1:40")),
        ("arrival", &["9:05 AM"], "1:30 PM", json!("13:30")),
        ("age", &["<25", "25-29"], ">35", json!(">35")),
        ("a1c", &[">7", "None", "Norm"], ">8", json!(">8")),
        ("nodes", &["0", "1-3"], ">3", json!(">3")),
        ("stage", &["1", "2", "3a"], "4", json!("4")),
        ("genotype", &["WW", "WM"], "NA", json!(null)),
        ("tablets", &["1", "2", "1,5"], "2,5", json!(2.5)),
        ("code", &["123", "2E5"], "1E10", json!("1E10")),
        (
            "valid_to",
            &["2021-03-04"],
            "9999-12-31",
            json!("9999-12-31"),
        ),
        (
            "x",
            &["Friday, April 09, 2021"],
            "06/Sep/2022",
            json!("2022-09-06"),
        ),
        (
            "x",
            &["2021-03-04 10:00:00"],
            "2021-03-04T09:05:07",
            json!("2021-03-04T09:05:07"),
        ),
    ] {
        let read = values(&column_of(name, cells, 59, last), &Reading::default());
        assert_eq!(read[name][59], expected, "{name}: {last}");
    }
}

#[test]
fn a_skipped_line_that_has_become_data_stops_the_load() {
    let reading = Reading {
        skip_lines: vec![22],
        ..Reading::default()
    };
    let rows = format!("ward,kg\n{}", "east,70\nwest,80\n".repeat(10));
    let noted = format!("{rows}Weights are without shoes,\n");
    assert!(fault(&noted).contains("skip_lines = [22]"));
    assert_eq!(load(noted, &reading).expect("loads").rows, 20);
    let told = load(format!("{rows}east,75\n"), &reading)
        .err()
        .expect("refused");
    assert!(told.to_string().contains("looks like data"), "{told}");
}

#[test]
fn a_private_column_that_would_be_misread_with_no_type_asks_for_one() {
    let reading = Reading {
        private: true,
        ..Reading::default()
    };
    for (name, cells, kind) in [
        ("age", ["05", "34"], "number"),
        ("dx", ["250.10", "401.9"], "text"),
        ("drinks", ["None", "Some"], "text"),
        ("seen", ["UNK", "2024-01-15"], "date"),
    ] {
        let told = load(column_of(name, &cells, 20, cells[1]), &reading)
            .err()
            .expect("refused");
        assert!(
            told.to_string().contains(&format!("type = \"{kind}\"")),
            "{told}"
        );
    }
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

/// Loads `text` with the setting that the answer `choice` to each doubt names.
fn answered(text: &str, choice: usize) -> Table {
    let folder = tempfile::tempdir().expect("a folder");
    let source = Source::File(folder.path().join("t.csv"));
    std::fs::write(folder.path().join("t.csv"), text).expect("written");
    let doubts = Proposal::doubts_of(&source, &Reading::default()).expect("read");
    assert!(!doubts.is_empty(), "{text}");
    let settings = doubts
        .iter()
        .flat_map(|doubt| &doubt.answers[choice].settings);
    let lines: Vec<_> = settings.map(ToString::to_string).collect();
    let reading = toml::from_str(&lines.join("\n")).expect("settings");
    load(text, &reading).expect("loads")
}

#[test]
fn the_setting_that_a_doubt_names_settles_it_however_the_cell_is_spelled() {
    for (cells, last, expected) in [
        (&["15/03/2021"][..], "01/01/1900", json!(null)),
        (&["2021-03-04 10:30"], "1900-01-01 00:00", json!(null)),
        (&["$1,200.50", "$900.00"], "$9,999.00", json!(null)),
        (&["1.5", "2.5"], "1e30", json!(null)),
        (&["9:05", "14:30"], "noon", json!(null)),
        (&["yes", "no"], "Y", json!("yes")),
        (&["34", "71"], "90+", json!(90)),
        (&["15-Mar-99"], "02-Jan-05", json!("2005-01-02")),
    ] {
        let read = values_of(&answered(&column_of("x", cells, 59, last), 0));
        assert_eq!(read["x"][59], expected, "{last}");
    }
}

#[test]
fn a_two_digit_year_lies_in_the_hundred_from_the_first_year() {
    let reading = toml::from_str("columns.seen.first_year = 1930").expect("settings");
    assert_eq!(
        values("seen\n25/11/30\n25/11/29\n\"Oct 26, 00\"\n", &reading)["seen"],
        json!(["1930-11-25", "2029-11-25", "2000-10-26"])
    );
}

#[test]
fn a_group_that_is_named_once_is_asked_about_and_can_be_filled_down() {
    let text = "ward,floor,kg\neast,1,70\n,,71\n,,72\nwest,2,73\n,,74\n,,75\n";
    assert!(fault(text).contains("column `ward`, line 3"));
    let read = values_of(&answered(text, 0));
    assert_eq!(
        read["ward"],
        json!(["east", "east", "east", "west", "west", "west"])
    );
    assert_eq!(read["floor"], json!([1, 1, 1, 2, 2, 2]));
    assert_eq!(values_of(&answered(text, 1))["ward"][1], json!(null));
}

#[test]
fn a_row_of_summaries_or_a_rule_is_never_counted_as_a_person() {
    let rows = "east,70\nwest,80\n".repeat(10);
    for last in ["Min,70\nMax,80\n", "Total (n=20),1501\n", "Count,20\n"] {
        assert_eq!(
            answered(&format!("ward,kg\n{rows}{last}"), 0).rows,
            20,
            "{last}"
        );
    }
    let means = format!("age,kg\n{}35.5,75\n", "30,70\n41,80\n".repeat(10));
    assert_eq!(answered(&means, 0).rows, 20);
    let psql = format!(
        " ward | kg\n------+----\n{}(20 rows)\n",
        rows.replace(',', " | ")
    );
    assert_eq!(load(psql, &Reading::default()).expect("loads").rows, 20);
}

/// A table of 120 rows, with a weight beside the cells of `row`.
fn weighed(names: &str, row: impl Fn(usize) -> String) -> String {
    let rows: String = (0..120)
        .map(|at| format!("{},{}\n", row(at), 60 + at % 23))
        .collect();
    format!("{names},kg\n{rows}")
}

#[test]
fn day_counts_are_asked_about_under_the_names_that_exports_give_them() {
    for (name, first) in [
        ("ADMITDT", 21_000),
        ("visitdate", 43_466),
        ("admission", 43_466),
    ] {
        let told = fault(&weighed(name, |at| (first + at * 3).to_string()));
        assert!(told.contains("counts of days"), "{told}");
    }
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

#[test]
fn a_first_line_of_words_that_is_like_the_lines_below_is_no_header() {
    let word = |at: usize| format!("{}{}wick", char::from(b'a' + at as u8), "e".repeat(at % 3));
    let rows: String = (0..26)
        .map(|at| format!("{},{}\n", word(at), word(25 - at)))
        .collect();
    assert!(fault(&rows).contains("no header"));
    let titled = load(format!("Login,Motto\n{rows}"), &Reading::default());
    assert_eq!(titled.expect("loads").rows, 26);
    let strays = "Alma Testwick,refused,declined\nBo Nullsby,31,70\nCy Madeup,32,80\n";
    assert!(fault(strays).contains("no header"));
}
