//! The demo's made-up trial of a drug, with what a first table, a model and survival curves need.

use std::path::PathBuf;

use libp2p::PeerId;
use rand::rngs::ChaCha8Rng;
use rand::{RngExt, SeedableRng};

use crate::base::error::{Context, Result};
use crate::base::schema::{ColumnRule, Scalar};
use crate::node::config::DatasetSettings;

/// Each with its share of the patients, and its hazard beside the first.
const STAGES: [(&str, f64, f64); 3] = [("I", 0.4, 1.0), ("II", 0.35, 1.5), ("III", 0.25, 2.4)];
const DRUG_HAZARD_RATIO: f64 = 0.65;
/// The mean survival without the drug, at stage I and 60 years.
const MEAN_DAYS: f64 = 1700.0;

/// Writes one site's table to `path`, and gives the dataset that serves it to `agent`.
pub fn dataset(
    path: PathBuf,
    seed: u64,
    patients: usize,
    agent: PeerId,
) -> Result<DatasetSettings> {
    let mut rng = ChaCha8Rng::seed_from_u64(seed);
    let mut table = String::from("arm,age,sex,stage,weight,responded,days,died\n");
    for _ in 0..patients {
        table += &patient(&mut rng);
    }
    std::fs::write(&path, table).context("cannot write the sample table")?;
    Ok(DatasetSettings {
        name: "trial".into(),
        path,
        description: "A made-up trial of a drug against usual care".into(),
        allow: vec![agent.to_string()],
        one_row_per_person: true,
        provable: true,
        columns: [
            (
                "arm".into(),
                categories(["control", "drug"].map(|it| Scalar::Text(it.into()))),
            ),
            (
                "responded".into(),
                categories([0.0, 1.0].map(Scalar::Number)),
            ),
        ]
        .into(),
        ..DatasetSettings::default()
    })
}

fn categories(values: [Scalar; 2]) -> ColumnRule {
    ColumnRule {
        categories: Some(values.into()),
        ..ColumnRule::default()
    }
}

fn patient(rng: &mut ChaCha8Rng) -> String {
    let has_drug = rng.random_bool(0.5);
    let is_female = rng.random_bool(0.45);
    let age = bell(rng, 62.0, 10.0).round();
    let weight = bell(rng, if is_female { 70.0 } else { 82.0 }, 12.0);
    let (stage, stage_hazard) = stage(rng.random());
    let responded = rng.random_bool(if has_drug { 0.5 } else { 0.3 } / stage_hazard.sqrt());
    let drug_hazard = if has_drug { DRUG_HAZARD_RATIO } else { 1.0 };
    let hazard = drug_hazard * stage_hazard * (0.03 * (age - 60.0)).exp() / MEAN_DAYS;
    let lifetime = -(1.0 - rng.random::<f64>()).ln() / hazard;
    // Patients joined over two years, and the trial ended two years after the last did.
    let followed = rng.random_range(730.0..1460.0);
    let died = u8::from(lifetime < followed);
    let days = lifetime.min(followed).floor() + 1.0;
    let arm = if has_drug { "drug" } else { "control" };
    let sex = if is_female { "female" } else { "male" };
    let responded = u8::from(responded);
    format!("{arm},{age},{sex},{stage},{weight:.1},{responded},{days},{died}\n")
}

/// The stage on which a `draw` from 0 to 1 falls, and its hazard.
fn stage(mut draw: f64) -> (&'static str, f64) {
    let [earlier @ .., (last, _, last_hazard)] = STAGES;
    for (name, share, hazard) in earlier {
        if draw < share {
            return (name, hazard);
        }
        draw -= share;
    }
    (last, last_hazard)
}

/// Nearly normal, and never more than three deviations out.
fn bell(rng: &mut ChaCha8Rng, mean: f64, deviation: f64) -> f64 {
    let draws: [f64; 3] = rng.random();
    mean + deviation * (2.0 * draws.iter().sum::<f64>() - 3.0)
}
