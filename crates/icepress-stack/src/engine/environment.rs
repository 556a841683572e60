//! The clients and settings with which jobs reach Athena and EMR.

use icepress_aws::{Aws, S3Store};

/// What jobs need from their surroundings.
#[derive(Clone)]
pub struct Engines {
    /// The configuration from which each engine's client is made.
    pub aws: Aws,
    /// The store to which scripts for EMR on EKS are written.
    pub store: S3Store,
    /// The id of the Glue catalog, if it is another account's.
    pub catalog_id: Option<String>,
    /// Athena's workgroup, for when the option `athena-workgroup` is not set.
    pub athena_workgroup: Option<String>,
    /// The location of Athena's results, for when the option `athena-output` is not set.
    pub athena_output: Option<String>,
    /// The folder for scripts, for when the option `emr-script-folder` is not set.
    pub script_folder: Option<String>,
}
