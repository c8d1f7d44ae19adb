use std::sync::Arc;

use ::parquet::arrow::ArrowWriter;
use arrow_array::{
    ArrayRef, BooleanArray, Date32Array, Decimal128Array, Float32Array, Int64Array, RecordBatch,
    StringArray, TimestampMillisecondArray,
};
use rust_xlsxwriter::{ExcelDateTime, Format, Workbook};
use serde_json::json;

use crate::node::sources::Reading;
use crate::node::sources::tests::{load_as as load, values_of};

const CSV: &str =
    "kg,zip,ok,seen,big\n70.1,0870,true,2024-01-15,9007199254740993\n,1200,false,2024-03-02,1\n";

#[track_caller]
fn same_as_the_csv(extension: &str, bytes: impl AsRef<[u8]>) {
    let [csv, other] = [
        load("csv", CSV, &Reading::default()),
        load(extension, bytes, &Reading::default()),
    ]
    .map(|table| table.expect("loads"));
    assert_eq!(
        (values_of(&other), other.schema, other.content_hash),
        (values_of(&csv), csv.schema, csv.content_hash)
    );
}

fn fault(extension: &str, bytes: impl AsRef<[u8]>) -> String {
    load(extension, bytes, &Reading::default())
        .err()
        .expect("refused")
        .to_string()
}

fn parquet_of(columns: Vec<(&str, ArrayRef)>) -> Vec<u8> {
    let batch = RecordBatch::try_from_iter(columns).expect("a batch");
    let mut writer = ArrowWriter::try_new(Vec::new(), batch.schema(), None).expect("a writer");
    writer
        .write(&batch)
        .and_then(|()| writer.into_inner())
        .expect("written")
}

/// The same table under a title, away from the corner.
fn workbook() -> Workbook {
    let (mut book, day) = (Workbook::new(), Format::new().set_num_format("dd/mm/yy"));
    let sheet = book.add_worksheet();
    sheet
        .write(0, 0, "Ward report")
        .and_then(|sheet| sheet.write_row(2, 1, ["kg", "zip", "ok", "seen", "big"]))
        .expect("written");
    for (row, zip, ok, seen, big) in [
        (3, "0870", true, "2024-01-15", "9007199254740993"),
        (5, "1200", false, "2024-03-02", "1"),
    ] {
        let seen = ExcelDateTime::parse_from_str(seen).expect("a date");
        sheet
            .write(row, 2, zip)
            .and_then(|sheet| {
                sheet
                    .write(row, 3, ok)?
                    .write_with_format(row, 4, &seen, &day)?
                    .write(row, 5, big)
            })
            .expect("written");
    }
    sheet.write(3, 1, 70.1).expect("written");
    book
}

#[test]
fn json_in_each_usual_shape_gives_the_columns_of_the_csv() {
    let first =
        r#"{"kg": 70.1, "zip": "0870", "ok": true, "seen": "2024-01-15", "big": 9007199254740993}"#;
    let second = r#"{"big": 1, "zip": "1200", "ok": "FALSE", "seen": "2 March 2024"}"#;
    same_as_the_csv("json", format!("\u{feff}[{first},\r\n{second}]"));
    same_as_the_csv(
        "JSON",
        format!(r#"{{"tags": [1], "data": [{first}, {second}]}}"#),
    );
    same_as_the_csv("jsonl", format!("{first}\n\n{second}\n"));
    for text in [
        r#"[{"a": {"b": 1}}, {"c": 2}]"#,
        r#"[{"a": {"b": 1}}, {"a": null, "c": 2}]"#,
    ] {
        let nested = load("json", text, &Reading::default()).expect("loads");
        assert_eq!(
            values_of(&nested),
            json!({ "a.b": [1, null], "c": [null, 2] })
        );
    }
}

#[test]
fn doubtful_json_is_refused_with_its_cause() {
    for (text, cause) in [
        (r#"{"age": {"0": 63, "1": 67}}"#, "no one list of rows"),
        (
            "[{\"a\": 1},\n{\"A\": 2}]",
            "row 2 on line 2: the key \"A\"",
        ),
        (r#"[{"a": 1, "a": 2}]"#, "twice"),
        (r#"[{"a": [1]}]"#, "holds a list"),
        (r#"[{"a": {"b": 1}}, {"a": 2}]"#, "an object in some rows"),
        (r#"[[1, 2]]"#, "no object"),
        (r#"[{"a": 1.234}, {"a": "2,5"}]"#, "is not a number"),
        ("[{\"a\": 1},\n]", "line 2"),
    ] {
        assert!(
            fault("json", text).contains(cause),
            "{text}: {}",
            fault("json", text)
        );
    }
    let private = Reading {
        private: true,
        ..Reading::default()
    };
    assert!(load("json", r#"[{"a": 1}, {"a": 1, "hiv": true}]"#, &private).is_err());
}

#[test]
fn parquet_gives_the_columns_of_the_csv() {
    let weights: [ArrayRef; 2] = [
        Arc::new(Float32Array::from(vec![Some(70.1), None])),
        Arc::new(
            Decimal128Array::from(vec![Some(70_100), None])
                .with_precision_and_scale(9, 3)
                .expect("a scale"),
        ),
    ];
    let days: [ArrayRef; 2] = [
        Arc::new(Date32Array::from(vec![19_737, 19_784])),
        Arc::new(TimestampMillisecondArray::from(vec![
            19_737 * 86_400_000,
            19_784 * 86_400_000,
        ])),
    ];
    for (kg, seen) in weights.into_iter().zip(days) {
        let zip = Arc::new(StringArray::from(vec!["0870", "1200"]));
        let (ok, big) = (
            Arc::new(BooleanArray::from(vec![true, false])),
            Arc::new(Int64Array::from(vec![(1 << 53) + 1, 1])),
        );
        same_as_the_csv(
            "parquet",
            parquet_of(vec![
                ("kg", kg),
                ("zip", zip),
                ("ok", ok),
                ("seen", seen),
                ("big", big),
            ]),
        );
    }
    let zoned = parquet_of(vec![(
        "at",
        Arc::new(TimestampMillisecondArray::from(vec![60_000]).with_timezone("Europe/Oslo")),
    )]);
    assert_eq!(
        values_of(&load("parquet", &zoned, &Reading::default()).expect("loads")),
        json!({ "at": ["1970-01-01T01:01:00+01:00"] })
    );
    assert!(fault("parquet", &zoned[..zoned.len() - 9]).contains("cannot read the Parquet file"));
}

#[test]
fn a_workbook_gives_the_columns_of_the_csv_and_asks_which_sheet_is_meant() {
    let mut book = workbook();
    same_as_the_csv("xlsx", book.save_to_buffer().expect("saved"));
    book.add_worksheet().write(0, 0, "notes").expect("written");
    let two = book.save_to_buffer().expect("saved");
    assert!(
        fault("xlsx", &two)
            .contains(r#"set `sheet` to the one that holds the table: ["Sheet1", "Sheet2"]"#)
    );
    assert_eq!(
        load(
            "xlsx",
            &two,
            &Reading {
                sheet: Some("Sheet1".into()),
                ..Reading::default()
            }
        )
        .expect("loads")
        .rows,
        2
    );
    assert!(fault("xlsx", CSV).contains("cannot read the workbook"));
}

fn stored(file: &str, reading: &Reading) -> crate::node::table::Table {
    let path = format!("{}/tests/tables/{file}", env!("CARGO_MANIFEST_DIR"));
    let extension = file.rsplit('.').next().expect("an extension");
    load(extension, std::fs::read(path).expect("a file"), reading).expect("loads")
}

#[test]
fn the_types_and_zones_that_a_file_declares_are_kept_in_both_modes() {
    let expected = json!({
        "code": ["12", "ff00"],
        "stay": [432_000, null],
        "at": ["2024-01-15T21:00:00-05:00", "2024-07-03T05:46:40-04:00"],
        "arm": ["NA", "007"],
    });
    for private in [false, true] {
        let reading = Reading {
            private,
            ..Reading::default()
        };
        for file in ["declared.parquet", "declared.feather", "declared.arrows"] {
            assert_eq!(values_of(&stored(file, &reading)), expected, "{file}");
        }
        assert_eq!(
            values_of(&stored("int96.parquet", &reading)),
            json!({ "until": ["9999-12-31", "2024-01-15"] })
        );
        assert_eq!(
            values_of(&stored("declared.xpt", &reading)),
            json!({
                "kg": [70.1, null],
                "seen": ["2024-01-15", null],
                "at": ["2024-01-15T09:30:00", "1959-12-31T23:00:00"],
                "zip": ["0870", "1200"],
                "arm": ["NA", null],
                "zero": [0, -1.5],
            })
        );
        assert_eq!(
            values_of(&stored("declared.dta", &reading)),
            json!({
                "kg": [70.1, null],
                "seen": ["2024-01-15", null],
                "zip": ["0870", "1200"],
                "text": ["long", null],
            })
        );
    }
}

#[test]
fn a_workbook_s_negative_duration_keeps_its_sign_and_formulas_that_none_computed_stop_it() {
    let mut book = Workbook::new();
    let sheet = book.add_worksheet();
    let duration = Format::new().set_num_format("[h]:mm");
    sheet.write_row(0, 0, ["late", "kg"]).expect("written");
    sheet
        .write_with_format(1, 0, -1.5 / 24.0, &duration)
        .expect("written");
    sheet.write(1, 1, 70).expect("written");
    let table = load(
        "xlsx",
        book.save_to_buffer().expect("saved"),
        &Reading::default(),
    );
    assert_eq!(
        values_of(&table.expect("loads"))["late"],
        json!(["-01:30:00"])
    );
    let sheet = book.worksheet_from_index(0).expect("a sheet");
    sheet.write_formula(2, 1, "=B2+1").expect("written");
    let told = fault("xlsx", book.save_to_buffer().expect("saved"));
    assert!(
        told.contains("line 3: the result of every formula is 0"),
        "{told}"
    );
}
