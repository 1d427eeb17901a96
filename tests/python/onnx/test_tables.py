"""The `ai.onnx.ml` domain's operators, beyond the cases that are compared with onnxruntime."""

from typing import Any

import numpy as np
import pytest
from formula_cases import TABLE, tabular
from onnx import numpy_helper
from onnx_nodes import Case, ints, real, whole

import braze


def run(case: Case, x: np.ndarray) -> np.ndarray:
    return braze.compile(case.model).run({"x0": x})["y0"]


@pytest.mark.parametrize("count", [1, 2, 3, 16, 1000])
def test_each_label_is_found_and_the_last_of_equal_keys_wins(count: int) -> None:
    random = np.random.default_rng(0)
    keys = (2**60 + random.integers(-count, count, count)).tolist()
    values = list(range(count))
    case = tabular("LabelEncoder", whole("N"), keys_int64s=keys, values_int64s=values)
    x = 2**60 + np.arange(-count - 2, count + 2)
    table = dict(zip(keys, values, strict=True))
    assert run(case, x).tolist() == [table.get(key, -1) for key in x.tolist()]


def test_a_nan_is_a_key_and_tensors_give_the_types() -> None:
    attributes: dict[str, Any] = {
        "keys_tensor": numpy_helper.from_array(np.float64([np.inf, np.nan, 0.1, -0.0])),
        "values_tensor": numpy_helper.from_array(np.int16([1, 2, 3, 4])),
        "default_tensor": numpy_helper.from_array(np.int16([9])),
    }
    case = tabular("LabelEncoder", real("N", dtype=np.float64), **attributes)
    y = run(case, np.float64([0, 0.1, np.nan, np.inf, -np.inf, 0.2]))
    np.testing.assert_array_equal(y, np.int16([4, 3, 2, 1, 9, 9]), strict=True)


@pytest.mark.parametrize("norm", ["MAX", "L1", "L2"])
def test_a_row_of_zeros_stays_as_it_is(norm: str) -> None:
    y = run(tabular("Normalizer", TABLE, norm=norm), np.float32([[0, 0, 0], [0, 5, 0]]))
    assert y.tolist() == [[0, 0, 0], [0, 1, 0]]


def test_a_model_of_only_these_operators_needs_no_standard_operator_set() -> None:
    case = tabular("Binarizer", real("N"))
    del case.model.opset_import[0]
    assert run(case, np.float32([-1, 0, 1])).tolist() == [0, 0, 1]


@pytest.mark.parametrize("index", [-1, 3])
def test_a_missing_feature_fails_the_run(index: int) -> None:
    executable = braze.compile(tabular("ArrayFeatureExtractor", TABLE, whole("N")).model)
    with pytest.raises(braze.Error, match="ArrayFeatureExtractor 'node'"):
        executable.run({"x0": np.zeros((2, 3), np.float32), "x1": ints(0, index)})


THREE = [1.0, 2.0, 3.0]


@pytest.mark.parametrize(
    ("op", "attributes", "cause"),
    [
        ("Scaler", {"offset": THREE}, "attribute 'scale' is missing"),
        ("Scaler", {"offset": [1.0, 2.0], "scale": THREE}, r"attribute 'offset' must .* \[3\]"),
        ("Normalizer", {"norm": "L3"}, "attribute 'norm' must be 'MAX' or"),
        ("Imputer", {"imputed_value_int64s": [1]}, "attribute 'imputed_value_floats' is missing"),
        ("LinearRegressor", {"coefficients": THREE, "targets": 2}, r".*'coefficients' .* \[6\]"),
        ("LinearRegressor", {"coefficients": THREE, "targets": 0}, "attribute 'targets' must be"),
        ("LinearRegressor", {"coefficients": THREE, "intercepts": THREE}, ".*'intercepts' must"),
        ("LinearRegressor", {"post_transform": "PROBIT"}, ".* must be 'NONE', not 'PROBIT'"),
        ("LinearClassifier", {"classlabels_strings": ["a"]}, "labels that are strings are not"),
        ("LinearClassifier", {"classlabels_ints": [1]}, "it needs at least 2 labels, not 1"),
        ("LinearClassifier", {"classlabels_ints": [0, 1], "coefficients": THREE}, r".* \[6\]"),
        ("LabelEncoder", {"keys_floats": THREE}, "it has no values"),
        (
            "LabelEncoder",
            {"keys_floats": THREE, "values_strings": ["a"]},
            "values that are strings",
        ),
        ("LabelEncoder", {"keys_floats": THREE, "values_int64s": [1]}, "it has 3 keys, but 1"),
        ("LabelEncoder", {"keys_int64s": [1], "values_int64s": [1]}, "keys of int64 cannot map"),
    ],
)
def test_a_refusal_names_the_node_and_the_cause(op: str, attributes: dict, cause: str) -> None:
    with pytest.raises(braze.Error, match=f"{op} 'node': {cause}"):
        braze.compile(tabular(op, TABLE, **attributes).model)
