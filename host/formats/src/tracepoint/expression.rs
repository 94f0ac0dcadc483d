//! The small part of C in which an event's `print fmt` computes its arguments.

use super::{
    format::{Format, Record, until_nul},
    printf::Value,
};
use crate::bytes::Bytes;
use std::io::Write;

/// How deeply an expression may nest. The kernel's GFP flags reach about 40.
const MAX_DEPTH: u32 = 200;

#[derive(Debug)]
pub(super) enum Expression {
    Number(i64),
    Text(Vec<u8>),
    Field(usize),
    /// An enum's name that the kernel did not replace with its value.
    Unknown,
    Operator(&'static str, Vec<Expression>),
    Cast(IntegerType, Box<Expression>),
    /// A helper's name, or nothing for a list in braces.
    Call(String, Vec<Expression>),
}

#[derive(Debug, Clone, Copy)]
pub(super) struct IntegerType {
    bits: u32,
    is_signed: bool,
}

impl IntegerType {
    /// A pointer, and any type that is not known, has 64 bits.
    fn named(name: &str) -> Self {
        let has = |words: &[&str]| name.split(' ').any(|word| words.contains(&word.trim_start_matches('_')));
        let bits = if name.contains('*') || has(&["long"]) {
            64
        } else if has(&["char", "u8", "s8"]) {
            8
        } else if has(&["short", "u16", "s16"]) {
            16
        } else if has(&["int", "u32", "s32"]) {
            32
        } else {
            64
        };
        Self { bits, is_signed: !has(&["unsigned", "u8", "u16", "u32"]) }
    }

    fn convert(self, number: i64) -> i64 {
        let unused = 64 - self.bits;
        if self.is_signed {
            number << unused >> unused
        } else {
            (number.cast_unsigned() << unused >> unused).cast_signed()
        }
    }
}

/// Binary operators with their precedence. Longer ones come first, so that `<<` is not read as `<`.
const OPERATORS: [(&str, u8); 18] = [
    ("||", 1),
    ("&&", 2),
    ("==", 6),
    ("!=", 6),
    ("<=", 7),
    (">=", 7),
    ("<<", 8),
    (">>", 8),
    ("|", 3),
    ("^", 4),
    ("&", 5),
    ("<", 7),
    (">", 7),
    ("+", 9),
    ("-", 9),
    ("*", 10),
    ("/", 10),
    ("%", 10),
];

struct Parser<'a> {
    rest: &'a str,
    format: &'a Format,
}

/// Parses expressions separated by commas.
pub(super) fn parse_list(text: &str, format: &Format) -> Option<Vec<Expression>> {
    let mut parser = Parser { rest: text, format };
    let list = parser.list("", 0)?;
    parser.rest.trim().is_empty().then_some(list)
}

/// Reads a string literal's content up to its closing quote, and gives what follows too.
pub(super) fn unescape(text: &str) -> Option<(Vec<u8>, &str)> {
    let mut out = Vec::new();
    let mut bytes = text.bytes().enumerate();
    loop {
        match bytes.next()? {
            (at, b'"') => return Some((out, &text[at + 1..])),
            (_, b'\\') => out.push(match bytes.next()? {
                (_, b'n') => b'\n',
                (_, b't') => b'\t',
                (_, other) => other,
            }),
            (_, byte) => out.push(byte),
        }
    }
}

fn is_word(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_'
}

impl<'a> Parser<'a> {
    fn eat(&mut self, token: &str) -> bool {
        let Some(rest) = self.rest.trim_start().strip_prefix(token) else { return false };
        self.rest = rest;
        true
    }

    fn word(&mut self) -> &'a str {
        let rest = self.rest.trim_start();
        let (word, rest) = rest.split_at(rest.find(|c| !is_word(c)).unwrap_or(rest.len()));
        self.rest = rest;
        word
    }

    fn list(&mut self, close: &str, depth: u32) -> Option<Vec<Expression>> {
        let mut items = Vec::new();
        while close.is_empty() || !self.eat(close) {
            items.push(self.conditional(depth + 1)?);
            if !self.eat(",") {
                return self.eat(close).then_some(items);
            }
        }
        Some(items)
    }

    fn conditional(&mut self, depth: u32) -> Option<Expression> {
        let condition = self.binary(1, depth)?;
        if !self.eat("?") {
            return Some(condition);
        }
        let then = self.conditional(depth + 1)?;
        if !self.eat(":") {
            return None;
        }
        Some(Expression::Operator("?", vec![condition, then, self.conditional(depth + 1)?]))
    }

    fn binary(&mut self, lowest: u8, mut depth: u32) -> Option<Expression> {
        let mut left = self.unary(depth)?;
        while let Some((operator, precedence)) =
            OPERATORS.into_iter().find(|(operator, _)| self.rest.trim_start().starts_with(operator))
            && precedence >= lowest
        {
            self.eat(operator);
            depth += 1;
            left = Expression::Operator(operator, vec![left, self.binary(precedence + 1, depth)?]);
        }
        Some(left)
    }

    fn unary(&mut self, depth: u32) -> Option<Expression> {
        if depth > MAX_DEPTH {
            return None;
        }
        if let Some(operator) = ["-", "!", "~"].into_iter().find(|operator| self.eat(operator)) {
            return Some(Expression::Operator(operator, vec![self.unary(depth + 1)?]));
        }
        if let Some(to) = self.cast() {
            return Some(Expression::Cast(to, self.unary(depth + 1)?.into()));
        }
        let value = self.primary(depth)?;
        if !self.eat("[") {
            return Some(value);
        }
        let index = self.conditional(depth + 1)?;
        self.eat("]").then(|| Expression::Operator("[", vec![value, index]))
    }

    /// Only a cast is nothing but lower-case words and stars in parentheses, with an operand after it.
    fn cast(&mut self) -> Option<IntegerType> {
        let inner = self.rest.trim_start().strip_prefix('(')?.trim_start();
        let (name, after) = inner.split_at(inner.find(|c| !is_word(c) && c != ' ' && c != '*')?);
        let operand = after.strip_prefix(')')?.trim_start();
        if !name.starts_with(|c: char| c.is_ascii_lowercase() || c == '_')
            || !operand.starts_with(|c| is_word(c) || "(-~!\"".contains(c))
        {
            return None;
        }
        self.rest = operand;
        Some(IntegerType::named(name))
    }

    fn primary(&mut self, depth: u32) -> Option<Expression> {
        if self.eat("(") {
            let inner = self.conditional(depth + 1)?;
            if !self.eat(")") {
                return None;
            }
            return if self.eat("->") { self.field() } else { Some(inner) };
        }
        if self.eat("{") {
            return Some(Expression::Call(String::new(), self.list("}", depth)?));
        }
        if self.eat("'") {
            let (character, rest) = self.rest.split_once('\'')?;
            self.rest = rest;
            return Some(Expression::Number(character.bytes().last()?.into()));
        }
        let mut text: Option<Vec<u8>> = None;
        while self.eat("\"") {
            let (piece, rest) = unescape(self.rest)?;
            self.rest = rest;
            text.get_or_insert_default().extend(piece);
        }
        if let Some(text) = text {
            return Some(Expression::Text(text));
        }
        let word = self.word();
        match word.bytes().next()? {
            b'0'..=b'9' => {
                let digits = word.trim_end_matches(['u', 'U', 'l', 'L']);
                let number = match digits.strip_prefix("0x") {
                    Some(hexadecimal) => u64::from_str_radix(hexadecimal, 16),
                    None if digits.starts_with('0') => u64::from_str_radix(digits, 8),
                    None => digits.parse(),
                };
                Some(Expression::Number(number.ok()?.cast_signed()))
            }
            _ if self.eat("->") => self.field(),
            _ if self.eat("(") => Some(Expression::Call(word.into(), self.list(")", depth)?)),
            _ => Some(self.format.position(word).map_or(Expression::Unknown, Expression::Field)),
        }
    }

    fn field(&mut self) -> Option<Expression> {
        let name = self.word();
        self.format.position(name).map(Expression::Field)
    }
}

impl Expression {
    fn number(&self, record: &Record) -> Option<i64> {
        self.evaluate(record)?.number()
    }

    pub fn evaluate<'a>(&'a self, record: &Record<'a>) -> Option<Value<'a>> {
        Some(match self {
            Self::Number(number) => Value::Number(*number),
            Self::Text(text) => Value::Bytes(text.into()),
            Self::Field(index) => match record.integer(*index) {
                Some(number) => Value::Number(number),
                None => Value::Bytes(record.bytes(*index)?.into()),
            },
            Self::Unknown => return None,
            Self::Cast(to, inner) => match inner.evaluate(record)? {
                Value::Number(number) => Value::Number(to.convert(number)),
                bytes => bytes,
            },
            Self::Operator(operator, operands) => return operate(operator, operands, record),
            Self::Call(name, arguments) => return call(name, arguments, record),
        })
    }
}

fn operate<'a>(operator: &str, operands: &'a [Expression], record: &Record<'a>) -> Option<Value<'a>> {
    Some(Value::Number(match (operator, operands) {
        ("?", [condition, then, otherwise]) => {
            let holds = condition.evaluate(record)?.number() != Some(0);
            return if holds { then } else { otherwise }.evaluate(record);
        }
        ("[", [array, index]) => {
            let bytes = array.evaluate(record)?.bytes()?;
            let index = usize::try_from(index.number(record)?).ok()?;
            let size = if let Expression::Field(field) = array { record.format.fields[*field].element_size } else { 1 };
            Bytes::new(bytes.get(index.checked_mul(size)?..)?, record.kernel.big_endian).uint(size)? as i64
        }
        ("-", [value]) => value.number(record)?.wrapping_neg(),
        ("!", [value]) => (value.number(record)? == 0).into(),
        ("~", [value]) => !value.number(record)?,
        (_, [left, right]) => {
            let a = left.number(record)?;
            let b = right.number(record)?;
            match operator {
                "||" => (a != 0 || b != 0).into(),
                "&&" => (a != 0 && b != 0).into(),
                "==" => (a == b).into(),
                "!=" => (a != b).into(),
                "<=" => (a <= b).into(),
                ">=" => (a >= b).into(),
                "<" => (a < b).into(),
                ">" => (a > b).into(),
                "<<" => a.wrapping_shl(b as u32),
                ">>" => (a as u64).wrapping_shr(b as u32) as i64,
                "|" => a | b,
                "^" => a ^ b,
                "&" => a & b,
                "+" => a.wrapping_add(b),
                "-" => a.wrapping_sub(b),
                "*" => a.wrapping_mul(b),
                "/" => a.checked_div(b)?,
                _ => a.checked_rem(b)?,
            }
        }
        _ => return None,
    }))
}

fn call<'a>(name: &str, arguments: &'a [Expression], record: &Record<'a>) -> Option<Value<'a>> {
    let pair = |entry: &'a Expression| match entry {
        Expression::Call(_, pair) => Some((pair.first()?.number(record)?, pair.get(1)?.evaluate(record)?.bytes()?)),
        _ => None,
    };
    let mut out = Vec::new();
    match (name.trim_end_matches("_u64").replace("_rel_", "_").as_str(), arguments) {
        ("__get_str" | "__get_dynamic_array", [field]) | ("__builtin_expect", [field, _]) => {
            return field.evaluate(record);
        }
        ("__get_dynamic_array_len", [field]) => {
            return Some(Value::Number(field.evaluate(record)?.bytes()?.len() as i64));
        }
        ("__print_symbolic", [value, table @ ..]) => {
            let value = value.number(record)?;
            match table.iter().filter_map(pair).find(|(number, _)| *number == value) {
                Some((_, name)) => return Some(Value::Bytes(name)),
                None => write!(out, "{value:#x}").ok()?,
            }
        }
        ("__print_flags", [value, separator, table @ ..]) => {
            let mut value = value.number(record)?;
            let mut names = Vec::new();
            for (mask, name) in table.iter().filter_map(pair) {
                if mask != 0 && value & mask == mask {
                    value &= !mask;
                    names.push(name.into_owned());
                }
            }
            names.extend((value != 0).then(|| format!("{value:#x}").into_bytes()));
            out = names.join(until_nul(&separator.evaluate(record)?.bytes()?));
        }
        (kind @ ("__print_hex" | "__print_hex_str"), [bytes, length]) => {
            let bytes = bytes.evaluate(record)?.bytes()?;
            let length = length.number(record)? as usize;
            let digits: Vec<String> = bytes.iter().take(length).map(|byte| format!("{byte:02x}")).collect();
            out = digits.join(if kind == "__print_hex" { " " } else { "" }).into_bytes();
        }
        ("__print_array", [bytes, count, size]) => {
            let bytes = bytes.evaluate(record)?.bytes()?;
            let size = size.number(record)? as usize;
            let mut bytes = Bytes::new(&bytes, record.kernel.big_endian);
            let items: Vec<String> =
                (0..count.number(record)?).map_while(|_| bytes.uint(size)).map(|item| format!("{item:#x}")).collect();
            write!(out, "{{{}}}", items.join(",")).ok()?;
        }
        ("__get_bitmask" | "__get_cpumask", [field]) => {
            let bytes = field.evaluate(record)?.bytes()?;
            let mut bytes = Bytes::new(&bytes, record.kernel.big_endian);
            let mut words: Vec<String> = std::iter::from_fn(|| bytes.u32()).map(|word| format!("{word:08x}")).collect();
            words.reverse();
            out = words.join(",").into_bytes();
        }
        _ => return None,
    }
    Some(Value::Bytes(out.into()))
}
