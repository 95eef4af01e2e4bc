//! A whole run: load, step, save, evaluate.

use std::time::Instant;

use anyhow::{Context, Result, ensure};
use scull_phi::DeviceContext;

use crate::batch::Batches;
use crate::corpus::Corpus;
use crate::exchange::Exchange;
use crate::model::Model;
use crate::pipeline::{Pipeline, SPARE_BATCHES};
use crate::ranks::agree;
use crate::store::Store;
use crate::table::Table;
use crate::{Options, Ranks, Report, digest};

/// How far a run is.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Progress {
    /// The text and the file are read.
    Started {
        /// The words of the text.
        words: usize,
        /// How many vectors there are to learn.
        vocabulary: usize,
        /// The steps that the file had.
        step: u64,
        /// The step to stop at.
        last_step: u64,
    },
    /// This many steps are done, or queued on the device.
    Stepped(u64),
    /// The file has the steps so far.
    Saved {
        /// The mean loss of the last batch, among its candidates.
        loss: f32,
    },
}

/// Trains as one of `ranks`. Only rank 0 saves, and only it gets a report.
pub fn train(
    options: &Options,
    context: &DeviceContext,
    ranks: &dyn Ranks,
    mut watch: impl FnMut(Progress),
) -> Result<Option<Report>> {
    let Options { settings, steps: last_step, .. } = *options;
    let corpus = Corpus::read(options.text.as_deref(), settings.vocabulary as usize)?;
    let mut model = Model::new(context, Table { words: corpus.words.len() }, settings)?;
    let store = Store::new(&options.out, &corpus, settings, ranks.count());
    let stored = store.load(context, &mut model, last_step)?;
    let first_step = stored.unwrap_or(0);
    agree(ranks, "the text or the settings", &store.describe())?;
    agree(ranks, "--steps", &last_step.to_string())?;
    agree(ranks, "the steps in FILE, which all must be able to read", &first_step.to_string())?;

    let mut exchange = Exchange::new(options, context, ranks)?;
    let saves = ranks.rank() == 0;
    if saves && stored.is_none() {
        // A path that cannot be written shows now, and not after the work.
        store.save(&model, 0)?;
    }
    let (words, vocabulary) = (corpus.training.len() + corpus.held_out.len(), corpus.words.len());
    watch(Progress::Started { words, vocabulary, step: first_step, last_step });

    let batches = Batches::new(&corpus, settings, ranks.rank(), ranks.count());
    let time = std::thread::scope(|scope| -> Result<_> {
        let packed = batches.draw(scope, first_step..=last_step.saturating_add(SPARE_BATCHES));
        let packed = packed.context("could not start the thread that draws batches")?;
        let mut pipeline = Pipeline::new(context, &batches, packed)?;
        let (started, mut last_save) = (Instant::now(), Instant::now());
        let mut done = first_step;
        while done < last_step {
            done += pipeline.run(last_step - done, &mut model, &mut exchange)?;
            watch(Progress::Stepped(done));
            if saves && done < last_step && last_save.elapsed() >= options.save_every {
                finite_vectors(&model)?;
                store.save(&model, done)?;
                watch(Progress::Saved { loss: model.last_loss()? });
                last_save = Instant::now();
            }
        }
        context.synchronize()?;
        Ok(started.elapsed())
    })?;

    let (live, averaged) = (finite_vectors(&model)?, model.averaged_vectors(context)?);
    let digests = [&live, &averaged].map(|vectors| digest(bytemuck::cast_slice(vectors)));
    agree(ranks, "their weights", &digests.join(" "))?;
    if saves && first_step < last_step {
        store.save(&model, last_step)?;
    }
    exchange.close(context)?;
    let run = (first_step..last_step, time);
    Ok(saves.then(|| Report::new(&corpus, run, [&live, &averaged], &options.near)))
}

fn finite_vectors(model: &Model) -> Result<Vec<f32>> {
    let vectors = model.vectors.to_vec::<f32>()?;
    ensure!(
        vectors.iter().all(|value| value.is_finite()),
        "the weights grew without bound; start again with a lower --learning-rate and a new --out"
    );
    Ok(vectors)
}
