//! The target for policy files.

use super::fixtures::{NOW_MS, TABLE};
use crate::cleanup::expirable_snapshots;
use crate::compaction::model::Settings;
use crate::maintenance::Policy;
use crate::options::Options;

/// Reads the input as a policy, and uses the options that it gives a table. If the policy is
/// refused, the error must name a line.
pub fn policy(data: &[u8]) {
    match Policy::parse(data) {
        Ok(policy) => use_options(&policy),
        Err(error) => assert!(error.to_string().contains("line "), "{error}"),
    }
}

fn use_options(policy: &Policy) {
    let options = policy.apply_under(&Options::default(), &"db.t".parse().unwrap());
    if let Ok(resolved) = options.resolve(&TABLE.config) {
        let _ = resolved.blackout_end_ms(NOW_MS);
    }
    let _ = Settings::new(&options, &TABLE.config);
    let _ = expirable_snapshots(&TABLE, &options, NOW_MS);
}
