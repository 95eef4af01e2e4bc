//! From an open file to tensors on any place.

use std::collections::BTreeMap;

use scull_memory::{CopyFrom, Stream, StreamCopyFrom};
use scull_platform::{Error, Result};

use super::{CHUNK, TensorFile, chunks};
use crate::{DenseTensor, DeviceContext, TensorViewMut};

const OP: &str = "load";

impl TensorFile {
    /// Reads one tensor onto the context's place.
    ///
    /// # Errors
    /// Like every read, [`Error::Unsupported`] during a capture.
    pub fn read(&self, context: &DeviceContext, name: &str) -> Result<DenseTensor> {
        self.check_ready(context)?;
        let mut tensor = DenseTensor::empty(context, self.dtype(name)?, &self.shape(name)?)?;
        // A tensor cannot be written in parts until it has been written whole.
        if !tensor.place().is_host() && tensor.byte_len() > CHUNK {
            tensor.view_mut().fill_zeros(context)?;
        }
        self.transfer(context, name, tensor.view_mut())?;
        Ok(tensor)
    }

    /// Reads every tensor onto the context's place. One that Scull cannot hold is an error.
    pub fn read_all(&self, context: &DeviceContext) -> Result<BTreeMap<String, DenseTensor>> {
        self.check_ready(context)?;
        self.names().try_for_each(|name| self.dtype(name).and(self.shape(name)).map(drop))?;
        self.names().map(|name| Ok((name.into(), self.read(context, name)?))).collect()
    }

    /// Reads one tensor into `destination`, as [`read_all_into`](Self::read_all_into) would.
    pub fn read_into<'d>(
        &self,
        context: &DeviceContext,
        name: &str,
        destination: impl Into<TensorViewMut<'d>>,
    ) -> Result<()> {
        self.read_all_into(context, [(name, destination)])
    }

    /// Reads the named tensors into tensors that exist, which may be on any place and may be
    /// [`empty`](DenseTensor::empty). The file may hold others too.
    ///
    /// It waits for earlier writes to the destinations. Its own go on the context's stream if the
    /// destination is on that device, and block otherwise.
    ///
    /// # Errors
    /// Every name, type and shape is checked before anything changes, and an earlier op's error
    /// such as [`Error::BadIndex`] is returned then too. Only a failure of the disk or the device
    /// part of the way through leaves some destinations changed.
    pub fn read_all_into<'d>(
        &self,
        context: &DeviceContext,
        destinations: impl IntoIterator<Item = (impl AsRef<str>, impl Into<TensorViewMut<'d>>)>,
    ) -> Result<()> {
        self.check_ready(context)?;
        let mut checked = Vec::new();
        for (name, destination) in destinations {
            let destination = destination.into();
            self.check(name.as_ref(), destination.dtype(), destination.shape())?;
            if !destination.is_empty() && destination.view().into_bytes().is_read_only() {
                return Err(Error::read_only(OP));
            }
            checked.push((name, destination));
        }
        for (_, destination) in &mut checked {
            make_writable(context, destination)?;
        }
        checked.into_iter().try_for_each(|(name, to)| self.transfer(context, name.as_ref(), to))
    }

    fn check_ready(&self, context: &DeviceContext) -> Result<()> {
        if context.stream().is_some_and(Stream::is_capturing) {
            return Err(Error::unsupported(OP, "a graph cannot read a file"));
        }
        self.check_length()
    }

    fn transfer(&self, context: &DeviceContext, name: &str, to: TensorViewMut<'_>) -> Result<()> {
        let mut to = to.into_bytes();
        if to.place().is_host() {
            return self.read_bytes(name, 0, &mut to.write()?);
        }
        let stream = context.stream_for(OP, &[to.place()])?;
        let mut chunk = vec![0; to.len().min(CHUNK)];
        for range in chunks(to.len()) {
            let chunk = &mut chunk[..range.len()];
            self.read_bytes(name, range.start, chunk)?;
            let mut part = to.view_mut().slice(range)?;
            match stream {
                Some(stream) => part.copy_from_on(chunk, stream),
                None => part.copy_from(chunk),
            }?;
        }
        Ok(())
    }
}

/// Reading one byte brings out what would stop a load half way, and loses nothing: an earlier op's
/// error, a lost device, or a view of only part of an `empty` tensor.
fn make_writable(context: &DeviceContext, destination: &mut TensorViewMut<'_>) -> Result<()> {
    let bytes = destination.view().into_bytes();
    match bytes.slice(..bytes.len().min(1))?.to_vec() {
        Err(Error::Unwritten { .. }) => destination.fill_zeros(context),
        outcome => outcome.map(drop),
    }
}
