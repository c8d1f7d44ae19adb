//! Memory that a run will want, made ready before it starts.

use std::hint::black_box;

use boa_engine::gc::{Gc, force_collect};

/// Below the size from which the allocator maps memory anew for each request.
const BLOCK_BYTES: usize = 32 << 10;
/// About what one loop over the rows leaves behind, as the collector counts it.
const GARBAGE_PER_ROW: usize = 256;
const MAX_BYTES: usize = 32 << 20;

/// The garbage that a run may make before it is first collected.
/// It stays well within the heap limit.
pub fn for_garbage(rows: usize, heap_bytes: u64) -> usize {
    ((rows + 512) * GARBAGE_PER_ROW)
        .min(heap_bytes as usize / 8)
        .min(MAX_BYTES)
}

/// A collection visits every row, and so makes a child copy them all. The collector has no setting
/// for when it next runs, but waits for more than it has last seen alive.
pub fn put_off_collection(bytes: usize) {
    force_collect();
    drop(Vec::from_iter(
        (0..bytes.div_ceil(BLOCK_BYTES)).map(|_| Gc::new([0u8; BLOCK_BYTES])),
    ));
    force_collect();
    // A large request makes the allocator tidy what was freed, which each child would else do.
    touch(0);
    give_back_free_memory();
}

/// Each page that a template holds adds to the cost of each fork, and to the node's memory.
fn give_back_free_memory() {
    #[cfg(target_env = "gnu")]
    // SAFETY: `malloc_trim` takes no pointer, and touches only memory that is free.
    unsafe {
        libc::malloc_trim(0);
    }
}

/// Has the kernel supply `bytes` now, for the allocator to hand out later.
pub fn touch(bytes: usize) {
    let mut blocks = black_box(Vec::from_iter(
        (0..=bytes / BLOCK_BYTES).map(|_| vec![1u8; BLOCK_BYTES]),
    ));
    // With the last block in use, the others are not at the heap's end, so they stay.
    std::mem::forget(blocks.pop());
}
