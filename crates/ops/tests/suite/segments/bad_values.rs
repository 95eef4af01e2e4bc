//! Bad ids and offsets: what the error says, and that nothing else is harmed.

use proptest::collection::vec;
use proptest::prelude::*;
use rstest::rstest;
use rstest_reuse::apply;
use scull_ops::*;
use scull_phi::{DType, DenseTensor, KernelBackend, TensorViewMut};
use scull_test_rig::{Rig, everywhere};

use super::case::POOLINGS;
use super::check::{floats, ids};
use crate::suite::data::zeros;
use crate::suite::guarded::{Guarded, POISON};
use crate::suite::sweep::for_random;

/// Runs each op that takes offsets, between canaries, and gives its name and outcome to `judge`.
fn with_offsets(
    rig: &Rig,
    offsets: &[i64],
    count: usize,
    judge: impl Fn(&'static str, Result<()>),
) {
    let (segments, offsets) = (offsets.len() - 1, ids(rig, offsets));
    let (words, weights) = (ids(rig, &vec![1; count]), zeros(rig, DType::F32, &[count]));
    let [table, values, pooled] =
        [3, count, segments].map(|rows| zeros(rig, DType::F32, &[rows, 4]));
    let bags = Bags::new(&words, &offsets);
    let run = |op, like: &DenseTensor, call: &dyn Fn(TensorViewMut<'_>) -> Result<()>| {
        let mut out =
            Guarded::new(rig, DType::F32, like.shape(), 0, &vec![POISON; like.byte_len()]);
        judge(op, rig.outcome(call(out.view_mut())));
        assert!(
            !out.read().as_chunks().0.contains(&[POISON; 4]),
            "{op} left some of its output unwritten"
        );
    };
    let how = POOLINGS[(count + segments) % POOLINGS.len()];
    run("embedding_bag", &pooled, &|out| embedding_bag_into(rig, &table, bags, how, out));
    run("embedding_bag_grad", &table, &|out| {
        embedding_bag_grad_into(rig, &table, bags, how, &pooled, out)
    });
    run("embedding_bag_weights_grad", &weights, &|out| {
        embedding_bag_weights_grad_into(rig, &table, bags, how, &pooled, out)
    });
    run("segment_reduce", &pooled, &|out| segment_reduce_into(rig, &values, &offsets, how, out));
    run("segment_reduce_grad", &values, &|out| {
        segment_reduce_grad_into(rig, &values, &offsets, how, &pooled, out)
    });
    run("segment_softmax", &values, &|out| segment_softmax_into(rig, &values, &offsets, out));
    run("segment_softmax_grad", &values, &|out| {
        segment_softmax_grad_into(rig, &values, &offsets, &values, out)
    });
}

#[apply(everywhere)]
fn a_bad_offset_is_named_with_its_position_and_value(rig: Rig) {
    let cases: [(&[i64], u64); 10] = [
        (&[1, 2, 6], 0),
        (&[-1, 2, 6], 0),
        (&[0, 4, 3, 6], 2),
        (&[0, -2, 6], 1),
        (&[0, 7, 6], 1),
        (&[0, 2, 5], 2),
        (&[0, 1 << 32, 6], 1),
        (&[0, 2, (1 << 32) + 6], 2),
        (&[0, i64::MIN, i64::MAX, 6], 1),
        (&[0], 0),
    ];
    for (offsets, position) in cases {
        with_offsets(&rig, offsets, 6, |op, outcome| {
            let value = offsets[position as usize];
            assert_eq!(
                outcome,
                Err(Error::BadOffset { op, position, value, end: 6 }),
                "{offsets:?}"
            );
        });
    }
    with_offsets(&rig, &[0, 6], 6, |op, outcome| assert_eq!(outcome, Ok(()), "{op}"));
}

/// Long segments that overlap would share their scratch memory.
#[apply(everywhere)]
fn any_offsets_stay_within_their_tensors_and_the_first_bad_one_is_named(rig: Rig) {
    let count = if rig.kernel_backend() == KernelBackend::Cuda { 3000 } else { 20 };
    let value = prop_oneof![-2..count + 3, Just(0), Just(count)];
    for_random(&rig, vec(value, 1..12), |rest| {
        let offsets = [&[0], &rest[..]].concat();
        let is_bad = |at: usize| {
            !(offsets[at - 1]..=count).contains(&offsets[at])
                || at == rest.len() && offsets[at] != count
        };
        let first = (1..offsets.len()).find(|&at| is_bad(at));
        with_offsets(&rig, &offsets, count as usize, |op, outcome| {
            let error = |at: usize| Error::BadOffset {
                op,
                position: at as u64,
                value: offsets[at],
                end: count as u64,
            };
            assert_eq!(outcome.err(), first.map(error));
        });
    });
}

#[apply(everywhere)]
fn long_segments_that_overlap_show_nothing_of_freed_memory(rig: Rig) -> Result<()> {
    let (values, offsets) = (zeros(&rig, DType::F32, &[2048, 4]), ids(&rig, &[0, 2048, 256, 2048]));
    let mut out = floats(&rig, &[3, 4], &[9.; 12]);
    // A sum of ones leaves totals in the memory that the next call gets for its own.
    segment_reduce(
        &rig,
        &DenseTensor::full(&rig, &[2048, 4], 1_f32)?,
        &ids(&rig, &[0, 2048]),
        Pooling::Sum,
    )?;
    let outcome = segment_reduce_into(&rig, &values, &offsets, Pooling::Sum, &mut out);
    assert!(matches!(rig.outcome(outcome), Err(Error::BadOffset { position: 2, .. })));
    assert_eq!(out.to_vec::<f32>()?, [0.; 12]);
    Ok(())
}

#[apply(everywhere)]
fn the_first_bad_id_is_named_by_every_op_and_form(rig: Rig) {
    let count = 600;
    let (x, y) = (zeros(&rig, DType::F32, &[5, 4]), zeros(&rig, DType::F32, &[2, 4]));
    let targets: Vec<i64> = (0..count).map(|at| at % 2).collect();
    let (targets, offsets) = (ids(&rig, &targets), ids(&rig, &[0, 100, count]));
    for (position, value) in [(0, 5), (99, -1), (300, 1 << 32), (598, i64::MIN)] {
        let mut words = vec![4; count as usize];
        (words[position], words[599]) = (value, 9);
        let words = ids(&rig, &words);
        let fixed = words.view().reshape(&[2, 300]).unwrap();
        for edges in [
            Bags::new(&words, &offsets).into(),
            Bags::fixed(fixed).into(),
            Edges::new(&words, &targets, 2),
        ] {
            let assert_named = |op, result: Result<DenseTensor>| {
                let error = Error::BadIndex { op, position: position as u64, value, bound: 5 };
                assert_eq!(rig.outcome(result.map(drop)), Err(error), "{edges:?}");
            };
            for how in POOLINGS {
                assert_named("aggregate", aggregate(&rig, &x, edges, how));
                assert_named("aggregate_grad", aggregate_grad(&rig, &x, edges, how, &y));
                assert_named(
                    "aggregate_weights_grad",
                    aggregate_weights_grad(&rig, &x, edges, how, &y),
                );
            }
            assert_named("edge_dot", edge_dot(&rig, &x, &y, edges));
        }
    }
}

#[apply(everywhere)]
fn a_bad_source_is_named_before_a_bad_target_among_any_number_of_edges(rig: Rig) {
    let x = zeros(&rig, DType::F32, &[5, 1]);
    for count in [900, 20_000, 140_000] {
        let with_bad = |bad: &[usize], value: i64| {
            let mut all = vec![1; count];
            bad.iter().for_each(|&position| all[position] = value);
            ids(&rig, &all)
        };
        let targets = with_bad(&[count / 3, count - 1], 700);
        for (bad_sources, position, value, bound) in
            [(&[count / 2, count - 1][..], count / 2, 5, 5), (&[], count / 3, 700, 700)]
        {
            let sources = with_bad(bad_sources, 5);
            let outcome = aggregate(&rig, &x, Edges::new(&sources, &targets, 700), Pooling::Sum);
            let error =
                Error::BadIndex { op: "aggregate", position: position as u64, value, bound };
            assert_eq!(rig.outcome(outcome.map(drop)), Err(error));
        }
    }
}

#[apply(everywhere)]
fn a_bad_edge_sends_nothing_and_the_others_still_do(rig: Rig) -> Result<()> {
    let (x, mut out) = (floats(&rig, &[2], &[1., 10.]), floats(&rig, &[2], &[9., 9.]));
    let (sources, targets) = (ids(&rig, &[0, 1, 1]), ids(&rig, &[0, 2, 0]));
    let outcome =
        aggregate_into(&rig, &x, Edges::new(&sources, &targets, 2), Pooling::Sum, &mut out);
    assert_eq!(
        rig.outcome(outcome),
        Err(Error::BadIndex { op: "aggregate", position: 1, value: 2, bound: 2 })
    );
    assert_eq!(out.to_vec::<f32>()?, [11., 0.]);
    Ok(())
}

#[apply(everywhere)]
fn a_plan_of_a_bad_index_fails_and_so_does_each_op_on_it(rig: Rig) {
    let (good, bad) = (ids(&rig, &[0, 1, 1]), ids(&rig, &[0, 0, 7]));
    let (x, values) = (zeros(&rig, DType::F32, &[2, 4]), zeros(&rig, DType::F32, &[3, 4]));
    let error = |op| Err(Error::BadIndex { op, position: 2, value: 7, bound: 2 });
    let assert_named =
        |op, result: Result<DenseTensor>| assert_eq!(rig.outcome(result.map(drop)), error(op));
    for [sources, targets] in [[&good, &bad], [&bad, &good]] {
        let plan = EdgePlan::new(&rig, sources, targets, [2, 2]);
        assert_eq!(rig.outcome(plan.as_ref().map(drop).map_err(Error::clone)), error("edge_plan"));
        // On the CPU there is no plan.
        let Ok(plan) = plan else { continue };
        for plan in [&plan, &plan.in_order(&rig).unwrap()] {
            assert_named("aggregate", aggregate(&rig, &x, plan, Pooling::Sum));
            assert_named("aggregate_grad", aggregate_grad(&rig, &x, plan, Pooling::Sum, &x));
            assert_named("edge_dot", edge_dot(&rig, &x, &x, plan));
            assert_named("segment_softmax", segment_softmax(&rig, &values, plan));
            assert_named(
                "segment_reduce_grad",
                segment_reduce_grad(&rig, &values, plan, Pooling::Sum, &x),
            );
        }
    }
    if let Ok(plan) = EdgePlan::new(&rig, &good, &good, [2, 0]) {
        let error = |op| Err(Error::BadIndex { op, position: 0, value: 0, bound: 0 });
        assert_eq!(rig.synchronize(), error("edge_plan"));
        assert_eq!(
            rig.outcome(aggregate(&rig, &x, &plan, Pooling::Sum).map(drop)),
            error("aggregate")
        );
    }
    let plan = RoutingPlan::new(&rig, &bad, 2);
    assert_eq!(rig.outcome(plan.as_ref().map(drop).map_err(Error::clone)), error("routing_plan"));
    if let Ok(plan) = plan {
        let bags = Bags::routed(&plan);
        assert_named("embedding_bag", embedding_bag(&rig, &values, bags, Pooling::Sum));
        assert_named(
            "embedding_bag_grad",
            embedding_bag_grad(&rig, &values, bags, Pooling::Sum, &values),
        );
    }
}
