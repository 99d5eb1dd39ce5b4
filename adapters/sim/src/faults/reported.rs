//! What a call told its caller.

use redrive::Effect;

/// The result of a call, from which [`Check::TrueEffect`](super::Check::TrueEffect) reads what
/// the caller was told.
///
/// Return an [`Effect`] for an error type of your own, or `()` to claim nothing.
pub trait Reported {
    /// What the caller was told, if anything.
    fn reported_effect(&self) -> Option<Effect>;
}

impl Reported for () {
    fn reported_effect(&self) -> Option<Effect> {
        None
    }
}

impl Reported for Effect {
    fn reported_effect(&self) -> Option<Effect> {
        Some(*self)
    }
}

/// `Ok` says that the work was applied.
impl<T> Reported for Result<T, Effect> {
    fn reported_effect(&self) -> Option<Effect> {
        Some(self.as_ref().map_or_else(|effect| *effect, |_| Effect::Applied))
    }
}

/// `Ok` says that the work was applied.
impl<T, E> Reported for Result<T, redrive_std::Error<E>> {
    fn reported_effect(&self) -> Option<Effect> {
        Some(self.as_ref().map_or_else(|error| error.effect(), |_| Effect::Applied))
    }
}

/// A tower service's result. It says what redrive's report or error in it says, and without
/// those, that a 2xx was applied.
#[cfg(feature = "tower")]
impl<B> Reported for Result<http::Response<B>, redrive_std::BoxError> {
    fn reported_effect(&self) -> Option<Effect> {
        match self {
            Ok(response) => of_response(response.status(), response.extensions()),
            Err(error) => error.downcast_ref().map(|error: &redrive_std::Error| error.effect()),
        }
    }
}

/// A reqwest-middleware client's result. It says what redrive's report or error in it says, and
/// without those, that a 2xx was applied.
#[cfg(feature = "reqwest")]
impl Reported for reqwest_middleware::Result<reqwest::Response> {
    fn reported_effect(&self) -> Option<Effect> {
        match self {
            Ok(response) => of_response(response.status(), response.extensions()),
            Err(reqwest_middleware::Error::Middleware(error)) => {
                error.downcast_ref().map(|error: &redrive_std::Error| error.effect())
            }
            Err(reqwest_middleware::Error::Reqwest(_)) => None,
        }
    }
}

#[cfg(feature = "tower")]
fn of_response(status: http::StatusCode, extensions: &http::Extensions) -> Option<Effect> {
    let report = extensions.get::<redrive_std::Report>();
    report.map(|report| report.effect()).or(status.is_success().then_some(Effect::Applied))
}
