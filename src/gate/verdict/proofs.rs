//! Properties of the count bounds. Kani proves them for all values, and a test of the same name
//! checks the boundary values.

use super::counts::compute_count_bounds;

fn check_bounds(at_least: Option<u64>, exactly: Option<u64>, has_extra_args: bool, executed: u64) {
    let (min_count, max_count) = compute_count_bounds(at_least, exactly, has_extra_args);
    let should_pass = match (exactly, at_least) {
        _ if has_extra_args && executed > 0 => true,
        (Some(exactly), _) => executed == exactly,
        (None, Some(at_least)) => executed >= at_least,
        (None, None) => executed > 0,
    };
    assert!((min_count..=max_count).contains(&executed) == should_pass);
}

#[cfg(kani)]
mod harnesses {
    use kani::any;

    use super::*;

    #[kani::proof]
    fn a_zero_count_passes_only_if_expect_allows_it() {
        check_bounds(any(), any(), any(), any());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_zero_count_passes_only_if_expect_allows_it() {
        let values = [None, Some(0), Some(1), Some(2), Some(3), Some(u64::MAX)];
        for at_least in values {
            for exactly in values {
                for executed in values.into_iter().flatten() {
                    check_bounds(at_least, exactly, false, executed);
                    check_bounds(at_least, exactly, true, executed);
                }
            }
        }
    }
}
