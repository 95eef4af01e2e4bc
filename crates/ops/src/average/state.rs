//! The averaging state of a whole model.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use scull_phi::{
    DType, DenseTensor, DeviceContext, Error, Result, Shape, TensorView, TensorViewMut,
};
use scull_platform::Place;

use super::{Accumulators, NAME, SUMS, sum_type};

/// Each tensor's sums start on a cache line of any device.
const SEGMENT_ALIGNMENT: usize = 128;

/// One parameter, and where its sums are.
#[derive(Clone, Copy)]
pub(super) struct Segment {
    pub(super) shape: Shape,
    pub(super) param_type: DType,
    pub(super) sum_type: DType,
    pub(super) offset: usize,
    pub(super) bytes: usize,
}

impl Segment {
    pub(super) fn new(
        name: impl fmt::Display,
        param: TensorView<'_>,
        offset: usize,
    ) -> Result<Self> {
        let (param_type, sum_type) = (param.dtype(), sum_type(name, param.dtype())?);
        Ok(Self {
            shape: *param.shape(),
            param_type,
            sum_type,
            offset,
            bytes: param.len() * sum_type.size(),
        })
    }

    pub(super) fn range(&self) -> Range<usize> {
        self.offset..self.offset + self.bytes
    }
}

/// The [`Accumulators`] of a list of parameters, for
/// [`average_accumulates_list`](crate::average_accumulates_list).
///
/// Each field is one allocation for the whole list, so a step has six buffers to order and not
/// six for each parameter.
pub struct AverageState {
    pub(super) segments: Arc<[Segment]>,
    /// The sums as bytes, and the counters with one element for each parameter.
    pub(super) fields: Accumulators<DenseTensor>,
    #[cfg(feature = "cuda")]
    pub(super) tables: Option<super::cuda::Tables>,
}

impl AverageState {
    /// The state before the first step, on the context's place. Only the parameters' types and
    /// shapes matter, and the types may be mixed.
    pub fn new<'a>(
        context: &DeviceContext,
        params: impl IntoIterator<Item: Into<TensorView<'a>>>,
    ) -> Result<Self> {
        let (mut segments, mut bytes) = (Vec::new(), 0_usize);
        for (position, param) in params.into_iter().enumerate() {
            let segment = Segment::new(format_args!("parameter {position}"), param.into(), bytes)?;
            let end = bytes
                .checked_add(segment.bytes)
                .and_then(|end| end.checked_next_multiple_of(SEGMENT_ALIGNMENT));
            bytes = end.ok_or_else(|| {
                Error::invalid(NAME, "the parameters have too many bytes to address")
            })?;
            segments.push(segment);
        }
        let fields = Accumulators::try_from_fn(|field| match field {
            ..SUMS => DenseTensor::zeros(context, DType::U8, &[bytes]),
            _ => DenseTensor::zeros(context, DType::I64, &[segments.len()]),
        })?;
        Ok(Self {
            segments: segments.into(),
            fields,
            #[cfg(feature = "cuda")]
            tables: None,
        })
    }

    /// The number of parameters.
    pub fn len(&self) -> usize {
        self.segments.len()
    }

    /// Whether there are no parameters.
    pub fn is_empty(&self) -> bool {
        self.segments.is_empty()
    }

    /// Where the state is.
    pub fn place(&self) -> &Place {
        self.fields.sum_1.place()
    }

    /// The state of the parameter at this position.
    pub fn get(&self, position: usize) -> Result<Accumulators<TensorView<'_>>> {
        let (parts, fields) = (self.parts(position)?, self.fields.each_ref());
        Accumulators::try_from_fn(|field| {
            let (bytes, dtype, shape) = parts[field].clone();
            TensorView::from_bytes(fields[field].view().into_bytes().slice(bytes)?, dtype, &shape)
        })
    }

    /// The same for writing, such as to load a saved state.
    pub fn get_mut(&mut self, position: usize) -> Result<Accumulators<TensorViewMut<'_>>> {
        let parts = self.parts(position)?;
        let mut fields = self.fields.each_mut().into_iter().zip(parts);
        Accumulators::try_from_fn(|_| {
            let (field, (bytes, dtype, shape)) = fields.next().expect("there are six of each");
            TensorViewMut::from_bytes(field.view_mut().into_bytes().slice(bytes)?, dtype, &shape)
        })
    }

    /// One parameter's bytes, type and shape in each field.
    fn parts(&self, position: usize) -> Result<[(Range<usize>, DType, Shape); 6]> {
        let Some(segment) = self.segments.get(position) else {
            return Err(Error::OutOfRange {
                what: "parameter",
                value: position as i128,
                count: self.len(),
            });
        };
        let (counter, one) =
            (position * size_of::<i64>()..(position + 1) * size_of::<i64>(), Shape::new(&[1])?);
        Ok(std::array::from_fn(|field| match field {
            ..SUMS => (segment.range(), segment.sum_type, segment.shape),
            _ => (counter.clone(), DType::I64, one),
        }))
    }
}

impl fmt::Debug for AverageState {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "AverageState({} parameters on {})", self.len(), self.place())
    }
}
