//! Writing objects to a pack. libgit2's own builder always compresses hard, which would take longer
//! than all the rest of a small checkpoint. Its indexer still checks and names the result.

use std::io::Write;
use std::path::Path;

use flate2::Compression;
use flate2::write::ZlibEncoder;
use git2::{Indexer, ObjectType};
use sha1::{Digest, Sha1};

use crate::error::{Cannot, Result};

/// See gitformat-pack(5).
pub struct Pack {
    indexer: Indexer<'static>,
    checksum: Sha1,
    zlib: ZlibEncoder<Vec<u8>>,
}

impl Pack {
    /// One that is to have just `count` objects, and go to `folder` with its index.
    pub fn new(folder: &Path, count: usize) -> Result<Self> {
        let mut pack = Self {
            indexer: Indexer::new(None, folder, 0, false)?,
            checksum: Sha1::new(),
            zlib: ZlibEncoder::new(Vec::new(), Compression::fast()),
        };
        let count = u32::try_from(count).cannot("count a pack's objects")?;
        pack.put(&[*b"PACK", 2u32.to_be_bytes(), count.to_be_bytes()].concat()).map(|()| pack)
    }

    pub fn add(&mut self, kind: ObjectType, content: &[u8]) -> Result<()> {
        // The kind and the size, in bytes whose top bit says that another follows.
        let (header, size) = (self.zlib.get_mut(), content.len());
        let (mut byte, mut rest) = ((kind.raw() as u8) << 4 | size as u8 & 0x0f, size >> 4);
        while rest > 0 {
            header.push(byte | 0x80);
            (byte, rest) = (rest as u8 & 0x7f, rest >> 7);
        }
        header.push(byte);
        let entry = self.zlib.write_all(content).and_then(|()| self.zlib.reset(Vec::new()));
        self.put(&entry.cannot("compress an object")?)
    }

    pub fn finish(mut self) -> Result<()> {
        self.put(&self.checksum.clone().finalize())?;
        Ok(self.indexer.commit().map(drop)?)
    }

    fn put(&mut self, bytes: &[u8]) -> Result<()> {
        self.checksum.update(bytes);
        self.indexer.write_all(bytes).cannot("write a pack")
    }
}
