import pytest
import torch

from dist_dignn.stages.label_counts import LabelCounts
from dist_dignn.tasks.registry import task_of
from tests.support.graphs import small_data
from tests.support.models import training_set


@pytest.mark.parametrize("directed", [False, True])
def test_no_count_of_known_labels_depends_on_the_nodes_own(directed, make_job):
    job = make_job(small_data(directed=directed, weighted=True), model="dignn-tabular")
    task = task_of(job.partition.info.graph)
    batch = training_set(job).evaluated[0].batch
    labels = batch.labels

    def counts():
        return LabelCounts(3, binary=False)(task.view(batch, labels, task.objective))

    before = counts()
    for row in labels.known.nonzero()[:20, 0]:
        labels.values[row] = (labels.values[row] + 1) % 3
        before, earlier = counts(), before
        assert torch.equal(before[row], earlier[row]) and not torch.equal(before, earlier)
