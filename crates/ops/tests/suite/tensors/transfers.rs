//! Strided copies from one place to another.

use anyhow::Result;
use rstest::rstest;
use rstest_reuse::apply;
use scull_ops::{copy_into, to_dense};
use scull_phi::{DType, DenseTensor, DeviceContext, Error};
use scull_platform::{Pinned, Place};
use scull_sim::Sim;
use scull_test_rig::{Rig, on_devices};

use crate::suite::strided::{Model, for_seeds, one_of, shape};

fn pinned(context: &DeviceContext) -> Place {
    Pinned::new(context.place().device().unwrap()).into()
}

fn check_between(context: &DeviceContext, places: &[Place], cases: usize) {
    let (contexts, places) = ([context, context, &DeviceContext::cpu()], Vec::from_iter(places));
    for_seeds(context, cases, |random| {
        let (dtype, shape) = (one_of(random, DType::ALL), shape(random, 0));
        let (x, out) =
            (Model::draw_smaller(random, dtype, &shape), Model::draw(random, dtype, &shape));
        let (from, mut to) =
            (x.on(context, one_of(random, &places)), out.on(context, one_of(random, &places)));
        let context = one_of(random, &contexts);
        copy_into(context, from.view(), to.view_mut()).unwrap();
        out.filled(|at| x.get(at)).assert_is(&to.storage);

        let dense = to_dense(context, from.view()).unwrap();
        assert_eq!(dense.place(), context.place());
        Model::dense(dtype, &x.shape).filled(|at| x.get(at)).assert_is(&dense);
    });
}

#[apply(on_devices)]
fn a_copy_between_host_and_device_sets_each_element_and_keeps_the_gaps(rig: Rig) {
    check_between(&rig, &[Place::Cpu, pinned(&rig), rig.place().clone()], 100);
}

#[test]
fn a_copy_goes_between_two_devices_and_two_platforms() {
    let (rig, other) = (Rig::sim_with(Sim::builder().devices(2)), Rig::sim());
    let peer = rig.simulator().device(1);
    check_between(
        &rig,
        &[rig.place().clone(), (&peer).into(), other.place().clone(), pinned(&other)],
        60,
    );
}

#[test]
fn a_device_with_no_kernel_needs_none_to_copy_to_or_from_the_host() -> Result<()> {
    let rig = Rig::foreign_sim();
    let host = DenseTensor::from_slice(&DeviceContext::cpu(), &[2, 2], &[1_i16, 2, 3, 4])?;
    let mut x = DenseTensor::zeros(&rig, DType::I16, &[2, 3])?;
    copy_into(&rig, host.strided().transpose(0, 1)?, x.strided_mut().slice(1, .., 2)?)?;
    assert_eq!(x.to_vec::<i16>()?, [1, 0, 3, 2, 0, 4]);

    let mut back = DenseTensor::empty(&DeviceContext::cpu(), DType::I16, &[3, 2])?;
    copy_into(&rig, x.strided().transpose(0, 1)?, &mut back)?;
    assert_eq!(back.to_vec::<i16>()?, [1, 2, 0, 0, 3, 4]);
    Ok(())
}

#[apply(on_devices)]
fn each_replay_copies_what_pinned_memory_holds_then(rig: Rig) -> Result<()> {
    let mut host =
        DenseTensor::zeros(&rig, DType::I32, &[2, 3])?.copy_to_place(&rig, pinned(&rig))?;
    let mut back = host.copy_to_place(&rig, pinned(&rig))?;
    let (graph, ()) = rig.capture(|context| {
        let turned = to_dense(context, host.strided().transpose(0, 1)?)?;
        copy_into(context, turned.strided().slice(0, 1.., 1)?, back.strided_mut().slice(1, .., 2)?)
    })?;
    for start in [0, 10] {
        let values = Vec::from_iter(start..start + 6);
        host.copy_from(&rig, &DenseTensor::from_slice(&rig, &[2, 3], &values)?)?;
        rig.replay(&graph)?;
        assert_eq!(back.to_vec::<i32>()?, [start + 1, 0, start + 4, start + 2, 0, start + 5]);
    }
    Ok(())
}

#[apply(on_devices)]
fn a_graph_refuses_a_strided_copy_that_the_host_would_have_to_finish(rig: Rig) -> Result<()> {
    let x = DenseTensor::zeros(&rig, DType::I32, &[2, 2])?;
    let (mut host, other) = (x.copy_to(&DeviceContext::cpu())?, x.copy_to(&DeviceContext::cpu())?);
    for from in [&x, &other] {
        let captured =
            rig.capture(|context| copy_into(context, from.strided().transpose(0, 1)?, &mut host));
        assert!(matches!(captured, Err(Error::Unsupported { .. })), "{captured:?}");
    }
    Ok(())
}
