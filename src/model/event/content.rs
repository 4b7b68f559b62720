//! The text and the other blocks of a message or a notice.

use std::borrow::Cow;

use crate::model::json::{Field, text};
use crate::model::json_fields::{json_fields, objects};

json_fields! {
    struct BlockFields {
        r#type: "type",
        text: "text",
        name: "name",
        arguments: "arguments",
        input: "input",
    }
}

/// What a message or a notice holds: a string, or a list of blocks.
#[derive(Clone, Copy)]
pub struct Content<'a>(pub Field<'a>);

#[derive(Debug, PartialEq, Eq)]
pub enum Block<'a> {
    Text(Cow<'a, str>),
    /// An image, a tool call or the like.
    Other {
        kind: Cow<'a, str>,
        name: Option<Cow<'a, str>>,
    },
}

impl<'a> Block<'a> {
    fn of(fields: BlockFields<'a>) -> Option<Self> {
        let kind = text(fields.r#type)?;
        match &*kind {
            "text" | "input_text" | "output_text" => text(fields.text).map(Self::Text),
            _ => Some(Self::Other { kind, name: text(fields.name) }),
        }
    }
}

impl<'a> Content<'a> {
    pub fn blocks(self) -> Vec<Block<'a>> {
        self.each_block().collect()
    }

    fn each_block(self) -> impl Iterator<Item = Block<'a>> {
        text(self.0).map(Block::Text).into_iter().chain(objects(self.0).into_iter().filter_map(Block::of))
    }

    /// Each tool's name, and the JSON of its arguments.
    pub fn tool_calls(self) -> impl Iterator<Item = (Cow<'a, str>, &'a str)> {
        objects(self.0).into_iter().filter_map(|block: BlockFields| {
            text(block.r#type).filter(|kind| matches!(&**kind, "toolCall" | "toolUse" | "tool_use"))?;
            Some((text(block.name)?, block.arguments.or(block.input).unwrap_or_default()))
        })
    }

    pub fn texts(self) -> impl Iterator<Item = Cow<'a, str>> {
        self.each_block().filter_map(|block| match block {
            Block::Text(text) => Some(text),
            Block::Other { .. } => None,
        })
    }

    pub fn text(self) -> String {
        self.texts().collect::<Vec<_>>().join("\n")
    }
}
