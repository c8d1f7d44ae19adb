//! What no query can do without, each timed by itself.

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};

use ed25519_dalek::Signer;
use ml_dsa::{ExpandedSigningKey, MlDsa65};
use nix::unistd::{ForkResult, fork};

use crate::harness::World;
use crate::rig::median_ms;

const RUNS: usize = 300;

pub fn parts(world: &World) -> [(&'static str, f64); 5] {
    let classical = ed25519_dalek::SigningKey::from_bytes(&[1; 32]);
    let lattice = ExpandedSigningKey::<MlDsa65>::from_seed(&[2; 32].into());
    let sign = |message: &[u8]| {
        (
            classical.sign(message),
            lattice.sign_deterministic(message, &[]).expect("signed"),
        )
    };
    let signed = sign(b"journal");
    let public = lattice.verifying_key();
    let verify = || {
        let holds = public.verify_with_context(b"journal", &[], &signed.1);
        assert!(holds && classical.verify_strict(b"journal", &signed.0).is_ok());
    };
    let mut file = std::fs::File::create(world.path("sync")).expect("a file");
    [
        (
            "signing",
            median_ms(RUNS, || sign(&rand::random::<[u8; 32]>())),
        ),
        ("verifying", median_ms(RUNS, verify)),
        (
            "a sync",
            median_ms(RUNS, || {
                file.write_all(&[0; 200])
                    .and_then(|()| file.sync_data())
                    .expect("synced")
            }),
        ),
        ("a fork", median_ms(RUNS, fork_and_wait)),
        ("a round trip", round_trip()),
    ]
}

fn fork_and_wait() {
    // SAFETY: the child calls nothing but `_exit`.
    match unsafe { fork() }.expect("forked") {
        // SAFETY: `_exit` takes no pointer and does not return.
        ForkResult::Child => unsafe { libc::_exit(0) },
        ForkResult::Parent { child } => _ = nix::sys::wait::waitpid(child, None),
    }
}

fn round_trip() -> f64 {
    let listener = TcpListener::bind("127.0.0.1:0").expect("a port");
    let mut near =
        TcpStream::connect(listener.local_addr().expect("an address")).expect("connected");
    let mut far = listener.accept().expect("accepted").0;
    std::thread::spawn(move || {
        while far
            .read_exact(&mut [0; 1500])
            .and_then(|()| far.write_all(&[0; 8000]))
            .is_ok()
        {}
    });
    median_ms(RUNS, || {
        near.write_all(&[0; 1500])
            .and_then(|()| near.read_exact(&mut [0; 8000]))
            .expect("echoed")
    })
}
