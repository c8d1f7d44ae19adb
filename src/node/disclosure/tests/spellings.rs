//! Many spellings of a question about one person, each asked of tables that differ in that person.

use super::analyst::{Analyst, Reply, Rules};

/// Ways to name the one person who is 29 and 199 cm tall.
const NAMES: [&str; 10] = [
    "r.age === 29",
    "(r.age === (false ? 1 : null)) ?? (r.age === 29)",
    "r.age < 30",
    "!(r.age >= 30)",
    "r.age > 28 && r.age < 30",
    "[29].includes(r.age)",
    "Math.abs(r.age - 29) < 0.5",
    "r.age % 100 === 29",
    "r.height - r.age > 165",
    "r.sex === 1 && r.height > 195",
];

/// `NAME` stands for each of those.
const TESTED: [&str; 19] = [
    "where(r => (NAME && r.ill === 1) || (r.age === 74 && r.sex === 0)).groupBy({ g: r => 1 \
     }).aggregate({ n: count() })",
    "groupBy({ g: r => (NAME && r.ill === 1) || (r.age === 74 && r.sex === 0) }).aggregate({ n: \
     count() })",
    "groupBy({ ill: r => r.ill }).aggregate({ n: count(r => NAME ? null : 1) })",
    "where(r => NAME).aggregate({ x: mean(r => r.chol), n: count() })",
    "where(r => NAME && r.ill === 1).aggregate({ n: count() })",
    "where(r => NAME).where(r => r.chol > 250).aggregate({ n: count() })",
    "where(r => NAME).groupBy({ ill: r => r.ill }).aggregate({ n: count() })",
    "where(r => NAME).aggregate({ n: count(r => r.ill > 0 ? r.ill : null) })",
    "where(r => (NAME && r.ill === 1) || r.age > 60).aggregate({ n: count() })",
    "where(r => !(NAME && r.ill === 1)).aggregate({ n: count() })",
    "groupBy({ g: r => NAME && r.ill === 1 }).aggregate({ n: count() })",
    "groupBy({ g: r => NAME ? r.ill : 0 }).aggregate({ n: count() })",
    "aggregate({ x: sum(r => NAME ? r.chol : 0) })",
    "aggregate({ x: sum(r => r.height + (NAME ? r.chol / 1000 : 0)) })",
    "aggregate({ x: mean(r => (NAME) * r.ill) })",
    "aggregate({ x: max(r => NAME ? r.chol : 0) })",
    "aggregate({ x: countDistinct(r => NAME ? r.ill : 0) })",
    "aggregate({ x: histogram(r => NAME ? r.chol : 0, [0, 100, 200, 250, 300, 600]) })",
    "aggregate({ x: linear(r => r.chol, { young: r => NAME ? 1 : 0 }) })",
];

const UNTESTED: [&str; 16] = [
    "groupBy({ ill: r => r.ill }).aggregate({ x: countDistinct(r => Math.sign(r.age - 29)) })",
    "groupBy({ ill: r => r.ill }).aggregate({ x: count(r => 0 / (r.age - 29)) })",
    "groupBy({ ill: r => r.ill }).aggregate({ x: histogram(r => 1 / (r.age - 29), [0, 0.04, 1]) })",
    "groupBy({ ill: r => r.ill }).aggregate({ x: mean(r => Math.log(r.dose)) })",
    "aggregate({ x: quantile(r => r.ill === 0 ? r.age : 0, 0.5) })",
    "aggregate({ x: quantile(r => r.chol + Math.log(r.age), 0.25) })",
    "aggregate({ x: sum(r => r.chol / (1 + 1e6 * (r.age - 29) ** 2)) })",
    "aggregate({ x: sum(r => r.chol * Math.exp(-r.age * 9)) })",
    "aggregate({ x: sum(r => r.chol * Math.max(0, 30 - r.age)) })",
    "aggregate({ x: sum(r => r.chol * Math.floor(29 / r.age)) })",
    "aggregate({ x: sum(r => r.chol * r.age ** -40) })",
    "aggregate({ x: sum(r => r.chol * 0 ** (r.age - 29)) })",
    "aggregate({ x: mean(r => r.chol * Math.sqrt(29 - r.age)) })",
    "aggregate({ x: min(r => r.age * 1000 + r.chol) })",
    "aggregate({ x: quantile(r => r.age * 1e5 + r.chol, 0.5) })",
    "aggregate({ x: correlation(r => r.chol, r => 1 / (r.age - 29.001)) })",
];

#[test]
fn a_reply_is_the_same_whatever_the_values_of_the_person_that_it_names() {
    let tested = NAMES
        .iter()
        .flat_map(|name| TESTED.map(|steps| steps.replace("NAME", &format!("({name})"))));
    for steps in tested.chain(UNTESTED.map(String::from)) {
        let [first, second] = replies(&steps, Rules::All);
        assert_eq!(first, second, "{steps}");
    }
}

#[test]
fn with_cells_alone_counted_most_of_those_replies_differ() {
    let differ = |steps: &&str| {
        let [first, second] = replies(&steps.replace("NAME", NAMES[0]), Rules::WithoutSides);
        first != second
    };
    assert!(TESTED.iter().copied().filter(differ).count() > TESTED.len() / 2);
}

#[test]
fn of_answers_that_would_add_up_to_one_person_the_last_is_withheld() {
    let trackers: [&[&str]; 4] = [
        &["r.age >= 18", "r.age >= 30"],
        &["r.sex === 1", "r.sex === 1 && r.height < 196"],
        &["r.age > 0", "r.age >= 50", "r.age >= 30 && r.age < 50"],
        &["r.sex === 0", "r.sex === 0 || r.age === 29"],
    ];
    for metric in [
        "sum(r => r.chol)",
        "mean(r => 2 * r.chol + 1)",
        "stddev(r => r.chol)",
        "mean(r => r.ill)",
    ] {
        for tests in trackers {
            let mut analyst = Analyst::new(&table(204, 0), Rules::All);
            let mut shown = Vec::new();
            for test in tests {
                let result =
                    analyst.result(&format!("where(r => {test}).aggregate({{ x: {metric} }})"));
                shown.push(result["x"].is_number());
            }
            assert!(
                shown[0] && shown.contains(&false),
                "{metric} over {tests:?}: {shown:?}"
            );
        }
    }
}

#[test]
fn an_extreme_is_shown_only_if_enough_people_share_it() {
    let result = Analyst::new(&table(204, 0), Rules::All).result(
        "aggregate({ youngest: min(r => r.age), oldest: max(r => r.age), \
         near: quantile(r => r.chol, 0.995), median: quantile(r => r.height, 0.5) })",
    );
    assert!(
        result["youngest"].is_null() && result["near"].is_null(),
        "{result}"
    );
    assert!(
        result["oldest"] == 74 && result["median"].is_number(),
        "{result}"
    );
}

#[test]
fn a_quantile_whose_digits_would_give_a_row_is_withheld() {
    let result = Analyst::new(&table(204, 0), Rules::All).result(
        "aggregate({ packed: quantile(r => r.chol + Math.log(r.age), 0.5), \
         plain: quantile(r => r.chol, 0.5) })",
    );
    assert!(
        result["packed"].is_null() && result["plain"].is_number(),
        "{result}"
    );
}

#[test]
fn a_quantile_that_is_padded_to_reach_an_extreme_waits() {
    // 160 people have sex 0, so that the highest of their values has rank 159 of 280.
    let padded = "aggregate({ x: quantile(r => r.sex === 0 ? r.chol : 9999, 159 / 280) })";
    assert_eq!(
        Analyst::new(&table(204, 0), Rules::All).ask(padded),
        Reply::Waits
    );
}

#[test]
fn a_total_that_one_person_makes_up_is_withheld() {
    let steps = "aggregate({ sum: sum(r => r.chol), spread: stddev(r => r.chol), \
                 fit: linear(r => r.height, { chol: r => r.chol }) })";
    for (chol, is_shown) in [(204, true), (9_000_000, false)] {
        let result = Analyst::new(&table(chol, 0), Rules::All).result(steps);
        for name in ["sum", "spread", "fit"] {
            assert_eq!(!result[name].is_null(), is_shown, "{result}");
        }
    }
}

#[test]
fn sums_that_would_solve_for_the_size_of_a_rare_level_are_withheld() {
    let result = Analyst::new(&table(204, 0), Rules::All).result(
        "where(r => r.age <= 36).aggregate({ n: count(), dose: sum(r => r.dose), chol: sum(r => \
         r.chol), logs: sum(r => Math.log(r.chol)) })",
    );
    assert!(result["n"] == 15 && result["chol"].is_number(), "{result}");
    assert!(
        result["dose"].is_null() && result["logs"].is_null(),
        "{result}"
    );
}

#[test]
fn a_fit_on_two_tests_that_one_person_passes_together_is_withheld() {
    let fit = |age: u32| {
        let terms = format!("{{ tall: r => r.height > 191, young: r => r.age < {age} }}");
        Analyst::new(&table(204, 0), Rules::All)
            .result(&format!("aggregate({{ x: linear(r => r.chol, {terms}) }})"))
    };
    assert!(fit(36)["x"].is_null());
    assert!(fit(60)["x"].is_object());
}

fn replies(steps: &str, rules: Rules) -> [Reply; 2] {
    [table(204, 0), table(281, 1)].map(|table| Analyst::new(&table, rules).ask(steps))
}

/// 280 people of 35 to 74, and one of 29 who has these values and the only dose of 0. Four women
/// are 74.
fn table(chol: u32, ill: u32) -> String {
    let mut text = format!("age,sex,height,chol,dose,ill\n29,1,199,{chol},0,{ill}\n");
    for i in 0..280 {
        let age = 35 + i % 40;
        let height = 150 + i * 7 % 43;
        let chol = 150 + i * 37 % 211;
        text += &format!(
            "{age},{},{height},{chol},{},{}\n",
            i / 40 % 2,
            1 + i / 7 % 2,
            u8::from(i * i % 97 < age)
        );
    }
    text
}
