//! How often intervals hold the truth: the statistic of every row, with no value clamped.
//!
//! `LIOP_COVERAGE_RUNS` sets the answers drawn for each metric.

use rand::RngExt;

use super::dataset::{Dataset, normal, number, seeded};
use crate::node::private::Scope;
use crate::stats::{CAPPED, Share, finish};

const LEAST_COVERAGE: f64 = 0.93;
const WIDE: &str = ", { bounds: [-1000, 3000] }";

/// Each with `B` where its bounds go, and the place of the number in its result.
const SIMPLE: [(&str, &str); 6] = [
    ("count()", ""),
    ("histogram(r => r.x, [0, 40, 70])", "/counts/1"),
    ("sum(r => r.x B)", ""),
    ("mean(r => r.x B)", ""),
    ("stddev(r => r.x B)", ""),
    ("quantile(r => r.x, 0.75 B)", ""),
];
const FITS: [(&str, &str); 3] = [
    ("correlation(r => r.x, r => r.y B)", ""),
    ("linear(r => r.y, { x: r => r.x } B)", "/coefficients/x"),
    (
        "logistic(r => r.y > 50, { x: r => r.x } B)",
        "/coefficients/x",
    ),
];

/// Some people, the rows of each, and the x that a standard normal draw gives.
type Crowd = (usize, usize, fn(f64) -> f64);

const PLAIN: fn(f64) -> f64 = |z| 50.0 + 12.0 * z;
const SKEWED: fn(f64) -> f64 = |z| 20.0 * z.exp();

struct Case {
    /// The crowds at each site.
    sites: Vec<Vec<Crowd>>,
    bounds: &'static str,
    epsilon: f64,
}

/// For each metric: the share of intervals that hold the truth, and of those with both their ends.
/// Where rows are capped, the latter is of the intervals for the rows that were kept.
fn coverage(case: &Case, metrics: &[(&str, &str)]) -> Vec<[f64; 2]> {
    let runs: usize =
        std::env::var("LIOP_COVERAGE_RUNS").map_or(100, |runs| runs.parse().expect("a number"));
    let mut rng = seeded(2);
    let mut joined = String::from("who,x,y\n");
    let mut sites = Vec::new();
    for crowds in &case.sites {
        let mut csv = String::from("who,x,y\n");
        for (crowd, &(people, rows, value)) in crowds.iter().enumerate() {
            for row in 0..people * rows {
                let x = value(normal(&mut rng));
                let cells = format!("{x:.1},{:.1}\n", x / 2.0 + rng.random_range(0.0..50.0));
                csv += &format!("p{crowd}-{},{cells}", row / rows);
                joined += &format!("p{},{cells}", joined.len());
            }
        }
        let mut site = Dataset::new(&csv, crowds.iter().any(|crowd| crowd.1 > 1));
        if case.sites.len() > 1 {
            site.scope = Scope::Pooled;
        }
        sites.push(site);
    }
    let joined = Dataset::new(&joined, false);
    let mut shares = Vec::new();
    for (metric, place) in metrics {
        let chain = format!("aggregate({{ v: {metric} }})");
        let exact = joined.answer(&joined.plan(&chain.replace(" B", WIDE), 1e6), &mut rng);
        let truth = number(&exact.result, &format!("/v{place}")).expect("a number");
        let plan = sites[0].plan(&chain.replace(" B", case.bounds), case.epsilon);
        let mut counts = [0.0; 2];
        let mut widths = Vec::new();
        for _ in 0..runs {
            let answers = sites
                .iter()
                .flat_map(|site| Share::only(site.run(&plan, &mut rng)));
            let intervals = finish(&answers.collect::<Vec<_>>())
                .expect("merged")
                .intervals;
            let intervals = intervals.expect("intervals");
            let [low, high] = [0, 1].map(|end| number(&intervals, &format!("/v{place}/{end}")));
            let holds = low.is_none_or(|low| low <= truth) && high.is_none_or(|high| truth <= high);
            counts[0] += f64::from(holds);
            let narrowest = intervals.get(CAPPED).unwrap_or(&intervals);
            let ends = [0, 1].map(|end| number(narrowest, &format!("/v{place}/{end}")));
            counts[1] += f64::from(ends.iter().all(Option::is_some));
            widths.push(
                high.zip(low)
                    .map_or(f64::INFINITY, |(high, low)| high - low),
            );
        }
        widths.sort_by(f64::total_cmp);
        println!(
            "{counts:?} of {runs} hold {truth:.3} and have both ends, at a median width of {:.3}: \
             {metric}",
            widths[runs / 2]
        );
        shares.push(counts.map(|count| count / runs as f64));
    }
    shares
}

/// `closed` is how many of the metrics, from the first, must also have both ends nearly always.
fn assert_covers(case: &Case, metrics: &[(&str, &str)], closed: usize) {
    for (at, [holds, is_closed]) in coverage(case, metrics).into_iter().enumerate() {
        assert!(holds >= LEAST_COVERAGE, "{holds}: {}", metrics[at].0);
        assert!(
            is_closed >= 0.9 || at >= closed,
            "{is_closed} have both ends: {}",
            metrics[at].0
        );
    }
}

fn all() -> Vec<(&'static str, &'static str)> {
    [&SIMPLE[..], &FITS].concat()
}

#[test]
fn intervals_hold_the_truth_within_stated_bounds() {
    let sites = vec![vec![(1000, 1, PLAIN)]];
    assert_covers(
        &Case {
            sites,
            bounds: ", { bounds: [0, 100] }",
            epsilon: 4.0,
        },
        &all(),
        9,
    );
}

#[test]
fn intervals_hold_the_truth_where_stated_bounds_clamp_many_values() {
    let sites = vec![vec![(1000, 1, SKEWED)]];
    assert_covers(
        &Case {
            sites,
            bounds: ", { bounds: [0, 30] }",
            epsilon: 1.0,
        },
        &all()[2..],
        3,
    );
}

#[test]
fn intervals_hold_the_truth_of_skewed_values_with_no_bounds() {
    let sites = vec![vec![(1000, 1, SKEWED)]];
    assert_covers(
        &Case {
            sites,
            bounds: "",
            epsilon: 1.0,
        },
        &all()[2..],
        3,
    );
}

#[test]
fn intervals_hold_the_truth_where_a_tenth_of_the_people_have_many_rows() {
    let sites = vec![vec![(450, 2, PLAIN), (50, 20, |z| 80.0 + 5.0 * z)]];
    assert_covers(
        &Case {
            sites,
            bounds: ", { bounds: [0, 100] }",
            epsilon: 1.0,
        },
        &all(),
        5,
    );
}

#[test]
fn intervals_hold_the_truth_where_too_few_have_many_rows_to_raise_the_cap() {
    for bounds in [", { bounds: [0, 100] }", ""] {
        let sites = vec![vec![(500, 1, PLAIN), (25, 30, |z| 95.0 + z)]];
        assert_covers(
            &Case {
                sites,
                bounds,
                epsilon: 1.0,
            },
            &SIMPLE[..5],
            2,
        );
    }
}

#[test]
fn intervals_hold_the_truth_where_ever_fewer_people_have_ever_more_rows() {
    let crowds = (0..24).map(|step| {
        let people = (300.0 * 0.8f64.powi(step)) as usize;
        let value = if step < 10 { PLAIN } else { |z| 70.0 + 9.0 * z };
        (people, 1 + step as usize, value)
    });
    let case = Case {
        sites: vec![crowds.collect()],
        bounds: ", { bounds: [0, 100] }",
        epsilon: 0.5,
    };
    assert_covers(&case, &SIMPLE, 5);
}

/// No private method can see these people, so the intervals must allow for them unseen.
#[test]
fn intervals_hold_the_truth_where_the_noise_hides_a_few_people_with_very_many_rows() {
    for (people, rows) in [(1, 150), (3, 300)] {
        for bounds in [", { bounds: [0, 100] }", ""] {
            let case = Case {
                sites: vec![vec![(1000, 1, PLAIN), (people, rows, |z| 90.0 + z)]],
                bounds,
                epsilon: 1.0,
            };
            assert_covers(&case, &SIMPLE, 5);
        }
    }
    let case = Case {
        sites: vec![vec![(1000, 1, PLAIN), (1, 5000, PLAIN)]],
        bounds: "",
        epsilon: 1.0,
    };
    assert_covers(&case, &SIMPLE[..3], 3);
}

#[test]
fn intervals_for_the_rows_within_the_cap_hold_their_statistic_and_are_narrow() {
    let light: String = (0..1000)
        .map(|who| format!("p{who},{}\n", who % 101))
        .collect();
    let dataset = Dataset::new(&format!("who,x\n{light}{}", "z,100\n".repeat(150)), true);
    let mut rng = seeded(3);
    for (metric, truth, widest) in [
        ("count()", 1000.0, 6.0),
        ("sum(r => r.x B)", 49_545.0, 1500.0),
        ("mean(r => r.x B)", 49.545, 2.0),
        ("stddev(r => r.x B)", 28.94, 4.0),
        ("quantile(r => r.x, 0.5 B)", 49.0, 35.0),
    ] {
        let metric = metric.replace(" B", ", { bounds: [0, 100] }");
        let plan = dataset.plan(&format!("aggregate({{ v: {metric} }})"), 1.0);
        let mut holding = 0;
        let mut widths = Vec::new();
        for _ in 0..300 {
            let intervals = dataset
                .answer(&plan, &mut rng)
                .intervals
                .expect("intervals");
            let [low, high] = [0, 1].map(|end| number(&intervals, &format!("/_capped/v/{end}")));
            let ends = low.zip(high);
            holding += u32::from(ends.is_some_and(|(low, high)| (low..=high).contains(&truth)));
            widths.push(ends.map_or(f64::INFINITY, |(low, high)| high - low));
        }
        widths.sort_by(f64::total_cmp);
        println!(
            "{holding} of 300 hold, and the median width is {:.2}: {metric}",
            widths[150]
        );
        assert!(f64::from(holding) >= LEAST_COVERAGE * 300.0 && widths[150] <= widest);
    }
}

#[test]
fn a_quantile_outside_its_bounds_or_near_an_end_has_an_open_interval_and_no_false_one() {
    let metrics = [
        ("quantile(r => r.x, 0.1 B)", ""),
        ("quantile(r => r.x, 0.9 B)", ""),
        ("quantile(r => r.x, 0.999 B)", ""),
    ];
    let case = Case {
        sites: vec![vec![(2000, 1, SKEWED)]],
        bounds: ", { bounds: [0, 30] }",
        epsilon: 2.0,
    };
    assert_covers(&case, &metrics, 1);
}

#[test]
fn sites_that_find_different_bounds_pool_rightly() {
    let sites = vec![vec![(700, 1, PLAIN)], vec![(400, 1, |z| 90.0 + 4.0 * z)]];
    assert_covers(
        &Case {
            sites,
            bounds: "",
            epsilon: 10.0,
        },
        &all()[2..],
        6,
    );
}

#[test]
fn a_slope_that_noise_swamps_gets_no_interval_rather_than_a_false_one() {
    let rows: String = (0..100)
        .map(|i| format!("p{i},{}\n", 20 + i % 50))
        .collect();
    let dataset = Dataset::new(&format!("who,x\n{rows}"), false);
    let bounds = "{ bounds: { outcome: [0, 200], x: [0, 1000] } }";
    let chain = format!("aggregate({{ v: linear(r => 2 * r.x, {{ x: r => r.x }}, {bounds}) }})");
    let plan = dataset.plan(&chain, 1.0);
    let mut rng = seeded(3);
    let mut misses = 0;
    for _ in 0..100 {
        let finished = dataset.answer(&plan, &mut rng);
        let intervals = finished.intervals.expect("intervals");
        match [0, 1].map(|end| number(&intervals, &format!("/v/coefficients/x/{end}"))) {
            [Some(low), Some(high)] => misses += usize::from(!(low..=high).contains(&2.0)),
            _ => assert!(!finished.notes.is_empty()),
        }
    }
    assert!(misses <= 7, "{misses}");
}

#[test]
fn intervals_hold_the_share_of_a_rare_flag_and_the_size_of_groups_that_only_just_show() {
    let rows = (0..5000).map(|row| format!("p{row},{},a{}\n", u8::from(row < 30), row % 125));
    let dataset = Dataset::new(&format!("who,x,area\n{}", rows.collect::<String>()), false);
    let mut rng = seeded(3);
    for (chain, truth) in [
        ("aggregate({ m: mean(r => r.x) })", 0.006),
        (
            "groupBy({ a: r => r.area }).aggregate({ m: count() })",
            40.0,
        ),
    ] {
        let plan = dataset.plan(chain, 0.5);
        let mut held = Vec::new();
        for _ in 0..60 {
            let intervals = dataset
                .answer(&plan, &mut rng)
                .intervals
                .expect("intervals");
            let rows = intervals.as_array().cloned().unwrap_or(vec![intervals]);
            held.extend(rows.iter().map(|row| {
                number(row, "/m/0").is_none_or(|low| low <= truth)
                    && number(row, "/m/1").is_none_or(|high| truth <= high)
            }));
        }
        let share = held.iter().filter(|it| **it).count() as f64 / held.len() as f64;
        assert!(
            held.len() >= 60 && share >= LEAST_COVERAGE,
            "{chain}: {share}"
        );
    }
}
