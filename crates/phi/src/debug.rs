//! How tensors print.

use std::fmt;

use scull_platform::Place;

use crate::{DenseTensor, Layout, TensorView, TensorViewMut};

const SHOWN: usize = 8;

/// Shows values only for ordinary host memory. Reading any other would wait for a device, and
/// could swallow the error of an op.
fn describe(name: &str, view: TensorView<'_>, f: &mut fmt::Formatter<'_>) -> fmt::Result {
    write!(f, "{name}({} {}", view.dtype(), view.shape())?;
    if view.layout() != Layout::default() {
        write!(f, " {}", view.layout())?;
    }
    write!(f, " on {}", view.place())?;
    if *view.place() != Place::Cpu {
        return f.write_str(")");
    }
    let Ok(bytes) = view.into_bytes().read() else { return f.write_str(", unwritten)") };
    f.write_str(": [")?;
    for (position, element) in bytes.chunks(view.dtype().size()).take(SHOWN).enumerate() {
        f.write_str(if position == 0 { "" } else { ", " })?;
        view.dtype().debug_element(element, f)?;
    }
    f.write_str(if view.len() > SHOWN { ", ...])" } else { "])" })
}

impl fmt::Debug for DenseTensor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        describe("DenseTensor", self.view(), f)
    }
}

impl fmt::Debug for TensorView<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        describe("TensorView", *self, f)
    }
}

impl fmt::Debug for TensorViewMut<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        describe("TensorViewMut", self.view(), f)
    }
}
