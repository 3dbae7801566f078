import numpy as np
import pytest
from scipy.signal import correlate, lfilter
from scipy.special import expit

from tests.harness import signed, uniform, unsigned
from trigforge.golden.formats import Format, exact
from trigforge.golden.nn.graph import Layer, Network
from trigforge.golden.nn.operations import Concat, Dense, Previous, Product, Sum, Vector, Window
from trigforge.golden.nn.steps import Scale, Table


def evaluated(x, *layers):
    """The last layer, for frames `x` of rows x positions x elements, in that same form."""
    network = Network(Vector(x.shape[2], Format.covering(x), x.shape[1]), layers)
    y = network.evaluate(x.reshape(len(x), -1)).values[network.output]
    return y.reshape(len(x), network.vectors[network.output].length, -1)


@pytest.mark.parametrize("padding", [(0, 0), (2, 0), (1, 3), (9, 9)])
@pytest.mark.parametrize(("kernel", "dilation", "stride"), [(1, 1, 1), (3, 2, 1), (4, 1, 2), (2, 3, 5)])
def test_a_window_and_a_dense_layer_are_a_convolution(kernel, dilation, stride, padding):
    x, filters = uniform(signed(5), 2, 11, 3), uniform(signed(4), 5, kernel, 3, seed=1)
    spread = np.zeros((5, (kernel - 1) * dilation + 1, 3), int)
    spread[:, ::dilation] = filters
    padded = np.pad(x, ((0, 0), padding, (0, 0)))
    wanted = np.concatenate([correlate(padded, one[None], "valid") for one in spread], axis=2)[:, ::stride]
    window = Window(tuple(dilation * tap - padding[0] for tap in range(kernel)), wanted.shape[1], stride)
    dense = Dense(filters.reshape(5, -1), np.arange(5))
    y = evaluated(x, Layer("window0", ("x",), window), Layer("dense1", ("window0",), dense))
    assert y.tolist() == (wanted + np.arange(5)).tolist()


def test_a_window_of_one_position_flattens_or_picks():
    x = uniform(signed(6), 4, 3, 2)
    assert evaluated(x, Layer("flat0", ("x",), Window((0, 1, 2), 1))).tolist() == x.reshape(4, 1, 6).tolist()
    assert evaluated(x, Layer("last0", ("x",), Window((2,), 1))).tolist() == x[:, 2:].tolist()


@pytest.mark.parametrize("bits", [8, 33, 62])
def test_products_and_concatenations_keep_every_bit(bits):
    x = exact(uniform(signed(bits), 2, 5, 3))
    y = evaluated(x, Layer("square0", ("x", "x"), Product()), Layer("both1", ("x", "square0"), Concat()))
    assert y.tolist() == np.concatenate([x.astype(object), x.astype(object) ** 2], axis=2).tolist()


@pytest.mark.parametrize("lag", [1, 2, 7])
def test_a_state_makes_a_recursive_filter_that_starts_afresh_on_each_row(lag):
    x, keep = uniform(signed(4), 3, 6, 2), Scale(exact([1, 1]), exact([0, 0]), 0, signed(16))
    state = Layer("state0", (), Previous("sum1", Vector(2, signed(16), 6), lag))
    y = evaluated(x, state, Layer("sum1", ("x", "state0"), Sum((2, -3)), keep))
    assert y.tolist() == lfilter([2.0], [1, *[0] * (lag - 1), 3], x, axis=1).tolist()


@pytest.mark.parametrize(("curve", "mirror", "values"), [(np.tanh, 0, Format(-255, 255)), (expit, 255, unsigned(8))])
def test_a_table_gives_the_whole_curve_from_its_upper_half(curve, mirror, values):
    def at_middle_of(bins):
        return np.rint(255 * curve((bins + 0.5) / 8)).astype(int)

    table, x = Table(at_middle_of(np.arange(64)), 2, mirror), np.arange(-512, 512)
    y, saturated = table.apply(exact(x[:, None]), signed(10))
    assert y.ravel().tolist() == at_middle_of((x // 4).clip(-64, 63)).tolist()
    assert (table.format, saturated) == (values, 0)


STATE = Layer("state0", (), Previous("sum2", Vector(3, signed(4), 5)))


@pytest.mark.parametrize(
    ("layers", "words"),
    [
        ([STATE, Layer("sum2", ("x", "state0"), Sum((1, 1)))], "declares"),
        ([Layer("sum2", ("x",), Sum()), STATE], "must come before"),
        ([STATE, Layer("w1", ("state0",), Window((0,), 5)), Layer("sum2", ("w1",), Sum())], "inside a recurrence"),
        ([Layer("w0", ("x",), Window((0,), 4)), Layer("both1", ("x", "w0"), Concat())], "one length"),
    ],
)
def test_frames_that_do_not_fit_together_are_not_made(layers, words):
    with pytest.raises(ValueError, match=words):
        Network(Vector(3, signed(4), 5), tuple(layers))
