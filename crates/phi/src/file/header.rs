//! Reads and checks a file's header.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::Read;
use std::ops::Range;

use safetensors::Dtype;
use scull_platform::FileError;
use serde_json::{Value, from_value};

use super::json::Json;
use super::{LARGEST_HEADER, LENGTH_BYTES, METADATA_KEY, foreign, stored_type};
use crate::DType;

/// Enough to tell a foreign file.
const HEAD_BYTES: u64 = 64;

/// One tensor, as the header describes it.
#[derive(Debug)]
pub(super) struct Entry {
    /// For a type that Scull lacks, the file's name for it.
    pub(super) dtype: Result<DType, String>,
    pub(super) shape: Vec<usize>,
    /// Counted from the end of the header.
    pub(super) bytes: Range<u64>,
}

#[derive(Debug, Default)]
pub(super) struct Header {
    pub(super) metadata: BTreeMap<String, String>,
    pub(super) entries: BTreeMap<String, Entry>,
    pub(super) data_start: u64,
    data_len: u64,
}

impl Header {
    /// `file` is at its start.
    pub(super) fn read(file: &File) -> Result<Self, FileError> {
        let mut bytes = Vec::new();
        file.take(HEAD_BYTES).read_to_end(&mut bytes)?;
        if let Some(found) =
            if bytes.is_empty() { Some("empty") } else { foreign::describe(&bytes) }
        {
            return Err(FileError::NotSafetensors { found });
        }
        let cut_off = |part, expected, got| FileError::CutOff { part, expected, got };
        let length = match bytes.first_chunk() {
            Some(&length) => u64::from_le_bytes(length),
            None => {
                return Err(cut_off("header's length", LENGTH_BYTES as u64, bytes.len() as u64));
            }
        };
        if length > LARGEST_HEADER {
            let reason = format!("its length is {length}, and the limit is {LARGEST_HEADER} bytes");
            return Err(FileError::DamagedHeader { reason });
        }
        // The buffer grows with what is really there, whatever the length claims.
        let data_start = LENGTH_BYTES as u64 + length;
        file.take(data_start.saturating_sub(bytes.len() as u64)).read_to_end(&mut bytes)?;
        let text = bytes
            .get(LENGTH_BYTES..data_start as usize)
            .ok_or_else(|| cut_off("header", length, (bytes.len() - LENGTH_BYTES) as u64))?;
        let header = Self::parse(text).map_err(|reason| FileError::DamagedHeader { reason })?;
        let header = Self { data_start, ..header };
        header.check_length(file)?;
        Ok(header)
    }

    /// Fails unless the file ends where its last tensor does.
    pub(super) fn check_length(&self, file: &File) -> Result<(), FileError> {
        let got = file.metadata()?.len().saturating_sub(self.data_start);
        match got.checked_sub(self.data_len) {
            Some(0) => Ok(()),
            Some(bytes) => Err(FileError::Surplus { bytes }),
            None => Err(FileError::CutOff { part: "data", expected: self.data_len, got }),
        }
    }

    fn parse(text: &[u8]) -> Result<Self, String> {
        let (mut header, mut json, mut has_metadata) = (Self::default(), Json(text), false);
        json.object(|name, json| {
            if name != METADATA_KEY {
                let entry = Entry::parse(json.small_value()?);
                let entry = entry.map_err(|reason| format!("tensor {name:?} {reason}"))?;
                insert_once(&mut header.entries, name, entry)
            } else if std::mem::replace(&mut has_metadata, true) {
                Err(format!("{name:?} comes twice"))
            } else if json.eat("null") {
                Ok(())
            } else {
                json.object(|key, json| insert_once(&mut header.metadata, key, json.string()?))
            }
        })?;
        json.end()?;

        let mut in_order: Vec<_> = header.entries.iter().collect();
        in_order.sort_by_key(|(_, entry)| (entry.bytes.start, entry.bytes.end));
        for (name, Entry { bytes, .. }) in in_order {
            if bytes.start != header.data_len {
                let (start, end) = (bytes.start, header.data_len);
                return Err(format!(
                    "tensor {name:?} starts at byte {start}, but the data before it ends at {end}"
                ));
            }
            header.data_len = bytes.end;
        }
        Ok(header)
    }
}

fn insert_once<V>(map: &mut BTreeMap<String, V>, key: String, value: V) -> Result<(), String> {
    if map.contains_key(&key) {
        return Err(format!("{key:?} comes twice"));
    }
    map.insert(key, value);
    Ok(())
}

impl Entry {
    fn parse(mut fields: Value) -> Result<Self, String> {
        let mut field = |key: &str| fields.get_mut(key).map(Value::take).unwrap_or_default();
        let type_name: String = from_value(field("dtype")).or(Err("has no valid dtype"))?;
        let shape: Vec<usize> = from_value(field("shape")).or(Err("has no valid shape"))?;
        let (start, end): (u64, u64) =
            from_value(field("data_offsets")).or(Err("has no valid data_offsets"))?;
        let size = end.checked_sub(start).ok_or("ends before it starts")?;

        // The format gains types, and the size of an unknown one has to be taken on trust.
        let stored = from_value::<Dtype>(type_name.as_str().into()).ok();
        if let Some(stored) = stored {
            let times = |bits: u128, &length: &usize| bits.saturating_mul(length as u128);
            if shape.iter().fold(stored.bitsize() as u128, times) != u128::from(size) * 8 {
                return Err(format!("has {size} bytes, which does not fit {stored} {shape:?}"));
            }
        }
        let dtype = DType::ALL.iter().copied().find(|&dtype| Some(stored_type(dtype)) == stored);
        Ok(Self { dtype: dtype.ok_or(type_name), shape, bytes: start..end })
    }
}
