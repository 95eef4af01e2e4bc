//! `average_accumulates` on a GPU: the launches of `kernels/average.cu`.

use bytemuck::{Pod, Zeroable};
use scull_memory::{Access, Buffer, FaultSink, Queue, Stream, StreamCopyFrom};
use scull_phi::{DType, DeviceContext, Error, Result, TensorView, TensorViewMut};
use scull_platform::{DeviceKernel, LaunchConfig, Place};

use super::op::{AverageAccumulatesArgs, AverageAccumulatesListArgs, accesses};
use super::state::Segment;
use super::{Accumulators, AverageWindow, NAME};
use crate::images::AVERAGE;

const ADVANCE: DeviceKernel = DeviceKernel::new(&AVERAGE, "average_advance");
const SUM: DeviceKernel = DeviceKernel::new(&AVERAGE, "average_sum");
const ADVANCE_THREADS: u32 = 1024;
const SUM_THREADS: u32 = 256;
/// The bytes of each sum that one block covers.
const TILE_BYTES: usize = SUM_THREADS as usize * 4 * 16;

#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
struct AdvanceArguments {
    counters: [u64; 3],
    actions: u64,
    min_window: i64,
    max_window: i64,
    rate: f32,
    tensors: u32,
    sink: FaultSink,
}

#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
struct DeviceSegment {
    offset: u64,
    len: u64,
    first_tile: u32,
    param_type: u32,
}

#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
struct SumArguments {
    sums: [u64; 3],
    actions: u64,
    tensor_of_tile: u64,
    segments: u64,
    params: u64,
    segment: DeviceSegment,
    param: u64,
}

/// Grids and tensor numbers have 31 bits.
fn countable(count: usize) -> Result<u32> {
    let count = i32::try_from(count)
        .map_err(|_| Error::invalid(NAME, "the list is too large for one launch"))?;
    Ok(count.cast_unsigned())
}

fn tiles(segment: &Segment) -> usize {
    segment.bytes.div_ceil(TILE_BYTES)
}

fn describe(segment: &Segment, first_tile: u32) -> DeviceSegment {
    let param_type = match segment.param_type {
        DType::F16 => 0,
        DType::BF16 => 1,
        DType::F32 => 2,
        _ => 3,
    };
    let (offset, len) = (segment.offset as u64, segment.shape.element_count() as u64);
    DeviceSegment { offset, len, first_tile, param_type }
}

fn upload<T: Pod>(stream: &Stream, elements: &[T]) -> Result<Buffer<T>> {
    let mut buffer = Buffer::empty_for(&Place::from(stream.device()), elements.len(), stream)?;
    buffer.copy_from_on(elements, stream)?;
    Ok(buffer)
}

/// What the kernel needs to find its way around a list.
///
/// A table is replaced and never rewritten, because a graph may have captured it.
pub(super) struct Tables {
    tensor_of_tile: Buffer<u32>,
    segments: Buffer<DeviceSegment>,
    params: Buffer<u64>,
    param_addresses: Vec<u64>,
}

impl Tables {
    fn new(stream: &Stream, segments: &[Segment], params: &[TensorView<'_>]) -> Result<Self> {
        let (mut tensor_of_tile, mut described) = (Vec::new(), Vec::new());
        for (tensor, segment) in (0..countable(segments.len())?).zip(segments) {
            described.push(describe(segment, countable(tensor_of_tile.len())?));
            tensor_of_tile.extend(std::iter::repeat_n(tensor, tiles(segment)));
        }
        let param_addresses: Vec<u64> = addresses(params).collect();
        Ok(Self {
            tensor_of_tile: upload(stream, &tensor_of_tile)?,
            segments: upload(stream, &described)?,
            params: upload(stream, &param_addresses)?,
            param_addresses,
        })
    }

    fn are_for(&self, params: &[TensorView<'_>]) -> bool {
        addresses(params).eq(self.param_addresses.iter().copied())
    }

    fn point_at(&mut self, stream: &Stream, params: &[TensorView<'_>]) -> Result<()> {
        let param_addresses: Vec<u64> = addresses(params).collect();
        (self.params, self.param_addresses) = (upload(stream, &param_addresses)?, param_addresses);
        Ok(())
    }
}

fn addresses(params: &[TensorView<'_>]) -> impl Iterator<Item = u64> {
    params.iter().map(|param| param.into_bytes().address())
}

pub(super) fn one_kernel(context: &DeviceContext, args: AverageAccumulatesArgs<'_>) -> Result<()> {
    let segment = Segment::new("param", args.param, 0)?;
    let (param, tiles) = (args.param.into_bytes().address(), tiles(&segment));
    let sum = SumArguments { segment: describe(&segment, 0), param, ..SumArguments::zeroed() };
    step(context, args.accumulators, &[args.param], [], (sum, tiles), args.window)
}

pub(super) fn list_kernel(
    context: &DeviceContext,
    args: AverageAccumulatesListArgs<'_>,
) -> Result<()> {
    let AverageAccumulatesListArgs { params, state, window } = args;
    if params.is_empty() {
        return Ok(());
    }
    let stream = context.device_stream(NAME)?;
    let for_graph;
    let tables = match &mut state.tables {
        Some(tables) if tables.are_for(params) => &*tables,
        // What a capture uploads is not there until a replay, so it must not be kept.
        _ if stream.is_capturing() => {
            for_graph = Tables::new(stream, &state.segments, params)?;
            &for_graph
        }
        Some(tables) => {
            tables.point_at(stream, params)?;
            &*tables
        }
        absent => &*absent.insert(Tables::new(stream, &state.segments, params)?),
    };
    let reads = [
        Access::read(tables.tensor_of_tile.view()),
        Access::read(tables.segments.view()),
        Access::read(tables.params.view()),
    ];
    let [tensor_of_tile, segments, addresses] = reads.each_ref().map(Access::address);
    let sum =
        SumArguments { tensor_of_tile, segments, params: addresses, ..SumArguments::zeroed() };
    step(
        context,
        (&mut state.fields).into(),
        params,
        reads,
        (sum, tables.tensor_of_tile.len()),
        window,
    )
}

/// `sum` says where the parameters are, and `tiles` how many blocks they take.
fn step<'a, const TABLES: usize>(
    context: &DeviceContext,
    fields: Accumulators<TensorViewMut<'a>>,
    params: &[TensorView<'a>],
    tables: [Access<'a>; TABLES],
    (sum, tiles): (SumArguments, usize),
    window: AverageWindow,
) -> Result<()> {
    let stream = context.device_stream(NAME)?;
    let (tensors, tiles) = (countable(params.len())?, countable(tiles)?);
    let mut action_memory = Buffer::<u32>::empty_for(context.place(), params.len(), stream)?;
    let actions = action_memory.view().address();
    let [sum_1, sum_2, sum_3, counters @ ..] =
        fields.each_ref().map(|field| field.view().into_bytes().address());
    let mut all: Vec<Access<'_>> = Vec::with_capacity(params.len() + TABLES + 7);
    all.extend(accesses(fields, params).chain(tables));
    all.push(Access::write(action_memory.view_mut()));

    let work = |queue: &mut Queue<'_>| {
        let (min_window, max_window, rate) = (window.min(), window.max(), window.rate());
        let sink = queue.fault_sink()?;
        let advance =
            AdvanceArguments { counters, actions, min_window, max_window, rate, tensors, sink };
        let sum = SumArguments { sums: [sum_1, sum_2, sum_3], actions, ..sum };
        // SAFETY: validation matched the counters, sums and parameters to the segments, and the
        // tiles cover exactly those.
        unsafe {
            queue.launch(ADVANCE, LaunchConfig::new(1, ADVANCE_THREADS), advance)?;
            queue.launch(SUM, LaunchConfig::new(tiles, SUM_THREADS), sum)
        }
    };
    // SAFETY: the kernels touch only these, and the table holds the addresses of `params`.
    unsafe { stream.submit(NAME, &all, work) }
}
