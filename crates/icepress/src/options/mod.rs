//! The options that flags, execution input, table properties and the policy share.

mod blackout;
mod checks;
mod info;
mod layers;
mod syntax;
mod table;
mod values;

pub use info::OptionInfo;
pub(crate) use layers::FOR_ONE_RUN;
pub use table::Options;
pub use values::{Engine, JobOrder, Method, OutputSpec, Strategy};
