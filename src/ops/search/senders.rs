//! Finds who has the name that `--from` gives. Their messages count under any other name too, and with none.

use crate::base::Result;
use crate::catalog::{Catalog, StoredTranscript};
use crate::model::event::Event;
use crate::model::utterance::Utterance;
use crate::policy::search::{Needle, Place, Senders};

pub(super) fn look_up(catalog: Catalog, name: &Needle, senders: &mut Senders) -> Result<()> {
    let routing = &catalog.directory.settings.routing;
    let scanned = catalog.scan(|json| name.may_be_in(json))?;
    for key in scanned.all.keys() {
        let mut place = Place::new(Some(key), routing);
        let has_name = scanned.keys.contains(key);
        if place.person().is_none() && !has_name {
            continue;
        }
        let snapshot = catalog.snapshot()?;
        // A damaged entry names nobody.
        let entry = scanned.all.entry(&snapshot, key).unwrap_or_default().unwrap_or_default();
        let called = place.name_in_entry(key, &entry);
        if has_name || called.is_some() {
            place.note_correspondents(&catalog.correspondents(&scanned.all, &snapshot, key)?);
        }
        if let Some(person) = place.person() {
            senders.note_dm(person, called.as_ref());
        }
        let transcripts = if has_name { scanned.found_in(&snapshot, key)? } else { Vec::new() };
        drop(snapshot);
        for transcript in &transcripts {
            note_messages(catalog, transcript, &place, name, senders)?;
        }
    }
    let place = Place::new(None, routing);
    scanned.without_key.iter().try_for_each(|transcript| note_messages(catalog, transcript, &place, name, senders))
}

fn note_messages(
    catalog: Catalog,
    transcript: &StoredTranscript,
    place: &Place,
    name: &Needle,
    senders: &mut Senders,
) -> Result<()> {
    // The search itself names a transcript that cannot be read.
    let _ = catalog.snapshot()?.events(transcript, |json| {
        let event = name.may_be_in(json.as_bytes()).then(|| Event::parse(json)).flatten();
        if let Some(said) = event.as_ref().and_then(Utterance::of) {
            senders.note_message(&said, place);
        }
        Ok(())
    });
    Ok(())
}
