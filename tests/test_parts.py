"""Each part of a training method has the property that its paper gives it."""

import math

import numpy as np
import pytest

torch = pytest.importorskip("torch", reason="needs the train extra")
pytest.importorskip("timm", reason="needs the train extra")

from howold.ages import Distribution
from howold.training import depthwise, export, loop, recipes
from howold.training.parts import compositions, heads, losses, solvers, targets
from howold.training.parts.backbones import PAPER_NETWORKS
from howold.training.parts.gabor import Gabor, atom_search
from howold.training.parts.necks import Concat, Neck
from howold.training.parts.records import BackboneOutput, HeadOutput, Labels
from howold.training.parts.trees import BinaryTree, Bridge

T, NAN = torch.tensor, math.nan
UNIFORM = torch.full((1, 101), 1 / 101)


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def near(value, tolerance=1e-4):
    return pytest.approx(value, abs=tolerance)


def probabilities(*first):
    return T([[*first, *[0] * (101 - len(first))]])


def labels(*ages):
    unknown = torch.full((len(ages),), NAN)
    return Labels(T(ages), unknown, torch.full((len(ages), 2), NAN), unknown, unknown, torch.zeros(len(ages), 10))


class Says(torch.nn.Module):
    def __init__(self, age):
        super().__init__()
        self.age = age

    def forward(self, inputs):
        return HeadOutput(T([float(self.age)]))


def test_targets():
    assert targets.gauss(T([30.0]), T([NAN]))[0, 30] == near(0.19947)
    assert targets.mean(targets.gauss(T([0.0]), T([NAN]))) == near(1.302, 1e-3)
    assert targets.ordinal(T([0.0, 37.2, 100.0])).sum(1).tolist() == [0, 37, 100]
    bins = targets.Bins([0, 13, 20])
    assert bins.spread(bins.gather(targets.onehot(T([15.0]))))[0, 12:21].tolist() == near([0, *[1 / 7] * 7, 0])


def test_decoders():
    assert (targets.mode(p := probabilities(0.4, 0.25, 0.35)), targets.median(p).round(), targets.mean(UNIFORM)) == (
        0,
        1,
        near(50),
    )
    assert targets.count(targets.ordinal(T([41.0]))) == 41
    for row in torch.rand(20, 101) ** 8:
        assert targets.median(row[None] / row.sum()) == near(Distribution(row).age, 1e-2)


def test_losses_on_chances():
    p, one = probabilities(0.5, 0.3, 0.2), T([1.0])
    assert losses.cross_entropy(UNIFORM.log(), targets.onehot(one)) == near(4.6151)
    assert losses.kl(UNIFORM.log(), UNIFORM) == near(0)
    assert losses.mean_variance(p, one) - math.log(0.3) == near(1.24347)
    assert losses.mean_residue(p, one) - math.log(0.3) == near(1.22907)
    assert losses.mean_residue(probabilities(0.4, 0.2, 0.4), one) == near(0)
    logits, q = torch.randn(1, 101, requires_grad=True), targets.gauss(T([30.0]), T([NAN]))
    losses.kl(logits.log_softmax(1), q).backward()
    assert torch.allclose(logits.grad, logits.softmax(1) - q, atol=1e-6)


def test_losses_on_errors():
    ages, constants = T([1.0, 2, 9]), torch.arange(10.0)
    assert [int(min(constants, key=lambda c: loss(c - ages))) for loss in (losses.l1, losses.l2)] == [2, 4]
    assert losses.gaussian(T([3.0]), T([NAN])) == near(0.39347)
    errors = T([3.0, 30.0], requires_grad=True)
    losses.gaussian(errors, T([3.0, 3.0])).backward()
    assert errors.grad[1] < 1e-9 < errors.grad[0]
    assert [recipes.l2_to_gaussian(T([33.0]), labels(30.0), done) for done in (0, 1)] == [near(0.045), near(0.39347)]


def test_losses_on_features():
    ages = T([10.0, 10, 11, 11, 15])
    assert losses.pairs(ages[:, None], ages[:, None] == ages) == near(0)
    assert losses.triplets(2 * ages[:, None], ages) == near(0, 0.01) and losses.triplets(
        0 * ages[:, None], ages
    ) == near(1)


def test_ordinal_heads_agree_with_coral_pytorch():
    reference = pytest.importorskip("coral_pytorch.losses")
    from coral_pytorch.dataset import corn_label_from_logits, levels_from_labelbatch
    from coral_pytorch.layers import CoralLayer

    ages, logits = T([0, 7, 33, 100]), 3 * torch.randn(4, 100) + 3
    truth, coral, corn = labels(*ages.float().tolist()), heads.Coral(Neck(1)), heads.Corn(Neck(1))
    assert torch.equal(coral.biases, CoralLayer(1, 101).coral_bias)
    ours = coral.logits(outputs := torch.randn(4, 1))
    assert (ours.diff() < 0).all() and coral.decode(outputs).age.tolist() == (ours > 0).sum(1).tolist()
    assert coral.output_loss(outputs, truth, 0).item() == near(
        reference.coral_loss(ours, levels_from_labelbatch(ages, 101)).item(), 0.01
    )
    assert corn.output_loss(logits, truth, 0) == near(reference.corn_loss(logits, ages, 101).item())
    assert corn.decode(logits).age.tolist() == corn_label_from_logits(logits).tolist()
    zeros = torch.zeros(4, 100)
    assert (losses.ranks(zeros, targets.ordinal(truth.age)), corn.output_loss(zeros, truth, 0)) == (
        near(69.315, 1e-3),
        near(math.log(2)),
    )


def test_a_band_asks_only_that_the_age_is_inside():
    head = heads.Softmax(Neck(1), lambda truth: targets.onehot(truth.age), "median")
    truth = labels(24.5)._replace(band=T([[20.0, 29.0]]))
    inside, outside = (head.output_loss(30 * targets.onehot(T([age])), truth, 0) for age in (21.0, 31.0))
    assert inside < 0.01 and outside > 20


def test_bins():
    assert recipes.kjaerran_bins().centres.mean() == near(27.05)
    shifted = [targets.Bins(sorted({0, *range(shift, 101, 3)})) for shift in range(3)]
    assert sum(bins.gather(targets.onehot(T([40.0]))) @ bins.centres for bins in shifted) / 3 == near(40)


def test_trees():
    weights, ages = Bridge(Neck(1)).leaves(torch.randn(5, 3 * 57 + 63))
    assert weights.shape == ages.shape == (5, 63) and weights.sum(1).tolist() == near([1] * 5)
    assert BinaryTree(Neck(1), 13).log_probs(torch.zeros(1, 8)).exp()[0].tolist() == near([1 / 8] * 8)


def test_compositions():
    assert compositions.Ensemble([Says(30), Says(34)])(None).age == 32
    assert compositions.Residual(Says(30), Says(compositions.RESIDUAL_OFFSET))(None).age == 30
    routed = [
        compositions.Mixture(compositions.AgeGate(Says(age), [0, 13]), [Says(5), Says(age)])(None).age
        for age in (12, 13)
    ]
    assert routed == [5, 13]
    assert compositions.ThresholdGate()(T([[1.0, 1, -1], [-1, -1, -1]])).flatten().tolist() == near(
        [0.5, 0.5, 0, *[1 / 3] * 3]
    )
    assert Concat(Neck(3), Neck(3), Neck(3))(BackboneOutput(torch.zeros(1, 3), None)).shape == (1, 9)


def test_solvers():
    x = torch.randn(60, 4)
    parabola = 30 + 3 * x[:, :1] + 2 * (x**2).sum(1, keepdim=True)
    assert min((fit(x) - parabola).abs().max() for fit in solvers.quadratic(x, parabola)) < 0.05
    *_, interpolating = solvers.kernel_elm(8 * x, parabola, [1e-6])
    assert (interpolating(8 * x) - parabola).abs().max() < 0.01
    assert all(not fit.weights.any() for fit in solvers.svr(x, 30 + 0.5 * x[:, :1].sin()))  # all inside the tube

    fit = next(solvers.elm(x, parabola))
    residuals, hidden = parabola - fit(x), fit.basis(x)
    assert torch.allclose((hidden - hidden.mean(0)).T @ residuals, 0.3 * fit.weights, atol=0.01)


def test_the_forest_and_the_process_agree_with_scikit_learn():
    from sklearn.ensemble import RandomForestRegressor
    from sklearn.gaussian_process import GaussianProcessRegressor
    from sklearn.gaussian_process.kernels import RBF

    x, new = 3 * torch.randn(80, 4), 3 * torch.randn(9, 4)
    y = 50 + 2 * x[:, :1] + 4 * torch.randn(80, 1)
    forest = RandomForestRegressor(30, max_depth=8, max_features="sqrt", min_samples_leaf=3, random_state=0).fit(
        x, y[:, 0]
    )
    assert solvers.Forest(x, y)(new)[:, 0].tolist() == near(forest.predict(new), 1e-3)

    mean = next(solvers.kernel_elm(x, y, [0.02]))
    theirs = GaussianProcessRegressor(RBF((2 * mean.basis.gamma) ** -0.5), alpha=0.02, optimizer=None).fit(
        x, y - y.mean()
    )
    ages, spreads = theirs.predict(new, return_std=True)
    process = solvers.GaussianProcess(mean, x, y, 0.02)
    output = process(new)
    assert output.age.tolist() == near(ages + y.mean().item(), 0.05)
    variance = (output.probabilities * (torch.arange(101) - targets.mean(output.probabilities)[:, None]) ** 2).sum(1)
    assert variance.tolist() == pytest.approx(process.amplitude * (spreads**2 + 0.02), rel=0.02)


def test_gabor_features_find_the_direction_of_stripes():
    stripes = (128 + 100 * torch.cos(torch.arange(48) * math.pi / 2)).byte().expand(1, 3, 48, 48)
    finest = [
        Gabor()(BackboneOutput(None, pixels)).view(5, 8, 6, 6)[0, :, 3, 3]
        for pixels in (stripes, stripes.transpose(2, 3))
    ]
    assert [int(shares.argmax()) for shares in finest] == [0, 4]


def test_atom_search_selects_and_never_worsens():
    useful = np.arange(12) < 4
    mask, history = atom_search(lambda mask: (mask != useful).mean(), 12, np.random.default_rng(0), steps=20)
    assert mask.tolist() == useful.tolist() and history == sorted(history, reverse=True) and history[-1] < history[0]


@pytest.mark.parametrize(("name", "width", "millions"), [("thinagenet", 256, 3.71), ("tinyagenet", 128, 0.93)])
def test_the_small_networks_have_their_papers_size(name, width, millions):
    assert (sum(weight.numel() for weight in PAPER_NETWORKS[name]().parameters()) + 101 * (width + 1)) / 1e6 == near(
        millions, 0.01
    )


def test_the_detectors_loss_is_least_for_its_own_targets():
    from tools.weights.detector import assign, detection_loss
    from tools.weights.scenes import FACE

    wanted = assign(np.array([((100, 100, 160, 170), [130 + 130j] * 5, 0)], FACE))[None]
    perfect = torch.cat([~wanted[:, :1].isnan(), wanted.nan_to_num()], 1)
    assert 2 < perfect[:, 0].sum() < 12 and detection_loss(perfect, wanted) == near(0)
    assert detection_loss(perfect + T([0, *[6] * 14, 0])[:, None], wanted) > 0.5
    assert detection_loss(perfect + T([*[0] * 15, 0.5])[:, None], wanted) == near(np.log(2))


@pytest.mark.parametrize(
    ("last_errors", "keeps_last"),
    [([2, 0.5, 1.1, 0.9], True), ([1.2, 1.3, 1.1, 1.2], False), ([4.5], False)],
    ids=["one person objects", "all object", "no people to tell apart"],
)
def test_the_last_epoch_stays_unless_the_held_out_people_agree_that_it_is_worse(last_errors, keeps_last):
    layer, errors = torch.nn.Linear(1, 1), iter([[4 / len(last_errors)] * len(last_errors), last_errors])
    start = layer.bias.item()
    schedule = loop.Schedule(epochs=1, batch_size=1, learning_rate=0.1)
    loop.fit(layer, lambda *_: layer.bias.sum(), errors.__next__, torch.ones(1), schedule, "")
    assert (layer.bias.item() != start) == keeps_last


def test_an_export_halves_only_the_named_part_even_where_weights_are_transposed():
    def on_tokens():
        return torch.nn.Sequential(torch.nn.Linear(40, 40))

    graph = export.to_onnx(
        torch.nn.Sequential(on_tokens(), torch.nn.ReLU(), on_tokens()), 40, float16_module="network.0"
    ).graph
    large = [weight for weight in graph.initializer if list(weight.dims) == [40, 40]]
    assert sorted(len(weight.raw_data) for weight in large) == [2 * 1600, 4 * 1600]


@pytest.mark.parametrize(
    ("side", "stride", "bias"), [(3, 2, True), (5, 1, False), (5, 2, True), (7, 1, True), (7, 3, False)]
)
@pytest.mark.parametrize("size", [(12, 12), (7, 10)])
def test_a_fast_depthwise_layer_has_the_same_gradients(side, stride, bias, size):
    layer = torch.nn.Conv2d(16, 16, side, stride, side // 2, groups=16, bias=bias)
    maps = torch.randn(3, 16, *size).contiguous(memory_format=torch.channels_last).requires_grad_()
    gradients = torch.randn_like(layer(maps))
    expected = torch.autograd.grad(layer(maps), [maps, *layer.parameters()], gradients)
    depthwise.use_fast_backward(layer)
    with torch.autocast("cpu", torch.bfloat16):
        output = layer(maps)
    assert output.grad_fn.name() == "_ConvolutionBackward"
    for ours, theirs in zip(torch.autograd.grad(output, [maps, *layer.parameters()], gradients), expected, strict=True):
        assert (ours - theirs).norm() < 0.01 * theirs.norm()
