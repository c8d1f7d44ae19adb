//! The few who lack a value are what is left when a column's levels, or the denominator of its mean,
//! are taken from a group's size.

use serde_json::Value;

use super::analyst::{Analyst, Rules};

/// Each answer has the group's size in `n`, and beside it counts that cover every value.
const COUNTS: [&str; 5] = [
    "a: sum(r => r.grade === 0), b: sum(r => r.grade === 1), c: sum(r => r.grade === 2)",
    "a: sum(r => r.grade === 0 ? 1 : 0), b: sum(r => r.grade >= 1 ? 1 : 0)",
    "a: count(r => r.grade === 2 ? 1 : null), b: count(r => r.grade < 2 ? 1 : null)",
    "a: count(r => r.grade === 2 ? r.age : null), b: count(r => r.grade < 2 ? r.age : null)",
    "a: histogram(r => r.grade, [0, 1, 2, 3])",
];

/// So many of the women lack a grade, and 12 of the men.
fn analyst(lacking: usize) -> Analyst {
    let mut table = String::from("sex,grade,age\n");
    for row in 0..400 {
        let lacks = row / 2 < [lacking, 12][row % 2];
        let grade = if lacks {
            String::new()
        } else {
            (row / 2 % 3).to_string()
        };
        table += &format!("{},{grade},{}\n", row % 2, 20 + row % 57);
    }
    Analyst::new(&table, Rules::All)
}

/// The group's size less all its counts, unless one of them is withheld.
fn left_over(result: &Value) -> Option<u64> {
    let mut left = result["n"].as_u64().expect("a size");
    for count in ["a", "b", "c"].iter().filter_map(|name| result.get(name)) {
        let bins = count["counts"].as_array();
        for part in bins.map_or(std::slice::from_ref(count), Vec::as_slice) {
            left -= part.as_u64()?;
        }
    }
    Some(left)
}

#[test]
fn a_few_missing_values_do_not_follow_from_the_counts_beside_them() {
    let sizes = ["count()", "count(r => r.age)", "sum(r => 1)"];
    for (counts, size) in COUNTS.into_iter().zip(sizes.into_iter().cycle()) {
        let plan = format!("where(r => r.sex === 0).aggregate({{ n: {size}, {counts} }})");
        for lacking in 0..=6 {
            let result = analyst(lacking).result(&plan);
            let expected = (!(1..5).contains(&lacking)).then_some(lacking as u64);
            assert_eq!(left_over(&result), expected, "{counts}: {result}");
        }
    }
}

/// Ways to count those who pass the test `T` and have a grade. Each is some plans, whose answers
/// all have an `x` if that count follows.
const WITH_A_GRADE: [&[&str]; 7] = [
    &["where(r => T).aggregate({ x: mean(r => r.grade) })"],
    &["where(r => T).aggregate({ x: mean(r => r.grade > 0) })"],
    &["where(r => T).aggregate({ x: stddev(r => r.grade * r.age) })"],
    &["where(r => T).aggregate({ x: linear(r => r.age, { grade: r => r.grade }) })"],
    &["where(r => r.grade !== null && T).aggregate({ x: count() })"],
    &["aggregate({ x: sum(r => r.grade > -1 && T) })"],
    &[
        "where(r => T && r.grade === 0).aggregate({ x: count() })",
        "where(r => T && r.grade > 0).aggregate({ x: count() })",
    ],
];

/// 400 people with a grade, and one more with none for each of these values of `chol`. Those are
/// men, and all died or none did.
fn cohort(lacking: &[u32], died: bool) -> Analyst {
    let mut table = String::from("sex,grade,age,chol,died\n");
    for row in 0..400 {
        let (grade, age, chol) = (row / 2 % 3, 20 + row % 57, 150 + row * 37 % 151);
        table += &format!("{},{grade},{age},{chol},{}\n", row % 2, row / 6 % 2);
    }
    for (at, chol) in lacking.iter().enumerate() {
        table += &format!("1,,{},{chol},{}\n", 30 + 5 * at, u8::from(died));
    }
    Analyst::new(&table, Rules::All)
}

/// Whether the agent learns how many pass `test` both with and without those who lack a grade.
fn follows(analyst: &mut Analyst, plans: &[&str], test: &str, is_reversed: bool) -> bool {
    let mut plans = [&["where(r => T).aggregate({ x: count() })"], plans].concat();
    if is_reversed {
        plans.reverse();
    }
    let mut answers = (plans.iter()).map(|plan| analyst.result(&plan.replace('T', test)));
    answers.all(|answer| !answer["x"].is_null())
}

#[test]
fn fewer_than_five_who_lack_a_value_cannot_be_followed_into_another_column() {
    for (plans, is_reversed) in WITH_A_GRADE.iter().flat_map(|it| [(it, false), (it, true)]) {
        for (lacking, died) in (0..=6).flat_map(|it| [(it, false), (it, true)]) {
            let analyst = &mut cohort(&vec![200; lacking], died);
            assert_eq!(
                follows(analyst, plans, "r.died === 0", is_reversed),
                !(1..5).contains(&lacking),
                "{lacking} lack it: {plans:?}, reversed: {is_reversed}"
            );
        }
    }
}

#[test]
fn nor_can_four_whom_a_test_picks_from_many_who_lack_it() {
    for (plans, died) in WITH_A_GRADE.iter().flat_map(|it| [(it, false), (it, true)]) {
        // The four youngest of twelve.
        let test = "r.age < 48 && r.died === 0";
        assert!(
            !follows(&mut cohort(&[200; 12], died), plans, test, false),
            "{plans:?}"
        );
    }
}

#[test]
fn thresholds_do_not_bracket_the_values_of_fewer_than_ten_who_lack_another() {
    let values = [166, 176, 205, 249, 265, 150, 155, 160, 250, 270];
    for (plans, is_reversed) in WITH_A_GRADE.iter().flat_map(|it| [(it, false), (it, true)]) {
        for lacking in [5, 9, 10] {
            let analyst = &mut cohort(&values[..lacking], true);
            assert_eq!(
                follows(analyst, plans, "r.chol < 180", is_reversed),
                lacking == 10,
                "{lacking} lack it: {plans:?}, reversed: {is_reversed}"
            );
        }
    }
}

#[test]
fn those_who_lack_one_value_or_another_are_one_set() {
    let complete = [
        "where(r => r.grade !== null && r.stage !== null && T).aggregate({ x: count() })",
        "where(r => T).aggregate({ x: correlation(r => r.grade, r => r.stage) })",
    ];
    for (plan, is_reversed) in complete.iter().flat_map(|it| [(it, false), (it, true)]) {
        for (each, test, is_shown) in [
            (2, "r.died === 0", false),
            (3, "r.died === 0", true),
            (3, "r.age < 40", false),
        ] {
            let mut table = String::from("grade,stage,age,died\n");
            table += &",1,30,1\n1,,50,1\n".repeat(each);
            for row in 0..400 {
                table += &format!(
                    "{},{},{},{}\n",
                    row % 3,
                    row % 7,
                    20 + row % 57,
                    row / 3 % 2
                );
            }
            let analyst = &mut Analyst::new(&table, Rules::All);
            let follows = follows(analyst, &[plan], test, is_reversed);
            assert_eq!(follows, is_shown, "{each} each, {test}: {plan}");
        }
    }
}

#[test]
fn a_study_that_leaves_those_few_out_from_the_start_is_shown_whole() {
    let values = [166, 176, 205, 249, 265, 190];
    for (lacking, key) in [(4, "r.sex"), (4, "r.chol < 180"), (6, "r.chol < 180")] {
        let mut analyst = cohort(&values[..lacking], true);
        let result = analyst.result(&format!(
            "where(r => r.grade !== null).groupBy({{ key: r => {key} }}).aggregate({{ n: count(), \
             grade: mean(r => r.grade), fit: linear(r => r.age, {{ grade: r => r.grade }}) }})"
        ));
        let is_whole = result[1].is_object() && !result.to_string().contains("null");
        assert!(is_whole, "{key}: {result}");
    }
}
