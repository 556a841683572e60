//! The options of row retention, resolved against a table.

use iceberg::spec::{PrimitiveType, Type};

use crate::cleanup::{Ended, Work};
use crate::data::deletes::RowCutoff;
use crate::options::{AgeOrOff, Options, RowTtlFrom, defaults};
use crate::report::SkipReason;
use crate::runtime::error::{Error, Result};
use crate::spec::schema::top_level_field;

/// Which rows are too old, and how many may go at once.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Rule {
    pub column_name: String,
    pub of_type: PrimitiveType,
    pub is_required: bool,
    /// The column's cutoff at the Unix epoch, from which that at any time follows.
    pub column: RowCutoff,
    pub ttl_ms: i64,
    pub counts_from: RowTtlFrom,
    pub lateness_ms: i64,
    pub max_share: f64,
}

/// What the options make of a table.
pub(super) enum Found {
    Rule(Rule),
    /// The policy names a column that the table lacks. It may be meant for other tables.
    NoSuchColumn(Ended),
}

impl Rule {
    pub(super) fn of(work: &mut Work<'_>) -> Result<Found> {
        if let Some(rule) = Self::resolve(work)? {
            return Ok(Found::Rule(rule));
        }

        let name = work.options.row_ttl_column.clone().unwrap_or_default();
        let problem = format!("{} has no top-level column {name}", work.name);
        let without_policy = Options {
            policy: None,
            ..work.asked.clone()
        };
        let own_options = without_policy.resolve(&work.table.config)?;
        if own_options.row_ttl_column.is_some() {
            return Err(Error::invalid(format!("row-ttl-column: {problem}")));
        }

        let message = format!("No row is removed, because {problem} (row-ttl-column).");
        work.report
            .skip(SkipReason::NoSuchColumn, || problem, &name, 0);
        Ok(Found::NoSuchColumn(Ended::Idle(message)))
    }

    /// Fails if the table's properties or its schema no longer give this rule.
    pub(super) fn check_still_holds(&self, work: &Work<'_>) -> Result<()> {
        match Self::resolve(work) {
            Ok(Some(now)) if now == *self => Ok(()),
            _ => Err(Error::refused(format!(
                "the row retention of {} changed during the run, so no more rows are removed",
                work.name
            ))),
        }
    }

    /// The rule, unless the table has no such column.
    fn resolve(work: &Work<'_>) -> Result<Option<Self>> {
        let options = &work.options;
        let Some(ttl_ms) = AgeOrOff::millis(options.row_ttl) else {
            return Err(Error::invalid("expire-rows needs row-ttl, such as 90d"));
        };
        let Some(name) = &options.row_ttl_column else {
            return Err(Error::invalid(
                "row-ttl needs row-ttl-column: the date or timestamp that gives a row its age",
            ));
        };

        let schema = work.table.config.current_schema()?;
        let Some(field) = top_level_field(&schema, name) else {
            return Ok(None);
        };
        let wrong_type = || {
            let of_type = match field.field_type.as_primitive_type() {
                Some(of_type) => format!("type {of_type}"),
                None => "no primitive type".to_owned(),
            };
            Error::invalid(format!(
                "row-ttl-column must be a date or a timestamp, and {name} has {of_type}"
            ))
        };
        let Type::Primitive(of_type) = &*field.field_type else {
            return Err(wrong_type());
        };
        let column = RowCutoff::new(field.id, of_type, 0).ok_or_else(wrong_type)?;

        let lateness_ms = match options.row_ttl_lateness {
            Some(lateness) => lateness.as_millis() as i64,
            None => {
                let least_ms = defaults::LEAST_ROW_TTL_LATENESS.as_millis() as i64;
                least_ms.max(ttl_ms / i64::from(defaults::ROW_TTL_LATENESS_DIVISOR))
            }
        };
        let max_share = options.row_ttl_max_share;
        Ok(Some(Self {
            column_name: field.name.clone(),
            of_type: of_type.clone(),
            is_required: field.required,
            column,
            ttl_ms,
            counts_from: options.row_ttl_from.unwrap_or_default(),
            lateness_ms,
            max_share: max_share.unwrap_or(defaults::ROW_TTL_MAX_SHARE),
        }))
    }
}
