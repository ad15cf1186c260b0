# The peers:  micromamba create -f bench/environment.yml
name: dagmill-peers
channels: [conda-forge]
dependencies:
  - python=3.12
  - jax
  - matplotlib-base
  - mkl
  - nanobind
  - numba
  - onnx
  - onnxruntime
  - pip
  - python-graphblas
  - pytorch-cpu
  - safetensors
  - scipy
  - pip: [neat-python, openvino]
