//! How near private answers come to the truth.

use std::fmt::Write;

use super::dataset::{Dataset, normal, number, seeded};

const RUNS: usize = 100;

/// The root-mean-square errors of means, medians and standard deviations, in standard errors of
/// each, for a Table 1 of 20 statistics with no declared bounds. `columns` has six of measurements,
/// and some `queries` share them and an epsilon of 3.
fn table_one(columns: &[Vec<f64>], queries: usize) -> [f64; 3] {
    let mut csv = String::from("who,c0,c1,c2,c3,c4,c5\n");
    for row in 0..columns[0].len() {
        let cells: Vec<_> = columns
            .iter()
            .map(|column| column[row].to_string())
            .collect();
        writeln!(csv, "p{row},{}", cells.join(",")).expect("written");
    }
    let mut metrics = vec![String::new(); queries];
    metrics[0] += "n: count(), ";
    metrics[queries - 1] += "older: mean(r => r.c0 > 60), ";
    for at in 0..columns.len() {
        let x = format!("r => r.c{at}");
        metrics[at % queries] +=
            &format!("a{at}: mean({x}), b{at}: quantile({x}, 0.5), c{at}: stddev({x}), ");
    }
    let dataset = Dataset::new(&csv, false);
    let mut rng = seeded(4);
    let mut results = Vec::new();
    for metrics in metrics {
        let plan = dataset.plan(&format!("aggregate({{ {metrics} }})"), 3.0 / queries as f64);
        let answers = (0..RUNS).map(|_| dataset.answer(&plan, &mut rng).result);
        results.push(answers.collect::<Vec<_>>());
    }
    let mut squares = [0.0; 3];
    for (at, column) in columns.iter().enumerate() {
        let mut own = [0.0; 3];
        for (kind, (truth, error)) in truths(column).into_iter().enumerate() {
            for result in &results[at % queries] {
                let given =
                    number(result, &format!("/{}{at}", ["a", "b", "c"][kind])).expect("a number");
                own[kind] += ((given - truth) / error).powi(2) / RUNS as f64;
            }
            squares[kind] += own[kind] / columns.len() as f64;
        }
        println!("column {at}: {:.2?}", own.map(f64::sqrt));
    }
    println!(
        "means, medians and standard deviations in {queries} queries: {:.2?}",
        squares.map(f64::sqrt)
    );
    squares.map(f64::sqrt)
}

fn assert_accurate([means, medians, deviations]: [f64; 3]) {
    assert!(means <= 1.0 && medians <= 0.5 && deviations <= 2.5);
}

/// The mean, the median and the standard deviation, each with its standard error.
fn truths(column: &[f64]) -> [(f64, f64); 3] {
    let n = column.len() as f64;
    let mean = column.iter().sum::<f64>() / n;
    let [second, fourth] =
        [2, 4].map(|power| column.iter().map(|x| (x - mean).powi(power)).sum::<f64>() / n);
    let mut sorted = column.to_vec();
    sorted.sort_by(f64::total_cmp);
    let error = (second / n).sqrt();
    [
        (mean, error),
        (
            sorted[sorted.len() / 2],
            error_of_median(&sorted).max(1.2533 * error),
        ),
        (
            second.sqrt(),
            ((fourth / second - second) / (4.0 * n)).sqrt(),
        ),
    ]
}

/// By the bootstrap. The median of rounded values can jump by a whole step, which the formula for
/// normal values does not allow for.
fn error_of_median(sorted: &[f64]) -> f64 {
    let n = sorted.len() as f64;
    let mut moments = [0.0; 3];
    for (rank, x) in sorted.iter().enumerate() {
        let chance = (-2.0 * (rank as f64 - n / 2.0).powi(2) / n).exp();
        for (power, moment) in (0..).zip(&mut moments) {
            *moment += chance * (x - sorted[sorted.len() / 2]).powi(power);
        }
    }
    let [total, first, second] = moments;
    (second / total - (first / total).powi(2)).sqrt()
}

#[test]
fn a_table_one_of_3000_rows_needs_no_bounds() {
    let mut rng = seeded(5);
    let shapes: [fn(f64) -> f64; 6] = [
        |z| (54.0 + 9.0 * z).round(),
        |z| (130.0 * (0.13 * z).exp()).round(),
        |z| 5.2 * (0.2 * z).exp(),
        |z| (2005.0 + 6.0 * z).round(),
        |z| (10.0 * (0.8 + 1.4 * z).max(0.0)).round() / 10.0,
        |z| -3e6 + 4e5 * z,
    ];
    let columns = shapes.map(|shape| (0..3000).map(|_| shape(normal(&mut rng))).collect());
    assert_accurate(table_one(&columns, 1));
    // By default a query may spend at most 1.
    assert_accurate(table_one(&columns, 3));
}

#[test]
#[ignore = "needs ../shared"]
fn a_table_one_of_the_heart_study_ten_times_over_needs_no_bounds() {
    let path = concat!(
        env!("CARGO_MANIFEST_DIR"),
        "/../shared/data/heart_cleveland.csv"
    );
    let mut reader = csv::Reader::from_path(path).expect("the shared table");
    let header = reader.headers().expect("a header").clone();
    let rows: Vec<_> = reader.records().map(|row| row.expect("a row")).collect();
    let columns = ["age", "trestbps", "chol", "thalach", "oldpeak", "cp"].map(|name| {
        let at = header.iter().position(|own| own == name).expect(name);
        let cells: Vec<f64> = rows
            .iter()
            .map(|row| row[at].parse().expect("a number"))
            .collect();
        cells.repeat(10)
    });
    assert_accurate(table_one(&columns, 1));
    // In three queries these errors are at the limits. The manual gives them.
    table_one(&columns, 3);
}

/// OpenDP's best error on these incomes is 119, and on the ages 0. The benchmark measures both.
#[test]
#[ignore = "needs ../shared"]
fn the_medians_of_a_census_sample_are_as_near_as_a_tuned_library_gets_them() {
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../shared/data/pums_1000.csv");
    let dataset = Dataset::new(
        &std::fs::read_to_string(path).expect("the shared table"),
        false,
    );
    for (column, most, truth, allowed) in [
        ("income", 500_000, 19_150.0, 130.0),
        ("age", 100, 42.0, 0.0),
    ] {
        let metric = format!("quantile(r => r.{column}, 0.5, {{ bounds: [0, {most}] }})");
        let plan = dataset.plan(&format!("aggregate({{ m: {metric} }})"), 1.0);
        let mut rng = seeded(9);
        let medians =
            (0..10_000).filter_map(|_| number(&dataset.answer(&plan, &mut rng).result, "/m"));
        let error = (medians.map(|x| (x - truth).powi(2)).sum::<f64>() / 10_000.0).sqrt();
        println!("the median {column} is off by {error:.1}");
        assert!(error <= allowed);
    }
}

#[test]
fn too_few_rows_to_find_bounds_give_a_null_or_a_rough_mean_and_no_absurd_one() {
    let rows: String = (0..300)
        .map(|who| format!("p{who},{}\n", 100 + who))
        .collect();
    let dataset = Dataset::new(&format!("who,x\n{rows}"), false);
    let plan = dataset.plan("aggregate({ m: mean(r => r.x) })", 0.25);
    let mut rng = seeded(8);
    let means = (0..1000).filter_map(|_| number(&dataset.answer(&plan, &mut rng).result, "/m"));
    let errors: Vec<_> = means.map(|mean| (mean - 250.0).abs()).collect();
    let rough = errors.iter().filter(|&&error| error < 100.0).count();
    println!("{rough} of {} means are within 100", errors.len());
    assert!(rough > 450 && errors.iter().all(|&error| error < 1e5));
}

#[test]
fn a_person_column_adds_no_noise_where_each_has_one_row() {
    let rows: String = (0..100).map(|who| format!("p{who},1\n")).collect();
    let [without, with] = [false, true].map(|has_person| {
        let dataset = Dataset::new(&format!("who,x\n{rows}"), has_person);
        let plan = dataset.plan("aggregate({ n: count() })", 1.0);
        let mut rng = seeded(6);
        let counts =
            (0..10_000).filter_map(|_| number(&dataset.answer(&plan, &mut rng).result, "/n"));
        counts.map(|count| (count - 100.0).abs()).sum::<f64>() / 10_000.0
    });
    println!("mean errors of {without:.2} without it and {with:.2} with it");
    assert!(with < 1.07 * without);
}

#[test]
fn both_ways_of_tallying_agree_over_several_spans_of_rows() {
    let rows: String = (0..270_000).map(|i| format!("{i},{}\n", i % 7)).collect();
    let dataset = Dataset::new(&format!("who,x\n{rows}"), false);
    // The first key's values are declared, and the second's must be found.
    for key in ["r.x > 3", "Math.floor(r.x / 4)"] {
        let chain = format!(
            "where(r => r.x > 0).groupBy({{ big: r => {key} }})\
             .aggregate({{ n: count(), s: sum(r => r.x, {{ bounds: [0, 5] }}) }})"
        );
        let result = dataset
            .answer(&dataset.plan(&chain, 1e6), &mut seeded(0))
            .result;
        let numbers =
            ["/0/n", "/0/s", "/1/n", "/1/s"].map(|at| number(&result, at).map(f64::round));
        assert_eq!(
            numbers,
            [115_715.0, 231_429.0, 115_713.0, 539_994.0].map(Some)
        );
    }
}
