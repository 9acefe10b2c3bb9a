import pytest
import torch

from dist_dignn.distributed import Group
from dist_dignn.stages.calibration import fit_calibration


@pytest.mark.parametrize(("classes", "exclusive"), [(2, True), (3, True), (3, False)])
def test_calibration_undoes_a_known_distortion(classes, exclusive):
    random = torch.Generator().manual_seed(0)
    logits = 2 * torch.randn(40_000, classes, generator=random)
    labels = (
        logits.softmax(1).multinomial(1, generator=random)[:, 0]
        if exclusive
        else logits.sigmoid().bernoulli(generator=random)
    )
    shifts = torch.tensor([0, 3, -3.0]).double()[:classes]
    # Of more than two classes that exclude each other, only the shifts that class weights have caused are undone.
    offsets = shifts if exclusive and classes > 2 else torch.zeros_like(shifts)
    found = fit_calibration(3 * logits + shifts, labels, Group(), offsets=offsets, shifted=True, predicts=False)
    assert [found.gain, *found.shifts] == pytest.approx([1 / 3, *(-shifts / 3).tolist()], abs=0.05)


def test_the_order_of_the_classes_does_not_change_the_temperature():
    random = torch.Generator().manual_seed(0)
    logits = 3 * torch.randn(30, 4, generator=random)
    labels = logits.softmax(1).multinomial(1, generator=random)[:, 0]
    order = torch.tensor([2, 0, 3, 1])
    options = {"offsets": torch.zeros(4).double(), "shifted": False, "predicts": False}
    reordered = fit_calibration(logits[:, order], order.argsort()[labels], Group(), **options)
    assert reordered.gain == pytest.approx(fit_calibration(logits, labels, Group(), **options).gain, rel=1e-6)
