//! Writing an output that may be too large for the caches.

use std::marker::PhantomData;

use bytemuck::{Pod, cast_slice, cast_slice_mut};

use super::fetch::{CACHE_LINE, Lookahead};

/// An output of this size would leave the caches before anything read it.
const STREAMED_BYTES: usize = 16 << 20;
/// A shorter piece is streamed only if it is whole lines: its ragged ends would cost too much.
const LONG_BYTES: usize = 1024;

/// Writes pieces of an output. For a large one it streams them past the caches, which spares
/// reading each line before it is overwritten.
///
/// Streamed stores are ordered only by the fence in its `Drop`, so it keeps what it has written
/// borrowed until then. Use it in a function that is compiled for AVX too, or each store is a call.
pub(crate) struct Writer<'a> {
    streams: bool,
    written: PhantomData<&'a mut [u8]>,
}

impl<'a> Writer<'a> {
    /// `output_bytes` counts what all threads write.
    #[inline(always)]
    pub(crate) fn new(output_bytes: usize) -> Self {
        Self {
            streams: output_bytes >= STREAMED_BYTES && stream::is_supported(),
            written: PhantomData,
        }
    }

    /// Whether short pieces of this size, one after another, would be streamed.
    #[inline(always)]
    pub(crate) fn streams_rows_of(&self, bytes: usize) -> bool {
        self.streams && bytes.is_multiple_of(CACHE_LINE)
    }

    /// Fills `out` from the front of `source`.
    #[inline(always)]
    pub(crate) fn copy<T: Pod>(&mut self, out: &'a mut [T], source: &[T]) {
        self.write(cast_slice_mut(out), Some(cast_slice(source)), None);
    }

    /// Meanwhile it fetches the rows that come `next`.
    #[inline(always)]
    pub(crate) fn copy_and_fetch(&mut self, out: &'a mut [u8], source: &[u8], next: &Lookahead) {
        self.write(out, Some(source), Some(next));
    }

    #[inline(always)]
    pub(crate) fn zero<T: Pod>(&mut self, out: &'a mut [T]) {
        self.write(cast_slice_mut(out), None, None);
    }

    #[inline(always)]
    fn write(&mut self, out: &'a mut [u8], source: Option<&[u8]>, next: Option<&Lookahead>) {
        let plain = |out: &mut [u8], start: usize| match source {
            Some(source) => out.copy_from_slice(&source[start..][..out.len()]),
            None => out.fill(0),
        };
        let is_lines = (out.as_ptr().addr() | out.len()).is_multiple_of(CACHE_LINE);
        if !self.streams || !is_lines && out.len() < LONG_BYTES {
            if let Some(next) = next {
                next.steps_from(0);
            }
            return plain(out, 0);
        }
        let (mut out, mut done) = (out, 0);
        if !is_lines {
            done = out.as_ptr().addr().wrapping_neg() % CACHE_LINE;
            let end = out.len() - (out.len() - done) % CACHE_LINE;
            plain(&mut out[..done], 0);
            plain(&mut out[end..], end);
            out = &mut out[done..end];
        }
        for (nth, line) in out.as_chunks_mut::<CACHE_LINE>().0.iter_mut().enumerate() {
            let start = done + nth * CACHE_LINE;
            if let Some(next) = next {
                next.step(nth);
            }
            let bytes =
                source.map_or(&[0; CACHE_LINE][..], |source| &source[start..][..CACHE_LINE]);
            // SAFETY: streaming is supported, the line is aligned, and it stays borrowed until
            // the fence.
            unsafe { stream::line(line, bytemuck::pod_read_unaligned(bytes)) };
        }
        if let Some(next) = next {
            next.steps_from(out.len() / CACHE_LINE);
        }
    }
}

impl Drop for Writer<'_> {
    #[inline(always)]
    fn drop(&mut self) {
        if self.streams {
            stream::fence();
        }
    }
}

#[cfg(target_arch = "x86_64")]
mod stream {
    use std::arch::x86_64::{__m256i, _mm_sfence, _mm256_stream_si256};

    pub(super) fn is_supported() -> bool {
        is_x86_feature_detected!("avx")
    }

    /// # Safety
    /// It is supported, `out` is aligned to its size, and nothing uses `out` before a [`fence`].
    #[inline(always)]
    pub(super) unsafe fn line(out: &mut [u8; super::CACHE_LINE], halves: [__m256i; 2]) {
        let out = out.as_mut_ptr().cast::<__m256i>();
        // SAFETY: both halves are inside `out`, and the caller vouches for the rest.
        unsafe {
            _mm256_stream_si256(out, halves[0]);
            _mm256_stream_si256(out.add(1), halves[1]);
        }
    }

    pub(super) fn fence() {
        // SAFETY: every x86-64 has it.
        unsafe { _mm_sfence() }
    }
}

/// Other processors notice by themselves when whole lines are overwritten.
#[cfg(not(target_arch = "x86_64"))]
mod stream {
    pub(super) fn is_supported() -> bool {
        false
    }

    pub(super) unsafe fn line(out: &mut [u8; super::CACHE_LINE], bytes: [u8; super::CACHE_LINE]) {
        *out = bytes;
    }

    pub(super) fn fence() {}
}

/// Cuts the first `len` elements off `rest`, for as long as `rest` was borrowed.
#[inline(always)]
pub(crate) fn cut<'a, T>(rest: &mut &'a mut [T], len: usize) -> &'a mut [T] {
    let (front, back) = std::mem::take(rest).split_at_mut(len);
    *rest = back;
    front
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_streamed_piece_is_written_exactly_at_any_alignment() {
        let source: Vec<u8> = (0..2048).map(|byte| (byte % 251) as u8 + 1).collect();
        for start in 0..2 * CACHE_LINE {
            for len in [0, 1, 64, 128, 1023, 1024, 1025, 1100] {
                let (mut out, mut expected) = (vec![u8::MAX; 4096], vec![u8::MAX; 4096]);
                expected[start..][..len].copy_from_slice(&source[..len]);
                expected[start + len..][..len].fill(0);

                let (mut rest, mut writer) = (&mut out[start..], Writer::new(STREAMED_BYTES));
                writer.copy(cut(&mut rest, len), &source[..len]);
                writer.zero(cut(&mut rest, len));
                drop(writer);
                assert_eq!(out, expected, "{len} bytes from {start}");
            }
        }
    }
}
