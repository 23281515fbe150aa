//! What an expression takes for granted, so that `postern check` can warn of it. No request needs this.

use cel::IdedExpr;
use cel::common::ast::{CallExpr, EntryExpr, Expr, operators};

use super::attribute::{Context, Root};
use super::eval::Access;
use super::lower::{field_step, string_literal, syntax_tree};
use super::{Condition, Expression, Operator, Read, Scope, Source};

/// The outline of some conditions and values, which have been parsed without an error.
#[derive(Debug, Default)]
pub struct Outline {
    /// What must be there for them to have a value.
    pub required: Vec<Read>,
    /// What they test for, with `has`, `in` or `.?`.
    pub tested: Vec<Read>,
    pub equalities: Vec<Equality>,
    /// What they hand to `timestamp`.
    pub timestamps: Vec<Read>,
}

/// A comparison with a constant text, by `==`, `!=`, `in` or a selector's like of them.
#[derive(Debug)]
pub struct Equality {
    pub read: Read,
    pub text: String,
}

impl Outline {
    pub fn add_condition(&mut self, condition: &Condition, scope: Scope) {
        match condition {
            Condition::Cel(text) => self.add_cel(text, scope),
            Condition::Compare(selector, operator, text) => {
                let Some(read) = selector_reads(selector, scope).pop() else { return };
                if matches!(operator, Operator::Eq | Operator::Neq | Operator::Incl | Operator::Excl)
                    && !selector.contains('@')
                {
                    self.equalities.push(Equality { read: read.clone(), text: text.clone() });
                }
                // What a selector does not find is the empty text, and no error.
                self.tested.push(read);
            }
            Condition::All(members) | Condition::Any(members) => {
                for member in members {
                    self.add_condition(member, scope);
                }
            }
            Condition::Named(_) | Condition::Selected(_) => {}
        }
    }

    pub fn add_source(&mut self, source: &Source, scope: Scope) {
        match source {
            Source::Cel(text) => self.add_cel(text, scope),
            Source::Selector(text) => self.required.extend(selector_reads(text, scope)),
            Source::Object(properties) => {
                for (_, property) in properties {
                    self.add_source(property, scope);
                }
            }
            Source::Json(_) => {}
        }
    }

    fn add_cel(&mut self, text: &str, scope: Scope) {
        if let Ok(tree) = syntax_tree(text) {
            self.visit(&tree, scope);
        }
    }

    fn visit(&mut self, tree: &IdedExpr, scope: Scope) {
        if let Some(path) = Path::of(tree) {
            let list = if path.is_required { &mut self.required } else { &mut self.tested };
            list.extend(path.read(scope));
            return;
        }
        let children: Vec<&IdedExpr> = match &tree.expr {
            Expr::Call(call) => {
                self.note_call(call, scope);
                call.target.as_deref().into_iter().chain(&call.args).collect()
            }
            Expr::Select(select) => vec![&select.operand],
            Expr::List(list) => list.elements.iter().collect(),
            Expr::Comprehension(fold) => vec![&fold.iter_range, &fold.loop_step],
            Expr::Map(map) => map
                .entries
                .iter()
                .flat_map(|entry| match &entry.expr {
                    EntryExpr::MapEntry(entry) => vec![&entry.key, &entry.value],
                    _ => Vec::new(),
                })
                .collect(),
            _ => Vec::new(),
        };
        for child in children {
            self.visit(child, scope);
        }
    }

    fn note_call(&mut self, call: &CallExpr, scope: Scope) {
        let read = |tree| Path::of(tree)?.read(scope);
        match (call.func_name.as_str(), call.args.as_slice()) {
            ("timestamp", [text]) => self.timestamps.extend(read(text)),
            (operators::EQUALS | operators::NOT_EQUALS, [left, right]) => {
                self.note_equality(read(left), right);
                self.note_equality(read(right), left);
            }
            (operators::IN, [item, IdedExpr { expr: Expr::List(list), .. }]) => {
                for element in &list.elements {
                    self.note_equality(read(item), element);
                }
            }
            (operators::IN, [key, map]) => {
                if let (Some(key), Some(mut path)) = (string_literal(key), Path::of(map)) {
                    path.names.push(key);
                    self.tested.extend(path.read(scope));
                }
            }
            _ => {}
        }
    }

    fn note_equality(&mut self, read: Option<Read>, constant: &IdedExpr) {
        if let (Some(read), Some(text)) = (read, string_literal(constant)) {
            self.equalities.push(Equality { read, text: text.to_owned() });
        }
    }
}

/// A name, and the fields that are spelt out after it.
struct Path<'t> {
    names: Vec<&'t str>,
    is_required: bool,
}

impl<'t> Path<'t> {
    fn of(tree: &'t IdedExpr) -> Option<Self> {
        let mut path = Self { names: Vec::new(), is_required: true };
        let mut base = tree;
        while let Some((operand, name, access)) = field_step(base) {
            path.names.push(name);
            path.is_required &= access == Access::Required;
            base = operand;
        }
        let Expr::Ident(root) = &base.expr else { return None };
        path.names.push(root);
        path.names.reverse();
        Some(path)
    }

    /// `None` for a macro's variable, a type, or the whole of `request`.
    fn read(&self, scope: Scope) -> Option<Read> {
        let mut reads = Vec::new();
        let (root, _) = Root::resolve(&self.names, Context { scope, keeps_port: false }, &mut reads).ok()?;
        reads.pop().filter(|_| matches!(root, Root::One(_)))
    }
}

fn selector_reads(text: &str, scope: Scope) -> Vec<Read> {
    let mut reads = Vec::new();
    Expression::parse(&Source::Selector(text.to_owned()), scope, &mut reads)
        .map(|_| reads)
        .unwrap_or_default()
}
