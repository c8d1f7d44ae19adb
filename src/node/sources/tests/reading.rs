//! Files as people save them come to the values that they mean.

use super::*;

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
