//! From SQL to a [`Filter`].

use iceberg::spec::{PrimitiveType, Schema};
use sqlparser::ast::{BinaryOperator, Expr, InTarget, UnaryOperator, Value as SqlValue};

use super::{Comparison, Filter, Test, literal};
use crate::expr::sql::{Sql, Subject, is_column};
use crate::runtime::error::{Error, Result};
use crate::spec::value::Value;

pub(super) fn parse(text: &str, schema: &Schema) -> Result<Filter> {
    let sql = Sql {
        option: "where",
        text,
        schema,
    };
    sql.condition(
        &sql.parse("condition", |parser| parser.parse_expr())?,
        false,
    )
}

/// Refuses a condition that no table could accept, whatever its columns.
pub(crate) fn check_form(text: &str) -> Result<()> {
    let schema = &Schema::builder().build().map_err(Error::other)?;
    let sql = Sql {
        option: "where",
        text,
        schema,
    };
    sql.check_form(&sql.parse("condition", |parser| parser.parse_expr())?)
}

impl Sql<'_> {
    fn check_form(&self, expr: &Expr) -> Result<()> {
        let (column, constants): (&Expr, Vec<&Expr>) = match expr {
            Expr::Nested(inner)
            | Expr::UnaryOp {
                op: UnaryOperator::Not,
                expr: inner,
            } => {
                return self.check_form(inner);
            }
            Expr::BinaryOp {
                left,
                op: BinaryOperator::And | BinaryOperator::Or,
                right,
            } => {
                self.check_form(left)?;
                return self.check_form(right);
            }
            Expr::BinaryOp { left, op, right } if Comparison::of(op).is_some() => {
                if is_column(left) {
                    (left, vec![right])
                } else {
                    (right, vec![left])
                }
            }
            Expr::Between {
                expr, low, high, ..
            } => (expr, vec![low, high]),
            Expr::In {
                expr,
                target: InTarget::List(list),
                ..
            } => (expr, list.iter().collect()),
            Expr::Like {
                any: false,
                expr,
                pattern,
                escape_char: None,
                ..
            } => (expr, vec![pattern]),
            Expr::IsNull(column) | Expr::IsNotNull(column) => (column, Vec::new()),
            _ if is_column(expr) => return Ok(()),
            // Nothing else names a column, so it is judged as it would be for any table.
            _ => return self.condition(expr, false).map(drop),
        };
        for constant in constants {
            self.literal(constant)?;
        }
        if is_column(column) {
            Ok(())
        } else {
            self.subject(column).map(drop)
        }
    }

    fn condition(&self, expr: &Expr, is_negated: bool) -> Result<Filter> {
        let join = |is_and: bool, is_negated: bool, parts: Vec<Filter>| {
            if is_and != is_negated {
                Filter::All(parts)
            } else {
                Filter::Any(parts)
            }
        };
        match expr {
            Expr::Nested(inner) => self.condition(inner, is_negated),
            Expr::UnaryOp { op: UnaryOperator::Not, expr } => self.condition(expr, !is_negated),
            Expr::BinaryOp { left, op: op @ (BinaryOperator::And | BinaryOperator::Or), right } => Ok(join(
                *op == BinaryOperator::And,
                is_negated,
                vec![self.condition(left, is_negated)?, self.condition(right, is_negated)?],
            )),
            Expr::BinaryOp { left, op, right } => {
                let comparison = Comparison::of(op)
                    .ok_or_else(|| self.fault(expr, &format!("the operator {op} is not supported")))?;
                match is_column(right) && !is_column(left) {
                    true => self.compare(right, comparison.mirrored(), left, is_negated),
                    false => self.compare(left, comparison, right, is_negated),
                }
            }
            Expr::Between { expr, negated, low, high } => {
                let is_negated = is_negated != *negated;
                let ends = [(Comparison::AtLeast, low), (Comparison::AtMost, high)];
                let ends = ends.iter().map(|(comparison, end)| self.compare(expr, *comparison, end, is_negated));
                Ok(join(true, is_negated, ends.collect::<Result<_>>()?))
            }
            Expr::In { expr, target: InTarget::List(list), negated, .. } => {
                let is_negated = is_negated != *negated;
                Ok(join(
                    false,
                    is_negated,
                    list.iter()
                        .map(|item| self.compare(expr, Comparison::Equal, item, is_negated))
                        .collect::<Result<_>>()?,
                ))
            }
            Expr::IsNull(column) | Expr::IsNotNull(column) => {
                let wants_null = matches!(expr, Expr::IsNull(_)) != is_negated;
                Ok(self.subject(column)?.test(if wants_null { Test::IsNull } else { Test::IsNotNull }))
            }
            Expr::Like { negated, any: false, expr, pattern, escape_char: None } => {
                self.like(expr, pattern, is_negated != *negated)
            }
            Expr::Value(value) if matches!(value.value, SqlValue::Boolean(_)) => {
                Ok(join(value.value == SqlValue::Boolean(true), is_negated, Vec::new()))
            }
            _ if is_column(expr) => match self.subject(expr)? {
                flag if flag.of_type == PrimitiveType::Boolean => {
                    Ok(flag.test(Test::Compare(Comparison::Equal, Value(vec![(!is_negated).into()]))))
                }
                _ => Err(self.fault(expr, &format!("column {expr} is not a condition: compare it with a value"))),
            },
            _ => Err(self.fault(
                expr,
                &format!(
                    "`{expr}` is not supported: use comparisons, IN, BETWEEN, IS NULL, LIKE 'prefix%', AND, OR and NOT"
                ),
            )),
        }
    }

    fn compare(
        &self,
        column: &Expr,
        comparison: Comparison,
        constant: &Expr,
        is_negated: bool,
    ) -> Result<Filter> {
        let subject = self.subject(column)?;
        let wrong = || {
            self.fault(
                constant,
                &format!(
                    "{constant} is not a value of type {}, which column {column} has",
                    subject.of_type
                ),
            )
        };
        let value = literal::read(&self.literal(constant)?, &subject.of_type).ok_or_else(wrong)?;
        Ok(subject.test(Test::Compare(
            if is_negated {
                comparison.negated()
            } else {
                comparison
            },
            value,
        )))
    }

    fn like(&self, column: &Expr, pattern: &Expr, is_negated: bool) -> Result<Filter> {
        let (subject, text) = (self.subject(column)?, self.literal(pattern)?);
        if subject.of_type != PrimitiveType::String {
            return Err(self.fault(
                column,
                &format!(
                    "LIKE needs a string, and column {column} has type {}",
                    subject.of_type
                ),
            ));
        }
        let (prefix, rest) = text.split_at(text.find(['%', '_', '\\']).unwrap_or(text.len()));
        match (rest, is_negated) {
            ("", _) => self.compare(column, Comparison::Equal, pattern, is_negated),
            (_, false) => Ok(subject.test(Test::StartsWith(prefix.into()))),
            ("%", true) => Ok(subject.test(Test::DoesNotStartWith(prefix.into()))),
            (_, true) => Ok(subject.test(Test::IsNotNull)),
        }
    }

    fn literal(&self, expr: &Expr) -> Result<String> {
        let value = match expr {
            Expr::Nested(inner)
            | Expr::Cast { expr: inner, .. }
            | Expr::UnaryOp {
                op: UnaryOperator::Plus,
                expr: inner,
            } => return self.literal(inner),
            Expr::UnaryOp {
                op: UnaryOperator::Minus,
                expr,
            } => return Ok(format!("-{}", self.literal(expr)?)),
            Expr::Value(value) => &value.value,
            Expr::TypedString(typed) => &typed.value.value,
            // Spark's procedures take strings in double quotes.
            Expr::Identifier(name)
                if name.quote_style == Some('"') && self.subject(expr).is_err() =>
            {
                return Ok(name.value.clone());
            }
            _ => {
                return Err(self.fault(
                    expr,
                    &format!(
                        "expected a constant, not `{expr}`; text and dates go in single quotes"
                    ),
                ));
            }
        };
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

impl Subject {
    fn test(self, test: Test) -> Filter {
        Filter::Test {
            field_id: self.field_id,
            of_type: self.of_type,
            test,
        }
    }
}

impl Comparison {
    fn of(operator: &BinaryOperator) -> Option<Self> {
        Some(match operator {
            BinaryOperator::Lt => Self::Below,
            BinaryOperator::LtEq => Self::AtMost,
            BinaryOperator::Eq => Self::Equal,
            BinaryOperator::NotEq => Self::Unequal,
            BinaryOperator::GtEq => Self::AtLeast,
            BinaryOperator::Gt => Self::Above,
            _ => return None,
        })
    }

    /// The same comparison with its sides swapped.
    fn mirrored(self) -> Self {
        match self {
            Self::Below => Self::Above,
            Self::AtMost => Self::AtLeast,
            Self::AtLeast => Self::AtMost,
            Self::Above => Self::Below,
            symmetric => symmetric,
        }
    }

    fn negated(self) -> Self {
        match self {
            Self::Below => Self::AtLeast,
            Self::AtMost => Self::Above,
            Self::Equal => Self::Unequal,
            Self::Unequal => Self::Equal,
            Self::AtLeast => Self::Below,
            Self::Above => Self::AtMost,
        }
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
        ] {
            assert!(check_form(sound).is_ok(), "{sound}");
        }
        for unsound in [
            "lower(a) = 'x'",
            "a = b",
            "d >= current_date - 7",
            "a + 1",
            "a = NULL",
            "a = 1 AND f(b)",
        ] {
            assert!(check_form(unsound).is_err(), "{unsound}");
        }
    }
}
