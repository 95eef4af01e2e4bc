//! Backends that break a rule.

use rstest::rstest;
use scull_backend_suite::{Outcome, Progress, Report, Suite, run};
use scull_platform::Platform;
use scull_sim::Sim;

use super::flawed::{Flaw, platform_with};

fn first_failure(report: &Report) -> (&str, &str) {
    let failure = report.checks().iter().find_map(|check| match check.outcome() {
        Outcome::Failed(why) => Some((check.name(), why.as_str())),
        _ => None,
    });
    failure.unwrap_or_else(|| panic!("nothing failed:\n{report}"))
}

#[rstest]
#[case(Flaw::StreamSynchronizeReturnsEarly, "streams::synchronize", "stale")]
#[case(Flaw::StreamQueryIsAlwaysTrue, "streams::query", "stale")]
#[case(Flaw::StreamsBlock, "streams::non_blocking", "a blocking one")]
#[case(Flaw::EventSynchronizeReturnsEarly, "events::synchronize", "stale")]
#[case(Flaw::EventQueryIsAlwaysTrue, "events::query", "stale")]
#[case(
    Flaw::NewEventIsIncomplete,
    "events::never_recorded",
    "query_event says that it is not done"
)]
#[case(Flaw::WaitDoesNothing, "events::wait", "stale")]
#[case(Flaw::WaitIgnoresOtherDevices, "events::wait_across_devices", "stale")]
#[case(Flaw::WaitBindsLate, "events::wait_keeps_record", "stale")]
#[case(Flaw::OnlyFirstRecordCounts, "events::recorded_again", "stale")]
#[case(Flaw::Misaligned, "memory::alignment", "is not aligned")]
#[case(Flaw::Overlapping, "memory::no_overlap", "is within")]
#[case(Flaw::ExhaustionIsAnError, "memory::device_exhausted", "no room")]
#[case(Flaw::OddCopyIsShort, "copies::directions", "host to device")]
#[case(Flaw::PeerCopyDoesNothing, "copies::peers", "from device 0 to 1")]
#[case(Flaw::RowsShareOnePitch, "copies::rows", "to the device")]
#[case(Flaw::WideFillUsesOneByte, "copies::fills", "U32")]
#[case(Flaw::DeviceStaysCurrent, "devices::current", "changed it")]
#[case(Flaw::HostKernelRunsAtOnce, "host::kernel_order", "stale")]
#[case(Flaw::GraphLaunchDoesNothing, "graphs::replay", "stale")]
#[case(Flaw::DeviceWaitDoesNothing, "streams::wait_for_device", "stale")]
#[case(Flaw::InfoPanics, "devices::info", "panicked: a bug in the backend")]
fn a_flaw_fails_the_check_for_its_rule(#[case] flaw: Flaw, #[case] name: &str, #[case] seen: &str) {
    let report = run(&platform_with(flaw));
    assert!(!report.is_success());
    let check = report.checks().iter().find(|check| check.name() == name).unwrap();
    assert!(matches!(check.outcome(), Outcome::Failed(why) if why.contains(seen)), "{report}");
}

#[test]
fn a_failure_names_its_rule_and_keeps_the_safe_layers_off_the_backend() {
    let report = run(&platform_with(Flaw::WaitDoesNothing));
    let (name, why) = first_failure(&report);
    assert_eq!(name, "events::wait");
    assert!(why.starts_with("work after wait_event runs after the event's work: "));
    let skipped = Outcome::Skipped("events::wait failed".to_owned());
    let outcome_of = |name| report.checks().iter().find(|it| it.name() == name).unwrap().outcome();
    assert_eq!(["events::wait_keeps_record", "layers::graphs"].map(outcome_of), [&skipped; 2]);
    assert_eq!(outcome_of("graphs::replay"), &Outcome::Passed);
}

#[test]
fn a_check_of_your_own_runs_last_and_only_on_a_sound_backend() {
    let suite = Suite::new().with_check("mine", "it works", |_| panic!("it does not"));
    let last = |platform: &Platform| {
        let (mut started, mut ended) = (String::new(), Vec::new());
        let report = suite.run(platform, |progress| match progress {
            Progress::Started(name) => started = name.to_owned(),
            Progress::Ended(check) => ended.push(check.clone()),
            _ => {}
        });
        assert_eq!(report.checks(), ended);
        (started, ended.pop().unwrap().to_string())
    };
    let (started, ended) = last(Sim::new(0).platform());
    assert_eq!([started, ended], ["mine", "FAILED   mine: it works: panicked: it does not"]);
    let (started, ended) = last(&platform_with(Flaw::Misaligned));
    assert_eq!([started, ended], ["streams::idle", "skipped  mine: memory::alignment failed"]);
}

#[test]
fn a_platform_with_no_devices_fails() {
    let report = run(Sim::builder().devices(0).build().platform());
    assert!(first_failure(&report).1.contains("the sim driver sees none"));
    assert!(report.to_string().ends_with("0 passed, 1 failed, 0 skipped"));
}
