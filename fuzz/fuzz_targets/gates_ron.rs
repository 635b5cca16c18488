//! Any bytes as `gates.ron`: diagnostics that can be rendered, or a graph whose plans are in order.
#![no_main]

use std::sync::Arc;

use gatework::fuzzing::config::parse_config;
use gatework::fuzzing::env::Env;
use gatework::fuzzing::model::job::{GateInstance, Job};
use gatework::fuzzing::model::plan::{Request, build_plan};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let parsed = parse_config(bytes);
    if let Ok(text) = str::from_utf8(bytes)
        && !text.contains(['\r', '\u{feff}'])
    {
        let from_windows = format!("\u{feff}{}", text.replace('\n', "\r\n"));
        assert_eq!(parse_config(from_windows.as_bytes()).is_ok(), parsed.is_ok());
    }
    let graph = match parsed {
        Ok(graph) => Arc::new(graph),
        Err(diagnostics) => return assert!(diagnostics.to_string().contains("gates.ron")),
    };
    for name in graph.iter_names() {
        let request = Request { names: vec![name.to_owned()], ..Request::default() };
        let plan =
            build_plan(&graph, &request, &|_| None).expect("a valid file has a plan for each name");
        assert!(!plan.gates.is_empty());
        for (index, gate) in plan.gates.iter().enumerate() {
            assert!(gate.dependencies.iter().all(|(earlier, _)| *earlier < index));
            let job =
                Job::new(&GateInstance::new(&graph, gate.index), "/root".into(), &Env::default());
            assert!(job.ok().is_none_or(|job| !job.argv.is_empty()));
        }
    }
});
