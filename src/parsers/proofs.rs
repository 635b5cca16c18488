//! Properties of the parsers' arithmetic. Kani proves each for all values, and a test of the same
//! name checks the boundary values.

use super::lines::count_excess_bytes;
use super::results::TestCounts;

fn check_sum(a: TestCounts, b: TestCounts) {
    let sum = a.saturating_add(b);
    assert!(sum == b.saturating_add(a));
    assert!((sum.failed == 0) == (a.failed == 0 && b.failed == 0));
    assert!(sum.count_executed() == a.count_executed().saturating_add(b.count_executed()));
    assert!(sum.count_total() == a.count_total().saturating_add(b.count_total()));
    assert!((a.count_executed() == 0) == (a.passed == 0 && a.failed == 0));
}

fn check_excess(buffered_len: usize, added_len: usize, limit: usize) {
    let dropped = count_excess_bytes(buffered_len, added_len, limit);
    assert!(dropped <= buffered_len);
    if added_len <= limit {
        let size = (buffered_len - dropped) as u128 + added_len as u128;
        assert!(size == (buffered_len as u128 + added_len as u128).min(limit as u128));
    }
}

#[cfg(kani)]
mod harnesses {
    use kani::any;

    use super::*;

    #[kani::proof]
    fn adding_counts_hides_no_failure_and_adds_no_test() {
        let create_counts = || TestCounts { passed: any(), failed: any(), ignored: any() };
        check_sum(create_counts(), create_counts());
    }

    #[kani::proof]
    fn dropping_the_excess_bytes_frees_exactly_enough_space() {
        check_excess(any(), any(), any());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn generate_triples<T: Copy>(values: &[T]) -> impl Iterator<Item = (T, T, T)> {
        let iter_values = || values.iter().copied();
        iter_values().flat_map(move |a| {
            iter_values().flat_map(move |b| iter_values().map(move |c| (a, b, c)))
        })
    }

    #[test]
    fn adding_counts_hides_no_failure_and_adds_no_test() {
        let all_counts: Vec<TestCounts> = generate_triples(&[0, 1, 2, u64::MAX / 2 + 1, u64::MAX])
            .map(|(passed, failed, ignored)| TestCounts { passed, failed, ignored })
            .collect();
        for a in &all_counts {
            all_counts.iter().for_each(|b| check_sum(*a, *b));
        }
    }

    #[test]
    fn dropping_the_excess_bytes_frees_exactly_enough_space() {
        let sizes: Vec<usize> = (0..12).chain(usize::MAX - 3..=usize::MAX).collect();
        generate_triples(&sizes).for_each(|(buffered_len, added_len, limit)| {
            check_excess(buffered_len, added_len, limit)
        });
    }
}
