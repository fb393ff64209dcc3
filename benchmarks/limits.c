/* The two loops by which limits.py finds the machine's peak arithmetic and memory bandwidth. */

#include <omp.h>

#ifdef __AVX512F__
#define LANES 16
#elif defined __AVX__
#define LANES 8
#else
#define LANES 4
#endif
#define CHAINS 12 /* enough to hide the latency, and few enough for 16 registers */

typedef float vector __attribute__((vector_size(4 * LANES)));

volatile float sink;

/* Multiplies and adds in registers on every CPU, and returns the number of operations. */
double multiply(long steps, float factor) {
#pragma omp parallel
  {
    vector totals[CHAINS];
    for (int i = 0; i < CHAINS; i++) totals[i] = (vector){0} + (float)i;
    for (long step = 0; step < steps; step++)
#pragma GCC unroll 12
      for (int i = 0; i < CHAINS; i++) totals[i] = totals[i] * factor + factor;
    for (int i = 1; i < CHAINS; i++) totals[0] += totals[i];
    for (int lane = 0; lane < LANES; lane++) sink += totals[0][lane];
  }
  return 2.0 * LANES * CHAINS * steps * omp_get_max_threads();
}

/* The triad of the STREAM benchmark. */
void stream(float *restrict result, const float *x, const float *y, long count) {
#pragma omp parallel for
  for (long i = 0; i < count; i++) result[i] = x[i] + 3 * y[i];
}
