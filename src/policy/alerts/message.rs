//! All that is new, as one message that fits a phone's screen.

use indexmap::IndexMap;

use super::{Alert, Edit, Plan, digest, rate};

/// Of each topic, so many are told in full and the rest counted. With more topics than that, it is one of each.
const IN_FULL: usize = 3;

pub struct Message {
    /// The same for another try at the same news, so that the plugin can tell that it has sent it.
    pub id: String,
    pub text: String,
    /// To be made once it has been sent.
    pub edits: Vec<Edit>,
}

impl Plan<'_> {
    pub fn has_news(&self) -> bool {
        self.alerts.iter().any(|alert| !alert.can_wait)
    }

    /// `None` if there is no news, or if it is too soon after the last message.
    pub fn message(&self) -> Option<Message> {
        if !self.has_news() || !rate::allows(self.marks, self.is_urgent, self.now) {
            return None;
        }
        let mut edits = self.edits_once_told();
        let last_sent_at = format!("{:?}", rate::last_sent_at(self.marks).map(|at| at.millis()));
        let id = digest(&edits.iter().map(|edit| edit.name.as_str()).chain([&*last_sent_at]).collect::<Vec<_>>());
        edits.extend(rate::note_sent(self.marks, self.now));
        let in_full = if self.by_topic().len() > IN_FULL { 1 } else { IN_FULL };
        Some(Message { id, text: format!("**sessionwarden**\n\n{}", self.paragraphs(in_full).join("\n\n")), edits })
    }

    pub fn edits_once_told(&self) -> Vec<Edit> {
        self.alerts.iter().flat_map(|alert| alert.edits.iter().cloned()).collect()
    }

    /// For each topic, the first `in_full` alerts and a count of the others.
    pub fn paragraphs(&self, in_full: usize) -> Vec<String> {
        let mut paragraphs = Vec::new();
        for (topic, alerts) in self.by_topic() {
            paragraphs.extend(alerts.iter().take(in_full).map(|alert| alert.text.clone()));
            if let Some(next) = alerts.get(in_full) {
                let (all, more, list) = (alerts.len(), alerts.len() - in_full, self.wording.list(next.listed_by));
                paragraphs.push(format!("With {more} more, that makes {all} {topic}. See {list}."));
            }
        }
        paragraphs
    }

    fn by_topic(&self) -> IndexMap<&'static str, Vec<&Alert>> {
        let mut by_topic: IndexMap<_, Vec<_>> = IndexMap::new();
        self.alerts.iter().for_each(|alert| by_topic.entry(alert.topic).or_default().push(alert));
        by_topic
    }
}
