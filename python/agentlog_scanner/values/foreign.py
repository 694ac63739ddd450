"""Which models may be rebuilt from a run that was made in another store.

A model calls what its fields name, and hands its arrays to native code that trusts them. So only
models that compute in NumPy, and trees that were checked, are accepted, and a value that holds
one may name no function but a few that only calculate.
"""

from __future__ import annotations

from typing import Any

from .. import libraries
from .walker import Refused, class_name

_MODULES = """base calibration compose cross_decomposition decomposition._pca
decomposition._truncated_svd discriminant_analysis dummy ensemble._forest ensemble._voting
ensemble._stacking feature_selection impute._base linear_model._base linear_model._logistic
linear_model._ridge linear_model._coordinate_descent linear_model._bayes linear_model._least_angle
metrics._scorer mixture model_selection multiclass multioutput naive_bayes neural_network pipeline
preprocessing._data preprocessing._encoders preprocessing._label preprocessing._discretization
preprocessing._function_transformer tree._classes utils._bunch utils._metadata_requests"""
_ACCEPTED = tuple(f"sklearn.{module}." for module in _MODULES.split())
_SCORES = ("_classification", "_regression", "_ranking")
_FUNCTION_MODULES = {f"sklearn.metrics.{it}" for it in _SCORES}
_FUNCTION_MODULES.add("sklearn.feature_selection._univariate_selection")
_NUMPY_NAMES = ("mean", "median", "number", "float32", "float64", "int32", "int64", "bool")


class Guard:
    """Watches one value being rebuilt. For a run that was made in this store, it allows all."""

    def __init__(self, is_local: bool | None) -> None:
        self.is_local = is_local
        self.has_model = False
        self.loose_name: str | None = None

    def _refusal(self, what: str) -> Refused:
        came = "may have come" if self.is_local is None else "came"
        return Refused(f"it {came} from another store, and holds {what}")

    def require_local(self, what: Any) -> None:
        if not self.is_local:
            raise self._refusal(f"a {what.__qualname__}, which cannot be checked")

    def note_model(self) -> None:
        self.has_model = True
        self._check_names()

    def note_name(self, name: str, found: Any) -> None:
        """For a function or class that stands in the value as data."""
        if not self.is_local and not _only_calculates(found):
            self.loose_name = name
            self._check_names()

    def _check_names(self) -> None:
        if self.has_model and self.loose_name:
            raise self._refusal(f"a model that could call {self.loose_name}")

    def check_class(self, kind: type) -> None:
        """For a class of a model's library, or the user's subclass of one."""
        self.note_model()
        own = next(it for it in kind.__mro__ if not libraries.is_user_name(it.__module__))
        if not f"{own.__module__}.".startswith(_ACCEPTED):
            self.require_local(kind)

    def check_fields(self, kind: type, fields: dict[Any, Any]) -> None:
        if self.is_local:
            return
        for name in fields:
            if str(name).startswith("__") or callable(getattr(kind, str(name), None)):
                raise self._refusal(f"a {kind.__qualname__} whose `{name}` is replaced")
        # A pipeline unpickles what it finds in the folder that `memory` names.
        if fields.get("memory") is not None:
            raise self._refusal(f"a {kind.__qualname__} with a cache")
        if not _trees_fit(kind, fields):
            raise self._refusal(f"a {kind.__qualname__} whose trees do not fit it")


def _only_calculates(found: Any) -> bool:
    module, name = getattr(found, "__module__", None), getattr(found, "__name__", "_")
    return (
        class_name(type(found)) == "numpy:ufunc"
        or (module == "numpy" and name in _NUMPY_NAMES)
        or (module == "builtins" and name in ("int", "float", "str", "bool", "object", "list"))
        or (module in _FUNCTION_MODULES and not name.startswith("_"))
    )


def _trees_fit(kind: type, fields: dict[str, Any]) -> bool:
    """Whether the width that a model demands of its input is the one that its trees expect."""
    width = fields.get("n_features_in_")
    trees = [fields["tree_"]] if "tree_" in fields else []
    if any(base.__name__ == "BaseForest" for base in kind.__mro__):
        trees += [vars(it).get("tree_") for it in fields.get("estimators_", ())]
    return all(
        class_name(type(tree)) == "sklearn.tree._tree:Tree"
        and type(width) is int
        and tree.n_features == width
        for tree in trees
    )
