//! Which probes each ability has to pass.

use std::time::Duration;

use strum::VariantArray;

use super::calls::Begin;
use super::changes::Change;
use super::gateway::ScratchGateway;
use super::probe::Order::{Accepted, Apart, Arriving, Behind, Inside, Running};
use super::probe::WayIn::{Channel, Chat, Spool};
use super::probe::{Fault, Order, Probe, WayIn};
use crate::base::{Clock, Error, Result};
use crate::gateway::plugin::{Proof, self_test};
use crate::gateway::rpc::plugin_calls::{DescribeBuild, sdk};
use crate::policy::live::{Abilities, Ability, Finding, Method};

/// The gateway still writes to an entry for half a second after its turn has ended.
const LAST_WRITES: Duration = Duration::from_secs(1);

/// The two ways in have different signs, and a later gateway queues a channel's message behind a change.
const RACES: [(Order, WayIn); 5] =
    [(Running, Channel), (Apart, Channel), (Accepted, Chat), (Arriving, Channel), (Behind, Channel)];

fn probes(ability: Ability, method: Method) -> Vec<(Change, Order, WayIn)> {
    let each = |change, races: &[(Order, WayIn)], more: &[(Order, WayIn)]| -> Vec<_> {
        races.iter().chain(more).map(|&(order, way_in)| (change, order, way_in)).collect()
    };
    match ability {
        Ability::Reset if method == Method::Sdk => {
            each(Change::Reset(method), &RACES, &[(Running, Chat), (Behind, Chat), (Inside, Channel), (Inside, Chat)])
        }
        Ability::Reset => each(Change::Reset(method), &RACES, &[(Running, Chat), (Behind, Chat)]),
        // The gateway refuses a chat that comes behind an archiving, as at any later time.
        Ability::Archive => each(Change::Archive(method), &RACES, &[]),
        Ability::Hold => each(Change::Hold(method), &RACES[..2], &[]),
        Ability::UndoReset => [each(Change::Cut, &RACES, &[(Behind, Chat)]), each(Change::Copy, &RACES, &[])].concat(),
        // A turn that runs has made an entry.
        Ability::Undelete => each(Change::Undelete, &RACES[1..], &[(Behind, Chat)]),
        Ability::SendersTurns => Vec::new(),
    }
}

pub fn run(gateway: &ScratchGateway) -> Result<Proof> {
    let build = gateway.ask(&DescribeBuild {})?.of_release(&gateway.client.hello().version);
    gateway.ask(&Begin {})?;
    if first_fault(gateway, &[(Change::StockReset, Running, Chat), (Change::StockReset, Arriving, Chat)])?.is_none() {
        return Err(Error::failed(
            "the gateway's own reset cost no message, so the trial cannot tell a safe change from an unsafe one here",
        ));
    }
    let internals_fault = self_test(&gateway.directory, &gateway.client)?.objection().map(str::to_owned);
    let sdk_fault = match gateway.call(&sdk::SelfTest {})? {
        Ok(missing) => Some(missing.failed.join(" ")).filter(|text| !text.is_empty()),
        Err(refusal) => Some(format!("the plugin SDK cannot be loaded: {refusal}")),
    };
    let mut abilities = Abilities::default();
    for &ability in Ability::VARIANTS {
        for &method in ability.methods_to_try() {
            let fault = match (method, &internals_fault, &sdk_fault) {
                (Method::Internals, Some(_), _) => {
                    Some("that needs parts of the gateway which this build lacks".into())
                }
                (Method::Sdk, _, Some(fault)) => Some(fault.clone()),
                _ if ability == Ability::SendersTurns => {
                    (!Probe::new(gateway)?.is_answered(Spool)?).then(|| "the message was not answered".into())
                }
                _ => first_fault(gateway, &probes(ability, method))?,
            };
            let has_passed = fault.is_none();
            abilities.0.insert(ability, fault.map_or(Finding::Passed(method), Finding::Failed));
            if has_passed {
                break;
            }
        }
    }
    Ok(Proof { build, tried_at: Clock::System.now(), abilities })
}

/// Each probe has a session of its own.
fn first_fault(gateway: &ScratchGateway, planned: &[(Change, Order, WayIn)]) -> Result<Fault> {
    let mut probes = Vec::new();
    for (change, ..) in planned {
        let probe = Probe::new(gateway)?;
        if *change != Change::Undelete {
            probe.begin_conversation()?;
        }
        probes.push(probe);
    }
    std::thread::sleep(LAST_WRITES);
    let mut faults =
        probes.iter().zip(planned).map(|(probe, &(change, order, way_in))| probe.run(change, order, way_in));
    faults.find_map(Result::transpose).transpose()
}
