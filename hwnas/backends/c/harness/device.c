/* As host.c, on an emulated core. The file `measures` gets the first run's ticks and stack, and the
 * bytes of the library's code, and of all of it, the ticks of its loader, and those of its stream
 * from one decision to the next. */
#include "_harness_clock.h"
#include "_harness_example.h"

enum { OPEN = 1, PRINT = 4, WRITE = 5, READ = 6, PAINTED_WORDS = 1024 };
#define PAINT 0xdeadbeefu
#ifdef __riscv
#define MOVE "mv"
#else
#define MOVE "mov"
#endif

extern char library_code[], library_constants[], library_end[];
int semihost(int operation, const void *arguments);

static int8_t arena[MODEL_ARENA_BYTES] __attribute__((aligned(16)));

static int call(int operation, uintptr_t a, uintptr_t b, uintptr_t c) {
  const uintptr_t arguments[] = {a, b, c};
  return semihost(operation, arguments);
}

#define OPENED(name, mode) (uintptr_t) call(OPEN, (uintptr_t)name, mode, sizeof name - 1)

static __attribute__((noinline)) const int8_t *measured_run(uint32_t *measures) {
  volatile uint32_t *top, *word;
  __asm__ volatile(MOVE " %0, sp" : "=r"(top));
  for (word = top - PAINTED_WORDS; word != top; ++word) *word = PAINT;
  start_clock();
  const int8_t *const output = model_run(arena);
  measures[0] = stop_clock();
  for (word = top - PAINTED_WORDS; *word == PAINT;) ++word;
  measures[1] = (uint32_t)(top - word) * 4;
  return output;
}

#ifdef STREAM_DIFFERS
static uint32_t period_ticks(void) {
  start_clock();
  for (int32_t left = MODEL_STREAM_SAMPLES; left > 0; left -= MODEL_SAMPLES) {
    model_stream_push(&stream, arena, samples, left < MODEL_SAMPLES ? left : MODEL_SAMPLES);
  }
  return stop_clock();
}
#endif

int main(void) {
  const uintptr_t inputs = OPENED("inputs", 1), outputs = OPENED("outputs", 5);
  const uintptr_t report = OPENED("measures", 5);
  uint32_t measures[6];
  measures[5] = 0;
  measures[2] = (uint32_t)(library_constants - library_code);
  measures[3] = (uint32_t)(library_end - library_code);
  const uintptr_t input = (uintptr_t)EXAMPLE(arena);
  for (int count = 0; !call(READ, inputs, input, EXAMPLE_BYTES); ++count) {
    start_clock();
    LOAD(arena);
    measures[4] = stop_clock();
    const int8_t *const output = measured_run(measures);
    call(WRITE, outputs, (uintptr_t)output, MODEL_CLASSES);
#ifdef STREAM_DIFFERS
    if (stream_differs(arena, output)) return semihost(PRINT, STREAM_DIFFERS), 3;
    if (count == 0) measures[5] = period_ticks();
#endif
    if (count == 0) call(WRITE, report, (uintptr_t)measures, sizeof measures);
  }
  return 0;
}
