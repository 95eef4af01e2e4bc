//! Each kind of call as it runs on PyTorch's GPU stream: with the engine's memory alone, inside the
//! engine's capture, and with its error in the watch. The simulator stands in for the GPU.

use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

use anyhow::Result;
use scull_dlpack::sys::{DLDataType, DLDevice, DLTensor};
use scull_memory::{ForeignMemory, Stream};
use scull_ops::{EmbeddingTables, FeatureIds, Optimizer, Reduction, Table, TableOptions, TableSet};
use scull_phi::{DType, DenseTensor, DeviceContext, TensorView};
use scull_platform::backend::{ALIGNMENT, MemoryKind};
use scull_platform::{Error, Pinned};
use scull_sim::Sim;
use scull_torch::aten::{BadIndex, Call, Number, Refusal, Site, Source, Tensor};

const OP: u8 = 42;

/// `x` and `values` have 3 x 2 numbers, and `index` has six. All are described with any layout.
struct Tensors {
    x: DenseTensor,
    index: DenseTensor,
    values: DenseTensor,
}

fn describe<'a>(
    tensor: impl Into<TensorView<'a>>,
    mut shape: Vec<i64>,
    mut strides: Vec<i64>,
) -> Tensor {
    let tensor = tensor.into();
    let code = if tensor.dtype() == DType::F32 { DLDataType::FLOAT } else { DLDataType::INT };
    let described = DLTensor {
        data: tensor.into_bytes().address() as *mut _,
        device: DLDevice { device_type: DLDevice::CUDA, device_id: 0 },
        ndim: shape.len() as i32,
        dtype: DLDataType { code, bits: tensor.dtype().size() as u8 * 8, lanes: 1 },
        shape: shape.as_mut_ptr(),
        strides: strides.as_mut_ptr(),
        byte_offset: 0,
    };
    // SAFETY: each test gives a stride for each length.
    unsafe { Tensor::read(&described) }.unwrap()
}

fn dense(tensor: &DenseTensor) -> Tensor {
    describe(tensor, vec![3, 2], vec![2, 1])
}

fn by_columns(tensor: &DenseTensor) -> Tensor {
    describe(tensor, vec![3, 2], vec![1, 3])
}

fn vector(tensor: &DenseTensor) -> Tensor {
    describe(tensor, vec![3], vec![1])
}

/// Checks the result of `call` for an index of 2, 0, 2, 1, 0, 1. Then its third value becomes 9, and
/// a replay must report that at `position`.
fn check(
    call: impl Fn(&Tensors) -> Result<Call, Refusal>,
    expected: [f32; 6],
    position: u64,
) -> Result<()> {
    let sim = Sim::builder().build();
    let (device, own) = (sim.device(0), DeviceContext::new(sim.device(0))?);
    let (backend, mut out) = (device.backend(), DenseTensor::zeros(&own, DType::F32, &[6])?);
    let mut tensors = Tensors {
        x: DenseTensor::from_slice(&own, &[6], &[1_f32, 2., 3., 4., 5., 6.])?,
        index: DenseTensor::from_slice(&own, &[6], &[2_i64, 0, 2, 1, 0, 1])?,
        values: DenseTensor::from_slice(&own, &[6], &[10_f32, 20., 30., 40., 50., 60.])?,
    };
    own.synchronize()?;

    let raw = backend.create_stream(0)?;
    let next = AtomicU64::new(backend.allocate(0, MemoryKind::Device, 1 << 20)?.unwrap().address);
    let allocate = move |bytes: usize| {
        Ok(ForeignMemory::new(next.fetch_add(bytes.next_multiple_of(ALIGNMENT) as u64, SeqCst)))
    };
    let (call, described) = (call(&tensors).unwrap(), dense(&out));
    assert_eq!((call.result_shape(), call.check_output(&described)), (&[3, 2][..], Ok(())));
    // SAFETY: the stream and the arena are never freed, and each side waits before the other starts.
    let (stream, watch, graph) = unsafe {
        let (stream, watch) = Stream::from_raw_with_allocator(&device, raw.handle, allocate)?;
        backend.begin_capture(raw)?;
        call.run(&DeviceContext::from_stream(stream.clone()), OP, &described).unwrap();
        (stream, watch, backend.end_capture(raw)?)
    };
    let replay = || {
        own.synchronize()?;
        // SAFETY: the same.
        unsafe { backend.launch_graph(raw, graph) }?;
        stream.synchronize()
    };

    replay()?;
    assert_eq!((out.to_vec::<f32>()?, watch.has_fault()), (expected.to_vec(), false));
    out.view_mut().fill_zeros(&own)?;
    tensors.index.view_mut().rows(2..3)?.fill(&own, 9_i64)?;
    replay()?;
    let (tag, error) = watch.take().expect("the index is bad");
    let wanted = BadIndex { op: OP, dim: 0, position, value: 9, size: 3 };
    assert_eq!(Site::from_tag(tag).bad_index(&error), Some(wanted));
    Ok(sim.check()?)
}

#[test]
fn rows_are_taken_from_a_dense_table_and_a_transposed_one() -> Result<()> {
    check(|t| Call::index_select(dense(&t.x), 0, vector(&t.index)), [5., 6., 1., 2., 5., 6.], 2)?;
    let transposed = |t: &Tensors| Call::index_select(by_columns(&t.x), 0, vector(&t.index));
    check(transposed, [3., 6., 1., 4., 3., 6.], 2)
}

#[test]
fn elements_are_taken() -> Result<()> {
    check(|t| Call::gather(dense(&t.x), 0, dense(&t.index)), [5., 2., 5., 4., 1., 4.], 2)
}

#[test]
fn scaled_rows_are_added_from_transposed_values() -> Result<()> {
    let call = |t: &Tensors| {
        let (x, index, values) = (dense(&t.x), vector(&t.index), by_columns(&t.values));
        Call::index_reduce(x, 0, index, values, Reduction::SUM, Number::Integer(2))
    };
    check(call, [41., 102., 3., 4., 85., 206.], 2)
}

#[test]
fn an_index_that_is_broadcast_along_the_row_has_its_own_positions() -> Result<()> {
    let call = |t: &Tensors| {
        let index = describe(&t.index, vec![3, 2], vec![1, 0]);
        Call::scatter(dense(&t.x), 0, index, Source::Tensor(dense(&t.values)), Reduction::SUM)
    };
    check(call, [31., 42., 3., 4., 65., 86.], 4)
}

#[test]
fn a_scalar_is_sent_by_elements() -> Result<()> {
    let source = Source::Number(Number::Float(0.5));
    let call = |t: &Tensors| Call::scatter(dense(&t.x), 0, dense(&t.index), source, Reduction::SUM);
    check(call, [1.5, 2.5, 3., 5., 6., 6.], 2)
}

#[test]
fn elements_are_sent_by_tuples() -> Result<()> {
    let call = |t: &Tensors| {
        let [rows, columns] =
            [0, 1].map(|first| describe(t.index.view().rows(first..6).unwrap(), vec![3], vec![2]));
        let values = Source::Tensor(vector(&t.values));
        Call::index_put(dense(&t.x), &[Some(rows), Some(columns)], values, false, 1)
    };
    check(call, [1., 30., 3., 4., 10., 20.], 1)
}

#[test]
fn a_number_overwrites_the_rows_that_are_named() -> Result<()> {
    let number = Source::Number(Number::Float(0.5));
    let call =
        |t: &Tensors| Call::index_put(dense(&t.x), &[Some(vector(&t.index))], number, false, 1);
    check(call, [0.5, 0.5, 3., 4., 0.5, 0.5], 2)
}

#[test]
fn an_embeddings_gradient_is_summed_or_scaled_by_each_ids_count() -> Result<()> {
    let call = |scales| {
        move |t: &Tensors| Call::embedding_grad(dense(&t.values), vector(&t.index), 3, -1, scales)
    };
    check(call(false), [30., 40., 0., 0., 60., 80.], 2)?;
    check(call(true), [30., 40., 0., 0., 30., 40.], 2)
}

#[test]
fn a_step_of_pinned_and_other_tables_is_replayed() -> Result<()> {
    let sim = Sim::builder().build();
    let device = sim.device(0);
    let (backend, raw) = (device.backend(), device.backend().create_stream(0)?);
    let arena =
        |kind| Ok::<_, Error>(AtomicU64::new(backend.allocate(0, kind, 1 << 20)?.unwrap().address));
    let take = |arena: &AtomicU64, bytes: usize| {
        ForeignMemory::new(arena.fetch_add(bytes.next_multiple_of(ALIGNMENT) as u64, SeqCst))
    };
    let (on_device, on_host) = (arena(MemoryKind::Device)?, arena(MemoryKind::Pinned)?);
    let allocate = move |bytes| Ok(take(&on_device, bytes));
    // SAFETY: the stream and the arenas are never freed.
    let (stream, _) = unsafe { Stream::from_raw_with_allocator(&device, raw.handle, allocate) }?;
    let context = DeviceContext::from_stream(stream.clone());

    let specs = [("near", false), ("far", true)].map(|(name, is_pinned)| {
        Table::new(name, 2, 1).with_initial_bound(0.).with_pinned(is_pinned)
    });
    let set = TableSet::new("tables", specs, Optimizer::sgd(1.), &TableOptions::new())?;
    let parts = set.parts().map(|(dtype, len, is_pinned)| match is_pinned {
        false => DenseTensor::empty(&context, dtype, &[len]).unwrap(),
        true => {
            let memory = take(&on_host, len * dtype.size()).shared_with(&stream);
            // SAFETY: it is a new part of the arena.
            unsafe { DenseTensor::from_raw(Pinned::new(&device), memory, dtype, &[len]) }.unwrap()
        }
    });
    // SAFETY: each part is as the set describes it, and the tables are reset before any other use.
    let mut tables = unsafe { EmbeddingTables::from_parts(set, parts) };
    tables.reset(&context)?;
    let ids = DenseTensor::from_slice(&context, &[1], &[1_i64])?;
    let grad = DenseTensor::from_slice(&context, &[1, 2], &[3_f32, 5.])?;

    // SAFETY: the stream is live, and so is all that the graph uses.
    unsafe {
        backend.begin_capture(raw)?;
        let features = ["near", "far"].map(|name| (name, FeatureIds::fixed(&ids)));
        let (_, plan) = tables.lookup(&context, features)?;
        tables.update(&context, &plan, &grad)?;
        let graph = backend.end_capture(raw)?;
        (0..2).try_for_each(|_| backend.launch_graph(raw, graph))?;
    }
    assert_eq!(tables.weights("near")?.to_vec::<f32>()?, [0., -6.]);
    assert_eq!(tables.weights("far")?.to_vec::<f32>()?, [0., -10.]);
    Ok(sim.check()?)
}
