//! Checking service keys and buyers' tokens.

use common::domain::BuyerId;
use common::error::{Code, Refusal, Result};
use common::settings::{self, List, Secret};
use jsonwebtoken::errors::ErrorKind;
use jsonwebtoken::{Algorithm, DecodingKey, Validation};
use serde::Deserialize;

use super::jwks::KeySet;

const MAX_TOKEN_BYTES: usize = 8192;
/// How far the issuer's clock may be ahead.
const CLOCK_SKEW_SECONDS: u64 = 5;

/// A key with the rules for its tokens. The key fixes the algorithm; a token never chooses it.
pub struct Verifier {
    pub key: DecodingKey,
    pub rules: Validation,
}

pub struct Authenticator {
    service_keys: List<Secret>,
    secret: Option<Verifier>,
    key_set: Option<KeySet>,
}

#[derive(Deserialize)]
struct Claims {
    sub: BuyerId,
}

impl Authenticator {
    pub fn new(settings: &settings::Auth) -> anyhow::Result<Self> {
        let mut rules = Validation::new(Algorithm::HS256);
        // The second cancels the leeway for `exp`, and leaves it for `nbf`.
        (rules.leeway, rules.reject_tokens_expiring_in_less_than) = (CLOCK_SKEW_SECONDS, CLOCK_SKEW_SECONDS);
        rules.validate_nbf = true;
        if let Some(issuer) = &settings.issuer {
            rules.set_issuer(&[issuer]);
            rules.required_spec_claims.insert("iss".into());
        }
        if let Some(audience) = &settings.audience {
            rules.set_audience(&[audience]);
            rules.required_spec_claims.insert("aud".into());
        }
        let secret = settings.jwt_secret.as_ref().map(|secret| DecodingKey::from_secret(secret.expose().as_bytes()));
        Ok(Self {
            service_keys: settings.service_keys.clone(),
            key_set: settings
                .jwks_url
                .as_ref()
                .map(|url| KeySet::follow(url, settings.jwks_refresh_seconds, &rules))
                .transpose()?,
            secret: secret.transpose()?.map(|key| Verifier { key, rules }),
        })
    }

    pub fn is_service_key(&self, credential: &[u8]) -> bool {
        self.service_keys.iter().any(|key| key.matches(credential))
    }

    pub async fn buyer_of(&self, token: &[u8]) -> Result<BuyerId> {
        if token.len() > MAX_TOKEN_BYTES {
            return Err(unauthorized("the token is too long").into());
        }
        if let Some(key_set) = &self.key_set {
            let header = jsonwebtoken::decode_header(token).map_err(explain)?;
            if header.alg != Algorithm::HS256 {
                return Ok(key_set.verifier(header.kid.as_deref()).await?.verify(token)?);
            }
        }
        let secret = self.secret.as_ref().ok_or_else(|| unauthorized("this kind of credential is not accepted"))?;
        Ok(secret.verify(token)?)
    }
}

impl Verifier {
    fn verify(&self, token: &[u8]) -> Result<BuyerId, Refusal> {
        jsonwebtoken::decode::<Claims>(token, &self.key, &self.rules).map(|token| token.claims.sub).map_err(explain)
    }
}

pub fn unauthorized(problem: &str) -> Refusal {
    Code::Unauthorized.because(format!("Authorization: {problem}"))
}

fn explain(error: jsonwebtoken::errors::Error) -> Refusal {
    unauthorized(&match error.kind() {
        ErrorKind::ExpiredSignature => "the token has expired".into(),
        ErrorKind::ImmatureSignature => "the token is not valid yet".into(),
        ErrorKind::InvalidSignature => "the token's signature is wrong".into(),
        ErrorKind::InvalidAlgorithm | ErrorKind::InvalidKeyFormat => "the token's algorithm is not accepted".into(),
        ErrorKind::InvalidIssuer => "the token's issuer is not auth.issuer".into(),
        ErrorKind::InvalidAudience => "the token's audience is not auth.audience".into(),
        ErrorKind::MissingRequiredClaim(claim) | ErrorKind::InvalidClaimFormat(claim) => {
            format!("the token has no valid {claim}")
        }
        ErrorKind::Json(error) if error.is_data() && error.to_string().contains("`none`") => {
            "the token is not signed (alg none)".into()
        }
        ErrorKind::Json(error) if error.is_data() => {
            "the token needs a known alg, and a sub of 1 to 128 bytes of text".into()
        }
        _ => "neither a service key nor a JWT".into(),
    })
}
