//! Reads the fields of gatework's binary records. Integers are little-endian.

use crate::digest::Digest;

/// The unread input. Each method returns `None` if the input is too short.
pub struct ByteReader<'a>(pub &'a [u8]);

impl<'a> ByteReader<'a> {
    pub fn read_array<const N: usize>(&mut self) -> Option<[u8; N]> {
        let (head, rest) = self.0.split_first_chunk()?;
        self.0 = rest;
        Some(*head)
    }

    pub fn read_u8(&mut self) -> Option<u8> {
        self.0.split_off_first().copied()
    }

    pub fn read_u64(&mut self) -> Option<u64> {
        self.read_array().map(u64::from_le_bytes)
    }

    pub fn read_digest(&mut self) -> Option<Digest> {
        self.read_array().map(Digest::from_bytes)
    }

    /// Reads a byte string that [`append_bytes`] wrote.
    pub fn read_bytes(&mut self) -> Option<&'a [u8]> {
        let length = u32::from_le_bytes(self.read_array()?);
        self.0.split_off(..length as usize)
    }
}

/// Appends `bytes` to `buffer`, preceded by their length.
pub fn append_bytes(buffer: &mut Vec<u8>, bytes: &[u8]) {
    buffer.extend_from_slice(&(bytes.len() as u32).to_le_bytes());
    buffer.extend_from_slice(bytes);
}
