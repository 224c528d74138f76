//! Which files of a crate import which, and the cycles among them.

use std::collections::{BTreeMap, BTreeSet};

use crate::parse::{Module, Path};

/// Globs may lead in a circle. No real chain of re-exports is this long.
const MOST_HOPS: usize = 6;

/// For each file, the files that it imports, with one of the names that it takes from each.
type Graph<'a> = BTreeMap<&'a str, BTreeMap<&'a str, String>>;

enum Target {
    Module(Path),
    Item(Path, String),
    OtherCrate,
}

pub struct Crate(pub BTreeMap<Path, Module>);

impl Crate {
    /// Each set of files that import one another, as lines such as `a.rs -> b.rs (Name)`.
    pub fn cycles(&self) -> BTreeSet<Vec<String>> {
        let graph = self.graph();
        let reach: BTreeMap<_, _> = graph.keys().map(|&file| (file, reachable(&graph, file))).collect();
        let cycle_through = |file: &str| {
            let is_member = |other: &str| reach[file].contains(other) && reach[other].contains(file);
            let members = graph.iter().filter(|(from, _)| is_member(from));
            let edges = members.flat_map(|(from, imports)| imports.iter().map(move |import| (from, import)));
            let inside = edges.filter(|(_, (to, _))| is_member(to));
            inside.map(|(from, (to, name))| format!("{from} -> {to} ({name})")).collect::<Vec<_>>()
        };
        graph.keys().map(|file| cycle_through(file)).filter(|cycle| !cycle.is_empty()).collect()
    }

    fn graph(&self) -> Graph<'_> {
        let mut graph = Graph::new();
        for (path, module) in &self.0 {
            let imports =
                self.imports(path).into_iter().map(|(home, name)| (self.0[&home].file.as_str(), name));
            graph.entry(&module.file).or_default().extend(imports.filter(|(file, _)| *file != module.file));
        }
        graph
    }

    /// The items that a module imports, each with the module that defines it.
    fn imports(&self, module: &[String]) -> Vec<(Path, String)> {
        let parent = module.split_last().map(|(_, parent)| parent);
        let (mut imports, mut shares_a_type) = (Vec::new(), false);
        for path in &self.0[module].named {
            match self.resolve(module, path, false, MOST_HOPS) {
                Some(Target::Item(home, name)) if Some(&home[..]) == parent && is_type(&name) => {
                    shares_a_type = true;
                }
                Some(Target::Item(home, name)) => imports.push((home, name)),
                _ => {}
            }
        }
        if let Some(parent) = parent.filter(|_| shares_a_type) {
            let outside = self.imports(parent).into_iter().filter(|(home, _)| !home.starts_with(parent));
            imports.splice(..0, outside.map(|(home, name)| (home, format!("{name}, by way of its parent"))));
        }
        imports
    }

    /// A function may have the name of its module, so `wants_module` says which the last segment means.
    fn resolve(&self, scope: &[String], path: &[String], wants_module: bool, hops: usize) -> Option<Target> {
        let mut module = scope.to_vec();
        for (at, segment) in path.iter().enumerate() {
            match segment.as_str() {
                "crate" => module.clear(),
                "super" => drop(module.pop()),
                "self" => {}
                name => match self.look_up(&module, name, wants_module || at + 1 < path.len(), hops) {
                    Some(Target::Module(found)) => module = found,
                    // A macro or an included file defines it there.
                    None if at > 0 => return Some(Target::Item(module, name.to_owned())),
                    other => return other,
                },
            }
        }
        Some(Target::Module(module))
    }

    fn look_up(&self, scope: &[String], name: &str, wants_module: bool, hops: usize) -> Option<Target> {
        let (module, hops) = (&self.0[scope], hops.checked_sub(1)?);
        let child = Some([scope, &[name.to_owned()]].concat()).filter(|child| self.0.contains_key(child));
        let through_glob = |glob: &Path| match self.resolve(scope, glob, true, hops)? {
            Target::Module(source) => self.look_up(&source, name, wants_module, hops),
            _ => None,
        };
        if wants_module && child.is_some() {
            child.map(Target::Module)
        } else if module.defined.contains(name) && (!wants_module || is_type(name)) {
            Some(Target::Item(scope.to_vec(), name.to_owned()))
        } else if let Some(path) = module.imports.get(name) {
            self.resolve(scope, path, wants_module, hops).or(Some(Target::OtherCrate))
        } else {
            child.map(Target::Module).or_else(|| module.globs.iter().find_map(through_glob))
        }
    }
}

/// Types and traits are the names in camel case.
fn is_type(name: &str) -> bool {
    name.starts_with(char::is_uppercase) && name.contains(char::is_lowercase)
}

/// The files that one or more imports lead to.
fn reachable<'a>(graph: &Graph<'a>, start: &'a str) -> BTreeSet<&'a str> {
    let (mut found, mut pending) = (BTreeSet::new(), vec![start]);
    while let Some(file) = pending.pop() {
        pending.extend(graph[file].keys().filter(|&&next| found.insert(next)));
    }
    found
}
