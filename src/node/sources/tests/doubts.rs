//! What a table may not mean stops its load, and the setting that is named settles it.

use super::*;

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
