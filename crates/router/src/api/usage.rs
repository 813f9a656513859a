//! The sums of `GetUsage`.

use reach_proto::{
    Code, Error, Json,
    names::Team,
    time::{self, Micros, timestamp},
    usage::Amounts,
    v1::{GetUsageRequest, GetUsageResponse, UsageGroup, UsageStep},
};

use crate::runtime::Router;

const MAX_STEPS: i64 = 1000;

impl Router {
    pub(super) async fn usage(&self, team: &Team, request: &GetUsageRequest) -> Result<GetUsageResponse, Error> {
        let now = self.ledger.db.now();
        let since = time::since(&request.since, now)?;
        let has_steps = request.step_ms != 0;
        let step = if has_steps { Micros::from_millis(request.step_ms) } else { Micros::MAX };
        if step < Micros::ZERO || (now - since).0 / step.0 > MAX_STEPS {
            let message =
                format!("`step_ms` must be positive, and fit at most {MAX_STEPS} times between `since` and now");
            return Err(Code::InvalidArgument.error(message));
        }
        let sums = Vec::from_iter(self.ledger.usage_by(team, &request.by, since, step).await?);
        let mut total = Amounts::default();
        let mut groups = Vec::new();
        for of_group in sums.chunk_by(|((first, _), _), ((second, _), _)| first == second) {
            let mut group = UsageGroup::default();
            let mut sum = Amounts::default();
            for ((name, start), usage) in of_group {
                group.name.clone_from(name);
                sum.add(usage);
                group
                    .steps
                    .extend(has_steps.then(|| UsageStep { start: Some(timestamp(*start)), usage: usage.field() }));
            }
            total.add(&sum);
            groups.push(UsageGroup { usage: sum.field(), ..group });
        }
        Ok(GetUsageResponse { groups, total: Some(Json::new(total.text())) })
    }
}
