//! The crate's hash function, BLAKE3. It is cryptographic, so a stored digest does not reveal the
//! hashed value.

#![forbid(clippy::disallowed_methods, clippy::disallowed_types)]

pub use blake3::Hash as Digest;

/// Hashes a sequence of fields. Each is prefixed with its length, so `["ab", "c"]` and
/// `["a", "bc"]` have different digests.
#[derive(Default, Clone)]
pub struct Hasher(blake3::Hasher);

impl Hasher {
    pub fn add_field(&mut self, bytes: impl AsRef<[u8]>) -> &mut Self {
        let bytes = bytes.as_ref();
        self.0.update(&(bytes.len() as u64).to_le_bytes()).update(bytes);
        self
    }

    pub fn finish(&self) -> Digest {
        self.0.finalize()
    }
}

/// Serializes a [`Digest`] as a hexadecimal string: `#[serde(with = "crate::digest::hex")]`.
pub mod hex {
    use serde::{Deserialize, Deserializer, Serializer};

    use super::Digest;

    pub fn serialize<S: Serializer>(digest: &Digest, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&digest.to_hex())
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Digest, D::Error> {
        Digest::from_hex(String::deserialize(deserializer)?).map_err(serde::de::Error::custom)
    }
}
