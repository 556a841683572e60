//! What a front end needs to know of an option.

/// An option's name and description, for building a front end.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct OptionInfo {
    /// The name, with hyphens.
    pub name: &'static str,
    /// A word for its value, or none if it is a switch.
    pub value_name: Option<&'static str>,
    /// What it does.
    pub help: &'static str,
    pub(super) scope: Scope,
}

/// The operations that an option matters to.
#[derive(Clone, Copy, Debug)]
pub(super) enum Scope {
    Compact,
    Manifests,
    Expire,
    Orphans,
    Maintain,
    /// Those that can hand a compaction to another engine.
    Engine,
    Policy,
    /// Those that add a snapshot.
    Snapshots,
    /// Those that delete files.
    Deletion,
}

impl OptionInfo {
    /// Whether it matters to `compact`, `plan`, `manifests`, `expire`, `orphans` or `maintain`.
    pub fn is_for(&self, operation: &str) -> bool {
        !matches!(self.scope, Scope::Policy)
            && matches!(
                (self.scope, operation),
                (_, "maintain")
                    | (Scope::Engine, "compact")
                    | (Scope::Compact | Scope::Snapshots, "compact" | "plan")
                    | (Scope::Manifests | Scope::Snapshots, "manifests")
                    | (Scope::Expire | Scope::Deletion, "expire")
                    | (Scope::Orphans | Scope::Deletion, "orphans")
            )
    }
}
