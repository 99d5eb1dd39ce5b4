//! What a tonic client's `Status` means, to copy. Give it to `retry_with` around each unary call.

use std::error::Error;

use redrive_tokio::{Effect, Outcome, Policy, adapter::classify};
use tonic::{ConnectError, Status};

pub(crate) fn outcome(status: &Status) -> Outcome {
    // A status with a source is one that tonic made of a transport's error.
    let Some(error) = status.source() else {
        return Policy::DEFAULT.classify_grpc(status.code().into(), status.metadata().as_ref());
    };
    let mut causes = std::iter::successors(Some(error), |&cause| cause.source());
    match classify(error) {
        outcome if outcome.is_transient() && causes.any(|cause| cause.is::<ConnectError>()) => {
            Outcome::transient(Effect::NotApplied)
        }
        outcome => outcome,
    }
}
