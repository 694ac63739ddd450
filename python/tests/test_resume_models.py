"""Fitted models come back without `--pickle`, and one from another store cannot run code."""

import json
import shutil

from project import REPOSITORY, Project
from stages import ran_again, reasons, resumed

MODELS = """
import logging
import lightgbm, numpy as np, scipy.stats, xgboost
from sklearn import base, datasets, ensemble, linear_model, metrics, model_selection, neighbors
from sklearn import feature_extraction, pipeline, preprocessing, svm

double = lambda x: x * 2

class Shift(base.TransformerMixin, base.BaseEstimator):
    fit = lambda self, x, y: self
    transform = lambda self, x: x + 1

def data(): return datasets.load_iris()
def forest(x, y): return ensemble.RandomForestClassifier(3, random_state=0).fit(x, y)
def boosted(x, y): return ensemble.GradientBoostingClassifier(n_estimators=2, random_state=0).fit(x, y)
def binned(x, y): return ensemble.HistGradientBoostingClassifier(max_iter=2, random_state=0).fit(x, y)
def nearest(x, y): return neighbors.KNeighborsClassifier(algorithm="kd_tree").fit(x, y)
def vectors(x, y): return svm.SVC().fit(x, y)
def xgb(x, y): return xgboost.XGBClassifier(n_estimators=2, n_jobs=1).fit(x, y)
def lgb(x, y): return lightgbm.LGBMClassifier(n_estimators=2, n_jobs=1, verbose=-1).fit(x, y)
def piped(x, y):
    steps = Shift(), preprocessing.FunctionTransformer(double), linear_model.RidgeClassifier()
    return pipeline.make_pipeline(*steps).fit(x, y)
def searched(x, y):
    return model_selection.RandomizedSearchCV(
        linear_model.RidgeClassifier(), {"alpha": scipy.stats.loguniform(1, 9)}, n_iter=2, random_state=0,
        scoring=metrics.make_scorer(metrics.f1_score, average="macro"), cv=model_selection.StratifiedKFold(2),
    ).fit(x, y)
def words(): return feature_extraction.text.TfidfVectorizer(stop_words=["the"]).fit(["the cat sat"])
def weights(vectorizer): return vectorizer.transform(["cat"]).toarray()
def beside():
    masked = np.ma.array([1, 2], mask=[0, 1], fill_value=7, hard_mask=True)
    return logging.getLogger("job"), np.random.default_rng(3), masked, scipy.stats.randint(1, 9)

iris = data()
x, y = iris.data.copy(), iris.target
for fit in (forest, boosted, binned, nearest, vectors, xgb, lgb, piped, searched):
    model = fit(x, y)
    print(model.predict(x[::7] + 0.3), getattr(model, "feature_importances_", None))
print(model.cv_results_["param_alpha"], model.best_params_)
print(weights(words()))
log, dice, masked, spread = beside()
masked[1] = 5
print(log is logging.getLogger("job"), dice.random(), dice.spawn(1)[0].random(), masked.filled())
print(spread.rvs(3, random_state=1))
"""


def test_models_are_reused_and_from_another_store_only_those_that_can_be_checked(project, tmp_path):
    found = resumed(project, MODELS)
    # Where the losses of gradient boosting do not name their package, they cannot be vouched for.
    module = project.python("-c", "from sklearn._loss import _loss; print(_loss.CyLossFunction)")
    never_reused = set() if "sklearn" in module.stdout else {"boosted", "binned"}
    assert len(found) == 13 and ran_again(found).keys() == never_reused

    other = Project(tmp_path / "copied")
    shutil.copytree(project.folder / ".agentlog", other.folder / ".agentlog")
    assert other.scan(MODELS).stdout == project.python("main.py").stdout
    refused = ran_again(reasons(other))
    assert refused.keys() == {
        "boosted",
        "binned",
        "nearest",
        "vectors",
        "xgb",
        "lgb",
        "piped",
        "words",
    }
    assert all("came from another store" in refused[it] for it in refused.keys() - never_reused)


# Changes stored models as a hostile store could, and prints what the reader says to each.
TAMPER = """
import json, os, sys
sys.path.insert(0, sys.argv[1])
import numpy as np
from sklearn import ensemble, pipeline, preprocessing, tree
from agentlog_scanner.values.decode import Reader, Refused
from agentlog_scanner.values.snapshot import Snapshot

x, y = np.arange(8.0).reshape(4, 2), [0, 0, 1, 1]

def changed(model, **fields):
    vars(model).update(fields)
    return model

def bent(field, value):
    model = tree.DecisionTreeClassifier().fit(x, y)
    model.tree_.__getstate__()["nodes"][field][0] = value
    return model

def forest():
    return ensemble.RandomForestClassifier(2, random_state=0).fit(x, y)

def verdict(value):
    try:
        Reader(b"".join(Snapshot(value, store=True).stored), pickle=False).value_of_tree()
    except Refused as refusal:
        return str(refusal)

print(json.dumps({
    "sound": verdict([forest(), preprocessing.FunctionTransformer(np.log1p)]),
    "function": verdict(preprocessing.FunctionTransformer(os.getcwd)),
    "function named before": verdict([parts := [os.getcwd], changed(forest(), parts=parts)]),
    "method": verdict(changed(forest(), predict=np.log1p)),
    "cache": verdict(pipeline.make_pipeline(forest(), memory="folder")),
    "width": verdict(changed(forest(), n_features_in_=1)),
    "child": verdict(bent("left_child", 99)),
    "loop": verdict(bent("right_child", 0)),
    "feature": verdict(bent("feature", 2)),
}))
"""


def test_a_model_from_another_store_is_checked(project):
    project.write("tamper.py", TAMPER)
    said = json.loads(project.python("tamper.py", str(REPOSITORY / "python")).stdout)
    assert said.pop("sound") is None
    expected = {
        "function": "could call posix:getcwd",
        "function named before": "could call posix:getcwd",
        "method": "`predict` is replaced",
        "cache": "with a cache",
        "width": "trees do not fit",
    }
    for name, refusal in said.items():
        assert expected.get(name, "malformed") in refusal, name
