//! What an import would do. It reads every file, and puts the sessions into the overlay for later jobs to plan on.

use crate::apply::import::{self, Importer, Request, Route, Summary};
use crate::apply::{DryRun, Env, PlannedRow, Report};
use crate::base::text::count;
use crate::base::{Error, Result};
use crate::catalog::overlay::Written;
use crate::config::StorePaths;
use crate::legacy::{Findings, Item, Manifest, Placement, Role};
use crate::policy::schedule::Tail;
use crate::policy::{Facts, Session};

/// Most of an entry's bytes, and no decision reads them.
const BULKY_FIELDS: [&str; 2] = ["skillsSnapshot", "systemPromptReport"];

pub struct PreviewImport<'a> {
    pub env: Env<'a>,
    pub dry_run: &'a DryRun,
}

#[derive(Default)]
struct PreviewedContents {
    /// Those that the database lacks.
    new_events: i64,
    tail: Tail,
}

fn read(item: &Item, placement: &Placement, findings: &mut Findings) -> Result<PreviewedContents> {
    let mut contents = PreviewedContents::default();
    if placement.copies
        && let Some(mut transcript) = item.transcript(&placement.session_id)?
    {
        transcript.read(findings, |event| {
            contents.new_events += 1;
            match event.head.kind.as_deref() {
                Some("message") => contents.tail.has_messages = true,
                Some("reset") => contents.tail = Tail { has_messages: false, follows_reset: true },
                _ => {}
            }
            Ok(true)
        })?;
    }
    contents.new_events -= placement.stored_events;
    Ok(contents)
}

impl PreviewImport<'_> {
    fn make_current(
        &self,
        store: &StorePaths,
        manifest: &mut Manifest,
        placement: &Placement,
        mut tail: Tail,
    ) -> Result<()> {
        let mut entry = manifest.entry(placement.item, &placement.session_id)?;
        BULKY_FIELDS.iter().for_each(|field| drop(entry.remove(field)));
        if !placement.copies
            && let Some(reader) = self.env.read(store)?
        {
            tail = reader.tail(&placement.session_id)?;
        }
        let session = Session::new(placement.key.clone(), Facts::of(&entry));
        self.dry_run.overlay.put(&store.agent, Written { session, entry, tail });
        Ok(())
    }
}

impl Importer for PreviewImport<'_> {
    fn store(
        &self,
        store: &StorePaths,
        manifest: &mut Manifest,
        request: Request,
        summary: &mut Summary,
    ) -> Result<()> {
        if let Route::Through(openclaw) = import::route(self.env, store, request.openclaw)? {
            summary.importer = Some(openclaw.release().to_string());
        }
        let placements = import::place(self.env, store, manifest, &mut summary.repairs)?;
        let (total, mut done) = (import::total_bytes(manifest, &placements), 0);
        for placement in &placements {
            import::go_on(self.env)?;
            let item = &manifest.items[placement.item];
            let contents = read(item, placement, &mut summary.repairs);
            done += item.bytes();
            (request.progress)(done, total);
            let PreviewedContents { new_events, tail } = match contents {
                Ok(contents) => contents,
                Err(error) => {
                    summary.errors.push(error);
                    continue;
                }
            };
            if summary.counts.add(item, placement, new_events) {
                let (file, _) = item.origin(&summary.index);
                let reason = format!("{} from {}", count(new_events as usize, "event"), file.display());
                let (agent_id, key) = (store.agent.clone(), placement.key.clone());
                summary.planned.push(PlannedRow { agent_id, key, action: "import".into(), reason });
            }
            if placement.role == Role::Current {
                self.make_current(store, manifest, placement, tail)?;
            }
        }
        Ok(())
    }

    fn hand_over_starter(&self, store: &StorePaths, request: Request) -> Result<bool> {
        Ok(import::is_starter(self.env, store)
            && matches!(import::route(self.env, store, request.openclaw)?, Route::Through(_)))
    }

    fn put_away(&self, manifest: Manifest, _: Request, _: &mut Summary) -> Result<()> {
        self.dry_run.delivered.lock().imported.insert(manifest.folder.index);
        Ok(())
    }

    fn finish_upgrade(&self) -> Result<bool> {
        Ok(false)
    }

    fn refuse(&self, refusal: Error, report: &mut Report) -> Result<()> {
        report.note(format!("a real run would be refused: {refusal}"));
        Ok(())
    }
}
