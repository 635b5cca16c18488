//! Builds the graph of imports between the source files of a crate.
//!
//! A path is resolved through `use` declarations to the file that defines the item, so a re-export
//! hides no dependency. `mod` declarations, re-exports of a module's own children, and test-only
//! code are not edges.

use std::collections::{BTreeMap, BTreeSet};

use proc_macro2::{TokenStream, TokenTree};
use syn::visit::{self, Visit};
use syn::{Attribute, Item, UseTree};

/// A path split at `::`. A module's path is relative to the crate root.
type Segments = Vec<String>;

/// By module path, such as `cargo::syntax`, the modules that each file imports from.
pub type ImportGraph = BTreeMap<String, BTreeSet<String>>;

/// The names that one source file declares and uses.
#[derive(Clone, Default)]
pub struct SourceFile {
    /// Every path in its code, as written, including the targets of `use`.
    pub paths: Vec<Segments>,
    /// The names of the macros that it calls.
    pub macro_names: BTreeSet<String>,
    /// The target of each name that `use` introduces.
    bindings: BTreeMap<String, Segments>,
    reexports: Vec<Segments>,
    /// The modules that it declares with `mod name;`.
    children: Vec<String>,
}

impl SourceFile {
    pub fn parse(text: &str) -> SourceFile {
        let mut visitor = FileVisitor::default();
        visitor.visit_file(&syn::parse_file(text).unwrap());
        visitor.file
    }
}

/// The files of a crate by module path, without test-only modules.
#[derive(Clone)]
pub struct Crate(pub BTreeMap<Segments, SourceFile>);

impl Crate {
    /// Parses the crate. `read_module` returns the source text of the module at a path.
    pub fn parse(read_module: &dyn Fn(&[String]) -> String) -> Crate {
        let (mut files, mut pending) = (BTreeMap::new(), vec![Segments::new()]);
        while let Some(module) = pending.pop() {
            let file = SourceFile::parse(&read_module(&module));
            pending.extend(file.children.iter().map(|child| append_segment(&module, child)));
            files.insert(module, file);
        }
        Crate(files)
    }

    pub fn build_import_graph(&self) -> ImportGraph {
        let find_imports = |(module, file): (&Segments, &SourceFile)| {
            let reexported = (file.reexports.iter())
                .filter_map(|path| self.find_definition(module, path))
                .filter(|target| !target.starts_with(module));
            let targets = (file.paths.iter())
                .filter_map(|path| self.find_definition(module, path))
                .chain(reexported)
                .filter(|target| target != module);
            (module.join("::"), targets.map(|target| target.join("::")).collect())
        };
        self.0.iter().map(find_imports).collect()
    }

    /// The module that defines the item that `path` names in `module`. `None` if `path` names a
    /// module or an item of another crate.
    fn find_definition(&self, module: &[String], path: &[String]) -> Option<Segments> {
        let (mut current, mut remaining) = (module.to_vec(), path.to_vec());
        let mut is_first_segment = true;
        // A module and a function may share a name, so each binding is followed only once.
        let mut followed = BTreeSet::new();
        while !remaining.is_empty() {
            let name = remaining.remove(0);
            let child = append_segment(&current, &name);
            let binding = self.0[&current].bindings.get(&name);
            match (name.as_str(), binding) {
                ("crate", _) => current.clear(),
                ("super", _) => drop(current.pop()),
                ("self", _) => {}
                (_, Some(target))
                    if (remaining.is_empty() || !self.0.contains_key(&child))
                        && followed.insert(child.clone()) =>
                {
                    remaining.splice(..0, target.iter().cloned());
                    is_first_segment = true;
                    continue;
                }
                _ if self.0.contains_key(&child) => current = child,
                _ => return (!is_first_segment).then_some(current),
            }
            is_first_segment = false;
        }
        None
    }
}

fn append_segment(path: &[String], segment: &str) -> Segments {
    [path, &[segment.to_owned()]].concat()
}

#[derive(Default)]
struct FileVisitor {
    file: SourceFile,
    /// How many inline modules enclose the visited code.
    inline_depth: usize,
}

impl FileVisitor {
    /// Makes `path` relative to the file, by removing a `super` for each enclosing inline module.
    fn make_file_relative(&self, mut path: Segments) -> Segments {
        let super_count = path.iter().take_while(|segment| *segment == "super").count();
        path.drain(..super_count.min(self.inline_depth));
        path
    }

    fn add_use_tree(&mut self, prefix: &[String], tree: &UseTree, is_reexport: bool) {
        let (name, alias) = match tree {
            UseTree::Path(inner) => {
                let prefix = append_segment(prefix, &inner.ident.to_string());
                return self.add_use_tree(&prefix, &inner.tree, is_reexport);
            }
            UseTree::Group(group) => {
                return (group.items.iter())
                    .for_each(|tree| self.add_use_tree(prefix, tree, is_reexport));
            }
            UseTree::Name(leaf) => (leaf.ident.to_string(), None),
            UseTree::Rename(leaf) => (leaf.ident.to_string(), Some(leaf.rename.to_string())),
            UseTree::Glob(_) => ("*".to_owned(), None),
        };
        let path = if name == "self" { prefix.to_vec() } else { append_segment(prefix, &name) };
        let path = self.make_file_relative(path);
        if let Some(name) = alias.or_else(|| path.last().cloned()) {
            self.file.bindings.insert(name, path.clone());
        }
        if is_reexport { &mut self.file.reexports } else { &mut self.file.paths }.push(path);
    }

    /// Adds the paths and macro calls in the arguments of a macro, which syn does not parse.
    fn add_macro_arguments(&mut self, tokens: TokenStream) {
        let (mut path, mut colon_count) = (Segments::new(), 0);
        for token in tokens {
            match &token {
                TokenTree::Punct(punct) if punct.as_char() == ':' => {
                    colon_count += 1;
                    continue;
                }
                TokenTree::Punct(punct) if punct.as_char() == '!' => {
                    self.file.macro_names.extend(path.last().cloned());
                }
                TokenTree::Group(group) => self.add_macro_arguments(group.stream()),
                _ => {}
            }
            if std::mem::take(&mut colon_count) != 2 {
                self.add_path(std::mem::take(&mut path));
            }
            if let TokenTree::Ident(ident) = token {
                path.push(ident.to_string());
            }
        }
        self.add_path(path);
    }

    /// A single name needs no entry: if it is imported, its `use` is one.
    fn add_path(&mut self, path: Segments) {
        if path.len() > 1 {
            self.file.paths.push(self.make_file_relative(path));
        }
    }
}

impl Visit<'_> for FileVisitor {
    fn visit_item(&mut self, item: &Item) {
        match item {
            Item::Mod(module) if is_test_only(&module.attrs) => {}
            Item::Use(declaration) if is_test_only(&declaration.attrs) => {}
            Item::Mod(module) if module.content.is_none() => {
                self.file.children.push(module.ident.to_string());
            }
            Item::Mod(module) => {
                self.inline_depth += 1;
                visit::visit_item_mod(self, module);
                self.inline_depth -= 1;
            }
            Item::Use(declaration) => {
                let is_reexport = !matches!(declaration.vis, syn::Visibility::Inherited);
                self.add_use_tree(&[], &declaration.tree, is_reexport);
            }
            _ => visit::visit_item(self, item),
        }
    }

    fn visit_path(&mut self, path: &syn::Path) {
        self.add_path(path.segments.iter().map(|segment| segment.ident.to_string()).collect());
        visit::visit_path(self, path);
    }

    fn visit_macro(&mut self, call: &syn::Macro) {
        let name = call.path.segments.last().map(|segment| segment.ident.to_string());
        self.file.macro_names.extend(name);
        self.add_macro_arguments(call.tokens.clone());
        visit::visit_macro(self, call);
    }
}

fn is_test_only(attributes: &[Attribute]) -> bool {
    let conditions = attributes.iter().filter(|attribute| attribute.path().is_ident("cfg"));
    conditions.filter_map(|attribute| attribute.meta.require_list().ok()).any(|condition| {
        let condition = condition.tokens.to_string().replace(' ', "");
        ["test", "kani", "any(test,kani)"].contains(&condition.as_str())
    })
}
