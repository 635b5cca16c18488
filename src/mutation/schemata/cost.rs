//! Time estimates for testing a mutant in the shared build.

use std::time::Duration;

use crate::mutation::catalogue::spec::{MutantSpec, TestSelection};

/// Returns true if the shared build is expected to save time for `spec`.
///
/// It saves one build and costs one more test run, with the switch off. With `select = "expected"`
/// that run is free: a separate build needs a confirmation run that no other spec shares either.
pub fn is_worth_sharing(
    spec: &MutantSpec,
    test_duration: Duration,
    build_duration: Duration,
) -> bool {
    /// Tests that take at most this long always use the shared build.
    const SHORT_TEST_DURATION: Duration = Duration::from_secs(20);
    spec.get_cargo_tests().is_some_and(|tests| tests.select == TestSelection::Expected)
        || test_duration <= build_duration.max(SHORT_TEST_DURATION)
}

/// Returns the test timeout of `spec` in the shared build, from the duration of its baseline tests.
///
/// A mutant that hangs is built separately and run again with the full `timeout_s`, so this shorter
/// timeout avoids waiting that long twice.
pub fn compute_test_timeout(spec: &MutantSpec, test_duration: Duration) -> Duration {
    spec.timeout.min(test_duration * 10 + Duration::from_secs(30))
}
