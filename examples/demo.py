"""Pick 6 of the 30 measurements in the Wisconsin breast cancer data, and see what that costs."""

from sklearn.datasets import load_breast_cancer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from fastfs import ReliefF

data = load_breast_cancer()
X_train, X_test, y_train, y_test = train_test_split(
    data.data, data.target, stratify=data.target, random_state=0
)
selector = ReliefF(6).fit(X_train, y_train)

print("Selected columns:")
for column in selector.ranking_.argsort()[:6]:
    print(f"  {data.feature_names[column]:22} {selector.feature_importances_[column]:.3f}")

for label, train, test in [
    ("all 30 columns", X_train, X_test),
    ("these 6", selector.transform(X_train), selector.transform(X_test)),
]:
    model = make_pipeline(StandardScaler(), LogisticRegression()).fit(train, y_train)
    print(f"Held-out accuracy with {label}: {model.score(test, y_test):.3f}")
