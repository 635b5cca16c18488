//! Applies the edits of a spec to source text. An anchor is the `old` text of an edit, which must
//! match exactly once.

use std::fmt;
use std::ops::Range;

use super::source_error::SourceError;
use super::spec::{Edit, MutantSpec, Scope};

/// The result of applying all edits of one spec.
#[derive(Debug, Default)]
pub struct Mutant {
    pub files: Vec<MutatedFile>,
    /// An anchor matched only after its line endings were converted to CRLF.
    pub matched_crlf: bool,
}

#[derive(Debug)]
pub struct MutatedFile {
    pub path: String,
    /// The whole file, with the edits applied.
    pub text: String,
    /// One splice per edit, in order. Offsets refer to the text after the preceding splices.
    pub splices: Vec<Splice>,
}

/// The bytes that one edit changed, excluding the common prefix and suffix of `old` and `new`.
#[derive(Debug, PartialEq)]
pub struct Splice {
    pub removed: Range<usize>,
    pub inserted_len: usize,
}

/// An edit that cannot be applied.
#[derive(Debug)]
pub struct AnchorError {
    /// The index into `MutantSpec::edits`.
    pub edit_index: usize,
    pub cause: AnchorErrorCause,
}

impl fmt::Display for AnchorError {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        self.cause.fmt(formatter)
    }
}

impl std::error::Error for AnchorError {}

#[derive(Debug)]
pub enum AnchorErrorCause {
    /// The file cannot be edited.
    Source(SourceError),
    /// The value of `key` matches zero or several times in `path`, or in the spec's scope there.
    NotUnique { key: &'static str, match_count: usize, path: String, is_scoped: bool },
    /// `scope.before` does not occur after `scope.after`.
    ScopeEndMissing { path: String },
    /// The edited text equals the original.
    NoChange,
}

impl fmt::Display for AnchorErrorCause {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Source(error) => error.fmt(formatter),
            Self::NotUnique { key, match_count, path, is_scoped } => {
                let scope = if *is_scoped { "the scope in " } else { "" };
                match match_count {
                    0 => write!(formatter, "`{key}` is not in {scope}{path}"),
                    _ => write!(
                        formatter,
                        "`{key}` matches {match_count} times in {scope}{path}, and must match once"
                    ),
                }
            }
            Self::ScopeEndMissing { path } => {
                write!(formatter, "`scope.before` does not follow `scope.after` in {path}")
            }
            Self::NoChange => {
                formatter.write_str("the edits undo each other, so the source is unchanged")
            }
        }
    }
}

/// Applies the edits of `spec` in order. `get_source` returns the unmutated text of a path.
pub fn apply_edits<'s>(
    spec: &MutantSpec,
    get_source: impl Fn(&str) -> Result<&'s str, SourceError>,
) -> Result<Mutant, AnchorError> {
    let mut mutant = Mutant::default();
    for (index, edit) in spec.edits.iter().enumerate() {
        let to_error = |cause| AnchorError { edit_index: index, cause };
        let existing_index = mutant.files.iter().position(|file| file.path == edit.file);
        if existing_index.is_none() {
            let source = get_source(&edit.file).map_err(AnchorErrorCause::Source);
            let text = source.map_err(to_error)?.to_owned();
            mutant.files.push(MutatedFile { path: edit.file.clone(), text, splices: Vec::new() });
        }
        let file_index = existing_index.unwrap_or(mutant.files.len() - 1);
        let file = &mut mutant.files[file_index];
        mutant.matched_crlf |= apply_edit(file, edit, spec.scope.as_ref()).map_err(to_error)?;
    }
    if mutant.files.iter().all(|file| get_source(&file.path).is_ok_and(|text| text == file.text)) {
        return Err(AnchorError {
            edit_index: spec.edits.len() - 1,
            cause: AnchorErrorCause::NoChange,
        });
    }
    Ok(mutant)
}

/// Replaces `edit.old` in `file`. Returns true if it matched only with CRLF line endings.
fn apply_edit(
    file: &mut MutatedFile,
    edit: &Edit,
    scope: Option<&Scope>,
) -> Result<bool, AnchorErrorCause> {
    let search_range = match scope {
        Some(scope) => find_scope(file, scope)?,
        None => 0..file.text.len(),
    };
    let matches = Matches::find(&edit.old, &file.text[search_range.clone()]);
    let relative = matches.require_unique("old", &file.path, scope.is_some())?;
    let old_range = search_range.start + relative.start..search_range.start + relative.end;
    let new = if matches.is_crlf {
        edit.new.replace("\r\n", "\n").replace('\n', "\r\n")
    } else {
        edit.new.clone()
    };

    let (old_bytes, new_bytes) = (&file.text.as_bytes()[old_range.clone()], new.as_bytes());
    let prefix_len = old_bytes.iter().zip(new_bytes).take_while(|(a, b)| a == b).count();
    let suffix_len = old_bytes[prefix_len..]
        .iter()
        .rev()
        .zip(new_bytes[prefix_len..].iter().rev())
        .take_while(|(a, b)| a == b)
        .count();
    file.splices.push(Splice {
        removed: old_range.start + prefix_len..old_range.end - suffix_len,
        inserted_len: new.len() - prefix_len - suffix_len,
    });
    file.text.replace_range(old_range, &new);
    Ok(matches.is_crlf)
}

/// Returns the byte range between `scope.after` and the next `scope.before`, or the end of `file`.
fn find_scope(file: &MutatedFile, scope: &Scope) -> Result<Range<usize>, AnchorErrorCause> {
    let start_matches = Matches::find(&scope.after, &file.text);
    let start = start_matches.require_unique("scope.after", &file.path, false)?.end;
    let Some(before) = &scope.before else { return Ok(start..file.text.len()) };
    match Matches::find(before, &file.text[start..]).ranges.first() {
        Some(first) => Ok(start..start + first.start),
        None => Err(AnchorErrorCause::ScopeEndMissing { path: file.path.clone() }),
    }
}

struct Matches {
    ranges: Vec<Range<usize>>,
    is_crlf: bool,
}

impl Matches {
    /// Searches `text` for `needle`. An LF-only `needle` without a match is retried with CRLF.
    fn find(needle: &str, text: &str) -> Matches {
        let find_ranges = |needle: &str| {
            Vec::from_iter(text.match_indices(needle).map(|(start, _)| start..start + needle.len()))
        };
        let ranges = find_ranges(needle);
        let is_crlf = ranges.is_empty() && needle.contains('\n') && !needle.contains('\r');
        let ranges = if is_crlf { find_ranges(&needle.replace('\n', "\r\n")) } else { ranges };
        Matches { ranges, is_crlf }
    }

    fn require_unique(
        &self,
        key: &'static str,
        path: &str,
        is_scoped: bool,
    ) -> Result<Range<usize>, AnchorErrorCause> {
        match self.ranges.as_slice() {
            [range] => Ok(range.clone()),
            ranges => {
                let (match_count, path) = (ranges.len(), path.to_owned());
                Err(AnchorErrorCause::NotUnique { key, match_count, path, is_scoped })
            }
        }
    }
}
