//! The gateway's calls for its config and its devices. Only `setup`, `uninstall` and `plugin` make them.

use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};

use super::calls::Call;

#[derive(Serialize)]
pub struct ReadConfig {}

#[derive(Deserialize)]
pub struct ConfigRevision {
    /// There is none without a file.
    pub hash: Option<String>,
}

impl Call for ReadConfig {
    const METHOD: &'static str = "config.get";
    type Answer = ConfigRevision;
}

/// Refused if the file has changed since `base_hash`, or would not be valid.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct PatchConfig<'a> {
    pub raw: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub base_hash: Option<String>,
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    pub replace_paths: &'a [String],
}

impl Call for PatchConfig<'_> {
    const METHOD: &'static str = "config.patch";
    type Answer = IgnoredAny;
}

#[derive(Serialize)]
pub struct ListDevices {}

#[derive(Deserialize)]
pub struct Devices {
    pub paired: Vec<ListedDevice>,
    #[serde(default)]
    pub pending: Vec<ListedDevice>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ListedDevice {
    pub device_id: String,
    pub display_name: Option<String>,
    /// Set while it waits for approval.
    pub request_id: Option<String>,
}

impl Call for ListDevices {
    const METHOD: &'static str = "device.pair.list";
    type Answer = Devices;
}

/// After its answer, the gateway closes that device's connections.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct RemoveDevice<'a> {
    pub device_id: &'a str,
}

impl Call for RemoveDevice<'_> {
    const METHOD: &'static str = "device.pair.remove";
    type Answer = IgnoredAny;
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct RejectDevice<'a> {
    pub request_id: &'a str,
}

impl Call for RejectDevice<'_> {
    const METHOD: &'static str = "device.pair.reject";
    type Answer = IgnoredAny;
}
