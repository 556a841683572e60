//! Turns an SQL condition into a [`Filter`].

use std::ops::Deref;

use iceberg::spec::{PrimitiveType, Schema};
use sqlparser::ast::{BinaryOperator, Expr, InTarget, UnaryOperator, Value as SqlValue};

use super::condition::{Comparison, Filter, Test};
use super::literal;
use super::partition_field::NamedField;
use super::relative::{self, Moment};
use crate::expr::sql::{ColumnRef, Sql, column_name, is_column};
use crate::runtime::error::{Error, Result};
use crate::spec::config::TableConfig;
use crate::spec::value::Value;

/// The characters of a LIKE pattern that do not stand for themselves.
const PATTERN_SYMBOLS: [char; 3] = ['%', '_', '\\'];

/// Whether a condition stands under an odd number of NOTs.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Polarity {
    Plain,
    Negated,
}

impl Filter {
    /// Parses a condition on a table's current columns and its partition fields. `now()` stands for
    /// `now_ms`.
    pub(crate) fn parse(text: &str, table: &TableConfig, now_ms: i64) -> Result<Self> {
        let schema = table.current_schema()?;
        let sql = Where::new(text, &schema, Some(table), now_ms);
        sql.condition(&sql.parse_condition()?, Polarity::Plain)
    }
}

/// Refuses a condition that no table could accept, whatever its columns.
pub(crate) fn check_form(text: &str) -> Result<()> {
    let empty_schema = Schema::builder().build().map_err(Error::other)?;
    let any_time_ms = 0;
    let sql = Where::new(text, &empty_schema, None, any_time_ms);
    sql.check_form(&sql.parse_condition()?)
}

/// The text of a `where` option, and what its names stand for.
struct Where<'a> {
    sql: Sql<'a>,
    /// The table whose partition fields can be named, if the condition is for one.
    table: Option<&'a TableConfig>,
    now_ms: i64,
}

impl<'a> Deref for Where<'a> {
    type Target = Sql<'a>;

    fn deref(&self) -> &Sql<'a> {
        &self.sql
    }
}

impl<'a> Where<'a> {
    fn new(text: &'a str, schema: &'a Schema, table: Option<&'a TableConfig>, now_ms: i64) -> Self {
        let sql = Sql {
            option: "where",
            text,
            schema,
        };
        Self { sql, table, now_ms }
    }

    fn parse_condition(&self) -> Result<Expr> {
        self.parse("condition", |parser| parser.parse_expr())
    }

    /// Checks that each test in a condition has a name and constants, without looking the name up.
    fn check_form(&self, expr: &Expr) -> Result<()> {
        if is_column(expr) {
            return Ok(());
        }
        match expr {
            Expr::Nested(inner)
            | Expr::UnaryOp {
                op: UnaryOperator::Not,
                expr: inner,
            } => self.check_form(inner),
            Expr::BinaryOp {
                left,
                op: BinaryOperator::And | BinaryOperator::Or,
                right,
            } => {
                self.check_form(left)?;
                self.check_form(right)
            }
            Expr::BinaryOp { left, op, right } if comparison_of(op).is_some() => {
                if is_column(left) {
                    self.check_operands(left, &[right])
                } else {
                    self.check_operands(right, &[left])
                }
            }
            Expr::Between {
                expr, low, high, ..
            } => self.check_operands(expr, &[low, high]),
            Expr::In {
                expr,
                target: InTarget::List(list),
                ..
            } => self.check_operands(expr, &list.iter().collect::<Vec<_>>()),
            Expr::Like {
                any: false,
                expr,
                pattern,
                escape_char: None,
                ..
            } => self.check_operands(expr, &[pattern]),
            Expr::IsNull(column) | Expr::IsNotNull(column) => self.check_operands(column, &[]),
            _ => {
                // Nothing else names a column, so it is checked as it would be for any table.
                self.condition(expr, Polarity::Plain)?;
                Ok(())
            }
        }
    }

    /// Checks that the operands of one test are a name and constants.
    fn check_operands(&self, column: &Expr, constants: &[&Expr]) -> Result<()> {
        for constant in constants {
            self.constant_text(constant)?;
        }
        if !is_column(column) {
            // Looking it up gives the error that any table would give.
            self.column_ref(column)?;
        }
        Ok(())
    }

    /// The filter for a condition, or for its negation.
    fn condition(&self, expr: &Expr, polarity: Polarity) -> Result<Filter> {
        if is_column(expr) {
            return self.boolean_column(expr, polarity);
        }
        match expr {
            Expr::Nested(inner) => self.condition(inner, polarity),
            Expr::UnaryOp {
                op: UnaryOperator::Not,
                expr,
            } => self.condition(expr, polarity.flipped()),
            Expr::BinaryOp {
                left,
                op: op @ (BinaryOperator::And | BinaryOperator::Or),
                right,
            } => {
                let left = self.condition(left, polarity)?;
                let right = self.condition(right, polarity)?;
                if *op == BinaryOperator::And {
                    Ok(polarity.and(vec![left, right]))
                } else {
                    Ok(polarity.or(vec![left, right]))
                }
            }
            Expr::BinaryOp { left, op, right } => {
                let Some(comparison) = comparison_of(op) else {
                    return Err(self.fault(expr, &format!("the operator {op} is not supported")));
                };
                if is_column(right) && !is_column(left) {
                    self.compare(right, comparison.mirrored(), left, polarity)
                } else {
                    self.compare(left, comparison, right, polarity)
                }
            }
            Expr::Between {
                expr,
                negated,
                low,
                high,
            } => self.between(expr, low, high, polarity.flipped_if(*negated)),
            Expr::In {
                expr,
                target: InTarget::List(list),
                negated,
                ..
            } => self.in_list(expr, list, polarity.flipped_if(*negated)),
            Expr::IsNull(column) => self.null_test(column, polarity),
            Expr::IsNotNull(column) => self.null_test(column, polarity.flipped()),
            Expr::Like {
                negated,
                any: false,
                expr,
                pattern,
                escape_char: None,
            } => self.like(expr, pattern, polarity.flipped_if(*negated)),
            // TRUE is an AND of no parts, and FALSE is an OR of none.
            Expr::Value(constant) => match constant.value {
                SqlValue::Boolean(true) => Ok(polarity.and(Vec::new())),
                SqlValue::Boolean(false) => Ok(polarity.or(Vec::new())),
                _ => Err(self.unsupported_condition(expr)),
            },
            _ => Err(self.unsupported_condition(expr)),
        }
    }

    fn unsupported_condition(&self, expr: &Expr) -> Error {
        let problem = format!(
            "`{expr}` is not supported: use comparisons, IN, BETWEEN, IS NULL, LIKE 'prefix%', \
             AND, OR and NOT"
        );
        self.fault(expr, &problem)
    }

    /// The filter for a column that stands alone as a condition.
    fn boolean_column(&self, column: &Expr, polarity: Polarity) -> Result<Filter> {
        let column_ref = self.column_ref(column)?;
        if column_ref.of_type != PrimitiveType::Boolean {
            let problem = format!("column {column} is not a condition: compare it with a value");
            return Err(self.fault(column, &problem));
        }

        let must_be_true = polarity == Polarity::Plain;
        let value = Value(vec![u8::from(must_be_true)]);
        Ok(filter_on(
            column_ref,
            Test::Compare(Comparison::Equal, value),
        ))
    }

    fn between(
        &self,
        column: &Expr,
        low: &Expr,
        high: &Expr,
        polarity: Polarity,
    ) -> Result<Filter> {
        let from_low = self.compare(column, Comparison::AtLeast, low, polarity)?;
        let to_high = self.compare(column, Comparison::AtMost, high, polarity)?;
        Ok(polarity.and(vec![from_low, to_high]))
    }

    fn in_list(&self, column: &Expr, list: &[Expr], polarity: Polarity) -> Result<Filter> {
        let mut parts = Vec::new();
        for constant in list {
            parts.push(self.compare(column, Comparison::Equal, constant, polarity)?);
        }
        Ok(polarity.or(parts))
    }

    /// The filter for `column IS NULL`, or for its negation.
    fn null_test(&self, column: &Expr, polarity: Polarity) -> Result<Filter> {
        let test = match polarity {
            Polarity::Plain => Test::IsNull,
            Polarity::Negated => Test::IsNotNull,
        };
        match self.partition_field(column) {
            Some(field) => Ok(field.null_test(test)),
            None => Ok(filter_on(self.column_ref(column)?, test)),
        }
    }

    fn compare(
        &self,
        column: &Expr,
        comparison: Comparison,
        constant: &Expr,
        polarity: Polarity,
    ) -> Result<Filter> {
        let comparison = match polarity {
            Polarity::Plain => comparison,
            Polarity::Negated => comparison.negated(),
        };
        if let Some(field) = self.partition_field(column) {
            let text = self.constant_text(constant)?;
            return field.compare(comparison, &text).ok_or_else(|| {
                let expected = field.example();
                let problem =
                    format!("{constant} is not a value of partition field {column}: {expected}");
                self.fault(constant, &problem)
            });
        }

        let column_ref = self.column_ref(column)?;
        if column_ref.of_type == PrimitiveType::Date
            && let Some(moment) = self.moment(constant)?
        {
            return Ok(moment.compared_with_date(column_ref.field_id, comparison));
        }

        let text = self.constant_text(constant)?;
        let Some(value) = literal::read(&text, &column_ref.of_type) else {
            let problem = format!(
                "{constant} is not a value of type {}, which column {column} has",
                column_ref.of_type
            );
            return Err(self.fault(constant, &problem));
        };
        Ok(filter_on(column_ref, Test::Compare(comparison, value)))
    }

    /// The partition field that an expression names, unless a column has that name.
    fn partition_field(&self, name: &Expr) -> Option<NamedField> {
        if self.column_ref(name).is_ok() {
            return None;
        }
        NamedField::find(self.table?, &column_name(name)?)
    }

    /// The time that an expression works out to, if it is one such as `current_date - 7`.
    fn moment(&self, expr: &Expr) -> Result<Option<Moment>> {
        relative::moment(expr, self.now_ms).map_err(|problem| self.fault(expr, problem))
    }

    /// The filter for `column LIKE pattern`, or for its negation. Only the text before the
    /// pattern's first symbol is tested, so the filter may pass more values than the pattern does.
    fn like(&self, column: &Expr, pattern: &Expr, polarity: Polarity) -> Result<Filter> {
        let column_ref = self.column_ref(column)?;
        let text = self.constant_text(pattern)?;
        if column_ref.of_type != PrimitiveType::String {
            let problem = format!(
                "LIKE needs a string, and column {column} has type {}",
                column_ref.of_type
            );
            return Err(self.fault(column, &problem));
        }

        let Some(first_symbol) = text.find(PATTERN_SYMBOLS) else {
            return self.compare(column, Comparison::Equal, pattern, polarity);
        };
        let (prefix, rest) = text.split_at(first_symbol);
        let test = if polarity == Polarity::Plain {
            Test::StartsWith(prefix.into())
        } else if rest == "%" {
            Test::DoesNotStartWith(prefix.into())
        } else {
            // A value with the prefix may still differ from the rest of the pattern.
            Test::IsNotNull
        };
        Ok(filter_on(column_ref, test))
    }

    /// The text of a constant, without its quotes, brackets, cast or type name.
    fn constant_text(&self, expr: &Expr) -> Result<String> {
        if let Some(moment) = self.moment(expr)? {
            return Ok(moment.to_string());
        }
        match expr {
            Expr::Nested(inner)
            | Expr::Cast { expr: inner, .. }
            | Expr::UnaryOp {
                op: UnaryOperator::Plus,
                expr: inner,
            } => self.constant_text(inner),
            Expr::UnaryOp {
                op: UnaryOperator::Minus,
                expr: inner,
            } => Ok(format!("-{}", self.constant_text(inner)?)),
            Expr::Value(constant) => self.value_text(expr, &constant.value),
            Expr::TypedString(typed) => self.value_text(expr, &typed.value.value),
            // Spark's procedures take strings in double quotes.
            Expr::Identifier(name)
                if name.quote_style == Some('"') && self.column_ref(expr).is_err() =>
            {
                Ok(name.value.clone())
            }
            _ => {
                let problem = format!(
                    "expected a constant, not `{expr}`; text and dates go in single quotes"
                );
                Err(self.fault(expr, &problem))
            }
        }
    }

    /// The text of the value that `expr` holds.
    fn value_text(&self, expr: &Expr, value: &SqlValue) -> Result<String> {
        match value {
            SqlValue::Number(text, _)
            | SqlValue::SingleQuotedString(text)
            | SqlValue::HexStringLiteral(text) => Ok(text.clone()),
            SqlValue::Boolean(flag) => Ok(flag.to_string()),
            SqlValue::Null => Err(self.fault(expr, "nothing equals NULL: use IS NULL")),
            _ => Err(self.fault(expr, &format!("the constant {expr} is not supported"))),
        }
    }
}

impl Polarity {
    fn flipped(self) -> Self {
        match self {
            Self::Plain => Self::Negated,
            Self::Negated => Self::Plain,
        }
    }

    /// The polarity inside a test that may have a NOT of its own, as `NOT IN` has.
    fn flipped_if(self, has_not: bool) -> Self {
        if has_not { self.flipped() } else { self }
    }

    /// Joins the parts of an AND, which already have this polarity. Under a NOT it becomes an OR.
    fn and(self, parts: Vec<Filter>) -> Filter {
        match self {
            Self::Plain => Filter::All(parts),
            Self::Negated => Filter::Any(parts),
        }
    }

    /// Joins the parts of an OR, which already have this polarity. Under a NOT it becomes an AND.
    fn or(self, parts: Vec<Filter>) -> Filter {
        match self {
            Self::Plain => Filter::Any(parts),
            Self::Negated => Filter::All(parts),
        }
    }
}

fn filter_on(column_ref: ColumnRef, test: Test) -> Filter {
    Filter::Test {
        field_id: column_ref.field_id,
        of_type: column_ref.of_type,
        test,
    }
}

fn comparison_of(operator: &BinaryOperator) -> Option<Comparison> {
    match operator {
        BinaryOperator::Lt => Some(Comparison::Below),
        BinaryOperator::LtEq => Some(Comparison::AtMost),
        BinaryOperator::Eq => Some(Comparison::Equal),
        BinaryOperator::NotEq => Some(Comparison::Unequal),
        BinaryOperator::GtEq => Some(Comparison::AtLeast),
        BinaryOperator::Gt => Some(Comparison::Above),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_form_of_a_condition_is_judged_without_a_table() {
        for sound in [
            "flag",
            "NOT (a.b >= 1 OR 'x' = c)",
            "d BETWEEN DATE '2024-01-01' AND '2025-01-01'",
            "e IN (1)",
            "d >= current_date - 7",
        ] {
            assert!(check_form(sound).is_ok(), "{sound}");
        }
        for unsound in [
            "lower(a) = 'x'",
            "a = b",
            "d >= current_date - x",
            "a + 1",
            "a = NULL",
            "a = 1 AND f(b)",
        ] {
            assert!(check_form(unsound).is_err(), "{unsound}");
        }
    }
}
