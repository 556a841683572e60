//! The `policy` commands, and the check of its patterns that `doctor` shares.

use icepress::maintenance::{Pattern, Policy, Selection, count_of};
use icepress::{Result, TableName};
use serde_json::json;

use crate::args::PolicyCommand;
use crate::output::Answer;
use crate::session::Session;

pub async fn run(session: &Session<'_>, command: &PolicyCommand) -> Result<Answer> {
    match command {
        PolicyCommand::Check { file } => {
            let policy = session.lake.policy_at(file).await?;
            Ok(answer(&policy, &describe_valid(&policy)).with_warnings(policy.review()?))
        }
        PolicyCommand::Upload { file, dry_run } => upload(session, file, dry_run.is_on).await,
        PolicyCommand::Show => {
            let policy = session.policy().await?;
            let none = "There is no policy, so every option has its default.";
            Ok(answer(
                &policy,
                if policy.text.is_empty() {
                    none
                } else {
                    policy.text.trim_end()
                },
            ))
        }
    }
}

/// The tables that the policy is for, and a warning for each of `patterns` that matches none of them. A catalog that
/// cannot be listed is a warning too.
pub async fn match_patterns(
    session: &Session<'_>,
    patterns: &[Pattern],
) -> (Vec<(TableName, String)>, Vec<String>) {
    let selection = session
        .stack
        .as_ref()
        .map_or_else(Selection::everything, |stack| stack.tables.clone());
    let matched = async {
        let catalog = session.catalog().await?;
        let tables = selection.discover(catalog.as_ref()).await?;
        let warnings = Pattern::describe_unmatched(patterns, &tables, catalog.as_ref()).await;
        Result::<_>::Ok((tables, warnings))
    };
    matched.await.unwrap_or_else(|error| {
        (
            Vec::new(),
            vec![format!("The catalog's tables were not checked: {error}")],
        )
    })
}

async fn upload(session: &Session<'_>, file: &str, is_dry_run: bool) -> Result<Answer> {
    let policy = session.lake.policy_at(file).await?;
    let mut warnings = policy.review()?;
    let mut shortened = Vec::new();
    if session.names_a_catalog() {
        let (tables, unmatched) =
            match_patterns(session, &Vec::from_iter(policy.patterns().cloned())).await;
        warnings.extend(unmatched);
        for outcome in session.lake.shorter_retention(tables, &policy).await {
            match outcome {
                Ok(shorter) => shortened.push(shorter),
                Err(error) => warnings.push(format!(
                    "The retention of one table was not checked: {error}"
                )),
            }
        }
    }
    let message = match is_dry_run {
        true => describe_valid(&policy),
        false => format!("Stored as {}.", session.lake.store_policy(&policy).await?),
    };
    let mut lines = Vec::new();
    if !shortened.is_empty() {
        lines.push(format!(
            "Retention gets shorter for {}:",
            count_of(shortened.len() as u64, "table")
        ));
    }
    for shorter in &shortened {
        lines.push(format!(
            "  {} keeps {}, not {}",
            shorter.table, shorter.after, shorter.before
        ));
    }
    let answer = answer(&policy, &message)
        .with_field("shorter_retention", json!(shortened))
        .with_lines(lines);
    Ok(answer.with_warnings(warnings).dry_run_if(is_dry_run))
}

fn answer(policy: &Policy, message: &str) -> Answer {
    let patterns: Vec<String> = policy.patterns().map(ToString::to_string).collect();
    Answer::of_message(
        json!({"patterns": patterns, "policy": policy.text}),
        message,
    )
}

fn describe_valid(policy: &Policy) -> String {
    format!(
        "The policy is valid, and has defaults and {}.",
        count_of(policy.patterns().count() as u64, "pattern")
    )
}
