//! What the options that are typed as SQL share: parsing, finding columns, and errors that point at the fault.

use iceberg::spec::{PrimitiveType, Schema, Type};
use sqlparser::ast::{Expr, Spanned};
use sqlparser::dialect::GenericDialect;
use sqlparser::keywords::Keyword;
use sqlparser::parser::{Parser, ParserError};
use sqlparser::tokenizer::{Location, Token, Tokenizer};

use crate::runtime::error::{Error, Result};
use crate::runtime::limits::{MAX_SQL_DEPTH, MAX_SQL_OPERATORS};

/// The text of one option, and the schema that it speaks of.
pub(crate) struct Sql<'a> {
    pub option: &'a str,
    pub text: &'a str,
    pub schema: &'a Schema,
}

/// A primitive column outside lists and maps.
pub(crate) struct Subject {
    pub field_id: i32,
    pub of_type: PrimitiveType,
}

impl Sql<'_> {
    /// Reads all of the text as one `thing`.
    pub(crate) fn parse<T>(
        &self,
        thing: &str,
        read: impl FnOnce(&mut Parser) -> Result<T, ParserError>,
    ) -> Result<T> {
        let whole = || {
            let tokens = Tokenizer::new(&GenericDialect, self.text).tokenize_with_location()?;
            if tokens
                .iter()
                .filter(|token| is_operator(&token.token))
                .count() as u64
                > MAX_SQL_OPERATORS
            {
                return Err(ParserError::ParserError(format!(
                    "it has over the limit of {MAX_SQL_OPERATORS} operators"
                )));
            }
            let parser = Parser::new(&GenericDialect).with_recursion_limit(MAX_SQL_DEPTH);
            let mut parser = parser.with_tokens_with_locations(tokens);
            let parsed = read(&mut parser)?;
            let rest = parser.peek_token();
            if rest.token == Token::EOF {
                Ok(parsed)
            } else {
                parser.expected(&format!("the end of the {thing}"), rest)
            }
        };
        whole().map_err(|error: ParserError| {
            let message = error.to_string().replace("sql parser error: ", "");
            let (problem, place) = message.rsplit_once(" at Line: ").unwrap_or((&message, ""));
            let place = place.split_once(", Column: ").and_then(|(line, column)| {
                Some(Location::new(line.parse().ok()?, column.parse().ok()?))
            });
            self.fault_at(place.unwrap_or(Location::empty()), problem)
        })
    }

    pub(crate) fn subject(&self, expr: &Expr) -> Result<Subject> {
        let name = match expr {
            Expr::Identifier(name) => name.value.clone(),
            Expr::CompoundIdentifier(parts) => parts
                .iter()
                .map(|part| part.value.as_str())
                .collect::<Vec<_>>()
                .join("."),
            _ => return Err(self.fault(expr, &format!("expected a column's name, not `{expr}`"))),
        };
        let Some(field) = self
            .schema
            .field_by_name(&name)
            .or_else(|| self.schema.field_by_name_case_insensitive(&name))
        else {
            let path_match = |known: &&String| (strsim::jaro_winkler(known, &name) * 1000.0) as u32;
            let nearest = self
                .schema
                .field_id_to_name_map()
                .values()
                .max_by_key(|known| (path_match(known), *known))
                .filter(|known| path_match(known) > 750);
            let hint = nearest
                .map(|nearest| format!("; did you mean {nearest}?"))
                .unwrap_or_default();
            return Err(self.fault(expr, &format!("the table has no column {name}{hint}")));
        };
        match &*field.field_type {
            Type::Primitive(of_type) if self.schema.accessor_by_field_id(field.id).is_some() => {
                Ok(Subject {
                    field_id: field.id,
                    of_type: of_type.clone(),
                })
            }
            _ => Err(self.fault(
                expr,
                &format!("column {name} is nested or repeated, so it cannot be used here"),
            )),
        }
    }

    pub(crate) fn fault(&self, expr: &Expr, problem: &str) -> Error {
        self.fault_at(expr.span().start, problem)
    }

    /// Shows the line with a mark under the fault. One with no place is at the end.
    fn fault_at(&self, place: Location, problem: &str) -> Error {
        let line = self
            .text
            .lines()
            .nth((place.line as usize).wrapping_sub(1))
            .or(self.text.lines().last())
            .unwrap_or_default();
        let column = if place.line == 0 {
            line.chars().count() + 1
        } else {
            place.column as usize
        };
        Error::invalid(format!(
            "{}, at column {column}: {problem}\n  {line}\n  {}^",
            self.option,
            " ".repeat(column.saturating_sub(1))
        ))
    }
}

fn is_operator(token: &Token) -> bool {
    match token {
        Token::Word(word) => word.keyword != Keyword::NoKeyword,
        Token::Whitespace(_)
        | Token::Comma
        | Token::RParen
        | Token::Number(..)
        | Token::SingleQuotedString(_) => false,
        _ => true,
    }
}

pub(crate) fn is_column(expr: &Expr) -> bool {
    matches!(expr, Expr::Identifier(_) | Expr::CompoundIdentifier(_))
}
