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
    Table::load(&Source::File(path), reading, &Secret::new([7; 32]))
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
    let text = " x ,zip,big,word,ok,day\n1,0870,9007199254740993,NA,TRUE,2024-01-15\nNA,1200,1,b,?,\n.7,1,2,?,false,2024-02-01 10:30\n";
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
        table.expect("loads").spellings(policy)
    };
    let mut policy = Policy::default();
    assert_eq!(spellings("Kuru", &policy)["ill"], [Spelling::of("Gout")]);
    assert_eq!(spellings("Kuru", &policy), spellings("yaws", &policy));
    policy.mode = Mode::Private;
    assert!(spellings("Kuru", &policy).is_empty());
}
