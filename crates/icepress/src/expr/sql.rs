//! What the options that are typed as SQL share: parsing, finding columns, and errors that point at
//! the fault.

use iceberg::spec::{PrimitiveType, Schema, Type};
use sqlparser::ast::{Expr, Spanned};
use sqlparser::dialect::GenericDialect;
use sqlparser::keywords::Keyword;
use sqlparser::parser::{Parser, ParserError};
use sqlparser::tokenizer::{Location, Token, Tokenizer};

use crate::runtime::error::{Error, Result};
use crate::runtime::limits::{MAX_SQL_DEPTH, MAX_SQL_OPERATORS};

/// A column's name is suggested for an unknown one only if their [`similarity`] is above this.
const SUGGESTION_THRESHOLD: u32 = 750;

/// The text of one option, and the schema that it speaks of.
pub(crate) struct Sql<'a> {
    /// The option's name, with which errors begin.
    pub option: &'a str,
    pub text: &'a str,
    pub schema: &'a Schema,
}

/// A column that an expression names: a primitive one, outside lists and maps.
pub(crate) struct ColumnRef {
    pub field_id: i32,
    pub of_type: PrimitiveType,
}

impl Sql<'_> {
    /// Parses all of the text with `read`. `thing` is what errors call the result, such as
    /// "condition".
    pub(crate) fn parse<T>(
        &self,
        thing: &str,
        read: impl FnOnce(&mut Parser) -> Result<T, ParserError>,
    ) -> Result<T> {
        parse_whole(self.text, thing, read).map_err(|error| self.syntax_error(&error))
    }

    /// Finds the column that an expression names. If no name matches exactly, case is ignored.
    pub(crate) fn column_ref(&self, expr: &Expr) -> Result<ColumnRef> {
        let Some(name) = column_name(expr) else {
            return Err(self.fault(expr, &format!("expected a column's name, not `{expr}`")));
        };

        let exact = self.schema.field_by_name(&name);
        let field = exact.or_else(|| self.schema.field_by_name_case_insensitive(&name));
        let Some(field) = field else {
            let hint = match self.nearest_name(&name) {
                Some(nearest) => format!("; did you mean {nearest}?"),
                None => String::new(),
            };
            return Err(self.fault(expr, &format!("the table has no column {name}{hint}")));
        };

        // Only the fields outside lists and maps have accessors.
        if let Type::Primitive(of_type) = &*field.field_type
            && self.schema.accessor_by_field_id(field.id).is_some()
        {
            return Ok(ColumnRef {
                field_id: field.id,
                of_type: of_type.clone(),
            });
        }
        let kind = match *field.field_type {
            Type::Variant(_) => "a variant, a geometry or a geography",
            _ => "nested or repeated",
        };
        let problem = format!("column {name} is {kind}, so it cannot be used here");
        Err(self.fault(expr, &problem))
    }

    /// An error that points at an expression.
    pub(crate) fn fault(&self, expr: &Expr, problem: &str) -> Error {
        self.fault_at(expr.span().start, problem)
    }

    /// The column's name that is most like an unknown one, if it is close enough to suggest.
    fn nearest_name(&self, unknown: &str) -> Option<&str> {
        let names = self.schema.field_id_to_name_map().values();
        // The name breaks a tie, so that the answer does not depend on the map's order.
        let nearest = names.max_by_key(|&name| (similarity(name, unknown), name))?;
        if similarity(nearest, unknown) > SUGGESTION_THRESHOLD {
            Some(nearest)
        } else {
            None
        }
    }

    /// Turns the parser's error, which has its place only in its text, into one that points there.
    fn syntax_error(&self, error: &ParserError) -> Error {
        let message = error.to_string().replace("sql parser error: ", "");
        let (problem, place) = message.rsplit_once(" at Line: ").unwrap_or((&message, ""));
        let place = parse_place(place).unwrap_or(Location::empty());
        self.fault_at(place, problem)
    }

    /// An error that shows the line, with a mark under the fault. A fault with no place is marked
    /// at the end of the text.
    fn fault_at(&self, place: Location, problem: &str) -> Error {
        let mut line = self.text.lines().last().unwrap_or_default();
        let mut column = line.chars().count() + 1;

        // Lines count from 1, and an empty location has line 0.
        if let Some(line_index) = (place.line as usize).checked_sub(1) {
            line = self.text.lines().nth(line_index).unwrap_or(line);
            column = place.column as usize;
        }

        Error::invalid(format!(
            "{}, at column {column}: {problem}\n  {line}\n  {}^",
            self.option,
            " ".repeat(column.saturating_sub(1))
        ))
    }
}

/// Whether an expression is a name, such as `a` or `a.b`.
pub(crate) fn is_column(expr: &Expr) -> bool {
    matches!(expr, Expr::Identifier(_) | Expr::CompoundIdentifier(_))
}

/// The name that an expression is, with dots between its parts, if it is one.
pub(crate) fn column_name(expr: &Expr) -> Option<String> {
    match expr {
        Expr::Identifier(name) => Some(name.value.clone()),
        Expr::CompoundIdentifier(parts) => {
            let parts: Vec<&str> = parts.iter().map(|part| part.value.as_str()).collect();
            Some(parts.join("."))
        }
        _ => None,
    }
}

/// Parses text with `read`, within the limits on its size, and fails if any of it is left over.
fn parse_whole<T>(
    text: &str,
    thing: &str,
    read: impl FnOnce(&mut Parser) -> Result<T, ParserError>,
) -> Result<T, ParserError> {
    let tokens = Tokenizer::new(&GenericDialect, text).tokenize_with_location()?;
    let operators = tokens.iter().filter(|token| is_operator(&token.token));
    if operators.count() as u64 > MAX_SQL_OPERATORS {
        return Err(ParserError::ParserError(format!(
            "it has over the limit of {MAX_SQL_OPERATORS} operators"
        )));
    }

    let mut parser = Parser::new(&GenericDialect)
        .with_recursion_limit(MAX_SQL_DEPTH)
        .with_tokens_with_locations(tokens);
    let parsed = read(&mut parser)?;

    let next = parser.peek_token();
    if next.token != Token::EOF {
        return parser.expected(&format!("the end of the {thing}"), next);
    }
    Ok(parsed)
}

/// Whether a token counts toward [`MAX_SQL_OPERATORS`].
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

/// Parses the end of the parser's message, such as `1, Column: 7`.
fn parse_place(text: &str) -> Option<Location> {
    let (line, column) = text.split_once(", Column: ")?;
    Some(Location::new(line.parse().ok()?, column.parse().ok()?))
}

/// How alike two names are, from 0 to 1000.
fn similarity(known: &str, unknown: &str) -> u32 {
    (strsim::jaro_winkler(known, unknown) * 1000.0) as u32
}
