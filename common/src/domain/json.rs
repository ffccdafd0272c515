use serde::de::{DeserializeOwned, Error as _};
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::value::RawValue;
use utoipa::ToSchema;

use crate::error::{Refusal, invalid};

const MAX_METADATA_BYTES: usize = 1024;

/// Parses a JSON object, and names the field at fault if that fails.
pub fn from_json<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, Refusal> {
    // Serde would also read a struct from an array.
    if !bytes.trim_ascii_start().starts_with(b"{") {
        return Err(invalid("body", "must be a JSON object"));
    }
    serde_json::from_slice(bytes).map_err(|error| {
        // Tracking the path is slow, so it is done only for input that is known to fail.
        let tracked = serde_path_to_error::deserialize::<_, T>(&mut serde_json::Deserializer::from_slice(bytes));
        match tracked.err().map(|tracked| tracked.path().to_string()) {
            Some(field) if field != "." && field != "?" => invalid(&field, error),
            _ if error.is_data() => invalid("body", error),
            _ => invalid("body", format_args!("malformed JSON: {error}")),
        }
    })
}

/// The name that a unit variant of an enum has in JSON.
pub fn name_of(variant: impl Serialize) -> String {
    serde_json::to_value(variant).ok().and_then(|name| name.as_str().map(String::from)).unwrap_or_default()
}

/// The shop's own JSON object, of at most 1,024 bytes. Its text is kept, so no number is rounded.
#[derive(Clone, Debug, Serialize, ToSchema)]
#[schema(value_type = Object)]
pub struct Metadata(Box<RawValue>);

impl Metadata {
    pub fn parse(text: &str) -> Result<Self, String> {
        if text.len() > MAX_METADATA_BYTES {
            return Err(format!("must be at most {MAX_METADATA_BYTES} bytes"));
        }
        if !serde_json::from_str::<serde_json::Value>(text).map_err(|error| error.to_string())?.is_object() {
            return Err("must be a JSON object".into());
        }
        // In valid JSON a line break is only ever white space, and it would break JSON Lines.
        RawValue::from_string(text.replace(['\n', '\r'], "")).map(Self).map_err(|error| error.to_string())
    }

    pub fn text(&self) -> &str {
        self.0.get()
    }

    /// The same text for the same object, whatever its spacing and order of keys.
    pub fn canonical(&self) -> String {
        serde_json::from_str::<serde_json::Value>(self.text()).expect("checked when parsed").to_string()
    }
}

impl PartialEq for Metadata {
    fn eq(&self, other: &Self) -> bool {
        self.canonical() == other.canonical()
    }
}

impl<'de> Deserialize<'de> for Metadata {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Self::parse(Box::<RawValue>::deserialize(deserializer)?.get()).map_err(D::Error::custom)
    }
}
