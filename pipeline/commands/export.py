"""`export`: a model as ONNX, with its numeric scaling inside."""

import numpy as np

from ...storage.location import PathLike
from ..models.loading import load_model
from ..models.model import Model
from ..results import ExportResult
from ..runtime.progress import log
from .outputs import new_file

# Past this ratio of a column's offset to its spread, float32 keeps fewer than three digits of it.
FLOAT32_OFFSET = 10_000


def export(model: PathLike | Model, out: PathLike, *, overwrite: bool = False) -> ExportResult:
    """Write an ONNX file from unscaled `features` to `prediction`, and for classes `probabilities` too."""
    from ..models.in_onnx import to_onnx

    loaded = load_model(model)
    file = new_file(out, overwrite, ".onnx", inputs=[model])
    loaded.require_raw_input()
    scalers = loaded.transforms.scalers
    needs_float64 = any(scaler.is_precise and scaler.offset_ratio > FLOAT32_OFFSET for scaler in scalers)
    if needs_float64:
        log.warning("The input `features` is float64, since float32 would round away the differences in a column.")
    proto = to_onnx(loaded, np.float64 if needs_float64 else np.float32)
    file.write(proto.SerializeToString(), durable=True)
    return {"out": str(file), "features": loaded.transforms.width, "classes": loaded.classes}
