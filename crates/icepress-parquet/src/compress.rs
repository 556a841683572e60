//! Page compression.

use std::cell::RefCell;
use std::io::{Cursor, Read, Write};

use bytes::Bytes;
use parquet::basic::Compression;
use parquet::errors::ParquetError;

use crate::{Result, damaged};

/// A buffer that has grown beyond this is not kept for the next page.
const MAX_KEPT_BYTES: usize = 4 << 20;

/// Hadoop's decoder has a buffer of 256 KiB, which a frame must fit both packed and unpacked.
const LZ4_FRAME_BYTES: usize = 128 << 10;

thread_local! {
    /// Setting up a zstd context costs more than a small page does.
    static COMPRESSOR: RefCell<(zstd::bulk::Compressor<'static>, Vec<u8>)> = RefCell::default();
    static DECOMPRESSOR: RefCell<zstd::bulk::Decompressor<'static>> = RefCell::default();
}

/// Lends the compressed page to `then`.
pub(crate) fn compress<T>(
    codec: Compression,
    page: &[u8],
    then: impl FnOnce(&[u8]) -> T,
) -> Result<T> {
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
        Compression::LZ4 => then(&hadoop_lz4(page)),
        Compression::GZIP(level) => {
            let level = flate2::Compression::new(level.compression_level());
            let mut encoder = flate2::write::GzEncoder::new(Vec::new(), level);
            encoder.write_all(page)?;
            then(&encoder.finish()?)
        }
        Compression::BROTLI(level) => {
            let mut encoder =
                brotli::CompressorWriter::new(Vec::new(), 4096, level.compression_level(), 22);
            encoder.write_all(page)?;
            then(&encoder.into_inner())
        }
        Compression::LZO => return Err(ParquetError::NYI(format!("writing pages as {codec}"))),
    })
}

/// Gives the `size` bytes that `stored` stands for. Its first `plain` bytes are not compressed.
pub(crate) fn decompress(
    codec: Compression,
    stored: &Bytes,
    plain: usize,
    size: usize,
) -> Result<Bytes> {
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
    let (room, mut read) = (size - plain, |stream: &mut dyn Read| {
        stream
            .take((size - plain) as u64 + 1)
            .read_to_end(&mut page)
    });
    let made = match codec {
        Compression::GZIP(_) => read(&mut flate2::bufread::MultiGzDecoder::new(body))?,
        Compression::BROTLI(_) => read(&mut brotli::Decompressor::new(body, 4096))?,
        Compression::ZSTD(_) => DECOMPRESSOR.with_borrow_mut(|context| {
            let mut tail = Cursor::new(&mut page);
            tail.set_position(plain as u64);
            context.decompress_to_buffer(body, &mut tail)
        })?,
        Compression::SNAPPY => snap::raw::Decoder::new().decompress(body, &mut page[plain..])?,
        Compression::LZ4_RAW => {
            lz4_flex::block::decompress_into(body, &mut page[plain..]).unwrap_or_default()
        }
        Compression::LZ4 => any_lz4(body, &mut page[plain..]).unwrap_or_default(),
        _ => {
            return Err(ParquetError::NYI(format!(
                "reading pages that are compressed as {codec}"
            )));
        }
    };
    if made == room {
        Ok(page.into())
    } else {
        damaged("a page does not decompress to the size that its header says")
    }
}

/// Hadoop's framing of LZ4, with one block in each frame, which is all that some readers take.
fn hadoop_lz4(page: &[u8]) -> Vec<u8> {
    let mut stored = Vec::new();
    for piece in page.chunks(LZ4_FRAME_BYTES) {
        let block = lz4_flex::block::compress(piece);
        stored.extend((piece.len() as u32).to_be_bytes());
        stored.extend((block.len() as u32).to_be_bytes());
        stored.extend(block);
    }
    stored
}

/// A frame is its unpacked size, and then as many blocks as make that, each after its own size.
fn unpack_hadoop_lz4(mut rest: &[u8], page: &mut [u8]) -> Option<usize> {
    let next_size =
        |rest: &mut &[u8]| Some(u32::from_be_bytes(rest.split_off(..4)?.try_into().ok()?) as usize);
    let mut made = 0;
    while !rest.is_empty() {
        let frame_end = made + next_size(&mut rest)?;
        while made < frame_end {
            let block_size = next_size(&mut rest)?;
            made += lz4_flex::block::decompress_into(
                rest.split_off(..block_size)?,
                page.get_mut(made..frame_end)?,
            )
            .ok()?;
        }
    }
    Some(made)
}

/// Writers have meant three things by `LZ4`: Hadoop's framing, LZ4's own, and a bare block.
fn any_lz4(body: &[u8], page: &mut [u8]) -> Option<usize> {
    unpack_hadoop_lz4(body, page)
        .or_else(|| {
            lz4_flex::frame::FrameDecoder::new(body)
                .read_exact(page)
                .ok()
                .map(|()| page.len())
        })
        .or_else(|| lz4_flex::block::decompress_into(body, page).ok())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_large_lz4_page_is_cut_into_frames_that_hadoop_can_hold() {
        let page: Vec<u8> = (0..100_000u32).flat_map(u32::to_le_bytes).collect();
        let stored = Bytes::from(hadoop_lz4(&page));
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
