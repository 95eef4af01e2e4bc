//! The weights that `Ema` gives to its steps.

use rstest_reuse::apply;
use scull_ops::{Ema, EmaDecay};
use scull_phi::{DeviceContext, Result, TensorView};

use super::fixture::single;
use super::stored::data_file;
use crate::suite::rig::{Rig, everywhere, on_devices};

fn average(context: &DeviceContext, ema: &Ema) -> f64 {
    ema.read(context, &single(context, 0_f64)).unwrap()["w"].to_vec::<f64>().unwrap()[0]
}

/// The mean of the values, each weighted by its own `1 - d` and every later `d`.
fn weighted_mean(steps: &[(f32, f64)]) -> f64 {
    let weight = |at: usize| {
        let later = steps[at + 1..].iter().map(|&(decay, _)| f64::from(decay));
        (1. - f64::from(steps[at].0)) * later.product::<f64>()
    };
    let total: f64 = (0..steps.len()).map(|at| weight(at) * steps[at].1).sum();
    total / (0..steps.len()).map(weight).sum::<f64>()
}

#[apply(everywhere)]
fn bias_correction_stays_right_through_warm_up_and_a_change_of_decay(rig: Rig) -> Result<()> {
    for has_warm_up in [false, true] {
        let decay = EmaDecay::new(0.5)?.with_warm_up(has_warm_up);
        let (mut ema, mut steps) = (Ema::new(&rig, &single(&rig, 0_f64), decay)?, Vec::new());
        for step in 0..30_u8 {
            match step {
                12 => ema.set_decay(&rig, 0.99)?,
                20 => ema.set_decay(&rig, 0.25)?,
                _ => {}
            }
            let ramp = (1. + f32::from(step)) / (10. + f32::from(step));
            let decay = if has_warm_up { ramp.min(ema.rule().decay()) } else { ema.rule().decay() };
            let value = f64::from(step).sin() + 2.;
            steps.push((decay, value));
            ema.step(&rig, &single(&rig, value))?;
            let (got, expected) = (average(&rig, &ema), weighted_mean(&steps));
            assert!((got - expected).abs() < 1e-13, "{got}, not {expected}, at step {step}");
        }
        assert_eq!(ema.num_updates()?, 30);
    }
    Ok(())
}

#[apply(on_devices)]
fn a_captured_step_follows_a_change_of_decay(rig: Rig) -> Result<()> {
    let (zero, one) = (single(&rig, 0_f64), single(&rig, 1_f64));
    let mut ema = Ema::new(&rig, &zero, EmaDecay::new(0.5)?.with_bias_correction(false))?;
    let (graph, ()) = rig.capture(|context| ema.step(context, &one))?;
    ema.step(&rig, &zero)?;
    ema.set_decay(&rig, 0.75)?;
    rig.replay(&graph)?;
    assert_eq!(average(&rig, &ema), 0.25);
    Ok(())
}

#[apply(everywhere)]
fn a_decay_of_zero_forgets_even_an_infinity(rig: Rig) -> Result<()> {
    let mut ema = Ema::new(&rig, &single(&rig, 0_f64), EmaDecay::new(0.)?)?;
    ema.step(&rig, &single(&rig, f64::INFINITY))?;
    ema.step(&rig, &single(&rig, 3_f64))?;
    assert_eq!(average(&rig, &ema), 3.);
    Ok(())
}

/// PyTorch writes the step as an interpolation, so the last bits differ.
#[apply(everywhere)]
fn it_follows_pytorchs_swa_utils(rig: Rig) -> Result<()> {
    let recorded = data_file!("torch_ema.safetensors").read_all(&rig)?;
    let at = |name: &str, step: usize| recorded[name].view().rows(step..step + 1).unwrap();
    let largest =
        |view: TensorView<'_>| view.to_vec::<f32>().unwrap().into_iter().fold(0., f32::max);
    let tolerance = 2. * f32::EPSILON * largest(recorded["weight"].view());

    let decay = EmaDecay::new(0.9)?.with_bias_correction(false);
    let mut ema = Ema::new(&rig, [("w", at("weight", 0))], decay)?;
    for step in 0..recorded["weight"].shape()[0] {
        let model = [("w", at("weight", step))];
        ema.step(&rig, model)?;
        let got = ema.read(&rig, model)?["w"].to_vec::<f32>()?;
        for (got, expected) in got.into_iter().zip(at("average", step).to_vec::<f32>()?) {
            assert!((got - expected).abs() <= tolerance, "{got}, not {expected}, at step {step}");
        }
    }
    assert_eq!(ema.num_updates()?, 24);
    Ok(())
}
