import numpy as np
import pytest
from scipy import stats

from taylorboost.boosting.booster import Booster
from taylorboost.boosting.losses import LOSSES, CanonicalLogistic, CBoost, Laplace, Tangent, choose

V = np.random.default_rng(0).uniform(-6, 6, 200)
ALL = [kind(margin) for kind in LOSSES.values() for margin in (0.5, 1, 3)]


def derivative(function, v, step=1e-5):
    return (function(v + step) - function(v - step)) / (2 * step)


@pytest.mark.parametrize("loss", ALL, ids=repr)
def test_derivatives_match_finite_differences(loss):
    assert loss.gradient(V) == pytest.approx(derivative(loss.value, V), rel=1e-5, abs=1e-7)
    if isinstance(loss, Tangent):
        assert loss.curvature(V) == pytest.approx(
            2 * derivative(lambda v: 2 * np.arctan(v), V) ** 2
        )
    else:
        assert loss.curvature(V) == pytest.approx(derivative(loss.gradient, V), rel=1e-4, abs=1e-7)


@pytest.mark.parametrize("loss", ALL, ids=repr)
def test_the_link_gives_the_probability_at_which_a_score_is_best(loss):
    f = np.linspace(-0.5, 0.5, 11)
    p = loss.probability(f)
    assert p * loss.gradient(f) == pytest.approx((1 - p) * loss.gradient(-f))


@pytest.mark.parametrize("loss", ALL, ids=repr)
def test_the_kernel_reads_the_same_derivatives_from_the_table(loss):
    class Spy:
        def fit(self, derivatives, output):
            self.seen = derivatives.values[:2, : len(V)].copy()

    Booster(loss, "quad", -np.ones(len(V)), scores=-V).step(spy := Spy())
    assert -spy.seen[0] == pytest.approx(loss.gradient(V), rel=1e-3, abs=1e-5)
    assert spy.seen[1] == pytest.approx(loss.curvature(V), rel=1e-3, abs=1e-5)


@pytest.mark.parametrize("margin", [0.5, 1, 3])
def test_distributions_rebuild_the_three_closed_forms(margin):
    pairs = [
        (choose(stats.laplace, margin=margin)[0], Laplace(margin)),
        (choose(stats.logistic(), margin=1 / margin)[0], CanonicalLogistic(margin)),
        (choose(stats.t(2, scale=np.sqrt(2)), margin=1 / margin)[0], CBoost(margin)),
    ]
    for built, closed in pairs:
        for name in ("value", "gradient", "curvature", "probability"):
            assert getattr(built, name)(V) == pytest.approx(getattr(closed, name)(V), abs=1e-4)


def test_classic_names_choose_their_loss_and_order():
    assert choose("AdaBoost") == (LOSSES["exponential"](), "grad")
    assert choose("LogitBoost") == (LOSSES["logistic"](), "quad")
    assert choose("Canonical_Logistic", "grad") == (CanonicalLogistic(), "grad")


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (("hinge",), "unknown loss"),
        (("laplace", "cubic"), "order"),
        (("laplace", None, 0), "margin"),
        (("GentleBoost", "grad"), "exponential"),
        ((stats.expon,), "symmetric"),
        ((stats.t,), "distribution"),
    ],
)
def test_bad_choices_are_refused(arguments, cause):
    with pytest.raises(ValueError, match=cause):
        choose(*arguments)
