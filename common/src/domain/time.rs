use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use chrono::{DateTime, NaiveDateTime, SecondsFormat, Utc};
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use utoipa::ToSchema;

/// An instant, to the millisecond, written in RFC 3339 with an offset.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, ToSchema)]
#[schema(value_type = String, format = DateTime)]
pub struct Time(u64);

/// The last millisecond of the year 9999, where RFC 3339 and MySQL both end.
const LAST_MILLIS: u64 = 253_402_300_799_999;

impl Time {
    pub fn now() -> Self {
        Utc::now().naive_utc().into()
    }

    pub fn from_millis(millis: u64) -> Self {
        Self(millis.min(LAST_MILLIS))
    }

    pub fn millis(self) -> u64 {
        self.0
    }

    pub fn plus_seconds(self, seconds: impl Into<i64>) -> Self {
        Self::from_millis(self.0.saturating_add_signed(seconds.into() * 1000))
    }

    /// How long ago `earlier` was; zero if it is later.
    pub fn since(self, earlier: Self) -> Duration {
        Duration::from_millis(self.0.saturating_sub(earlier.0))
    }

    pub fn utc(self) -> DateTime<Utc> {
        DateTime::from_timestamp_millis(self.0 as i64).expect("a Time is within chrono's range")
    }
}

impl From<NaiveDateTime> for Time {
    fn from(utc: NaiveDateTime) -> Self {
        Self::from_millis(utc.and_utc().timestamp_millis().max(0) as u64)
    }
}

impl FromStr for Time {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let time = DateTime::parse_from_rfc3339(text).map_err(|_| {
            let bare = DateTime::parse_from_rfc3339(&format!("{text}Z")).is_ok();
            let problem = if bare { "has no UTC offset" } else { "is not an RFC 3339 time" };
            format!("{text:?} {problem}; write it like 2027-01-02T10:00:00+08:00")
        })?;
        let millis = u64::try_from(time.timestamp_millis()).ok().filter(|millis| *millis <= LAST_MILLIS);
        millis.map(Self).ok_or_else(|| format!("{text:?} is not between the years 1970 and 9999"))
    }
}

impl fmt::Display for Time {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(&self.utc().to_rfc3339_opts(SecondsFormat::Millis, true))
    }
}

impl Serialize for Time {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for Time {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer)?.parse().map_err(serde::de::Error::custom)
    }
}
