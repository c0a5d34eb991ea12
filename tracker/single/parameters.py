"""The tuned numbers of the single-object tracker. `python -m scripts.tune_tracker` tunes them.

A rate is the share by which a running mean moves toward each new frame. A gain multiplies a score
or a step. The short-term score, the long-term score and the match are those of `Cues`, and are 1
for the object as it usually looks. An object size is the root of the box's area.
"""

from dataclasses import dataclass


@dataclass(frozen=True)
class Parameters:
    # The classifier
    trees: int = 28  # in the ensemble
    new_trees: int = 2  # that replace the oldest on each frame
    shrinkage: float = 0.2  # the learning rate of boosting
    damping: float = 0.9  # λ in a leaf's value, −G/(W+λ)
    tree_decay: float = 0.035  # share of its output that every tree loses on each frame
    sharpness: float = 0.6  # multiplies a point's score before it becomes a probability
    core: float = 0.82  # share of the box's sides that is taken to show the object
    surround: float = 0.45  # width of the ring of negatives, in object sizes
    positive_preference: float = 1.0  # how much a likely point is preferred as a positive
    keyframe_share: float = 0.24  # share of the examples that come from keyframes, and stay
    replacement_skew: float = 1.6  # above 1, some examples are replaced sooner and others later
    rival_distance: float = 0.9  # least distance of a rival from the object, in box sides

    # A box's score
    classifier_gain: float = 1.3  # weight of the classifier, where the recent filter has 1
    anchor_gain: float = 1.4  # weight of the anchor filter
    motion_gain: float = 0.4  # weight of what has moved
    outer_size: float = 1.7  # sides of the larger box around each box, in the box's own
    outer_penalty: float = 0.3  # how much likely points in the larger box count against the box
    distance_penalty: float = 0.6  # score that it costs to lie far from the expected place
    distance_scale: float = 1.0  # what counts as far, in object sizes
    velocity_rate: float = 0.4  # of the object's mean velocity
    momentum: float = 0.25  # share of that velocity which the object is expected to keep
    recentre_distance: float = 3.2  # points off centre from which a window is laid again
    centroid_gain: float = 0.06  # share of the way to the centroid of the likely points
    moment_radius: float = 1.2  # box sides within which likely points count
    visibility_power: float = 2.0  # makes the share of likely points left a visible share

    # Learning
    usual_rate: float = 0.012  # of the cues' usual values
    usual_fall: float = 0.25  # share of that rate at which they fall
    template_rate: float = 0.12  # of the template of the last few frames
    learning_power: float = 1.0  # rates are multiplied by this power of the match
    keyframe_weight: float = 0.3  # share of the anchor filter that comes from further keyframes

    # The correlation filters
    peak_width: float = 0.08  # of the wanted response, in object sizes
    ridge: float = 0.008  # cost of a squared weight at the box's centre
    edge_penalty: float = 18.0  # added cost at the box's edge, in multiples of that
    recent_rate: float = 0.016  # of the recent filter's patch
    anchor_rate: float = 0.001  # of the anchor filter's patch
    window_rate: float = 0.012  # of the covariance of whole windows
    first_frame_weight: float = 10.0  # the first frame counts as so many frames
    anchor_agreement: float = 0.6  # the anchor learns only where its own cue is higher

    # The box's shape
    patch_span: float = 1.2  # of the aligned patch, in box sides
    patch_rate: float = 0.14  # of the mean patch
    noise_floor: float = 0.7  # added to each point's squared residual, in means of those
    stiffness: float = 10.0  # how much a poor match shortens the alignment's step
    align_size: float = 0.9  # share of that step's change of size which is taken
    align_aspect: float = 0.25  # the same for the aspect ratio
    align_angle: float = 0.85  # the same for the angle
    anchor_size: float = 0.033  # gain of the size along the gradient of the anchor's response
    anchor_aspect: float = 0.01  # the same for the aspect ratio
    anchor_angle: float = 0.02  # the same for the angle
    gradient_bias: float = 0.85  # share of the first frame's gradients that is taken off
    spread_size: float = 0.002  # gain of the size toward the spread of the likely points
    spread_aspect: float = 0.008  # the same for the aspect ratio
    trusted_rate: float = 0.08  # of the sides that the box had while it matched well
    return_rate: float = 0.08  # toward those sides, while it matches poorly
    aspect_spring: float = 0.002  # rate of the return to the first aspect ratio
    angle_spring: float = 0.014  # rate of the return to upright
    spin_rate: float = 0.2  # of the object's mean turning
    spin_momentum: float = 0.7  # share of that turning which the object is expected to keep up
    shape_power: float = 1.6  # steps are multiplied by this power of the match

    # Losing and finding
    least_short_term: float = 0.28  # with a lower short-term score, the object is lost
    least_anchor: float = 0.3  # with a lower cue from the anchor, the box has drifted
    sudden_drop: float = 0.54  # share of its recent level that a score must keep
    level_rate: float = 0.3  # of the recent levels of the short-term and long-term scores
    anchor_level_rate: float = 0.03  # of the recent level of the anchor's cue
    level_decay: float = 0.004  # share of the short-term level that each lost frame takes away
    return_margin: float = 0.33  # added short-term score that a lost object needs
    least_guess: float = 0.25  # short-term score from which a lost object's box still moves
    search_below: float = 0.55  # with a lower long-term score, the whole frame is searched
    jump_margin: float = 0.3  # added long-term score for which the box jumps to another place
    wary_jump_margin: float = 0.15  # the same, during a loss and soon after
    least_jump: float = 0.75  # least long-term score at that other place
    sure_match: float = 0.86  # match at which a lost object is found again
    least_match: float = 0.5  # the same, once the scene's clutter is known
    clutter_margin: float = 0.06  # share by which the match must then beat the clutter

    # Among other objects that are followed too
    same_place: float = 0.5  # IoU above which two boxes are on one thing
    course_rate: float = 0.1  # of the velocity with which an object goes on behind another
