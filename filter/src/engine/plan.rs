//! A plan of the config, in a form that is cheap to copy and that seldom points to other memory.

use std::ops::Deref;
use std::rc::Rc;

use postern_shared::config::{self, Index, PolicyRef};

#[derive(Clone, Default)]
pub(super) struct Plan {
    pub(super) enforce: Checks,
    pub(super) dry_run: Checks,
}

/// Its fields are those of [`config::Checks`].
#[derive(Clone, Default)]
pub(super) struct Checks {
    pub(super) closed_by: Option<Index>,
    pub(super) auth: PolicyList,
    pub(super) isolation: PolicyList,
    pub(super) limits: PolicyList,
}

#[derive(Clone, Default)]
pub(super) enum PolicyList {
    #[default]
    Empty,
    One(PolicyRef),
    Several(Rc<[PolicyRef]>),
}

impl Plan {
    pub(super) fn load(config::Plan { enforce, dry_run }: &config::Plan) -> Self {
        Self { enforce: Checks::load(enforce), dry_run: Checks::load(dry_run) }
    }
}

impl Checks {
    fn load(config::Checks { closed_by, auth, isolation, limits }: &config::Checks) -> Self {
        Self {
            closed_by: *closed_by,
            auth: PolicyList::load(auth),
            isolation: PolicyList::load(isolation),
            limits: PolicyList::load(limits),
        }
    }

    pub(super) fn is_empty(&self) -> bool {
        use PolicyList::Empty;
        matches!(self, Self { closed_by: None, auth: Empty, isolation: Empty, limits: Empty })
    }
}

impl PolicyList {
    fn load(policies: &[PolicyRef]) -> Self {
        match policies {
            [] => Self::Empty,
            [only] => Self::One(*only),
            several => Self::Several(several.into()),
        }
    }
}

impl Deref for PolicyList {
    type Target = [PolicyRef];

    fn deref(&self) -> &[PolicyRef] {
        match self {
            Self::Empty => &[],
            Self::One(only) => std::slice::from_ref(only),
            Self::Several(several) => several,
        }
    }
}
