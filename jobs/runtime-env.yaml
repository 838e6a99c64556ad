# For a cluster that lacks infomlp. From the checkout:
#   ray job submit --runtime-env jobs/runtime-env.yaml -- python jobs/preprocess.py SOURCE --out STORE
working_dir: .
excludes: [/.git, /.venv, /.venv-light, /.mypy, /data, /stores, /models, /build, /dist, /docs, /tests, "*.egg-info", "*.zip", "*.npz", "*.npy", "*.parquet", "*.csv", "*.gz"]
pip:
  packages:
    - ${RAY_RUNTIME_ENV_CREATE_WORKING_DIR}
  # A job cannot change the cluster's Ray. Ray is published only as wheels, so with --no-binary pip keeps the one that
  # is there, or stops at once if that is too old.
  pip_install_options: [--no-binary=ray, --no-cache-dir, --disable-pip-version-check]
config:
  setup_timeout_seconds: 3600 # Ray's 600 is too short for torch's CUDA libraries, which are about 3 GB
