//! Spec selection with `--only`, `--diff` and `--shard`.

use crate::model::shard::Shard;
use crate::mutation::catalogue::load::parse_catalogue;
use crate::mutation::catalogue::select::{Changes, Selection};
use crate::mutation::catalogue::test_support::{CARGO_RUNNER, SIMPLE_EDIT, format_spec};

fn select_ids(text: &str, selection: &Selection) -> Vec<String> {
    selection.select_specs(&parse_catalogue(text).0).iter().map(|spec| spec.id.clone()).collect()
}

fn make_diff_selection(base_text: &str, files: &[&str]) -> Selection {
    let changes = Changes {
        files: files.iter().map(|&file| file.into()).collect(),
        base_catalogue: parse_catalogue(base_text).0,
    };
    Selection { only: Vec::new(), changes: Some(changes), shard: Shard::UNSHARDED }
}

#[test]
fn a_diff_selects_specs_whose_file_test_file_or_definition_changed() {
    let other = "file = 'src/other.rs'\nold = 'a'\nnew = 'b'\n";
    let (a, b) =
        (format_spec("a", &[CARGO_RUNNER, SIMPLE_EDIT]), format_spec("b", &[CARGO_RUNNER, other]));
    let base_text = format!("{a}{b}");
    assert_eq!(
        select_ids(&format!("# moved\n{b}{a}"), &make_diff_selection(&base_text, &["README.md"])),
        [""; 0]
    );
    assert_eq!(select_ids(&base_text, &make_diff_selection(&base_text, &["src/other.rs"])), ["b"]);
    assert_eq!(
        select_ids(&base_text, &make_diff_selection(&base_text, &["tests/it.rs"])),
        ["a", "b"]
    );
    assert_eq!(
        select_ids(&format!("{a}{b}only = true"), &make_diff_selection(&base_text, &[])),
        ["b"]
    );
    assert_eq!(select_ids(&base_text, &make_diff_selection(&b, &[])), ["a"]);
    let with_prebuild = format!("prebuild = [{{ name = 'n', command = ['true'] }}]\n{base_text}");
    assert_eq!(select_ids(&with_prebuild, &make_diff_selection(&base_text, &[])), ["a", "b"]);
}

#[test]
fn shards_partition_the_selected_specs_round_robin_by_id() {
    let text =
        ["d", "b", "a", "c"].map(|id| format_spec(id, &[CARGO_RUNNER, SIMPLE_EDIT])).concat();
    let only = ["b", "c", "d"].map(str::to_owned).to_vec();
    let select_shard =
        |index| Selection { only: only.clone(), changes: None, shard: Shard { index, count: 2 } };
    assert_eq!(select_ids(&text, &select_shard(1)), ["b", "d"]);
    assert_eq!(select_ids(&text, &select_shard(2)), ["c"]);
}
