//! Page compression.

use std::cell::RefCell;
use std::io::{Cursor, Read, Write};

use bytes::Bytes;
use parquet::basic::Compression;
use parquet::errors::ParquetError;

use crate::{Result, damaged};

/// A buffer that has grown beyond this is not kept for the next page.
const MAX_KEPT_BYTES: usize = 4 << 20;

thread_local! {
    /// Setting up a zstd context costs more than a small page does.
    static COMPRESSOR: RefCell<(zstd::bulk::Compressor<'static>, Vec<u8>)> = RefCell::default();
    static DECOMPRESSOR: RefCell<zstd::bulk::Decompressor<'static>> = RefCell::default();
}

/// Lends the compressed page to `then`.
pub(crate) fn compress<T>(codec: Compression, page: &[u8], then: impl FnOnce(&[u8]) -> T) -> Result<T> {
    Ok(match codec {
        Compression::UNCOMPRESSED => then(page),
        Compression::ZSTD(level) => COMPRESSOR.with_borrow_mut(|(context, buffer)| {
            buffer.clear();
            buffer.reserve(zstd::zstd_safe::compress_bound(page.len()));
            context.set_compression_level(level.compression_level())?;
            context.compress_to_buffer(page, buffer)?;
            let outcome = then(buffer);
            buffer.clear();
            buffer.shrink_to(MAX_KEPT_BYTES);
            std::io::Result::Ok(outcome)
        })?,
        Compression::SNAPPY => then(&snap::raw::Encoder::new().compress_vec(page)?),
        Compression::LZ4_RAW => then(&lz4_flex::block::compress(page)),
        Compression::GZIP(level) => {
            let level = flate2::Compression::new(level.compression_level());
            let mut encoder = flate2::write::GzEncoder::new(Vec::new(), level);
            encoder.write_all(page)?;
            then(&encoder.finish()?)
        }
        Compression::BROTLI(level) => {
            let mut encoder = brotli::CompressorWriter::new(Vec::new(), 4096, level.compression_level(), 22);
            encoder.write_all(page)?;
            then(&encoder.into_inner())
        }
        Compression::LZO | Compression::LZ4 => return Err(ParquetError::NYI(format!("writing pages as {codec}"))),
    })
}

/// Gives the `size` bytes that `stored` stands for. Its first `plain` bytes are not compressed.
pub(crate) fn decompress(codec: Compression, stored: &Bytes, plain: usize, size: usize) -> Result<Bytes> {
    let (prefix, body) = stored.split_at(plain);
    let mut page = match codec {
        Compression::UNCOMPRESSED => return Ok(stored.clone()),
        _ if size == plain => return Ok(stored.slice(..plain)),
        // Zeroed memory costs nothing until it is written to.
        Compression::SNAPPY | Compression::LZ4 | Compression::LZ4_RAW => vec![0; size],
        _ => Vec::with_capacity(size),
    };
    page.resize(page.len().max(plain), 0);
    page[..plain].copy_from_slice(prefix);
    let (room, mut read) =
        (size - plain, |stream: &mut dyn Read| stream.take((size - plain) as u64 + 1).read_to_end(&mut page));
    let made = match codec {
        Compression::GZIP(_) => read(&mut flate2::bufread::MultiGzDecoder::new(body))?,
        Compression::BROTLI(_) => read(&mut brotli::Decompressor::new(body, 4096))?,
        Compression::ZSTD(_) => DECOMPRESSOR.with_borrow_mut(|context| {
            let mut tail = Cursor::new(&mut page);
            tail.set_position(plain as u64);
            context.decompress_to_buffer(body, &mut tail)
        })?,
        Compression::SNAPPY => snap::raw::Decoder::new().decompress(body, &mut page[plain..])?,
        Compression::LZ4_RAW => lz4_flex::block::decompress_into(body, &mut page[plain..]).unwrap_or_default(),
        Compression::LZ4 => any_lz4(body, &mut page[plain..]).unwrap_or_default(),
        _ => return Err(ParquetError::NYI(format!("reading pages that are compressed as {codec}"))),
    };
    if made == room { Ok(page.into()) } else { damaged("a page does not decompress to the size that its header says") }
}

/// Writers have meant three things by `LZ4`: Hadoop's framing, LZ4's own, and a bare block.
fn any_lz4(body: &[u8], page: &mut [u8]) -> Option<usize> {
    let mut hadoop = || {
        let (mut rest, mut made) = (body, 0);
        while !rest.is_empty() {
            let (sizes, blocks) = rest.split_first_chunk::<8>()?;
            let (size, block) = ((u64::from_be_bytes(*sizes) >> 32) as usize, u64::from_be_bytes(*sizes) as u32);
            let (block, later) = blocks.split_at_checked(block as usize)?;
            made += lz4_flex::block::decompress_into(block, &mut page[made..]).ok().filter(|&got| got == size)?;
            rest = later;
        }
        Some(made)
    };
    hadoop()
        .or_else(|| lz4_flex::frame::FrameDecoder::new(body).read_exact(page).ok().map(|()| page.len()))
        .or_else(|| lz4_flex::block::decompress_into(body, page).ok())
}
