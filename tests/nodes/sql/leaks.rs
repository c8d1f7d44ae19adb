//! A join tells no more of one person than their own table would.

use super::*;

/// The only person who is 72, and the only one seen on 3 March 2019.
const NAMED: &str = "1926-05-17,F,72,200,east";
const HAS_I10: &str = "exists (select 1 from visits where patient = id and code = 'I10')";

#[test]
fn no_reply_differs_with_the_visits_of_a_person_whom_the_query_names() {
    let on_the_day = "day = '2019-03-03' and code = 'I10'";
    let questions = [
        format!("select count(*) from d where exists (select 1 from visits where patient = id and {on_the_day})"),
        format!("select count(*) from d where id not in (select patient from visits where {on_the_day})"),
        format!("select id in (select patient from visits where {on_the_day}), count(*) from d group by 1"),
        format!("select sum((select count(*) from visits where patient = id and {on_the_day})) from d"),
        format!("select count((select min(day) from visits where patient = id and {on_the_day})) from d"),
        format!("select count(*) from d where age = 72 and {HAS_I10}"),
        "select count(*) from d join visits on patient = id where age = 72".into(),
        "select code, count(*) from d join visits on patient = id where age = 72 group by 1".into(),
        "select count(patient) from d left join visits on patient = id and code = 'I10' where age > 70".into(),
        "select count(*) from d where exists (select 1 from visits where patient = id and age = 72)".into(),
        "select count(*) from d where exists (select 1 from visits where patient = id and (age = 72 or cost < 0))".into(),
        "select avg((select avg(cost) from visits where patient = id)) from d where age = 72".into(),
    ];
    let world = World::new();
    let replies = |home: &str, visits: &[&str], questions: &[String]| {
        let node = Clinic::of(0..400)
            .with(NAMED, visits)
            .serve(&world, home, "allow", AMPLE);
        let answers = questions
            .iter()
            .map(|sql| world.run(&node, sql, &[]).json());
        Vec::from_iter(
            answers.map(|it| [&it["result"], &it["notes"], &it["error"]["code"]].map(Value::clone)),
        )
    };
    let ill = replies("a", &["2019-03-03,I10,50"], &questions);
    let well = replies("b", &["2019-03-03,J45,50"], &questions);
    for (at, sql) in questions.iter().enumerate() {
        assert_eq!(ill[at], well[at], "{sql}");
    }
    // Those that name the person by age do not tell whether there is any visit.
    let unseen = replies("c", &[], &questions[5..]);
    for (at, sql) in questions[5..].iter().enumerate() {
        assert_eq!(ill[at + 5], unseen[at], "{sql}");
    }
}

#[test]
fn two_spellings_that_differ_by_one_person_are_not_both_answered_even_after_a_restart() {
    // Only the last person has a code twice, or is a woman of 72.
    let clinic = Clinic::of(0..400).with(NAMED, &["2019-03-15,K21,50", "2019-04-15,K21,70"]);
    let mut clinic = Clinic {
        people: clinic.people.replace(",M,69,", ",M,72,"),
        ..clinic
    };
    clinic
        .visits
        .extend((0..40).map(|i| format!("P{i:05},2019-05-15,K21,{},dr1@example.org\n", 30 + i)));
    let has_k21 = "id in (select patient from visits where code = 'K21')";
    let all_but_one = "(age < 72 or sex = 'M')";
    let pairs = [
        [
            format!("select sum(chol) from d where {has_k21}"),
            "select sum(chol) from d join visits on patient = id where code = 'K21'".into(),
        ],
        [
            "select sum(cost) from visits where code = 'K21'".into(),
            "select sum(c) from (select max(cost) as c from visits where code = 'K21' group by patient) t".into(),
        ],
        [
            "select sum(cost) from visits where code = 'K21'".into(),
            "select sum(c) from (select avg(cost) as c from visits where code = 'K21' group by patient) t".into(),
        ],
        [
            format!("select count(*) from d where age >= 60 and {HAS_I10}"),
            format!("select count(distinct id) from d join visits on patient = id where code like 'I1%' and age >= 60 and {all_but_one}"),
        ],
    ];
    for [earlier, later] in pairs {
        let world = World::new();
        let node = clinic.serve(&world, "node", "allow", "");
        assert!(
            first(&world.run(&node, &earlier, &[])).is_number(),
            "{earlier}"
        );
        drop(node);
        let node = clinic.serve(&world, "node", "allow", "");
        assert_eq!(
            first(&world.run(&node, &later, &[])),
            Value::Null,
            "{later}"
        );
        if !later.contains(all_but_one) {
            let fresh = clinic.serve(&world, "fresh", "allow", "");
            assert!(
                first(&world.run(&fresh, &later, &[])).is_number(),
                "{later}"
            );
        }
    }
}

#[test]
fn a_count_is_withheld_after_a_reload_that_gives_one_person_one_more_visit() {
    let world = World::new();
    let node = Clinic::of(0..400).serve(&world, "node", "allow", "");
    let questions = [
        format!("select count(*) from d where {HAS_I10}"),
        "select sum(cost) from visits".into(),
    ];
    for sql in &questions {
        assert!(first(&world.run(&node, sql, &[])).is_number());
    }
    world.write(
        "node-visits.csv",
        Clinic::of(0..400).visits + "P00000,2020-01-15,I10,50,dr1@example.org\n",
    );
    world.steward(&["reload"]).answer();
    for sql in &questions {
        assert_eq!(first(&world.run(&node, sql, &[])), Value::Null, "{sql}");
    }
}

#[test]
fn what_could_find_a_birth_date_or_shape_a_derived_column_waits_or_is_withheld() {
    let world = World::new();
    let node = Clinic::of(0..400).serve(&world, "node", "allow", AMPLE);
    for sql in [
        "select count(*) from d where dob = '1950-01-01'",
        "select count(*) from d where date '2020-01-01' - dob > 20000",
        "select count(*) from d where dob + interval 5 month < '1950-01-01'",
        "select sum(chol / date_diff('day', dob, date '1950-01-01')) from d",
        "select sum(abs(date '1950-01-01' - dob)) from d",
        "select count(*) from d where 1 / (date '1950-01-01' - dob) is null",
        "select corr(date '2020-01-01' - dob, year(dob)) from d",
        "select count(*) from d where date_part('year', age(dob + interval 1 year, dob)) = 0",
        "select sum(x) from (select sum(cost % 7) as x from visits group by patient) t",
        "select sum(x) from (select sum(1 / (cost - 50.001)) as x from visits group by patient) t",
    ] {
        world.run(&node, sql, &[]).refusal(3, "approval_required");
    }
}

#[test]
fn ages_that_change_on_near_birthdays_are_not_both_answered_however_they_are_spelled() {
    let by_calendar = |day: &str| format!("date_part('year', age(date '{day}', dob))");
    let by_days = |day: &str, year: f64| format!("floor((date '{day}' - dob) / {year})");
    let mean = |age: String| format!("select avg({age}) from d");
    let world = World::new();
    let clinic = Clinic::of(0..400);
    let node = clinic.serve(&world, "node", "allow", AMPLE);
    assert!(first(&world.run(&node, &mean(by_calendar("2024-01-01")), &[])).is_number());
    drop(node);
    let node = clinic.serve(&world, "node", "allow", AMPLE);
    let by_sex = "case when sex = 'F' then date '2024-01-01' else date '2024-01-02' end";
    for sql in [
        mean(by_calendar("2024-01-02")),
        mean(by_calendar("2023-12-05")),
        // Whoever was born between the two days has an age below 0, which steps a day earlier.
        mean(by_calendar("2030-01-01")),
        mean(by_days("2024-01-01", 365.25)),
        mean("year(dob)".into()),
        mean("date_diff('month', dob, date '2024-01-01')".into()),
        mean(format!("date_part('year', age({by_sex}, dob))")),
        "select count(*) from d where dob < '1960-01-01'".into(),
        "select count(*) from d where date '2024-01-01' - dob >= 365 * 60".into(),
        format!(
            "select {} // 10, count(*) from d group by 1",
            by_calendar("2024-01-09")
        ),
    ] {
        let refused = world.run(&node, &sql, &[]).json();
        let message = refused["error"]["message"].as_str().unwrap_or_default();
        assert!(
            message.contains("less than 4 weeks apart"),
            "{sql}: {refused}"
        );
    }
    for sql in [
        mean(by_calendar("2024-01-29")),
        mean(by_days("2024-06-30", 365.25)),
        mean("(date '2024-01-02' - dob) / 365.25".into()),
        "select count(*) from d where dob <= date '2024-01-01' - interval 65 year".into(),
    ] {
        let output = world.run(&node, &sql, &[]);
        assert!(output.status == 0 && first(&output).is_number(), "{sql}");
    }
    // Four years of 365 days end a day early.
    let fresh = clinic.serve(&world, "fresh", "allow", AMPLE);
    let [a, b] = ["2024-01-01", "2028-01-01"].map(|day| by_days(day, 365.0));
    let both = world.run(&fresh, &format!("select avg({a}), avg({b}) from d"), &[]);
    assert_eq!(both.json()["error"]["code"], "limit_exceeded");
    assert!(first(&world.run(&fresh, &mean(a), &[])).is_number());
}
