"""The tuned numbers of following many objects. `python -m scripts.tune_following` tunes them.

An object's *size* is the square root of its box's area. A *cost* is taken from the log-odds that
two boxes show one object. A *spread* is a standard deviation. The *evidence* of a detection is
about 1 if it scores as this detector's true objects usually do.
"""

from dataclasses import dataclass


@dataclass(frozen=True)
class Parameters:
    # When the detector runs, unless the user says
    detection_period: float = 0.09  # seconds after which it runs in any case
    detection_step: float = 0.3  # sizes that the fastest object may move between two runs

    # The evidence of a detection
    weak_share: float = 0.5  # of the threshold, down to which a detection can continue a tracklet
    least_usual_lead: float = 1.1  # log-odds over the threshold that count as usual, at least
    usual_lead_memory: float = 63.0  # runs of the detector over which the usual lead is averaged
    threshold_evidence: float = 0.25  # of a detection that just reaches the threshold
    evidence_power: float = 2.5  # by which evidence rises from there to the usual score
    overlap_penalty: float = 0.96  # evidence lost by lying wholly within a better detection
    evidence_period: float = 0.1  # seconds between runs at which each detection counts once
    evidence_period_power: float = 0.3  # by which rarer detections count for more
    miss_penalty: float = 1.5  # evidence lost when an object in plain view is missed
    confirm_evidence: float = 0.76  # from which a tracklet is reported online
    offline_evidence: float = 2.9  # from which a track is reported offline
    clear_evidence: float = 0.5  # from which one detection counts in the first frame, or can leap

    # Motion
    x_noise: float = 0.066  # spread of a detection's centre, in box widths
    y_noise: float = 0.042  # the same in box heights
    width_noise: float = 0.19  # spread of the logarithm of its width
    height_noise: float = 0.058  # the same of its height
    weak_noise: float = 1.2  # share by which these grow for a detection without evidence
    first_speed: float = 0.75  # spread of a new object's speed, in sizes a second
    first_step: float = 0.31  # the least such spread, in sizes a frame
    first_growth: float = 0.16  # spread of its relative growth, per second
    acceleration: float = 0.22  # spread of the change of speed in a second, in sizes a second
    turning: float = 0.31  # spread of the relative change of velocity over one size of travel
    turning_travel: float = 1.5  # sizes of travel, beyond which that spread grows no more
    vertical_share: float = 0.73  # of these speeds and changes that applies up and down
    growth_change: float = 0.033  # spread of the change of growth in a second, per second
    width_drift: float = 0.14  # spread of the change of log width in a second, beside growth
    height_drift: float = 0.063  # the same of log height

    # Matching a detection to a tracklet
    match_odds: float = 8.2  # log-odds of a perfect pair
    position_tails: float = 2.2  # degrees of freedom of Student's t, for errors of position
    size_tails: float = 2.7  # the same for errors of size
    vagueness_cost: float = 0.65  # for each unit of the logarithm of the predicted variance
    colour_cost: float = 0.16  # for each level of difference between their colours
    colour_rate: float = 0.28  # share by which a tracklet's colours move toward each detection's
    weakness_cost: float = 5.2  # of a detection without evidence
    tentative_cost: float = 1.4  # of a tracklet that is not confirmed
    class_cost: float = 1.5  # of a class that is not the tracklet's
    leap_factor: float = 5.0  # by which a new object that matches nothing may be faster than usual
    leap_odds: float = 5.0  # log-odds of a perfect pair with such an object
    duplicate_overlap: float = 0.22  # IoU with a matched detection above which no tracklet starts
    twin_overlap: float = 0.7  # IoU above which detections of two classes are one object

    # Without a detection
    covered_share: float = 0.29  # of a box behind another of its class, from which it is covered
    patience: float = 0.4  # seconds after which a missed tracklet ends
    covered_patience: float = 1.2  # the same while it is covered
    shown_patience: float = 0.25  # seconds for which a missed object is reported online
    shown_spread: float = 0.33  # spread of its position, in sizes, up to which a covered one is
    shown_evidence: float = 2.3  # that either needs
    least_inside: float = 0.65  # share of a missed box in the frame, below which it has left

    # The boosted trackers
    carry_evidence: float = 8.0  # from which one looks for a missed object, online
    carry_confidence: float = 0.45  # that one needs between the detector's runs
    missed_carry_confidence: float = 0.75  # that it needs after a miss
    carry_overlap: float = 0.3  # IoU with the predicted box that it needs
    carry_noise: float = 1.5  # of its boxes, over that of a detection

    # Linking a tracklet to an earlier track
    longest_gap: float = 5.0  # seconds
    look_ahead: float = 1.5  # seconds of a tracklet that are known offline before it is linked
    link_evidence: float = 0.56  # that a tracklet needs to be linked offline
    link_reach: float = 1.0  # sizes beyond where motion could have taken it, that are still tried
    link_odds: float = 12.0  # log-odds of a perfect pair
    link_noise: float = 1.5  # of the detections at a tracklet's ends, over that of others
    link_vagueness_cost: float = 1.2  # as `vagueness_cost`
    turn_cost: float = 0.57  # weight of a change of velocity across the gap
    gap_cost: float = 9.3  # for each second of gap, over the evidence on either side of it
    border_cost: float = 6.5  # of an end at the frame's border, where objects come and go
    border_width: float = 0.33  # of that border, in the shorter side of the box
    likeness_odds: float = 4.8  # log-odds that looking alike adds
    expected_evidence: float = 14.0  # that a new tracklet is trusted to gain, online

    # Smoothing, offline
    smoothing_seconds: float = 0.12  # spread of the window over which a still object is averaged
    smoothing_travel: float = 0.28  # the same for a moving one, in sizes of travel
    size_smoothing: float = 1.9  # how many times as wide the window for width and height is
