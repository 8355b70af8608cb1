import numpy as np
from sklearn.metrics import roc_auc_score

from pulsegate.models.lab.background import CASES, fit, knowing, load_sites


def test_the_model_ranks_unseen_people_and_stays_calibrated_with_few_inputs(data_dir):
    dataset = load_sites(data_dir)
    model, test = fit(dataset.take(np.arange(0, 920, 2)), seed=0), dataset.take(np.arange(1, 920, 2))
    scores = [model.predict_proba(knowing(test, names))[:, -1] for names in CASES.values()]
    few, more, everything = (roc_auc_score(test.labels, score) for score in scores)
    assert 0.68 < few < more < everything
    assert all(abs(score.mean() - test.labels.mean()) < 0.05 for score in scores)
