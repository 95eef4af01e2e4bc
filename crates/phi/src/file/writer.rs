//! From tensors on any place to a file.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::io::{self, BufWriter, Write};
use std::path::Path;

use scull_memory::CopyFrom;
use scull_platform::{Error, Result};
use serde_json::json;

use super::replace::Replacement;
use super::{
    CHUNK, LARGEST_HEADER, LENGTH_BYTES, METADATA_KEY, check_byte_order, chunks, stored_type,
};
use crate::TensorView;

const OP: &str = "save";
/// Gathers small tensors into one write.
const WRITE_BUFFER: usize = 256 << 10;

/// Borrowed tensors and metadata, to be saved as one safetensors file.
///
/// The same tensors and metadata give the same bytes, whatever their places and the order in which
/// they were added. A [`Layout`](crate::Layout) is not stored.
///
/// ```
/// use scull_phi::{DenseTensor, DeviceContext, TensorFile, TensorWriter};
///
/// # let folder = tempfile::tempdir()?;
/// # let path = folder.path().join("model.safetensors");
/// let context = DeviceContext::best()?;
/// let bias = DenseTensor::from_slice(&context, &[2], &[0.5_f32, 1.5])?;
/// let mut writer = TensorWriter::new();
/// writer.add("bias", &bias)?;
/// writer.save(&path)?;
///
/// let loaded = TensorFile::open(&path)?.read(&context, "bias")?;
/// assert_eq!(loaded.to_vec::<f32>()?, [0.5, 1.5]);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Debug, Clone, Default)]
pub struct TensorWriter<'a> {
    tensors: BTreeMap<String, TensorView<'a>>,
    metadata: BTreeMap<String, String>,
}

impl<'a> TensorWriter<'a> {
    /// A writer with nothing in it.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a tensor on any place. Nothing is copied.
    ///
    /// # Errors
    /// [`Error::InvalidArgument`] if the name is taken, or is `__metadata__`.
    pub fn add(
        &mut self,
        name: impl Into<String>,
        tensor: impl Into<TensorView<'a>>,
    ) -> Result<()> {
        let name = name.into();
        if name == METADATA_KEY {
            return Err(Error::invalid_argument(
                OP,
                format_args!("the format reserves the name {name:?}"),
            ));
        }
        if self.tensors.contains_key(&name) {
            return Err(Error::invalid_argument(
                OP,
                format_args!("there is a tensor {name:?} already"),
            ));
        }
        self.tensors.insert(name, tensor.into());
        Ok(())
    }

    /// Sets a free-form entry of the header, in place of any with that key.
    pub fn set_metadata(&mut self, key: impl Into<String>, value: impl Into<String>) {
        self.metadata.insert(key.into(), value.into());
    }

    /// Waits for the tensors, writes them, and returns when the file is on the disk.
    ///
    /// Whatever stops it, `path` holds the whole old file or the whole new one. An existing file's
    /// permissions are kept, and a symbolic link is followed. It needs a few megabytes of host
    /// memory, however large the tensors are.
    ///
    /// # Errors
    /// [`Error::File`], or the error of an op that a tensor is ordered after, such as
    /// [`Error::BadIndex`].
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        check_byte_order(OP)?;
        let path = path.as_ref();
        let failed = |error: io::Error| Error::file(path, error);

        // The widest types come first, so that every tensor is aligned with no gaps.
        let mut tensors: Vec<_> = self.tensors.iter().collect();
        tensors.sort_by_key(|(_, tensor)| Reverse(stored_type(tensor.dtype())));
        let header = self.header(&tensors)?;

        let replacement = Replacement::begin(path).map_err(failed)?;
        let mut out = BufWriter::with_capacity(WRITE_BUFFER, replacement.file());
        let mut write = |bytes: &[u8]| out.write_all(bytes).map_err(failed);
        write(&(header.len() as u64).to_le_bytes())?;
        write(&header)?;
        tensors.iter().try_for_each(|(_, tensor)| in_host_pieces(tensor, &mut write))?;
        out.into_inner().map_err(|error| failed(error.into_error()))?;
        replacement.commit().map_err(failed)
    }

    /// Put together by hand, because the order of a `serde_json` map depends on a Cargo feature.
    fn header(&self, tensors: &[(&String, &TensorView<'_>)]) -> Result<Vec<u8>> {
        let mut members = Vec::new();
        if !self.metadata.is_empty() {
            members.push(format!("{}:{}", json!(METADATA_KEY), json!(self.metadata)));
        }
        let mut end = 0;
        for (name, tensor) in tensors {
            let (name, shape, start) = (json!(name), json!(**tensor.shape()), end);
            let dtype = stored_type(tensor.dtype());
            end += tensor.byte_len() as u64;
            members.push(format!(
                r#"{name}:{{"dtype":"{dtype}","shape":{shape},"data_offsets":[{start},{end}]}}"#
            ));
        }
        let mut header = format!("{{{}}}", members.join(",")).into_bytes();
        let length = header.len().next_multiple_of(LENGTH_BYTES);
        if length as u64 > LARGEST_HEADER {
            let reason =
                format_args!("the header needs {length} bytes, of at most {LARGEST_HEADER}");
            return Err(Error::invalid_argument(OP, reason));
        }
        header.resize(length, b' ');
        Ok(header)
    }
}

/// Hands `write` all of the tensor's bytes, in order.
fn in_host_pieces(
    tensor: &TensorView<'_>,
    mut write: impl FnMut(&[u8]) -> Result<()>,
) -> Result<()> {
    let bytes = tensor.into_bytes();
    if bytes.place().is_host() {
        return write(&bytes.read()?);
    }
    let mut chunk = vec![0; bytes.len().min(CHUNK)];
    chunks(bytes.len()).try_for_each(|range| {
        let chunk = &mut chunk[..range.len()];
        chunk.copy_from(&bytes.slice(range)?)?;
        write(chunk)
    })
}
