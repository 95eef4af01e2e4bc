use scull_memory::{Buffer, Result, Stream};
use scull_platform::Gpu;

fn submit(stream: &Stream) -> Result<()> {
    stream.submit("op", &[], |_| Ok(()))
}

fn foreign_memory(gpu: &Gpu) -> Result<Buffer<u8, Gpu>> {
    Buffer::from_raw(gpu, 256, 1)
}

fn adopt(gpu: &Gpu) -> Result<Stream> {
    Stream::from_raw(gpu, 0)
}

fn main() {}
