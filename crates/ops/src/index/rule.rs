//! How index values name rows.

use scull_phi::{Error, Result, Shape};

/// How index values name rows.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Rule {
    /// The axes that one position addresses, with a value for each. Rows are numbered over them
    /// in row-major order. With no axis, every position names the one row.
    pub(crate) axes: Shape,
    /// Whether a negative value counts from the end of its axis.
    pub(crate) wraps: bool,
    /// A value that names no row and is no error. There is then one axis.
    pub(crate) skip: Option<i64>,
    /// If given, there is one axis, and no value is skipped.
    pub(crate) groups: Option<Groups>,
    /// The positions of the caller's index that each one stands for, so that errors can name those.
    pub(crate) repeats: usize,
}

/// For an index `[count, positions, columns]` into the rows `[count, length, columns]`. A value
/// moves along the middle axis, and its position says the rest.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Groups {
    pub(crate) count: usize,
    pub(crate) positions: usize,
    pub(crate) columns: usize,
}

impl Groups {
    /// The positions of one group.
    #[inline]
    pub(crate) fn len(&self) -> usize {
        self.positions * self.columns
    }
}

impl Rule {
    #[inline]
    pub(crate) fn over(axes: &[usize]) -> Result<Self> {
        Ok(Self { axes: Shape::new(axes)?, wraps: true, skip: None, groups: None, repeats: 1 })
    }

    pub(crate) fn for_embedding(
        op: &'static str,
        rows: usize,
        padding_idx: Option<usize>,
    ) -> Result<Self> {
        if let Some(padding) = padding_idx.filter(|&padding| padding >= rows) {
            return Err(Error::mismatch(op, "padding_idx", format_args!("below {rows}"), padding));
        }
        Ok(Self {
            wraps: false,
            skip: padding_idx.map(|padding| padding as i64),
            ..Self::over(&[rows])?
        })
    }

    /// The rule of an index `[...batch, K]` into `x`, and that batch.
    pub(crate) fn for_tuples<'s>(
        op: &'static str,
        index: &'s Shape,
        x: &[usize],
    ) -> Result<(Self, &'s [usize])> {
        match index.split_last() {
            Some((&depth, batch)) if depth <= x.len() => Ok((Self::over(&x[..depth])?, batch)),
            _ => {
                let expected = format_args!("[..., K] with K at most {}", x.len());
                Err(Error::mismatch(op, "the shape of index", expected, index))
            }
        }
    }

    /// The rule in which this value names no row, and none counts from the end.
    pub(super) fn with_sentinel(self, op: &'static str, sentinel: i64) -> Result<Self> {
        if self.axes.rank() != 1 || self.skip.is_some() {
            let expected = "over one axis, with no padding";
            return Err(Error::mismatch(op, "an index with a sentinel", expected, self));
        }
        Ok(Self { skip: Some(sentinel), wraps: false, ..self })
    }

    #[inline]
    pub(crate) fn rows(&self) -> usize {
        self.axes.element_count() * self.groups.map_or(1, |groups| groups.count * groups.columns)
    }

    /// Whether an index that passed under this rule means the same under `wanted`.
    pub(super) fn serves(&self, wanted: &Self) -> bool {
        self.axes == wanted.axes && self.skip == wanted.skip && (wanted.wraps || !self.wraps)
    }
}

impl std::fmt::Display for Rule {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} {}", if self.wraps { "axes" } else { "an embedding of" }, self.axes)?;
        self.skip.map_or(Ok(()), |skip| write!(f, " with padding {skip}"))
    }
}
