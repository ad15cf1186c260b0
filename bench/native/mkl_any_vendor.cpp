// On processors that are not Intel's, MKL leaves its AVX2 and AVX-512 libraries unused. Loaded
// ahead of it, these make it choose by the instruction set alone, so that it is a fair peer.

// Up to MKL 2024.
extern "C" int mkl_serv_intel_cpu_true() { return 1; }

// From MKL 2025 on, which asks for the function.
extern "C" auto* mkl_serv_get_cpu_true() { return &mkl_serv_intel_cpu_true; }
