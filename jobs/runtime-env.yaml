# For a cluster that lacks infomlp. From the checkout:
#   ray job submit --runtime-env jobs/runtime-env.yaml -- python jobs/preprocess.py SOURCE --out STORE
working_dir: .
excludes: [/.git, /.venv, /.mypy, /data, /stores, /models, /build, /dist, /docs, /tests, "*.egg-info", "*.zip", "*.npz", "*.npy", "*.parquet", "*.csv", "*.gz"]
pip:
  - ${RAY_RUNTIME_ENV_CREATE_WORKING_DIR}
