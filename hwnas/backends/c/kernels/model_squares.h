/* Depthwise 3x3 and 5x5 filters with a ReLU, at stride 1 or 2, in Thumb-2. A function does one
 * channel, in strips of 4, 2 or 1 columns, each from top to bottom.
 *
 * r0 the plane   r1 the job   r2 the plane's pitch   r3 the output
 * r4-r7 the columns' sums   r8-r11 pairs of inputs   r12, lr pairs of weights */
#ifndef MODEL_SQUARES_H
#define MODEL_SQUARES_H

#include "model_kernels.h"

/* The assembly knows these offsets. */
typedef struct {
  model_scaler scaler;                /* 0 */
  int32_t channels, row_bytes;        /* 16: of the output */
  const int16_t *below;               /* 24: the plane's row after a strip's last */
  int32_t plane_jump, output_jump;    /* 28: bytes from there to the next strip */
  const int16_t *last;                /* 36: where the last strip of 4 begins */
  int16_t weights[5][8];              /* 40: each row as w0 w1, w1 w2, w2 w3, w3 w4 */
} model_square_job;

typedef void model_strips(const int16_t *plane, const model_square_job *job, int32_t pitch_bytes,
                          int8_t *out);

#define FROM(lanes, least, code) ".if " #lanes " >= " #least "\n" code ".endif\n"
#define IF_5X5(size, code, otherwise) ".if " #size " == 5\n" code ".else\n" otherwise ".endif\n"
#define LANES(lanes, one, two, rest) one FROM(lanes, 2, two) FROM(lanes, 4, rest)
#define WEIGHTS(row, half) "ldrd r12, lr, [r1, #40 + 16 * " #row " + 8 * " #half "]\n"

/* Both halves begin a sum, or add to it. Then the low half times the high one. */
#define BEGIN(sum, x, w) "smuad " #sum ", " #x ", " #w "\n"
#define BOTH(sum, x, w) "smlad " #sum ", " #x ", " #w ", " #sum "\n"
#define CROSS(sum, low, high) "smlabt " #sum ", " #low ", " #high ", " #sum "\n"

/* Odd columns read the same words as even ones, with the weights from one place further on. */
#define ROW_AT_STRIDE_1(size, lanes, row, ADD)                                                  \
  WEIGHTS(row, 0)                                                                               \
  LANES(lanes, ADD(r4, r8, r12), ADD(r5, r9, lr) CROSS(r5, r12, r8),                            \
        ADD(r6, r9, r12) ADD(r7, r10, lr) CROSS(r7, r12, r9))                                   \
  IF_5X5(size,                                                                                  \
         WEIGHTS(row, 1) LANES(lanes, BOTH(r4, r9, r12) CROSS(r4, r10, lr), BOTH(r5, r10, lr),  \
                               BOTH(r6, r10, r12) CROSS(r6, r11, lr) BOTH(r7, r11, lr)),        \
         LANES(lanes, CROSS(r4, r9, lr), "", CROSS(r6, r10, lr)))

#define ROW_AT_STRIDE_2(size, lanes, row, ADD)                                                  \
  WEIGHTS(row, 0)                                                                               \
  LANES(lanes, ADD(r4, r8, r12), ADD(r5, r9, r12),                                              \
        ADD(r6, r10, r12) ADD(r7, r11, r12) "ldr r8, [r0, #16]\n")                              \
  IF_5X5(size,                                                                                  \
         WEIGHTS(row, 1) LANES(lanes, BOTH(r4, r9, r12) CROSS(r4, r10, lr),                     \
                               BOTH(r5, r10, r12) CROSS(r5, r11, lr),                           \
                               "ldr r9, [r0, #20]\n" BOTH(r6, r11, r12) CROSS(r6, r8, lr)       \
                                   BOTH(r7, r8, r12) CROSS(r7, r9, lr)),                        \
         LANES(lanes, CROSS(r4, r9, lr), CROSS(r5, r10, lr), CROSS(r6, r11, lr) CROSS(r7, r8, lr)))

#define ROW(size, stride, lanes, words, row, ADD) \
  "ldm r0, {r8-" #words "}\n" ROW_AT_STRIDE_##stride(size, lanes, row, ADD)
#define DOWN(log_rows) "add r0, r0, r2, lsl #" #log_rows "\n"
#define UP(log_rows) "sub r0, r0, r2, lsl #" #log_rows "\n"

/* The rows come in an order that ends where the next output's begin. */
#define ROWS_3_1(l, w) \
  ROW(3, 1, l, w, 0, BEGIN) DOWN(1) ROW(3, 1, l, w, 2, BOTH) UP(0) ROW(3, 1, l, w, 1, BOTH)
#define ROWS_3_2(l, w) \
  ROW(3, 2, l, w, 0, BEGIN) DOWN(0) ROW(3, 2, l, w, 1, BOTH) DOWN(0) ROW(3, 2, l, w, 2, BOTH)
#define ROWS_5_1(l, w)                                                                    \
  ROW(5, 1, l, w, 0, BEGIN) DOWN(2) ROW(5, 1, l, w, 4, BOTH) UP(0) ROW(5, 1, l, w, 3, BOTH) \
  UP(0) ROW(5, 1, l, w, 2, BOTH) UP(0) ROW(5, 1, l, w, 1, BOTH)
#define ROWS_5_2(l, w)                                                                      \
  ROW(5, 2, l, w, 0, BEGIN) DOWN(0) ROW(5, 2, l, w, 1, BOTH) DOWN(1) ROW(5, 2, l, w, 3, BOTH) \
  DOWN(0) ROW(5, 2, l, w, 4, BOTH) UP(1) ROW(5, 2, l, w, 2, BOTH)

/* As model_rescale_fast. */
#define STORE(sum, address)                   \
  "add " #sum ", r8, " #sum ", lsl #1\n"      \
  "smmlar " #sum ", " #sum ", r9, r10\n"      \
  "asr " #sum ", " #sum ", r11\n"             \
  "ssat " #sum ", #8, " #sum "\n"             \
  "strb " #sum ", " address "\n"

#define STRIPS(size, stride, lanes, words)                                                    \
  static MODEL_NAKED void strips_##size##_##stride##_##lanes(                                 \
      MODEL_IN_REGISTER const int16_t *plane, MODEL_IN_REGISTER const model_square_job *job,  \
      MODEL_IN_REGISTER int32_t pitch_bytes, MODEL_IN_REGISTER int8_t *out) {                 \
    __asm__(".syntax unified\n"                                                               \
            "push {r4-r11, lr}\n"                                                             \
            "1:\n" ROWS_##size##_##stride(lanes, words)                                       \
            "ldm r1, {r8-r12, lr}\n"                                                          \
            LANES(lanes, STORE(r4, "[r3]"), STORE(r5, "[r3, r12]"),                           \
                  STORE(r6, "[r3, r12, lsl #1]") "add r12, r12, r12, lsl #1\n"                \
                      STORE(r7, "[r3, r12]"))                                                 \
            "add r3, lr\n"                                                                    \
            "ldr r4, [r1, #24]\n"                                                             \
            "cmp r0, r4\n"                                                                    \
            "blo 1b\n"                                                                        \
            FROM(lanes, 4, "ldrd r4, r5, [r1, #28]\n add r0, r4\n add r3, r5\n"               \
                           "ldr r4, [r1, #36]\n cmp r0, r4\n bls 1b\n")                       \
            "pop {r4-r11, pc}\n");                                                            \
  }

STRIPS(3, 1, 4, r10) STRIPS(3, 1, 2, r9) STRIPS(3, 1, 1, r9)
STRIPS(3, 2, 4, r11) STRIPS(3, 2, 2, r10) STRIPS(3, 2, 1, r9)
STRIPS(5, 1, 4, r11) STRIPS(5, 1, 2, r10) STRIPS(5, 1, 1, r10)
STRIPS(5, 2, 4, r11) STRIPS(5, 2, 2, r11) STRIPS(5, 2, 1, r10)

/* By size, stride, and the strips' width. */
static model_strips *const all_strips[2][2][3] = {
    {{strips_3_1_4, strips_3_1_2, strips_3_1_1}, {strips_3_2_4, strips_3_2_2, strips_3_2_1}},
    {{strips_5_1_4, strips_5_1_2, strips_5_1_1}, {strips_5_2_4, strips_5_2_2, strips_5_2_1}},
};

#endif
