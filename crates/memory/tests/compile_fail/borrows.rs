use scull_memory::{Access, Buffer, CopyFrom, Result, Slice, Stream, StreamCopyFrom};
use scull_platform::{Gpu, Pinned};

fn download_under_a_host_borrow(to: &mut Buffer<u8, Pinned>, from: &Buffer<u8, Gpu>, stream: &Stream) -> Result<u8> {
    let borrowed = to.read()?;
    to.copy_from_on(from, stream)?;
    Ok(borrowed[0])
}

fn upload_under_a_host_write(to: &mut Buffer<u8, Gpu>, from: &mut Buffer<u8, Pinned>, stream: &Stream) -> Result<()> {
    let mut borrowed = from.write()?;
    to.copy_from_on(from, stream)?;
    borrowed[0] = 1;
    Ok(())
}

fn copy_within_one_buffer(buffer: &mut Buffer<u8, Gpu>) -> Result<()> {
    let view = buffer.view();
    buffer.copy_from(&view)
}

fn view_outlives_its_buffer(buffer: Buffer<u8, Gpu>) -> Slice<'static, u8, Gpu> {
    buffer.view()
}

fn slice_outlives_its_guard(buffer: &Buffer<u8, Pinned>) -> Result<&[u8]> {
    let borrowed = buffer.read()?;
    Ok(&borrowed[..])
}

fn read_and_write_in_one_submission(buffer: &mut Buffer<u8, Gpu>) -> [Access<'_>; 2] {
    [Access::read(buffer.view()), Access::write(buffer.view_mut())]
}

fn main() {}
