/* What the harnesses read for one example, and how that becomes the input. */
#include "model.h"

#ifdef MODEL_SAMPLES
static model_sample samples[MODEL_SAMPLES * MODEL_CHANNELS];
#define EXAMPLE(arena) samples
#define EXAMPLE_BYTES sizeof samples
#define LOAD(arena) MODEL_LOAD(arena, samples)
#else
#define EXAMPLE(arena) model_input(arena)
#define EXAMPLE_BYTES MODEL_INPUT_BYTES
#define LOAD(arena) (void)0
#endif

#ifdef MODEL_HELD_FRAMES
#define STREAM_DIFFERS "Its stream differs from the whole window.\n"
static model_stream stream;

/* Whether a stream of the example's samples ends in another output than this one. */
static int stream_differs(void *arena, const int8_t *output) {
  static int8_t wanted[MODEL_CLASSES];
  for (int32_t i = 0; i < MODEL_CLASSES; ++i) wanted[i] = output[i];
  model_stream_reset(&stream);
  model_stream_push(&stream, arena, samples,
                    MODEL_FRAME_SAMPLES + (MODEL_FRAMES - 1) * MODEL_HOP_SAMPLES);
  int differs = !stream.output;
  for (int32_t i = 0; i < MODEL_CLASSES && !differs; ++i) differs = stream.output[i] != wanted[i];
  return differs;
}
#endif
