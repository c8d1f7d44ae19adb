//! The threshold lock: a cell can be read only if the sites have enough people in it together.
//!
//! Let C be the pooled count. For each j below `min_cell` the coin gives r, which is not 0, and s.
//! The sites' shares add up to r(C - j) and s r (C - j), in an order that the coin rotates. The
//! pad on the cell's text comes from all the s. If C is below `min_cell`, one pair is zeros and its
//! s is lost. The place of that pair is uniform, and so are the other pairs, whatever C is.

use sha2::{Digest, Sha256};

use super::field::Element;
use super::masks::Stream;
use crate::base::keys::Secret;
use crate::base::util::transcript;

/// One cell at one site.
pub struct Cell {
    /// This site's own.
    pub people: u64,
    /// The same at every site. Its length does not depend on any row.
    pub text: Vec<u8>,
}

pub(super) struct Locked {
    /// Each r(C - j), with its multiple by s after it.
    pairs: Vec<Element>,
    text: Vec<u8>,
}

/// What a cell takes in a released vector.
pub fn locked_bytes(text_bytes: usize, min_cell: u64) -> usize {
    2 * Element::BYTES * min_cell as usize + text_bytes
}

impl Locked {
    /// The terms that are no site's own are added by the first.
    pub fn new(cell: &Cell, min_cell: u64, is_first: bool, coin: &mut Stream) -> Self {
        let rotation = (coin.element().value() % u128::from(min_cell)) as u64;
        let mut pairs = Vec::new();
        let mut secrets = Vec::new();
        for place in 0..min_cell {
            let mut difference = Element::from(cell.people);
            if is_first {
                difference -= ((place + rotation) % min_cell).into();
            }
            let share = coin.nonzero() * difference;
            let secret = coin.element();
            pairs.extend([share, secret * share]);
            secrets.push(secret);
        }
        let mut text = vec![0; cell.text.len()];
        if is_first {
            text = pad(&secrets, text.len());
            xor(&mut text, &cell.text);
        }
        Self { pairs, text }
    }

    pub fn mask(&mut self, stream: &mut Stream, is_added: bool) {
        let masks = stream.elements(self.pairs.len());
        for (own, mask) in self.pairs.iter_mut().zip(masks) {
            *own += if is_added { mask } else { -mask };
        }
        let mask = stream.bytes(self.text.len());
        xor(&mut self.text, &mask);
    }

    pub fn write(&self, bytes: &mut Vec<u8>) {
        Element::write(&self.pairs, bytes);
        bytes.extend(&self.text);
    }

    fn read(bytes: &[u8], min_cell: u64) -> Self {
        let (pairs, text) = bytes.split_at(locked_bytes(0, min_cell));
        Self {
            pairs: Element::read(pairs),
            text: text.into(),
        }
    }

    fn add(&mut self, other: &Self) {
        for (own, other) in self.pairs.iter_mut().zip(&other.pairs) {
            *own += *other;
        }
        xor(&mut self.text, &other.text);
    }

    fn open(mut self) -> Option<Vec<u8>> {
        let (pairs, _) = self.pairs.as_chunks::<2>();
        // One inversion serves all the pairs: that of their product.
        let mut product = Element::ONE;
        let mut secrets = Vec::new();
        for [divisor, multiple] in pairs {
            secrets.push(*multiple * product);
            product = product * *divisor;
        }
        if product == Element::ZERO {
            return None;
        }
        let mut inverse = product.inverse();
        for (secret, [divisor, _]) in secrets.iter_mut().zip(pairs).rev() {
            *secret = *secret * inverse;
            inverse = inverse * *divisor;
        }
        let pad = pad(&secrets, self.text.len());
        xor(&mut self.text, &pad);
        Some(self.text)
    }
}

/// Adds every site's released vector, and gives the text of each cell that opens. It gives nothing
/// if a vector is not of cells with these lengths.
pub fn unlock(vectors: &[&[u8]], lengths: &[u32], min_cell: u64) -> Option<Vec<Option<Vec<u8>>>> {
    let sizes = lengths
        .iter()
        .map(|it| locked_bytes(*it as usize, min_cell));
    let size: usize = sizes.clone().sum();
    if vectors.iter().any(|vector| vector.len() != size) {
        return None;
    }
    let (first, others) = vectors.split_first()?;
    let mut cells = Vec::new();
    let mut start = 0;
    for size in sizes {
        let range = start..start + size;
        start = range.end;
        let mut total = Locked::read(&first[range.clone()], min_cell);
        for vector in others {
            total.add(&Locked::read(&vector[range.clone()], min_cell));
        }
        cells.push(total.open());
    }
    Some(cells)
}

fn pad(secrets: &[Element], length: usize) -> Vec<u8> {
    let mut bytes = Vec::new();
    Element::write(secrets, &mut bytes);
    let key = Sha256::digest(transcript(&[b"liop/1 lock", &bytes]));
    Stream::new(&Secret::new(key.into())).bytes(length)
}

fn xor(own: &mut [u8], other: &[u8]) {
    for (own, other) in own.iter_mut().zip(other) {
        *own ^= other;
    }
}
