from dataclasses import replace

import numpy as np
import pytest

from trigforge import RefusedError
from trigforge.golden.nn.operations import Concat, Previous, Product, Sum, Vector
from trigforge.importers.calibration import Calibration, FloatSettings, measure_ranges, relative_error
from trigforge.importers.quantiser import Precision
from trigforge.importers.real_graph import CURVES, REAL, RealDense, RealLayer, RealNetwork


def normal(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).normal(size=shape)


def calibration(*layers, size=3, length=1, scale=1):
    real, x = RealNetwork(Vector(size, REAL, length), layers), scale * normal(400, size * length)
    return Calibration(real, measure_ranges(real, [(x, {})]), x)


def dense(name, source, outputs, inputs, **activation):
    return RealLayer(
        name,
        (source,),
        RealDense(normal(outputs, inputs, seed=int(name[-1])) / 2, normal(outputs, seed=int(name[-1]))),
        name,
        **activation,
    )


def mlp():
    return calibration(dense("dense0", "x", 7, 3, clip=(0, np.inf)), dense("dense1", "dense0", 2, 7))


def lstm():
    gates = [dense(f"gate{k}", "concat2", 2, 5, curve="tanh" if k == 5 else "sigmoid") for k in (3, 4, 5, 6)]
    return calibration(
        RealLayer("state0", (), Previous("product11", Vector(2, REAL, 6)), ""),
        RealLayer("state1", (), Previous("sum9", Vector(2, REAL, 6)), ""),
        RealLayer("concat2", ("x", "state0"), Concat(), ""),
        *gates,
        RealLayer("product7", ("gate3", "gate5"), Product(), ""),
        RealLayer("product8", ("gate4", "state1"), Product(), ""),
        RealLayer("sum9", ("product7", "product8"), Sum((1, 1)), ""),
        RealLayer("curve10", ("sum9",), Sum(), "", curve="tanh"),
        RealLayer("product11", ("gate6", "curve10"), Product(), ""),
        length=6,
    )


def unseen_error(calibrated, fixed):
    x, real = normal(*calibrated.trial.shape, seed=9), calibrated.real
    codes = fixed.network.evaluate(fixed.encode(x)[0]).values[fixed.network.output]
    return relative_error(fixed.decode(codes), real.evaluate(x)[real.output])


@pytest.mark.parametrize("make", [mlp, lstm])
def test_the_budget_holds_on_other_inputs_and_a_tighter_one_takes_more_bits(make):
    calibrated = make()
    loose, tight = (calibrated.choose(FloatSettings(error_budget=budget)) for budget in (0.01, 0.001))
    assert 0.001 < unseen_error(calibrated, loose) <= 0.01 and unseen_error(calibrated, tight) <= 0.001
    assert loose.precision.weight_bits < tight.precision.weight_bits <= 18


def test_an_lstm_with_a_different_format_for_every_tensor():
    formats = {
        "x": "s14.10",
        "gate3": "u11.11",
        "gate4": "u12.12",
        "gate5": "s14.13",
        "gate6": "u10.10",
        "sum9": "s16.12",
    }
    formats |= {"curve10": "s15.14", "product7": "s17.15", "product11": "s13.11", "gate3.weights": "s12.9"}
    calibrated = lstm()
    fixed = calibrated.choose(FloatSettings(formats=formats))
    assert all(fixed.describe(name) == wanted for name, wanted in formats.items() if "." not in name)
    assert unseen_error(calibrated, fixed) < 0.01


@pytest.mark.parametrize("mode", ["round", "truncate"])
@pytest.mark.parametrize("curve", CURVES)
def test_a_table_is_within_a_step_of_its_curve_on_every_input_code(curve, mode):
    calibrated = calibration(RealLayer("curve0", ("x",), Sum(), "", curve=curve), size=1, scale=2)
    fixed = calibrated.quantised(Precision(12, 12, 12, 11, io_rounding=mode))
    codes = np.arange(-2048, 2048)[:, None]
    y, x = fixed.decode(fixed.network.evaluate(codes).values["curve0"]), fixed.decode(codes, "x")
    assert np.abs(y - CURVES[curve](x)).max() < 2**-7 and (np.diff(y.ravel()) >= 0).all()


def test_each_kind_of_truncation_costs_accuracy_and_rounding_a_dense_layer_no_adder():
    calibrated = mlp()
    _, rows = calibrated.roundings(Precision(8, 8, 8, 7))
    errors = {(row["weights"], row["internal"], row["io"]): row["error"] for row in rows}
    for place in range(3):
        assert (
            errors[tuple("truncate" if k == place else "round" for k in range(3))] > errors["round", "round", "round"]
        )
    assert {row["adders"] for row in rows} == {0}
    assert lstm().roundings(Precision(8, 8, 8, 7))[1][0]["adders"] > 0


def test_inputs_of_unlike_scales_are_aligned_before_they_are_added():
    joined = RealLayer("concat1", ("x", "dense0"), Concat(), "")
    small = replace(dense("dense0", "x", 2, 3), op=RealDense(normal(2, 3) / 64, np.zeros(2)))
    calibrated = calibration(small, joined, RealLayer("sum2", ("concat1", "concat1"), Sum((1, 1)), "", clip=(-1, 2)))
    assert unseen_error(calibrated, calibrated.choose(FloatSettings())) < 0.01


@pytest.mark.parametrize(
    ("formats", "words"),
    [
        ({"dnese0": "s8.4"}, "Did you mean 'dense0'"),
        ({"x": "8 bits"}, "must be like s16.10"),
        ({"dense0.weights": "s4.9"}, "beyond their format"),
    ],
)
def test_bad_formats_are_refused(formats, words):
    with pytest.raises(RefusedError, match=words):
        mlp().choose(FloatSettings(formats=formats))


def test_the_error_of_a_constant_output_is_a_share_of_its_size():
    assert relative_error(np.full(999, 0.101), np.full(999, 0.1)) == pytest.approx(0.01)


def test_inputs_too_small_for_float32_count_as_zero():
    assert calibration(dense("dense0", "x", 2, 3), scale=1e-310).choose(FloatSettings()).describe("x").endswith(".0")
