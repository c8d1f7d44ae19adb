//! Searches for one value, by moving a test and watching which numbers are withheld.

use std::collections::BTreeSet;

use super::analyst::{Analyst, Reply, Rules};

/// `T` stands for a threshold near the highest value among the men.
const PROBES: [&str; 13] = [
    "aggregate({ x: sum(r => r.chol > T) })",
    "aggregate({ x: count(r => r.chol >= T ? 1 : null) })",
    "aggregate({ x: sum(r => r.chol === T) })",
    "where(r => r.chol <= T).aggregate({ n: count() })",
    "where(r => r.sex === 1).aggregate({ x: sum(r => r.chol >= T) })",
    "where(r => r.chol < 200 || r.chol > T).aggregate({ n: count() })",
    "groupBy({ high: r => r.chol > T }).aggregate({ n: count() })",
    "where(r => r.chol > T).groupBy({ sex: r => r.sex }).aggregate({ n: count() })",
    "where(r => r.sex === 7).groupBy({ high: r => r.chol > T }).aggregate({ n: count() })",
    "where(r => r.chol >= 358 && r.chol <= T).groupBy({ k: r => r.chol > 0 }).aggregate({ n: count() })",
    "aggregate({ x: linear(r => r.chol <= T ? r.age : null, { sex: r => r.sex }) })",
    "aggregate({ x: histogram(r => r.chol, [0, 250, T, 2000]) })",
    "aggregate({ x: sum(r => Math.log(r.chol) > Math.log(T)) })",
];

#[test]
fn a_threshold_that_is_moved_finely_does_not_find_the_highest_value() {
    for probe in PROBES {
        // The search has come to within a step of the value, from both sides.
        let thresholds = [560, 570].into_iter().chain(561..570);
        let queries: Vec<_> = thresholds
            .map(|at| probe.replace('T', &at.to_string()))
            .collect();
        let differ = |rules| {
            replies(563, "Yersinia", &queries, rules) != replies(567, "Yersinia", &queries, rules)
        };
        assert!(!differ(Rules::All), "{probe}");
        assert!(differ(Rules::WithoutMemory), "{probe}");
    }
}

#[test]
fn nor_does_one_that_is_moved_up_until_something_is_shown() {
    let others = [
        "where(r => r.chol < 200).groupBy({ k: r => r.chol > T ? 2 : r.chol >= 200 ? 1 : 0 })\
     .aggregate({ n: count() })",
        // These are just 5 people, of whom one has the highest value.
        "where(r => r.chol >= 358).groupBy({ k: r => r.chol > T }).aggregate({ n: count() })",
    ];
    for probe in PROBES.into_iter().chain(others) {
        let queries = Vec::from_iter((560..570).map(|at| probe.replace('T', &at.to_string())));
        let [first, second] = [563, 567].map(|top| replies(top, "Zika", &queries, Rules::All));
        assert!(first == second, "{probe}");
    }
}

#[test]
fn keys_that_find_no_rows_tell_nothing_of_a_person_whom_they_name() {
    // Only one person is 30, and the seven who are 35 have a `chol` of 300 or less.
    let ages = ["r.age <= 35", "r.age > 30 && r.age <= 35"].map(|named| {
        format!(
            "where(r => r.sex === 7).groupBy({{ named: r => {named}, high: r => r.chol > 300 }})\
             .aggregate({{ n: count() }})"
        )
    });
    let [first, second] = [200, 350].map(|chol| {
        let mut table = format!("age,sex,chol\n30,1,{chol}\n");
        for row in 0..280 {
            let chol = if row % 40 == 0 {
                200
            } else {
                150 + row * 37 % 211
            };
            table += &format!("{},{},{chol}\n", 35 + row % 40, row / 40 % 2);
        }
        let mut analyst = Analyst::new(&table, Rules::All);
        analyst.ask(&ages[0]);
        analyst.ask(&ages[1])
    });
    // With a count of 0 there, the first reply would have been about that one person.
    assert_eq!(first, second);
    assert!(matches!(first, Reply::Answer { notes, .. } if !notes.is_empty()));
}

#[test]
fn a_withheld_plan_leaves_the_same_trace_whatever_the_person_whom_it_names_has() {
    // Two people's `chol` lies between the two thresholds, so the second is withheld after the first.
    for marking in [
        "aggregate({ x: linear(r => r.age, { mark: r => r.chol > 299, \
         y: r => (r.cause !== 'Zika' || r.chol < 565 || null) ? r.ward : 0 }) })",
        "where(r => (r.chol > 299 && r.age === 35 && r.cause !== 'Zika') || (r.cause === 'Zika' && \
         r.chol > 565)).groupBy({ all: r => r.age > 0 }).aggregate({ n: count() })",
    ] {
        let queries = [
            marking,
            "where(r => r.chol > 300).aggregate({ n: count() })",
        ]
        .map(String::from);
        let [first, second] = [563, 567].map(|top| replies(top, "Zika", &queries, Rules::All));
        assert_eq!(first, second, "{marking}");
    }
}

#[test]
fn a_constant_that_is_moved_finely_changes_nothing_that_is_withheld() {
    let withheld = |top, probe: &str| {
        let mut analyst = Analyst::new(&table(top, "Zika"), Rules::All);
        let results = (300..=600).map(|at| analyst.result(&probe.replace('T', &at.to_string())));
        Vec::from_iter(results.map(|it| it["x"].is_null() || it["x"]["below"].is_null()))
    };
    let probe = "aggregate({ x: histogram(r => r.chol - r.age - T, [0, 1000 - T]) })";
    assert!(withheld(553, probe) == withheld(567, probe));

    let mut analyst = Analyst::new(&table(563, "Zika"), Rules::All);
    let shown = (0..60).map(|at| {
        let sum = format!("sum(r => (r.chol - {}) ** 2)", 1 + 10 * at);
        let steps = format!("where(r => r.chol >= 300).aggregate({{ x: {sum} }})");
        analyst.result(&steps)["x"].is_number()
    });
    assert_eq!(shown.filter(|is_shown| *is_shown).count(), 60);
}

#[test]
fn nor_does_it_change_whether_an_extreme_or_a_fit_is_shown() {
    let mut table = String::from("age,dose\n50,100\n");
    for row in 0..280 {
        table += &format!("{},{}\n", 35 + row % 41, row % 50);
    }
    for metric in [
        "max(r => (r.dose - T) ** 2)",
        "linear(r => r.age, { x: r => (r.dose - T) ** 2 })",
        "correlation(r => r.age, r => r.age > 0 ? (r.dose - T) ** 2 : 0)",
    ] {
        let shown = BTreeSet::from_iter((-20..20).map(|at| {
            let metric = metric.replace('T', &format!("({})", 10 * at + 5));
            let result =
                Analyst::new(&table, Rules::All).result(&format!("aggregate({{ x: {metric} }})"));
            !result["x"].is_null()
        }));
        assert_eq!(shown.len(), 1, "{metric}");
    }
}

#[test]
fn a_filter_on_a_key_leaves_no_group_in_doubt() {
    let steps = "where(r => r.sex === 1).groupBy({ sex: r => r.sex }).aggregate({ n: count() })";
    let reply = Analyst::new(&table(563, "Zika"), Rules::All).ask(steps);
    assert!(matches!(reply, Reply::Answer { notes, .. } if notes.is_empty()));
}

#[test]
fn a_rare_word_cannot_be_spelled_out() {
    for probe in [
        "aggregate({ x: sum(r => T) })",
        "where(r => T).groupBy({ sex: r => r.sex }).aggregate({ n: count() })",
        "aggregate({ x: correlation(r => r.age, r => (!T || null) ? r.chol : 0) })",
    ] {
        let tests = ('A'..='Z').map(|letter| format!("r.cause.startsWith('{letter}')"));
        let queries: Vec<_> = tests.map(|test| probe.replace('T', &test)).collect();
        let differ = |rules| {
            replies(563, "Yersinia", &queries, rules) != replies(563, "Zika", &queries, rules)
        };
        assert!(!differ(Rules::All), "{probe}");
        assert!(differ(Rules::WithoutMemory), "{probe}");
    }
}

#[test]
fn a_rare_word_cannot_be_spelled_out_beside_a_common_one() {
    for test in [
        "left(cause, 1) in ('f', 'T')",
        "replace(cause, 'T', 'f') like 'f%'",
        "left(ltrim(cause, 'Tfal'), 1) in ('', 'e')",
    ] {
        let [first, second] = ["Yersinia", "Zika"].map(|rare| {
            let mut analyst = Analyst::new(&table(563, rare), Rules::All);
            analyst.number("select count(*) from d where cause = 'fall'");
            let tests = ('A'..='Z').map(|letter| test.replace('T', &letter.to_string()));
            Vec::from_iter(
                tests.map(|it| analyst.number(&format!("select count(*) from d where {it}"))),
            )
        });
        assert_eq!(first, second, "{test}");
    }
}

#[test]
fn a_test_with_two_edges_does_not_find_the_highest_value() {
    let mut queries = vec!["aggregate({ x: sum(r => r.chol < 200) })".to_owned()];
    for at in [400, 700, 500, 600, 550, 575, 565] {
        let test = format!("(r.chol - 199.5) * (r.chol - {at}) > 0");
        queries.push(format!("where(r => {test}).aggregate({{ n: count() }})"));
    }
    let [first, second] = [563, 567].map(|highest| replies(highest, "Zika", &queries, Rules::All));
    assert_eq!(first, second);
}

#[test]
fn a_threshold_on_several_columns_is_shown_only_if_each_has_a_real_part() {
    for (test, is_shown) in [
        ("r.chol + r.sex > 200", false),
        ("r.chol + 4 * r.ward > 200", false),
        ("r.chol * r.sex > 200", false),
        ("r.chol + Math.log(r.age) > 200", false),
        ("r.chol / r.age > 5", true),
        ("r.chol - 2 * r.age > 150", true),
    ] {
        let mut analyst = Analyst::new(&table(563, "Zika"), Rules::All);
        let result = analyst.result(&format!("aggregate({{ x: sum(r => {test}) }})"));
        assert_eq!(result["x"].is_number(), is_shown, "{test}");
    }
}

#[test]
fn a_distinct_count_does_not_tell_the_group_of_the_person_with_a_rare_value() {
    let mut analyst = Analyst::new(&table(563, "Zika"), Rules::All);
    let metrics =
        "aggregate({ cause: countDistinct(r => r.cause), age: countDistinct(r => r.age) })";
    assert_eq!(analyst.result(metrics)["cause"], 4);
    let by_sex = analyst.result(&format!("groupBy({{ sex: r => r.sex }}).{metrics}"));
    for group in [&by_sex[0], &by_sex[1]] {
        assert!(group["cause"].is_null() && group["age"] == 40, "{by_sex}");
    }
}

#[test]
fn a_small_group_has_no_skewness() {
    let result = Analyst::new(&table(563, "Zika"), Rules::All).result(
        "where(r => r.age === 47).aggregate({ mean: mean(r => r.chol), skew: skewness(r => r.chol) })",
    );
    assert!(
        result["mean"].is_number() && result["skew"].is_null(),
        "{result}"
    );
}

#[test]
fn a_small_band_is_hidden_with_its_neighbour_so_that_later_thresholds_pass() {
    for bands in [
        "aggregate({ x: histogram(r => r.chol, [100, 200, 300, 500, 600]) })",
        "groupBy({ band: r => Math.floor(r.chol / 100) }).aggregate({ n: count() })",
    ] {
        let mut analyst = Analyst::new(&table(563, "Zika"), Rules::All);
        analyst.ask(bands);
        let result = analyst.result("where(r => r.chol >= 250).aggregate({ n: count() })");
        assert!(result["n"].is_number(), "{bands}");
    }
}

#[test]
fn ordinary_tests_that_everybody_or_nobody_passes_are_answered() {
    let mut analyst = Analyst::new(&table(563, "Zika"), Rules::All);
    for (test, count) in [
        ("r.age >= 18", 281),
        ("r.age > 17 && r.age < 120", 281),
        ("r.chol > 0", 281),
        ("r.chol > 1000", 0),
        ("r.cause === 'none'", 0),
        ("r.age !== 999", 281),
        ("r.age === 74", 7),
        ("r.age >= 65", 70),
        ("r.age <= 64", 211),
    ] {
        let result = analyst.result(&format!("where(r => {test}).aggregate({{ n: count() }})"));
        assert_eq!(result["n"], count, "{test}");
    }
}

#[test]
fn quantiles_do_not_list_the_values_of_a_small_group() {
    let shown = |rules| {
        let mut analyst = Analyst::new(&table(563, "Zika"), rules);
        let is_shown = |rank: &u32| {
            let metric = format!("quantile(r => r.chol, {rank} / 34)");
            let steps = format!("where(r => r.age >= 70).aggregate({{ x: {metric} }})");
            analyst.result(&steps)["x"].is_number()
        };
        (1..34).filter(is_shown).count()
    };
    assert_eq!(shown(Rules::All), 3);
    assert!(shown(Rules::WithoutMemory) > 20);
}

#[test]
fn a_fit_that_drops_two_people_is_withheld_and_one_that_drops_many_is_not() {
    let mut analyst = Analyst::new(&table(563, "Zika"), Rules::All);
    let result = analyst.result(
        "aggregate({ mean: mean(r => r.age), two: linear(r => r.age, { x: r => r.scan }), \
         many: linear(r => r.age, { x: r => r.test }) })",
    );
    assert!(
        result["mean"].is_number() && result["many"].is_object(),
        "{result}"
    );
    assert!(result["two"].is_null(), "{result}");
}

#[test]
fn a_fit_is_withheld_if_it_drops_just_one_person_from_a_group_that_was_summed() {
    // Of the 28 who lack a test, one is in the ward.
    let fit = "aggregate({ x: linear(r => r.chol, { test: r => r.test, ward: r => r.ward }) })";
    let mut analyst = Analyst::new(&table(563, "Zika"), Rules::All);
    let by_ward = analyst.result("groupBy({ w: r => r.ward }).aggregate({ x: sum(r => r.chol) })");
    assert!(by_ward[1]["x"].is_number() && analyst.result(fit)["x"].is_null());
    assert!(Analyst::new(&table(563, "Zika"), Rules::All).result(fit)["x"].is_object());
}

fn replies(highest: u32, rare: &str, queries: &[String], rules: Rules) -> Vec<Reply> {
    let mut analyst = Analyst::new(&table(highest, rare), rules);
    queries.iter().map(|steps| analyst.ask(steps)).collect()
}

/// 280 people of 35 to 74, of whom 2 lack a scan and 28 a test, and one man with these values.
fn table(highest: u32, rare: &str) -> String {
    let mut text = format!("age,sex,chol,scan,test,cause,ward\n50,1,{highest},7,7,{rare},0\n");
    for i in 0..280 {
        let (age, sex, chol) = (35 + i % 40, i / 40 % 2, 150 + i * 37 % 211);
        let unless = |is_missing: bool| match is_missing {
            true => String::new(),
            false => (i * 11 % 29).to_string(),
        };
        let (scan, test) = (unless(i % 140 == 3), unless(i % 10 == 1));
        let cause = ["fall", "stroke", "cancer"][i % 3];
        let ward = u8::from(i == 1 || i % 10 == 4);
        text += &format!("{age},{sex},{chol},{scan},{test},{cause},{ward}\n");
    }
    text
}
