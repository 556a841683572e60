//! Turns the client's errors into ours. The codes are those of PostgreSQL's manual, appendix A.

use std::error::Error as _;
use std::io;

use icepress::{Error, ErrorKind};
use icepress_rest::is_certificate_refusal;
use tokio_postgres::error::{DbError, Severity, SqlState};

const CONNECTION_EXCEPTION: &str = "08";
const DATA_EXCEPTION: &str = "22";
const CONSTRAINT_VIOLATION: &str = "23";
const INVALID_TRANSACTION_STATE: &str = "25";
const INVALID_AUTHORIZATION: &str = "28";
const TRANSACTION_ROLLBACK: &str = "40";
const SYNTAX_OR_ACCESS_RULE: &str = "42";
const INSUFFICIENT_RESOURCES: &str = "53";
const OPERATOR_INTERVENTION: &str = "57";

/// The error for a connection or a statement that failed.
pub(crate) fn describe(error: tokio_postgres::Error) -> Error {
    if let Some(refusal) = error.as_db_error() {
        return describe_refusal(refusal);
    }

    let message = match error.source() {
        Some(cause) => format!("{error}: {cause}"),
        None => error.to_string(),
    };
    if is_certificate_refusal(&message) {
        let remedy = if message.contains("UnsupportedCertVersion") {
            "It is of X.509 version 1, which cannot be checked: issue it again, with a \
             subjectAltName"
        } else {
            "sslrootcert must name the PEM file of the authority that signed it, and with \
             sslmode=verify-full its subjectAltName must have the host's name"
        };
        return Error::new(ErrorKind::AccessDenied, format!("{message}. {remedy}"));
    }
    if message.ends_with("password missing") {
        let message = "the server asks for a password: give it in PGPASSWORD, or in the URI";
        return Error::new(ErrorKind::AccessDenied, message);
    }

    let is_broken = error.is_closed() || error.source().is_some_and(|it| it.is::<io::Error>());
    let kind = if is_broken {
        ErrorKind::Transient
    } else {
        ErrorKind::Other
    };
    Error::new(kind, message)
}

/// Whether the server itself has said that a statement was not committed.
///
/// Only some errors say so. A server that is shut down while it waits for its standby has
/// committed already, and a pooler's error says nothing of what the server did.
pub(crate) fn was_rolled_back(error: &tokio_postgres::Error) -> bool {
    let Some(refusal) = error.as_db_error() else {
        return false;
    };
    refusal.parsed_severity() == Some(Severity::Error) && precedes_commit(refusal.code())
}

fn precedes_commit(code: &SqlState) -> bool {
    let classes = [
        DATA_EXCEPTION,
        CONSTRAINT_VIOLATION,
        INVALID_TRANSACTION_STATE,
        SYNTAX_OR_ACCESS_RULE,
    ];
    let codes = [
        SqlState::T_R_DEADLOCK_DETECTED,
        SqlState::LOCK_NOT_AVAILABLE,
        SqlState::QUERY_CANCELED,
        SqlState::RAISE_EXCEPTION,
    ];
    classes.contains(&class_of(code)) || codes.contains(code)
}

fn describe_refusal(refusal: &DbError) -> Error {
    let code = refusal.code();
    let mut message = format!("{} (SQLSTATE {})", refusal.message(), code.code());
    if *code == SqlState::UNDEFINED_TABLE {
        message.push_str(". If the catalog is in another schema, name that in currentSchema");
    }
    Error::new(kind_of(code), message)
}

fn kind_of(code: &SqlState) -> ErrorKind {
    match *code {
        SqlState::INSUFFICIENT_PRIVILEGE | SqlState::READ_ONLY_SQL_TRANSACTION => {
            ErrorKind::AccessDenied
        }
        SqlState::INVALID_CATALOG_NAME | SqlState::UNDEFINED_TABLE => ErrorKind::InvalidInput,
        SqlState::LOCK_NOT_AVAILABLE => ErrorKind::Transient,
        _ => match class_of(code) {
            INVALID_AUTHORIZATION => ErrorKind::AccessDenied,
            CONNECTION_EXCEPTION
            | TRANSACTION_ROLLBACK
            | INSUFFICIENT_RESOURCES
            | OPERATOR_INTERVENTION => ErrorKind::Transient,
            _ => ErrorKind::Other,
        },
    }
}

fn class_of(code: &SqlState) -> &str {
    code.code().get(..2).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn errors_that_can_follow_a_commit_prove_nothing() {
        for code in ["57P01", "08006", "08P01", "40003", "58030", "XX000", "?"] {
            assert!(!precedes_commit(&SqlState::from_code(code)), "{code}");
        }
        for code in ["42501", "22001", "25006", "55P03", "40P01"] {
            assert!(precedes_commit(&SqlState::from_code(code)), "{code}");
        }
    }
}
