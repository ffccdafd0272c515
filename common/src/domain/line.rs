//! The order of the waiting room.

use sha2::{Digest, Sha256};
use siphasher::sip::SipHasher24;

use crate::settings::Secret;

/// The waiting room's line. Tickets and places count from 0.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Line {
    /// Tickets given out.
    pub joined: u32,
    /// Tickets given out before the start, which are shuffled.
    pub early: u32,
    /// Places below this may buy.
    pub admitted: u32,
}

const ROUNDS: u32 = 8;

impl Line {
    /// Early tickets get their places by a shuffle that only the sale's secret predicts. It is a
    /// Feistel permutation, so a place costs no storage and is the same after a rebuild.
    pub fn place_of(&self, ticket: u32, secret: &Secret) -> u32 {
        if ticket >= self.early {
            return ticket;
        }
        // Halves of at least four bits, because a Feistel network mixes tiny ones unevenly.
        let half = (u32::BITS - (self.early - 1).leading_zeros()).div_ceil(2).max(4);
        let mask = (1 << half) - 1;
        let key = Sha256::digest(secret.expose());
        let keyed = SipHasher24::new_with_key(key.first_chunk().expect("a digest has 32 bytes"));
        let mut place = ticket;
        loop {
            let (mut left, mut right) = (place >> half, place & mask);
            for round in 0..ROUNDS {
                let hash = keyed.hash(&(round << 16 | right).to_le_bytes());
                (left, right) = (right, left.wrapping_add(hash as u32) & mask);
            }
            place = left << half | right;
            if place < self.early {
                return place;
            }
        }
    }
}
