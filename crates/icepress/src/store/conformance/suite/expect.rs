//! Assertions that give an error and do not panic, so that one run finds every broken promise.

use std::fmt::Debug;

use bytes::Bytes;

use crate::{ErrorKind, Result};

/// A check fails with an error of the store's that it did not expect, or with a message.
pub(super) type Check = Result<(), Box<dyn std::error::Error>>;

pub(super) fn require(holds: bool, complaint: &str) -> Check {
    if holds { Ok(()) } else { Err(complaint.into()) }
}

pub(super) fn expect<A: PartialEq<E> + Debug, E: Debug>(
    what: &str,
    actual: A,
    expected: E,
) -> Check {
    if actual == expected {
        return Ok(());
    }
    Err(format!("{what} was {actual:?}, and not {expected:?}").into())
}

/// Expects an error that names the location.
pub(super) fn expect_error<T>(outcome: Result<T>, location: &str) -> Check {
    let Err(error) = outcome else {
        return Err(format!("a read of {location} succeeded, and should have failed").into());
    };
    let names_location = error.to_string().contains(location);
    require(
        names_location,
        &format!("an error does not name {location}: {error}"),
    )
}

pub(super) fn expect_not_found<T>(outcome: Result<T>, location: &str) -> Check {
    if let Err(error) = &outcome {
        expect(
            &format!("the kind of `{error}`"),
            error.kind(),
            ErrorKind::NotFound,
        )?;
    }
    expect_error(outcome, location)
}

/// Expects that one of some racing writers was told that it had won, and that the file holds its
/// number.
pub(super) fn expect_one_winner(outcomes: &[bool], content: Bytes) -> Check {
    let winners: Vec<usize> = (0..outcomes.len())
        .filter(|&writer| outcomes[writer])
        .collect();
    let [winner] = winners.as_slice() else {
        return Err(format!("the winners of a race were {winners:?}").into());
    };
    expect("the content after a race", content, winner.to_string())
}
