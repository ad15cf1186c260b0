// On processors that are not Intel's, MKL runs baseline code for most of its functions. Loaded
// ahead of it, these make it choose by the instruction set alone, so that it is a fair peer.

extern "C" int mkl_serv_intel_cpu_true() { return 1; }
extern "C" int mkl_serv_get_cpu_true() { return 1; }
