//! Somebody whose value stands out must not show in which group's cell is null.

use super::analyst::{Analyst, Rules};
use crate::node::table::Table;

#[test]
fn a_null_does_not_follow_a_lone_value_into_another_column() {
    for metric in [
        "max(grade)",
        "min(-grade)",
        "sum(stays)",
        "avg(cost)",
        "avg(fee)",
    ] {
        for form in [
            "select M from d where T",
            "select M filter (where T) from d",
        ] {
            let [first, second] = [0, 1].map(|smokes| {
                let mut table = format!("grade,stays,cost,fee,smokes\n3,2,900000,9000,{smokes}\n");
                for row in 0..300 {
                    let stays = u8::from(row % 7 == 0);
                    table += &format!("{0},{stays},{1},{1},{2}\n", row % 3, 100 + row, row / 3 % 2);
                }
                let mut analyst = Analyst::new(&table, Rules::All);
                let sql = form.replace('M', metric);
                ["smokes = 0", "smokes = 1"].map(|test| analyst.number(&sql.replace('T', test)))
            });
            assert_eq!(first, second, "{metric}: {form}");
        }
    }
}

#[test]
fn an_extreme_that_many_pass_in_other_groups_is_shown() {
    let rows = (0..300).map(|row| format!("{},{}\n", row / 2 % 3 + row % 2, row % 2));
    let mut analyst = Analyst::new(
        &format!("grade,smokes\n{}", String::from_iter(rows)),
        Rules::All,
    );
    let highest = analyst.number("select max(grade) from d where smokes = 0");
    assert_eq!(highest, Some(2.0));
}

#[test]
fn no_test_of_a_person_s_rows_can_be_moved_until_it_finds_the_highest() {
    let mut telling = Vec::new();
    for (test, thresholds) in [
        (
            "(select max(sbp) from visits v where v.id = d.id and sbp >= 185) + 0 > T",
            197..206,
        ),
        (
            "not exists (select 1 from visits v where v.id = d.id and sbp < T)",
            147..152,
        ),
        (
            "exists (select 1 from visits v where v.id = d.id and \
             date_diff('day', d.joined + interval T month, day) > 0)",
            98..107,
        ),
    ] {
        let [first, second] = [0, 2].map(|more| {
            let mut analyst = Analyst::of(clinic(more), Rules::All);
            let tests = thresholds
                .clone()
                .rev()
                .map(|at| test.replace('T', &at.to_string()));
            Vec::from_iter(
                tests.map(|it| analyst.number(&format!("select count(*) from d where {it}"))),
            )
        });
        telling.extend((first != second).then_some(test));
    }
    assert!(telling.is_empty(), "{telling:#?}");
}

/// 300 people with two visits each. The first has the highest reading, the highest of anybody's
/// lower readings, and the longest follow-up, and each of those is `more` above its least.
fn clinic(more: u32) -> Table {
    let mut people = String::from("id,joined\n");
    let mut visits = String::from("id,day,sbp\n");
    for id in 0..300 {
        people += &format!("P{id:05},2010-01-15\n");
        let own = match id {
            0 => [(0, 146 + more), (100 + more, 200 + more)],
            _ => [(id % 40, 80 + id % 60), (40 + id % 50, 100 + id * 7 % 90)],
        };
        for (month, sbp) in own {
            visits += &format!(
                "P{id:05},{}-{:02}-20,{sbp}\n",
                2010 + month / 12,
                1 + month % 12
            );
        }
    }
    Table::with_visits(&people, &visits).expect("loads")
}
