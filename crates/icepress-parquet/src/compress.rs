//! Page compression.

use std::cell::RefCell;
use std::io::Write;

use parquet::basic::Compression;
use parquet::errors::ParquetError;

use crate::Result;

thread_local! {
    /// Setting up a zstd context costs more than compressing a small page.
    static ZSTD: RefCell<zstd::bulk::Compressor<'static>> = RefCell::default();
}

pub(crate) fn compress(codec: Compression, page: Vec<u8>) -> Result<Vec<u8>> {
    Ok(match codec {
        Compression::UNCOMPRESSED => page,
        Compression::ZSTD(level) => ZSTD.with_borrow_mut(|context| {
            context.set_compression_level(level.compression_level())?;
            context.compress(&page)
        })?,
        Compression::SNAPPY => snap::raw::Encoder::new().compress_vec(&page)?,
        Compression::LZ4_RAW => lz4_flex::block::compress(&page),
        Compression::GZIP(level) => {
            let level = flate2::Compression::new(level.compression_level());
            let mut encoder = flate2::write::GzEncoder::new(Vec::new(), level);
            encoder.write_all(&page)?;
            encoder.finish()?
        }
        Compression::BROTLI(level) => {
            let mut encoder = brotli::CompressorWriter::new(Vec::new(), 4096, level.compression_level(), 22);
            encoder.write_all(&page)?;
            encoder.into_inner()
        }
        Compression::LZO | Compression::LZ4 => return Err(ParquetError::NYI(format!("writing pages as {codec}"))),
    })
}
