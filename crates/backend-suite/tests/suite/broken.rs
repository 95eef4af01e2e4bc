//! Backends that break a rule.

use rstest::rstest;
use scull_backend_suite::{Outcome, Report, run};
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
#[case(Flaw::NewEventIsIncomplete, "events::never_recorded", "its query is false")]
#[case(Flaw::WaitDoesNothing, "events::wait", "stale")]
#[case(Flaw::WaitIgnoresOtherDevices, "events::wait_across_devices", "stale")]
#[case(Flaw::WaitBindsLate, "events::wait_keeps_record", "stale")]
#[case(Flaw::OnlyFirstRecordCounts, "events::recorded_again", "stale")]
#[case(Flaw::Misaligned, "memory::alignment", "is not aligned")]
#[case(Flaw::Overlapping, "memory::no_overlap", "is within")]
#[case(Flaw::ExhaustionIsAnError, "memory::device_exhausted", "no room")]
#[case(Flaw::OddCopyIsShort, "copies::ranges", "to the device")]
#[case(Flaw::PeerCopyDoesNothing, "copies::peers", "from device 0 to 1")]
#[case(Flaw::WideFillUsesOneByte, "copies::fills", "U32")]
#[case(Flaw::DeviceStaysCurrent, "devices::current", "changed it")]
#[case(Flaw::HostKernelRunsAtOnce, "host::kernel_order", "stale")]
#[case(Flaw::GraphLaunchDoesNothing, "graphs::replay", "stale")]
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
    assert!(why.starts_with("work after a wait for an event runs after the event's work: "));
    let last = report.checks().last().unwrap();
    assert!(matches!(last.outcome(), Outcome::Skipped(why) if why.contains("unsound")), "{last}");
}

#[test]
fn a_platform_with_no_devices_fails() {
    let report = run(Sim::builder().devices(0).build().platform());
    assert!(first_failure(&report).1.contains("the sim driver sees none"));
    assert!(report.to_string().ends_with("0 passed, 1 failed, 0 skipped"));
}
