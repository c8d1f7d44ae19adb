//! Many totals for the sites' eyes, in one trip through the agent.

use sha2::{Digest, Sha256};

use super::field::Element;
use super::sum::{MAX_WORDS, Sum};
use crate::base::error::{Code, Error, Result};
use crate::stats::additive::Addends;
use crate::stats::fixed::{Fixed, LIMBS};

/// For one batch.
const MAX_TRIPS: usize = 16;
/// Three counts share an element. No total reaches 2^42.
const COUNT_BITS: usize = 42;
const COUNTS_IN_A_WORD: usize = 3;
/// A number in fixed point takes four elements, of 96 bits each.
const PIECES: usize = 4;
const PIECE_BYTES: usize = 8 * LIMBS / PIECES;
const PIECE_BITS: usize = 8 * PIECE_BYTES;
/// As many as leave room for the carries of every site.
const CARRY_BITS: u32 = 22;

/// Takes one site's concealed vector to the agent, and brings back what the agent says is the total.
pub type Relay<'a> = &'a mut dyn FnMut(Vec<u8>) -> Result<Vec<u8>>;

/// One site's numbers. Every site must add the same kinds in the same order.
#[derive(Default)]
pub struct Batch {
    counts: Vec<u64>,
    words: Vec<Element>,
    meaning: Sha256,
}

pub struct Totals {
    counts: Vec<u64>,
    words: Vec<Element>,
}

#[derive(Clone, Copy)]
pub struct CountAt(usize);

#[derive(Clone, Copy)]
pub struct RealAt(usize);

#[derive(Clone, Copy)]
pub struct CountsAt(usize, usize);

#[derive(Clone, Copy)]
pub struct WordsAt(usize, usize);

pub struct AddendsAt {
    counts: CountsAt,
    reals: Vec<RealAt>,
}

impl Batch {
    /// Says what some of the numbers are of. Sites that say different things get no totals.
    pub fn describe(&mut self, name: u128) {
        self.meaning.update(name.to_le_bytes());
    }

    pub fn count(&mut self, own: u64) -> CountAt {
        self.counts.push(own);
        CountAt(self.counts.len() - 1)
    }

    /// Counts the sites at which something holds.
    pub fn flag(&mut self, holds: bool) -> CountAt {
        self.count(holds.into())
    }

    pub fn counts(&mut self, own: impl IntoIterator<Item = u64>) -> CountsAt {
        let start = self.counts.len();
        self.counts.extend(own);
        CountsAt(start, self.counts.len())
    }

    pub fn words(&mut self, own: impl IntoIterator<Item = Element>) -> WordsAt {
        let start = self.words.len();
        self.words.extend(own);
        WordsAt(start, self.words.len())
    }

    /// The totals of the pieces would show how many shares are negative, or whole. So each piece
    /// borrows a random amount from the next, which leaves the number as it is.
    pub fn real(&mut self, own: Fixed) -> RealAt {
        let start = self.words.len();
        let bytes = own.to_bytes();
        let mut lent = 0;
        for piece in bytes.chunks(PIECE_BYTES) {
            let mut padded = [0; 16];
            padded[..PIECE_BYTES].copy_from_slice(piece);
            let borrowed = i128::from(rand::random::<u32>() >> (u32::BITS - CARRY_BITS));
            let piece = i128::from_le_bytes(padded) + (borrowed << PIECE_BITS) - lent;
            self.words.push(Element::of_signed(piece));
            lent = borrowed;
        }
        RealAt(start)
    }

    pub fn addends(&mut self, own: &Addends) -> AddendsAt {
        AddendsAt {
            counts: self.counts(own.counts.iter().copied()),
            reals: own.reals.iter().map(|real| self.real(*real)).collect(),
        }
    }

    /// A batch with nothing in it takes no trip, and a large one takes several.
    pub fn pool(self, sum: &mut Sum, relay: Relay) -> Result<Totals> {
        let mut own = self.words;
        let words = own.len();
        for counts in self.counts.chunks(COUNTS_IN_A_WORD) {
            let mut packed = 0;
            for (at, count) in counts.iter().enumerate() {
                packed |= u128::from(*count) << (COUNT_BITS * at);
            }
            own.push(Element::new(packed));
        }
        if own.len() > MAX_TRIPS * MAX_WORDS {
            let message = "this takes more totals than a consortium pools at once; ask for fewer \
                           groups or fewer numbers";
            return Err(Error::new(Code::TooLarge, message));
        }
        let lengths = [words, self.counts.len()].map(|length| (length as u64).to_le_bytes());
        let meaning = self.meaning.chain_update(lengths.concat()).finalize();
        let mut total = Vec::with_capacity(own.len());
        for part in own.chunks(MAX_WORDS) {
            let (vector, awaited) = sum.conceal(part, &meaning);
            total.extend(awaited.reveal(&relay(vector)?)?);
        }
        let mut counts = Vec::with_capacity(self.counts.len() + COUNTS_IN_A_WORD);
        for packed in total.split_off(words) {
            for at in 0..COUNTS_IN_A_WORD {
                counts.push((packed.value() >> (COUNT_BITS * at)) as u64 % (1 << COUNT_BITS));
            }
        }
        Ok(Totals {
            counts,
            words: total,
        })
    }
}

impl Totals {
    pub fn count(&self, at: CountAt) -> u64 {
        self.counts[at.0]
    }

    /// Whether a flag holds at some site.
    pub fn any(&self, at: CountAt) -> bool {
        self.count(at) > 0
    }

    pub fn counts(&self, at: CountsAt) -> &[u64] {
        &self.counts[at.0..at.1]
    }

    pub fn words(&self, at: WordsAt) -> &[Element] {
        &self.words[at.0..at.1]
    }

    pub fn addends(&self, at: &AddendsAt) -> Addends {
        Addends {
            counts: self.counts(at.counts).into(),
            reals: at.reals.iter().map(|real| self.real(*real)).collect(),
        }
    }

    pub fn real(&self, at: RealAt) -> Fixed {
        let mut bytes = [0; 8 * LIMBS];
        let mut carry = 0;
        for (piece, word) in bytes.chunks_mut(PIECE_BYTES).zip(&self.words[at.0..]) {
            carry += word.signed();
            piece.copy_from_slice(&carry.to_le_bytes()[..PIECE_BYTES]);
            carry >>= PIECE_BITS;
        }
        Fixed::from_bytes(bytes)
    }
}
