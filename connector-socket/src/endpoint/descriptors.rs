//! Keeps clients from taking the file descriptors that checkpoints, rejects and sinks need.
//!
//! A new descriptor gets the lowest free number. So if no listener takes one of the highest
//! numbers, those stay free for the job, however many listeners it has.

use socket2::SockRef;

#[cfg(target_os = "linux")]
#[allow(unsafe_code)]
fn number_and_limit(socket: &socket2::Socket) -> Option<(libc::rlim_t, libc::rlim_t)> {
    use std::os::fd::AsRawFd;
    let mut limit = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
    // SAFETY: the call writes one `rlimit`.
    let status = unsafe { libc::getrlimit(libc::RLIMIT_NOFILE, &mut limit) };
    (status == 0).then(|| (socket.as_raw_fd().unsigned_abs().into(), limit.rlim_cur))
}

#[cfg(not(target_os = "linux"))]
fn number_and_limit(_: &socket2::Socket) -> Option<(u64, u64)> {
    None
}

/// Whether half of all descriptors were in use when `socket` was opened.
pub fn are_scarce(socket: SockRef) -> bool {
    number_and_limit(&socket).is_some_and(|(number, limit)| number >= limit / 2)
}

/// Whether one more client would leave the reserve alone. Any open socket serves to find out.
pub fn can_spare_one(socket: SockRef) -> bool {
    socket.try_clone().is_ok_and(|next| {
        number_and_limit(&next).is_none_or(|(number, limit)| number < limit - (limit / 4).min(256))
    })
}
