//! Rate limits for each buyer and each client address, in memory of a fixed size.

use std::hash::{BuildHasher, Hash, RandomState};
use std::net::{IpAddr, Ipv6Addr, SocketAddr};
use std::num::NonZeroU32;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Instant;

use actix_web::HttpRequest;
use actix_web::http::header::X_FORWARDED_FOR;
use common::domain::BuyerId;
use common::error::{Code, Refusal};
use common::http::bearer;
use common::settings::{List, Network, Settings};

use crate::auth::Authenticator;

/// Eight megabytes. Keys that share a slot share an allowance, but a slot forgets a request within
/// its interval, and the hash is secret, so nobody can aim at another's.
const SLOTS: usize = 1 << 20;
const NANOS: u64 = 1_000_000_000;

/// The generic cell rate algorithm: each slot holds the time at which its allowance is whole again.
struct Limiter {
    slots: Box<[AtomicU64]>,
    hasher: RandomState,
    interval: u64,
    burst: u64,
}

impl Limiter {
    fn new(per_second: u32, burst: NonZeroU32) -> Option<Self> {
        let interval = NANOS.checked_div(per_second.into())?;
        let slots = (0..SLOTS).map(|_| AtomicU64::new(0)).collect();
        Some(Self { slots, hasher: RandomState::new(), interval, burst: interval * u64::from(burst.get()) })
    }

    /// On a refusal, returns the nanoseconds to wait.
    fn check(&self, key: impl Hash, now: u64) -> Result<(), u64> {
        let slot = &self.slots[self.hasher.hash_one(key) as usize % SLOTS];
        let spend = |whole_at: u64| Some(whole_at.max(now) + self.interval).filter(|next| *next <= now + self.burst);
        let spent = slot.fetch_update(Ordering::Relaxed, Ordering::Relaxed, spend);
        spent.map(drop).map_err(|whole_at| whole_at + self.interval - self.burst - now)
    }
}

pub struct Limits {
    buyers: Option<Limiter>,
    addresses: Option<Limiter>,
    proxies: List<Network>,
    origin: Instant,
}

impl Limits {
    pub fn new(Settings { limits, gateway, .. }: &Settings) -> Self {
        Self {
            buyers: Limiter::new(limits.buyer_per_second, limits.buyer_burst),
            addresses: Limiter::new(limits.address_per_second, limits.address_burst),
            proxies: gateway.trusted_proxies.clone(),
            origin: Instant::now(),
        }
    }

    pub fn check_buyer(&self, buyer: &BuyerId) -> Result<(), Refusal> {
        self.buyers.as_ref().map_or(Ok(()), |limiter| self.check(limiter, buyer, "too many requests from this buyer"))
    }

    pub fn check_address(&self, request: &HttpRequest, auth: &Authenticator) -> Result<(), Refusal> {
        let Some((limiter, peer)) = self.addresses.as_ref().zip(request.peer_addr()) else { return Ok(()) };
        if bearer(request.headers()).is_some_and(|credential| auth.is_service_key(credential)) {
            return Ok(());
        }
        let forwarded =
            request.headers().get_all(X_FORWARDED_FOR).flat_map(|line| line.as_bytes().split(|byte| *byte == b','));
        self.check(
            limiter,
            client(peer.ip(), forwarded.collect(), &self.proxies),
            "too many requests from this address",
        )
    }

    fn check(&self, limiter: &Limiter, key: impl Hash, detail: &'static str) -> Result<(), Refusal> {
        limiter.check(key, self.origin.elapsed().as_nanos() as u64).map_err(|wait| Refusal {
            retry_after_seconds: Some(wait.div_ceil(NANOS) as u32),
            ..Code::RateLimited.because(detail)
        })
    }
}

/// The nearest hop that is not a trusted proxy: anything to its left is that hop's own claim.
fn client(peer: IpAddr, mut forwarded: Vec<&[u8]>, proxies: &[Network]) -> IpAddr {
    let parse = |hop: &[u8]| {
        let hop = str::from_utf8(hop).ok()?.trim();
        hop.parse::<IpAddr>().or_else(|_| hop.parse::<SocketAddr>().map(|socket| socket.ip())).ok()
    };
    let mut address = peer.to_canonical();
    while proxies.iter().any(|proxy| proxy.0.contains(&address))
        && let Some(hop) = forwarded.pop().and_then(parse)
    {
        address = hop.to_canonical();
    }
    match address {
        // One subscriber has a whole /64.
        IpAddr::V6(address) => Ipv6Addr::from_bits(address.to_bits() >> 64 << 64).into(),
        address => address,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_burst_is_allowed_and_then_the_rate() {
        let limiter = Limiter::new(10, NonZeroU32::new(5).unwrap()).unwrap();
        let allowed = |now| (0..100).filter(|_| limiter.check("u1", now).is_ok()).count();
        assert_eq!(allowed(0), 5);
        assert_eq!(limiter.check("u1", 0), Err(NANOS / 10));
        assert_eq!(allowed(NANOS / 5), 2);
        assert_eq!(allowed(NANOS * 1000), 5, "an idle stretch saves up no more than the burst");
    }

    #[test]
    fn ten_million_buyers_at_a_million_a_second_are_all_allowed() {
        let limiter = Limiter::new(10, NonZeroU32::new(100).unwrap()).unwrap();
        assert!((0..10_000_000u64).all(|buyer| limiter.check(buyer, buyer * 1000).is_ok()));
    }

    #[test]
    fn only_trusted_proxies_name_the_client() {
        let proxies = ["10.0.0.0/8".parse().unwrap()];
        let client = |peer: &str, hops: &[&str]| {
            client(peer.parse().unwrap(), hops.iter().map(|hop| hop.as_bytes()).collect(), &proxies).to_string()
        };
        assert_eq!(client("203.0.113.9", &["192.0.2.1"]), "203.0.113.9");
        assert_eq!(client("10.0.0.1", &["192.0.2.1", " 198.51.100.7:443", "10.0.0.2"]), "198.51.100.7");
        assert_eq!(client("::ffff:10.0.0.1", &["2001:db8:1:2:3:4:5:6"]), "2001:db8:1:2::");
        assert_eq!(client("10.0.0.1", &["192.0.2.1", "unknown"]), "10.0.0.1");
    }
}
