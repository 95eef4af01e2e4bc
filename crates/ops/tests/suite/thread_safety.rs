//! The types of every layer that may cross threads. A private field could take that away unseen.

fn shareable<T: Send + Sync>() {}

/// It fails by not compiling.
#[test]
fn handles_tensors_and_states_are_send_and_sync() {
    shareable::<scull_platform::Platform>();
    shareable::<scull_platform::Device>();
    shareable::<scull_platform::Place>();
    shareable::<scull_platform::Error>();
    shareable::<scull_memory::Buffer<f32>>();
    shareable::<scull_memory::Slice<'_, f32>>();
    shareable::<scull_memory::SliceMut<'_, f32>>();
    shareable::<scull_memory::Stream>();
    shareable::<scull_memory::Graph>();
    shareable::<scull_memory::Completion>();
    shareable::<scull_phi::DenseTensor>();
    shareable::<scull_phi::TensorView<'_>>();
    shareable::<scull_phi::TensorViewMut<'_>>();
    shareable::<scull_phi::DeviceContext>();
    shareable::<scull_phi::Registry>();
    shareable::<scull_phi::TensorFile>();
    shareable::<scull_phi::TensorWriter<'_>>();
    shareable::<scull_ops::AverageState>();
    shareable::<scull_ops::ModelAverage>();
    shareable::<scull_ops::Ema>();
    shareable::<scull_ops::IndexPlan>();
    shareable::<scull_ops::SparseRows>();
}
