//! Reads `a DESC NULLS FIRST, bucket(16, b)`, `zorder(a, b)` and `hilbert(a, b)`, as Spark spells
//! them.

use iceberg::spec::{Schema, Transform, Type};
use sqlparser::ast::{
    Expr, FunctionArg, FunctionArgExpr, FunctionArguments, OrderByOptions, OrderBySort,
};
use sqlparser::parser::Parser;

use super::field::{SortField, can_apply};
use crate::expr::sql::{Sql, is_column};
use crate::runtime::error::Result;

const Z_ORDER: &str = "zorder";
const HILBERT: &str = "hilbert";

/// What the text of the option `sort-order` says.
pub(super) struct ParsedOrder {
    pub fields: Vec<SortField>,
    /// Whether the text is a call of `zorder` or of `hilbert`.
    pub is_interleaved: bool,
    pub is_hilbert: bool,
}

/// A function call whose arguments are all plain expressions.
struct Call<'a> {
    /// The function's name, in lower case.
    name: String,
    arguments: Vec<&'a Expr>,
}

/// Reads the option `sort-order`, and looks its columns up in `schema`.
pub(super) fn parse(text: &str, schema: &Schema) -> Result<ParsedOrder> {
    let sql = Sql {
        option: "sort-order",
        text,
        schema,
    };
    let items = sql.parse("sort order", |parser| {
        parser.parse_comma_separated(Parser::parse_order_by_expr)
    })?;

    let no_direction = OrderByOptions::default();
    for item in &items {
        let Some(curve) = Call::of(&item.expr).filter(Call::is_curve) else {
            continue;
        };
        if items.len() > 1 || item.options != no_direction || curve.arguments.is_empty() {
            let name = &curve.name;
            let problem = format!("{name}(a, b) must be the whole order, and takes no direction");
            return Err(sql.fault(&item.expr, &problem));
        }

        let mut fields = Vec::new();
        for argument in curve.arguments {
            fields.push(sort_field(&sql, argument, &no_direction)?);
        }
        return Ok(ParsedOrder {
            fields,
            is_interleaved: true,
            is_hilbert: curve.name == HILBERT,
        });
    }

    let mut fields = Vec::new();
    for item in &items {
        fields.push(sort_field(&sql, &item.expr, &item.options)?);
    }
    Ok(ParsedOrder {
        fields,
        is_interleaved: false,
        is_hilbert: false,
    })
}

fn sort_field(sql: &Sql<'_>, expr: &Expr, options: &OrderByOptions) -> Result<SortField> {
    let Some((transform, column)) = transform_and_column(expr) else {
        let problem = format!(
            "cannot sort by `{expr}`: use a column, bucket(N, column), truncate(N, column), or \
             year, month, day or hour of a column"
        );
        return Err(sql.fault(expr, &problem));
    };

    let column_ref = sql.column_ref(column)?;
    if !can_apply(transform, &Type::Primitive(column_ref.of_type.clone())) {
        let of_type = &column_ref.of_type;
        let problem = format!("{transform} does not apply to {column}, of type {of_type}");
        return Err(sql.fault(expr, &problem));
    }

    let is_descending = match options.sort {
        None | Some(OrderBySort::Asc) => false,
        Some(OrderBySort::Desc) => true,
        Some(_) => return Err(sql.fault(expr, "a direction is ASC or DESC")),
    };
    Ok(SortField {
        source_id: column_ref.field_id,
        transform,
        is_descending,
        nulls_first: options.nulls_first.unwrap_or(!is_descending),
    })
}

/// Reads a bare column, or a transform of one. A width may come before or after its column.
fn transform_and_column(expr: &Expr) -> Option<(Transform, &Expr)> {
    if is_column(expr) {
        return Some((Transform::Identity, expr));
    }

    let call = Call::of(expr)?;
    let (column, width) = match call.arguments[..] {
        [column] => (column, None),
        [column, width] | [width, column] if is_column(column) => {
            (column, Some(parse_width(width)?))
        }
        _ => return None,
    };
    let transform = match (call.name.as_str(), width) {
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

/// Reads the number in `bucket` or `truncate`, which must fit Iceberg's `int` and not be negative.
fn parse_width(expr: &Expr) -> Option<u32> {
    let width: i32 = expr.to_string().parse().ok()?;
    u32::try_from(width).ok()
}

impl<'a> Call<'a> {
    fn is_curve(&self) -> bool {
        self.name == Z_ORDER || self.name == HILBERT
    }

    fn of(expr: &'a Expr) -> Option<Self> {
        let Expr::Function(function) = expr else {
            return None;
        };
        let FunctionArguments::List(list) = &function.args else {
            return None;
        };

        let mut arguments = Vec::new();
        for argument in &list.args {
            let FunctionArg::Unnamed(FunctionArgExpr::Expr(expr)) = argument else {
                return None;
            };
            arguments.push(expr);
        }
        Some(Self {
            name: function.name.to_string().to_lowercase(),
            arguments,
        })
    }
}
