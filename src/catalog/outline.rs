//! The shape of a transcript: where resets divide it, and which events a rewind has taken back.
//!
//! Events form a tree. Each names its parent, and a `leaf` event chooses the tip from which the conversation goes on.
//! The gateway shows the path from the last tip. No reference reaches back over a reset.

use std::collections::{HashMap, HashSet};
use std::ops::Range;

use crate::model::event::{Event, EventKind, Reference};
use crate::model::{erased, fingerprint};

/// An event's position in the transcript; `None` is the start.
type Tip = Option<usize>;

struct Node {
    parent: Tip,
    is_rewound: bool,
    /// Recorded beside the conversation, which has never gone on from it.
    is_aside: bool,
    is_blank: bool,
    is_message: bool,
    /// The same in every copy of the event.
    fingerprint: Option<u64>,
}

/// Takes some tens of bytes for each event, and none of its text.
#[derive(Default)]
pub struct Outline {
    nodes: Vec<Node>,
    /// The positions of the resets that end a conversation.
    resets: Vec<usize>,
    has_leaf: bool,
    /// The events whose parent is not in their conversation.
    over_resets: HashSet<usize>,
    /// By id, the events since the last reset. A `leaf` stands for its target.
    known: HashMap<String, Tip>,
    last_reset: Tip,
    tip: Tip,
    /// An event that names this as its parent goes on from the tip. They differ after an aside.
    written_last: Tip,
    has_messages: bool,
}

impl Outline {
    /// Call this for every event in turn, and then [`Self::end_conversation`].
    pub fn add(&mut self, json: &str) {
        let position = self.nodes.len();
        let Some(event) = Event::parse(json) else {
            self.nodes.push(Node {
                parent: None,
                is_rewound: false,
                is_aside: false,
                is_blank: false,
                is_message: false,
                fingerprint: Some(fingerprint(json)),
            });
            return;
        };
        let (kind, id) = (event.kind(), event.id());
        let fingerprint = match &id {
            _ if kind == EventKind::Header => None,
            Some(id) => Some(fingerprint((id, event.timestamp()))),
            None => Some(fingerprint(json)),
        };
        let (is_aside, is_blank) = (event.is_aside(), erased::is_blank(&event));
        let is_message = matches!(kind, EventKind::Message | EventKind::Notice);
        self.nodes.push(Node { parent: None, is_rewound: false, is_aside, is_blank, is_message, fingerprint });
        if kind == EventKind::Reset {
            self.begin_conversation(position);
        }
        // An erased conversation keeps its number, so that no id comes to name another.
        self.has_messages |= is_message || is_blank;
        let Some(id) = id else { return };
        match kind {
            EventKind::Header => {}
            EventKind::Leaf => self.add_leaf(&event, id.into_owned()),
            _ => {
                if kind != EventKind::Reset && self.last_reset.is_some() && self.is_unknown(event.parent()) {
                    self.over_resets.insert(position);
                }
                self.nodes[position].parent = self.parent_of(&event);
                self.known.insert(id.into_owned(), Some(position));
                self.written_last = Some(position);
                if kind != EventKind::Unknown && !event.is_aside() {
                    // Until the path from the last tip proves otherwise.
                    self.nodes[position].is_rewound = true;
                    self.tip = Some(position);
                }
            }
        }
    }

    /// `None` if it names nothing since the last reset.
    fn find(&self, reference: Reference) -> Option<Tip> {
        match reference {
            Reference::Start if self.last_reset.is_none() => Some(None),
            Reference::Event(id) => self.known.get(&*id).copied(),
            _ => None,
        }
    }

    fn is_unknown(&self, reference: Reference) -> bool {
        reference != Reference::NotGiven && self.find(reference).is_none()
    }

    fn parent_of(&self, event: &Event) -> Tip {
        match self.find(event.parent()) {
            Some(parent) if event.is_aside() || parent != self.written_last => parent,
            _ => self.tip,
        }
    }

    fn add_leaf(&mut self, event: &Event, id: String) {
        self.has_leaf = true;
        if let Some(target) = self.find(event.target()) {
            self.tip = target;
            // A rewrite stores its copies as asides, and then goes on from the last.
            let mut chosen = target;
            while let Some(node) = chosen.map(|position| &mut self.nodes[position]).filter(|node| node.is_aside) {
                (node.is_aside, node.is_rewound) = (false, true);
                chosen = node.parent;
            }
            self.written_last = self.find(event.next_parent()).unwrap_or(target);
        }
        self.known.insert(id, self.tip);
    }

    fn begin_conversation(&mut self, reset: usize) {
        self.end_conversation();
        if std::mem::take(&mut self.has_messages) {
            self.resets.push(reset);
        }
        self.last_reset = Some(reset);
    }

    pub fn end_conversation(&mut self) {
        let mut on_path = self.tip.take();
        while let Some(position) = on_path {
            self.nodes[position].is_rewound = false;
            on_path = self.nodes[position].parent;
        }
        self.known = HashMap::new();
        self.written_last = None;
    }

    pub fn event_count(&self) -> usize {
        self.nodes.len()
    }

    /// The positions at which a reset begins another conversation.
    pub fn resets(&self) -> &[usize] {
        &self.resets
    }

    /// Whether the event was erased.
    pub fn is_blank(&self, position: usize) -> bool {
        self.nodes[position].is_blank
    }

    /// Whether an erasure has left no message among these events.
    pub fn is_erased(&self, positions: Range<usize>) -> bool {
        let nodes = &self.nodes[positions];
        nodes.iter().any(|node| node.is_blank) && nodes.iter().all(|node| node.is_blank || !node.is_message)
    }

    pub fn is_rewound(&self, position: usize) -> bool {
        self.nodes[position].is_rewound
    }

    pub fn is_on_path(&self, position: usize) -> bool {
        !self.nodes[position].is_rewound && !self.nodes[position].is_aside
    }

    pub fn parent(&self, position: usize) -> Option<usize> {
        self.nodes[position].parent
    }

    pub fn reaches_over_reset(&self, position: usize) -> bool {
        self.over_resets.contains(&position)
    }

    /// Whether it ever goes on from an earlier event than the last.
    pub fn has_branches(&self) -> bool {
        !self.over_resets.is_empty() || self.nodes.iter().any(|node| node.is_rewound)
    }

    pub fn has_leaf(&self) -> bool {
        self.has_leaf
    }

    /// Whether it has every event of the other, but for the header.
    pub fn contains(&self, other: &Self) -> bool {
        let own: HashSet<u64> = self.nodes.iter().filter_map(|node| node.fingerprint).collect();
        other.nodes.iter().filter_map(|node| node.fingerprint).all(|fingerprint| own.contains(&fingerprint))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    /// Each word is `id<parent`, after `!` for a reset and `~` for an aside, or `id>target` for a leaf.
    /// An empty reference is null. Returns the ids that are rewound, and where the conversations divide.
    fn outline(events: &str) -> (String, Vec<usize>) {
        let (mut outline, mut ids) = (Outline::default(), Vec::new());
        for word in events.split(' ') {
            let (id, other) = word.trim_start_matches(['!', '~']).split_once(['<', '>']).unwrap();
            let other = if other.is_empty() { Value::Null } else { json!(other) };
            let event = match word.chars().next().unwrap() {
                '!' => json!({"type": "reset", "id": id, "parentId": other}),
                '~' => json!({"type": "message", "id": id, "parentId": other, "appendMode": "side"}),
                _ if word.contains('>') => json!({"type": "leaf", "id": id, "parentId": null, "targetId": other}),
                _ => json!({"type": "message", "id": id, "parentId": other}),
            };
            outline.add(&event.to_string());
            ids.push(id);
        }
        outline.end_conversation();
        let rewound = ids.iter().enumerate().filter(|(position, _)| outline.is_rewound(*position));
        (rewound.map(|(_, id)| *id).collect(), outline.resets)
    }

    #[test]
    fn it_follows_the_branch_that_the_gateway_shows() {
        for (events, rewound, resets) in [
            ("a< b<a c<b", "", vec![]),
            ("a< b<a c<b L>a", "bc", vec![]),
            ("a< b<a L>a c<a", "b", vec![]),
            ("a< b<a L>a c<L", "b", vec![]),
            ("a< b<a L> c<", "ab", vec![]),
            ("a< b<a L>a c<a M>b", "c", vec![]),
            ("a< b<a c<a", "b", vec![]),
            ("a< b<a L>unknown", "", vec![]),
            ("a< b<trimmed c<c", "", vec![]),
            ("a< ~s<a b<s", "", vec![]),
            ("a< b<a ~c<a ~d<c L>d ~e<a M>e f<e", "bcd", vec![]),
            ("a< !r<a b<r !s<b !t<s", "", vec![1, 3]),
            ("a< b<a L>a !r<a c<r d<c M>c", "bd", vec![3]),
            ("a< b<a !r<b c<r L>a M> d<a", "", vec![2]),
        ] {
            assert_eq!(outline(events), (rewound.to_owned(), resets), "{events}");
        }
    }
}
