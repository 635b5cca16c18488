//! The predicates of `when` and `requires`, and their three-valued evaluation.

use std::convert::Infallible;

use serde::{Deserialize, Serialize};

use super::spanned::SpannedString;
use crate::env::Env;
use crate::text::template::find_variable_references;

/// A condition on the host that runs a gate.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum Predicate {
    Os(Os),
    Arch(Arch),
    /// The named variable is set and not empty.
    Env(SpannedString),
    /// The named program is installed.
    Tool(SpannedString),
    /// The named program's version satisfies the requirement.
    Version(SpannedString, SpannedString),
    /// The named rustup toolchain is installed.
    Toolchain(SpannedString),
    /// The standard library for this target triple is installed.
    Target(SpannedString),
    /// The path exists.
    File(SpannedString),
    /// The glob matches at least this many files.
    Files(SpannedString, u64),
    /// KVM can create a virtual machine.
    Kvm,
    /// The command succeeds.
    Probe(SpannedString),
    Not(Box<Predicate>),
    All(Vec<Predicate>),
    Any(Vec<Predicate>),
    /// The inner predicate, with advice to show if it is false.
    Hint(Box<Predicate>, SpannedString),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Os {
    Linux,
    Macos,
    Windows,
}

impl Os {
    /// Equals `std::env::consts::OS` on that system, ignoring case.
    fn as_str(self) -> &'static str {
        match self {
            Os::Linux => "Linux",
            Os::Macos => "Macos",
            Os::Windows => "Windows",
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Arch {
    X86_64,
    Aarch64,
}

impl Arch {
    /// Equals `std::env::consts::ARCH` on that architecture, ignoring case.
    fn as_str(self) -> &'static str {
        match self {
            Arch::X86_64 => "X86_64",
            Arch::Aarch64 => "Aarch64",
        }
    }
}

/// An operating system and architecture, named as in `std::env::consts`.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Platform {
    pub os: String,
    pub arch: String,
}

/// The value of a predicate, with its explanation.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct PredicateResult {
    pub is_satisfied: bool,
    /// The observations that determined the value.
    pub description: String,
    /// How to satisfy the predicate; set only if it is false.
    pub hint: Option<String>,
}

impl PredicateResult {
    pub fn new(is_satisfied: bool, description: impl Into<String>) -> Self {
        PredicateResult { is_satisfied, description: description.into(), hint: None }
    }

    /// Attaches `hint` if the predicate is false.
    pub fn with_hint(self, hint: impl Into<String>) -> Self {
        PredicateResult { hint: (!self.is_satisfied).then(|| hint.into()), ..self }
    }

    /// Returns the description, followed by the hint in parentheses if there is one.
    pub fn format_explanation(&self) -> String {
        match &self.hint {
            Some(hint) => format!("{} ({hint})", self.description),
            None => self.description.clone(),
        }
    }
}

/// Evaluates a predicate without operands. Returns `None` if its value is unknown.
pub type LeafEvaluator<'a, E> = &'a dyn Fn(&Predicate) -> Result<Option<PredicateResult>, E>;

/// How many operands of a false `All` are evaluated.
#[derive(Clone, Copy, PartialEq)]
pub enum EvaluationMode {
    /// Stop at the first false operand, so that it can guard the later ones.
    ShortCircuit,
    /// Evaluate every operand, to report all that are false.
    Exhaustive,
}

impl Predicate {
    /// Returns `None` if the value depends on a leaf for which `evaluate_leaf` returns `None`.
    pub fn evaluate<E>(
        &self,
        evaluate_leaf: LeafEvaluator<E>,
        mode: EvaluationMode,
    ) -> Result<Option<PredicateResult>, E> {
        Ok(match self {
            Predicate::Not(inner) => inner
                .evaluate(evaluate_leaf, EvaluationMode::ShortCircuit)?
                .map(|result| PredicateResult::new(!result.is_satisfied, result.description)),
            Predicate::Hint(inner, hint) => {
                inner.evaluate(evaluate_leaf, mode)?.map(|result| result.with_hint(hint.as_str()))
            }
            Predicate::All(operands) => evaluate_operands(operands, false, mode, evaluate_leaf)?,
            // One reason is enough to rule out an alternative, such as the wrong operating system.
            Predicate::Any(operands) => {
                evaluate_operands(operands, true, EvaluationMode::ShortCircuit, evaluate_leaf)?
            }
            leaf => evaluate_leaf(leaf)?,
        })
    }

    /// Evaluates without I/O. Returns `None` unless `platform` and `env`, if given, determine the
    /// value.
    pub fn evaluate_statically(
        &self,
        platform: &Platform,
        env: Option<&Env>,
    ) -> Option<PredicateResult> {
        let evaluate_leaf = |leaf: &Predicate| Ok(leaf.evaluate_static_leaf(platform, env));
        let Ok(result) = self.evaluate::<Infallible>(&evaluate_leaf, EvaluationMode::ShortCircuit);
        result
    }

    fn evaluate_static_leaf(
        &self,
        platform: &Platform,
        env: Option<&Env>,
    ) -> Option<PredicateResult> {
        let compare_names = |expected: &str, actual: &str| match expected
            .eq_ignore_ascii_case(actual)
        {
            true => PredicateResult::new(true, format!("this host is {actual}")),
            false => {
                PredicateResult::new(false, format!("needs {expected}, and this host is {actual}"))
            }
        };
        match self {
            Predicate::Os(os) => Some(compare_names(os.as_str(), &platform.os)),
            Predicate::Arch(arch) => Some(compare_names(arch.as_str(), &platform.arch)),
            Predicate::Env(name) => Some(match env?.get(name.as_str()) {
                Some(value) if !value.is_empty() => {
                    PredicateResult::new(true, format!("{name} is set"))
                }
                _ => PredicateResult::new(false, format!("{name} is not set")),
            }),
            _ => None,
        }
    }

    /// Returns true if any leaf tests or expands `variable`.
    pub fn references_variable(&self, variable: &str) -> bool {
        let has_reference =
            |text: &SpannedString| find_variable_references(text).any(|name| name == variable);
        self.collect_leaves().into_iter().any(|leaf| match leaf {
            Predicate::Version(tool, requirement) => {
                has_reference(tool) || has_reference(requirement)
            }
            Predicate::Env(name) => name.as_str() == variable,
            Predicate::Tool(text)
            | Predicate::Toolchain(text)
            | Predicate::Target(text)
            | Predicate::File(text)
            | Predicate::Files(text, _)
            | Predicate::Probe(text) => has_reference(text),
            _ => false,
        })
    }

    /// Returns the nested predicates that have no operands.
    pub fn collect_leaves(&self) -> Vec<&Predicate> {
        match self {
            Predicate::Not(inner) | Predicate::Hint(inner, _) => inner.collect_leaves(),
            Predicate::All(operands) | Predicate::Any(operands) => {
                operands.iter().flat_map(Predicate::collect_leaves).collect()
            }
            leaf => vec![leaf],
        }
    }
}

/// Evaluates `All` (`decisive_value` is false) or `Any` (true). One operand with `decisive_value`
/// determines the result, even if others are unknown.
fn evaluate_operands<E>(
    operands: &[Predicate],
    decisive_value: bool,
    mode: EvaluationMode,
    evaluate_leaf: LeafEvaluator<E>,
) -> Result<Option<PredicateResult>, E> {
    let (mut decisive_explanations, mut other_explanations, mut has_unknown) =
        (Vec::new(), Vec::new(), false);
    for operand in operands {
        match operand.evaluate(evaluate_leaf, mode)? {
            Some(result) if result.is_satisfied == decisive_value => {
                decisive_explanations.push(result.format_explanation())
            }
            Some(result) => other_explanations.push(result.format_explanation()),
            None => has_unknown = true,
        }
        if mode == EvaluationMode::ShortCircuit && !decisive_explanations.is_empty() {
            break;
        }
    }
    Ok(match decisive_explanations.is_empty() {
        false => Some(PredicateResult::new(decisive_value, decisive_explanations.join("; "))),
        true => (!has_unknown)
            .then(|| PredicateResult::new(!decisive_value, other_explanations.join("; "))),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn evaluate_on_macos(text: &str) -> Option<PredicateResult> {
        let platform = Platform { os: "macos".into(), arch: "aarch64".into() };
        ron::from_str::<Predicate>(text).unwrap().evaluate_statically(&platform, None)
    }

    #[test]
    fn static_evaluation_has_a_result_only_if_the_platform_determines_it() {
        let evaluate_text = |text| evaluate_on_macos(text).map(|result| result.is_satisfied);
        assert_eq!(evaluate_text("All([Kvm, Os(Linux)])"), Some(false));
        assert_eq!(evaluate_text("Any([Kvm, Os(Linux)])"), None);
        assert_eq!(evaluate_text("Any([Kvm, Arch(Aarch64)])"), Some(true));
        assert_eq!(evaluate_text("All([Kvm, Os(Macos)])"), None);
        assert_eq!(evaluate_text("Not(Os(Macos))"), Some(false));
        assert_eq!(evaluate_text("Any([Os(Linux), Arch(X86_64)])"), Some(false));
    }

    #[test]
    fn the_hint_follows_the_description() {
        let result = evaluate_on_macos(r#"Hint(Os(Linux), "use a VM")"#).unwrap();
        assert_eq!(result.format_explanation(), "needs Linux, and this host is macos (use a VM)");
    }
}
