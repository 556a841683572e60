//! Lists a folder on disk in the order in which S3 lists keys.

use std::fs;
use std::io;
use std::path::Path;
use std::time::UNIX_EPOCH;

use super::Listed;

const PAGE_FILES: usize = 1000;

pub(super) struct Walk {
    after: Option<String>,
    /// Names still to be visited, the next one last. A folder's ends with a slash, or is empty.
    pending: Vec<String>,
}

impl Walk {
    pub(super) fn new(after: Option<&str>) -> Self {
        Self {
            after: after.map(str::to_owned),
            pending: vec![String::new()],
        }
    }

    pub(super) fn next_page(&mut self, root: &Path) -> io::Result<Option<Vec<Listed>>> {
        let mut page = Vec::new();
        while page.len() < PAGE_FILES
            && let Some(name) = self.pending.pop()
        {
            let visit = match name.is_empty() || name.ends_with('/') {
                true => self.enter(root, &name),
                false => fs::symlink_metadata(root.join(&name)).map(|file| {
                    let modified = file
                        .modified()
                        .ok()
                        .and_then(|time| time.duration_since(UNIX_EPOCH).ok());
                    page.push(Listed::new(
                        name,
                        file.len(),
                        modified.map(|since| since.as_millis() as i64),
                    ));
                }),
            };
            match visit {
                // Something else may delete a file between the two looks at it. And as on S3, a file has none under it.
                Err(error)
                    if matches!(
                        error.kind(),
                        io::ErrorKind::NotFound | io::ErrorKind::NotADirectory
                    ) => {}
                outcome => outcome?,
            }
        }
        Ok(Some(page).filter(|page| !page.is_empty()))
    }

    /// Links are neither listed nor followed: what they lead to is not the table's. Nor are names
    /// that are not Unicode, which no table can spell.
    fn enter(&mut self, root: &Path, folder: &str) -> io::Result<()> {
        let start = self.pending.len();
        for entry in fs::read_dir(root.join(folder))? {
            let entry = entry?;
            let (kind, Ok(own_name)) = (entry.file_type()?, entry.file_name().into_string()) else {
                continue;
            };
            let name = format!("{folder}{own_name}{}", if kind.is_dir() { "/" } else { "" });
            let is_wanted = self
                .after
                .as_ref()
                .is_none_or(|after| name > *after || kind.is_dir() && after.starts_with(&name));
            self.pending
                .extend((is_wanted && (kind.is_dir() || kind.is_file())).then_some(name));
        }
        self.pending[start..].sort_unstable_by(|a, b| b.cmp(a));
        Ok(())
    }
}
