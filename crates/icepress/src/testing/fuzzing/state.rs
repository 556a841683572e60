//! The target for the files of the state folder.

use bytes::Bytes;
use futures::executor::block_on;

use super::fixtures::context;
use crate::cleanup::decode_checkpoints;
use crate::compaction::commit::results;
use crate::compaction::model::PlanFolder;
use crate::compaction::stored_plan::StoredPlan;
use crate::maintenance::{Pauses, RunRecord, TableRunState};
use crate::runtime::error::Result;
use crate::store::state_folder::decode;

const FILE_NAME: &str = "the-file";
const PLAN_FOLDER: &str = "run";

/// Reads the input as one state file of each kind. An input of three lines is also read as a plan,
/// the plan's first chunk and that chunk's result.
pub fn state(data: &[u8]) {
    check_error_names_file(decode::<Pauses>(FILE_NAME, data));
    check_error_names_file(decode::<RunRecord>(FILE_NAME, data));
    check_error_names_file(decode::<TableRunState>(FILE_NAME, data));
    for outcome in decode_checkpoints(FILE_NAME, data) {
        check_error_names_file(outcome);
    }

    let lines: Vec<&[u8]> = data.split(|&byte| byte == b'\n').collect();
    if let [header, chunk, result] = lines[..] {
        let _ = block_on(collect_results(header, chunk, result));
    }
}

fn check_error_names_file<T>(outcome: Result<T>) {
    if let Err(error) = outcome {
        assert!(error.to_string().contains(FILE_NAME), "{error}");
    }
}

/// Stores the three files of a plan, and reads them as its commit would.
async fn collect_results(header: &[u8], chunk: &[u8], result: &[u8]) -> Result<()> {
    let context = context();
    let folder = PlanFolder::new(context.store.clone(), PLAN_FOLDER);
    let put = async |location: String, content: &[u8]| {
        let content = Bytes::copy_from_slice(content);
        folder.files.store.put(&location, content).await
    };

    put(folder.header(), header).await?;
    let plan = StoredPlan::open(&context, PLAN_FOLDER).await?;
    put(folder.chunk(&plan.header, 0), chunk).await?;
    put(folder.part(&plan.header, 0, Default::default()), result).await?;

    let _ = plan.batches();
    let _ = plan.report();
    results::collect(&folder, &plan.header).await?;
    Ok(())
}
