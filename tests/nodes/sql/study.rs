//! Cohorts on public tables, and in the conditions of other studies.

use serde_json::json;

use super::*;

const COHORT: &str = "with stress as (select PATIENT, min(START) as first_day from conditions \
    where CODE = 73595000 group by PATIENT) select count(*) as patients, avg(age) as mean_age, \
    stddev(age) as sd_age from (select (s.first_day - p.BIRTHDATE) / 365.25 as age from d p join \
    stress s on s.PATIENT = p.Id) t";
const BY_GENDER: &str = "select GENDER, count(distinct p.Id) as n from d p join conditions c on \
    c.PATIENT = p.Id where c.CODE = '73595000' group by GENDER order by GENDER";
const DAYS: &str = "select count(*) as n, avg(STOP - START) as mean, median(date_diff('day', \
    START, STOP)) as median from conditions where STOP is not null";

#[test]
#[ignore = "needs ../shared"]
fn the_cohorts_of_the_study_hold_to_six_digits_or_are_withheld_with_a_note() {
    let world = World::new();
    let study = shared_cases("study.json");
    let cohort = &study["cohort_join"];
    let days = &study["days_between"];
    let by_gender = ["F", "M"].map(|sex| json!({ "GENDER": sex, "n": cohort["by_gender"][sex] }));
    let expected = [
        (
            COHORT,
            json!([{ "patients": cohort["patients"], "mean_age": cohort["mean_age"], "sd_age": cohort["sd_age"] }]),
        ),
        (BY_GENDER, json!(by_gender)),
        (
            DAYS,
            json!([{ "n": days["n"], "mean": days["mean"], "median": days["median"] }]),
        ),
    ];
    world.write("conditions.csv", shared("data/synthea_conditions.csv"));
    let rules = "person = 'Id'\n[[dataset.table]]\nname = 'conditions'\npath = 'conditions.csv'\nperson = 'PATIENT'";
    let patients = shared("data/synthea_patients.csv");
    let trusting = world.serve("trusting", &patients, rules, &[]);
    let guarded = world.guard("guarded", &patients, rules, &[]);
    for (sql, rows) in expected {
        let result = world.run(&trusting, sql, &[]).result();
        assert!(close(&result, &rows, 1e-7), "{result} {rows}");
        let output = world.run(&guarded, sql, &[]);
        let is_stated = notes(&output).contains("withheld") || notes(&output).contains("left out");
        assert!(
            close(&output.result(), &rows, 1e-7) || is_stated,
            "{output:?}"
        );
        for row in output.result().as_array().expect("rows") {
            let is_right = |whole: &Value| {
                let mut cells = row.as_object().expect("a row").iter();
                cells.all(|(name, cell)| cell.is_null() || close(cell, &whole[name], 1e-7))
            };
            assert!(rows.as_array().expect("rows").iter().any(is_right), "{row}");
        }
    }
}

#[test]
fn a_table_1_takes_a_cohort_as_its_condition() {
    let world = World::new();
    let node = Clinic::of(0..800).serve(&world, "node", "allow", "");
    let cohort = "exists (select 1 from visits v where v.patient = d.id and v.code = 'I10')";
    let count = first(&world.run(
        &node,
        &format!("select count(*) from d where {cohort}"),
        &[],
    ));
    let arguments = [
        "table1",
        "d",
        "--json",
        "--peer",
        node.address(),
        "--columns",
        "chol",
        "--where",
        cohort,
    ];
    let table = world.liop("agent", &arguments).answer();
    assert!(
        count
            .as_u64()
            .is_some_and(|count| (200..600).contains(&count)),
        "{count}"
    );
    assert!(
        table["result"].to_string().contains(&format!(":{count},")),
        "{count} {table}"
    );
    assert_eq!(table["budget"]["columns"]["visits.code"], 23);
}

#[test]
fn a_join_pools_to_what_one_site_with_all_the_people_gives_and_its_receipt_holds() {
    let world = World::new();
    let bootstrap = world.bootstrap();
    let _sites = [("a", 0..400), ("b", 400..1000)].map(|(home, people)| {
        let config = Clinic::of(people).config(&world, home, "allow", "");
        world.start(
            home,
            &[
                "serve",
                "--config",
                &config,
                "--bootstrap",
                bootstrap.address(),
            ],
        )
    });
    let whole = Clinic::of(0..1000).serve(&world, "whole", "trusted", "");
    for sql in [
        "select code, count(distinct patient) as people, round(100.0 * count(*) / sum(count(*)) over \
         (), 3) as pct, avg(cost) from visits group by code having count(*) > 300 order by 3 desc, 1 \
         limit 2",
        "select sex, avg(date_diff('day', dob, day) / 365.25) from d join (select patient, min(day) \
         as day from visits group by 1) f on f.patient = id group by sex",
        "select count(*), avg(date_part('year', age(current_date, dob))) from d where chol > (select \
         round(avg(chol)) from d)",
    ] {
        let pooled = world
            .pool(&bootstrap, sql, &["--receipt", "r.json"])
            .result();
        let alone = world.run(&whole, sql, &[]).result();
        assert!(close(&pooled, &alone, 1e-12), "{pooled} {alone}");
        world
            .liop("nobody", &["verify", "r.json", "--json"])
            .answer();
    }
    let by_site = world.pool(
        &bootstrap,
        "select site, count(*) as n from d group by site",
        &[],
    );
    assert_eq!(
        by_site.result(),
        json!([{ "site": "a", "n": 400 }, { "site": "b", "n": 600 }])
    );
}

#[test]
fn a_private_dataset_answers_of_people_with_intervals_and_not_of_their_rows() {
    let world = World::new();
    let rules = "mode = 'private'\ncolumns = { chol = { bounds = [100, 400] } }";
    let node = Clinic::of(0..2000).serve(&world, "node", "allow", rules);
    let sql = "select count(*) as n, round(avg(chol), 1) as chol from d where id in (select patient from visits)";
    let answer = world.run(&node, sql, &["--epsilon", "1"]).answer();
    assert!(
        close(&answer["result"], &json!([{ "n": 1500, "chol": 255 }]), 0.1),
        "{answer}"
    );
    assert!(answer["intervals"][0]["chol"][0].is_number(), "{answer}");
    let refused = world.run(&node, "select count(*) from visits", &["--epsilon", "1"]);
    assert!(refused.stdout.contains("Use EXISTS"), "{refused:?}");
    let share = "select sex, count(*) / sum(count(*)) over () from d group by 1";
    let refused = world.run(&node, share, &["--epsilon", "0.5"]);
    assert!(refused.stdout.contains("a window over"), "{refused:?}");
    let sql = "select sex, case when count(*) > 500 then 'many' end as size from d group by 1 \
               having count(*) > 100 order by count(*)";
    let told = notes(&world.run(&node, sql, &["--epsilon", "0.5"]));
    for note in ["tested noisy", "ordered by noisy", "`size` is worked out"] {
        assert!(told.contains(note), "{told}");
    }
}
