/* Prints each word that it hears. Standard input stands in for the microphone. */
#include <stdio.h>

#include "model.h"

static uint8_t arena[MODEL_ARENA_BYTES] __attribute__((aligned(16)));
static model_stream stream;
static int16_t samples[MODEL_HOP_SAMPLES];

/* On a board, wait here for the next buffer that the microphone's DMA has filled. */
static int read_microphone(void) { return fread(samples, sizeof samples, 1, stdin) == 1; }

int main(void) {
  model_stream_reset(&stream);
  while (read_microphone()) {
    const int word = model_stream_push(&stream, arena, samples, MODEL_HOP_SAMPLES);
    if (word >= 0) puts(model_class_names[word]);
  }
  return 0;
}
