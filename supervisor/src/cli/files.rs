//! Reading the files that users write.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use leasehold_policies::{MAX_FILE_BYTES, Sources, parse_toml};
use serde::de::DeserializeOwned;

use crate::error::{Code, Result};

pub fn policy(path: Option<&Path>) -> Result<Sources> {
    path.map_or_else(|| Ok(Sources::default()), |path| Ok(Sources::gather(&absolute(path), read)?))
}

pub fn toml<T: DeserializeOwned>(path: &Path) -> Result<T> {
    let text = read(path).map_err(|cause| {
        Code::BadRequest.error(
            format_args!("cannot read {}: {cause}", path.display()),
            "name a TOML file of up to 1 MiB, saved as UTF-8",
        )
    })?;
    Ok(parse_toml(&path.display().to_string(), &text)?)
}

pub fn absolute(path: &Path) -> PathBuf {
    std::path::absolute(path).unwrap_or_else(|_| path.into())
}

fn read(path: &Path) -> io::Result<String> {
    let text = io::read_to_string(File::open(path)?.take(MAX_FILE_BYTES + 1))?;
    if text.len() as u64 > MAX_FILE_BYTES {
        Err(io::Error::other("it is over 1 MiB"))
    } else {
        Ok(text)
    }
}
