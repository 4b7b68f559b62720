//! The devices that the worker has paired with the gateway, and their unpairing.

use std::fs;

use super::link::device_file;
use super::rpc::admin_calls::{ListDevices, ListedDevice, RejectDevice, RemoveDevice};
use super::rpc::{Device, Rights};
use super::{Client, StateDir};
use crate::base::{Context, Error, Result, files};

/// The admin's comes last, since its unpairing ends the connection.
const RIGHTS: [Rights; 2] = [Rights::Stranger, Rights::Admin];

/// Of the keys on disk. A file that holds no key stands for no device.
pub fn ids_of_keys(directory: &StateDir) -> Vec<String> {
    let files = RIGHTS.into_iter().map(|rights| device_file(directory, rights)).filter(|file| file.exists());
    files.filter_map(|file| Device::load_or_create(&file).ok()).map(|device| device.id()).collect()
}

/// Paired or waiting for approval, in the order in which to unpair them. One whose key is lost is known by its name.
pub fn ours(directory: &StateDir, client: &Client) -> Result<Vec<ListedDevice>> {
    let listed = client.call(directory, &ListDevices {})?;
    let listed = listed.map_err(|refusal| Error::failed(format!("the gateway did not list its devices: {refusal}")))?;
    let ids = ids_of_keys(directory);
    let place = |device: &ListedDevice| ids.iter().position(|id| *id == device.device_id);
    let has_our_name = |device: &ListedDevice| {
        RIGHTS.iter().any(|rights| device.display_name.as_deref() == Some(rights.device_name()))
    };
    let mut devices: Vec<_> = listed.pending.into_iter().chain(listed.paired).collect();
    devices.retain(|device| place(device).is_some() || has_our_name(device));
    devices.sort_by_key(place);
    Ok(devices)
}

pub fn unpair(directory: &StateDir, client: &Client, device: &ListedDevice) -> Result<()> {
    let answer = match &device.request_id {
        Some(request_id) => client.call(directory, &RejectDevice { request_id })?,
        None => client.call(directory, &RemoveDevice { device_id: &device.device_id })?,
    };
    answer.map(drop).map_err(|refusal| Error::failed(format!("the gateway did not unpair a device: {refusal}")))
}

/// A login with one of them would pair it again.
pub fn delete_keys(directory: &StateDir) -> Result<()> {
    for file in RIGHTS.map(|rights| device_file(directory, rights)) {
        files::if_exists(fs::remove_file(&file)).at(&file)?;
    }
    Ok(())
}
