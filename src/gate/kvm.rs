//! Tests whether this host can run KVM virtual machines, for the `Kvm` predicate.

/// Returns why KVM is unusable, if it is. `/dev/kvm` can exist on a processor without
/// virtualisation support, so this creates a virtual machine.
#[cfg(target_os = "linux")]
pub fn find_kvm_error() -> Option<String> {
    use std::fs::File;
    use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};
    nix::ioctl_write_int_bad!(create_vm, nix::request_code_none!(0xAE, 0x01));

    let device = match File::options().read(true).write(true).open("/dev/kvm") {
        Ok(device) => device,
        Err(error) => return Some(format!("/dev/kvm: {error}")),
    };
    let cpu_info = std::fs::read_to_string("/proc/cpuinfo").unwrap_or_default();
    let can_virtualise = cpu_info.split_whitespace().any(|flag| matches!(flag, "vmx" | "svm"));
    if cfg!(target_arch = "x86_64") && !can_virtualise {
        return Some("the processor has no virtualisation flags".to_owned());
    }
    // SAFETY: KVM_CREATE_VM takes an integer, and returns a new descriptor that nothing else owns.
    let machine = unsafe { create_vm(device.as_raw_fd(), 0).map(|fd| OwnedFd::from_raw_fd(fd)) };
    machine.err().map(|error| format!("cannot create a virtual machine: {error}"))
}

#[cfg(not(target_os = "linux"))]
pub fn find_kvm_error() -> Option<String> {
    Some("this host is not Linux".to_owned())
}
