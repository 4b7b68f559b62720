//! The counters of tokens and cost, by kind of session.

use std::collections::{BTreeMap, HashMap};

use strum::VariantArray;

use super::exposition::{Exposition, sample};
use crate::base::Result;
use crate::jobs::Pass;
use crate::journal::SpentByDay;
use crate::model::key::Kind;
use crate::model::spend::Spend;
use crate::model::{Timestamp, Worded};
use crate::ops::Runner;
use crate::ops::meter::{Meter, usual_reach};
use crate::policy::{Facts, Session};

struct Measure {
    /// The journal stores it under this name too.
    name: &'static str,
    help: &'static str,
    of: fn(&Spend) -> f64,
    /// The journal holds whole numbers, of so many to one.
    scale: f64,
}

const MEASURES: [Measure; 3] = [
    Measure { name: "tokens", help: "Tokens spent, cached ones included.", of: |it| it.tokens as f64, scale: 1.0 },
    Measure {
        name: "unpriced_tokens",
        help: "Those of them for which the gateway recorded no cost.",
        of: |it| it.unpriced_tokens as f64,
        scale: 1.0,
    },
    Measure { name: "cost_dollars", help: "The recorded cost of the others.", of: |it| it.cost_usd, scale: 1e8 },
];

fn by_day(meter: &Meter, since: Timestamp) -> SpentByDay {
    let (mut kinds, mut spent) = (HashMap::new(), BTreeMap::<_, Spend>::new());
    for (key, day, spend) in meter.parts_since(since) {
        // By the key alone, so that it stays the same once the entry is gone.
        let kind = *kinds.entry(key).or_insert_with(|| Session::new(key.clone(), Facts::default()).kind());
        *spent.entry((day, kind)).or_default() += spend;
    }
    let mut by_day = SpentByDay::new();
    for ((day, kind), spend) in spent {
        for Measure { name, of, scale, .. } in MEASURES {
            by_day.entry((day, name)).or_default().insert(kind.word(), (of(&spend) * scale).round() as i64);
        }
    }
    by_day
}

#[derive(Default)]
pub struct SpendCounter {
    /// The meter's version whose figures the journal has.
    counted: Option<u64>,
}

impl SpendCounter {
    /// The meter must be up to date.
    pub fn report(&mut self, out: &mut Exposition, runner: &Runner, pass: Pass) -> Result<()> {
        let meter = runner.meter().lock();
        let version = Some(meter.version());
        let spent = (version != self.counted).then(|| by_day(&meter, usual_reach(pass.env.now())));
        drop(meter);
        let mut written = None;
        if let Some(spent) = spent
            && pass.env.journal.has_uncounted_spend(&spent)?
        {
            runner.own_directory()?;
            written.insert(runner.journal()?).count_spend(&spent)?;
        }
        self.counted = version;
        // There may have been no journal when the pass began.
        let journal = written.as_deref().unwrap_or(pass.env.journal);
        for Measure { name, help, scale, .. } in MEASURES {
            let of_kind = |kind: &Kind| {
                Ok(sample([("kind", kind.word())], journal.total_spent(name, kind.word())? as f64 / scale))
            };
            out.counters(name, help, Kind::VARIANTS.iter().map(of_kind).collect::<Result<Vec<_>>>()?);
        }
        Ok(())
    }
}
