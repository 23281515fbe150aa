//! Turns CEL text into a tree whose attributes, functions and regexes are all resolved.

use cel::IdedExpr;
use cel::common::ast::{CallExpr, ComprehensionExpr, EntryExpr, Expr, LiteralValue, operators};
use cel::parser::pratt_parser::{Lexer, PrattParser, TokenKind};

use super::attribute::{Context, Root};
use super::eval::{Access, Fold, Node};
use super::pattern::Pattern;
use super::{BODY_FUNCTION, ParseError, Read, Value, body, check_length, functions, host};

/// Bounds the recursion of lowering and evaluation, which run on the module's small stack.
const MAX_DEPTH: usize = 100;
/// Bounds the depth of what the parser builds from a chain such as `1 + 1 + …`, which its own limits do not.
const MAX_TOKENS: usize = 1_000;

const TYPES: &[&str] = &[
    "bool",
    "bytes",
    "double",
    "int",
    "list",
    "map",
    "null_type",
    "optional_type",
    "string",
    "type",
    "uint",
    "google.protobuf.Duration",
    "google.protobuf.Timestamp",
];

pub(super) fn parse(text: &str, context: Context, reads: &mut Vec<Read>) -> Result<Node, ParseError> {
    Lowering { context, reads, locals: Vec::new(), depth: 0 }.node(&syntax_tree(text)?)
}

pub(super) fn syntax_tree(text: &str) -> Result<IdedExpr, ParseError> {
    check_length(text)?;
    check_tokens(text)?;
    let parser = PrattParser::new()
        .enable_optional_syntax(true)
        .enable_ident_escape_syntax(true)
        .max_recursion_depth(MAX_DEPTH as u16);
    parser.parse(text).map_err(|errors| {
        let detail = errors.errors.first().map(|error| format!(" at column {}: {}", error.pos.1, error.msg));
        ParseError::new(format!("invalid CEL{}", detail.unwrap_or_default()))
            .with_hint("a comparison looks like request.headers['x-tier'] == 'gold'")
    })
}

/// The items of a list of strings do not count.
fn check_tokens(text: &str) -> Result<(), ParseError> {
    let mut lexer = Lexer::new(text);
    let kinds = std::iter::repeat_with(|| lexer.lex().kind)
        .take(text.len())
        .take_while(|kind| *kind != TokenKind::TokEnd);
    let counts = |kind: &TokenKind| {
        !matches!(kind, TokenKind::TokComma | TokenKind::TokString | TokenKind::TokWhitespace)
    };
    if kinds.filter(counts).count() > MAX_TOKENS {
        return Err(ParseError::new(format!(
            "the expression has more than {MAX_TOKENS} names, numbers and operators"
        )));
    }
    Ok(())
}

struct Lowering<'a> {
    context: Context,
    reads: &'a mut Vec<Read>,
    /// The variables of the enclosing macros, outermost first.
    locals: Vec<String>,
    depth: usize,
}

impl Lowering<'_> {
    fn node(&mut self, tree: &IdedExpr) -> Result<Node, ParseError> {
        let mut steps = Vec::new();
        let mut base = tree;
        while let Some((operand, name, access)) = field_step(base) {
            steps.push((name, access));
            base = operand;
        }
        steps.reverse();

        let outer_depth = self.depth;
        self.depth += 1 + steps.len();
        if self.depth > MAX_DEPTH {
            return Err(ParseError::new(format!("the expression is nested more than {MAX_DEPTH} deep")));
        }
        let (node, taken) = match &base.expr {
            Expr::Ident(name) => self.name(name, &steps)?,
            other => (self.operand(other)?, 0),
        };
        self.depth = outer_depth;
        let fields = steps.into_iter().skip(taken);
        Ok(fields.fold(node, |of, (name, access)| Node::Field(Box::new(of), name.into(), access)))
    }

    /// Resolves a variable or an attribute, and says how many of `steps` belong to its name.
    fn name(&mut self, root: &str, steps: &[(&str, Access)]) -> Result<(Node, usize), ParseError> {
        if let Some(slot) = self.locals.iter().rposition(|local| local == root) {
            return Ok((Node::Local(slot), 0));
        }
        let path: Vec<&str> = [root].into_iter().chain(steps.iter().map(|(name, _)| *name)).collect();
        if let Some(name) = TYPES.iter().find(|name| name.split('.').eq(path.iter().copied())) {
            return Ok((Node::Literal(Value::Type(name)), steps.len()));
        }
        let (attribute, length) = match Root::resolve(&path, self.context, self.reads)? {
            (Root::One(attribute), length) => (attribute, length),
            (Root::Group(group), _) => return Ok((Node::Group(group), 0)),
        };
        let mut accesses = steps.iter().take(length - 1).map(|(_, access)| *access);
        let plain = if attribute.is_of_body() { Access::OrNull } else { Access::Required };
        let access = accesses.rfind(|access| *access != Access::Required).unwrap_or(plain);
        let name = path.get(..length).unwrap_or_default().join(".");
        Ok((Node::Attribute(attribute, name.into(), access), length - 1))
    }

    fn operand(&mut self, expr: &Expr) -> Result<Node, ParseError> {
        match expr {
            Expr::Literal(literal) => Ok(Node::Literal(literal_value(literal))),
            Expr::Call(call) => self.call(call),
            Expr::Comprehension(comprehension) => self.fold(comprehension),
            Expr::List(list) if list.optional_indices.is_empty() => {
                let items = self.nodes(&list.elements)?;
                let constants: Option<Vec<_>> = items.iter().map(|item| item.literal().cloned()).collect();
                Ok(constants.map_or(Node::List(items), |values| Node::Literal(Value::List(values.into()))))
            }
            Expr::Map(map) => {
                let entries = map.entries.iter().map(|entry| match &entry.expr {
                    EntryExpr::MapEntry(entry) if !entry.optional => {
                        Ok((self.node(&entry.key)?, self.node(&entry.value)?))
                    }
                    _ => Err(ParseError::new("optional map entries are not supported")),
                });
                entries.collect::<Result<_, _>>().map(Node::Map)
            }
            Expr::List(_) => Err(ParseError::new("optional list items are not supported")),
            _ => Err(ParseError::new("message literals are not supported")),
        }
    }

    fn nodes<'t>(&mut self, trees: impl IntoIterator<Item = &'t IdedExpr>) -> Result<Vec<Node>, ParseError> {
        trees.into_iter().map(|tree| self.node(tree)).collect()
    }

    fn boxed(&mut self, tree: &IdedExpr) -> Result<Box<Node>, ParseError> {
        self.node(tree).map(Box::new)
    }

    fn call(&mut self, call: &CallExpr) -> Result<Node, ParseError> {
        let (name, target) = match call.target.as_deref() {
            Some(IdedExpr { expr: Expr::Ident(prefix), .. })
                if functions::is_namespace(prefix, &call.func_name) =>
            {
                (format!("{prefix}.{}", call.func_name), None)
            }
            target => (call.func_name.clone(), target),
        };
        let arguments: Vec<&IdedExpr> = target.into_iter().chain(&call.args).collect();
        Ok(match (name.as_str(), arguments.as_slice()) {
            (operators::LOGICAL_AND, [a, b]) => Node::Junction(false, self.boxed(a)?, self.boxed(b)?),
            (operators::LOGICAL_OR, [a, b]) => Node::Junction(true, self.boxed(a)?, self.boxed(b)?),
            (operators::CONDITIONAL, [test, yes, no]) => {
                Node::Conditional(self.boxed(test)?, self.boxed(yes)?, self.boxed(no)?)
            }
            (operators::NOT_STRICTLY_FALSE, [operand]) => Node::NotFalse(self.boxed(operand)?),
            (operators::INDEX, [of, key]) => Node::Index(self.boxed(of)?, self.boxed(key)?, Access::Required),
            (operators::OPT_INDEX, [of, key]) => {
                Node::Index(self.boxed(of)?, self.boxed(key)?, Access::Optional)
            }
            (BODY_FUNCTION, _) => body::lower(&self.nodes(arguments)?, self.reads)?,
            ("matches", [subject, pattern]) => {
                let pattern = string_literal(pattern).ok_or_else(|| {
                    ParseError::new("the pattern of `matches` must be a string literal")
                        .with_hint("patterns are compiled once, before any request")
                })?;
                let mut subject = self.boxed(subject)?;
                host::align_search(&mut subject, pattern);
                Node::Matches(subject, Pattern::new(pattern)?)
            }
            _ => {
                let function = functions::find(&name, arguments.len())?;
                let mut arguments = self.nodes(arguments)?;
                match (name.as_str(), arguments.as_mut_slice()) {
                    (operators::EQUALS | operators::NOT_EQUALS | operators::IN, operands) => {
                        host::align_equality(operands);
                    }
                    ("startsWith" | "endsWith" | "contains", operands) => host::align_part(operands),
                    _ => {}
                }
                functions::check_literals(&name, &arguments)?;
                Node::Call(function, arguments)
            }
        })
    }

    fn fold(&mut self, comprehension: &ComprehensionExpr) -> Result<Node, ParseError> {
        let over = self.node(&comprehension.iter_range)?;
        let start = self.node(&comprehension.accu_init)?;
        self.locals.extend([comprehension.accu_var.clone(), comprehension.iter_var.clone()]);
        let proceed = self.node(&comprehension.loop_cond)?;
        let step = self.node(&comprehension.loop_step)?;
        self.locals.pop();
        let result = self.node(&comprehension.result)?;
        self.locals.pop();
        Ok(Node::Fold(Box::new(Fold { over, start, proceed, step, result })))
    }
}

/// The operand, name and manner of an access to a field that the expression spells out.
pub(super) fn field_step(tree: &IdedExpr) -> Option<(&IdedExpr, &str, Access)> {
    match &tree.expr {
        Expr::Select(select) => {
            Some((&select.operand, &select.field, if select.test { Access::Test } else { Access::Required }))
        }
        Expr::Call(call) => match (call.func_name.as_str(), call.args.as_slice()) {
            (operators::INDEX, [of, key]) => Some((of, string_literal(key)?, Access::Required)),
            (operators::OPT_INDEX | operators::OPT_SELECT, [of, key]) => {
                Some((of, string_literal(key)?, Access::Optional))
            }
            (operators::IN, [key, of]) if is_headers(of) => Some((of, string_literal(key)?, Access::Test)),
            _ => None,
        },
        _ => None,
    }
}

fn is_headers(tree: &IdedExpr) -> bool {
    matches!(&tree.expr, Expr::Select(select)
        if select.field == "headers" && matches!(&select.operand.expr, Expr::Ident(root) if root == "request"))
}

pub(super) fn string_literal(tree: &IdedExpr) -> Option<&str> {
    match &tree.expr {
        Expr::Literal(LiteralValue::String(text)) => Some(text.inner()),
        _ => None,
    }
}

fn literal_value(literal: &LiteralValue) -> Value {
    match literal {
        LiteralValue::Null => Value::Null,
        LiteralValue::Boolean(value) => Value::Bool(*value.inner()),
        LiteralValue::Int(number) => Value::Int(*number.inner()),
        LiteralValue::UInt(number) => Value::Uint(*number.inner()),
        LiteralValue::Double(number) => Value::Double(*number.inner()),
        LiteralValue::String(text) => text.inner().into(),
        LiteralValue::Bytes(bytes) => Value::Bytes(bytes.inner().into()),
    }
}
