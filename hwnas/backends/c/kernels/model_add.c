/* Both inputs gain 20 bits and are brought to twice the larger scale, which is that of `other`.
 * The first channel does so for `input`, and the second gives the output. */
#include "model_kernels.h"

MODEL_INLINE void add_as(const model_layer *layer, const int8_t *a, const int8_t *b, int8_t *out,
                         const int8_t *end, int rescaling) {
  const model_channel *const channel = layer->channels + 1;
  model_scaler first, second;
  model_prepare(&first, layer->channels, 0, 1);
  model_prepare(&second, channel, layer->output_zero, rescaling != MODEL_RESCALE_ANY);
  do {
    const int32_t sum = model_scale_fast(*a++ * (INT32_C(1) << 20), &first, 1) +
                        *b++ * (INT32_C(1) << 19);
    *out++ = rescaling == MODEL_RESCALE_ANY
                 ? model_rescale_any(sum, channel, layer)
                 : model_rescale_fast(sum, &second, rescaling == MODEL_RESCALE_LINEAR);
  } while (out != end);
}

void model_add(const model_layer *layer, int8_t *arena, int32_t step) {
  int32_t first_row;
  const int32_t rows = model_rows(layer, step, &first_row);
  if (rows <= 0) return;
  const int32_t row_bytes = layer->output_width * layer->output_channels;
  const int8_t *const a = arena + (model_origin(&layer->input, step) + first_row * row_bytes);
  const int8_t *const b = arena + (model_origin(&layer->other, step) + first_row * row_bytes);
  int8_t *const out = arena + (model_origin(&layer->output, step) + first_row * row_bytes);
  if (layer->rescaling == MODEL_RESCALE_RELU) {
    add_as(layer, a, b, out, out + rows * row_bytes, MODEL_RESCALE_RELU);
  } else if (layer->rescaling == MODEL_RESCALE_LINEAR) {
    add_as(layer, a, b, out, out + rows * row_bytes, MODEL_RESCALE_LINEAR);
  } else {
    add_as(layer, a, b, out, out + rows * row_bytes, MODEL_RESCALE_ANY);
  }
}
