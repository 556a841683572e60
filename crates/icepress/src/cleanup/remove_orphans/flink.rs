//! Recognises the manifests that Flink stages.
//!
//! At each of its checkpoints, Flink writes manifests that only its saved state refers to. They and
//! the files that they name look like orphans, but a job that restarts will commit them.

/// The table properties that name a folder in which Flink may stage manifests.
pub(super) const MANIFEST_FOLDER_KEYS: [&str; 2] =
    ["flink.manifests.location", "write.metadata.path"];

const JOB_ID_DIGITS: usize = 32;
/// A name has the subtask, the attempt, the checkpoint and a count, in a row.
const COUNTERS: usize = 4;

/// Whether a file is named `<job id>-<operator id>-<subtask>-<attempt>-<checkpoint>-<count>.avro`.
/// Old versions of Flink's writer have no operator id, and some add a suffix.
pub(super) fn is_staged_manifest(file_name: &str) -> bool {
    let Some(stem) = file_name.strip_suffix(".avro") else {
        return false;
    };
    let Some((job_id, rest)) = stem.split_once('-') else {
        return false;
    };

    let parts: Vec<&str> = rest.split('-').collect();
    let has_counters = parts
        .windows(COUNTERS)
        .any(|window| window.iter().all(|part| is_number(part)));
    is_job_id(job_id) && has_counters
}

fn is_job_id(text: &str) -> bool {
    text.len() == JOB_ID_DIGITS && text.bytes().all(|byte| byte.is_ascii_hexdigit())
}

fn is_number(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit())
}

#[cfg(test)]
mod tests {
    use super::*;

    const ID: &str = "0123456789abcdef0123456789abcdef";

    #[test]
    fn a_job_id_and_four_counters_make_a_staged_manifest() {
        for name in [
            format!("{ID}-{ID}-00000-0-7-00001.avro"),
            format!("{ID}-00000-0-7-00001.avro"),
            format!("{ID}-{ID}-00000-0-7-00001-suffix.avro"),
        ] {
            assert!(is_staged_manifest(&name), "{name}");
        }
    }

    #[test]
    fn other_names_do_not() {
        for name in [
            format!("{ID}-{ID}-00000-0-7-00001.parquet"),
            format!("{ID}-{ID}-0-7-00001.avro"),
            format!("{ID}0-00000-0-7-00001.avro"),
            "1ce94e55-74d7-4e94-9419-adc603dbffdb-m0.avro".to_owned(),
        ] {
            assert!(!is_staged_manifest(&name), "{name}");
        }
    }
}
