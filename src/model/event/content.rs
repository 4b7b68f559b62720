//! The text and the other blocks of a message or a notice.

use std::borrow::Cow;

use crate::model::json::{Field, text};
use crate::model::json_fields::{items, json_fields, member, object};

json_fields! {
    struct BlockFields {
        r#type: "type",
        text: "text",
        name: "name",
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
    fn parse(json: &'a str) -> Option<Self> {
        let fields: BlockFields = object(json)?;
        let kind = text(fields.r#type)?;
        match &*kind {
            "text" | "input_text" | "output_text" => text(fields.text).map(Self::Text),
            _ => Some(Self::Other { kind, name: text(fields.name) }),
        }
    }
}

impl<'a> Content<'a> {
    pub fn blocks(self) -> Vec<Block<'a>> {
        if let Some(whole) = text(self.0) {
            return vec![Block::Text(whole)];
        }
        items(self.0).into_iter().filter_map(Block::parse).collect()
    }

    /// Each tool's name, and the JSON of its arguments.
    pub fn tool_calls(self) -> impl Iterator<Item = (Cow<'a, str>, &'a str)> {
        items(self.0).into_iter().map(Some).filter_map(|block| {
            text(member(block, "type")).filter(|kind| matches!(&**kind, "toolCall" | "toolUse" | "tool_use"))?;
            let arguments = member(block, "arguments").or_else(|| member(block, "input"));
            Some((text(member(block, "name"))?, arguments.unwrap_or_default()))
        })
    }

    pub fn texts(self) -> impl Iterator<Item = Cow<'a, str>> {
        self.blocks().into_iter().filter_map(|block| match block {
            Block::Text(text) => Some(text),
            Block::Other { .. } => None,
        })
    }

    pub fn text(self) -> String {
        self.texts().collect::<Vec<_>>().join("\n")
    }
}
