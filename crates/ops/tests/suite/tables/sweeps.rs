//! Every rule, type, form and size, against the plain loops.

use proptest::collection::vec;
use proptest::sample::select;
use rstest::rstest;
use rstest_reuse::apply;
use scull_ops::*;
use scull_phi::{DType, DenseTensor, DeviceContext};
use scull_test_rig::{Rig, everywhere};

use super::case::{Case, RULES, Rule, Uploaded, bytes_of};
use super::oracle::Oracle;
use crate::suite::data::Spread;
use crate::suite::guarded::{Guarded, POISON};
use crate::suite::sweep::{for_random, sample, with_threads};

const IS_QUICK: bool = cfg!(debug_assertions);

#[track_caller]
fn check(context: &DeviceContext, case: &Case, steps: usize) {
    let (mut tables, mut oracle) = (case.build(context), Oracle::new(case));
    assert!(case.contents(&tables) == oracle.contents(), "the first values of {case:?}");
    for step in 0..steps {
        let batch = case.batch(step);
        let (uploaded, poison) =
            (Uploaded::new(context, case, &batch), vec![POISON; batch.grad.bytes.len()]);
        let mut out =
            Guarded::new(context, case.dtype, &batch.grad.shape, case.misalignment(), &poison);
        let mut plan = tables.plan(context, uploaded.ids()).unwrap();
        tables.lookup_into(context, &plan, out.view_mut()).unwrap();
        assert!(out.read() == oracle.lookup(&batch), "the output of step {step} of {case:?}");
        if step == 1 {
            plan.sort(context).unwrap();
        }
        tables.update(context, &plan, uploaded.grad.view()).unwrap();
        oracle.update(&batch);
        let (got, wanted) = (case.contents(&tables), oracle.contents());
        let wrong = got.iter().zip(&wanted).position(|(got, wanted)| got != wanted);
        assert_eq!((wrong, got.len()), (None, wanted.len()), "after step {step} of {case:?}");
    }
}

#[apply(everywhere)]
fn random_tables_have_the_bits_of_plain_loops(rig: Rig) {
    let (batch, most, widths): (usize, usize, &[usize]) =
        if IS_QUICK { (5, 5, &[1, 2, 3, 5]) } else { (40, 20, &[1, 2, 3, 5, 8, 16, 33]) };
    let shapes = vec((1..40_usize, select(widths)), 1..4);
    let cases = (shapes, select(&[1, 4][..]), 0..batch, 0..most, 0..1_000_000_usize);
    for_random(&rig, cases, |(shapes, factor, batch, most, seed)| {
        let shapes = Vec::from_iter(shapes.into_iter().map(|(rows, width)| [rows, width * factor]));
        check(&rig, &Case::new(&shapes, batch, most, seed), 3);
    });
}

#[apply(everywhere)]
fn bags_and_rows_around_the_length_of_a_run_keep_the_order(rig: Rig) {
    let lengths: &[usize] =
        if IS_QUICK { &[33, 257, 600] } else { &[32, 33, 255, 256, 257, 512, 513, 3000, 66_000] };
    let cases = lengths.iter().flat_map(|&len| RULES.map(|rule| (len, rule)));
    for (seed, (len, rule)) in sample(cases.enumerate()) {
        let widths = if IS_QUICK { [1, 2] } else { [[1, 6], [4, 8], [20, 4]][seed % 3] };
        let mut case = Case { rule, ..Case::new(&[[3, widths[0]], [40, widths[1]]], 2, len, seed) };
        let first = &mut case.features[0];
        (first.pooling, first.most, first.is_fixed) = (TablePooling::Mean, len, true);
        first.spread = Spread::AllEqual;
        check(&rig, &case, 2);
    }
}

/// These take several slices, tiles and partial sums.
#[apply(everywhere)]
fn wide_rows_beside_narrow_ones_keep_the_order(rig: Rig) {
    let widths: &[usize] =
        if IS_QUICK { &[130, 516] } else { &[64, 100, 128, 130, 256, 516, 1027] };
    let cases = widths.iter().flat_map(|&width| RULES.map(|rule| (width, rule)));
    for (seed, (width, rule)) in sample(cases.enumerate()) {
        for most in if IS_QUICK { &[2][..] } else { &[3, 400] } {
            let shapes = [[3, width], [5, 4], [2, 8]];
            check(
                &rig,
                &Case { rule, ..Case::new(&shapes[..1 + 2 * (seed / 4 % 2)], 3, *most, seed) },
                2,
            );
        }
    }
}

/// A GPU updates a small batch in one launch and a large one in two. In each, a warp takes several
/// rows if there are many.
#[rstest]
#[ignore = "needs a GPU"]
#[case::gpu(Rig::gpu())]
fn batches_of_many_rows_keep_the_order(#[case] rig: Rig) {
    let sizes = [
        ([900, 7], 1024),
        ([20_000, 68], 1024),
        ([900, 7], 1025),
        ([9000, 130], 1025),
        ([70_000, 68], 2200),
        ([300_000, 4], 9000),
    ];
    let cases = sizes.into_iter().flat_map(|size| RULES.map(|rule| (size, rule)));
    for (seed, ((shape, batch), rule)) in sample(cases.enumerate()) {
        let mut case = Case { rule, ..Case::new(&[shape], batch, 32, seed) };
        case.features.truncate(1);
        let first = &mut case.features[0];
        (first.most, first.is_fixed) = (32, true);
        first.pooling = [TablePooling::Sum, TablePooling::Mean][seed / 2 % 2];
        first.spread = [Spread::Zipf, Spread::Uniform][(seed + seed / 4) % 2];
        check(&rig, &case, 2);
    }
}

/// On a GPU their ids take more than one launch, unless they are packed.
#[apply(everywhere)]
fn hundreds_of_tables_keep_their_ids_apart(rig: Rig) {
    let shapes = Vec::from_iter((0..200).map(|number| [1 + number % 7, 1 + number % 3]));
    for is_packed in [false, true] {
        check(&rig, &Case { is_packed, ..Case::new(&shapes, 2, 3, 1) }, 1);
    }
}

#[test]
fn the_number_of_threads_changes_no_bit() {
    for (threads, rule) in [2, 3, 5, 7].into_iter().zip(RULES) {
        let case = Case { rule, ..Case::new(&[[300, 64], [9, 32]], 200, 30, threads) };
        let run = |threads: usize| {
            let mut found = Vec::new();
            with_threads(threads, || {
                let mut tables = case.build(&DeviceContext::cpu());
                let out = case.step(&DeviceContext::cpu(), &mut tables, 0);
                found = [case.contents(&tables), vec![bytes_of(out.view())]].concat();
            });
            found
        };
        assert!(run(threads) == run(1), "{rule:?}");
    }
}

#[apply(everywhere)]
fn a_step_in_f32_has_the_bits_of_the_unfused_ops(rig: Rig) -> Result<()> {
    let mut case = Case::new(&[[7, 12]], 50, 40, 2);
    case.features.truncate(1);
    case.tables[0].padding = Some(0);
    let feature = &mut case.features[0];
    (feature.pooling, feature.most, feature.is_weighted) = (TablePooling::Mean, 40, true);
    for rule in RULES {
        let case = Case { rule, dtype: DType::F32, ..case.clone() };
        let (mut tables, batch) = (case.build(&rig), case.batch(0));
        let mut weight = tables.weights("t0")?.copy_to(&rig)?;
        let out = case.step(&rig, &mut tables, 0);

        let own = &batch.features[0];
        let [ids, offsets] = [&own.ids, &own.offsets]
            .map(|all| DenseTensor::from_slice(&rig, &[all.len()], all).unwrap());
        let [weights, grad] = [own.weights.as_ref().unwrap(), &batch.grad]
            .map(|all| DenseTensor::from_bytes(&rig, all.dtype, &all.shape, &all.bytes).unwrap());
        let bags = Bags::new(&ids, &offsets).with_weights(&weights).with_padding(0);
        let pooled = embedding_bag(&rig, &weight, bags, Pooling::Mean)?;
        assert!(bytes_of(pooled.view()) == bytes_of(out.view()));

        let sparse = embedding_bag_grad_sparse(&rig, weight.shape(), bags, Pooling::Mean, &grad)?;
        let mut optimizer = SparseOptimizer::new(&rig, case.specs().remove(0), case.optimizer())?;
        optimizer.update_rows(&rig, &mut weight, &sparse)?;
        let parts = [weight.view()].into_iter().chain(optimizer.state()?).map(bytes_of);
        let parts = Vec::from_iter(parts.chain([optimizer.steps()?.to_le_bytes().to_vec()]));
        assert!(parts == case.contents(&tables), "{rule:?}");
    }
    Ok(())
}

#[apply(everywhere)]
fn an_optimiser_of_ones_own_table_has_the_bits_of_the_tables(rig: Rig) -> Result<()> {
    for seed in 0..12 {
        let case = Case::new(&[[7, 4 + seed % 2]], 5, 6, seed);
        let (mut tables, table) = (case.build(&rig), case.specs().remove(0));
        let mut weight = tables.weights("t0")?.copy_to(&rig)?;
        let mut optimizer =
            SparseOptimizer::with_options(&rig, table, case.optimizer(), &case.options())?;
        case.step(&rig, &mut tables, 0);
        let uploaded = Uploaded::new(&rig, &case, &case.batch(0));
        optimizer.update(
            &rig,
            &mut weight,
            &optimizer.plan(&rig, uploaded.ids())?,
            uploaded.grad.view(),
        )?;
        assert!(bytes_of(weight.view()) == bytes_of(tables.weights("t0")?), "{case:?}");
    }
    Ok(())
}

#[apply(everywhere)]
fn a_step_that_is_skipped_changes_nothing(rig: Rig) -> Result<()> {
    let case = Case::plain(Rule::Adam);
    let (mut tables, mut expected) = (case.build(&rig), case.build(&rig));
    let uploaded = Uploaded::new(&rig, &case, &case.batch(0));
    let plan = tables.plan(&rig, uploaded.ids())?;
    for skips in [true, false] {
        let skip = DenseTensor::full(&rig, &[1], scull_phi::Bool::from(skips))?;
        tables.update_unless(&rig, &plan, uploaded.grad.view(), &skip)?;
        if !skips {
            case.step(&rig, &mut expected, 0);
        }
        assert!(case.contents(&tables) == case.contents(&expected));
    }
    Ok(())
}
