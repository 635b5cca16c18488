//! Expansion of a matrix into one gate per cell.

use crate::support::Repo;

#[test]
fn every_cell_gets_a_verdict_and_an_early_failure_blocks_dependents() {
    let repo = Repo::with_gates(
        r#""m": (matrix: { "A": Each(["bad", "ok"]), "B": Lines("printf '1\\n\\n2\\r\\n'") }, run: "test ${A}${B} != bad1"),
           "then": (run: "true", needs: ["m"])"#,
    );
    repo.run_with_report("gate then").assert_exit_code(1).assert_verdicts(
        "m[bad,1]=failed m[bad,2]=passed m[ok,1]=passed m[ok,2]=passed then=blocked",
    );
}

#[test]
fn a_matrix_is_expanded_after_its_prerequisites() {
    let repo = Repo::with_gates(
        r#""make": (run: "touch a.case b.case"),
           "m": (needs: ["make"], matrix: { "F": Glob("*.case") }, script: "test -e \"$F\"")"#,
    );
    repo.run_with_report("gate m")
        .assert_exit_code(0)
        .assert_verdicts("make=passed m[a.case]=passed m[b.case]=passed");
}

#[test]
fn an_empty_or_unlistable_matrix_is_an_error_unless_the_gate_is_skipped() {
    let repo = Repo::with_gates(
        r#""empty": (matrix: { "A": Lines("true") }, run: "true"),
           "broken": (matrix: { "A": Lines("sh -c 'echo a; exit 3'") }, run: "true"),
           "off": (when: Tool("nope"), matrix: { "A": Lines("nope") }, run: "true")"#,
    );
    repo.run_with_report("gate empty broken off")
        .assert_exit_code(1)
        .assert_verdicts("empty=error broken=error off=skipped");
}

#[test]
fn single_cells_can_be_run_skipped_and_required() {
    let repo = Repo::with_gates(
        r#""m": (matrix: { "T": Each(["true", "sh", "nope"]) }, when: Tool("${T}"), run: "${T}")"#,
    );
    repo.run_with_report("gate m")
        .assert_exit_code(0)
        .assert_verdicts("m[true]=passed m[sh]=passed m[nope]=skipped");
    repo.run_with_report("gate m[sh]").assert_exit_code(0).assert_verdicts("m[sh]=passed");
    repo.run_with_report("gate m --skip m[sh] --require m[nope]")
        .assert_exit_code(1)
        .assert_verdicts("m[true]=passed m[sh]=skipped m[nope]=error");
    repo.run_with_report("gate m[ture]")
        .assert_exit_code(1)
        .assert_reason("m", "did you mean `m[true]`?");
}
