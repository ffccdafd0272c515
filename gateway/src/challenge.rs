//! ALTCHA proof of work. A challenge is signed for one buyer and one epoch of one sale; Redis
//! remembers the solved ones of that epoch, so each works once.

use std::collections::BTreeMap;
use std::sync::Arc;

use altcha::{CreateChallengeOptions, Payload, VerifySolutionOptions};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use common::batcher::{self, Batcher};
use common::domain::{BuyerId, Challenge, Time};
use common::error::Result;
use common::journal::Listing;
use serde_json::Value;

const ROUNDS_PER_GUESS: u32 = 1000;
const LIFETIME_SECONDS: i32 = 600;
const MAX_PROOF_BYTES: usize = 4096;

fn binding(listing: &Listing, buyer: &BuyerId) -> BTreeMap<String, Value> {
    BTreeMap::from([
        ("buyer".into(), hex::encode(buyer.as_bytes()).into()),
        ("epoch".into(), listing.shelf().epoch.into()),
    ])
}

fn secrets(listing: &Listing) -> [String; 2] {
    ["challenge", "solution"].map(|purpose| format!("{purpose}:{}", listing.product.secret.expose()))
}

type Wanted = (Arc<Listing>, BuyerId, Challenge);

/// Making a challenge costs one guess, so it happens off the HTTP threads, one at a time.
pub struct Challenges(Batcher<Wanted, altcha::Challenge>);

impl Challenges {
    pub fn start() -> Self {
        let (batcher, mut batches) = batcher::channel::<Wanted, _>(16, 2048);
        tokio::spawn(async move {
            while let Some((wanted, replies)) = batches.next().await {
                let make = move || {
                    for ((listing, buyer, challenge), reply) in wanted.into_iter().zip(replies) {
                        let _ = reply.send(Ok(create(&listing, &buyer, challenge)));
                    }
                };
                let _ = tokio::task::spawn_blocking(make).await;
            }
        });
        Self(batcher)
    }

    pub async fn create(
        &self,
        listing: Arc<Listing>,
        buyer: BuyerId,
        challenge: Challenge,
    ) -> Result<altcha::Challenge> {
        self.0.ask((listing, buyer, challenge)).await
    }
}

fn create(listing: &Listing, buyer: &BuyerId, Challenge { difficulty }: Challenge) -> altcha::Challenge {
    let [challenge_secret, solution_secret] = secrets(listing);
    let options = CreateChallengeOptions {
        algorithm: "PBKDF2/SHA-256".into(),
        cost: ROUNDS_PER_GUESS,
        counter: Some(rand::random_range(0..difficulty * 2)),
        data: Some(binding(listing, buyer)),
        expires_at: Some(Time::now().plus_seconds(LIFETIME_SECONDS).utc().timestamp()),
        hmac_signature_secret: Some(challenge_secret),
        // With this, checking a solution costs one HMAC and no PBKDF2.
        hmac_key_signature_secret: Some(solution_secret),
        ..CreateChallengeOptions::default()
    };
    altcha::create_challenge(options).expect("the options are valid")
}

/// The challenge's identity, if the proof solves one that was made for this buyer.
pub fn solved(proof: &str, listing: &Listing, buyer: &BuyerId) -> Option<u64> {
    let bytes = BASE64_STANDARD.decode(Some(proof).filter(|proof| proof.len() <= MAX_PROOF_BYTES)?).ok()?;
    let Payload { challenge, solution } = serde_json::from_slice(&bytes).ok()?;
    let [challenge_secret, solution_secret] = secrets(listing);
    let options = VerifySolutionOptions::new(&challenge, &solution, challenge_secret);
    let verdict =
        altcha::verify_solution(VerifySolutionOptions { hmac_key_signature_secret: Some(solution_secret), ..options })
            .ok()?;
    let own = verdict.verified && challenge.parameters.data == Some(binding(listing, buyer));
    u64::from_str_radix(challenge.parameters.nonce.get(..16).filter(|_| own)?, 16).ok()
}
