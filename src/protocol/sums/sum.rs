//! One site's part in one round of one plan: its masked vectors, in order.

use std::sync::{Arc, Mutex};

use sha2::{Digest, Sha256};

use super::field::Element;
use super::lock::{Cell, Locked};
use super::masks::Stream;
use crate::base::error::{Error, Result};
use crate::base::keys::Secret;
use crate::base::util::lock;

/// The elements of one vector for the sites' eyes, which make 4 MiB.
pub const MAX_WORDS: usize = 1 << 18;

/// A hash of every total that a site has taken in its circle. A site that helps the agent can forge
/// totals. Sites that were told different ones must then draw masks that do not cancel, or all but
/// one could be made to give zeros.
pub(super) type Told = Arc<Mutex<Sha256>>;

pub struct Sum {
    told: Told,
    place: usize,
    /// With each other site, in their order.
    seeds: Vec<Secret>,
    coin: Secret,
    /// How many vectors have been masked.
    step: u64,
}

/// What is needed to read the total of one concealed vector.
pub(super) struct Awaited {
    length: usize,
    key: Secret,
    told: Told,
}

/// The keys of one vector.
struct Keys {
    place: usize,
    seeds: Vec<Secret>,
    coin: Secret,
}

impl Sum {
    pub(super) fn new(place: usize, seeds: Vec<Secret>, coin: Secret, told: Told) -> Self {
        Self {
            told,
            place,
            seeds,
            coin,
            step: 0,
        }
    }

    pub fn place(&self) -> usize {
        self.place
    }

    pub fn sites(&self) -> usize {
        self.seeds.len() + 1
    }

    /// A key that all the sites have for this sum, and that the agent lacks.
    pub fn common_key(&self, purpose: &str) -> Secret {
        self.coin.derive(&[b"common", purpose.as_bytes()])
    }

    /// Masks `own` so that only the sites can read the total, and so that they notice if it is not
    /// the total of what each of them sent. `meaning` says what each element is: sites that differ
    /// on that get no total.
    pub(super) fn conceal(&mut self, own: &[Element], meaning: &[u8]) -> (Vec<u8>, Awaited) {
        let keys = self.next_keys(b"concealed", own.len(), meaning);
        let mut coin = Stream::new(&keys.coin);
        let mut vector = own.to_vec();
        vector.push(check_of(own, coin.nonzero()));
        if self.place == 0 {
            add(&mut vector, &coin.elements(own.len() + 1));
        }
        for (mut stream, is_added) in keys.streams() {
            for (element, mask) in vector.iter_mut().zip(stream.elements(own.len() + 1)) {
                *element += if is_added { mask } else { -mask };
            }
        }
        let mut bytes = Vec::new();
        Element::write(&vector, &mut bytes);
        let awaited = Awaited {
            length: own.len(),
            key: keys.coin,
            told: Arc::clone(&self.told),
        };
        (bytes, awaited)
    }

    /// The last vector, which is for the agent. It can open a cell only if the sites' `people`
    /// come to `min_cell` or more.
    pub(super) fn release(mut self, cells: &[Cell], min_cell: u64, meaning: &[u8]) -> Vec<u8> {
        let keys = self.next_keys(b"released", cells.len(), meaning);
        let mut coin = Stream::new(&keys.coin);
        let mut streams: Vec<_> = keys.streams().collect();
        let mut bytes = Vec::new();
        for cell in cells {
            let mut locked = Locked::new(cell, min_cell, self.place == 0, &mut coin);
            for (stream, is_added) in &mut streams {
                locked.mask(stream, *is_added);
            }
            locked.write(&mut bytes);
        }
        bytes
    }

    fn next_keys(&mut self, kind: &[u8], length: usize, meaning: &[u8]) -> Keys {
        self.step += 1;
        let [step, length] = [self.step, length as u64].map(u64::to_be_bytes);
        let told = lock(&self.told).clone().finalize();
        let of_this_vector = |key: &Secret| key.derive(&[kind, &step, &length, meaning, &told]);
        Keys {
            place: self.place,
            seeds: self.seeds.iter().map(of_this_vector).collect(),
            coin: of_this_vector(&self.coin),
        }
    }
}

impl Keys {
    /// Of two sites, the earlier adds their mask and the later takes it away.
    fn streams(&self) -> impl Iterator<Item = (Stream, bool)> {
        let seeds = self.seeds.iter().enumerate();
        seeds.map(|(other, seed)| (Stream::new(seed), other >= self.place))
    }
}

impl Awaited {
    /// Where the check is taken.
    #[cfg(test)]
    pub fn point(&self) -> Element {
        Stream::new(&self.key).nonzero()
    }

    /// The total of all the sites' vectors, if `bytes` is that.
    pub fn reveal(self, bytes: &[u8]) -> Result<Vec<Element>> {
        let mut coin = Stream::new(&self.key);
        let point = coin.nonzero();
        let mut total = Element::read(bytes);
        for (element, pad) in total.iter_mut().zip(coin.elements(self.length + 1)) {
            *element -= pad;
        }
        let check = total.pop();
        let is_whole = bytes.len() == (self.length + 1) * Element::BYTES;
        if !is_whole || check != Some(check_of(&total, point)) {
            return Err(Error::invalid(
                "this is not the total of one vector from each site for this query. The sites may \
                 differ in their release of liop, in a column's type, or in whether they trust \
                 this agent",
            ));
        }
        lock(&self.told).update(bytes);
        Ok(total)
    }
}

/// What the agent sends back to every site. It gives nothing if the vectors differ in length.
pub fn add_concealed(vectors: &[Vec<u8>]) -> Option<Vec<u8>> {
    let length = vectors.first()?.len();
    let mut total = vec![Element::ZERO; length / Element::BYTES];
    for vector in vectors {
        if vector.len() != length {
            return None;
        }
        add(&mut total, &Element::read(vector));
    }
    let mut bytes = Vec::new();
    Element::write(&total, &mut bytes);
    Some(bytes)
}

fn add(own: &mut [Element], other: &[Element]) {
    for (own, other) in own.iter_mut().zip(other) {
        *own += *other;
    }
}

/// The vector as a polynomial with no constant term, at a point that the agent does not know. The
/// check of a total is the total of the checks.
fn check_of(vector: &[Element], point: Element) -> Element {
    let mut check = Element::ZERO;
    for element in vector {
        check = (check + *element) * point;
    }
    check
}
