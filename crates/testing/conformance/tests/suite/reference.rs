//! Scull passes every reference case of the ops that it has.

use scull_phi::DeviceContext;
use scull_platform::Gpu;
use scull_sim::Sim;

use super::folder;

/// The recorded cases and the refusals, as `reference/README.md` counts them.
const CASES: usize = 1165 + 99;

fn assert_conforms(context: DeviceContext) {
    let report = scull_conformance::run(folder::with_every_file().path(), &[context]).unwrap();
    assert!(report.is_success(), "{report}");
    assert_eq!((report.passed, report.skipped.len()), (CASES, 0), "{report}");
}

#[test]
fn on_the_cpu() {
    assert_conforms(DeviceContext::cpu());
}

#[test]
fn on_the_simulator() {
    let sim = Sim::new(1);
    assert_conforms(DeviceContext::new(sim.device(0)).unwrap());
    sim.check().unwrap();
}

#[test]
#[ignore = "needs a GPU"]
fn on_the_gpu() {
    assert_conforms(DeviceContext::new(Gpu::first().unwrap()).unwrap());
}
