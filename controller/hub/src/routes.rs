//! The hub's services, one in each file.

pub(crate) mod api_keys;
pub(crate) mod checks;
pub(crate) mod counters;
pub(crate) mod health;
pub(crate) mod keys;
pub(crate) mod logins;
pub(crate) mod pods;
pub(crate) mod quota;
pub(crate) mod secrets;
pub(crate) mod usage;
pub(crate) mod wristbands;
