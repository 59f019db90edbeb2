/* Over each pixel's channels, into 256ths from -128. The weights are exp(-distance), with 31
 * fractional bits, for each distance from the largest input. */
#include "model_kernels.h"

/* a * b / 2^31, rounded half up. */
static int32_t times(int32_t a, int32_t b) {
  return (int32_t)(((int64_t)a * b + (INT32_C(1) << 30)) >> 31);
}

/* 1 / (2 * half), for a half from 0.5 to 1: three of Newton's steps, from 48/17 - 32/17 * half. */
static int32_t reciprocal(int32_t half) {
  int32_t x = INT32_C(1515870810) + times(half, INT32_C(-1010580540));
  for (int i = 0; i < 3; ++i) x += 4 * times(x, (INT32_C(1) << 29) - times(half, x));
  return x >= INT32_C(1) << 30 ? INT32_MAX : 2 * x;
}

void model_softmax(const model_layer *layer, int8_t *arena, int32_t step) {
  const int32_t *const exponentials = (const int32_t *)layer->weights;
  const int32_t classes = layer->input_channels;
  const int8_t *in = arena + layer->input.at;
  int8_t *out = arena + layer->output.at;
  (void)step;
  for (int32_t left = layer->input_height * layer->input_width; left > 0; --left) {
    int32_t best = -128, shift = 35;
    uint32_t sum = 0;
    for (int32_t c = 0; c < classes; ++c) best = model_max(best, in[c]);
    for (int32_t c = 0; c < classes; ++c) {
      sum += ((uint32_t)exponentials[best - in[c]] + 2048) >> 12;
    }
    for (; sum < UINT32_C(1) << 31; sum <<= 1) --shift;
    const int32_t share = reciprocal((int32_t)(sum >> 1));
    for (int32_t c = 0; c < classes; ++c) {
      const int32_t product = times(share, exponentials[best - in[c]]);
      const int32_t rounded = shift > 31 ? 0 : ((product >> (shift - 1)) + 1) >> 1;
      out[c] = (int8_t)(model_min(rounded, 255) - 128);
    }
    in += classes, out += classes;
  }
}
