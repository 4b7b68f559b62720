//! Whether the plugin in a running gateway can be relied on.

use crate::base::Result;
use crate::gateway::rpc::Connection;
use crate::gateway::rpc::calls::Call;
use crate::gateway::rpc::plugin_calls::SelfTest;
use crate::gateway::{StateDir, plugin};
use crate::model::AgentId;
use crate::policy::Release;
use crate::policy::live::Plugin;

/// The self-test cannot prove that a message which waits out a change is then answered. The trials in `docs/live.md`
/// show that, so a series is added here, by year and month, only once it has passed them.
const SERIES_THAT_PASSED_THE_TRIALS: [(u32, u32); 2] = [(2026, 8), (2026, 9)];

pub fn examine(directory: &StateDir, connection: &Connection) -> Result<Plugin> {
    let release = &connection.hello.version;
    let series = Release::parse(release).map(|Release(year, month, _)| (year, month));
    if !series.is_some_and(|series| SERIES_THAT_PASSED_THE_TRIALS.contains(&series)) {
        return Ok(Plugin::Unproven(format!("it has not been tried on OpenClaw {}", release.escape_debug())));
    }
    if !connection.hello.methods.iter().any(|method| method == SelfTest::METHOD) {
        return Ok(Plugin::Missing);
    }
    let routing = &directory.settings.routing;
    let agent_id = routing.default_agent.as_ref().or(routing.agents.first()).cloned().unwrap_or_else(AgentId::main);
    let test = match connection.call(&SelfTest { agent_id: &agent_id })? {
        Ok(test) => test,
        Err(refusal) => return Ok(Plugin::Unproven(format!("its self-test did not run: {refusal}"))),
    };
    Ok(if test.version != plugin::version() {
        Plugin::Outdated(test.version)
    } else if test.ok {
        Plugin::Ready
    } else {
        Plugin::Unproven(format!("its self-test failed: {}", test.failed.join("; ")))
    })
}
