//! Chooses how a chunk's new files shred each variant, from the footers of some of its inputs.
//!
//! If all of those shred a variant alike, the new files do too, and its pages are merged as they
//! are. Java infers a shredding for each file, so they often differ. The new files then take the
//! one that most bytes have, if the table asks for shredding, and otherwise none.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::sync::Arc;

use futures::{StreamExt, TryStreamExt, stream};

use crate::data::read::{FileReader, Opener};
use crate::runtime::error::Result;
use crate::spec::manifest::{DataFile, ManifestEntry};
use crate::spec::shredding::Shredding;

const SHRED_VARIANTS_KEY: &str = "write.parquet.shred-variants";

/// Each costs a request or two. An input that is not among them is rebuilt if it differs.
const MAX_SAMPLED_INPUTS: usize = 32;
const CONCURRENT_FOOTERS: usize = 4;
/// Of a larger Parquet file, only the footer is fetched.
const MAX_WHOLE_FILE_BYTES: u64 = 256 << 10;

/// The shreddings of one variant that have been seen, each with the bytes of its files.
#[derive(Default)]
struct Tally(Vec<(Shredding, u64)>);

/// The shredding of each of the variants with these field ids, for files made from `inputs`.
pub(super) async fn choose_shreddings(
    opener: &Opener,
    variant_ids: &[i32],
    inputs: &[&ManifestEntry],
) -> Result<HashMap<i32, Shredding>> {
    let opener = Opener {
        whole_file_bytes: opener.whole_file_bytes.min(MAX_WHOLE_FILE_BYTES),
        ..opener.clone()
    };
    let mut looks = Vec::new();
    for file in sample_of(inputs) {
        looks.push(shreddings_in(&opener, file, variant_ids.to_vec()));
    }

    let mut tallies: HashMap<i32, Tally> = HashMap::new();
    let mut looks = stream::iter(looks).buffered(CONCURRENT_FOOTERS);
    while let Some((bytes, shreddings)) = looks.try_next().await? {
        for (id, shredding) in shreddings {
            tallies.entry(id).or_default().add(shredding, bytes);
        }
    }

    // As in Java, any other value means false.
    let asked = opener.table.property(SHRED_VARIANTS_KEY);
    let is_asked_for = asked.is_some_and(|value| value.eq_ignore_ascii_case("true"));
    let choose = |(id, tally): (i32, Tally)| (id, tally.choose(is_asked_for));
    Ok(tallies.into_iter().map(choose).collect())
}

/// Files that are spread evenly over the inputs' sizes, with the largest among them.
fn sample_of<'a>(inputs: &[&'a ManifestEntry]) -> Vec<&'a DataFile> {
    let mut files = Vec::from_iter(inputs.iter().map(|entry| &entry.file));
    files.sort_by_key(|file| Reverse(file.bytes()));
    let step = files.len().div_ceil(MAX_SAMPLED_INPUTS).max(1);
    files.into_iter().step_by(step).collect()
}

/// A file's size, and the shredding of each variant that it stores. A file that cannot be rewritten
/// has none.
async fn shreddings_in(
    opener: &Opener,
    file: &DataFile,
    variant_ids: Vec<i32>,
) -> Result<(u64, Vec<(i32, Shredding)>)> {
    if !file.format.eq_ignore_ascii_case("parquet") {
        let unshredded = variant_ids.into_iter().map(|id| (id, Shredding::None));
        return Ok((file.bytes(), unshredded.collect()));
    }

    let look = move |reader: Arc<FileReader>| {
        let mut shreddings = Vec::new();
        for id in variant_ids {
            if let Some(shredding) = reader.shredding_of(id)? {
                shreddings.push((id, shredding));
            }
        }
        Ok(shreddings)
    };
    match opener.with(file, look).await {
        Ok(shreddings) => Ok((file.bytes(), shreddings)),
        Err(error) if error.bad_file().is_some() => Ok((0, Vec::new())),
        Err(error) => Err(error),
    }
}

impl Tally {
    fn add(&mut self, shredding: Shredding, bytes: u64) {
        match self.0.iter_mut().find(|(seen, _)| *seen == shredding) {
            Some((_, total)) => *total += bytes,
            None => self.0.push((shredding, bytes)),
        }
    }

    fn choose(mut self, is_shredding_asked_for: bool) -> Shredding {
        if self.0.len() > 1 && !is_shredding_asked_for {
            return Shredding::None;
        }
        self.0
            .retain(|(shredding, _)| *shredding != Shredding::None);
        let most_common = self.0.into_iter().max_by_key(|(_, bytes)| *bytes);
        most_common.map_or(Shredding::None, |(shredding, _)| shredding)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::spec::shredding::VariantType;

    const NARROW: Shredding = Shredding::Primitive(VariantType::Int8);
    const WIDE: Shredding = Shredding::Primitive(VariantType::Int64);

    fn chosen(files: &[(Shredding, u64)], is_asked_for: bool) -> Shredding {
        let mut tally = Tally::default();
        for (shredding, bytes) in files {
            tally.add(shredding.clone(), *bytes);
        }
        tally.choose(is_asked_for)
    }

    #[test]
    fn one_shredding_is_kept_whatever_the_table_asks() {
        for is_asked_for in [false, true] {
            assert_eq!(chosen(&[(WIDE, 1), (WIDE, 1)], is_asked_for), WIDE);
            assert_eq!(
                chosen(&[(Shredding::None, 1)], is_asked_for),
                Shredding::None
            );
        }
    }

    #[test]
    fn of_several_the_one_with_most_bytes_is_kept_if_the_table_asks_for_any() {
        let files = [(NARROW, 2), (WIDE, 3), (NARROW, 2), (Shredding::None, 9)];

        assert_eq!(chosen(&files, true), NARROW);
        assert_eq!(chosen(&files, false), Shredding::None);
    }
}
