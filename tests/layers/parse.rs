//! Reads a crate's modules: what each defines, imports and names.
//!
//! It works on tokens, so it also sees the paths inside macros. Code under `#[cfg(test)]` is left out.

use std::collections::{BTreeMap, BTreeSet};
use std::iter::Peekable;

use proc_macro2::{Delimiter, TokenStream, TokenTree, token_stream};

pub type Path = Vec<String>;
type Tokens = Peekable<token_stream::IntoIter>;

const DEFINING: [&str; 9] =
    ["const", "enum", "fn", "macro_rules", "static", "struct", "trait", "type", "union"];

#[derive(Default)]
pub struct Module {
    /// An inline module has its parent's file.
    pub file: String,
    pub defined: BTreeSet<String>,
    /// What each `use` brings in, by its name here.
    pub imports: BTreeMap<String, Path>,
    pub globs: Vec<Path>,
    /// The paths in its code and in its private imports. A re-export alone is not among them.
    pub named: BTreeSet<Path>,
}

/// The modules of a crate, by their path. `read` gives the text of a file under `src`, if it exists.
pub fn modules(read: &dyn Fn(&str) -> Option<String>) -> BTreeMap<Path, Module> {
    let mut parser = Parser { read, modules: BTreeMap::new() };
    parser.file(&[], ["lib.rs", "main.rs"].map(String::from));
    parser.modules
}

struct Parser<'a> {
    read: &'a dyn Fn(&str) -> Option<String>,
    modules: BTreeMap<Path, Module>,
}

impl Parser<'_> {
    fn file(&mut self, module: &[String], candidates: [String; 2]) {
        let found = candidates.iter().find_map(|file| Some((file.clone(), (self.read)(file)?)));
        let (file, text) = found.unwrap_or_else(|| panic!("found neither of {candidates:?}"));
        self.module(module, file, text.parse().unwrap());
    }

    fn module(&mut self, module: &[String], file: String, body: TokenStream) {
        self.modules.insert(module.to_vec(), Module { file, ..Module::default() });
        self.scan(module, body, true);
    }

    fn scan(&mut self, path: &[String], body: TokenStream, is_top_level: bool) {
        let tokens = &mut body.into_iter().peekable();
        let mut previous = String::new();
        while let Some(token) = tokens.next() {
            let module = self.modules.get_mut(path).unwrap();
            let word = match token {
                TokenTree::Group(group) if previous == "#" && group.delimiter() == Delimiter::Bracket => {
                    let attribute = group.stream().to_string().replace(' ', "");
                    if attribute == "cfg(test)" || attribute.starts_with("cfg(all(test,") {
                        tokens.find(ends_item);
                    }
                    String::new()
                }
                // What follows `pub(crate)` is still public.
                TokenTree::Group(group)
                    if previous == "pub" && group.delimiter() == Delimiter::Parenthesis =>
                {
                    continue;
                }
                TokenTree::Group(group) => {
                    self.scan(path, group.stream(), false);
                    String::new()
                }
                TokenTree::Ident(word) if word == "use" => {
                    use_tree(tokens, Path::new(), previous == "pub", module);
                    String::new()
                }
                TokenTree::Ident(word) if word == "mod" && is_top_level => {
                    let child = [path, &[tokens.next().unwrap().to_string()]].concat();
                    let (file, stem) = (module.file.clone(), child.join("/"));
                    match tokens.next() {
                        Some(TokenTree::Group(body)) => self.module(&child, file, body.stream()),
                        _ => self.file(&child, [format!("{stem}.rs"), format!("{stem}/mod.rs")]),
                    }
                    String::new()
                }
                TokenTree::Ident(word) => {
                    let word = word.to_string();
                    if DEFINING.contains(&previous.as_str()) {
                        module.defined.extend(is_top_level.then(|| word.clone()));
                    } else if previous != "." {
                        module.named.insert(segments(tokens, vec![word.clone()]));
                    }
                    word
                }
                TokenTree::Punct(_) if previous == "macro_rules" => continue,
                TokenTree::Punct(dot) if dot.as_char() == '.' && eat(tokens, '.') => String::new(),
                TokenTree::Punct(quote) if quote.as_char() == '\'' => {
                    // The name of a lifetime, which may be `static`.
                    tokens.next();
                    String::new()
                }
                other => other.to_string(),
            };
            previous = word;
        }
    }
}

fn ends_item(token: &TokenTree) -> bool {
    match token {
        TokenTree::Group(group) => group.delimiter() == Delimiter::Brace,
        other => other.to_string() == ";",
    }
}

fn eat(tokens: &mut Tokens, wanted: char) -> bool {
    tokens.next_if(|token| matches!(token, TokenTree::Punct(found) if found.as_char() == wanted)).is_some()
}

fn word(tokens: &mut Tokens) -> Option<String> {
    // A macro's variable counts as a name too.
    eat(tokens, '$');
    tokens.next_if(|token| matches!(token, TokenTree::Ident(_))).map(|word| word.to_string())
}

/// Adds each `::name` that follows to `path`.
fn segments(tokens: &mut Tokens, mut path: Path) -> Path {
    while eat(tokens, ':') && eat(tokens, ':') {
        let Some(segment) = word(tokens) else { break };
        path.push(segment);
    }
    path
}

/// Reads one tree of a `use`, such as `a::{b as c, d::*}`.
fn use_tree(tokens: &mut Tokens, mut path: Path, is_public: bool, module: &mut Module) {
    path.extend(word(tokens));
    let mut path = segments(tokens, path);
    if eat(tokens, '*') {
        module.globs.push(path);
    } else if let Some(TokenTree::Group(list)) = tokens.next_if(|token| matches!(token, TokenTree::Group(_)))
    {
        let branches = &mut list.stream().into_iter().peekable();
        while branches.peek().is_some() {
            use_tree(branches, path.clone(), is_public, module);
            branches.next();
        }
    } else {
        path.pop_if(|last| last == "self");
        let alias = tokens.next_if(|token| token.to_string() == "as").and_then(|_| word(tokens));
        module.named.extend((!is_public).then(|| path.clone()));
        module.imports.extend(alias.or(path.last().cloned()).map(|name| (name, path)));
    }
}
