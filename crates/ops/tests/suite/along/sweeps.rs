//! Random calls against the plain loops, errors and all.

use rand::rngs::StdRng;
use rstest::rstest;
use rstest_reuse::apply;
use scull_ops::{
    PutAlongAxisCall, put_along_axis_grad_into, put_along_axis_in_place, put_along_axis_into,
    take_along_axis_grad_into, take_along_axis_into,
};
use scull_phi::{DType, DenseTensor, DeviceContext};
use scull_test_rig::{Rig, everywhere, is_uncached};

use super::case::{Case, Fold};
use crate::suite::elements::FLOATS;
use crate::suite::strided::{Model, for_seeds, one_of};
use crate::suite::sweep::with_threads;

fn empty(context: &DeviceContext, dtype: DType, shape: &[usize]) -> DenseTensor {
    DenseTensor::empty(context, dtype, shape).unwrap()
}

fn check_take(rig: &Rig, context: &DeviceContext, case: &Case) {
    let (x, index, mut out) =
        (case.x.upload(rig), case.index.upload(rig), empty(rig, case.x.dtype, &case.index.shape));
    let outcome =
        take_along_axis_into(context, x.view(), index.view(), case.axis as isize, &mut out);
    assert_eq!(rig.outcome(outcome), case.outcome("take_along_axis"));
    case.taken().assert_is(&out);
}

fn check_put(rig: &Rig, context: &DeviceContext, case: &Case) {
    let [mut x, index, values] =
        [&case.x, &case.index, &case.values].map(|model| model.upload(rig));
    let (axis, reduction) = (case.axis as isize - case.x.shape.len() as isize, case.reduction());
    let (expected, verdict) = (case.put(|term| term), case.outcome("put_along_axis"));
    let mut out = empty(rig, case.x.dtype, &case.x.shape);
    let outcome = put_along_axis_into(
        context,
        x.view(),
        index.view(),
        values.view(),
        axis,
        reduction,
        &mut out,
    );
    assert_eq!(rig.outcome(outcome), verdict);
    expected.packed().assert_is_but_for_nans(&out);

    let outcome = put_along_axis_in_place(
        context,
        x.view_mut(),
        index.view(),
        values.view(),
        axis,
        reduction,
    );
    assert_eq!(rig.outcome(outcome), verdict);
    (if verdict.is_ok() { &expected } else { &case.x }).assert_is_but_for_nans(&x.storage);
}

fn any_case(random: &mut StdRng) -> Case {
    let fold = one_of(random, &Fold::ALL);
    let dtype = fold.draw_dtype(random);
    Case::draw(random, fold, dtype)
}

#[apply(everywhere)]
fn take_gives_the_elements_and_errors_of_a_plain_loop(rig: Rig) {
    for_seeds(&rig, 120, |random| check_take(&rig, &rig, &any_case(random)));
}

#[apply(everywhere)]
fn put_gives_the_bits_and_errors_of_a_plain_loop(rig: Rig) {
    for_seeds(&rig, 120, |random| check_put(&rig, &rig, &any_case(random)));
}

#[test]
fn a_checked_context_and_a_fallback_give_the_same() {
    let (sim, foreign) = (Rig::sim(), Rig::foreign_sim());
    for (rig, context) in
        [(&sim, sim.clone().with_checks(true)), (&foreign, foreign.clone().with_cpu_fallback(true))]
    {
        for_seeds(rig, 15, |random| {
            let case = any_case(random);
            check_take(rig, &context, &case);
            check_put(rig, &context, &case);
        });
    }
}

/// Few long lines go to a GPU's sort or buckets, and many to a warp each.
#[apply(everywhere)]
fn an_element_with_many_terms_adds_them_in_runs(rig: Rig) {
    let is_quick = cfg!(debug_assertions) || is_uncached();
    let mut shapes = vec![[3, 2, 256], [3, 2, 257], [2, 1, 513], [2, 3, 1025], [2, 300, 1024]];
    if !is_quick {
        shapes.extend([[150, 7900, 2000], [150, 9000, 1100], [3, 4, 70_000], [700, 5, 900]]);
    }
    for_seeds(&rig, if is_quick { 15 } else { 8 }, |random| {
        let ([lines, rows, count], columns) = (one_of(random, &shapes), one_of(random, &[1, 1, 3]));
        let (fold, dtype) = (
            one_of(random, &[Fold::Sum, Fold::Sum, Fold::Mean, Fold::Max]),
            one_of(random, &FLOATS),
        );
        let mut case = Case::of_shapes(
            random,
            fold,
            dtype,
            [&[lines, rows, columns], &[lines, count, columns]],
            1,
        );
        case.values.drop_infinities();
        with_threads(3, || check_put(&rig, &rig, &case));
    });
}

#[apply(everywhere)]
fn the_gradient_of_take_adds_onto_zeros(rig: Rig) {
    for_seeds(&rig, 40, |random| {
        let dtype = Fold::Sum.draw_dtype(random);
        let mut case = Case::draw(random, Fold::Sum, dtype);
        (case.x, case.includes_x) = (Model::dense(dtype, &case.x.shape), false);
        case.values.shape.clone_from(&case.index.shape);
        let (index, out_grad, mut x_grad) =
            (case.index.upload(&rig), case.values.upload(&rig), empty(&rig, dtype, &case.x.shape));
        let outcome = take_along_axis_grad_into(
            &rig,
            index.view(),
            out_grad.view(),
            case.axis as isize,
            &mut x_grad,
        );
        assert_eq!(rig.outcome(outcome), case.outcome("take_along_axis_grad"));
        case.put(|term| term).assert_is_but_for_nans(&x_grad);
    });
}

#[apply(everywhere)]
fn the_gradients_of_put_go_to_the_terms_that_made_each_result(rig: Rig) {
    for_seeds(&rig, 80, |random| {
        let (fold, dtype) = (one_of(random, &Fold::ALL), one_of(random, &FLOATS));
        let case = Case::draw(random, fold, dtype);
        let out_grad = Model::draw_input(random, dtype, &case.x.shape);
        let expected = case.put_grads(&out_grad);
        let [x, index, values, out, out_grad] =
            [&case.x, &case.index, &case.values, &case.put(|term| term), &out_grad]
                .map(|model| model.upload(&rig));
        let mut call = PutAlongAxisCall::new(index.view(), case.axis as isize, case.reduction());
        if matches!(fold, Fold::Max | Fold::Min) {
            call = call.with_tensors(x.view(), values.view(), out.view());
        }
        let is_wanted = one_of(random, &[[true, true], [true, true], [true, false], [false, true]]);
        let mut grads =
            [0, 1].map(|at| is_wanted[at].then(|| empty(&rig, dtype, &expected[at].shape)));
        let [x_grad, values_grad] =
            grads.each_mut().map(|grad| grad.as_mut().map(DenseTensor::view_mut));
        let outcome = put_along_axis_grad_into(&rig, call, out_grad.view(), x_grad, values_grad);
        assert_eq!(rig.outcome(outcome), case.outcome("put_along_axis_grad"));
        for (expected, grad) in expected.iter().zip(&grads) {
            grad.iter().for_each(|grad| expected.assert_is_but_for_nans(grad));
        }
    });
}
