//! An average's state in a safetensors file.

use std::path::Path;

use scull_phi::{DType, DeviceContext, Error, Result, TensorFile, TensorWriter};
use scull_platform::FileError;

use super::state::Entry;
use super::state::sealed::Sealed;
use super::{AverageRule, Averager, refuse_capture};
use crate::{AverageWindow, EmaDecay};

const VERSION: u32 = 1;

impl<R: AverageRule> Averager<R> {
    /// Saves the state as one safetensors file. See [`TensorWriter::save`]: it is atomic, and
    /// streams. The same state gives the same bytes.
    ///
    /// The rule and the options are not state, and are not stored.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        let mut writer = TensorWriter::new();
        self.add_to(&mut writer)?;
        writer.save(path)
    }

    /// Adds the state and its version to a file that may hold other things, such as the weights.
    pub fn add_to<'a>(&'a self, writer: &mut TensorWriter<'a>) -> Result<()> {
        writer.set_metadata(R::VERSION_KEY, VERSION.to_string());
        let mut entries = self.state.entries()?.into_iter();
        entries.try_for_each(|entry| writer.add(entry.key, self.state.view(entry.part)?))
    }

    /// Replaces the state with that in a file. See [`load_from`](Self::load_from).
    pub fn load(&mut self, context: &DeviceContext, path: impl AsRef<Path>) -> Result<()> {
        self.load_from(context, &TensorFile::open(path)?)
    }

    /// Replaces the state with that in an open file, whose other tensors are ignored. It is loaded
    /// in place, so a graph that has captured a step stays good.
    ///
    /// # Errors
    /// [`Error::File`] names a newer version, a missing tensor, a wrong type or shape, or a counter
    /// that no run could have left. All that is checked before anything changes, and the context's
    /// earlier work is waited for. Only a disk or a device that fails during the copy leaves a part
    /// loaded.
    pub fn load_from(&mut self, context: &DeviceContext, file: &TensorFile) -> Result<()> {
        refuse_capture(R::NAME, context, "loading")?;
        let entries = self.state.entries()?;
        // Paddle writes no version.
        let has_version = file.check_version(R::VERSION_KEY, VERSION)?.is_some();
        if !has_version && !entries.iter().any(|entry| file.contains(&entry.key)) {
            refuse_other_kind::<AverageWindow>(file, R::NAME)?;
            refuse_other_kind::<EmaDecay>(file, R::NAME)?;
        }
        entries.iter().try_for_each(|entry| check(file, entry))?;
        // An earlier op's error would otherwise come out between two tensors.
        context.synchronize()?;
        for Entry { key, part, .. } in entries {
            file.read_into(context, &key, part.of_mut(self.state.buffer_mut(part.buffer))?)?;
        }
        Ok(())
    }
}

fn unsuitable(file: &TensorFile, reason: String) -> Error {
    Error::file(file.path(), FileError::Unsuitable { reason })
}

fn refuse_other_kind<Other: Sealed>(file: &TensorFile, wanted: &str) -> Result<()> {
    if file.metadata().contains_key(Other::VERSION_KEY) {
        return Err(unsuitable(file, format!("it has the state of {}, not {wanted}", Other::NAME)));
    }
    Ok(())
}

fn check(file: &TensorFile, Entry { key, part, is_number }: &Entry) -> Result<()> {
    file.check(key, part.dtype, &part.shape)?;
    if !is_number {
        return Ok(());
    }
    let number = file.read(&DeviceContext::cpu(), key)?;
    let flaw = if part.dtype == DType::I64 {
        let count = number.to_vec::<i64>()?.into_iter().find(|&count| count < 0);
        count.map(|count| format!("{count}, and a counter cannot be negative"))
    } else {
        let product = number.to_vec::<f64>()?.into_iter().find(|x| !(0.0..=1.0).contains(x));
        product.map(|product| format!("{product}, and must be from 0 to 1"))
    };
    flaw.map_or(Ok(()), |flaw| Err(unsuitable(file, format!("{key:?} is {flaw}"))))
}
