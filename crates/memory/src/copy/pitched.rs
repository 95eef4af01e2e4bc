//! Copies of rows that lie apart, between pinned memory and a device.

use scull_platform::backend::{PitchedRows, Pointer};
use scull_platform::{Error, Result};

use super::route::OP;
use crate::{Access, Stream};

impl Stream {
    /// Copies `rows` once for each of `starts`, with the driver's 2D copy. A start is the offset of
    /// the first row in `dst` and in `src`, in bytes.
    ///
    /// # Errors
    /// Unless one side is on this stream's device, and the other in pinned memory of its platform.
    ///
    /// # Safety
    /// The rows are not empty and lie inside the accesses, which may write and read them. If `dst`
    /// is an [`Access::write`], they fill it.
    pub unsafe fn copy_2d(
        &self,
        dst: Access<'_>,
        src: Access<'_>,
        rows: PitchedRows,
        starts: impl IntoIterator<Item = [usize; 2]>,
    ) -> Result<()> {
        let places = [dst.region.place(), src.region.place()];
        let is_one_each = places.iter().any(|place| place.is_host())
            && places.iter().any(|place| place.device() == Some(self.device()));
        let (Some(to), Some(from), true) =
            (dst.region.pointer(), src.region.pointer(), is_one_each)
        else {
            let ([to, from], device) = (places, self.device());
            let expected = format_args!("pinned memory and {device}");
            return Err(Error::mismatch(
                OP,
                "the places",
                expected,
                format_args!("{from} and {to}"),
            ));
        };
        let after =
            |first: Pointer, bytes| Pointer { address: first.address + bytes as u64, ..first };
        // SAFETY: the caller vouches for the rows, and `submit` checks the pinned side's platform.
        unsafe {
            self.submit(OP, &[dst, src], |queue| {
                starts.into_iter().try_for_each(|[in_dst, in_src]| {
                    queue.copy_2d(after(to, in_dst), after(from, in_src), rows)
                })
            })
        }
    }
}
