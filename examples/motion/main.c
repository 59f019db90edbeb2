/* Prints each activity as it begins. Rows of CSV on standard input stand in for the sensor. */
#include <stdio.h>

#include "model.h"

static uint8_t arena[MODEL_ARENA_BYTES] __attribute__((aligned(16)));
static model_stream stream;
static float row[MODEL_CHANNELS];

/* On a board, read the sensor here, MODEL_SAMPLE_RATE times a second. */
static int read_sensor(void) {
  float time;
  int count = scanf("%f", &time);
  for (int channel = 0; channel < MODEL_CHANNELS; ++channel) count += scanf(",%f", &row[channel]);
  return count == 1 + MODEL_CHANNELS;
}

int main(void) {
  model_stream_reset(&stream);
  while (read_sensor()) {
    const int activity = model_stream_push(&stream, arena, row, 1);
    if (activity >= 0) puts(model_class_names[activity]);
  }
  return 0;
}
