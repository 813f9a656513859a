//! When a run can leave memory, and what has to bring it back.

use reach_proto::time::Micros;

use super::Run;

/// A run of up to this many nodes and items is so quick to load that it leaves at once.
const SMALL_RUN_JOBS: usize = 32;
/// A larger one stays idle this long first, in case its approvers are quick.
const IDLE_TIME: Micros = Micros::from_millis(500);
/// Loading asks for every request again. A run that has been woken stays this much longer for each, so that a slow
/// trickle of answers does not have it loaded for every one.
const IDLE_TIME_FOR_EACH_REQUEST_MS: i64 = 5;
/// A run that takes commands stays this much longer for each job, so that the cost of a command does not grow with it.
const IDLE_TIME_FOR_EACH_JOB_MS: i64 = 1;

impl Run {
    /// Whether nothing can happen but the end of a request, a command, a cancel or a timeout.
    pub fn only_waits(&self) -> bool {
        self.history.error.is_none()
            && (self.request_count() > 0 || self.takes_commands())
            && self.calls.values().all(|call| call.awaited_request.is_some())
            && self.approvals.values().all(Option::is_some)
    }

    /// The ids of the requests that it waits for.
    pub fn awaited_requests(&self) -> impl Iterator<Item = &str> {
        let of_calls = self.calls.values().map(|call| &call.awaited_request);
        of_calls.chain(self.approvals.values()).filter_map(Option::as_deref)
    }

    /// How long it should be idle before it is unloaded.
    pub fn idle_time_before_unloading(&self, was_woken: bool) -> Micros {
        if self.takes_commands() {
            return IDLE_TIME + Micros::from_millis(self.job_count as i64 * IDLE_TIME_FOR_EACH_JOB_MS);
        }
        if self.job_count <= SMALL_RUN_JOBS {
            return Micros::ZERO;
        }
        let requests = if was_woken { self.request_count() as i64 } else { 0 };
        IDLE_TIME + Micros::from_millis(requests * IDLE_TIME_FOR_EACH_REQUEST_MS)
    }

    /// When the graph's `timeout_ms` began to count. It is not in the history, so an unloaded run has it in its row.
    pub fn last_progress_at(&self) -> Micros {
        self.last_progress_at
    }

    /// Like [`start`](Self::start), for a run that was unloaded.
    pub fn wake(&mut self, now: Micros, last_progress_at: Micros) {
        self.start(now);
        self.last_progress_at = last_progress_at;
    }

    fn request_count(&self) -> usize {
        self.calls.len() + self.approvals.len()
    }
}
