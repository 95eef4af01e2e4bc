//! How a kernel finds its way around a list: the host's side of `kernels/averaging/list.cuh`.

use bytemuck::{Pod, Zeroable};
use scull_memory::{Access, Buffer, Stream, StreamCopyFrom};
use scull_phi::{Error, Launch, Result, TensorView};
use scull_platform::{LaunchConfig, Place};

use crate::averaging::segments::Segment;
use crate::averaging::{LIST_NAME, NAME};
use crate::support::bindings::list::{self, List, ParamType, TILE_BYTES, TILE_THREADS};
use crate::support::elements::Numeric;

/// A segment as the kernels see it. A copied tensor is only bytes to them.
pub(super) fn describe(segment: &Segment, first_tile: u32) -> list::Segment {
    let len = if segment.is_copied() { segment.bytes() } else { segment.shape.element_count() };
    let type_ = match segment.averaged {
        None => ParamType::COPIED,
        Some(Numeric::U8) => ParamType::U8,
        Some(Numeric::U16) => ParamType::U16,
        Some(Numeric::U32) => ParamType::U32,
        Some(Numeric::U64) => ParamType::U64,
        Some(Numeric::I8) => ParamType::I8,
        Some(Numeric::I16) => ParamType::I16,
        Some(Numeric::I32) => ParamType::I32,
        Some(Numeric::I64) => ParamType::I64,
        Some(Numeric::F16) => ParamType::F16,
        Some(Numeric::BF16) => ParamType::BF16,
        Some(Numeric::F32) => ParamType::F32,
        Some(Numeric::F64) => ParamType::F64,
    };
    list::Segment { offset: segment.offset as u64, len: len as u64, first_tile, type_ }
}

/// A list, and the grid that covers it.
pub(super) struct Pass {
    pub(super) list: List,
    pub(super) config: LaunchConfig,
}

impl Pass {
    /// Gives the launch one tensor to read, which needs no table.
    pub(super) fn over_one<'a>(launch: &mut Launch<'a>, param: TensorView<'a>) -> Result<Self> {
        let segment = Segment::alone(NAME, param, false)?;
        let list =
            List { segment: describe(&segment, 0), param: launch.read(param), ..List::zeroed() };
        Ok(Self { list, config: grid(tiles(&segment))? })
    }
}

/// Grids and tensor numbers have 31 bits.
pub(super) fn countable(count: usize) -> Result<u32> {
    let count = i32::try_from(count)
        .map_err(|_| Error::invalid_argument(LIST_NAME, "the list is too large for one launch"))?;
    Ok(count.cast_unsigned())
}

pub(super) fn tiles(segment: &Segment) -> usize {
    segment.bytes().div_ceil(TILE_BYTES as usize)
}

pub(super) fn grid(tiles: usize) -> Result<LaunchConfig> {
    Ok(LaunchConfig::new(countable(tiles)?, TILE_THREADS))
}

fn upload<T: Pod>(stream: &Stream, elements: &[T]) -> Result<Buffer<T>> {
    let mut buffer = Buffer::empty_for(&Place::from(stream.device()), elements.len(), stream)?;
    buffer.copy_from_on(elements, stream)?;
    Ok(buffer)
}

/// A table is replaced and never rewritten, because a graph may have captured it.
struct Tables {
    tensor_of_tile: Buffer<u32>,
    segments: Buffer<list::Segment>,
    params: Buffer<u64>,
    param_addresses: Vec<u64>,
}

impl Tables {
    fn new(stream: &Stream, segments: &[Segment], param_addresses: Vec<u64>) -> Result<Self> {
        let (mut tensor_of_tile, mut described) = (Vec::new(), Vec::new());
        for (tensor, segment) in (0..countable(segments.len())?).zip(segments) {
            described.push(describe(segment, countable(tensor_of_tile.len())?));
            tensor_of_tile.extend(std::iter::repeat_n(tensor, tiles(segment)));
        }
        Ok(Self {
            tensor_of_tile: upload(stream, &tensor_of_tile)?,
            segments: upload(stream, &described)?,
            params: upload(stream, &param_addresses)?,
            param_addresses,
        })
    }

    fn point_at(&mut self, stream: &Stream, param_addresses: Vec<u64>) -> Result<()> {
        (self.params, self.param_addresses) = (upload(stream, &param_addresses)?, param_addresses);
        Ok(())
    }
}

/// The tables of a list, kept from one step to the next.
#[derive(Default)]
pub(in crate::averaging) struct TableCache {
    kept: Option<Tables>,
    /// What a capture uploads is not there until a replay, so no other step may use it.
    for_graph: Option<Tables>,
}

impl TableCache {
    /// Gives the launch the parameters and their tables to read. `copies` is the address of the
    /// state of the copied tensors.
    pub(super) fn pass<'a>(
        &'a mut self,
        launch: &mut Launch<'a>,
        segments: &[Segment],
        params: &[TensorView<'a>],
        copies: u64,
    ) -> Result<Pass> {
        let stream = launch.stream();
        let addresses = launch.read_each(params);
        let is_current = (self.kept.as_ref())
            .is_some_and(|kept| addresses.clone().eq(kept.param_addresses.iter().copied()));
        let is_for_graph = !is_current && stream.is_capturing();
        let slot = if is_for_graph { &mut self.for_graph } else { &mut self.kept };
        match slot {
            Some(_) if is_current => drop(addresses),
            Some(tables) if !is_for_graph => tables.point_at(stream, addresses.collect())?,
            Some(_) | None => *slot = Some(Tables::new(stream, segments, addresses.collect())?),
        }
        let tables = slot.as_ref().expect("it was filled just now");
        let list = List {
            tensor_of_tile: launch.access(Access::read(tables.tensor_of_tile.view())),
            segments: launch.access(Access::read(tables.segments.view())),
            params: launch.access(Access::read(tables.params.view())),
            copies,
            ..List::zeroed()
        };
        Ok(Pass { list, config: grid(tables.tensor_of_tile.len())? })
    }
}
