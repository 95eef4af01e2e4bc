//! From a safetensors file to tensors on the CPU.

use std::collections::{BTreeMap, HashMap};
use std::fs::File;
use std::io::Read;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use safetensors::Dtype;
use safetensors::tensor::Metadata;
use scull_phi::{DType, DenseTensor, DeviceContext};

use crate::foreign;

/// Enough to tell a foreign file without reading all of it.
const HEAD_BYTES: u64 = 64;

/// The contents of a safetensors file.
#[derive(Debug)]
pub struct Checkpoint {
    /// Its tensors by name, on the CPU.
    pub tensors: BTreeMap<String, DenseTensor>,
    /// How many more it has, of element types that Scull lacks.
    pub unsupported: usize,
    /// The free-form entries of its header.
    pub metadata: HashMap<String, String>,
}

impl Checkpoint {
    /// Reads a file. Printed with `{:#}`, an error is one line with the path and the cause.
    pub fn read(path: &Path) -> Result<Self> {
        let checkpoint = read_bytes(path).and_then(|bytes| Self::parse(&bytes));
        checkpoint.with_context(|| format!("cannot read {}", path.display()))
    }

    fn parse(bytes: &[u8]) -> Result<Self> {
        let (header, data) = split(bytes)?;
        let metadata = header.metadata().clone().unwrap_or_default();
        let mut checkpoint = Self { tensors: BTreeMap::new(), unsupported: 0, metadata };
        for (name, info) in header.tensors() {
            let Some(dtype) = dtype_of(info.dtype) else {
                checkpoint.unsupported += 1;
                continue;
            };
            let bytes = &data[info.data_offsets.0..info.data_offsets.1];
            let tensor = DenseTensor::from_bytes(&DeviceContext::cpu(), dtype, &info.shape, bytes)
                .with_context(|| format!("tensor {name:?}"))?;
            checkpoint.tensors.insert(name, tensor);
        }
        Ok(checkpoint)
    }
}

fn read_bytes(path: &Path) -> Result<Vec<u8>> {
    ensure!(!path.is_dir(), "it is a folder, not a .safetensors file");
    let (mut file, mut bytes) = (File::open(path)?, Vec::new());
    file.by_ref().take(HEAD_BYTES).read_to_end(&mut bytes)?;
    ensure!(!bytes.is_empty(), "the file is empty");
    if let Some(kind) = foreign::describe(&bytes) {
        bail!("not a safetensors file: it is {kind}");
    }
    file.read_to_end(&mut bytes)?;
    Ok(bytes)
}

/// The header, and the data that its offsets cover exactly. The safetensors crate's own reader
/// gives one error for too little data and too much, and no sizes.
fn split(bytes: &[u8]) -> Result<(Metadata, &[u8])> {
    let cut_off = |part: &str, has: usize, needs: usize| {
        format!("the file is cut off in its {part}, after {has} of {needs} bytes")
    };
    let (length, rest) = bytes
        .split_first_chunk()
        .with_context(|| cut_off("header's length", bytes.len(), size_of::<u64>()))?;
    let length = usize::try_from(u64::from_le_bytes(*length))?;
    let (header, data) =
        rest.split_at_checked(length).with_context(|| cut_off("header", rest.len(), length))?;
    let header: Metadata = serde_json::from_slice(header).context("its header is damaged")?;
    ensure!(data.len() >= header.data_len(), cut_off("data", data.len(), header.data_len()));
    let surplus = data.len() - header.data_len();
    ensure!(surplus == 0, "the file has {surplus} bytes after its last tensor");
    Ok((header, data))
}

fn dtype_of(dtype: Dtype) -> Option<DType> {
    Some(match dtype {
        Dtype::BOOL => DType::Bool,
        Dtype::U8 => DType::U8,
        Dtype::U16 => DType::U16,
        Dtype::U32 => DType::U32,
        Dtype::U64 => DType::U64,
        Dtype::I8 => DType::I8,
        Dtype::I16 => DType::I16,
        Dtype::I32 => DType::I32,
        Dtype::I64 => DType::I64,
        Dtype::F16 => DType::F16,
        Dtype::BF16 => DType::BF16,
        Dtype::F32 => DType::F32,
        Dtype::F64 => DType::F64,
        _ => return None,
    })
}
