/* An activation that is a layer of its own: the weights are its result for each value from -128. */
#include "model_kernels.h"

void model_lookup(const model_layer *layer, int8_t *arena, int32_t step) {
  int32_t first_row;
  const int32_t rows = model_rows(layer, step, &first_row);
  const int32_t row_bytes = layer->output_width * layer->output_channels;
  const int32_t in = model_origin(&layer->input, step), out = model_origin(&layer->output, step);
  const int8_t *const results = (const int8_t *)layer->weights + 128;
  for (int32_t i = first_row * row_bytes; i < (first_row + rows) * row_bytes; ++i) {
    arena[out + i] = results[arena[in + i]];
  }
}
