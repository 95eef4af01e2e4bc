//! The lengths of a tensor's axes.

use std::fmt;
use std::hash::{Hash, Hasher};
use std::ops::Deref;

use scull_platform::{Error, Result};

/// The lengths of up to [`MAX_RANK`](Self::MAX_RANK) axes, outermost first. It dereferences to a
/// slice of them.
///
/// The lengths that are not zero multiply to at most `isize::MAX`, so no product of any of them
/// overflows.
#[derive(Clone, Copy, Eq)]
#[repr(C)]
pub struct Shape {
    rank: u8,
    lengths: [usize; Self::MAX_RANK],
}

impl Shape {
    /// The most axes that a tensor can have.
    pub const MAX_RANK: usize = 9;

    /// A shape with these lengths. No lengths give the shape of a scalar.
    #[inline]
    pub fn new(lengths: &[usize]) -> Result<Self> {
        Self::concat(&[lengths])
    }

    /// The shape whose lengths are those of `parts`, one part after another.
    #[inline]
    pub fn concat(parts: &[&[usize]]) -> Result<Self> {
        let rank: usize = parts.iter().map(|part| part.len()).sum();
        if rank > Self::MAX_RANK {
            let reason = format_args!("a tensor has at most {} axes, not {rank}", Self::MAX_RANK);
            return Err(Error::invalid_argument("shape", reason));
        }
        let mut shape = Self { lengths: [0; Self::MAX_RANK], rank: rank as u8 };
        shape
            .lengths
            .iter_mut()
            .zip(parts.iter().copied().flatten())
            .for_each(|(slot, &length)| *slot = length);
        let extent =
            shape.iter().try_fold(1_usize, |product, &length| product.checked_mul(length.max(1)));
        if extent.is_none_or(|extent| isize::try_from(extent).is_err()) {
            return Err(Error::invalid_argument(
                "shape",
                format_args!("{shape} has too many elements to address"),
            ));
        }
        Ok(shape)
    }

    /// The number of axes.
    #[inline]
    pub fn rank(&self) -> usize {
        self.rank.into()
    }

    /// The number of elements, which is 1 for a scalar.
    #[inline]
    pub fn element_count(&self) -> usize {
        self.iter().product()
    }

    /// The number of an axis. A negative one counts from the end.
    #[inline]
    pub fn axis(&self, axis: isize) -> Result<usize> {
        from_either_end("axis", axis, self.rank())
    }
}

/// One of `count` places. A negative `value` counts from the end.
#[inline]
pub(crate) fn from_either_end(what: &'static str, value: isize, count: usize) -> Result<usize> {
    let place =
        if value < 0 { count.checked_add_signed(value) } else { Some(value.unsigned_abs()) };
    place.filter(|&place| place < count).ok_or(Error::OutOfRange {
        what,
        value: value as i128,
        count,
    })
}

impl Deref for Shape {
    type Target = [usize];

    #[inline]
    fn deref(&self) -> &[usize] {
        &self.lengths[..self.rank()]
    }
}

impl PartialEq for Shape {
    /// A loop beats a call to `memcmp` for the few axes that most tensors have.
    #[inline]
    fn eq(&self, other: &Self) -> bool {
        self.rank == other.rank && self.iter().zip(&other.lengths).all(|(own, other)| own == other)
    }
}

impl Hash for Shape {
    fn hash<H: Hasher>(&self, state: &mut H) {
        (**self).hash(state);
    }
}

impl<const N: usize> PartialEq<[usize; N]> for Shape {
    fn eq(&self, lengths: &[usize; N]) -> bool {
        **self == *lengths
    }
}

impl fmt::Display for Shape {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}", &**self)
    }
}

impl fmt::Debug for Shape {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
