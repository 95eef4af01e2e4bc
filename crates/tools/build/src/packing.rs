//! How images are compressed.

use std::io::{self, Write};

use lzma_rust2::{LzipOptions, LzipWriter};

#[derive(Debug, Clone, Copy)]
pub(crate) enum Packing {
    Zlib,
    /// Its window spans a whole image, so it finds what the instances of a template share.
    Lzip,
}

impl Packing {
    pub(crate) fn extension(self) -> &'static str {
        match self {
            Self::Zlib => "z",
            Self::Lzip => "lz",
        }
    }

    /// The function of `Image` that takes such bytes.
    pub(crate) fn constructor(self) -> &'static str {
        match self {
            Self::Zlib => "new",
            Self::Lzip => "lzip",
        }
    }

    pub(crate) fn pack(self, image: &[u8]) -> io::Result<Vec<u8>> {
        match self {
            Self::Zlib => Ok(miniz_oxide::deflate::compress_to_vec_zlib(image, 10)),
            Self::Lzip => {
                let mut writer = LzipWriter::new(Vec::new(), LzipOptions::with_preset(6));
                writer.write_all(image)?;
                writer.finish()
            }
        }
    }
}
