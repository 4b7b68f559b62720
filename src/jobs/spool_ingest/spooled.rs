//! A message with its place in the spool.

use std::rc::Rc;

use super::refusals::{Destination, RefusedMessage};
use crate::journal::{Identity, Receipt};
use crate::policy::message::Message;
use crate::spool::{Item, Place, Refused, SpoolFile};

/// A message as it stands in its file.
pub struct SpooledMessage {
    pub file: Rc<SpoolFile>,
    pub number: u64,
    pub item: Item,
    /// Its place in the batch.
    pub order: usize,
}

/// One that is well formed, and is still to be admitted.
pub struct ParsedMessage {
    pub spooled: SpooledMessage,
    pub message: Message,
    pub receipt: Receipt,
}

impl SpooledMessage {
    pub fn place(&self) -> Place {
        Place { file_id: self.file.id, number: self.number }
    }

    /// For the operator.
    pub fn origin(&self) -> String {
        format!("{}:{}", self.file.name, self.number)
    }

    /// That of its place, whatever id it gives. Setting it aside leaves a receipt under this.
    pub fn identity(&self) -> Identity {
        self.place().identity(self.item.bytes())
    }

    pub fn into_refusal(self, destination: Destination, reason: String) -> RefusedMessage {
        let identity = self.identity();
        let place = self.place();
        let message =
            Refused { source: self.file.name.clone(), place, item: self.item, reason, has_failed_turn: false };
        RefusedMessage { order: self.order, identity, message, destination, turn_receipt: None }
    }
}
