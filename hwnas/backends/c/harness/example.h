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
