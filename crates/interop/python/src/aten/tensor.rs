//! Where one of PyTorch's tensors lies.

use scull_dlpack::sys::{DLDevice, DLTensor};
use scull_phi::{DType, DenseTensor, DeviceContext, ForeignMemory, Result, Shape, StridedTensor};
use scull_platform::Place;
use smallvec::SmallVec;

use super::{Refusal, require};

/// A number for each axis.
pub(super) type Axes = SmallVec<[usize; Shape::MAX_RANK]>;

/// DLPack's code for the complex types.
const COMPLEX: u8 = 5;

/// The description of a tensor. It owns nothing.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Tensor {
    pub(super) device: DLDevice,
    pub(super) dtype: DType,
    pub(super) shape: Shape,
    address: u64,
    /// Zero on an axis along which no step is taken.
    strides: [usize; Shape::MAX_RANK],
}

impl Tensor {
    /// Copies a description.
    ///
    /// # Safety
    /// Its shape and its strides each hold a number for every axis.
    #[inline]
    pub unsafe fn read(tensor: &DLTensor) -> Result<Self, Refusal> {
        let dtype = scull_dlpack::dtype_of(tensor.dtype).map_err(|_| match tensor.dtype.code {
            COMPLEX => Refusal::because("a complex type"),
            _ => Refusal::because("an element type that Scull lacks"),
        })?;
        let rank = usize::try_from(tensor.ndim).ok().filter(|&rank| rank <= Shape::MAX_RANK);
        let rank = rank.ok_or(Refusal::because("a tensor of over 9 axes"))?;
        let (mut lengths, mut strides) = ([0; Shape::MAX_RANK], [0; Shape::MAX_RANK]);
        for axis in 0..rank {
            // SAFETY: the caller vouches for both lists.
            let [length, stride] =
                [tensor.shape, tensor.strides].map(|list| unsafe { *list.add(axis) });
            lengths[axis] = usize::try_from(length).map_err(|_| Refusal::Invalid)?;
            if length > 1 {
                strides[axis] = usize::try_from(stride).map_err(|_| Refusal::Invalid)?;
            }
        }
        let address = (tensor.data as u64).wrapping_add(tensor.byte_offset);
        Ok(Self {
            device: tensor.device,
            dtype,
            shape: shape_of(&lengths[..rank])?,
            address,
            strides,
        })
    }

    /// The length of each axis.
    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    /// Where its memory is.
    pub fn device(&self) -> DLDevice {
        self.device
    }

    /// Whether it is one element of the type of `x` that lies on the host, while `x` does not.
    pub fn is_number_for(&self, x: &Self) -> bool {
        let is_on_host = self.device.device_type == DLDevice::CPU && self.device != x.device;
        is_on_host && self.rank() == 0 && self.dtype == x.dtype
    }

    pub(super) fn rank(&self) -> usize {
        self.shape.rank()
    }

    pub(super) fn len(&self) -> usize {
        self.shape.element_count()
    }

    /// The bytes of its elements.
    pub fn byte_len(&self) -> usize {
        self.len().saturating_mul(self.dtype.size())
    }

    /// The axis that PyTorch's `dim` names. A tensor with no axis counts as having one.
    pub(super) fn axis(&self, dim: i64) -> Result<usize, Refusal> {
        let rank = self.rank().max(1) as i64;
        require((-rank..rank).contains(&dim))?;
        Ok(dim.rem_euclid(rank) as usize)
    }

    /// One with no axis as a vector of one element, and any other as it is.
    #[inline]
    pub(super) fn with_an_axis(self) -> Self {
        if self.rank() > 0 {
            self
        } else {
            Self { shape: Shape::new(&[1]).expect("it is small"), ..self }
        }
    }

    pub(super) fn broadcast(self, shape: &Shape) -> Result<Self, Refusal> {
        let added = shape.rank().checked_sub(self.rank()).ok_or(Refusal::Invalid)?;
        require(self.shape.iter().zip(&shape[added..]).all(|(&own, &to)| own == to || own == 1))?;
        let mut strides = [0; Shape::MAX_RANK];
        strides[added..shape.rank()].copy_from_slice(&self.strides[..self.rank()]);
        Ok(Self { shape: *shape, strides, ..self })
    }

    /// `order` names each axis once.
    pub(super) fn permuted(self, order: &[usize]) -> Self {
        let lengths: Axes = order.iter().map(|&axis| self.shape[axis]).collect();
        let strides = std::array::from_fn(|at| order.get(at).map_or(0, |&axis| self.strides[axis]));
        Self { shape: Shape::new(&lengths).expect("it is as large"), strides, ..self }
    }

    #[inline]
    pub(super) fn is_dense(&self) -> bool {
        let mut stepped =
            self.shape.iter().zip(self.strides).rev().filter(|&(&length, _)| length > 1);
        let next = |dense, (&length, stride)| (stride == dense).then_some(dense * length);
        self.len() == 0 || stepped.try_fold(1, next).is_some()
    }

    /// Whether it is broadcast along an axis.
    #[inline]
    pub(super) fn has_repeats(&self) -> bool {
        let mut axes = self.shape.iter().zip(self.strides);
        axes.any(|(&length, stride)| length > 1 && stride == 0) && self.len() > 0
    }

    /// The order of its axes in which it is dense, if there is one.
    pub(super) fn dense_order(&self) -> Option<Axes> {
        let mut order: Axes = (0..self.rank()).collect();
        order.sort_by_key(|&axis| std::cmp::Reverse(self.strides[axis]));
        self.permuted(&order).is_dense().then_some(order)
    }

    /// Whether a byte of one lies between the first and the last of the other.
    #[inline]
    pub(super) fn may_overlap(&self, other: &Self) -> bool {
        self.len() > 0
            && other.len() > 0
            && self.address < other.end()
            && other.address < self.end()
    }

    fn end(&self) -> u64 {
        let reaches = self
            .shape
            .iter()
            .zip(self.strides)
            .map(|(length, stride)| (length - 1).saturating_mul(stride));
        let span = reaches.fold(1, usize::saturating_add).saturating_mul(self.dtype.size());
        self.address.saturating_add(span as u64)
    }

    /// Its memory as a tensor of Scull's, with no copy.
    ///
    /// # Safety
    /// It describes live memory on the context's place, which PyTorch uses only in order with the
    /// context. While the result is written, nothing else over the same bytes is used.
    #[inline]
    pub unsafe fn lend(&self, context: &DeviceContext) -> Result<StridedTensor> {
        // SAFETY: the caller vouches for the memory.
        unsafe { self.lend_on(context, context.place().clone()) }
    }

    /// The same for pinned memory too.
    ///
    /// # Safety
    /// That of [`lend`](Self::lend), for memory on `place`.
    #[inline]
    pub unsafe fn lend_on(&self, context: &DeviceContext, place: Place) -> Result<StridedTensor> {
        let mut memory = ForeignMemory::new(self.address);
        if let Some(stream) = context.stream() {
            memory = memory.shared_with(stream);
        }
        let strides = &self.strides[..self.rank()];
        // SAFETY: the caller vouches for the memory.
        unsafe { StridedTensor::from_raw(place, memory, self.dtype, &self.shape, strides) }
    }

    /// The same for reading, through a copy unless it is dense.
    ///
    /// # Safety
    /// That of [`lend`](Self::lend).
    pub unsafe fn lend_dense(&self, context: &DeviceContext) -> Result<DenseTensor> {
        // SAFETY: the caller vouches for the memory.
        made_dense(context, unsafe { self.lend(context) }?)
    }
}

/// The tensor itself if it is dense, and otherwise a copy.
#[inline]
pub(super) fn made_dense(context: &DeviceContext, lent: StridedTensor) -> Result<DenseTensor> {
    lent.into_dense().or_else(|lent| scull_ops::to_dense(context, &lent))
}

/// The shape that they are broadcast to, if they can be.
pub(super) fn common_shape<'a>(
    tensors: impl Iterator<Item = &'a Tensor>,
) -> Result<Shape, Refusal> {
    let (mut lengths, mut start) = ([1; Shape::MAX_RANK], Shape::MAX_RANK);
    for tensor in tensors {
        let own_start = Shape::MAX_RANK - tensor.rank();
        for (common, &own) in lengths[own_start..].iter_mut().zip(tensor.shape()) {
            *common = if own == 1 { *common } else { own };
        }
        start = start.min(own_start);
    }
    shape_of(&lengths[start..])
}

#[inline]
pub(super) fn shape_of(lengths: &[usize]) -> Result<Shape, Refusal> {
    Shape::new(lengths)
        .map_err(|_| Refusal::because("a tensor of over 9 axes, or too many elements"))
}
