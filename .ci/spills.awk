# Reads nvcc's --resource-usage report, demangled, and fails if a float32 kernel of the form
# `gather` (Form 0) spills registers, or if the report has no such kernel.

/Function properties for / { name = $0; sub(/.*Function properties for /, "", name) }

/bytes spill stores/ && name ~ /_kernel<float,.* \(dagmill::cuda::Form\)0>/ {
  ++kernels
  if ($0 !~ / 0 bytes spill stores, 0 bytes spill loads/) {
    ++spilling
    print name ":" $0
  }
}

END {
  printf "%d of %d float32 gather kernels spill registers\n", spilling, kernels
  exit kernels == 0 || spilling > 0
}
