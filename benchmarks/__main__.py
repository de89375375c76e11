"""Runs one benchmark: `python -m benchmarks NAME [options]`."""

import importlib
import sys

BENCHMARKS = {
    "all": "every speed benchmark below, one after another",
    "training": "fit and job time, test score and model size, beside scikit-learn and intelex",
    "scaling": "growth with rows and threads, and peak memory",
    "serving": "predictions over HTTP, beside FastAPI with ONNX Runtime",
    "upload": "files of each format, beside a bare read",
    "explaining": "SHAP values and partial dependence, beside shap and scikit-learn",
    "quality": "test scores at default settings, and the coverage of intervals",
    "boosting": "preset best, beside the defaults of CatBoost, LightGBM and XGBoost",
    "dated": "scores and intervals on later rows, beside LightGBM with calendar columns",
    "decisions": "calibration, thresholds by cost and share, and reasons beside shap",
    "words": "free text, beside scikit-learn's TF-IDF with a forest",
    "production": "drift, verdicts and promotion where the truth is known, and their routes' times",
    "study": "the published results on bagging and random forests",
    "soak": "many jobs under random kills",
}
SPEED = (
    "boosting",
    "dated",
    "decisions",
    "words",
    "production",
    "training",
    "scaling",
    "serving",
    "upload",
    "explaining",
)


def main() -> None:
    name, *options = sys.argv[1:] or [""]
    if name not in BENCHMARKS:
        listing = "\n".join(f"  {key:11} {text}" for key, text in BENCHMARKS.items())
        sys.exit(f"usage: python -m benchmarks NAME [options]\n\n{listing}")
    for each in SPEED if name == "all" else [name]:
        print(f"\n# {each}: {BENCHMARKS[each]}\n", flush=True)
        importlib.import_module(f"benchmarks.{each}").main(options)


if __name__ == "__main__":
    main()
