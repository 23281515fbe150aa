//! Evaluates a lowered CEL tree within a budget of steps.

use std::collections::BTreeMap;
use std::rc::Rc;

use super::attribute::Group;
use super::budget::{BYTES_PER_STEP, Budget};
use super::functions::Function;
use super::pattern::Pattern;
use super::{Attribute, Environment, EvalError, Value, time};

#[derive(Debug)]
pub(super) enum Node {
    Literal(Value),
    /// With its name, for the error when it is absent.
    Attribute(Attribute, Rc<str>, Access),
    Group(Group),
    Local(usize),
    Field(Box<Node>, Rc<str>, Access),
    Index(Box<Node>, Box<Node>, Access),
    List(Vec<Node>),
    Map(Vec<(Node, Node)>),
    /// `||` or `&&`, by the value of an operand that decides it.
    Junction(bool, Box<Node>, Box<Node>),
    Conditional(Box<Node>, Box<Node>, Box<Node>),
    NotFalse(Box<Node>),
    Matches(Box<Node>, Pattern),
    Call(Function, Vec<Node>),
    Fold(Box<Fold>),
}

impl Node {
    pub(super) fn literal(&self) -> Option<&Value> {
        match self {
            Self::Literal(value) => Some(value),
            _ => None,
        }
    }

    pub(super) fn regex_bytes(&self) -> usize {
        let sum = |nodes: &[&Self]| nodes.iter().map(|node| node.regex_bytes()).sum();
        match self {
            Self::Literal(_) | Self::Attribute(..) | Self::Group(_) | Self::Local(_) => 0,
            Self::Matches(subject, pattern) => subject.regex_bytes() + pattern.bytes(),
            Self::Field(of, ..) | Self::NotFalse(of) => of.regex_bytes(),
            Self::Index(left, right, _) | Self::Junction(_, left, right) => sum(&[left, right]),
            Self::Conditional(test, yes, no) => sum(&[test, yes, no]),
            Self::List(nodes) | Self::Call(_, nodes) => nodes.iter().map(Self::regex_bytes).sum(),
            Self::Map(entries) => entries.iter().map(|(key, value)| sum(&[key, value])).sum(),
            Self::Fold(fold) => sum(&[&fold.over, &fold.start, &fold.proceed, &fold.step, &fold.result]),
        }
    }
}

/// What a field access gives when the field is absent.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Access {
    /// `a.b`: an error.
    Required,
    /// `a.?b`: an empty optional.
    Optional,
    /// `has(a.b)`: false.
    Test,
    /// `mcp.tool` and its like, which many requests lack: null.
    OrNull,
}

impl Access {
    fn apply(self, found: Option<Value>, absent: impl FnOnce() -> EvalError) -> Result<Value, EvalError> {
        match self {
            Self::Required => found.ok_or_else(absent),
            Self::Optional => Ok(Value::optional(found)),
            Self::Test => Ok(Value::Bool(found.is_some())),
            Self::OrNull => Ok(found.unwrap_or_default()),
        }
    }
}

/// The loop that `all`, `exists`, `map` and their kin expand to.
#[derive(Debug)]
pub(super) struct Fold {
    pub(super) over: Node,
    pub(super) start: Node,
    pub(super) proceed: Node,
    pub(super) step: Node,
    pub(super) result: Node,
}

pub(super) fn evaluate(node: &Node, environment: &dyn Environment) -> Outcome {
    Budget::run(environment, |budget| {
        let value = Evaluation { environment, locals: Vec::new(), budget }.value(node)?;
        budget.weigh(&value).map(|()| value)
    })
}

pub(super) type Outcome = Result<Value, EvalError>;

struct Evaluation<'a> {
    environment: &'a dyn Environment,
    /// A loop's accumulator may hold an error, which a later item can still outweigh.
    locals: Vec<Outcome>,
    budget: &'a mut Budget,
}

impl Evaluation<'_> {
    fn value(&mut self, node: &Node) -> Outcome {
        self.budget.spend(1)?;
        match node {
            Node::Literal(value) => Ok(value.clone()),
            Node::Attribute(attribute, name, access) => {
                access.apply(self.environment.attribute(attribute)?, || EvalError::Absent(name.clone()))
            }
            Node::Group(group) => group.value(self.environment),
            Node::Local(slot) => self.locals.get(*slot).cloned().unwrap_or(Err(EvalError::NoSuchKey)),
            Node::Field(of, name, access) => {
                self.budget.spend(name.len() / BYTES_PER_STEP)?;
                member(&self.value(of)?, &Value::String(name.clone()), *access, || {
                    EvalError::Absent(name.clone())
                })
            }
            Node::Index(of, key, access) => {
                let (of, key) = (self.value(of)?, self.value(key)?);
                self.budget.weigh(&key)?;
                member(&of, &key, *access, || EvalError::NoSuchKey)
            }
            Node::List(items) => {
                items.iter().map(|item| self.value(item)).collect::<Result<_, _>>().map(Value::List)
            }
            Node::Map(entries) => self.map(entries),
            Node::Junction(decisive, left, right) => self.junction(*decisive, left, right),
            Node::Conditional(test, yes, no) => {
                let branch = if self.truth(test)? { yes } else { no };
                self.value(branch)
            }
            Node::NotFalse(operand) => Ok(Value::Bool(self.truth(operand) != Ok(false))),
            Node::Matches(subject, pattern) => {
                let subject = self.value(subject)?;
                pattern
                    .is_match(subject.as_str().ok_or(EvalError::WrongType)?, self.environment)
                    .map(Value::Bool)
            }
            // Nearly every call has two arguments, and then needs no allocation.
            Node::Call(function, arguments) => match arguments.as_slice() {
                [first, second] => {
                    let values = [self.value(first)?, self.value(second)?];
                    self.call(*function, &values)
                }
                _ => {
                    let values: Result<Vec<_>, _> =
                        arguments.iter().map(|argument| self.value(argument)).collect();
                    self.call(*function, &values?)
                }
            },
            Node::Fold(fold) => {
                let outer_locals = self.locals.len();
                let result = self.fold(fold);
                self.locals.truncate(outer_locals);
                result
            }
        }
    }

    fn truth(&mut self, node: &Node) -> Result<bool, EvalError> {
        match self.value(node)? {
            Value::Bool(value) => Ok(value),
            _ => Err(EvalError::WrongType),
        }
    }

    /// Either operand can decide, even if the other is an error.
    fn junction(&mut self, decisive: bool, left: &Node, right: &Node) -> Outcome {
        let left = self.truth(left);
        if left == Ok(decisive) {
            return Ok(Value::Bool(decisive));
        }
        match self.truth(right) {
            Ok(right) if right == decisive => Ok(Value::Bool(decisive)),
            // With the body the left operand may yet decide, so that error is not hidden.
            Err(error) if left != Err(EvalError::NoBodyYet) => Err(error),
            _ => left.map(Value::Bool),
        }
    }

    fn call(&mut self, function: Function, arguments: &[Value]) -> Outcome {
        arguments.iter().try_for_each(|argument| self.budget.weigh(argument))?;
        let result = function(arguments)?;
        self.budget.weigh(&result)?;
        Ok(result)
    }

    fn map(&mut self, entries: &[(Node, Node)]) -> Outcome {
        let mut map = BTreeMap::new();
        for (key, value) in entries {
            let Value::String(key) = self.value(key)? else { return Err(EvalError::WrongType) };
            self.budget.spend(key.len() / BYTES_PER_STEP)?;
            map.insert(key, self.value(value)?);
        }
        Ok(Value::Map(Rc::new(map)))
    }

    fn fold(&mut self, fold: &Fold) -> Outcome {
        let items = match self.value(&fold.over)? {
            Value::List(items) => items,
            Value::Map(map) => {
                self.budget.spend(map.len())?;
                map.keys().cloned().map(Value::String).collect()
            }
            _ => return Err(EvalError::WrongType),
        };
        let slot = self.locals.len();
        let start = self.value(&fold.start);
        self.locals.push(start);
        for item in items.iter() {
            self.locals.push(Ok(item.clone()));
            if !self.truth(&fold.proceed)? {
                break;
            }
            let next = self.value(&fold.step);
            self.locals.truncate(slot);
            self.locals.push(next);
        }
        self.locals.truncate(slot + 1);
        self.value(&fold.result)
    }
}

fn member(of: &Value, key: &Value, access: Access, absent: impl FnOnce() -> EvalError) -> Outcome {
    let found = match (of, key) {
        // Once a chain is optional, the rest of it is too.
        (Value::Optional(inner), _) => {
            let access = if access == Access::Test { Access::Test } else { Access::Optional };
            return match inner {
                Some(inner) => member(inner, key, access, absent),
                None => access.apply(None, absent),
            };
        }
        (Value::Map(map), Value::String(name)) => map.get(name).cloned(),
        (Value::Timestamp(nanos), Value::String(name)) => time::field(*nanos, name),
        (Value::List(items), _) => {
            let index = key.as_integer().ok_or(EvalError::WrongType)?;
            usize::try_from(index).ok().and_then(|index| items.get(index)).cloned()
        }
        _ => return Err(EvalError::WrongType),
    };
    access.apply(found, absent)
}
