//! The few who lack a value are what is left when a column's levels are taken from a group's size.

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
