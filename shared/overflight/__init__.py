"""Answers on a map from drone imagery, by a model that keeps learning and does not forget."""

import os

# Libraries read these when first imported, and every entry point imports this package first.
os.environ.update(
    DO_NOT_TRACK="1",
    HF_HUB_DISABLE_TELEMETRY="1",
    RAY_USAGE_STATS_ENABLED="0",
)
