//! Tensors whose elements lie any number of places apart along each axis.

mod geometry;
mod split;
mod tensor;
mod view;

pub use split::Chunks;
pub use tensor::StridedTensor;
pub use view::{StridedView, StridedViewMut};

/// The getters that a strided tensor and its views share.
macro_rules! strided_getters {
    ($storage:ident) => {
        /// The type of the elements.
        #[inline]
        pub fn dtype(&self) -> $crate::DType {
            self.geometry.meta.dtype
        }

        /// The lengths of the axes.
        #[inline]
        pub fn shape(&self) -> &$crate::Shape {
            &self.geometry.meta.shape
        }

        /// For each axis, the elements from one place along it to the next. Zero repeats an element.
        #[inline]
        pub fn strides(&self) -> &[usize] {
            self.geometry.strides()
        }

        /// What the axes mean. A view that moves axes has the default.
        #[inline]
        pub fn layout(&self) -> $crate::Layout {
            self.geometry.meta.layout
        }

        /// Where the elements are.
        #[inline]
        pub fn place(&self) -> &scull_platform::Place {
            self.$storage.place()
        }

        /// The number of elements, with each repeat counted.
        #[inline]
        pub fn len(&self) -> usize {
            self.shape().element_count()
        }

        /// Whether it has no elements.
        #[inline]
        pub fn is_empty(&self) -> bool {
            self.shape().contains(&0)
        }

        /// Whether the elements are dense and in row-major order, as a [`TensorView`](crate::TensorView)'s are.
        #[inline]
        pub fn is_dense(&self) -> bool {
            self.geometry.is_dense()
        }
    };
}
use strided_getters;
