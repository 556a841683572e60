//! Lists a folder on disk in the order in which S3 lists keys.

use std::fs;
use std::io;
use std::path::Path;
use std::time::UNIX_EPOCH;

use super::Listed;

const PAGE_FILES: usize = 1000;

/// A listing that is under way.
pub(super) struct Walk {
    /// Only the names that follow this one are listed.
    after: Option<String>,
    /// The names that are still to be visited, the next one last. A folder's name ends with a
    /// slash, and the root's is empty.
    pending: Vec<String>,
}

impl Walk {
    pub(super) fn new(after: Option<&str>) -> Self {
        Self {
            after: after.map(str::to_owned),
            pending: vec![String::new()],
        }
    }

    /// The next files under `root`, unless all have been listed.
    pub(super) fn next_page(&mut self, root: &Path) -> io::Result<Option<Vec<Listed>>> {
        let mut page = Vec::new();
        while page.len() < PAGE_FILES
            && let Some(name) = self.pending.pop()
        {
            let is_folder = name.is_empty() || name.ends_with('/');
            let outcome = if is_folder {
                self.enter(root, &name)
            } else {
                describe(root, name).map(|file| page.push(file))
            };
            if let Err(error) = outcome
                && !means_nothing_is_there(&error)
            {
                return Err(error);
            }
        }
        if page.is_empty() {
            Ok(None)
        } else {
            Ok(Some(page))
        }
    }

    /// Adds what a folder holds to the names that are to be visited.
    ///
    /// Links are neither listed nor followed: what they lead to is not the table's. Nor are names
    /// that are not Unicode, which no table can spell.
    fn enter(&mut self, root: &Path, folder: &str) -> io::Result<()> {
        let start = self.pending.len();
        for entry in fs::read_dir(root.join(folder))? {
            let entry = entry?;
            let file_type = entry.file_type()?;
            let Ok(own_name) = entry.file_name().into_string() else {
                continue;
            };

            let name = if file_type.is_dir() {
                format!("{folder}{own_name}/")
            } else if file_type.is_file() {
                format!("{folder}{own_name}")
            } else {
                continue;
            };
            if self.is_wanted(&name) {
                self.pending.push(name);
            }
        }
        self.pending[start..].sort_unstable_by(|a, b| b.cmp(a));
        Ok(())
    }

    /// Whether a name follows `after`, or is that of a folder which may hold names that do.
    fn is_wanted(&self, name: &str) -> bool {
        let Some(after) = self.after.as_deref() else {
            return true;
        };
        let holds_after = name.ends_with('/') && after.starts_with(name);
        name > after || holds_after
    }
}

fn describe(root: &Path, name: String) -> io::Result<Listed> {
    let metadata = fs::symlink_metadata(root.join(&name))?;
    Ok(Listed::new(name, metadata.len(), modified_ms(&metadata)))
}

fn modified_ms(metadata: &fs::Metadata) -> Option<i64> {
    let since_epoch = metadata.modified().ok()?.duration_since(UNIX_EPOCH).ok()?;
    Some(since_epoch.as_millis() as i64)
}

/// Something else may delete a file between the two looks at it. And as on S3, listing a file as if
/// it were a folder finds nothing.
fn means_nothing_is_there(error: &io::Error) -> bool {
    matches!(
        error.kind(),
        io::ErrorKind::NotFound | io::ErrorKind::NotADirectory
    )
}
