//! The pacer's rules one by one. A storm shows only their sum, in which one can fail unseen.

use super::*;

/// Long after the zero that stands for "never".
const T: u64 = 1_000_000;
const FAILED: Refusal = Refusal {
    why: Holdup::Failing,
    sent: 0,
    attempt: 1,
    timed_out: false,
    hint: None,
    was_served: true,
};
const TIMED_OUT: Refusal = Refusal { timed_out: true, ..FAILED };
const THROTTLED: Refusal = Refusal { why: Holdup::Throttled, ..FAILED };
const HINTED: Refusal = Refusal { hint: Some(5000), ..FAILED };

impl Pacer {
    /// So many attempts that are sent and refused at `T + at`.
    fn meets(&mut self, count: u32, refusal: Refusal, at: u64) {
        (0..count).for_each(|_| self.refused(Refusal { sent: T + at, ..refusal }, T + at));
    }

    fn passes(&mut self, count: u32, at: u64) {
        (0..count).for_each(|_| _ = self.answered(T + at, false, T + at));
    }

    /// Four slow answers, `gap` apart. Gives what the last one says.
    fn queues(&mut self, at: u64, gap: u64) -> bool {
        let times = [0, 1, 2, 3].map(|n| T + at + n * gap);
        times.map(|time| self.answered(time, true, time))[3]
    }

    /// Answers with a 429 after each, at `T + at`.
    fn is_limited(&mut self, refusals: u32, answers_each: u32, at: u64) {
        for _ in 0..refusals {
            self.passes(answers_each, at);
            self.meets(1, THROTTLED, at);
        }
    }

    /// What `event` adds to the rate while calls stand in line.
    fn rise(&mut self, at: u64, event: impl FnOnce(&mut Self)) -> u64 {
        self.slots.restart(T + at + 100);
        let before = self.rate();
        event(self);
        self.rate() - before
    }

    fn rate(&self) -> u64 {
        self.pace.map_or(0, |pace| pace.rate)
    }

    fn step(&self) -> Option<u64> {
        self.pace?.step
    }
}

fn after(events: impl FnOnce(&mut Pacer)) -> Pacer {
    let mut pacer = Pacer::new(None);
    events(&mut pacer);
    pacer
}

fn down() -> Pacer {
    after(|pacer| pacer.meets(16, FAILED, 0))
}

/// Cut at `T + 1000`, to the rate of the 32 answers that came in that second.
fn limited() -> Pacer {
    after(|pacer| {
        pacer.meets(1, THROTTLED, 0);
        pacer.passes(2, 1000);
        pacer.is_limited(15, 2, 1000);
    })
}

/// How many such refusals in a row are taken for an outage.
fn run_of(mut pacer: Pacer, refusal: Refusal) -> Option<u32> {
    (1..200).find(|&n| {
        pacer.meets(1, refusal, n.into());
        pacer.down_since.is_some()
    })
}

#[test]
fn an_outage_is_sixteen_failed_first_attempts_or_four_timeouts() {
    let refusals = [FAILED, TIMED_OUT, Refusal { attempt: 2, ..FAILED }];
    let runs = refusals.map(|refusal| run_of(Pacer::new(None), refusal));
    assert_eq!(runs, [Some(16), Some(4), None]);
}

#[test]
fn a_server_that_often_fails_at_random_is_allowed_a_longer_run_of_plain_failures() {
    let flaky = || {
        after(|pacer| {
            for _ in 0..100 {
                pacer.meets(10, FAILED, 0);
                pacer.passes(1, 0);
            }
        })
    };
    let runs = [FAILED, TIMED_OUT, THROTTLED, HINTED].map(|refusal| run_of(flaky(), refusal));
    assert!(matches!(runs, [Some(110..=128), Some(4), Some(16), Some(16)]), "{runs:?}");
}

#[test]
fn probes_thin_out_from_twenty_a_second_to_one_in_ten_seconds() {
    let millis =
        [0, 400, 5000, 16_000, 200_000].map(|at| down().spacing(T + at).unwrap_or(0) / 1000);
    assert_eq!(millis, [50, 400, 1000, 2000, 10_000]);
    assert_eq!(down().slots.backlog(T), 50);
}

#[test]
fn an_answer_to_a_request_from_before_the_outage_does_not_end_it() {
    let is_down = |sent| {
        let mut pacer = down();
        pacer.meets(1, FAILED, 500);
        pacer.answered(sent, false, T + 600);
        pacer.down_for(T + 600).is_some()
    };
    assert_eq!([T - 1, T, T + 1].map(is_down), [true, true, false]);
}

#[test]
fn calls_are_let_out_faster_after_a_shorter_outage() {
    for (lasted, rate) in [(1000, 4 * ONE), (3000, 2 * ONE), (9000, ONE)] {
        let mut pacer = down();
        pacer.passes(1, lasted);
        assert_eq!((pacer.rate(), pacer.step()), (rate, Some(rate)));
        assert_eq!(pacer.rise(lasted, |pacer| pacer.passes(1, lasted)), rate / 4);
    }
}

#[test]
fn pacing_stops_ten_seconds_after_the_last_call_stood_in_line() {
    let is_pacing = |at| {
        let mut pacer = limited();
        pacer.crowded(T + 5000);
        pacer.relax(T + at);
        pacer.why().is_some()
    };
    assert_eq!([15_000, 15_001].map(is_pacing), [true, false]);
}

#[test]
fn a_hint_holds_other_calls_once_the_outage_has_lasted_a_second() {
    let held = |at| {
        let mut pacer = down();
        pacer.meets(1, HINTED, at);
        (pacer.hold(T + at), pacer.is_promised())
    };
    assert_eq!([999, 1000].map(held), [(0, false), (5000, true)]);
    assert!(after(|pacer| pacer.meets(16, THROTTLED, 0)).is_promised());
}

#[test]
fn a_queue_cuts_the_rate_to_85_percent_with_smaller_steps_for_a_slower_client() {
    for (gap, rate, step) in [(100, 11_333, 300), (400, 2833, 208), (600, 1888, 166)] {
        let pacer = after(|pacer| _ = pacer.queues(0, gap));
        assert_eq!(
            (pacer.why(), pacer.rate(), pacer.step()),
            (Some(Holdup::Queueing), rate, Some(step))
        );
        assert_eq!(u64::from(pacer.slots.backlog(T + 3 * gap)), 1000 * ONE / rate);
    }
}

#[test]
fn refusals_count_toward_the_rate_that_a_server_handles_and_timeouts_do_not() {
    let rate = |refusal| {
        let mut pacer = after(|pacer| pacer.meets(2, refusal, 0));
        pacer.queues(100, 300);
        pacer.rate()
    };
    assert_eq!([FAILED, TIMED_OUT].map(rate), [5100, 3400]);
}

#[test]
fn a_queue_is_not_read_from_a_glimpse_or_from_under_one_answer_a_second() {
    let why = |gap| after(|pacer| _ = pacer.queues(0, gap)).why();
    assert_eq!([83, 84, 3000].map(why), [None, Some(Holdup::Queueing), None]);
}

#[test]
fn a_queue_that_comes_back_under_a_long_line_makes_the_steps_smaller() {
    let step = |line, cuts| {
        let mut pacer = after(|pacer| _ = pacer.queues(0, 100));
        for now in (1..=cuts).map(|cut| T + 300 + cut * 10) {
            pacer.slots.restart(now + line);
            pacer.answered(now, true, now);
        }
        pacer.step().unwrap_or(0)
    };
    assert_eq!([step(1000, 1), step(1001, 1), step(1001, 30)], [300, 259, 40]);
}

#[test]
fn a_second_cut_that_brings_no_quick_answer_shows_that_there_is_no_queue() {
    let is_in_vain = |quick_answers| {
        let mut pacer = Pacer::new(None);
        assert!(!pacer.queues(0, 100));
        pacer.passes(quick_answers, 400);
        pacer.queues(500, 100)
    };
    assert_eq!([0, 1].map(is_in_vain), [true, false]);
}

#[test]
fn a_limit_is_sixteen_bare_429s_that_are_a_sixth_of_the_attempts() {
    let why = |refusals, each| {
        after(|pacer| _ = (pacer.meets(1, THROTTLED, 0), pacer.is_limited(refusals, each, 0))).why()
    };
    assert_eq!([why(14, 5), why(15, 5), why(40, 6)], [None, Some(Holdup::Throttled), None]);
    for other in [FAILED, Refusal { hint: Some(1000), ..THROTTLED }] {
        let mixed =
            after(|pacer| (0..40).for_each(|_| _ = (pacer.passes(1, 0), pacer.meets(1, other, 0))));
        assert_eq!(mixed.why(), None);
    }
}

#[test]
fn under_a_limit_four_more_refusals_cut_the_rate_by_their_share() {
    assert_eq!((limited().rate(), limited().step()), (32 * ONE, None));
    for (refusals, each, rate) in [(3, 1, 32 * ONE), (4, 1, 16 * ONE), (4, 3, 24 * ONE)] {
        let mut pacer = limited();
        pacer.slots.restart(T);
        pacer.is_limited(refusals, each, 1100);
        assert_eq!(pacer.rate(), rate, "{refusals} refusals, with {each} answers each");
    }
}

#[test]
fn refusals_of_attempts_from_before_a_cut_cause_no_other() {
    let mut pacer = limited();
    pacer.meets(20, THROTTLED, 1000);
    assert_eq!((pacer.rate(), pacer.down_for(T + 1000)), (32 * ONE, None));
}

#[test]
fn a_cut_that_leaves_two_fifths_failing_after_a_second_is_not_repeated() {
    let rate = |at, extra_answers| {
        let mut pacer = limited();
        pacer.passes(extra_answers, at);
        pacer.is_limited(4, 1, at);
        pacer.rate()
    };
    assert_eq!(rate(2001, 2), 32 * ONE);
    assert!(rate(2000, 2) < 32 * ONE && rate(2001, 3) < 32 * ONE);
}

#[test]
fn failures_that_no_cut_has_cured_raise_the_rate_until_sixteen_answers_in_a_row() {
    let mut pacer = limited();
    pacer.is_limited(4, 1, 2001);
    assert_eq!(pacer.rise(2001, |pacer| pacer.meets(1, FAILED, 2001)), ONE);
    assert_eq!(pacer.rise(2001, |pacer| pacer.meets(1, TIMED_OUT, 2001)), 0);
    // It takes sixteen answers for each failure since the cut, and sixteen more.
    pacer.slots.restart(T);
    pacer.passes(16 * 7 - 4 - 2, 2001);
    assert_eq!(pacer.rise(2001, |pacer| pacer.passes(1, 2001)), ONE);
    assert_eq!(pacer.rise(2001, |pacer| pacer.passes(1, 2001)), 200);
}

#[test]
fn near_a_limit_the_steps_start_small_and_grow_while_calls_stand_in_line() {
    let rise = |at| limited().rise(at, |pacer| pacer.passes(1, at));
    assert_eq!([1000, 2000, 9000].map(rise), [50, 200, ONE]);

    let mut slow = limited();
    slow.pace = slow.pace.map(|pace| Pace { rate: 1600, ..pace });
    assert_eq!(slow.rise(9000, |pacer| pacer.passes(1, 9000)), 100);

    let mut idle = limited();
    idle.passes(1, 2000);
    assert_eq!(idle.rate(), 32 * ONE);
}

#[test]
fn a_run_of_refusals_at_a_paced_rate_is_a_limit_and_resumes_gently() {
    let mut pacer = limited();
    (1100..1116).for_each(|at| pacer.meets(1, THROTTLED, at));
    assert_eq!((pacer.down_since.is_some(), pacer.step()), (true, None));

    let mut unpaced = after(|pacer| _ = (pacer.meets(1, FAILED, 0), pacer.passes(5, 0)));
    unpaced.meets(16, FAILED, 100);
    assert_eq!(unpaced.step(), Some(ONE));
}

#[test]
fn a_refusal_that_every_call_gets_keeps_pacing_alive_through_its_hint() {
    let mut pacer = limited();
    pacer.needed(3);
    assert_eq!(pacer.rise(1000, |pacer| pacer.meets(1, HINTED, 1000)), 50);
    pacer.relax(T + 16_000);
    assert!(pacer.why().is_some());
    pacer.relax(T + 16_001);
    assert!(pacer.why().is_none());
}

#[test]
fn a_breaker_opens_even_on_attempts_from_before_a_cut() {
    let mut pacer = Pacer::new(Some(Breaker::DEFAULT.failures(3)));
    assert!(pacer.has_breaker() && !Pacer::new(None).has_breaker());
    pacer.queues(0, 100);
    (0..3).for_each(|_| pacer.refused(Refusal { sent: T, ..FAILED }, T + 400));
    assert_eq!(pacer.slots.backlog(T + 400), 5000);
    pacer.refused(Refusal { sent: T, ..FAILED }, T + 1400);
    assert_eq!(pacer.slots.backlog(T + 1400), 4000, "a straggler does not put off the probe");
}
