//! What is refused is told its place and what to write, and costs nothing.

use super::*;

/// A statement, the text at which its refusal points, and some of what that says.
const REFUSED: [[&str; 3]; 26] = [
    ["select * from d", "select", "never leave"],
    [
        "select age, chol from d where age > 60 limit 5",
        "select",
        "never leave",
    ],
    [
        "select patient, count(*) from visits group by patient",
        "select",
        "never leave",
    ],
    [
        "select avg(age) from (select age from d order by age limit 3) t",
        "select age",
        "never leave",
    ],
    [
        "select sex, age, count(*) from d group by sex",
        "age",
        "GROUP BY",
    ],
    ["select avg(cholesterol) from d", "cholesterol", "no column"],
    ["select avg(choll) from d", "choll", "did you mean `chol`"],
    [
        "select count(*) from d where sex = \"F\"",
        "\"F\"",
        "single quotes",
    ],
    ["select avg(cost) from d", "cost", "`visits` has one"],
    [
        "select count(*) from patients",
        "patients",
        "\"d\", \"visits\"",
    ],
    ["select avg(ward) from d", "ward", "CAST"],
    ["select count(*) from d where avg(age) > 1", "avg", "HAVING"],
    ["select count(*) from d wher age > 1", "age", "not expected"],
    [
        "select string_agg(ward, ',') from d",
        "string_agg",
        "GROUP BY the value",
    ],
    ["delete from d", "delete", "only SELECT"],
    [
        "select count(*) from d; select 1",
        "select 1",
        "one statement",
    ],
    [
        "select count(*) from d join visits on age = cost",
        "visits",
        "only by person",
    ],
    ["select count(*) from d, visits", "visits", "only by person"],
    [
        "select count(*) from visits a join visits b on a.patient = b.patient",
        "count",
        "pairs the rows",
    ],
    [
        "select count(*) from d where id = 'P00001'",
        "id",
        "names a person",
    ],
    [
        "select doctor_email, count(*) from visits group by 1",
        "doctor_email",
        "forbidden",
    ],
    [
        "select dob, count(*) from d group by 1",
        "dob",
        "only for an age",
    ],
    ["select min(dob) from d", "dob", "only for an age"],
    [
        "select month(dob), count(*) from d group by 1",
        "dob",
        "only for an age",
    ],
    [
        "select median(date '2020-01-01' - dob) from d",
        "'2020",
        "could show a birth date",
    ],
    [
        "select date_diff('day', dob, day), count(*) from d join visits on id = patient group by 1",
        "date_diff",
        "could show a birth date",
    ],
];

#[test]
fn each_refusal_has_its_place_and_its_advice_and_is_free_for_a_trusted_agent_too() {
    let world = World::new();
    let node = Clinic::of(0..200).serve(&world, "node", "trusted", "");
    let budget = world.budget(&node);
    let mut faults = Vec::new();
    for [sql, place, advice] in REFUSED {
        let told = world.run(&node, sql, &[]).json()["error"]["message"].to_string();
        let column = sql.find(place).expect("a place") + 1;
        let told = told.replace("\\\"", "\"");
        if !told.contains(&format!("line 1, column {column}:")) || !told.contains(advice) {
            faults.push(format!("{sql}\n  {told}"));
        }
    }
    assert!(faults.is_empty(), "{}", faults.join("\n"));
    assert_eq!(world.budget(&node), budget);
}

/// For a pooled query the agent compiles too, on a thread with an ordinary stack.
#[tokio::test]
async fn long_and_deep_statements_are_refused_without_a_crash() {
    let world = World::new();
    let node = Clinic::of(0..200).serve(&world, "node", "trusted", "");
    let agent = liop::Agent::open(world.path("agent")).expect("a home");
    let agent = agent.peer(node.address().parse().expect("an address"));
    let sites = agent.find("d").await.expect("found");
    let nested = |before: &str, inner: &str, after: &str, times| {
        format!("{}{inner}{}", before.repeat(times), after.repeat(times))
    };
    let doubled = (1..40).map(|at| format!(", t{at} as (select x + x as x from t{})", at - 1));
    for sql in [
        format!("select avg({}) from d", nested("", "age", "+1", 2900)),
        format!("select avg({}) from d", nested("", "age", "::int", 2900)),
        format!("select avg({}) from d", nested("abs(", "age", ")", 500)),
        format!(
            "select avg({}) from d",
            nested("case when age > 1 then ", "age", " end", 500)
        ),
        format!(
            "select count(*) from {}",
            nested("(select * from ", "d", ") t", 500)
        ),
        format!("select {}", nested("(select ", "count(*) from d", ")", 500)),
        format!("select count(*) from {}", nested("(", "d", ")", 500)),
        nested("", "select count(*) from d", " union all select 1", 1400),
        format!(
            "with t0 as (select age as x from d){} select avg(x) from t39",
            String::from_iter(doubled)
        ),
    ] {
        let refusal = sites
            .run(&liop::Query::new(liop::Logic::sql(&sql)))
            .await
            .err();
        let told = refusal.expect("refused").to_string();
        assert!(told.contains("line 1, column"), "{told}");
    }
}
