//! Cutting a mutable view into parts that are borrowed apart.

use std::iter::FusedIterator;

use scull_platform::{Error, Result};

use super::StridedViewMut;
use crate::TensorViewMut;

impl StridedViewMut<'_> {
    /// The places before `middle` along an axis, and the rest. Threads may use the two at once.
    pub fn split_at_mut(self, axis: isize, middle: usize) -> Result<(Self, Self)> {
        let geometry = self.geometry;
        // SAFETY: the two get different elements, and a strided view uses only its own.
        let [front, back] = unsafe { self.span.into_aliases() }.map(|span| Self { geometry, span });
        Ok((front.slice(axis, ..middle, 1)?, back.slice(axis, middle.., 1)?))
    }

    /// Parts of `len` places along an axis. The last may be shorter.
    pub fn chunks_mut(self, axis: isize, len: usize) -> Result<Chunks<Self>> {
        let left = self.shape()[self.shape().axis(axis)?];
        Chunks::new(self, axis, left, len, Self::split_at_mut)
    }
}

impl TensorViewMut<'_> {
    /// The rows before `middle`, and the rest. Threads may use the two at once.
    pub fn split_at_mut(self, middle: usize) -> Result<(Self, Self)> {
        let ((front, bytes), (back, _)) = (self.meta.rows(..middle)?, self.meta.rows(middle..)?);
        let (before, after) = self.storage.split_at_mut(bytes.end)?;
        Ok((Self { meta: front, storage: before }, Self { meta: back, storage: after }))
    }

    /// Parts of `rows` rows. The last may be shorter.
    pub fn chunks_mut(self, rows: usize) -> Result<Chunks<Self>> {
        let left = self.shape()[self.shape().axis(0)?];
        Chunks::new(self, 0, left, rows, |view, _, middle| view.split_at_mut(middle))
    }
}

type Split<V> = fn(V, isize, usize) -> Result<(V, V)>;

/// The parts that `chunks_mut` cuts a mutable view into.
#[derive(Debug)]
pub struct Chunks<V> {
    rest: Option<V>,
    axis: isize,
    /// The length of that axis in the rest.
    left: usize,
    len: usize,
    split: Split<V>,
}

impl<V> Chunks<V> {
    fn new(view: V, axis: isize, left: usize, len: usize, split: Split<V>) -> Result<Self> {
        if len == 0 {
            return Err(Error::invalid_argument("chunks", "the length of a chunk is zero"));
        }
        Ok(Self { rest: Some(view), axis, left, len, split })
    }
}

impl<V> Iterator for Chunks<V> {
    type Item = V;

    fn next(&mut self) -> Option<V> {
        let len = self.len.min(self.left);
        let rest = self.rest.take().filter(|_| len > 0)?;
        let (chunk, rest) = (self.split)(rest, self.axis, len).expect("the axis is that long");
        (self.rest, self.left) = (Some(rest), self.left - len);
        Some(chunk)
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        let chunks = self.left.div_ceil(self.len);
        (chunks, Some(chunks))
    }
}

impl<V> ExactSizeIterator for Chunks<V> {}

impl<V> FusedIterator for Chunks<V> {}
