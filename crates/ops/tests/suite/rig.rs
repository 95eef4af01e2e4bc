//! The contexts that a test body runs over, and how many cases it runs.

use std::fmt::Debug;
use std::ops::Deref;

use proptest::strategy::Strategy;
use proptest::test_runner::{Config, RngSeed, TestRunner};
use rstest_reuse::template;
use scull_memory::Allocator;
use scull_phi::{DeviceContext, KernelBackend, Result};
use scull_platform::Gpu;
use scull_sim::{Sim, SimBuilder};

/// A context. On a simulator, a violation fails the test at the end.
pub struct Rig {
    context: DeviceContext,
    sim: Option<Sim>,
}

impl Rig {
    pub fn cpu() -> Self {
        Self { context: DeviceContext::cpu(), sim: None }
    }

    pub fn sim() -> Self {
        Self::sim_with(Sim::builder())
    }

    pub fn sim_with(options: SimBuilder) -> Self {
        let sim = options.build();
        Self { context: DeviceContext::new(sim.device(0)).unwrap(), sim: Some(sim) }
    }

    /// A simulator for which no op has a kernel.
    pub fn foreign_sim() -> Self {
        Self::sim_with(Sim::builder().kernel_backend(KernelBackend::Custom("npu")))
    }

    /// Panics if the machine has no GPU, so that a test cannot pass without running.
    pub fn gpu() -> Self {
        let gpu = Gpu::first().unwrap_or_else(|why| panic!("this test needs a GPU: {why}"));
        if is_uncached() {
            Allocator::of(&gpu).set_caching(false);
        }
        Self { context: DeviceContext::new(gpu).unwrap(), sim: None }
    }

    pub fn simulator(&self) -> &Sim {
        self.sim.as_ref().expect("the rig is a simulator")
    }

    /// Another stream of the same device.
    pub fn sibling(&self) -> DeviceContext {
        DeviceContext::new(self.place().device().expect("the rig is a device")).unwrap()
    }

    /// A context whose tensors this one cannot use.
    pub fn elsewhere(&self) -> Self {
        if self.stream().is_some() { Self::cpu() } else { Self::sim() }
    }

    /// The error of an op, whether it came at once or comes from the stream.
    pub fn verdict(&self, returned: Result<()>) -> Result<()> {
        returned.and(self.synchronize())
    }

    /// Runs `check` on the same random values each time, and shrinks one that fails.
    pub fn for_random<S: Strategy>(&self, values: S, check: impl Fn(S::Value)) {
        // A GPU has more code paths to cover, and its tests are built with optimisation.
        let cases = if self.kernel_backend() == KernelBackend::Cuda { 1000 } else { 200 };
        let config = Config {
            cases: repeats(cases) as u32,
            rng_seed: RngSeed::Fixed(1),
            failure_persistence: None,
            max_shrink_iters: 200,
            ..Config::default()
        };
        let outcome = TestRunner::new(config).run(&values, |value| {
            check(value);
            Ok(())
        });
        outcome.unwrap_or_else(|failure| panic!("{failure}"));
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

/// Whether the tests run under a memory checker.
pub fn is_uncached() -> bool {
    std::env::var_os("SCULL_TEST_UNCACHED").is_some()
}

/// `usual`, or far fewer under a memory checker.
pub fn repeats(usual: usize) -> usize {
    if is_uncached() { usual.div_ceil(50) } else { usual }
}

/// Every case, or a sample under a memory checker. The step is prime, so that it does not keep
/// landing on the same value of an inner loop.
pub fn sample<T>(cases: impl IntoIterator<Item = T>) -> impl Iterator<Item = T> {
    cases.into_iter().step_by(if is_uncached() { 11 } else { 1 })
}

/// Runs `work` with this many threads for the CPU kernels.
pub fn with_threads(threads: usize, work: impl FnOnce() + Send) {
    rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap().install(work);
}

/// Asserts that a call failed with a message that holds every one of `parts`.
#[track_caller]
pub fn assert_refused<T: Debug>(result: Result<T>, parts: &[&str]) {
    let message = result.unwrap_err().to_string();
    assert!(parts.iter().all(|part| message.contains(part)), "{message:?} lacks one of {parts:?}");
}
