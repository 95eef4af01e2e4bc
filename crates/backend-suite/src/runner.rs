//! Runs the checks so that a broken backend cannot take the process with it.

use std::any::Any;
use std::mem::ManuallyDrop;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::Duration;

use scull_platform::Platform;

use crate::checks::{self, Rule, Skip};
use crate::rig::Rig;
use crate::{Check, Outcome, Report};

/// Far more than a check needs, even under a memory checker.
const TIME_LIMIT: Duration = Duration::from_secs(120);

/// Runs every check on a platform. One with no devices fails.
///
/// An error, a panic or a call that never returns fails its check. From the first failure on,
/// what the suite allocates is leaked, since the backend's word that it is idle cannot be trusted.
///
/// Nothing else should use the platform meanwhile: some checks read its allocator's statistics.
pub fn run(platform: &Platform) -> Report {
    if let Some(reason) = platform.unavailable() {
        let outcome = Outcome::Failed(format!("a backend has at least one device: {reason}"));
        return Report { checks: vec![Check { name: "devices::count", outcome }] };
    }
    let mut report = Report { checks: Vec::new() };
    let mut obstacle = None;
    for layer in [checks::RAW, checks::SAFE] {
        for rule in layer {
            let outcome = match obstacle {
                Some(why) => Outcome::Skipped(String::from(why)),
                None => watch(rule, platform, report.is_success()).unwrap_or_else(|| {
                    obstacle = Some("an earlier check never returned");
                    failure(rule, format_args!("no answer in {TIME_LIMIT:?}"))
                }),
            };
            report.checks.push(Check { name: rule.name, outcome });
        }
        if !report.is_success() {
            obstacle.get_or_insert("the layers above are unsound on a backend that breaks a rule");
        }
    }
    report
}

/// Runs a check on a thread of its own. `None` means that it is stuck.
fn watch(rule: &'static Rule, platform: &Platform, may_free: bool) -> Option<Outcome> {
    let (sender, receiver) = mpsc::channel();
    let platform = platform.clone();
    let worker = thread::spawn(move || sender.send(attempt(rule, platform, may_free)));
    match receiver.recv_timeout(TIME_LIMIT) {
        Err(RecvTimeoutError::Timeout) => None,
        answer => Some(match worker.join() {
            Err(panic) => failure(rule, format_args!("panicked: {}", text_of(&*panic))),
            Ok(_) => answer.expect("a worker that did not panic has answered"),
        }),
    }
}

fn attempt(rule: &Rule, platform: Platform, may_free: bool) -> Outcome {
    // A leaked rig also keeps the backend, whose threads may still be at work.
    let rig = ManuallyDrop::new(Rig::new(platform));
    let outcome = match (rule.check)(&rig).map_err(anyhow::Error::downcast) {
        Ok(()) => Outcome::Passed,
        Err(Ok(Skip(why))) => Outcome::Skipped(why.to_owned()),
        Err(Err(error)) => return failure(rule, format_args!("{error:#}")),
    };
    if may_free {
        if let Err(error) = rig.release() {
            return failure(rule, format_args!("while cleaning up: {error:#}"));
        }
        drop(ManuallyDrop::into_inner(rig));
    }
    outcome
}

fn failure(rule: &Rule, seen: std::fmt::Arguments<'_>) -> Outcome {
    Outcome::Failed(format!("{}: {seen}", rule.text))
}

fn text_of(panic: &(dyn Any + Send)) -> &str {
    let owned = panic.downcast_ref::<String>().map(String::as_str);
    owned.or(panic.downcast_ref::<&str>().copied()).unwrap_or("no message")
}
