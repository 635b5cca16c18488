//! The running executable, as a file to upload to hosts.

use std::fs::File;
use std::io::Write;
use std::os::unix::fs::{FileExt, MetadataExt};

use anyhow::{Context, Result, anyhow};

use crate::config::predicate::Platform;
use crate::digest::Hasher;
use crate::process::get_current_exe;
use crate::remote::framing::BUFFER_SIZE;
use crate::remote::protocol::bootstrap::RunnerBinary;

/// An open handle to the running executable. It stays valid if a gate rebuilds the file.
pub struct Executable {
    file: File,
    pub description: RunnerBinary,
}

impl Executable {
    /// `platform` is the platform of the local machine.
    pub fn open(platform: &Platform) -> Result<Self> {
        let file = File::open(get_current_exe()?).context("cannot read the running executable")?;
        let metadata = file.metadata()?;
        let stat_fields =
            [metadata.len(), metadata.ino(), metadata.mtime() as u64, metadata.mtime_nsec() as u64];
        let digest =
            Hasher::default().add_field(stat_fields.map(u64::to_le_bytes).as_flattened()).finish();
        let description = RunnerBinary {
            platform: platform.clone(),
            build_id: digest.to_hex()[..16].to_owned(),
            length: metadata.len(),
        };
        Ok(Executable { file, description })
    }

    /// Writes the content of the executable to `writer`.
    pub fn write_to(&self, writer: &mut impl Write) -> Result<()> {
        let length = self.description.length;
        let mut buffer = vec![0; BUFFER_SIZE];
        // Concurrent connections share the file, so they cannot use its offset.
        for offset in (0..length).step_by(BUFFER_SIZE) {
            let chunk = &mut buffer[..BUFFER_SIZE.min((length - offset) as usize)];
            // The `io::Error` is not kept as the source, because the caller would treat its
            // `UnexpectedEof` as a closed connection.
            self.file
                .read_exact_at(chunk, offset)
                .map_err(|error| anyhow!("cannot read the running executable: {error}"))?;
            writer.write_all(chunk)?;
        }
        Ok(())
    }
}
