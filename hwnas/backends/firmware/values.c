/* From values in the training data's own units to the input tensor. */
#include "model.h"

void model_load_values(void *to, const float *values) {
  signed char *const out = MODEL_INPUT_OF(to);
  const float lowest = -128 - MODEL_INPUT_ZERO_POINT, highest = 127 - MODEL_INPUT_ZERO_POINT;
  for (long i = 0; i < 1L * MODEL_INPUT_HEIGHT * MODEL_INPUT_WIDTH * MODEL_INPUT_CHANNELS; ++i) {
    const float level = values[i] / MODEL_INPUT_SCALE;
    /* Written so that a NaN becomes the lowest value. */
    const float above = level > highest ? 255 : level > lowest ? level - lowest : 0;
    const int rounded = (int)(above + 0.5f);
    const int is_odd_tie = (float)rounded - above == 0.5f && (rounded + MODEL_INPUT_ZERO_POINT) % 2;
    out[i] = (signed char)(rounded - is_odd_tie - 128);
  }
}
