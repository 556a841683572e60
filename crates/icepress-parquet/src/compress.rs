//! Compresses and decompresses the bodies of pages.

use std::cell::RefCell;
use std::io::{self, Cursor, Read, Write};

use bytes::Bytes;
use parquet::basic::{Compression, ZstdLevel};
use parquet::errors::{ParquetError, Result};

use crate::error::damaged;

/// A buffer that has grown beyond this is not kept for the next page.
const MAX_KEPT_BYTES: usize = 4 << 20;
/// Hadoop's decoder has a buffer of 256 KiB, which a frame must fit both packed and unpacked.
const LZ4_FRAME_BYTES: usize = 128 << 10;
const BROTLI_BUFFER_BYTES: usize = 4096;
const BROTLI_WINDOW_BITS: u32 = 22;

#[derive(Default)]
struct ZstdCompressor {
    context: zstd::bulk::Compressor<'static>,
    buffer: Vec<u8>,
}

// Setting up a zstd context costs more than a small page does, so each thread keeps its own.
thread_local! {
    static ZSTD_COMPRESSOR: RefCell<ZstdCompressor> = RefCell::default();
    static ZSTD_DECOMPRESSOR: RefCell<zstd::bulk::Decompressor<'static>> = RefCell::default();
}

/// Compresses `page`, and returns what `consume` makes of the compressed bytes. They are only lent,
/// so that their buffer can be reused.
pub(crate) fn compress<T>(
    codec: Compression,
    page: &[u8],
    consume: impl FnOnce(&[u8]) -> T,
) -> Result<T> {
    let compressed = match codec {
        Compression::UNCOMPRESSED => return Ok(consume(page)),
        Compression::ZSTD(level) => return Ok(compress_zstd(level, page, consume)?),
        Compression::SNAPPY => snap::raw::Encoder::new().compress_vec(page)?,
        Compression::LZ4_RAW => lz4_flex::block::compress(page),
        Compression::LZ4 => compress_hadoop_lz4(page),
        Compression::GZIP(level) => {
            let level = flate2::Compression::new(level.compression_level());
            let mut encoder = flate2::write::GzEncoder::new(Vec::new(), level);
            encoder.write_all(page)?;
            encoder.finish()?
        }
        Compression::BROTLI(level) => {
            let mut encoder = brotli::CompressorWriter::new(
                Vec::new(),
                BROTLI_BUFFER_BYTES,
                level.compression_level(),
                BROTLI_WINDOW_BITS,
            );
            encoder.write_all(page)?;
            encoder.into_inner()
        }
        Compression::LZO => return Err(ParquetError::NYI(format!("writing pages as {codec}"))),
    };
    Ok(consume(&compressed))
}

fn compress_zstd<T>(
    level: ZstdLevel,
    page: &[u8],
    consume: impl FnOnce(&[u8]) -> T,
) -> io::Result<T> {
    ZSTD_COMPRESSOR.with_borrow_mut(|ZstdCompressor { context, buffer }| {
        buffer.clear();
        buffer.reserve(zstd::zstd_safe::compress_bound(page.len()));
        context.set_compression_level(level.compression_level())?;
        context.compress_to_buffer(page, buffer)?;

        let outcome = consume(buffer);
        buffer.clear();
        buffer.shrink_to(MAX_KEPT_BYTES);
        Ok(outcome)
    })
}

/// Returns the `size` bytes that `stored` stands for. The first `prefix_size` bytes of `stored` are
/// not compressed.
pub(crate) fn decompress(
    codec: Compression,
    stored: &Bytes,
    prefix_size: usize,
    size: usize,
) -> Result<Bytes> {
    let (prefix, body) = stored.split_at(prefix_size);
    if codec == Compression::UNCOMPRESSED {
        return Ok(stored.clone());
    }
    if size == prefix_size {
        return Ok(stored.slice(..prefix_size));
    }

    let mut page = match codec {
        // These fill a slice. Zeroed memory costs nothing until it is written to.
        Compression::SNAPPY | Compression::LZ4 | Compression::LZ4_RAW => vec![0; size],
        // The others append to a vector.
        _ => Vec::with_capacity(size),
    };
    page.resize(page.len().max(prefix_size), 0);
    page[..prefix_size].copy_from_slice(prefix);

    let expected_size = size - prefix_size;
    let actual_size = match codec {
        Compression::GZIP(_) => {
            let mut decoder = flate2::bufread::MultiGzDecoder::new(body);
            append_stream(&mut decoder, expected_size, &mut page)?
        }
        Compression::BROTLI(_) => {
            let mut decoder = brotli::Decompressor::new(body, BROTLI_BUFFER_BYTES);
            append_stream(&mut decoder, expected_size, &mut page)?
        }
        Compression::ZSTD(_) => ZSTD_DECOMPRESSOR.with_borrow_mut(|context| {
            let mut tail = Cursor::new(&mut page);
            tail.set_position(prefix_size as u64);
            context.decompress_to_buffer(body, &mut tail)
        })?,
        Compression::SNAPPY => {
            snap::raw::Decoder::new().decompress(body, &mut page[prefix_size..])?
        }
        Compression::LZ4_RAW => {
            lz4_flex::block::decompress_into(body, &mut page[prefix_size..]).unwrap_or(0)
        }
        Compression::LZ4 => decompress_any_lz4(body, &mut page[prefix_size..]).unwrap_or(0),
        _ => {
            let what = format!("reading pages that are compressed as {codec}");
            return Err(ParquetError::NYI(what));
        }
    };

    if actual_size != expected_size {
        return damaged("a page does not decompress to the size that its header says");
    }
    Ok(page.into())
}

/// Appends `stream` to `page`, and returns how much was read. Reading stops one byte beyond
/// `expected_size`, which is enough to show that the stream is too long.
fn append_stream(
    stream: &mut dyn Read,
    expected_size: usize,
    page: &mut Vec<u8>,
) -> io::Result<usize> {
    stream.take(expected_size as u64 + 1).read_to_end(page)
}

/// Compresses in Hadoop's framing of LZ4, with one block in each frame, which is all that some
/// readers take.
fn compress_hadoop_lz4(page: &[u8]) -> Vec<u8> {
    let mut stored = Vec::new();
    for piece in page.chunks(LZ4_FRAME_BYTES) {
        let block = lz4_flex::block::compress(piece);
        stored.extend((piece.len() as u32).to_be_bytes());
        stored.extend((block.len() as u32).to_be_bytes());
        stored.extend(block);
    }
    stored
}

/// Tries the three things that writers have meant by `LZ4`: Hadoop's framing, LZ4's own framing,
/// and a bare block. Returns how much of `page` was filled.
fn decompress_any_lz4(body: &[u8], page: &mut [u8]) -> Option<usize> {
    if let Some(filled) = decompress_hadoop_lz4(body, page) {
        return Some(filled);
    }
    if lz4_flex::frame::FrameDecoder::new(body)
        .read_exact(page)
        .is_ok()
    {
        return Some(page.len());
    }
    lz4_flex::block::decompress_into(body, page).ok()
}

/// Decompresses Hadoop's framing of LZ4. A frame is its unpacked size, and then as many blocks as
/// make that size, each after its own size.
fn decompress_hadoop_lz4(mut rest: &[u8], page: &mut [u8]) -> Option<usize> {
    let mut filled = 0;
    while !rest.is_empty() {
        let frame_end = filled + read_hadoop_size(&mut rest)?;
        while filled < frame_end {
            let block_size = read_hadoop_size(&mut rest)?;
            let block = rest.split_off(..block_size)?;
            let room = page.get_mut(filled..frame_end)?;
            filled += lz4_flex::block::decompress_into(block, room).ok()?;
        }
    }
    Some(filled)
}

fn read_hadoop_size(rest: &mut &[u8]) -> Option<usize> {
    let bytes = rest.split_off(..size_of::<u32>())?;
    Some(u32::from_be_bytes(bytes.try_into().ok()?) as usize)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_large_lz4_page_is_cut_into_frames_that_hadoop_can_hold() {
        let page: Vec<u8> = (0..100_000u32).flat_map(u32::to_le_bytes).collect();
        let stored = Bytes::from(compress_hadoop_lz4(&page));
        assert_eq!(stored[..4], (LZ4_FRAME_BYTES as u32).to_be_bytes());
        assert_eq!(
            decompress(Compression::LZ4, &stored, 0, page.len()).unwrap(),
            page
        );
    }

    #[test]
    fn a_frame_of_several_blocks_is_read_as_java_writes_it() {
        let mut stored = 6u32.to_be_bytes().to_vec();
        for piece in ["ice", "box"] {
            let block = lz4_flex::block::compress(piece.as_bytes());
            stored.extend((block.len() as u32).to_be_bytes());
            stored.extend(block);
        }
        assert_eq!(
            decompress(Compression::LZ4, &stored.into(), 0, 6).unwrap(),
            "icebox"
        );
    }
}
