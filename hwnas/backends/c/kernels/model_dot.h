/* The inner loop of a convolution in Thumb-2. It needs all 14 registers, so it is a whole function.
 *
 * r0 patches   r1 weights   r2, r3 two lanes of a step   r12, lr the step's two filters
 * r4-r7 the first filter's sums   r8-r11 the second's
 * On the stack: 0 the patches, 4 where to enter the loop, 8 the patches' end, 12 the sums, and 16
 * their end. */
#ifndef MODEL_DOT_H
#define MODEL_DOT_H

#include "model_kernels.h"

#if MODEL_TUNED
#define MODEL_FIRST_PRODUCTS \
  "ldmia r0!, {r2, r3}\n"    \
  "smuad r4, r2, r12\n"      \
  "smuad r5, r3, r12\n"      \
  "smuad r8, r2, lr\n"       \
  "smuad r9, r3, lr\n"       \
  "ldmia r0!, {r2, r3}\n"    \
  "smuad r6, r2, r12\n"      \
  "smuad r7, r3, r12\n"      \
  "smuad r10, r2, lr\n"      \
  "smuad r11, r3, lr\n"

/* 36 bytes. */
#define MODEL_PRODUCTS       \
  "ldmia.n r0!, {r2, r3}\n"  \
  "smlad r4, r2, r12, r4\n"  \
  "smlad r5, r3, r12, r5\n"  \
  "smlad r8, r2, lr, r8\n"   \
  "smlad r9, r3, lr, r9\n"   \
  "ldmia.n r0!, {r2, r3}\n"  \
  "smlad r6, r2, r12, r6\n"  \
  "smlad r7, r3, r12, r7\n"  \
  "smlad r10, r2, lr, r10\n" \
  "smlad r11, r3, lr, r11\n"

/* `count` turns r3 from steps into rounds of 2^`log_patch_bytes` bytes of the patches. The first
 * round stands alone, and the loop of `unrolled` is entered so that it ends with the last. */
#define MODEL_DOT(count, log_patch_bytes, first, round, round_bytes, unrolled, finish) \
  ".syntax unified\n"                                                                  \
  ".p2align 2\n" /* ADR counts from a word, and -Os aligns code only to halves */      \
  "push {r4-r11, lr}\n"                                                                \
  "ldr r8, [sp, #36]\n"                                                                \
  count                                                                                \
  "add r6, r0, r3, lsl #" #log_patch_bytes "\n"                                        \
  "subs r3, #1\n"                                                                      \
  "and r3, r3, #" #unrolled " - 1\n"                                                   \
  "movs r4, #" #round_bytes "\n"                                                       \
  "adr.w r5, 3f\n"                                                                     \
  "mls r5, r3, r4, r5\n"                                                               \
  "orr r5, r5, #1\n"                                                                   \
  "mov r7, r2\n"                                                                       \
  "add r8, r2, r8, lsl #5\n"                                                           \
  "push {r0, r5-r8}\n"                                                                 \
  "1: ldr r0, [sp]\n"                                                                  \
  first                                                                                \
  "ldr pc, [sp, #4]\n"                                                                 \
  "2:\n"                                                                               \
  ".rept " #unrolled "\n" round ".endr\n"                                              \
  "3: ldr r2, [sp, #8]\n"                                                              \
  "cmp r0, r2\n"                                                                       \
  "bne 2b\n"                                                                           \
  finish                                                                               \
  "ldrd r2, r3, [sp, #12]\n"                                                           \
  "stmia r2!, {r4-r11}\n"                                                              \
  "str r2, [sp, #12]\n"                                                                \
  "cmp r2, r3\n"                                                                       \
  "bne 1b\n"                                                                           \
  "mov r0, r1\n"                                                                       \
  "add sp, #20\n"                                                                      \
  "pop {r4-r11, pc}\n"
#else
/* One filter at a time, since a Cortex-M0+ has only eight registers to work with. `one` and `two`
 * are a step's weights, from the bytes at `w`. */
#define MODEL_ONE_FILTER(name, one, two)                                              \
  MODEL_APART void name(const uint16_t *x, const uint16_t *end, const uint8_t *w,     \
                        int32_t *sums) {                                              \
    int32_t a = 0, b = 0, c = 0, d = 0;                                               \
    do {                                                                              \
      MODEL_TIMES(one, 0);                                                            \
      MODEL_TIMES(two, 1);                                                            \
      x += 8, w += 4;                                                                 \
    } while (x != end);                                                               \
    sums[0] = a, sums[1] = b, sums[2] = c, sums[3] = d;                               \
  }

#define MODEL_TIMES(value, at)                  \
  do {                                          \
    const int32_t weight = value;               \
    a = model_accumulate(a, x[at], weight);     \
    b = model_accumulate(b, x[at + 2], weight); \
    c = model_accumulate(c, x[at + 4], weight); \
    d = model_accumulate(d, x[at + 6], weight); \
  } while (0)
#endif

#endif
