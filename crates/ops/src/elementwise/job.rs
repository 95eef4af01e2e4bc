//! A call as addresses and merged axes, which is all that a kernel keeps of it.

use scull_phi::{DType, Error, Result, StridedView};
use smallvec::SmallVec;

use super::axes::{Axes, Axis, OPERANDS};
use super::{Input, MapArgs, Operator, Source};

/// The types that a copy moves its bytes as, by the logarithm of their size.
const WORDS: [DType; 4] = [DType::U8, DType::U16, DType::U32, DType::U64];

/// One function over one set of axes.
#[derive(Clone, Copy)]
pub(super) struct Job {
    pub(super) axes: Axes,
    /// Those of the first elements. A scalar has 0, and so has an input that is not there.
    pub(super) addresses: [u64; OPERANDS],
    /// The type of the inputs.
    pub(super) from: DType,
    pub(super) to: DType,
    pub(super) operator: Option<Operator>,
    pub(super) scalar: u64,
}

pub(super) type Jobs = SmallVec<[Job; 1]>;

/// A search for the lowest position in a divisor that holds zero.
#[derive(Clone, Copy)]
pub(super) struct ZeroSearch {
    /// The first operand's offsets are positions, and the second's are in the divisor.
    pub(super) axes: Axes,
    pub(super) address: u64,
    pub(super) dtype: DType,
}

impl ZeroSearch {
    pub(super) fn of(args: &MapArgs<'_>) -> Option<Self> {
        let divisor = args.integer_divisor()?;
        let mut position = 1;
        let axes = divisor.shape().iter().zip(divisor.strides()).rev().map(|(&len, &stride)| {
            let strides = [position, stride, 0];
            position *= len;
            // A repeat is never the first zero.
            Axis { len: if stride == 0 { 1 } else { len }, strides }
        });
        Some(Self { axes: Axes::of(axes), address: divisor.address(), dtype: divisor.dtype() })
    }
}

/// `tensor` in the shape of an op's output.
pub(super) fn broadcast<'a>(
    op: &'static str,
    tensor: StridedView<'a>,
    shape: &[usize],
) -> Result<StridedView<'a>> {
    tensor.broadcast(shape).map_err(|_| {
        let expected = format_args!("one that broadcasts to the output's {shape:?}");
        Error::mismatch(op, "the shape of an input", expected, tensor.shape())
    })
}

impl MapArgs<'_> {
    /// Together they set each element of the output once. A pick has none: see `Pick`.
    pub(super) fn jobs(&self) -> Result<Jobs> {
        let (out, mut jobs) = (self.out.view(), Jobs::new());
        match self.source {
            Source::One(input) => jobs.extend(self.job(out, None, &[input])?),
            Source::Two(operator, inputs) => jobs.extend(self.job(out, Some(operator), &inputs)?),
            Source::Joined { parts, axis } => {
                let mut start = 0;
                for &part in parts {
                    let range = start..start + part.shape()[axis];
                    start = range.end;
                    let own = out.slice(axis.cast_signed(), range, 1)?;
                    jobs.extend(self.job(own, None, &[Input::Tensor(part)])?);
                }
            }
            Source::Picked { .. } => {}
        }
        Ok(jobs)
    }

    fn job(
        &self,
        out: StridedView<'_>,
        operator: Option<Operator>,
        inputs: &[Input<'_>],
    ) -> Result<Option<Job>> {
        let (mut views, mut scalar) = ([Some(out), None, None], 0);
        for (view, input) in views[1..].iter_mut().zip(inputs) {
            match *input {
                Input::Tensor(tensor) => *view = Some(broadcast(self.op, tensor, out.shape())?),
                Input::Scalar(bits) => scalar = bits,
                Input::Output => *view = Some(out),
            }
        }
        if out.is_empty() {
            return Ok(None);
        }
        let strides =
            views.each_ref().map(|view| view.as_ref().map_or(&[][..], StridedView::strides));
        let job = Job {
            axes: Axes::merged(out.shape(), strides),
            addresses: views.each_ref().map(|view| view.as_ref().map_or(0, StridedView::address)),
            from: views[1].as_ref().unwrap_or(&out).dtype(),
            to: out.dtype(),
            operator,
            scalar,
        };
        Ok(Some(if job.is_copy() { job.in_widest_words() } else { job }))
    }
}

impl Job {
    pub(super) fn is_copy(&self) -> bool {
        self.operator.is_none() && self.from == self.to
    }

    /// The size of an operand's elements.
    pub(super) fn size_of(&self, operand: usize) -> usize {
        if operand == 0 { self.to.size() } else { self.from.size() }
    }

    /// The operands that are in memory.
    pub(super) fn tensors(&self) -> impl Iterator<Item = usize> {
        (0..OPERANDS).filter(|&operand| self.addresses[operand] != 0)
    }

    /// Whether this many elements of an operand, along axis `near`, are one aligned word or vector.
    pub(super) fn packs(&self, operand: usize, near: usize, pack: usize) -> bool {
        let bytes = (pack * self.size_of(operand)).min(16);
        self.addresses[operand].is_multiple_of(bytes as u64) && self.axes.packs(operand, near, pack)
    }

    /// A copy of neighbouring elements is one of fewer and wider ones.
    fn in_widest_words(mut self) -> Self {
        while let Some(&wider) = WORDS.get(self.to.size().ilog2() as usize + 1)
            && self.axes[0].len.is_multiple_of(2)
            && self.tensors().all(|operand| self.packs(operand, 0, 2))
        {
            let inner = Axis { len: self.axes[0].len / 2, ..self.axes[0] };
            let halved =
                |axis: &Axis| Axis { strides: axis.strides.map(|stride| stride / 2), ..*axis };
            self.axes = Axes::of([inner].into_iter().chain(self.axes[1..].iter().map(halved)));
            self.scalar |= self.scalar << (8 * self.to.size());
            (self.from, self.to) = (wider, wider);
        }
        self
    }
}
