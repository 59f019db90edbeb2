/* Padding that no convolution could take over. */
#include "model_kernels.h"

void model_pad(const model_layer *layer, int8_t *arena, int32_t step) {
  const int32_t channels = layer->output_channels, row_bytes = layer->output_width * channels;
  const int8_t *from = arena + layer->input.at;
  int8_t *const out = arena + layer->output.at;
  (void)step;
  model_fill(out, layer->output_zero, layer->output_height * row_bytes);
  for (int32_t y = 0; y < layer->input_height; ++y) {
    int32_t at = (y + layer->pad_top) * row_bytes + layer->pad_left * channels + layer->pad_front;
    for (int32_t x = 0; x < layer->input_width; ++x, at += channels) {
      model_copy(out + at, from, layer->input_channels);
      from += layer->input_channels;
    }
  }
}
