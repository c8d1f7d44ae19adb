//! Pooled curves beside the exact curve of the joined rows.

use rand::rngs::ChaCha8Rng;
use rand::{RngExt, SeedableRng};
use serde_json::Value;

use super::{Curve, Edges, result};

const ASKED: [f64; 3] = [100.0, 200.0, 300.0];

/// Each is a time, and whether it ends in an event.
type Rows = Vec<(f64, bool)>;

fn people(count: u32, first: f64, last: f64, is_an_event: bool) -> Rows {
    let time = |at| first + (last - first) * f64::from(at) / f64::from(count);
    (0..count).map(|at| (time(at), is_an_event)).collect()
}

/// Kaplan and Meier's product, person by person.
fn exact(sites: &[Rows], time: f64) -> f64 {
    let mut rows = sites.concat();
    rows.sort_by(|a, b| a.0.total_cmp(&b.0).then(b.1.cmp(&a.1)));
    let mut survival = 1.0;
    for (gone, (own, is_an_event)) in rows.iter().enumerate() {
        if *is_an_event && *own <= time {
            survival *= 1.0 - 1.0 / (rows.len() - gone) as f64;
        }
    }
    survival
}

/// The points, of sites that each tell what `cut` leaves of their curve.
fn points(sites: &[Rows], mut cut: impl FnMut(Curve, &Edges) -> Curve) -> Vec<Value> {
    let edges = Edges::new(&ASKED);
    let mut curves = Vec::new();
    for rows in sites {
        curves.push(cut(Curve::new(&mut rows.clone(), &edges), &edges));
    }
    let points = result(&curves, &ASKED)["points"].take();
    points.as_array().expect("points").clone()
}

fn at_asked_times(curve: Curve, edges: &Edges) -> Curve {
    curve.with_edges(|edge| edges.asked.contains(&edge))
}

/// A point lies in its range, and one that has no range is within a hundredth.
fn assert_holds(point: &Value, sites: &[Rows]) {
    let truth = exact(sites, point["time"].as_f64().expect("a time"));
    let [low, high] = match (&point["between"], point["survival"].as_f64()) {
        (Value::Null, Some(given)) => [given - 0.01, given + 0.01],
        (range, _) => [0, 1].map(|end| range[end].as_f64().expect("a range")),
    };
    assert!(
        (low - 1e-9..high + 1e-9).contains(&truth),
        "{truth} {point}"
    );
}

/// Clumps of events and of censoring, so that sites differ as widely as they can.
fn clumped_site(rng: &mut ChaCha8Rng) -> Rows {
    let mut rows = Vec::new();
    for _ in 0..rng.random_range(1..8) {
        let first = f64::from(rng.random_range(0..40) * 10);
        let width = [0.0, 1.0, 30.0, 300.0][rng.random_range(0..4)];
        let count = [3, 20, 300][rng.random_range(0..3)];
        rows.extend(people(count, first, first + width, rng.random()));
    }
    rows
}

#[test]
fn a_site_that_lost_most_people_before_another_had_its_events_gives_no_point() {
    let late = [
        people(50, 10.0, 60.0, true),
        people(50, 300.0, 400.0, false),
    ];
    let early = [
        people(5, 1.0, 1.0, true),
        people(300, 2.0, 2.0, false),
        people(20, 300.0, 400.0, false),
    ];
    let sites = [late.concat(), early.concat()];
    let point = &points(&sites, at_asked_times)[0];
    assert!(point["survival"].is_null(), "{point}");
    assert_holds(point, &sites);
}

#[test]
fn every_point_holds_however_the_sites_differ_and_wherever_they_cut() {
    let mut rng = ChaCha8Rng::seed_from_u64(19);
    let mut shown = [0; 3];
    for turn in 0..900 {
        let count = rng.random_range(1..5);
        let sites: Vec<_> = (0..count).map(|_| clumped_site(&mut rng)).collect();
        let cut = |curve: Curve, edges: &Edges| match turn % 3 {
            0 => curve.coarsened(edges, 5),
            1 => at_asked_times(curve, edges),
            _ => {
                let dropped = edges.asked[rng.random_range(0..ASKED.len())];
                at_asked_times(curve, edges).with_edges(|edge| edge != dropped)
            }
        };
        for point in points(&sites, cut) {
            assert_holds(&point, &sites);
            shown[turn % 3] += usize::from(point["survival"].is_number());
        }
    }
    // Of 900 points for each way of cutting.
    assert!(shown[0] > 600 && shown[1] > 600, "{shown:?}");
}

#[test]
fn sites_that_censor_nobody_early_pool_exactly() {
    let sites = [1.0, 150.0].map(|first| {
        let followed = people(40, 400.0, 500.0, false);
        [people(60, first, 299.0, true), followed].concat()
    });
    for (point, time) in points(&sites, at_asked_times).iter().zip(ASKED) {
        let given = point["survival"].as_f64().expect("shown");
        assert!((given - exact(&sites, time)).abs() < 1e-12, "{point}");
    }
}

#[test]
fn a_curve_that_is_just_a_half_at_an_edge_has_its_median_by_then() {
    let mut rows = [
        people(9, 10.0, 90.0, true),
        people(41, 110.0, 190.0, true),
        people(50, 310.0, 390.0, true),
    ]
    .concat();
    let edges = Edges::new(&ASKED);
    let site = Curve {
        median: None,
        ..at_asked_times(Curve::new(&mut rows, &edges), &edges)
    };
    let pooled = result(&[site.clone(), site], &ASKED);
    assert_eq!(pooled["median_between"], serde_json::json!([100, 200]));
}
