/* Stands in for the libcuda.so.1 of a driver that supports CUDA 11.4. */

/* NOLINTNEXTLINE(readability-identifier-naming): the driver's name. */
int cuDriverGetVersion(int* version) {
  *version = 11040;
  return 0;
}
