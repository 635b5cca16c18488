//! State files with a trailing checksum. They are written atomically, and a corrupt one reads as
//! missing.

use std::path::Path;

use anyhow::Result;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::atomic_write::write_atomically;

/// The length of the trailer: a newline, the checksum in hexadecimal, and another newline.
const TRAILER_LENGTH: usize = 2 * blake3::OUT_LEN + 2;

fn format_trailer(content: &[u8]) -> String {
    format!("\n{}\n", blake3::hash(content))
}

/// Writes `content` and its checksum to `path`, creating missing parent directories.
pub fn write(path: &Path, mut content: Vec<u8>) -> Result<()> {
    content.extend(format_trailer(&content).into_bytes());
    write_atomically(path, content)
}

/// Returns the content without its checksum, or `None` if the file is missing, unreadable or
/// corrupt.
pub fn read(path: &Path) -> Option<Vec<u8>> {
    let mut content = std::fs::read(path).ok()?;
    let trailer = content.split_off(content.len().checked_sub(TRAILER_LENGTH)?);
    (trailer == format_trailer(&content).as_bytes()).then_some(content)
}

/// Like [`write()`], with `value` serialized as JSON.
pub fn write_json(path: &Path, value: &impl Serialize) -> Result<()> {
    write(path, serde_json::to_vec(value)?)
}

/// Like [`read`], and also returns `None` if the content does not deserialize as `T`.
pub fn read_json<T: DeserializeOwned>(path: &Path) -> Option<T> {
    serde_json::from_slice(&read(path)?).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn modified_content_is_rejected_even_if_it_is_valid_json() {
        let file = tempfile::NamedTempFile::new().unwrap();
        write_json(file.path(), &1).unwrap();
        assert_eq!(read_json(file.path()), Some(1));
        let mut bytes = std::fs::read(&file).unwrap();
        bytes[0] = b'2';
        std::fs::write(&file, bytes).unwrap();
        assert_eq!(read_json::<u8>(file.path()), None);
    }
}
