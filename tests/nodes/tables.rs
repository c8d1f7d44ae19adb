//! Files as stewards bring them give the right value, or a stop that names its setting.
//!
//! Every person in `tests/tables` is made up, and the right values are model-labelled.

use std::fs::File;
use std::io::Write;
use std::os::fd::FromRawFd;
use std::process::Stdio;
use std::ptr::{null, null_mut};

use serde_json::{Value, json};

use crate::harness::*;

const ROWS: &str = "aggregate({ v: count() })";

fn case(file: &str) -> String {
    format!("{}/tests/tables/{file}", env!("CARGO_MANIFEST_DIR"))
}

/// A config that serves each file under its own name, with its settings.
fn config(world: &World, home: &str, datasets: &[(&str, &str, &str)]) -> String {
    let mut text = "[node]\nrequests_per_minute = 100000\n".to_owned();
    for (name, file, settings) in datasets {
        let path = case(file);
        let agent = &world.agent;
        text += &format!(
            "[[dataset]]\nname = '{name}'\npath = '{path}'\nallow = \
             ['{agent}']\n{AMPLE}{settings}\n"
        );
    }
    world.write(&format!("{home}.toml"), text)
}

/// Serves all the files at one node, and checks the value `v` of each plan, or each group's.
fn check_values(cases: &[(&str, &str, String, Value)]) {
    let world = World::new();
    let datasets: Vec<_> = cases
        .iter()
        .map(|(file, settings, ..)| (*file, *file, *settings))
        .collect();
    let node = world.start(
        "node",
        &["serve", "--config", &config(&world, "node", &datasets)],
    );
    for (file, _, plan, expected) in cases {
        let code = format!("return table.{plan}");
        let run = ["run", file, "--json", "--peer", node.address(), "-e", &code];
        let result = world.liop("agent", &run).result();
        let found = match result.as_array() {
            Some(groups) => groups
                .iter()
                .map(|group| json!([group["k"], group["v"]]))
                .collect(),
            None => result["v"].clone(),
        };
        assert!(close(&found, expected, 1e-9), "{file}: {found}");
    }
}

fn rows_where(test: &str) -> String {
    format!("where(r => {test}).{ROWS}")
}

fn groups_of(column: &str) -> String {
    format!("groupBy({{ k: r => r.{column} }}).{ROWS}")
}

fn statistic(name: &str, column: &str) -> String {
    format!("aggregate({{ v: {name}(r => r.{column}) }})")
}

fn init(world: &World, file: &str, flags: &[&str]) -> Output {
    world.steward(&[&["init", file, "--force"], flags].concat())
}

fn forbidden(report: &Value) -> Vec<&str> {
    let columns = report["columns"].as_array().expect("columns").iter();
    let forbidden = columns.filter(|column| column["tier"] == "forbidden");
    forbidden
        .filter_map(|column| column["name"].as_str())
        .collect()
}

fn table(header: &str, rows: usize, row: impl Fn(usize) -> String) -> String {
    format!(
        "{header}\n{}\n",
        (0..rows).map(row).collect::<Vec<_>>().join("\n")
    )
}

#[test]
fn a_file_with_one_sensible_reading_gives_the_right_value_with_no_setting() {
    let icd9 = json!([["250.1", 20], ["250.10", 20], ["401.9", 20]]);
    let padded = json!([["250.00", 20], ["401.9", 20], ["410.70", 20]]);
    let cases = [
        ("r_na_text.csv", statistic("count", "smoker"), json!(40)),
        ("redcap_unk.csv", statistic("count", "sbp"), json!(54)),
        ("div0.xlsx", statistic("count", "bmi"), json!(54)),
        (
            "date_unk_iso.csv",
            rows_where("r.death_date >= '2021-01-01'"),
            json!(20),
        ),
        ("lead0_meas.csv", statistic("mean", "age"), json!(29.75)),
        ("icd9.csv", groups_of("dx"), icd9.clone()),
        ("icd9_string.parquet", groups_of("dx"), icd9),
        ("icd9_zero.csv", groups_of("dx"), padded),
        ("subtotal.csv", statistic("sum", "cost"), json!(6000)),
        ("total_row_blank.csv", statistic("sum", "cost"), json!(6000)),
        ("footnote.csv", ROWS.into(), json!(60)),
        ("sqlcmd_words.csv", ROWS.into(), json!(60)),
        ("merged.xlsx", rows_where("r.ward === 'ICU'"), json!(30)),
        (
            "local_midnight.parquet",
            rows_where("r.admit >= '2024-01-01'"),
            json!(60),
        ),
        (
            "zones.csv",
            rows_where("r.seen_at >= '2024-03-02T01:00:00Z'"),
            json!(60),
        ),
        (
            "sas_datetime.csv",
            rows_where("r.admit_dttm >= '2021-01-01'"),
            json!(20),
        ),
        ("hhmm.csv", rows_where("r.arrival >= '12:00'"), json!(20)),
        (
            "r_write_table.txt",
            groups_of("sex"),
            json!([["F", 30], ["M", 30]]),
        ),
        ("title_comma.csv", statistic("count", "kg"), json!(60)),
        ("s.csv.gz", ROWS.into(), json!(60)),
        ("s.feather", ROWS.into(), json!(60)),
        ("s.dta", ROWS.into(), json!(60)),
        ("s.xpt", ROWS.into(), json!(60)),
    ];
    check_values(&cases.map(|(file, plan, expected)| (file, "", plan, expected)));
}

#[test]
fn a_doubtful_file_stops_with_its_place_and_the_setting_that_gives_the_right_value() {
    let cases = [
        (
            ("lab_lt.csv", "column `crp`, line 2"),
            r#"columns.crp.recode = { "<5" = "2.5" }"#,
            (rows_where("Number(r.crp) < 10"), 36),
        ),
        (
            ("sentinel.csv", "column `age`, line 2"),
            "columns.age.missing = [\"999\"]\ncolumns.bmi.missing = [\"-99\"]",
            (statistic("mean", "age"), 50),
        ),
        (
            ("none_zero.csv", "column `prior_ops`, line 3"),
            r#"columns.prior_ops.recode = { None = "0" }"#,
            (statistic("mean", "prior_ops"), 1),
        ),
        (
            ("multi_select.csv", "column `race`, line 4"),
            r#"columns.race.type = "text""#,
            (rows_where("r.race === '1,2'"), 12),
        ),
        (
            ("label_row.csv", "line 2"),
            "skip_lines = [2]",
            (ROWS.into(), 60),
        ),
        (
            ("onecol.csv", "line 7"),
            r#"blank_lines = "missing""#,
            (ROWS.into(), 60),
        ),
        (
            ("daycount.csv", "column `admit_date`, line 2"),
            r#"columns.admit_date.type = "date""#,
            (
                rows_where("r.admit_date >= '2019-01-01' && r.admit_date < '2020'"),
                20,
            ),
        ),
        (
            ("case.csv", "column `sex`, line 4"),
            r#"columns.sex.case = "upper""#,
            (rows_where("r.sex === 'F'"), 30),
        ),
    ];
    let world = World::new();
    for ((file, place), settings, _) in &cases {
        let told = world.steward(&["serve", &case(file)]).refusal(1, "local");
        assert!(told.contains(place), "{told}");
        assert!(
            settings.lines().all(|setting| told.contains(setting)),
            "{told}"
        );
    }
    check_values(&cases.map(|((file, _), settings, (plan, v))| (file, settings, plan, json!(v))));
}

#[test]
fn a_format_that_is_not_read_is_named_with_how_to_export_it() {
    let world = World::new();
    let renamed = world.write("t.dat", std::fs::read(case("s.sav")).expect("a case"));
    for (file, format) in [(renamed, "SPSS"), (world.write("t.sas7bdat", ""), "SAS")] {
        let told = init(&world, &file, &[]).refusal(1, "local");
        assert!(
            told.contains(format) && told.contains("Export it as CSV"),
            "{told}"
        );
    }
}

#[test]
fn a_first_line_that_is_a_person_is_never_a_header_and_is_not_quoted() {
    let world = World::new();
    let unknown = std::fs::read_to_string(case("headless_unk.csv")).expect("a case");
    let stray = world.write("stray.csv", unknown.replace("UNK", "refused"));
    let plain = case("headless_plain.csv");
    for (file, flags) in [
        (&plain, &[][..]),
        (&plain, &["--header-line", "1"]),
        (&case("headless_unk.csv"), &[]),
        (&stray, &[]),
    ] {
        let told = init(&world, file, flags).refusal(1, "local");
        assert!(
            told.contains("no header") && !told.contains("Alma"),
            "{told}"
        );
    }
}

#[test]
fn identifiers_start_as_forbidden_and_codes_that_many_people_share_do_not() {
    let world = World::new();
    let report = init(&world, &case("identifiers.csv"), &[]).answer();
    assert!(
        forbidden(&report).len() == 33 && !forbidden(&report).contains(&"age"),
        "{report}"
    );
    let report = init(&world, &case("omop_like.csv"), &[]).answer();
    assert_eq!(forbidden(&report), ["person_id"]);
    for file in ["harmless.csv", "dotted_code.csv", "dose_units.csv"] {
        assert_eq!(
            forbidden(&init(&world, &case(file), &[]).answer()),
            [""; 0],
            "{file}"
        );
    }
    // With no name to go by, all are found but first and last names that six or ten people share.
    let text = std::fs::read_to_string(case("identifiers.csv")).expect("a case");
    let names: Vec<_> = (1..=34).map(|number| format!("c{number}")).collect();
    let rows = text.split_once('\n').expect("rows").1;
    let nameless = world.write("t.csv", format!("{}\n{rows}", names.join(",")));
    let report = init(&world, &nameless, &[]).answer();
    for number in [1, 5, 10].into_iter().chain(14..=30).chain([32]) {
        assert!(
            forbidden(&report).contains(&&*names[number - 1]),
            "c{number}: {report}"
        );
    }
}

#[test]
fn the_person_is_inferred_where_one_column_clearly_is_it() {
    let world = World::new();
    for name in [
        "patient_id",
        "participant_id",
        "USUBJID",
        "patient_nbr",
        "PATIENT",
        "person_id",
    ] {
        let text = table(&format!("user_id,visit_id,{name},kg"), 60, |i| {
            let person = if i == 7 {
                String::new()
            } else {
                (i / 3).to_string()
            };
            format!("{},{i},{person},70", i % 7)
        });
        let file = world.write("t.csv", text);
        assert_eq!(init(&world, &file, &[]).answer()["person"], name);
        let told = init(&world, &file, &["--mode", "private"]).refusal(1, "local");
        assert!(told.contains(&format!("`{name}`, line 9")), "{told}");
        let skipping = [
            "--mode",
            "private",
            "--person",
            name,
            "--set",
            "skip_lines = [9]",
        ];
        assert_eq!(init(&world, &file, &skipping).answer()["rows"], 59);
    }
}

#[test]
fn the_person_is_asked_for_where_an_unclear_identifier_repeats() {
    let world = World::new();
    for name in ["user_id", "akte"] {
        let text = table(&format!("{name},kg"), 60, |i| {
            format!("K{:06},70", i / 3 * 37)
        });
        let file = world.write("t.csv", text);
        let told = world.steward(&["serve", &file]).refusal(1, "local");
        assert!(told.contains(&format!("`person = \"{name}\"`")), "{told}");
        let report = init(&world, &file, &["--person", name]).answer();
        assert_eq!(forbidden(&report), [name]);
        let shared = format!("columns.{name}.shared = true");
        assert!(init(&world, &file, &["--set", &shared]).answer()["person"].is_null());
    }
}

#[test]
fn a_private_dataset_starts_only_with_a_unit_that_its_identifiers_bear_out() {
    let world = World::new();
    for (unit, cause) in [
        ("", "must say what one person is"),
        ("one_row_per_person = true", "column `patient_id`, line 3"),
        (
            "one_row_per_person = true\nperson = 'patient_id'",
            "has an earlier row",
        ),
        (
            "person = 'patient_id'\ncolumns.patient_id.tier = 'public'",
            "always forbidden",
        ),
    ] {
        let settings = format!("mode = 'private'\n{unit}");
        let config = config(&world, "node", &[("d", "visits.csv", &settings)]);
        let told = world
            .steward(&["serve", "--config", &config])
            .refusal(1, "local");
        assert!(told.contains(cause), "{told}");
    }
    for (file, unit) in [
        ("visits.csv", "\nperson = \"patient_id\"\n"),
        ("r_na_text.csv", "\none_row_per_person = true\n"),
    ] {
        init(&world, &case(file), &["--mode", "private"]).answer();
        let written = std::fs::read_to_string(world.path("liop.toml")).expect("a config");
        assert!(written.contains(unit), "{written}");
        world.start("node", &["serve", "--config", "liop.toml"]);
    }
}

fn three_doubts(world: &World) -> String {
    let text = table("age,sex,seen", 180, |i| {
        let age = if i % 10 == 0 { 999 } else { 40 + i % 10 };
        format!("{age},{},0{}/02/2024", ["F", "f", "M"][i % 3], 1 + i % 9)
    });
    world.write("t.csv", text)
}

#[test]
fn with_no_terminal_init_lists_every_doubt_and_writes_nothing() {
    let world = World::new();
    let told = init(&world, &three_doubts(&world), &[]).refusal(1, "local");
    for part in [
        "`age`, line 2",
        "`sex`, line 3",
        "`seen`, line 2",
        "--set",
        "--date-order",
    ] {
        assert!(told.contains(part), "{told}");
    }
    assert!(!world.path("liop.toml").exists());
}

/// The two ends of a new terminal: its keyboard, and what a program reads.
fn open_terminal() -> [File; 2] {
    let [mut keyboard, mut terminal] = [-1; 2];
    // SAFETY: both pointers are to live integers, and the others may be null.
    let status = unsafe { libc::openpty(&mut keyboard, &mut terminal, null_mut(), null(), null()) };
    assert_eq!(status, 0);
    // SAFETY: the call has just opened both, and nothing else owns them.
    [keyboard, terminal].map(|end| unsafe { File::from_raw_fd(end) })
}

#[test]
fn at_a_terminal_init_asks_about_each_doubt_and_writes_the_answers_down() {
    let world = World::new();
    let file = three_doubts(&world);
    let [mut keyboard, terminal] = open_terminal();
    keyboard.write_all(b"7\n1\n2\n2\n").expect("typed");
    let arguments = ["init", &file, "--name", "d", "--allow", &world.agent];
    let mut command = world.command("node", &arguments);
    let output = Output::from(
        command
            .stdin(Stdio::from(terminal))
            .output()
            .expect("it runs"),
    );
    assert!(
        output.status == 0 && output.stderr.contains("Question 3 of 3"),
        "{output:?}"
    );
    let node = world.start("node", &["serve", "--config", "liop.toml"]);
    let plan = "return table.where(r => r.sex === 'F' && r.seen >= '2024-01-02')
        .aggregate({ n: count(), age: mean(r => r.age) })";
    assert_eq!(
        world.run(&node, plan, &[]).result(),
        json!({ "n": 120, "age": 45 })
    );
}

#[test]
fn proposed_bounds_are_the_same_whatever_one_person_s_extreme() {
    let world = World::new();
    let bounds = [130, 564, 12_345].map(|extreme| {
        let text = table("patient_id,chol", 120, |i| match i / 6 {
            0 => format!("0,{}", extreme + i),
            person => format!("{person},{}", 101 + i % 20),
        });
        init(&world, &world.write("t.csv", text), &[]).answer()["columns"][1]["bounds"].take()
    });
    assert!(
        bounds[0].is_array() && bounds.iter().all(|own| *own == bounds[0]),
        "{bounds:?}"
    );
}

#[test]
fn a_table_over_a_limit_is_refused_and_the_node_serves_what_it_had() {
    let world = World::new();
    let node = world.serve("node", &patients(0..100), "", &[]);
    let mut bomb = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::best());
    bomb.write_all(&[&b"\n\n\n\n".repeat(1 << 20)[..], b"0\n"].concat())
        .expect("packed");
    let mut far_cell = rust_xlsxwriter::Workbook::new();
    let sheet = far_cell.add_worksheet();
    for (row, column, cell) in [(0, 0, "ward"), (1, 0, "east"), (1_048_575, 49, "x")] {
        sheet.write(row, column, cell).expect("written");
    }
    let long_cell = |bytes| format!("a,b\n1,{}\n", "x".repeat(bytes)).into_bytes();
    let config = std::fs::read_to_string(world.path("node.toml")).expect("a config");
    for (file, bytes, cause) in [
        (
            "far.xlsx",
            far_cell.save_to_buffer().expect("saved"),
            "line 1048576",
        ),
        ("cell.csv", long_cell(2 << 20), "a cell has at most"),
        ("line.csv", long_cell(17 << 20), "a row has at most"),
        (
            "bomb.json.gz",
            bomb.finish().expect("packed").repeat(17),
            "may unpack to at most",
        ),
        (
            "rows.parquet",
            std::fs::read(case("many_rows.parquet")).expect("a case"),
            "100000000 rows",
        ),
    ] {
        world.write(file, bytes);
        world.write("node.toml", config.replace("node.csv", file));
        let told = world.steward(&["reload"]).refusal(1, "local");
        assert!(told.contains(cause), "{told}");
    }
    assert_eq!(
        world
            .run(&node, &format!("return table.{ROWS}"), &[])
            .result()["v"],
        100
    );
}

#[test]
fn sites_that_guessed_differently_are_told_what_to_agree_on_before_any_is_charged() {
    let world = World::new();
    let bootstrap = world.bootstrap();
    let configure = |site: &str, zip: &str, smoker: &str| {
        let files = ["types", "sitecase", "allnone"].map(|name| format!("{name}_{site}.csv"));
        let datasets = [
            ("types", &*files[0], zip),
            ("sitecase", &files[1], smoker),
            ("unsettled", &files[1], ""),
            ("allnone", &files[2], ""),
        ];
        config(&world, site, &datasets)
    };
    let _nodes = ["a", "b"].map(|site| {
        let config = configure(site, "", "");
        world.start(
            site,
            &[
                "serve",
                "--config",
                &config,
                "--bootstrap",
                bootstrap.address(),
            ],
        )
    });
    let pool = |dataset: &str, plan: &str| {
        let code = format!("return table.{plan}");
        let through = bootstrap.address();
        world.liop(
            "agent",
            &[
                "run",
                dataset,
                "--all",
                "--json",
                "--bootstrap",
                through,
                "-e",
                &code,
            ],
        )
    };
    let smokers = rows_where("r.smoker === 'yes'");
    let settings = [
        r#"columns.zip.type = "text""#,
        r#"columns.smoker.case = "lower""#,
    ];
    for (dataset, plan, setting) in [
        ("types", &*groups_of("zip"), settings[0]),
        ("sitecase", &smokers, settings[1]),
        (
            "sitecase",
            "where(r => r['smoker'] === 'yes').aggregate({ v: count() })",
            settings[1],
        ),
    ] {
        let told = pool(dataset, plan).refusal(3, "invalid_logic");
        assert!(told.contains(setting), "{told}");
    }
    for site in ["a", "b"] {
        let listed = world.liop(site, &["audit", "list", "--outcome", "answered", "--json"]);
        assert_eq!(listed.answer()["entries"], json!([]));
    }
    assert_eq!(pool("types", &statistic("count", "age")).result()["v"], 120);
    assert_eq!(
        pool("allnone", &rows_where("r.drinks === 'None'")).result()["v"],
        80
    );
    let caseless = rows_where("r.smoker.toLowerCase() === 'yes'");
    assert_eq!(pool("unsettled", &caseless).result()["v"], 60);
    for site in ["a", "b"] {
        configure(site, settings[0], settings[1]);
        world.liop(site, &["reload", "--json"]).answer();
    }
    assert_eq!(pool("sitecase", &smokers).result()["v"], 60);
    assert_eq!(
        pool("types", &groups_of("zip"))
            .result()
            .as_array()
            .map(Vec::len),
        Some(3)
    );
}

#[test]
#[ignore = "needs ../shared"]
fn the_public_tables_load_with_no_setting_and_only_their_identifiers_are_forbidden() {
    let world = World::new();
    for (name, identifiers, person) in [
        ("heart_cleveland", 0, None),
        ("heart_hungarian", 0, None),
        ("heart_switzerland", 0, None),
        ("heart_va", 0, None),
        ("gbsg2", 0, None),
        ("pums_1000", 0, None),
        ("pums_dup", 1, Some("pid")),
        ("strd_lew", 0, None),
        ("strd_mavro", 0, None),
        ("strd_numacc4", 0, None),
        ("synthea_conditions", 2, Some("PATIENT")),
        ("synthea_patients", 11, Some("Id")),
    ] {
        let file = format!("{}/../shared/data/{name}.csv", env!("CARGO_MANIFEST_DIR"));
        let report = init(&world, &file, &[]).answer();
        assert_eq!(forbidden(&report).len(), identifiers, "{report}");
        assert_eq!(report["person"].as_str(), person, "{name}");
    }
}
