"""The options of each public call, as types that an editor completes and mypy checks.

`python tools/generate.py` writes this file from `options/`, which says what each option means.
"""

from collections.abc import Sequence
from typing import Literal, TypedDict

from .options import TableInput


class PreprocessOptions(TypedDict, total=False):
    hop_weights: str | Sequence[float] | None
    pagerank: float | None
    max_k: int | None
    k: int | None
    select: Literal["entropy", "validation"] | None
    scale: Literal["auto", "none", "l2", "standard"] | None
    setting: Literal["transductive", "inductive", "cold-start"] | None
    estimator: Literal["bins", "kde"] | None
    distance: Literal["euclidean", "learned"] | None
    held_out_edges: bool | None
    operator: Literal["symmetric", "row"] | None
    self_loops: bool | None
    directed: bool | None
    edge_fraction: float | None
    split_index: int | None
    labels_per_class: int | None
    rank: int | None
    keep_hops: bool | None
    neighbours: bool | None
    dtype: Literal["float32", "float16"] | None
    seed: int | None
    ray: str | None
    memory: str | int | None
    device: Literal["auto", "cpu", "cuda"] | None
    wait: float | None
    overwrite: bool | None
    machines: int | None
    id_column: str | int | None
    labels: TableInput | Sequence[TableInput] | None
    by_position: bool | None
    label_column: str | int | None
    label_separator: str | None
    missing_label: str | int | Sequence[str | int] | None
    keep: str | int | Sequence[str | int] | None
    no_header: str | int | Sequence[str | int] | None
    encoding: str | None
    separator: str | None
    quoting: Literal["double", "backslash", "none"] | None
    decimal: Literal[".", ","] | None
    date_format: str | None
    task: Literal["classification", "regression"] | None
    split_column: str | int | None
    split_files: str | int | Sequence[str | int] | None
    split_by_time: str | None
    split_by_group: str | None
    positions: bool | None
    features: TableInput | Sequence[TableInput] | None
    text_lines: bool | None
    fill_missing: float | None
    text_device: Literal["auto", "cpu", "cuda"] | None
    edges: TableInput | Sequence[TableInput] | None
    source_column: str | int | None
    target_column: str | int | None
    weight_column: str | int | None
    type_column: str | int | None
    adjacency_list: bool | None
    drop_unknown_edges: bool | None
    nodes: TableInput | Sequence[TableInput] | None
    categorical: str | int | Sequence[str | int] | None
    text: str | int | Sequence[str | int] | None
    index_lists: str | int | Sequence[str | int] | None
    ignore: str | int | Sequence[str | int] | None
    vocabulary: int | None
    text_model: str | None


class AddOptions(TypedDict, total=False):
    hop_weights: str | Sequence[float] | None
    pagerank: float | None
    name: str | None
    k: int | None
    alpha: float | None
    beta: float | None
    components: int | None
    dtype: Literal["float32", "float16"] | None
    id_column: str | int | None
    labels: TableInput | Sequence[TableInput] | None
    label_column: str | int | None
    label_separator: str | None
    missing_label: str | int | Sequence[str | int] | None
    keep: str | int | Sequence[str | int] | None
    no_header: str | int | Sequence[str | int] | None
    encoding: str | None
    separator: str | None
    quoting: Literal["double", "backslash", "none"] | None
    decimal: Literal[".", ","] | None
    date_format: str | None
    task: Literal["classification", "regression"] | None
    split_column: str | int | None
    split_files: str | int | Sequence[str | int] | None
    split_by_time: str | None
    split_by_group: str | None
    seed: int | None
    labels_per_class: int | None
    ray: str | None
    memory: str | int | None
    device: Literal["auto", "cpu", "cuda"] | None
    wait: float | None
    overwrite: bool | None


class UpdateOptions(TypedDict, total=False):
    id_column: str | int | None
    labels: TableInput | Sequence[TableInput] | None
    by_position: bool | None
    label_column: str | int | None
    label_separator: str | None
    missing_label: str | int | Sequence[str | int] | None
    keep: str | int | Sequence[str | int] | None
    no_header: str | int | Sequence[str | int] | None
    encoding: str | None
    separator: str | None
    quoting: Literal["double", "backslash", "none"] | None
    decimal: Literal[".", ","] | None
    date_format: str | None
    task: Literal["classification", "regression"] | None
    split_column: str | int | None
    split_files: str | int | Sequence[str | int] | None
    features: TableInput | Sequence[TableInput] | None
    text_lines: bool | None
    fill_missing: float | None
    text_device: Literal["auto", "cpu", "cuda"] | None
    edges: TableInput | Sequence[TableInput] | None
    source_column: str | int | None
    target_column: str | int | None
    weight_column: str | int | None
    type_column: str | int | None
    adjacency_list: bool | None
    drop_unknown_edges: bool | None
    nodes: TableInput | Sequence[TableInput] | None
    ignore: str | int | Sequence[str | int] | None
    remove_nodes: TableInput | Sequence[TableInput] | None
    remove_edges: TableInput | Sequence[TableInput] | None
    edges_by_id: bool | None
    ray: str | None
    memory: str | int | None
    device: Literal["auto", "cpu", "cuda"] | None
    wait: float | None
    machines: int | None


class TrainOptions(TypedDict, total=False):
    method: str | None
    epochs: int | None
    patience: int | None
    batch_size: int | None
    hidden: int | None
    layers: int | None
    normalisation: Literal["none", "layer"] | None
    residual: bool | None
    embedding: int | None
    ensemble: int | None
    learning_rate: float | None
    weight_decay: float | None
    dropout: float | None
    input_dropout: float | None
    label_smoothing: float | None
    averaging: float | None
    alpha: float | None
    beta: float | None
    information: Literal["decorrelation", "infonce", "mine"] | None
    renormalise: bool | None
    teacher_weight: float | None
    soft_weight: float | None
    temperature: float | None
    diffusion_steps: int | None
    edge_learning_rate: float | None
    edge_dropout: float | None
    edge_input_dropout: float | None
    sets: str | int | Sequence[str | int] | None
    label_set: str | None
    metric: Literal["accuracy", "macro-f1", "micro-f1", "roc-auc", "average-precision", "r2", "rmse", "mae"] | None
    class_weights: Literal["none", "balanced"] | None
    calibrate: bool | None
    refit: bool | None
    precision: Literal["auto", "float32", "bf16"] | None
    seed: int | None
    ray: str | None
    memory: str | int | None
    device: Literal["auto", "cpu", "cuda"] | None
    wait: float | None
    overwrite: bool | None
    workers: int | None
    checkpoint_seconds: float | None


class TuneOptions(TypedDict, total=False):
    method: str | None
    epochs: int | None
    patience: int | None
    batch_size: int | None
    hidden: int | None
    layers: int | None
    normalisation: Literal["none", "layer"] | None
    residual: bool | None
    embedding: int | None
    ensemble: int | None
    learning_rate: float | None
    weight_decay: float | None
    dropout: float | None
    input_dropout: float | None
    label_smoothing: float | None
    averaging: float | None
    alpha: float | None
    beta: float | None
    information: Literal["decorrelation", "infonce", "mine"] | None
    renormalise: bool | None
    teacher_weight: float | None
    soft_weight: float | None
    temperature: float | None
    diffusion_steps: int | None
    edge_learning_rate: float | None
    edge_dropout: float | None
    edge_input_dropout: float | None
    sets: str | int | Sequence[str | int] | None
    label_set: str | None
    metric: Literal["accuracy", "macro-f1", "micro-f1", "roc-auc", "average-precision", "r2", "rmse", "mae"] | None
    class_weights: Literal["none", "balanced"] | None
    calibrate: bool | None
    precision: Literal["auto", "float32", "bf16"] | None
    seed: int | None
    ray: str | None
    memory: str | int | None
    device: Literal["auto", "cpu", "cuda"] | None
    wait: float | None
    overwrite: bool | None


class CompareOptions(TypedDict, total=False):
    epochs: int | None
    patience: int | None
    batch_size: int | None
    hidden: int | None
    layers: int | None
    normalisation: Literal["none", "layer"] | None
    residual: bool | None
    embedding: int | None
    ensemble: int | None
    learning_rate: float | None
    weight_decay: float | None
    dropout: float | None
    input_dropout: float | None
    label_smoothing: float | None
    averaging: float | None
    alpha: float | None
    beta: float | None
    information: Literal["decorrelation", "infonce", "mine"] | None
    renormalise: bool | None
    teacher_weight: float | None
    soft_weight: float | None
    temperature: float | None
    diffusion_steps: int | None
    edge_learning_rate: float | None
    edge_dropout: float | None
    edge_input_dropout: float | None
    sets: str | int | Sequence[str | int] | None
    label_set: str | None
    metric: Literal["accuracy", "macro-f1", "micro-f1", "roc-auc", "average-precision", "r2", "rmse", "mae"] | None
    class_weights: Literal["none", "balanced"] | None
    calibrate: bool | None
    precision: Literal["auto", "float32", "bf16"] | None
    seed: int | None
    memory: str | int | None
    device: Literal["auto", "cpu", "cuda"] | None


class PredictOptions(TypedDict, total=False):
    id_column: str | int | None
    by_position: bool | None
    label_column: str | int | None
    no_header: str | int | Sequence[str | int] | None
    encoding: str | None
    separator: str | None
    quoting: Literal["double", "backslash", "none"] | None
    decimal: Literal[".", ","] | None
    date_format: str | None
    features: TableInput | Sequence[TableInput] | None
    text_lines: bool | None
    fill_missing: float | None
    text_device: Literal["auto", "cpu", "cuda"] | None
    edges: TableInput | Sequence[TableInput] | None
    source_column: str | int | None
    target_column: str | int | None
    weight_column: str | int | None
    type_column: str | int | None
    adjacency_list: bool | None
    drop_unknown_edges: bool | None


class EvaluateOptions(TypedDict, total=False):
    id_column: str | int | None
    labels: TableInput | Sequence[TableInput] | None
    by_position: bool | None
    label_column: str | int | None
    label_separator: str | None
    missing_label: str | int | Sequence[str | int] | None
    keep: str | int | Sequence[str | int] | None
    no_header: str | int | Sequence[str | int] | None
    encoding: str | None
    separator: str | None
    quoting: Literal["double", "backslash", "none"] | None
    decimal: Literal[".", ","] | None
    date_format: str | None
    features: TableInput | Sequence[TableInput] | None
    text_lines: bool | None
    fill_missing: float | None
    text_device: Literal["auto", "cpu", "cuda"] | None
    edges: TableInput | Sequence[TableInput] | None
    source_column: str | int | None
    target_column: str | int | None
    weight_column: str | int | None
    type_column: str | int | None
    adjacency_list: bool | None
    drop_unknown_edges: bool | None
