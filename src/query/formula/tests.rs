use rand::rngs::ChaCha8Rng;
use rand::{RngExt, SeedableRng};

use super::Formula;
use crate::base::error::Result;
use crate::base::policy::Tier;
use crate::base::schema::{Field, Kind, Scalar, Schema};

/// The columns of a model in which `f` and `g` are factors, each with the levels `a` and `b`.
fn columns(text: &str) -> Result<Vec<String>> {
    let numbers = ["y", "x", "z", "blood pressure"].map(|name| (name, Kind::Number));
    let fields = numbers
        .into_iter()
        .chain([("f", Kind::Text), ("g", Kind::Text)]);
    let schema = Schema(
        fields
            .map(|(name, kind)| Field::new(name, kind, Tier::Public))
            .collect(),
    );
    let formula = Formula::read(text, &schema)?;
    let mut levels = Vec::new();
    for variable in &formula.variables {
        let found = ["a", "b"].map(|level| Scalar::Text(level.into()));
        levels.push(variable.levels(found.into())?);
    }
    let design = formula.design(&levels, 32)?;
    Ok(design.into_iter().map(|column| column.name).collect())
}

#[test]
fn a_factor_has_a_column_for_its_reference_only_where_no_other_term_stands_for_it() {
    for (formula, expected) in [
        ("y ~ x * f", "f[T.b], x, x:f[T.b]"),
        ("y ~ x:f", "x:f[a], x:f[b]"),
        ("y ~ f * g", "f[T.b], g[T.b], f[T.b]:g[T.b]"),
        ("y ~ f / g", "f[T.b], f[a]:g[T.b], f[b]:g[T.b]"),
        ("y ~ 0 + f + g", "f[a], f[b], g[T.b]"),
        ("y ~ -1 + x + f", "f[a], f[b], x"),
        ("y ~ x * z * f - z:x:f - f:z", "f[T.b], x, x:f[T.b], z, x:z"),
        ("y ~ x + x + I(x) + `blood pressure`", "x, blood pressure"),
        (
            "y ~ C(f, ref = 'b') + (x>1)",
            "C(f, ref = 'b')[T.a], x>1[T.True]",
        ),
        ("Surv(y, z) ~ f - 1 + strata(g)", "f[T.b]"),
    ] {
        assert_eq!(columns(formula).expect(formula).join(", "), expected);
    }
}

#[test]
fn no_text_makes_the_reader_panic() {
    const WORDS: &str = "x z f g y 0 1 2 1e999 . ( ( ) ) ) [ ] , + + - * / : ^ ~ | & ! == > = %in% \
         'a' ` \" é I( C( c( cut( log( ifelse( offset( strata( Surv( relevel( Treatment( Inf NA";
    let words: Vec<_> = WORDS.split(' ').collect();
    let mut random = ChaCha8Rng::seed_from_u64(0);
    let mut read = 0;
    for _ in 0..30_000 {
        let mut text = ["y ~", "y ~ x +", ""][random.random_range(0..3)].to_owned();
        for _ in 0..random.random_range(1..9) {
            text += ["", " "][random.random_range(0..2)];
            text += words[random.random_range(0..words.len())];
        }
        read += usize::from(columns(&text).is_ok());
    }
    assert!(read > 100, "only {read} were formulas");
}
