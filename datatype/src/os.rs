//! What the target's C compiler does.

use crate::DataModel;

pub(crate) const DATA_MODEL: DataModel = cfg_select! {
    all(target_vendor = "apple", target_arch = "aarch64") => { DataModel::AppleArm64 }
    target_pointer_width = "64" => { DataModel::Lp64 }
    _ => { DataModel::I386 }
};
