//! From text to `sqlparser`'s tree, and the places of that tree's parts.

use sqlparser::ast::{self, ObjectName, ObjectNamePart};
use sqlparser::dialect::GenericDialect;
use sqlparser::keywords::Keyword;
use sqlparser::parser::{Parser, ParserError};
use sqlparser::tokenizer::{Span, Token, TokenWithSpan, Tokenizer, Whitespace};

use crate::base::error::{Error, Result};
use crate::base::util::{clipped, printable};
use crate::query::tree::Position;

/// The parser and its tree use the stack, and these keep them within that of the jail.
const MAX_TOKENS: usize = 6000;
const MAX_NESTING: usize = 36;

pub const START: Position = Position { line: 1, column: 1 };

pub fn statement(text: &str) -> Result<Box<ast::Query>> {
    let mut parser = parser(text)?;
    while parser.consume_token(&Token::SemiColon) {}
    let first = parser.peek_token();
    if let Token::Word(word) = &first.token
        && !["select", "with", "from"].contains(&word.value.to_lowercase().as_str())
    {
        return Err(place(first.span).error(
            "only SELECT is answered, as the table cannot be changed. `liop describe` lists the \
             tables and their columns",
        ));
    }
    let query = parser.parse_query();
    ended(
        query,
        parser,
        "one statement is answered at a time; UNION ALL joins the rows of several",
    )
}

pub fn condition(text: &str) -> Result<ast::Expr> {
    let mut parser = parser(text)?;
    _ = parser.parse_keyword(Keyword::WHERE);
    let condition = parser.parse_expr();
    ended(condition, parser, "join several conditions with AND")
}

pub fn place(span: Span) -> Position {
    Position {
        line: span.start.line as u32,
        column: span.start.column as u32,
    }
}

/// Where an expression starts, if that is known. The parser's own way to tell uses much stack.
pub fn start_of(mut expr: &ast::Expr) -> Option<Position> {
    use ast::Expr::*;
    let span = loop {
        expr = match expr {
            Identifier(name) => break name.span,
            CompoundIdentifier(names) => break names.first()?.span,
            Value(value) => break value.span,
            TypedString(typed) => break typed.value.span,
            Function(function) => break last_part(&function.name)?.span,
            Case { case_token, .. } => break case_token.0.span,
            Subquery(query)
            | Exists {
                subquery: query, ..
            } => return start_of_query(query),
            Interval(interval) => &interval.value,
            Rollup(sets) | Cube(sets) | GroupingSets(sets) => sets.iter().flatten().next()?,
            BinaryOp { left, .. } | AnyOp { left, .. } | AllOp { left, .. } => left,
            IsDistinctFrom(inner, _) | IsNotDistinctFrom(inner, _) | Nested(inner) => inner,
            IsNull(inner) | IsNotNull(inner) | IsTrue(inner) | IsNotTrue(inner) => inner,
            IsFalse(inner) | IsNotFalse(inner) => inner,
            UnaryOp { expr, .. } | Cast { expr, .. } | In { expr, .. } | Between { expr, .. } => {
                expr
            }
            Like { expr, .. }
            | ILike { expr, .. }
            | SimilarTo { expr, .. }
            | RLike { expr, .. } => expr,
            Extract { expr, .. } | Floor { expr, .. } | Ceil { expr, .. } => expr,
            Substring { expr, .. } | Trim { expr, .. } | Position { expr, .. } => expr,
            _ => return None,
        };
    };
    Some(place(span)).filter(|at| at.line != 0)
}

pub fn start_of_query(query: &ast::Query) -> Option<Position> {
    let mut body = &*query.body;
    loop {
        body = match body {
            ast::SetExpr::Select(select) => {
                return Some(place(select.select_token.0.span)).filter(|at| at.line != 0);
            }
            ast::SetExpr::Query(inner) => &inner.body,
            ast::SetExpr::SetOperation { left, .. } => left,
            _ => return None,
        };
    }
}

/// A name without the schema before it.
pub fn last_part(name: &ObjectName) -> Option<&ast::Ident> {
    match name.0.last()? {
        ObjectNamePart::Identifier(name) => Some(name),
        ObjectNamePart::Function(_) => None,
    }
}

fn parser(text: &str) -> Result<Parser<'static>> {
    let mut tokens = Tokenizer::new(&GenericDialect {}, text)
        .tokenize_with_location()
        .map_err(|error| {
            let at = place(Span::new(error.location, error.location));
            at.error(printable(&clipped(&error.message, 200)))
        })?;
    tokens.retain(|it| !matches!(it.token, Token::Whitespace(_)));
    if tokens.len() > MAX_TOKENS {
        return Err(START.error(format!(
            "a statement has at most {MAX_TOKENS} words and signs"
        )));
    }
    // The parser would take the brackets of `INTERVAL (3) MONTH` for those of a type.
    for at in 0..tokens.len() {
        let next = Vec::from_iter(tokens[at..].iter().take(4).map(|it| &it.token));
        if let [
            Token::Word(word),
            Token::LParen,
            Token::Number(..),
            Token::RParen,
        ] = next[..]
            && word.keyword == Keyword::INTERVAL
        {
            tokens[at + 1].token = Token::Whitespace(Whitespace::Space);
            tokens[at + 3].token = Token::Whitespace(Whitespace::Space);
        }
    }
    for TokenWithSpan { token, span } in &mut tokens {
        // The parser binds `^` too loosely and `||` too tightly, and these two rightly.
        *token = match token {
            Token::Caret => Token::CaretAt,
            Token::StringConcat => Token::Pipe,
            Token::CaretAt | Token::Pipe => {
                return Err(
                    place(*span).error(format!("`{token}` is not supported; write OR or LIKE"))
                );
            }
            _ => continue,
        };
    }
    Ok(Parser::new(&GenericDialect {})
        .with_recursion_limit(MAX_NESTING)
        .with_tokens_with_locations(tokens))
}

/// What was parsed, if nothing but semicolons follows it.
fn ended<T>(parsed: Result<T, ParserError>, mut parser: Parser, advice: &str) -> Result<T> {
    let parsed = parsed.map_err(|error| syntax_error(error, &parser))?;
    let mut has_ended = false;
    while parser.consume_token(&Token::SemiColon) {
        has_ended = true;
    }
    let next = parser.peek_token();
    match next.token {
        Token::EOF => Ok(parsed),
        _ if has_ended => Err(place(next.span).error(advice)),
        token => Err(place(next.span).error(format!(
            "`{}` was not expected here. Check for a missing comma or bracket, and put a name that \
             has spaces in double quotes",
            printable(&clipped(&token.to_string(), 40))
        ))),
    }
}

fn syntax_error(error: ParserError, parser: &Parser) -> Error {
    let spans = [
        parser.peek_token().span,
        parser.get_current_token().span,
        parser.get_previous_token().span,
    ];
    let mut at = spans
        .map(place)
        .into_iter()
        .find(|at| at.line != 0)
        .unwrap_or(START);
    let message = match error {
        ParserError::RecursionLimitExceeded => {
            return at.error("this is nested too deeply; name some of its parts with WITH");
        }
        ParserError::TokenizerError(message) | ParserError::ParserError(message) => message,
    };
    let (what, told) = message.rsplit_once(" at Line: ").unwrap_or((&message, ""));
    if let Some((line, column)) = told.split_once(", Column: ")
        && let (Ok(line), Ok(column)) = (line.parse(), column.parse())
    {
        at = Position { line, column };
    }
    let what = what
        .replace("Expected:", "expected")
        .replace("found: EOF", "and the text ends");
    at.error(format!(
        "this is not valid SQL: {}",
        printable(&clipped(&what, 200))
    ))
}
