//! The model-based cache tests, with many more steps and several seeds.

use super::model::declared;

#[test]
#[ignore = "takes minutes"]
fn ten_thousand_steps_give_no_false_hit() {
    std::thread::scope(|scope| {
        for seed in 100..104 {
            scope.spawn(move || println!("seed {seed}: {:?}", declared::run_model(seed, 2500)));
        }
    });
}

/// `MODEL_STEPS` overrides the number of steps, and `MODEL_SEED` the first seed.
#[cfg(target_os = "linux")]
#[test]
#[ignore = "takes minutes"]
fn traced_gates_give_no_false_hit() {
    use super::model::traced::{Statistics, run_model};

    const STEPS_PER_SEED: usize = 1000;
    const THREAD_COUNT: usize = 4;
    let read_number =
        |name, default: usize| std::env::var(name).map_or(default, |text| text.parse().unwrap());
    let step_count = read_number("MODEL_STEPS", 100_000);
    let first_seed = read_number("MODEL_SEED", 100);
    let run_seeds = |thread_index| {
        let indices = (thread_index..step_count.div_ceil(STEPS_PER_SEED)).step_by(THREAD_COUNT);
        let run_seed = |index: usize| {
            let remaining_count = step_count - index * STEPS_PER_SEED;
            run_model((first_seed + index) as u64, remaining_count.min(STEPS_PER_SEED))
        };
        indices.map(run_seed).fold(Statistics::default(), Statistics::merge)
    };
    let statistics = std::thread::scope(|scope| {
        let threads: [_; THREAD_COUNT] =
            std::array::from_fn(|index| scope.spawn(move || run_seeds(index)));
        let results = threads.into_iter().map(|thread| thread.join().unwrap());
        results.fold(Statistics::default(), Statistics::merge)
    });
    println!("{statistics}");
    statistics.assert_coverage();
}
