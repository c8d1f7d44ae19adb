//! Guarded mode's noise. It blurs honest answers about few people, and is no privacy guarantee.

use rand::Rng;
use serde_json::Value;

use crate::base::policy::Noise;
use crate::base::schema::words;
use crate::stats::private::sampler::unit_laplace;

/// Adds Laplace noise to every number in `value`.
pub fn blur(value: &mut Value, key: &str, rows: usize, noise: &Noise, rng: &mut impl Rng) {
    match value {
        Value::Number(number) => {
            let scale = sensitivity(key, rows, noise) / noise.epsilon;
            *value = (number.as_f64().unwrap_or(f64::NAN) + scale * unit_laplace(rng)).into();
        }
        Value::Array(items) => {
            for item in items {
                blur(item, key, rows, noise, rng);
            }
        }
        Value::Object(fields) => {
            for (key, item) in fields {
                blur(item, key, rows, noise, rng);
            }
        }
        _ => {}
    }
}

fn sensitivity(key: &str, rows: usize, noise: &Noise) -> f64 {
    let words = words(key);
    if has_any(&words, &["count", "length", "size", "num"]) {
        1.0
    } else if has_any(&words, &["avg", "mean"]) {
        noise.sensitivity / rows.max(1) as f64
    } else {
        noise.sensitivity
    }
}

fn has_any(words: &[String], wanted: &[&str]) -> bool {
    words.iter().any(|word| wanted.contains(&word.as_str()))
}

#[cfg(test)]
mod tests {
    use rand::SeedableRng;
    use serde_json::json;

    use super::*;

    #[test]
    fn the_scale_follows_the_words_of_the_key() {
        let noise = Noise {
            sensitivity: 100.0,
            epsilon: 2.0,
            ..Noise::default()
        };
        let mut rng = rand::rngs::ChaCha8Rng::seed_from_u64(3);
        for (key, scale) in [
            ("rowCount", 0.5),
            ("avg_age", 2.5),
            ("account", 50.0),
            ("meaning", 50.0),
        ] {
            let mut value = json!({ key: vec![0; 4000] });
            blur(&mut value, "", 20, &noise, &mut rng);
            let sizes = value[key]
                .as_array()
                .into_iter()
                .flatten()
                .filter_map(Value::as_f64)
                .map(f64::abs);
            assert!(
                (sizes.sum::<f64>() / 4000.0 / scale - 1.0).abs() < 0.06,
                "{key}"
            );
        }
    }
}
