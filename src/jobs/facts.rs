//! What policy needs to know of the gateway.

use crate::apply::Env;
use crate::policy::live::Plugin;
use crate::policy::retention;
use crate::policy::schedule::Means;

/// Who would carry out a scheduled reset.
pub fn means(env: Env) -> Means {
    match &env.site.gateway {
        gateway if gateway.running || gateway.file_backed => Means::Live,
        gateway if gateway.has_run => Means::Direct,
        _ => Means::Alone,
    }
}

/// Asks the running gateway. One that cannot be reached counts as having none.
pub fn has_plugin(env: Env) -> bool {
    env.site.gateway.running && env.link.plugin(env.site) == Ok(Plugin::Ready)
}

pub fn retention_options(env: Env) -> retention::Options {
    let gateway = &env.site.gateway;
    retention::Options { cannot_archive: gateway.file_backed, gateway_runs: gateway.running, ..Default::default() }
}
