//! Finds a time zone. The host's zone data comes first, because the bundled data ages with the binary.

use jiff::tz::TimeZone;

use crate::base::{Error, Result};
use crate::model::time::Zone;

pub fn named_zone(name: &str) -> Result<Zone, String> {
    let name = name.trim();
    let on_host = TimeZone::get(name).ok().filter(|zone| !zone.is_unknown());
    let bundled = || chrono_tz::TZ_VARIANTS.into_iter().find(|zone| zone.name().eq_ignore_ascii_case(name));
    on_host
        .map(|zone| Zone::host(zone.iana_name().unwrap_or(name), zone.clone()))
        .or_else(|| bundled().map(Zone::bundled))
        .ok_or_else(|| format!("no time zone is named {name:?}; use an IANA name such as \"Europe/Rome\""))
}

/// The system's zone, whatever `TZ` says.
fn host_zone() -> Zone {
    let by_name = iana_time_zone::get_timezone().ok().and_then(|name| named_zone(&name).ok());
    let from_file = || TimeZone::tzif("local", &std::fs::read("/etc/localtime").ok()?).ok();
    by_name.or_else(|| Some(Zone::host("local time", from_file()?))).unwrap_or_else(Zone::utc)
}

/// The zone that a gateway started as we were would have: that of `TZ`, else the host's.
pub fn default_zone() -> Result<Zone> {
    let Some(name) = std::env::var("TZ").ok().filter(|name| !name.trim().is_empty()) else { return Ok(host_zone()) };
    named_zone(name.trim_start_matches(':'))
        // `TZ` may also be a POSIX rule or the path of a zone file.
        .or_else(|problem| TimeZone::try_system().map(|zone| Zone::host(&name, zone)).map_err(|_| problem))
        .map_err(|problem| Error::usage(format!("TZ: {problem}")))
}
