//! Each rank's output in files of its own, laid out as Open MPI 4 does.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use crate::protocol::Stream;
use crate::{Error, OutputFiles, Result};

/// The files of a job.
pub struct Files {
    directory: PathBuf,
    /// Ranks are padded with zeros to this many digits, so that a listing has them in order.
    digits: usize,
    /// Whether the output also goes to the launcher's own streams.
    pub copies: bool,
}

impl Files {
    /// Makes two empty files for each of `ranks` ranks.
    pub fn create(wanted: &OutputFiles, ranks: u32) -> Result<Self> {
        let directory = wanted.directory.join(if wanted.has_job_directory { "1" } else { "" });
        let files = Self { directory, digits: ranks.to_string().len(), copies: wanted.copies };
        for rank in 0..ranks {
            for path in [Stream::Out, Stream::Err].map(|stream| files.path(rank, stream)) {
                let folder = path.parent().map_or(Ok(()), fs::create_dir_all);
                folder.and_then(|()| File::create(&path)).map_err(|error| cannot_write(&path, error))?;
            }
        }
        Ok(files)
    }

    /// Opens the file each time, since a job may have more ranks than the launcher has descriptors.
    pub fn append(&self, rank: u32, stream: Stream, bytes: &[u8]) -> Result<()> {
        let path = self.path(rank, stream);
        let file = File::options().append(true).create(true).open(&path);
        file.and_then(|mut file| file.write_all(bytes)).map_err(|error| cannot_write(&path, error))
    }

    fn path(&self, rank: u32, stream: Stream) -> PathBuf {
        let name = if stream == Stream::Out { "stdout" } else { "stderr" };
        self.directory.join(format!("rank.{rank:0digits$}/{name}", digits = self.digits))
    }
}

fn cannot_write(path: &Path, source: io::Error) -> Error {
    Error::Write { path: path.to_owned(), source }
}
