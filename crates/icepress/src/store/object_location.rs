//! The parts of a location in a cloud's object store, for the stores that reach it, the catalogs
//! that vend its credentials, and the guards that compare it with others.

/// A cloud whose object store icepress knows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cloud {
    /// S3, or a store that is compatible with it.
    Aws,
    /// Google Cloud Storage.
    Google,
    /// Azure Storage, with or without a hierarchical namespace.
    Azure,
}

/// A location in a cloud. The key is taken literally, with any `//`, `%2F`, `+`, `?` or `#`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ObjectLocation<'a> {
    /// The cloud that has the scheme.
    pub cloud: Cloud,
    /// The name of the bucket or the container, which may be empty.
    pub bucket: &'a str,
    /// On Azure, the host of the storage account, unless that is left to the settings.
    pub host: Option<&'a str>,
    /// All that follows the first slash after the bucket and the host.
    pub key: &'a str,
}

impl Cloud {
    /// Every cloud.
    pub const ALL: [Self; 3] = [Self::Aws, Self::Google, Self::Azure];

    /// The schemes under which engines write the cloud's locations. All name the same objects.
    pub const fn schemes(self) -> &'static [&'static str] {
        match self {
            Self::Aws => &["s3", "s3a", "s3n"],
            Self::Google => &["gs", "gcs"],
            Self::Azure => &["abfs", "abfss", "wasb", "wasbs"],
        }
    }

    /// The cloud that has a scheme, whatever the case of its letters.
    pub fn of_scheme(scheme: &str) -> Option<Self> {
        let has_it = |cloud: &Self| {
            let mut schemes = cloud.schemes().iter();
            schemes.any(|known| scheme.eq_ignore_ascii_case(known))
        };
        Self::ALL.into_iter().find(has_it)
    }

    /// The cloud that a location is in, if it is in one.
    pub fn of(location: &str) -> Option<Self> {
        Self::of_scheme(location.split_once("://")?.0)
    }
}

impl<'a> ObjectLocation<'a> {
    /// Splits a location, unless it is in no known cloud.
    pub fn parse(location: &'a str) -> Option<Self> {
        let (scheme, rest) = location.split_once("://")?;
        let cloud = Cloud::of_scheme(scheme)?;
        let (authority, key) = rest.split_once('/').unwrap_or((rest, ""));
        let (bucket, host) = match authority.split_once('@') {
            Some((container, host)) if cloud == Cloud::Azure => (container, Some(host)),
            _ => (authority, None),
        };
        Some(Self {
            cloud,
            bucket,
            host,
            key,
        })
    }

    /// The name of the Azure storage account, if the location has it.
    pub fn account(&self) -> Option<&'a str> {
        self.host?.split('.').next()
    }

    /// The scheme and the bucket, in one spelling for all that are certainly the same.
    pub(crate) fn origin(&self) -> String {
        let scheme = self.cloud.schemes()[0];
        match self.host {
            // An account has one host for the Data Lake API, and one for the Blob API.
            Some(host) => {
                let host = host.to_ascii_lowercase().replacen(".blob.", ".dfs.", 1);
                format!("{scheme}://{}@{host}", self.bucket)
            }
            None => format!("{scheme}://{}", self.bucket),
        }
    }

    /// Whether two locations are in one bucket, or could be since one names no account.
    pub fn may_share_bucket_with(&self, other: &ObjectLocation<'_>) -> bool {
        let may_share_account = match (self.account(), other.account()) {
            (Some(ours), Some(theirs)) => ours.eq_ignore_ascii_case(theirs),
            _ => true,
        };
        self.cloud == other.cloud && self.bucket == other.bucket && may_share_account
    }

    /// The length of the key of the longest of these folders that holds this location.
    pub fn longest_prefix_len(&self, folders: &[String]) -> Option<usize> {
        folders
            .iter()
            .filter_map(|folder| ObjectLocation::parse(folder.trim_end_matches('/')))
            .filter(|folder| self.is_in(folder))
            .map(|folder| folder.key.len())
            .max()
    }

    fn is_in(&self, folder: &ObjectLocation<'_>) -> bool {
        if !self.may_share_bucket_with(folder) {
            return false;
        }
        if folder.key.is_empty() {
            return true;
        }
        let rest = self.key.strip_prefix(folder.key);
        rest.is_some_and(|rest| rest.starts_with('/'))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn longest(location: &str, folders: &[&str]) -> Option<usize> {
        let folders = Vec::from_iter(folders.iter().map(|folder| folder.to_string()));
        let location = ObjectLocation::parse(location).unwrap();
        location.longest_prefix_len(&folders)
    }

    #[test]
    fn a_folder_holds_only_what_lies_below_it_in_its_own_bucket() {
        let folders = ["s3://lake", "s3a://lake/db/t/"];

        assert_eq!(longest("s3://lake/db/t/data/f", &folders), Some(4));
        assert_eq!(longest("s3://lake/db/t/", &folders), Some(4));
        assert_eq!(longest("s3://lake/db/t2/f", &folders), Some(0));
        assert_eq!(longest("s3://pond/db/t/f", &folders), None);
        assert_eq!(longest("gs://lake/db/t/f", &folders), None);
    }

    #[test]
    fn an_azure_folder_holds_the_other_spellings_of_its_own_account() {
        let folders = ["abfss://c@lake.dfs.core.windows.net/t"];

        for location in ["wasbs://c@LAKE.blob.core.windows.net/t/f", "abfs://c/t/f"] {
            assert_eq!(longest(location, &folders), Some(1), "{location}");
        }
        let elsewhere = "abfss://c@pond.dfs.core.windows.net/t/f";
        assert_eq!(longest(elsewhere, &folders), None);
    }
}
