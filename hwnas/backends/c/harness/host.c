/* Runs each input of the file `inputs` through the model, into the file `outputs`. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "_harness_example.h"

enum { STREAMED_EXAMPLES = 64 };

int main(void) {
  FILE *const inputs = fopen("inputs", "rb"), *const outputs = fopen("outputs", "wb");
  void *const arena = malloc(MODEL_ARENA_BYTES);
  if (!inputs || !outputs || !arena) return 2;
  for (int count = 0;; ++count) {
    memset(arena, 0x5a + count, MODEL_ARENA_BYTES); /* nothing may depend on what was there */
    if (fread(EXAMPLE(arena), EXAMPLE_BYTES, 1, inputs) != 1) break;
    LOAD(arena);
    const int8_t *const output = model_run(arena);
    fwrite(output, MODEL_CLASSES, 1, outputs);
#ifdef STREAM_DIFFERS
    if (count < STREAMED_EXAMPLES && stream_differs(arena, output)) {
      fputs(STREAM_DIFFERS, stderr);
      exit(3);
    }
#endif
  }
  const int wrong = model_self_test(arena);
  if (wrong) fputs("Its self-test failed.\n", stderr);
  free(arena);
  return fclose(inputs) || fclose(outputs) || wrong;
}
