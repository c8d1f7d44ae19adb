//! The proof system: Plonky3's STARK over the KoalaBear field, in its hiding mode.

use std::panic::{AssertUnwindSafe, catch_unwind};

use p3_blake3::Blake3;
use p3_challenger::{HashChallenger, SerializingChallenger32};
use p3_commit::ExtensionMmcs;
use p3_dft::Radix2DitParallel;
use p3_field::extension::QuinticTrinomialExtensionField;
use p3_fri::{FriParameters, HidingFriPcs};
use p3_koala_bear::KoalaBear;
use p3_merkle_tree::MerkleTreeHidingMmcs;
use p3_symmetric::{CompressionFunctionFromHasher, SerializingHasher};
use p3_uni_stark::StarkConfig;
use rand::SeedableRng;
use rand::rngs::StdRng;

pub type Val = KoalaBear;
pub type Challenge = QuinticTrinomialExtensionField<Val>;

type Mmcs = MerkleTreeHidingMmcs<
    Val,
    u8,
    SerializingHasher<Blake3>,
    CompressionFunctionFromHasher<Blake3, 2, 32>,
    StdRng,
    2,
    32,
    LEAF_SALTS,
>;
type Pcs =
    HidingFriPcs<Val, Radix2DitParallel<Val>, Mmcs, ExtensionMmcs<Val, Challenge, Mmcs>, StdRng>;
type Challenger = SerializingChallenger32<Val, HashChallenger<u8, Blake3, 32>>;
pub type Config = StarkConfig<Pcs, Challenge, Challenger>;

/// A hiding proof at a blow-up of 4 has room for this degree, and a lower one would cost as much.
pub const MAX_DEGREE: usize = 4;
const LEAF_SALTS: usize = 5;
/// One for each coordinate of a challenge.
pub const RANDOM_CODEWORDS: usize = 5;

pub fn fri_parameters<M>(mmcs: M) -> FriParameters<M> {
    FriParameters {
        log_blowup: 2,
        log_final_poly_len: 5,
        max_log_arity: 3,
        num_queries: 100,
        batch_proof_of_work_bits: 0,
        commit_proof_of_work_bits: 0,
        query_proof_of_work_bits: 16,
        mmcs,
    }
}

/// Plonky3 does not bind the constraints, so the transcript starts from `statement`, which must
/// fix them all. The masks are fresh each time.
pub fn config(statement: &[u8]) -> Config {
    let fresh = || StdRng::from_rng(&mut rand::rng());
    let mmcs = Mmcs::new(
        SerializingHasher::new(Blake3),
        CompressionFunctionFromHasher::new(Blake3),
        0,
        fresh(),
    );
    let fri = fri_parameters(ExtensionMmcs::new(mmcs.clone()));
    let pcs = Pcs::new(Default::default(), mmcs, fri, RANDOM_CODEWORDS, fresh());
    Config::new(pcs, Challenger::from_hasher(statement.into(), Blake3))
}

/// Reads a proof of a trace with so many `steps`, and has `check` verify it.
pub fn holds(
    bytes: &[u8],
    steps: usize,
    check: impl FnOnce(&p3_uni_stark::Proof<Config>) -> bool,
) -> bool {
    // The library may panic on a proof of the wrong shape.
    let outcome = catch_unwind(AssertUnwindSafe(|| {
        let Ok((proof, [])) = postcard::take_from_bytes::<p3_uni_stark::Proof<Config>>(bytes)
        else {
            return false;
        };
        // Masks double the trace.
        proof.degree_bits == steps.ilog2() as usize + 1 && check(&proof)
    }));
    outcome.unwrap_or(false)
}
