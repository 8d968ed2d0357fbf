//! This host's RDMA devices, as sysfs lists them. Asking libfabric would take a tenth of a second.

use std::fs;
use std::path::{Path, PathBuf};

/// A card for InfiniBand, RoCE, iWARP, EFA, Omni-Path or Slingshot.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RdmaDevice {
    /// Such as `mlx5_0`.
    pub name: String,
    /// Whether one of its ports is up.
    pub is_active: bool,
}

/// In the order of their names.
pub fn rdma_devices() -> Vec<RdmaDevice> {
    crate::os::DEVICE_CLASSES.map(|classes| devices_in(Path::new(classes))).unwrap_or_default()
}

fn devices_in(classes: &Path) -> Vec<RdmaDevice> {
    let device = |path: &Path, is_active| RdmaDevice {
        name: path.file_name().unwrap_or_default().to_string_lossy().into_owned(),
        is_active,
    };
    let is_up = |port: PathBuf| {
        fs::read_to_string(port.join("state")).is_ok_and(|state| state.trim().ends_with(" ACTIVE"))
    };
    let verbs = entries(&classes.join("infiniband"))
        .map(|path| device(&path, entries(&path.join("ports")).any(is_up)));
    // Slingshot's cards are no verbs devices. Trying one shows whether it is up.
    let slingshot = entries(&classes.join("cxi")).map(|path| device(&path, true));
    let mut devices: Vec<_> = verbs.chain(slingshot).collect();
    devices.sort_by(|a, b| a.name.cmp(&b.name));
    devices
}

fn entries(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path())
}

#[test]
fn a_device_is_active_if_any_port_is() {
    let classes = tempfile::tempdir().unwrap();
    assert_eq!(devices_in(classes.path()), []);
    let ports = [("a/ports/1", "1: DOWN"), ("a/ports/2", "4: ACTIVE"), ("b/ports/1", "2: INIT")];
    for (port, state) in ports {
        let port = classes.path().join("infiniband").join(port);
        fs::create_dir_all(&port).unwrap();
        fs::write(port.join("state"), format!("{state}\n")).unwrap();
    }
    fs::create_dir_all(classes.path().join("cxi/cxi0")).unwrap();
    let found = devices_in(classes.path());
    let found: Vec<_> = found.iter().map(|it| (it.name.as_str(), it.is_active)).collect();
    assert_eq!(found, [("a", true), ("b", false), ("cxi0", true)]);
}
