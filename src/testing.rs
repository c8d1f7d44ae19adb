//! What the unit tests share.

use proptest::test_runner::{Config, RngSeed};

/// Property tests that try the same cases on every run.
pub fn seeded(cases: u32) -> Config {
    Config {
        cases,
        rng_seed: RngSeed::Fixed(7),
        failure_persistence: None,
        ..Config::default()
    }
}

/// A file of cases from `../shared`. A checkout may lack that folder, so a test that calls this is
/// marked `#[ignore = "needs ../shared"]`.
pub fn shared_cases(name: &str) -> serde_json::Value {
    let path = std::path::Path::new(env!("CARGO_MANIFEST_DIR"))
        .join("../shared/cases")
        .join(name);
    let bytes = std::fs::read(&path).unwrap_or_else(|cause| panic!("{}: {cause}", path.display()));
    serde_json::from_slice(&bytes).expect("JSON")
}

pub fn wire_fixture() -> serde_json::Value {
    serde_json::from_str(include_str!("../tests/fixtures/v1/wire.json")).expect("JSON")
}

/// The `liop` program, for sandboxes to start from. `cargo test` builds it; `cargo test --lib`
/// alone does not.
pub fn worker() -> std::path::PathBuf {
    let tests = std::env::current_exe().expect("this program");
    let program = tests
        .ancestors()
        .nth(2)
        .expect("the build folder")
        .join("liop");
    assert!(program.exists(), "run `cargo build` first");
    program
}
