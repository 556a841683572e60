//! Requests for many objects at once: listing and deleting.

use std::collections::HashMap;

use aws_sdk_s3::types::{Delete, ObjectIdentifier};
use icepress::{Error, ErrorKind, Listed, Result};

use super::Object;
use super::access::Access;
use crate::error::Refusal;

/// One page of the keys under a prefix, and the token for the next if there is one.
pub(super) async fn list_page(
    access: &Access,
    bucket: &str,
    prefix: &str,
    after: Option<&str>,
    token: Option<String>,
) -> Result<(Vec<Listed>, Option<String>)> {
    let start_after = after
        .filter(|_| token.is_none())
        .map(|after| format!("{prefix}{after}"));
    let request = access
        .client
        .list_objects_v2()
        .bucket(bucket)
        .prefix(prefix)
        .set_start_after(start_after)
        .set_continuation_token(token);
    let reply = request.send().await.map_err(|error| {
        access.explain(
            error,
            &format!("list s3://{bucket}/{prefix}"),
            "s3:ListBucket",
        )
    })?;
    let listed = reply.contents().iter().filter_map(|object| {
        let (name, modified_ms) = (
            object.key()?.strip_prefix(prefix)?,
            object
                .last_modified()
                .and_then(|time| time.to_millis().ok()),
        );
        (Some(name) > after).then(|| {
            Listed::new(
                name.to_owned(),
                object.size().unwrap_or(0).max(0) as u64,
                modified_ms,
            )
        })
    });
    Ok((
        listed.collect(),
        reply.next_continuation_token().map(str::to_owned),
    ))
}

/// Deletes objects of one bucket with one request, and gives the outcome for each.
pub(super) async fn delete_objects(objects: &[Object]) -> Vec<Result<()>> {
    // XML cannot carry every character, and a parser that turned one into another would name another key.
    let fit_for_xml = !objects
        .iter()
        .any(|object| object.key.contains(char::is_control) || object.key.trim() != object.key);
    if fit_for_xml && let Some(outcomes) = delete_together(objects).await {
        return outcomes;
    }
    let mut outcomes = Vec::new();
    for some in objects.chunks(16) {
        outcomes.extend(futures::future::join_all(some.iter().map(Object::delete)).await);
    }
    outcomes
}

/// Gives nothing if the store does not take such a request, as some compatible ones do not.
async fn delete_together(objects: &[Object]) -> Option<Vec<Result<()>>> {
    let (first, keys) = (
        objects.first()?,
        objects
            .iter()
            .map(|object| ObjectIdentifier::builder().key(&object.key).build()),
    );
    let delete = Delete::builder()
        .set_objects(Some(keys.collect::<Result<_, _>>().ok()?))
        .quiet(true)
        .build()
        .ok()?;
    let reply = match first
        .access
        .client
        .delete_objects()
        .bucket(&first.bucket)
        .delete(delete)
        .send()
        .await
        .map_err(Refusal::from)
    {
        Ok(reply) => reply,
        Err(refusal)
            if matches!(refusal.status, Some(400 | 405 | 411 | 501))
                && !refusal.is_throttling() =>
        {
            return None;
        }
        Err(refusal) => return Some(vec![Err(first.delete_error(refusal)); objects.len()]),
    };
    // The request succeeds even if every key fails.
    let mut errors: HashMap<_, _> = reply
        .errors()
        .iter()
        .map(|error| (error.key().unwrap_or_default(), error))
        .collect();
    let outcome = |object: &Object| match errors.remove(object.key.as_str()) {
        Some(error) if error.code() != Some("NoSuchKey") => {
            Err(object.delete_error(Refusal::of_key(error.code(), error.message())))
        }
        _ => Ok(()),
    };
    let outcomes = objects.iter().map(outcome).collect();
    let stray = errors.into_values().next().map(|error| {
        Error::new(
            ErrorKind::Other,
            format!("S3 reported a failed delete of a key that was not sent: {error:?}"),
        )
    });
    Some(stray.map_or(outcomes, |error| vec![Err(error); objects.len()]))
}
