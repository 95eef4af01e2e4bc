//! The contexts and element types that a test body runs over.

use std::ops::Deref;

use rstest_reuse::template;
use scull_phi::{DeviceContext, Element, Registry};
use scull_platform::Gpu;
use scull_sim::{Sim, SimBuilder};

/// A context with a registry of its own. On a simulator, a violation fails the test at the end.
pub struct Rig {
    context: DeviceContext,
    sim: Option<Sim>,
}

impl Rig {
    fn new(context: DeviceContext, sim: Option<Sim>) -> Self {
        Self { context: context.with_registry(Registry::new()), sim }
    }

    pub fn cpu() -> Self {
        Self::new(DeviceContext::cpu(), None)
    }

    pub fn sim() -> Self {
        Self::sim_with(Sim::builder())
    }

    pub fn sim_with(options: SimBuilder) -> Self {
        let sim = options.build();
        Self::new(DeviceContext::new(sim.device(0)).unwrap(), Some(sim))
    }

    /// Panics if the machine has no GPU, so that a test cannot pass without running.
    pub fn gpu() -> Self {
        let gpu = Gpu::first().unwrap_or_else(|why| panic!("this test needs a GPU: {why}"));
        Self::new(DeviceContext::new(gpu).unwrap(), None)
    }
}

impl Deref for Rig {
    type Target = DeviceContext;

    fn deref(&self) -> &DeviceContext {
        &self.context
    }
}

impl Drop for Rig {
    fn drop(&mut self) {
        if let Some(sim) = self.sim.as_ref().filter(|_| !std::thread::panicking()) {
            sim.check().unwrap();
        }
    }
}

#[template]
#[rstest::rstest]
#[case::cpu(Rig::cpu())]
#[case::sim(Rig::sim())]
#[ignore = "needs a GPU"]
#[case::gpu(Rig::gpu())]
pub fn everywhere(#[case] rig: Rig) {}

#[template]
#[rstest::rstest]
#[case::sim(Rig::sim())]
#[case::sim_without_graphs(Rig::sim_with(scull_sim::Sim::builder().graphs(false)))]
#[ignore = "needs a GPU"]
#[case::gpu(Rig::gpu())]
pub fn on_devices(#[case] rig: Rig) {}

/// Calls a generic function once for each element type.
macro_rules! for_each_element {
    ($check:ident $arguments:tt) => {
        for_each_element!($check $arguments: scull_phi::Bool, u8, u16, u32, u64, i8, i16, i32, i64,
            scull_phi::f16, scull_phi::bf16, f32, f64)
    };
    ($check:ident $arguments:tt: $($type:ty),*) => {
        [$($check::<$type> $arguments),*]
    };
}
pub(super) use for_each_element;

/// The bytes 1, 2, 3 and so on, so that a shifted or narrowed element shows.
pub fn counting_bytes(count: usize) -> Vec<u8> {
    (1..=count).map(|byte| byte as u8).collect()
}

/// Elements made of [`counting_bytes`]. The first hundred bytes hold no NaN.
pub fn counting<T: Element>(count: usize) -> Vec<T> {
    bytemuck::pod_collect_to_vec(&counting_bytes(count * size_of::<T>()))
}

/// The text of the error that a call must give.
#[track_caller]
pub fn refusal<T: std::fmt::Debug>(result: scull_phi::Result<T>) -> String {
    result.unwrap_err().to_string()
}
