use scull_memory::{Buffer, CopyFrom, Stream, StreamCopyFrom};
use scull_platform::{Cpu, Gpu, Pinned};

fn host_to_host_on_a_stream(to: &mut Buffer<u8, Pinned>, from: &Buffer<u8, Cpu>, stream: &Stream) {
    let _ = to.copy_from_on(from, stream);
}

fn borrow_device_memory(buffer: &mut Buffer<u8, Gpu>) {
    let _ = buffer.read();
    let _ = buffer.write();
}

fn mismatched_elements(to: &mut Buffer<f32, Gpu>, from: &Buffer<i32, Cpu>) {
    let _ = to.copy_from(from);
}

fn write_through_a_shared_view(to: &Buffer<u8, Gpu>) {
    let _ = to.view().copy_from(&[0_u8]);
}

fn main() {}
