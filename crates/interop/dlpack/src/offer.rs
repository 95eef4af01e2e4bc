//! Another library's tensor, once its description has been checked.

use scull_phi::{
    DType, DenseTensor, DeviceContext, Error, ForeignMemory, Result, Shape, StridedTensor,
};
use scull_platform::Place;

use crate::sys::DLTensor;
use crate::{device, dtype};

pub(crate) const OP: &str = "dlpack import";

/// To drop it calls the deleter at once.
pub(crate) struct Offer {
    place: Place,
    memory: ForeignMemory,
    dtype: DType,
    shape: Shape,
    /// `None` if they are dense and row-major.
    strides: Option<Vec<i64>>,
}

impl Offer {
    /// # Safety
    /// As for [`import`](crate::import), with `owner` keeping all that `tensor` points to.
    pub(crate) unsafe fn read(
        context: &DeviceContext,
        tensor: DLTensor,
        is_read_only: bool,
        owner: impl Send + 'static,
    ) -> Result<Self> {
        let place = device::place_of(OP, context, tensor.device)?;
        let dtype = dtype::from_dlpack(OP, tensor.dtype)?;
        // SAFETY: the caller vouches for the shape.
        let shape = unsafe { shape_of(&tensor) }?;
        let is_empty = shape.element_count() == 0;
        let strides = (!tensor.strides.is_null() && !is_empty && shape.rank() > 0)
            // SAFETY: the caller vouches that there is one for each axis.
            .then(|| unsafe { std::slice::from_raw_parts(tensor.strides, shape.rank()) })
            .filter(|strides| !is_dense(&shape, strides))
            .map(<[i64]>::to_vec);
        let address = if is_empty { 0 } else { first_element(&tensor)? };
        if !address.is_multiple_of(dtype.size() as u64) {
            let reason = format_args!("the address {address:#x} is not aligned for {dtype}");
            return Err(Error::unsupported(OP, reason));
        }
        let mut memory = ForeignMemory::new(address).with_owner(owner).with_read_only(is_read_only);
        if let Some(stream) = context.stream().filter(|_| !place.is_host()) {
            memory = memory.shared_with(stream);
        }
        Ok(Self { place, memory, dtype, shape, strides })
    }

    /// # Safety
    /// That of [`import`](crate::import).
    pub(crate) unsafe fn into_dense(self) -> Result<DenseTensor> {
        let Self { place, memory, dtype, shape, strides } = self;
        if let Some(strides) = strides {
            let reason = format_args!(
                "the strides {strides:?} of {shape} are not dense and row-major: make the tensor \
                 contiguous first, or use import_strided"
            );
            return Err(Error::unsupported(OP, reason));
        }
        // SAFETY: the elements are dense, and the owner keeps them.
        unsafe { DenseTensor::from_raw(&place, memory, dtype, &shape) }
    }

    /// # Safety
    /// That of [`import`](crate::import).
    pub(crate) unsafe fn into_strided(self) -> Result<StridedTensor> {
        let Some(given) = &self.strides else {
            // SAFETY: the caller vouches for it.
            return unsafe { self.into_dense() }.map(Into::into);
        };
        let stepped = given
            .iter()
            .zip(self.shape.iter())
            .map(|(&stride, &length)| if length > 1 { stride } else { 0 });
        let strides =
            stepped.map(usize::try_from).collect::<Result<Vec<_>, _>>().map_err(|_| {
                Error::unsupported(OP, format_args!("one of the strides {given:?} is negative"))
            })?;
        // SAFETY: these are the elements' strides, and the owner keeps them.
        unsafe {
            StridedTensor::from_raw(&self.place, self.memory, self.dtype, &self.shape, &strides)
        }
    }
}

pub(crate) fn check_not_null<T>(pointer: *mut T, name: &str) -> Result<()> {
    if pointer.is_null() {
        return Err(Error::invalid_argument(OP, format_args!("{name} is null")));
    }
    Ok(())
}

fn first_element(tensor: &DLTensor) -> Result<u64> {
    check_not_null(tensor.data, "the data pointer")?;
    let address = (tensor.data as u64).checked_add(tensor.byte_offset);
    address
        .ok_or_else(|| Error::invalid_argument(OP, "the byte offset is beyond the end of memory"))
}

/// # Safety
/// The shape is null, or holds a number for each axis.
unsafe fn shape_of(tensor: &DLTensor) -> Result<Shape> {
    let rank = match usize::try_from(tensor.ndim) {
        Ok(0) => return Shape::new(&[]),
        Ok(rank @ ..=Shape::MAX_RANK) => rank,
        Ok(rank) => {
            let reason = format_args!("it has {rank} axes, and Scull at most {}", Shape::MAX_RANK);
            return Err(Error::unsupported(OP, reason));
        }
        Err(_) => {
            return Err(Error::invalid_argument(OP, format_args!("it has {} axes", tensor.ndim)));
        }
    };
    check_not_null(tensor.shape, "the shape")?;
    // SAFETY: the caller vouches for the length.
    let given = unsafe { std::slice::from_raw_parts(tensor.shape, rank) };
    let mut lengths = [0; Shape::MAX_RANK];
    for (length, &value) in lengths.iter_mut().zip(given) {
        *length = usize::try_from(value).map_err(|_| {
            Error::invalid_argument(OP, format_args!("an axis has the length {value}"))
        })?;
    }
    Shape::new(&lengths[..rank])
}

/// No step is ever taken along an axis of one element, so its stride may be anything.
fn is_dense(shape: &Shape, strides: &[i64]) -> bool {
    let mut stepped = shape.iter().zip(strides).rev().filter(|&(&length, _)| length > 1);
    stepped
        .try_fold(1, |dense, (&length, &stride)| (stride == dense).then(|| dense * length as i64))
        .is_some()
}
