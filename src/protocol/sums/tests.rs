use num_bigint::BigUint;

use super::lock::{Cell, unlock};
use super::*;
use crate::base::consortium::Consortium;
use crate::base::keys::{Identity, Secret};
use crate::stats::fixed::Fixed;

type Change<'a, T> = &'a dyn Fn(&mut Vec<T>);

const K: u64 = 5;
const TEXT: &[u8] = b"five";

struct World {
    nodes: Vec<Identity>,
    consortium: Consortium,
    agent: libp2p::PeerId,
}

impl World {
    fn new(sites: usize) -> Self {
        let nodes: Vec<_> = (0..sites).map(|_| Identity::ephemeral()).collect();
        let named = nodes.iter().enumerate();
        let named = named.map(|(at, node)| (format!("s{at}"), node.peer_id()));
        Self {
            consortium: Consortium {
                sites: named.collect(),
                site_figures: false,
            },
            nodes,
            agent: libp2p::PeerId::random(),
        }
    }

    fn terms(&self) -> Terms<'_> {
        Terms {
            consortium: &self.consortium,
            dataset: "d",
            min_cell: K,
            agent: self.agent,
            id: [7; 16],
        }
    }

    fn invite(&self) -> (Vec<Invited>, Vec<Introduction>) {
        let invited = self.nodes.iter();
        invited
            .map(|node| Invited::new(&self.terms(), node).expect("listed"))
            .unzip()
    }

    /// `alter` may change the envelopes, which are by receiver.
    fn circles_with(&self, alter: impl FnOnce(&mut [Vec<Envelope>])) -> Vec<Circle> {
        let (invited, keys) = self.invite();
        let met = invited.into_iter().map(|it| it.meet(&keys).expect("met"));
        let (introduced, sent): (Vec<_>, Vec<_>) = met.unzip();
        let mut received = Envelope::by_receiver(sent).expect("one for each");
        alter(&mut received);
        let sites = introduced.into_iter().zip(received);
        sites
            .map(|(site, envelopes)| site.close(&envelopes).expect("closed"))
            .collect()
    }

    fn circles(&self) -> Vec<Circle> {
        self.circles_with(|_| ())
    }
}

fn begin(circles: &mut [Circle], number: u64) -> Vec<Sum> {
    let sums = circles.iter_mut().map(|it| it.begin(number, b"plan"));
    sums.map(|sum| sum.expect("begun")).collect()
}

/// Each site gives its place, plus 1. `relay` stands for the agent. Says which sites get a total.
fn accepted(sums: Vec<Sum>, relay: impl FnOnce(Vec<Vec<u8>>) -> Vec<u8>) -> Vec<bool> {
    let sites = sums.len() as u64;
    let concealed = (1u64..).zip(sums);
    let (vectors, awaited): (Vec<_>, Vec<_>) = concealed
        .map(|(own, mut sum)| sum.conceal(&[own.into()], b""))
        .unzip();
    let total = relay(vectors);
    let mut verdicts = Vec::new();
    for awaited in awaited {
        let total = awaited.reveal(&total).ok();
        let right = [Element::from(sites * (sites + 1) / 2)];
        assert!(total.as_ref().is_none_or(|total| *total == right));
        verdicts.push(total.is_some());
    }
    verdicts
}

fn added(vectors: Vec<Vec<u8>>) -> Vec<u8> {
    add_concealed(&vectors).expect("of one length")
}

fn release(circles: &mut [Circle], number: u64, counts: &[u64]) -> Vec<Vec<u8>> {
    let mut vectors = Vec::new();
    for (sum, &people) in begin(circles, number).into_iter().zip(counts) {
        let text = TEXT.into();
        vectors.push(sum.release(&[Cell { people, text }], K, b""));
    }
    vectors
}

fn opened(vectors: &[Vec<u8>]) -> Option<Vec<u8>> {
    let vectors: Vec<_> = vectors.iter().map(Vec::as_slice).collect();
    unlock(&vectors, &[TEXT.len() as u32], K)
        .expect("whole")
        .remove(0)
}

#[test]
fn the_field_multiplies_and_inverts_as_large_integers_do() {
    let prime = (BigUint::from(1u8) << 127u32) - 1u8;
    let mut samples = vec![0, 1, u128::MAX, (1 << 127) - 2, 1 << 64, (1 << 64) - 1];
    samples.extend((1..40u128).map(|x| x.wrapping_mul(0x9e37_79b9_7f4a_7c15_f39c_c060_5ced_c835)));
    for &a in &samples {
        for &b in &samples {
            let product = (Element::new(a) * Element::new(b)).value();
            assert_eq!(BigUint::from(product), BigUint::from(a) * b % &prime);
        }
        let a = Element::new(a);
        assert!(a == Element::ZERO || a * a.inverse() == Element::ONE);
    }
}

#[test]
fn a_cell_opens_just_when_the_sites_have_enough_people_together() {
    let mut circles = World::new(3).circles();
    let text = opened(&release(&mut circles, 1, &[2, 2, 1]));
    assert_eq!(text.as_deref(), Some(TEXT));
    for (number, counts) in (2..).zip([[2, 1, 1], [0, 0, 0], [4, 0, 0], [0, 0, 1]]) {
        assert_eq!(opened(&release(&mut circles, number, &counts)), None);
    }
}

/// The place of the zero, and the low bits of the text, are tallied
/// over many sums. Each bound is passed by chance less than once in a billion runs.
#[test]
fn four_people_cannot_be_told_from_nobody() {
    const TRIES: u64 = 400;
    let mut circles = World::new(3).circles();
    let mut places = [[0.0; K as usize]; 2];
    let mut digits = [[0.0; 16]; 2];
    for number in 0..2 * TRIES {
        let case = (number % 2) as usize;
        let vectors = release(&mut circles, number + 1, &[[2, 1, 1], [0, 0, 0]][case]);
        let lock_bytes = 2 * K as usize * Element::BYTES;
        let locks = vectors.iter().map(|it| it[..lock_bytes].to_vec());
        let lock = Element::read(&added(locks.collect()));
        let zeros: Vec<_> = (0..K as usize)
            .filter(|at| lock[2 * at] == Element::ZERO)
            .collect();
        assert_eq!(zeros.len(), 1);
        places[case][zeros[0]] += 1.0;
        let letter = vectors.iter().fold(0, |all, it| all ^ it[lock_bytes]);
        digits[case][usize::from(letter % 16)] += 1.0;
    }
    let chi_square = |a: &[f64], b: &[f64]| -> f64 {
        let terms = a.iter().zip(b).map(|(a, b)| (a - b).powi(2) / (a + b));
        terms.sum()
    };
    assert!(chi_square(&places[0], &places[1]) < 50.0, "{places:?}");
    assert!(chi_square(&digits[0], &digits[1]) < 75.0, "{digits:?}");
}

#[test]
fn the_sites_take_only_the_total_of_one_vector_from_each() {
    let mut circles = World::new(4).circles();
    assert_eq!(accepted(begin(&mut circles, 1), added), [true; 4]);
    let mut earlier = Vec::new();
    accepted(begin(&mut circles, 2), |vectors| {
        earlier.clone_from(&vectors);
        added(vectors)
    });
    let changes: [Change<Vec<u8>>; 6] = [
        &|vectors| _ = vectors.pop(),
        &|vectors| vectors.push(vectors[0].clone()),
        &|vectors| vectors[1] = vectors[2].clone(),
        &|vectors| vectors[1][0] ^= 1,
        &|vectors| vectors[1].clone_from(&earlier[1]),
        &|vectors| vectors.clone_from(&earlier),
    ];
    for (number, change) in (3..).zip(changes) {
        let verdicts = accepted(begin(&mut circles, number), |mut vectors| {
            change(&mut vectors);
            added(vectors)
        });
        assert_eq!(verdicts, [false; 4]);
    }
}

#[test]
fn sites_that_were_sent_different_plans_get_no_total_and_no_number_is_used_twice() {
    let mut circles = World::new(3).circles();
    let mut sums = begin(&mut circles[..2], 1);
    sums.push(circles[2].begin(1, b"another plan").expect("begun"));
    assert_eq!(accepted(sums, added), [false; 3]);
    assert!(circles[0].begin(1, b"plan").is_err());
}

/// The first site has the coin, so it can make two totals that each pass the check.
#[test]
fn sites_that_were_told_different_totals_get_no_later_one() {
    let mut circles = World::new(3).circles();
    let mut sums = begin(&mut circles, 1);
    let concealed = sums.iter_mut().map(|sum| sum.conceal(&[Element::ONE], b""));
    let (vectors, awaited): (Vec<_>, Vec<_>) = concealed.unzip();
    let total = added(vectors);
    for (site, awaited) in awaited.into_iter().enumerate() {
        let mut told = Element::read(&total);
        if site == 2 {
            told[0] += Element::ONE;
            told[1] += awaited.point();
        }
        let mut bytes = Vec::new();
        Element::write(&told, &mut bytes);
        assert!(awaited.reveal(&bytes).is_ok());
    }
    assert_eq!(accepted(begin(&mut circles, 2), added), [false; 3]);
}

#[test]
fn a_site_meets_only_the_listed_sites_under_its_own_terms() {
    let world = World::new(3);
    let (_, earlier) = world.invite();
    let stranger = World::new(3).invite().1.remove(1);
    let other_terms = [
        Terms {
            min_cell: 1,
            ..world.terms()
        },
        Terms {
            agent: libp2p::PeerId::random(),
            ..world.terms()
        },
    ];
    let others = other_terms.map(|terms| Invited::new(&terms, &world.nodes[1]).expect("listed").1);
    let changes: [Change<Introduction>; 7] = [
        &|keys| _ = keys.pop(),
        &|keys| keys.push(stranger.clone()),
        &|keys| keys[1] = stranger.clone(),
        &|keys| keys[1] = keys[2].clone(),
        &|keys| keys[0] = earlier[0].clone(),
        &|keys| keys[1] = others[0].clone(),
        &|keys| keys[1] = others[1].clone(),
    ];
    for change in changes {
        let (mut invited, mut keys) = world.invite();
        change(&mut keys);
        assert!(invited.remove(0).meet(&keys).is_err());
    }
}

#[test]
fn an_envelope_that_is_swapped_leaves_every_site_without_a_total() {
    let mut circles = World::new(3).circles_with(|received| received[0].swap(0, 1));
    assert_eq!(accepted(begin(&mut circles, 1), added), [false; 3]);
}

#[test]
fn sketches_add_up_to_the_counts_of_all_labels_unless_those_are_too_many() {
    let sketch = Sketch::new(Secret::new([3; 32]), 16, 20);
    let labels: Vec<_> = (0..200).map(|at| [at; 20]).collect();
    let of =
        |range: std::ops::Range<usize>| sketch.write(labels[range].iter().map(|it| (&it[..], 2)));
    let total: Vec<_> = of(0..10)
        .into_iter()
        .zip(of(5..16))
        .map(|(a, b)| a + b)
        .collect();
    let counts: Vec<_> = sketch.read(&total).expect("read").into_values().collect();
    assert_eq!(counts, [2, 2, 2, 2, 2, 4, 4, 4, 4, 4, 2, 2, 2, 2, 2, 2]);
    assert_eq!(sketch.read(&of(0..200)), None);
}

#[test]
fn a_batch_gives_every_site_the_exact_totals() {
    let mut circles = World::new(3).circles();
    let shares = [(2, 1e30), (0, -0.1), (1 << 32, -1e30)];
    let board = std::sync::Mutex::new(Vec::new());
    let all_posted = std::sync::Barrier::new(shares.len());
    let relay = |vector| {
        crate::base::util::lock(&board).push(vector);
        all_posted.wait();
        Ok(added(crate::base::util::lock(&board).clone()))
    };
    std::thread::scope(|scope| {
        for (mut sum, (count, real)) in begin(&mut circles, 1).into_iter().zip(shares) {
            let mut relay = relay;
            scope.spawn(move || {
                let mut batch = Batch::default();
                let counts = batch.counts([count, 1, 0, count]);
                let real = batch.real(Fixed::of(real));
                let marked = batch.real(Fixed::of(if count == 0 { f64::NAN } else { -1.0 }));
                let totals = batch.pool(&mut sum, &mut relay).expect("pooled");
                assert_eq!(totals.counts(counts), [2 + (1 << 32), 3, 0, 2 + (1 << 32)]);
                assert_eq!(totals.real(real).value(), -0.1);
                assert!(totals.real(marked).value().is_nan());
            });
        }
    });
}
