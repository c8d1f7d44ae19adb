//! The hash of a committed column: a Poseidon2 sponge, which each proof computes again in secret.
//!
//! Its first step takes the number of rows and the salt, under a fixed capacity. A free capacity
//! would let a node run the permutation backwards, and open a digest to any column.

use std::sync::LazyLock;

use p3_field::{PrimeCharacteristicRing, PrimeField32};
use p3_koala_bear::{
    GenericPoseidon2LinearLayersKoalaBear, KOALABEAR_POSEIDON2_RC_24_EXTERNAL_FINAL,
    KOALABEAR_POSEIDON2_RC_24_EXTERNAL_INITIAL, KOALABEAR_POSEIDON2_RC_24_INTERNAL,
    Poseidon2KoalaBear, default_koalabear_poseidon2_24,
};
use p3_matrix::dense::RowMajorMatrix;
use p3_poseidon2_air::{Poseidon2Air, RoundConstants, generate_trace_rows, num_cols};
use p3_symmetric::Permutation;

use super::stark::Val;
use crate::base::commitment::{Digest, MAX_LANES, Size};
use crate::base::keys::Secret;

pub const WIDTH: usize = 24;
/// The places of a state that take cells. The others are its capacity.
pub const RATE: usize = MAX_LANES;
/// The columns of a trace that hold one step of one column's hash. They start with the state that
/// goes in, and end with the one that comes out.
pub const STRIP: usize = num_cols::<WIDTH, 3, 0, 4, 23>();

pub type State = [Val; WIDTH];
pub type PermutationAir = Poseidon2Air<Val, LinearLayers, WIDTH, 3, 0, 4, 23>;
type LinearLayers = GenericPoseidon2LinearLayersKoalaBear;

const CONSTANTS: RoundConstants<Val, WIDTH, 4, 23> = RoundConstants::new(
    KOALABEAR_POSEIDON2_RC_24_EXTERNAL_INITIAL,
    KOALABEAR_POSEIDON2_RC_24_INTERNAL,
    KOALABEAR_POSEIDON2_RC_24_EXTERNAL_FINAL,
);
pub static PERMUTATION_AIR: PermutationAir = PermutationAir::new(CONSTANTS);
static PERMUTATION: LazyLock<Poseidon2KoalaBear<WIDTH>> =
    LazyLock::new(default_koalabear_poseidon2_24);

/// The state that goes into the first step of every column's hash.
pub fn first_state(rows: usize, salt: &Secret) -> State {
    let mut state = [Val::ZERO; WIDTH];
    state[0] = Val::from_usize(rows);
    for (place, element) in state.iter_mut().enumerate().take(RATE).skip(1) {
        let random = salt.derive(&[&[place as u8]]);
        let bytes = random.bytes().first_chunk().copied().unwrap_or_default();
        *element = Val::from_u64(u64::from_le_bytes(bytes));
    }
    state
}

/// Added to the capacity before each step, so that equal columns have different digests.
pub fn tag(column: usize) -> Val {
    Val::from_usize(column + 1)
}

/// A cell as it is hashed. Its lowest bit says whether it has a value.
pub fn cell(code: Option<u32>) -> u32 {
    code.map_or(0, |code| 2 * code + 1)
}

/// The state that goes into each step of a column's hash.
pub fn states(first: State, column: usize, cells: &[u32], size: Size) -> Vec<State> {
    let mut blocks = cells.chunks(size.lanes);
    let mut states = vec![first];
    for step in 1..size.steps {
        let mut state = PERMUTATION.permute(states[step - 1]);
        state[..RATE].fill(Val::ZERO);
        for (element, &cell) in state.iter_mut().zip(blocks.next().unwrap_or_default()) {
            *element = Val::from_u32(cell);
        }
        state[RATE] += tag(column);
        states.push(state);
    }
    states
}

/// The digest of a hash whose last step takes `state`.
pub fn digest(state: State) -> Digest {
    let state = PERMUTATION.permute(state);
    std::array::from_fn(|place| state[place].as_canonical_u32())
}

/// A row of [`STRIP`] columns for each state.
pub fn strip(states: Vec<State>) -> RowMajorMatrix<Val> {
    generate_trace_rows::<Val, LinearLayers, WIDTH, 3, 0, 4, 23>(states, &CONSTANTS, 0)
}
