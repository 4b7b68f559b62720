//! The gateway's cron jobs. Only a running gateway tells them.

use serde_json::Value;

use super::rpc::calls::ListCronJobs;
use super::{Link, StateDir};
use crate::base::{Error, Result};

/// The most that the gateway gives at once.
const PAGE: usize = 200;

/// The disabled ones too, since a deletion can disable the jobs of its session.
pub fn cron_jobs(directory: &StateDir, link: &Link) -> Result<Vec<Value>> {
    if !directory.gateway.running {
        return Err(Error::try_later("the gateway is stopped"));
    }
    let (client, mut jobs) = (link.connect(directory)?, Vec::new());
    loop {
        let request = ListCronJobs { include_disabled: true, limit: PAGE, offset: jobs.len() };
        let page = client.call(directory, &request)?.map_err(|refusal| Error::failed(refusal.to_string()))?;
        let is_last = !page.has_more || page.jobs.is_empty();
        jobs.extend(page.jobs);
        if is_last {
            return Ok(jobs);
        }
    }
}
