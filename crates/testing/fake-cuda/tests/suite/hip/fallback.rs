//! Ops, which have no HIP kernels.

use std::fs;

use scull_ops::{ScatterGradOptions, scatter_grad};
use scull_phi::{DenseTensor, DeviceContext};
use scull_platform::Error;
use tempfile::NamedTempFile;

use super::{hip_device, two_hip_cards};
use crate::suite::pitched::check_one_call_each_way;
use crate::suite::scenario::scenario;

#[test]
fn an_op_runs_on_the_cpu_only_if_asked_to_and_says_so() {
    scenario(two_hip_cards(), |_| {
        let log = NamedTempFile::new()?;
        tracing_subscriber::fmt().with_writer(log.reopen()?).init();
        let context = DeviceContext::new(hip_device(1))?;
        let index = DenseTensor::from_slice(&context, &[1], &[1_i64])?;
        let out_grad = DenseTensor::from_slice(&context, &[3], &[5.0_f32, 6.0, 7.0])?;
        let call = |context| scatter_grad(context, &index, &out_grad, ScatterGradOptions::new());

        let refusal = call(&context).unwrap_err();
        assert!(matches!(&refusal, Error::NotFound { wanted, .. } if wanted.starts_with("hip/")));

        let lenient = context.clone().with_cpu_fallback(true);
        let grads = call(&lenient)?;
        assert_eq!(grads.x_grad.place(), context.place());
        assert_eq!(grads.x_grad.to_vec::<f32>()?, [5.0, 0.0, 7.0]);
        assert_eq!(grads.updates_grad.to_vec::<f32>()?, [6.0]);
        let log = fs::read_to_string(log.path())?;
        assert_eq!(log.matches("falling back to the CPU").count(), 1, "{log}");
        Ok(())
    });
}

#[test]
fn a_strided_copy_to_or_from_the_host_needs_no_kernel() {
    scenario(two_hip_cards(), |driver| {
        check_one_call_each_way(driver, hip_device(0), "hipMemcpy2DAsync")
    });
}
