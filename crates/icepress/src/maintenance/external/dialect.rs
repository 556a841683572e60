//! Writes names, constants and conditions as Athena's or Spark's SQL. No text that a user typed is
//! passed on: it is parsed, and written again from its meaning.

use std::fmt::Write;

use iceberg::spec::{PrimitiveType, Transform};

use crate::catalog::TableName;
use crate::compaction::model::order::{Order, SortField};
use crate::expr::filter::{Comparison, Filter, Test};
use crate::runtime::error::{Error, Result};
use crate::spec::column::Column;
use crate::spec::config::TableConfig;
use crate::spec::location::show;
use crate::spec::value::Value;

/// The words that Athena's DDL statements take as a name only in backticks.
const RESERVED_WORDS: &str = "all alter and array as authorization between bigint binary boolean both by cache case cast char \
    column commit conf constraint create cross cube current current_date current_timestamp cursor database date dayofweek \
    decimal delete describe distinct double drop else end exchange exists extended external extract false fetch float floor \
    following for foreign from full function grant group grouping having if import in inner insert int integer intersect \
    interval into is join lateral left less like local macro map more none not null numeric of on only or order out outer over \
    partialscan partition percent preceding precision preserve primary procedure range reads reduce references regexp revoke \
    right rlike rollback rollup row rows select set smallint start table tablesample then time timestamp to transform trigger \
    true truncate unbounded union uniquejoin update user using utc_timestamp values varchar views when where window with";

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Dialect {
    Athena,
    Spark,
}

impl Dialect {
    /// For Athena the database is left out, since the query's context names it. Its `VACUUM` and
    /// `OPTIMIZE` refuse double quotes.
    pub(super) fn table(self, table: &TableName) -> Result<String> {
        let namespace = self.path(table.namespace().split('.'), '`')?;
        Ok(match self {
            Self::Athena => self.path([table.name().to_lowercase().as_str()], '`')?,
            Self::Spark => format!("{namespace}.{}", self.path([table.name()], '`')?),
        })
    }

    /// Spark's shell splits at semicolons and expands `${...}` even in text, so all that is not plain is escaped.
    pub(super) fn text(self, text: &str) -> String {
        if self == Self::Athena {
            return format!("'{}'", text.replace('\'', "''"));
        }
        let mut quoted = String::from("'");
        for unit in text.encode_utf16() {
            match u8::try_from(unit).map(char::from) {
                Ok('\'') => quoted.push_str("\\'"),
                Ok(plain)
                    if plain.is_ascii_alphanumeric()
                        || " _.,:()<>=+%`-".contains(plain)
                            && !(plain == '-' && quoted.ends_with('-')) =>
                {
                    quoted.push(plain)
                }
                _ => drop(write!(quoted, "\\u{unit:04X}")),
            }
        }
        quoted + "'"
    }

    pub(super) fn condition(self, filter: &Filter, table: &TableConfig) -> Result<String> {
        let join = |parts: &[Filter], word: &str, none: &str| {
            let parts = parts
                .iter()
                .map(|part| self.condition(part, table))
                .collect::<Result<Vec<_>>>()?;
            Ok(if parts.is_empty() {
                none.to_owned()
            } else {
                format!("({})", parts.join(word))
            })
        };
        let (column, of_type, test) = match filter {
            Filter::All(parts) => return join(parts, " AND ", "TRUE"),
            Filter::Any(parts) => return join(parts, " OR ", "FALSE"),
            Filter::Test {
                field_id,
                of_type,
                test,
            } => (self.column(*field_id, table)?, of_type, test),
        };
        let pattern = |prefix: &[u8]| self.text(&format!("{}%", String::from_utf8_lossy(prefix)));
        Ok(match test {
            Test::IsNull => format!("{column} IS NULL"),
            Test::IsNotNull => format!("{column} IS NOT NULL"),
            Test::StartsWith(prefix) => format!("{column} LIKE {}", pattern(prefix)),
            Test::DoesNotStartWith(prefix) => format!("{column} NOT LIKE {}", pattern(prefix)),
            Test::Compare(comparison, value) => {
                let operator = match comparison {
                    Comparison::Below => "<",
                    Comparison::AtMost => "<=",
                    Comparison::Equal => "=",
                    Comparison::Unequal => "<>",
                    Comparison::AtLeast => ">=",
                    Comparison::Above => ">",
                };
                format!("{column} {operator} {}", self.constant(value, of_type)?)
            }
        })
    }

    pub(super) fn order(self, order: &Order, table: &TableConfig) -> Result<String> {
        let term = |field: &SortField| {
            let column = self.column(field.source_id, table)?;
            let term = match field.transform {
                Transform::Identity => column,
                _ if order.is_z => {
                    return Err(Error::unsupported(
                        "Spark's z-order takes only plain columns",
                    ));
                }
                Transform::Bucket(count) => format!("bucket({count}, {column})"),
                Transform::Truncate(width) => format!("truncate({width}, {column})"),
                time => format!("{time}s({column})"),
            };
            let (direction, nulls) = (
                if field.is_descending { "DESC" } else { "ASC" },
                if field.nulls_first { "FIRST" } else { "LAST" },
            );
            Ok(if order.is_z {
                term
            } else {
                format!("{term} {direction} NULLS {nulls}")
            })
        };
        let terms = order
            .fields
            .iter()
            .map(term)
            .collect::<Result<Vec<_>>>()?
            .join(", ");
        Ok(if order.is_z {
            format!("zorder({terms})")
        } else {
            terms
        })
    }

    fn column(self, field_id: i32, table: &TableConfig) -> Result<String> {
        let column = Column::leading_to(table, field_id)?;
        let names = std::iter::successors(Some(&column), |parent| parent.children.first())
            .map(Column::name);
        self.path(names, if self == Self::Athena { '"' } else { '`' })
    }

    fn path<'a>(self, names: impl IntoIterator<Item = &'a str>, quote: char) -> Result<String> {
        let quoted = |name: &str| {
            if name
                .contains(|letter: char| letter == quote || letter == '\\' || letter.is_control())
                || name.contains("${")
            {
                return Err(Error::invalid(format!(
                    "the name `{}` cannot be quoted for another engine",
                    name.escape_debug()
                )));
            }
            let is_plain = self == Self::Athena
                && name.starts_with(|first: char| first.is_ascii_lowercase())
                && name
                    .bytes()
                    .all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
                && !RESERVED_WORDS
                    .split(' ')
                    .any(|word| word.eq_ignore_ascii_case(name));
            Ok(if is_plain {
                name.to_owned()
            } else {
                format!("{quote}{name}{quote}")
            })
        };
        Ok(names
            .into_iter()
            .map(quoted)
            .collect::<Result<Vec<_>>>()?
            .join("."))
    }

    fn constant(self, value: &Value, of_type: &PrimitiveType) -> Result<String> {
        use PrimitiveType as T;
        let unsupported = || {
            Error::unsupported(format!(
                "a condition on a column of type {of_type} cannot be passed to this engine"
            ))
        };
        let shown = show(value, Transform::Identity, of_type).ok_or_else(unsupported)?;
        let cast = |name: &str| {
            format!(
                "CAST({} AS {name})",
                self.text(&shown.replace("inf", "Infinity"))
            )
        };
        let typed = |name: &str| format!("{name} {}", self.text(&shown.replace('T', " ")));
        Ok(match (of_type, self) {
            (T::Boolean | T::Int | T::Long, _) => shown,
            (T::String, _) | (T::Uuid, Self::Spark) => self.text(&shown),
            (T::Binary | T::Fixed(_), _) => format!("X'{}'", hex::encode(&value.0)),
            (T::Float, _) => cast("REAL"),
            (T::Double, _) => cast("DOUBLE"),
            (T::Decimal { precision, scale }, _) => cast(&format!(
                "DECIMAL({}, {scale})",
                (*precision).max(shown.len() as u32).min(38)
            )),
            (T::Date, _) => typed("DATE"),
            (T::Timestamp, Self::Spark) => typed("TIMESTAMP_NTZ"),
            (T::Timestamptz, Self::Athena) => typed("TIMESTAMP").replace("+00:00", " UTC"),
            (T::Timestamp | T::Timestamptz, _) => typed("TIMESTAMP"),
            (T::Time, Self::Athena) => typed("TIME"),
            (T::Uuid, Self::Athena) => typed("UUID"),
            _ => return Err(unsupported()),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn athena(name: &str) -> Result<String> {
        Dialect::Athena.table(&name.parse().unwrap())
    }

    #[test]
    fn only_plain_names_go_unquoted() {
        assert_eq!(athena("db.Events_2").unwrap(), "events_2");
        assert_eq!(athena("db._hidden").unwrap(), "`_hidden`");
        assert_eq!(athena("db.order").unwrap(), "`order`");
        assert_eq!(athena("db.t; drop table x").unwrap(), "`t; drop table x`");
    }

    #[test]
    fn a_name_that_could_leave_its_quotes_is_refused() {
        for name in ["db.a` ; --", "db.a\\", "d`b.a", "db.${env:HOME}"] {
            assert!(athena(name).is_err(), "{name}");
        }
    }

    #[test]
    fn sparks_text_holds_nothing_that_its_shell_acts_on() {
        assert_eq!(
            Dialect::Spark.text("a';${x}--\\"),
            r"'a\'\u003B\u0024\u007Bx\u007D-\u002D\u005C'"
        );
    }
}
