//! Averaging on the CPU.

mod ema;
mod list;
mod read;
mod sums;

pub(super) use self::ema::ema_kernel;
pub(super) use self::read::read_kernel;
pub(super) use self::sums::{list_kernel, one_kernel};

/// The elements of one task.
const TASK_LEN: usize = 64 << 10;
/// Fewer bytes of state than this are done faster than threads are woken.
const PARALLEL_BYTES: usize = 1 << 20;

/// The types that averages are kept in.
trait Real:
    bytemuck::Pod
    + From<f32>
    + std::ops::Add<Output = Self>
    + std::ops::Sub<Output = Self>
    + std::ops::Mul<Output = Self>
    + std::ops::Div<Output = Self>
{
}

impl Real for f32 {}
impl Real for f64 {}

/// Gives `$body` for an integer type, with `$T` as its Rust type.
macro_rules! with_integer {
    ($dtype:expr, $T:ident => $body:expr) => {
        with_integer!($dtype, $T, $body, U8 u8, U16 u16, U32 u32, U64 u64, I8 i8, I16 i16, I32 i32, I64 i64)
    };
    ($dtype:expr, $T:ident, $body:expr, $($variant:ident $integer:ty),*) => {
        match $dtype {
            $(DType::$variant => {
                type $T = $integer;
                $body
            })*
            other => unreachable!("{other} is never averaged"),
        }
    };
}
use with_integer;
