//! The axes of an output and its inputs, in the order of the output's memory.

use std::ops::{Deref, DerefMut};

use scull_phi::Shape;

/// The output, and then two inputs.
pub(super) const OPERANDS: usize = 3;

/// A number of elements for each operand.
pub(super) type Offsets = [usize; OPERANDS];

#[derive(Clone, Copy)]
pub(super) struct Axis {
    pub(super) len: usize,
    pub(super) strides: Offsets,
}

impl Axis {
    pub(super) const UNIT: Self = Self { len: 1, strides: [1; OPERANDS] };

    #[inline]
    pub(super) fn advance(&self, offsets: Offsets, steps: usize) -> Offsets {
        std::array::from_fn(|operand| offsets[operand] + steps * self.strides[operand])
    }
}

/// The innermost comes first. There is at least one, and none is empty.
#[derive(Clone, Copy)]
pub(super) struct Axes {
    axes: [Axis; Shape::MAX_RANK],
    rank: usize,
}

impl Axes {
    /// The fewest axes that reach the same elements. `shape` is not empty, and an operand with no
    /// strides has zeros.
    pub(super) fn merged(shape: &[usize], strides: [&[usize]; OPERANDS]) -> Self {
        let axis = |at: usize| Axis {
            len: shape[at],
            strides: strides.map(|strides| strides.get(at).copied().unwrap_or(0)),
        };
        let mut given = Self::of((0..shape.len()).rev().map(axis));
        given.sort_unstable_by_key(|axis| axis.strides[0]);
        let mut merged = Self { rank: 1, ..given };
        for &next in &given[1..] {
            let last = &mut merged.axes[merged.rank - 1];
            if last.advance([0; OPERANDS], last.len) == next.strides {
                last.len *= next.len;
            } else {
                merged.axes[merged.rank] = next;
                merged.rank += 1;
            }
        }
        merged
    }

    /// It leaves out those along which no step is taken.
    pub(super) fn of(given: impl Iterator<Item = Axis>) -> Self {
        let (mut axes, mut rank) = ([Axis::UNIT; Shape::MAX_RANK], 0);
        for axis in given.filter(|axis| axis.len > 1) {
            axes[rank] = axis;
            rank += 1;
        }
        Self { axes, rank: rank.max(1) }
    }

    pub(super) fn count(&self) -> usize {
        self.iter().map(|axis| axis.len).product()
    }

    /// The place with this number among those of the axes from `first` on.
    #[inline]
    pub(super) fn locate(&self, mut number: usize, first: usize) -> Offsets {
        self.iter().skip(first).fold([0; OPERANDS], |offsets, axis| {
            let steps = number % axis.len;
            number /= axis.len;
            axis.advance(offsets, steps)
        })
    }

    /// Calls `visit` with parts of at most `most` places that cover these, and with where each
    /// starts. They come in the order of the places.
    #[cfg(any(feature = "cuda", test))]
    pub(super) fn for_each_piece<E>(
        &self,
        origin: Offsets,
        most: usize,
        visit: &mut impl FnMut(Offsets, &Self) -> Result<(), E>,
    ) -> Result<(), E> {
        let Some((outer, inner)) = self.split_last().filter(|_| self.count() > most) else {
            return visit(origin, self);
        };
        let step = (most / (self.count() / outer.len)).max(1);
        (0..outer.len).step_by(step).try_for_each(|start| {
            let part = Axis { len: step.min(outer.len - start), ..*outer };
            let piece = Self::of(inner.iter().copied().chain([part]));
            piece.for_each_piece(outer.advance(origin, start), most, visit)
        })
    }

    /// If an input is transposed, makes the axis that it is quick to read along the second. Then a
    /// walk in tiles of the first two uses whole cache lines on both sides.
    pub(super) fn arrange_for_tiles(&mut self) -> bool {
        const SHORTEST_SIDE: usize = 16;
        let quickest = (1..OPERANDS).find_map(|input| {
            let stepped = (0..self.rank).filter(|&at| self[at].strides[input] > 0);
            let at = stepped.min_by_key(|&at| self[at].strides[input])?;
            (self[at].strides[input] < self[0].strides[input]).then_some(at)
        });
        let found = quickest.filter(|&at| self[at].len.min(self[0].len) >= SHORTEST_SIDE);
        found.inspect(|&at| self[1..=at].rotate_right(1)).is_some()
    }

    /// Whether an operand can be used `pack` elements at a time along axis `near`, if its first
    /// element is aligned for that.
    pub(super) fn packs(&self, operand: usize, near: usize, pack: usize) -> bool {
        let keeps_alignment =
            |(at, axis): (usize, &Axis)| at == near || axis.strides[operand].is_multiple_of(pack);
        self[near].strides[operand] == 1 && self.iter().enumerate().all(keeps_alignment)
    }
}

impl Deref for Axes {
    type Target = [Axis];

    #[inline]
    fn deref(&self) -> &[Axis] {
        &self.axes[..self.rank]
    }
}

impl DerefMut for Axes {
    #[inline]
    fn deref_mut(&mut self) -> &mut [Axis] {
        &mut self.axes[..self.rank]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn places(origin: Offsets, axes: &Axes) -> impl Iterator<Item = Offsets> {
        let shifted =
            move |at: Offsets| std::array::from_fn(|operand| origin[operand] + at[operand]);
        (0..axes.count()).map(|number| axes.locate(number, 0)).map(shifted)
    }

    #[test]
    fn pieces_of_any_size_cover_the_places_in_order() {
        let axes = Axes::merged(&[3, 5, 7], [&[35, 7, 1], &[1, 3, 15], &[0, 1, 0]]);
        for most in 1..110 {
            let mut met = Vec::new();
            let Ok(()) = axes.for_each_piece([0; OPERANDS], most, &mut |origin, piece| {
                assert!(piece.count() <= most);
                met.extend(places(origin, piece));
                Ok::<_, std::convert::Infallible>(())
            });
            assert!(met.into_iter().eq(places([0; OPERANDS], &axes)), "{most}");
        }
    }
}
