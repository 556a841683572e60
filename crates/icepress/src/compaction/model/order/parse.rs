//! Reads `a DESC NULLS FIRST, bucket(16, b)` and `zorder(a, b)`, as Spark spells them.

use iceberg::spec::{Schema, Transform, Type};
use sqlparser::ast::{
    Expr, FunctionArg, FunctionArgExpr, FunctionArguments, OrderByOptions, OrderBySort,
};
use sqlparser::parser::Parser;

use super::field::{SortField, can_apply};
use crate::expr::sql::{Sql, is_column};
use crate::runtime::error::Result;

/// Gives the fields, and whether they are interleaved.
pub(super) fn parse(text: &str, schema: &Schema) -> Result<(Vec<SortField>, bool)> {
    let sql = Sql {
        option: "sort-order",
        text,
        schema,
    };
    let items = sql.parse("sort order", |parser| {
        parser.parse_comma_separated(Parser::parse_order_by_expr)
    })?;
    let plain = OrderByOptions::default();
    for item in &items {
        let Some((_, columns)) = call(&item.expr).filter(|(name, _)| name == "zorder") else {
            continue;
        };
        if items.len() > 1 || item.options != plain || columns.is_empty() {
            return Err(sql.fault(
                &item.expr,
                "zorder(a, b) must be the whole order, and takes no direction",
            ));
        }
        return Ok((
            columns
                .iter()
                .map(|column| field(&sql, column, &plain))
                .collect::<Result<_>>()?,
            true,
        ));
    }
    Ok((
        items
            .iter()
            .map(|item| field(&sql, &item.expr, &item.options))
            .collect::<Result<_>>()?,
        false,
    ))
}

fn field(sql: &Sql<'_>, expr: &Expr, options: &OrderByOptions) -> Result<SortField> {
    let wrong = || {
        let forms = "a column, bucket(N, column), truncate(N, column), or year, month, day or hour of a column";
        sql.fault(expr, &format!("cannot sort by `{expr}`: use {forms}"))
    };
    let (transform, column) = if is_column(expr) {
        (Transform::Identity, expr)
    } else {
        transformed(expr).ok_or_else(wrong)?
    };
    let subject = sql.subject(column)?;
    if !can_apply(transform, &Type::Primitive(subject.of_type.clone())) {
        return Err(sql.fault(
            expr,
            &format!(
                "{transform} does not apply to {column}, of type {}",
                subject.of_type
            ),
        ));
    }
    let is_descending = match options.sort {
        None | Some(OrderBySort::Asc) => false,
        Some(OrderBySort::Desc) => true,
        Some(_) => return Err(sql.fault(expr, "a direction is ASC or DESC")),
    };
    let nulls_first = options.nulls_first.unwrap_or(!is_descending);
    Ok(SortField {
        source_id: subject.field_id,
        transform,
        is_descending,
        nulls_first,
    })
}

fn transformed(expr: &Expr) -> Option<(Transform, &Expr)> {
    let (name, arguments) = call(expr)?;
    let (column, width) = match arguments[..] {
        [column] => (column, None),
        [column, width] | [width, column] if is_column(column) => (
            column,
            Some(width.to_string().parse::<i32>().ok()?.try_into().ok()?),
        ),
        _ => return None,
    };
    let transform = match (name.as_str(), width) {
        ("bucket", Some(count)) => Transform::Bucket(count),
        ("truncate", Some(width)) => Transform::Truncate(width),
        ("identity", None) => Transform::Identity,
        ("year" | "years", None) => Transform::Year,
        ("month" | "months", None) => Transform::Month,
        ("day" | "days" | "date", None) => Transform::Day,
        ("hour" | "hours" | "date_hour", None) => Transform::Hour,
        _ => return None,
    };
    Some((transform, column))
}

/// The name, in lower case, and the arguments of a plain function call.
fn call(expr: &Expr) -> Option<(String, Vec<&Expr>)> {
    let Expr::Function(function) = expr else {
        return None;
    };
    let FunctionArguments::List(list) = &function.args else {
        return None;
    };
    let arguments = list.args.iter().map(|argument| match argument {
        FunctionArg::Unnamed(FunctionArgExpr::Expr(expr)) => Some(expr),
        _ => None,
    });
    Some((
        function.name.to_string().to_lowercase(),
        arguments.collect::<Option<_>>()?,
    ))
}
