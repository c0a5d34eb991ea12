"""The tuned numbers of hiding in video. They err toward a needless patch."""

from dataclasses import dataclass

from tracker.multiple.parameters import Parameters

TRACKING = Parameters(
    link_evidence=0.3,
    offline_evidence=0.3,  # since even a passing detection may show a face
    weak_share=0.0,  # since the search has already dropped what is too weak
    look_ahead=0.5,
    acceleration=3.0,  # heads jerk, and a needless bridge between two faces does little harm
    link_odds=20.0,
    link_reach=4.0,
)


@dataclass(frozen=True)
class HidingParameters:
    # Patches beyond an object's detections
    longest_step: float = (
        1 / 30
    )  # seconds that a frame counts for, at most, so slow clips keep more
    weak_reach: float = 0.14  # seconds for which a weak detection's patch stays, each way
    tracked_evidence: float = 0.6  # of a tracklet, from which a boosted tracker extends it
    reach_gain: float = 0.3  # further seconds for each unit of evidence
    longest_reach: float = 2.0  # seconds
    lost_cost: float = 2.0  # further seconds that a second costs in which the tracker is lost
    least_inside: float = 0.05  # share of a box in the frame, below which its object has left
    most_trackers: int = 32  # at a time, each way, which bounds the time of a frame

    # Their size
    moving_rim: float = 0.15  # share of a box's sides; a moving head shows more than one box holds
    growth: float = 0.6  # share of its sides by which a patch grows in a second without a detection
    most_growth: float = 0.3  # share of its sides

    # Doubts
    sure_evidence: float = 1.5  # of a tracklet whose patch is worth a doubt when it ends
    doubt_after: float = 0.27  # seconds without a detection
    ended_chance: float = 0.3  # that an object is still in view where its patch is given up
    unseen_chance: float = 0.2  # that a patch has slid off its object after the longest reach

    # Someone who is kept visible
    contact_rim: float = 0.25  # share of their face's sides, within which another face touches it
    longest_unseen: float = 0.2  # seconds without a detection for which they stay visible
    longest_doubt: float = 0.4  # seconds for which the two trackers may disagree
    longest_check: float = 2.0  # seconds after a contact in which they must be recognised
    agreeing_overlap: float = 0.25  # IoU from which the two trackers agree
    least_likeness: float = 0.5  # at which the classifier recognises them
    recognised_frames: int = 3  # in a row, that this needs
    cut_likeness: float = 0.6  # correlation of two frames, below which the scene was cut
