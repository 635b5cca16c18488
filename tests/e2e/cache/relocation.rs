//! A pass is reused in another checkout or shell, unless the gate would access other files there.

use super::{
    TRACE_VALUES, assert_failure, assert_hit, create_repo, enter_new_worktree, populate_cache,
    run_shell,
};

#[test]
fn a_second_worktree_is_a_hit_until_its_own_file_changes() {
    for trace in TRACE_VALUES {
        let mut repo = create_repo(&format!(
            r#"script: "grep -r one \"$PWD/src\"", cache: true, trace: {trace}"#
        ));
        populate_cache(&repo);
        enter_new_worktree(&mut repo, "deeper/worktree");
        assert_hit(&repo);
        assert_failure(repo.write_file("src/a.txt", "x"));
    }
}

#[test]
fn a_shell_with_another_path_to_the_same_programs_and_a_new_tmpdir_is_a_hit() {
    for trace in TRACE_VALUES {
        let mut repo =
            create_repo(&format!(r#"script: "lint; mktemp", cache: true, trace: {trace}"#));
        repo.write_script("../bin/lint", "true");
        let system_path = std::env::var("PATH").unwrap();
        for (name, verdict) in [("first", "g=passed"), ("second", "g=cached")] {
            run_shell(&repo, &format!("mkdir -p ../{name}/tmp; ln -s ../bin ../{name}/bin"));
            let shell_directory = repo.get_sibling_path(name);
            let link = shell_directory.join("bin").display().to_string();
            let suffix = if name == "first" { "" } else { &system_path };
            let path = format!("{link}:{link}/missing-{name}:{system_path}:{suffix}");
            repo.set_env("PATH", path.trim_end_matches(':'))
                .set_env("TMPDIR", shell_directory.join("tmp"))
                .run_with_report("gate g")
                .assert_verdicts(verdict);
        }
    }
}

#[test]
#[cfg(target_os = "linux")]
fn a_checkout_whose_sibling_differs_is_a_miss() {
    let mut repo = create_repo(r#"run: "grep good ../sibling/state", cache: true"#);
    populate_cache(repo.write_file("../sibling/state", "good"));
    enter_new_worktree(&mut repo, "deeper/worktree");
    assert_failure(repo.write_file("../sibling/state", "bad"));
    assert_hit(repo.write_file("../sibling/state", "good"));
}

#[test]
#[cfg(target_os = "linux")]
fn a_checkout_that_has_a_sibling_which_the_first_lacks_is_a_miss() {
    let mut repo = create_repo(r#"run: "test ! -e ../override", cache: true"#);
    populate_cache(&repo);
    enter_new_worktree(&mut repo, "deeper/worktree");
    assert_failure(repo.write_file("../override", ""));
}

#[test]
#[cfg(target_os = "linux")]
fn a_new_tmpdir_that_lacks_a_file_which_the_gate_read_is_a_miss() {
    let mut repo = create_repo(r#"script: "cat \"$(printenv TMPDIR)/state\"", cache: true"#);
    populate_cache(repo.write_file("../tmp/state", "").write_file("../other/unrelated", ""));
    let other_directory = repo.get_sibling_path("other");
    assert_failure(repo.set_env("TMPDIR", other_directory));
}
