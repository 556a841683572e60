//! Why files are rewritten, if not to compact them. This is a stored format.

use serde::{Deserialize, Serialize};

use crate::data::deletes::RowCutoff;
use crate::spec::config::TableConfig;

/// What a rewrite is for. Its caller chooses the files, and it never sorts them.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Purpose {
    /// Leaves out the rows that are before the cutoff. This is the one rewrite that changes rows.
    ExpireRows(RowCutoff),
    /// Retires all equality deletes, as the first half of an erasure.
    RetireEqualityDeletes,
    /// Leaves no trace of the rows that are deleted.
    Erase,
    /// Compresses with this codec and level, whatever the table's are.
    Recompress { codec: String, level: u64 },
}

impl Purpose {
    pub(crate) fn is_erasure(&self) -> bool {
        matches!(self, Self::RetireEqualityDeletes | Self::Erase)
    }

    /// Changes a plan's copy of the table's config, so that new files suit the purpose.
    pub(crate) fn adjust(&self, config: &mut TableConfig) {
        let Self::Recompress { codec, level } = self else {
            return;
        };
        for (name, value) in [("codec", codec.clone()), ("level", level.to_string())] {
            let key = format!("write.parquet.compression-{name}");
            config.properties.insert(key, value);
        }
    }
}
