use serde::{Deserialize, Serialize};

/// The largest whole number that JavaScript and Lua hold exactly.
pub const MAX_AMOUNT: u64 = (1 << 53) - 1;

/// An ISO 4217 currency. Its decimals are stored with the sale, so a later change of the standard
/// cannot change what an order cost.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Currency {
    pub code: String,
    pub decimals: u8,
}

impl Currency {
    pub fn from_code(code: &str) -> Result<Self, String> {
        let upper = code.to_ascii_uppercase();
        match iso_currency::Currency::from_code(&upper).and_then(|currency| currency.exponent()) {
            Some(decimals) => Ok(Self { code: upper, decimals: decimals as u8 }),
            None => Err(format!("{code:?} is not an ISO 4217 currency code, like CNY or USD")),
        }
    }

    /// Reads a decimal amount into minor units. It never rounds.
    pub fn parse(&self, amount: &str) -> Result<u64, String> {
        let (whole, fraction) = amount.split_once('.').unwrap_or((amount, "0"));
        let digits = |part: &str| !part.is_empty() && part.bytes().all(|byte| byte.is_ascii_digit());
        if !digits(whole) || !digits(fraction) {
            return Err(format!("{amount:?} is not an amount like \"3699.00\""));
        }
        let (fraction, decimals) = (fraction.trim_end_matches('0'), usize::from(self.decimals));
        if fraction.len() > decimals {
            return Err(format!("{amount:?} has more than the {decimals} decimals of {}", self.code));
        }
        let minor = format!("{whole}{fraction:0<decimals$}").parse().ok().filter(|minor| *minor <= MAX_AMOUNT);
        minor.ok_or_else(|| format!("{amount:?} is too large"))
    }

    pub fn format(&self, minor: u64) -> String {
        let mut digits = minor.to_string();
        let decimals = usize::from(self.decimals);
        if decimals > 0 {
            while digits.len() <= decimals {
                digits.insert(0, '0');
            }
            digits.insert(digits.len() - decimals, '.');
        }
        digits
    }
}
