//! An index as a CPU kernel reads it.

use rayon::prelude::*;
use scull_phi::{DType, Error, Result};

/// Fewer values than this are checked faster than threads are woken.
const PARALLEL_CHECK: usize = 1 << 17;

#[derive(Clone, Copy)]
enum Values<'a> {
    Narrow(&'a [i32]),
    Wide(&'a [i64]),
}

/// Values that pick among `rows` rows. A negative one counts from the end.
#[derive(Clone, Copy)]
pub(crate) struct Index<'a> {
    values: Values<'a>,
    rows: usize,
}

impl<'a> Index<'a> {
    /// `dtype` has been checked to be i32 or i64.
    pub(crate) fn new(bytes: &'a [u8], dtype: DType, rows: usize) -> Self {
        let values = match dtype {
            DType::I32 => Values::Narrow(bytemuck::cast_slice(bytes)),
            _ => Values::Wide(bytemuck::cast_slice(bytes)),
        };
        Self { values, rows }
    }

    pub(crate) fn len(&self) -> usize {
        match self.values {
            Values::Narrow(values) => values.len(),
            Values::Wide(values) => values.len(),
        }
    }

    #[inline]
    fn value(&self, position: usize) -> Option<i64> {
        match self.values {
            Values::Narrow(values) => values.get(position).map(|&value| value.into()),
            Values::Wide(values) => values.get(position).copied(),
        }
    }

    /// The row at this position, unless the value is bad or the index is shorter.
    #[inline]
    pub(crate) fn row(&self, position: usize) -> Option<usize> {
        let (value, rows) = (self.value(position)?, self.rows as u64);
        let row = value.cast_unsigned().wrapping_add(if value < 0 { rows } else { 0 });
        (row < rows).then_some(row as usize)
    }

    /// Fails for the lowest position that holds a bad value.
    pub(crate) fn check(&self, op: &'static str) -> Result<()> {
        let is_bad = |&position: &usize| self.row(position).is_none();
        let first = if self.len() < PARALLEL_CHECK {
            (0..self.len()).find(is_bad)
        } else {
            (0..self.len()).into_par_iter().with_min_len(PARALLEL_CHECK / 2).find_first(is_bad)
        };
        match first.and_then(|position| Some((position as u64, self.value(position)?))) {
            Some((position, value)) => {
                Err(Error::BadIndex { op, position, value, bound: self.rows as u64 })
            }
            None => Ok(()),
        }
    }
}
