//! Writes names, constants and conditions as Athena's or Spark's SQL.
//!
//! No text that a user typed is passed on: it is parsed, and written again from its meaning.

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
const RESERVED_WORDS: &str = "\
    all alter and array as authorization between bigint binary boolean both by cache case cast \
    char column commit conf constraint create cross cube current current_date current_timestamp \
    cursor database date dayofweek decimal delete describe distinct double drop else end \
    exchange exists extended external extract false fetch float floor following for foreign from \
    full function grant group grouping having if import in inner insert int integer intersect \
    interval into is join lateral left less like local macro map more none not null numeric of \
    on only or order out outer over partialscan partition percent preceding precision preserve \
    primary procedure range reads reduce references regexp revoke right rlike rollback rollup \
    row rows select set smallint start table tablesample then time timestamp to transform \
    trigger true truncate unbounded union uniquejoin update user using utc_timestamp values \
    varchar views when where window with";

/// The characters, beside letters and digits, that Spark's shell leaves alone in a string.
const SPARKS_PLAIN_PUNCTUATION: &str = " _.,:()<>=+%`-";
const MAX_DECIMAL_PRECISION: u32 = 38;

/// The SQL of one engine.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Dialect {
    Athena,
    Spark,
}

impl Dialect {
    /// Writes a table's name.
    ///
    /// For Athena the database is left out, since the query's context names it. Athena's `VACUUM`
    /// and `OPTIMIZE` refuse double quotes, so both dialects use backticks.
    pub(super) fn table(self, table: &TableName) -> Result<String> {
        // A namespace that cannot be quoted is refused for Athena too.
        let namespace = self.dotted_name(table.namespace().split('.'), '`')?;
        match self {
            Self::Athena => self.identifier(&table.name().to_lowercase(), '`'),
            Self::Spark => {
                let name = self.identifier(table.name(), '`')?;
                Ok(format!("{namespace}.{name}"))
            }
        }
    }

    /// Writes a string literal.
    pub(super) fn text(self, text: &str) -> String {
        let escaped = match self {
            Self::Athena => text.replace('\'', "''"),
            Self::Spark => escape_for_spark(text),
        };
        format!("'{escaped}'")
    }

    /// Writes a filter as the condition of a `WHERE` clause.
    pub(super) fn condition(self, filter: &Filter, table: &TableConfig) -> Result<String> {
        match filter {
            Filter::All(parts) if parts.is_empty() => Ok("TRUE".to_owned()),
            Filter::Any(parts) if parts.is_empty() => Ok("FALSE".to_owned()),
            Filter::All(parts) => self.join_conditions(parts, " AND ", table),
            Filter::Any(parts) => self.join_conditions(parts, " OR ", table),
            Filter::Test {
                field_id,
                of_type,
                test,
            } => {
                let column = self.column(*field_id, table)?;
                self.predicate(&column, of_type, test)
            }
            Filter::Partition { .. } => Err(Error::unsupported(
                "where: only the native engine takes a bucket or truncate field by its name",
            )),
        }
    }

    /// Writes an order as Spark's `rewrite_data_files` takes it.
    pub(super) fn order(self, order: &Order, table: &TableConfig) -> Result<String> {
        let mut terms = Vec::new();
        for field in &order.fields {
            let column = self.column(field.source_id, table)?;
            if !order.is_interleaved {
                terms.push(sort_term(field, column));
            } else if field.transform == Transform::Identity {
                terms.push(column);
            } else {
                let name = if order.is_hilbert {
                    "Hilbert order"
                } else {
                    "z-order"
                };
                let message = format!("Spark's {name} takes only plain columns");
                return Err(Error::unsupported(message));
            }
        }

        let terms = terms.join(", ");
        if order.is_hilbert {
            Ok(format!("hilbert({terms})"))
        } else if order.is_interleaved {
            Ok(format!("zorder({terms})"))
        } else {
            Ok(terms)
        }
    }

    fn join_conditions(
        self,
        parts: &[Filter],
        operator: &str,
        table: &TableConfig,
    ) -> Result<String> {
        let mut conditions = Vec::new();
        for part in parts {
            conditions.push(self.condition(part, table)?);
        }
        Ok(format!("({})", conditions.join(operator)))
    }

    fn predicate(self, column: &str, of_type: &PrimitiveType, test: &Test) -> Result<String> {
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

    /// Writes the full name of a column, which may be nested in structs.
    fn column(self, field_id: i32, table: &TableConfig) -> Result<String> {
        let outermost = Column::leading_to(table, field_id)?;
        let path = std::iter::successors(Some(&outermost), |parent| parent.children.first());
        let quote = match self {
            Self::Athena => '"',
            Self::Spark => '`',
        };
        self.dotted_name(path.map(Column::name), quote)
    }

    fn dotted_name<'a>(self, names: impl Iterator<Item = &'a str>, quote: char) -> Result<String> {
        let mut identifiers = Vec::new();
        for name in names {
            identifiers.push(self.identifier(name, quote)?);
        }
        Ok(identifiers.join("."))
    }

    /// Writes one name, in quotes unless it is plain. Refuses a name that could leave its quotes.
    fn identifier(self, name: &str, quote: char) -> Result<String> {
        let is_unsafe = |letter: char| letter == quote || letter == '\\' || letter.is_control();
        if name.contains(is_unsafe) || name.contains("${") {
            return Err(Error::invalid(format!(
                "the name `{}` cannot be quoted for another engine",
                name.escape_debug()
            )));
        }

        if self == Self::Athena && is_plain_for_athena(name) {
            Ok(name.to_owned())
        } else {
            Ok(format!("{quote}{name}{quote}"))
        }
    }

    fn constant(self, value: &Value, of_type: &PrimitiveType) -> Result<String> {
        let unsupported = || {
            Error::unsupported(format!(
                "a condition on a column of type {of_type} cannot be passed to this engine"
            ))
        };
        let shown = show(value, Transform::Identity, of_type).ok_or_else(unsupported)?;
        let cast = |sql_type: &str| {
            let text = self.text(&shown.replace("inf", "Infinity"));
            format!("CAST({text} AS {sql_type})")
        };
        let typed_literal = |sql_type: &str| {
            let text = self.text(&shown.replace('T', " "));
            format!("{sql_type} {text}")
        };

        Ok(match of_type {
            PrimitiveType::Boolean | PrimitiveType::Int | PrimitiveType::Long => shown,
            PrimitiveType::String => self.text(&shown),
            PrimitiveType::Binary | PrimitiveType::Fixed(_) => {
                format!("X'{}'", hex::encode(&value.0))
            }
            PrimitiveType::Float => cast("REAL"),
            PrimitiveType::Double => cast("DOUBLE"),
            PrimitiveType::Decimal { precision, scale } => {
                let wide_enough = u32::max(*precision, shown.len() as u32);
                let precision = wide_enough.min(MAX_DECIMAL_PRECISION);
                cast(&format!("DECIMAL({precision}, {scale})"))
            }
            PrimitiveType::Date => typed_literal("DATE"),
            PrimitiveType::Time => match self {
                Self::Athena => typed_literal("TIME"),
                Self::Spark => return Err(unsupported()),
            },
            PrimitiveType::Timestamp => match self {
                Self::Athena => typed_literal("TIMESTAMP"),
                Self::Spark => typed_literal("TIMESTAMP_NTZ"),
            },
            PrimitiveType::Timestamptz => match self {
                Self::Athena => typed_literal("TIMESTAMP").replace("+00:00", " UTC"),
                Self::Spark => typed_literal("TIMESTAMP"),
            },
            PrimitiveType::Uuid => match self {
                Self::Athena => typed_literal("UUID"),
                Self::Spark => self.text(&shown),
            },
            _ => return Err(unsupported()),
        })
    }
}

/// Spark's shell splits at semicolons and expands `${...}` even in a string, so all that is not
/// plain is escaped.
fn escape_for_spark(text: &str) -> String {
    let mut escaped = String::new();
    for unit in text.encode_utf16() {
        if let Ok(byte) = u8::try_from(unit) {
            let letter = char::from(byte);
            if letter == '\'' {
                escaped.push_str("\\'");
                continue;
            }
            let is_plain =
                letter.is_ascii_alphanumeric() || SPARKS_PLAIN_PUNCTUATION.contains(letter);
            let starts_comment = letter == '-' && escaped.ends_with('-');
            if is_plain && !starts_comment {
                escaped.push(letter);
                continue;
            }
        }
        escaped.push_str(&format!("\\u{unit:04X}"));
    }
    escaped
}

fn is_plain_for_athena(name: &str) -> bool {
    name.starts_with(|first: char| first.is_ascii_lowercase())
        && name
            .bytes()
            .all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
        && !RESERVED_WORDS
            .split(' ')
            .any(|word| word.eq_ignore_ascii_case(name))
}

fn sort_term(field: &SortField, column: String) -> String {
    let expression = match field.transform {
        Transform::Identity => column,
        Transform::Bucket(count) => format!("bucket({count}, {column})"),
        Transform::Truncate(width) => format!("truncate({width}, {column})"),
        // Spark names these in the plural, as in `days(column)`.
        time_unit => format!("{time_unit}s({column})"),
    };
    let direction = if field.is_descending { "DESC" } else { "ASC" };
    let nulls = if field.nulls_first { "FIRST" } else { "LAST" };
    format!("{expression} {direction} NULLS {nulls}")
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
