"""A flat script that fits and compares several models."""

from sklearn.datasets import make_classification
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

x, y = make_classification(6000, 20, n_informative=8, random_state=0)
x_train, x_test, y_train, y_test = train_test_split(x, y, random_state=0)
linear = make_pipeline(StandardScaler(), LogisticRegression())
models = [
    GridSearchCV(linear, {"logisticregression__C": [0.1, 1, 10]}),
    RandomForestClassifier(random_state=0),
    HistGradientBoostingClassifier(random_state=0),
]
for model in models:
    model.fit(x_train, y_train)
    print(model.score(x_test, y_test))
