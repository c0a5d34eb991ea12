"""The tuned numbers of following many objects. `python -m scripts.tune_following` tunes them.

An object's *size* is the square root of its box's area. A *cost* is taken from the log-odds that
two boxes show one object. A *spread* is a standard deviation. The *evidence* of a detection is
about 1 if it scores as this detector's true objects usually do.
"""

from dataclasses import dataclass


@dataclass(frozen=True)
class Parameters:
    # When the detector runs, unless the user says
    detection_period: float = 0.07  # seconds after which it runs in any case
    detection_step: float = 0.3  # sizes that the fastest object may move between two runs

    # The evidence of a detection
    weak_share: float = 0.5  # of the threshold, down to which a detection can continue a tracklet
    least_usual_lead: float = 2.2  # log-odds over the threshold that count as usual, at least
    usual_lead_memory: float = 1.3  # runs of the detector over which the usual lead is averaged
    threshold_evidence: float = 0.25  # of a detection that just reaches the threshold
    evidence_power: float = 2.2  # by which evidence rises from there to the usual score
    overlap_penalty: float = 0.42  # evidence lost by lying wholly within a better detection
    evidence_period: float = 0.1  # seconds between runs at which each detection counts once
    evidence_period_power: float = 0.44  # by which rarer detections count for more
    miss_penalty: float = 1.7  # evidence lost when an object in plain view is missed
    confirm_evidence: float = 0.77  # from which a tracklet is reported online
    offline_evidence: float = 6.0  # from which a track is reported offline
    clear_evidence: float = 0.5  # from which one detection counts in the first frame, or can leap

    # Motion
    x_noise: float = 0.041  # spread of a detection's centre, in box widths
    y_noise: float = 0.026  # the same in box heights
    width_noise: float = 0.23  # spread of the logarithm of its width
    height_noise: float = 0.039  # the same of its height
    weak_noise: float = 0.58  # share by which these grow for a detection without evidence
    first_speed: float = 0.79  # spread of a new object's speed, in sizes a second
    first_step: float = 0.19  # the least such spread, in sizes a frame
    first_growth: float = 0.31  # spread of its relative growth, per second
    acceleration: float = 0.19  # spread of the change of speed in a second, in sizes a second
    turning: float = 0.16  # spread of the relative change of velocity over one size of travel
    turning_travel: float = 1.5  # sizes of travel, beyond which that spread grows no more
    vertical_share: float = 0.76  # of these speeds and changes that applies up and down
    growth_change: float = 0.035  # spread of the change of growth in a second, per second
    width_drift: float = 0.2  # spread of the change of log width in a second, beside growth
    height_drift: float = 0.075  # the same of log height

    # Matching a detection to a tracklet
    match_odds: float = 14.0  # log-odds of a perfect pair
    position_tails: float = 1.9  # degrees of freedom of Student's t, for errors of position
    size_tails: float = 3.4  # the same for errors of size
    vagueness_cost: float = 0.74  # for each unit of the logarithm of the predicted variance
    colour_cost: float = 0.28  # for each level of difference between their colours
    colour_rate: float = 0.46  # share by which a tracklet's colours move toward each detection's
    weakness_cost: float = 6.0  # of a detection without evidence
    tentative_cost: float = 2.8  # of a tracklet that is not confirmed
    class_cost: float = 1.5  # of a class that is not the tracklet's
    leap_factor: float = 5.0  # by which a new object that matches nothing may be faster than usual
    leap_odds: float = 5.0  # log-odds of a perfect pair with such an object
    duplicate_overlap: float = 0.17  # IoU with a matched detection above which no tracklet starts
    twin_overlap: float = 0.7  # IoU above which detections of two classes are one object

    # Without a detection
    covered_share: float = 0.35  # of a box behind another of its class, from which it is covered
    patience: float = 0.4  # seconds after which a missed tracklet ends
    covered_patience: float = 1.5  # the same while it is covered
    shown_patience: float = 0.23  # seconds for which a missed object is reported online
    shown_spread: float = 0.31  # spread of its position, in sizes, up to which a covered one is
    shown_evidence: float = 1.8  # that either needs
    least_inside: float = 0.34  # share of a missed box in the frame, below which it has left

    # The boosted trackers
    carry_evidence: float = 8.0  # from which one looks for a missed object, online
    carry_confidence: float = 0.45  # that one needs between the detector's runs
    missed_carry_confidence: float = 0.75  # that it needs after a miss
    carry_overlap: float = 0.3  # IoU with the predicted box that it needs
    carry_noise: float = 1.5  # of its boxes, over that of a detection

    # Linking a tracklet to an earlier track
    longest_gap: float = 5.0  # seconds
    look_ahead: float = 2.5  # seconds of a tracklet that are known offline before it is linked
    link_evidence: float = 0.4  # that a tracklet needs to be linked offline
    link_reach: float = 1.0  # sizes beyond where motion could have taken it, that are still tried
    link_odds: float = 16.0  # log-odds of a perfect pair
    link_noise: float = 1.5  # of the detections at a tracklet's ends, over that of others
    link_vagueness_cost: float = 0.92  # as `vagueness_cost`
    turn_cost: float = 0.51  # weight of a change of velocity across the gap
    gap_cost: float = 17.0  # for each second of gap, over the evidence on either side of it
    border_cost: float = 7.5  # of an end at the frame's border, where objects come and go
    border_width: float = 0.46  # of that border, in the shorter side of the box
    likeness_odds: float = 3.1  # log-odds that looking alike adds
    expected_evidence: float = 19.0  # that a new tracklet is trusted to gain, online

    # Smoothing, offline
    smoothing_seconds: float = 0.13  # spread of the window over which a still object is averaged
    smoothing_travel: float = 0.23  # the same for a moving one, in sizes of travel
    size_smoothing: float = 1.5  # how many times as wide the window for width and height is
