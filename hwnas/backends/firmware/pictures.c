/* From a camera's frame to the input tensor, as training prepared its pictures: an antialiased
 * bilinear resize of the frame, or of its middle. It needs no memory but a little stack. */
#include "model.h"

#ifdef __GNUC__
#define ALWAYS_INLINE static inline __attribute__((always_inline))
#define APART static __attribute__((noinline)) /* a loop that needs all the registers */
#else
#define ALWAYS_INLINE static inline
#define APART static
#endif

#define PIXEL 65536L /* positions are in these parts of a pixel */
#define LARGEST_SIDE 8192

enum { GREY, RGB888, BGR888, YUYV, UYVY, RGB565_LOW_FIRST, RGB565_HIGH_FIRST };

/* One side of the frame. `step` is the size of an output pixel, which weighs the frame's by a
 * triangle that falls to zero `reach` from its centre. `shift` turns a distance into a weight. */
typedef struct {
  long side, step, reach;
  int shift;
} axis;

/* The pixels of a row that make an output column. Their weights rise from the `first` up to `peak`,
 * and fall from there up to `end`. `rising` and `falling` begin those lines, in 65,536ths. */
typedef struct {
  long first, peak, end, rising, falling, slope, row_bytes;
  int shift, format;                /* the shift keeps the sums within 32 bits */
  unsigned long above[3], below[3]; /* the sums of the outputs on each side of the rows in hand */
} column;

ALWAYS_INLINE long bytes_of(int format) { return format == GREY ? 1 : format <= BGR888 ? 3 : 2; }

static void set_axis(axis *of, long side, long step) {
  of->side = side, of->step = step, of->reach = step > PIXEL ? step : PIXEL;
  for (of->shift = 7; of->reach >> of->shift > 512;) ++of->shift;
}

/* The outputs lie in the middle of the side. */
ALWAYS_INLINE long centre_of(const axis *of, long index, long outputs) {
  return ((of->side - 1) * PIXEL + (2 * index + 1 - outputs) * of->step) / 2;
}

ALWAYS_INLINE long first_past(const axis *of, long position) {
  const long pixel = position < 0 ? 0 : position / PIXEL + 1;
  return pixel < of->side ? pixel : of->side;
}

/* The weight, in 65,536ths, of a pixel at this distance from the foot of a triangle. */
static long fine_weight(const axis *of, long distance) {
  const unsigned long own = (unsigned long)distance; /* it is negative only if no pixel has it */
  return (long)((of->shift > 16 ? own >> (of->shift - 16) : own << (16 - of->shift)) & 0x7ffffff);
}

/* Returns the sum of the weights. */
APART unsigned long set_column(column *own, const axis *across, long x) {
  const long centre = centre_of(across, x, MODEL_INPUT_WIDTH), reach = across->reach;
  own->first = first_past(across, centre - reach), own->peak = first_past(across, centre);
  own->end = first_past(across, centre + reach - 1), own->slope = fine_weight(across, PIXEL);
  own->rising = fine_weight(across, reach - centre + own->first * PIXEL);
  own->falling = fine_weight(across, reach + centre - own->peak * PIXEL);
  unsigned long total = 0;
  for (long at = own->first * PIXEL - centre; at < own->end * PIXEL - centre; at += PIXEL) {
    total += (unsigned long)(reach - (at < 0 ? -at : at)) >> across->shift;
  }
  return total;
}

/* YUYV stands for both orders, and `luma` is the place of a pixel's Y. */
ALWAYS_INLINE void add_line(unsigned long *sums, const unsigned char *row, long first, long end,
                            long fine, long slope, int format, int luma) {
  const long bytes = bytes_of(format);
  for (const unsigned char *pixel = row + first * bytes; pixel != row + end * bytes;
       pixel += bytes, fine += slope) {
    const unsigned long weight = (unsigned long)fine >> 16;
    if (format == GREY) {
      sums[0] += weight * *pixel;
    } else if (format == RGB888) {
      sums[0] += weight * pixel[0], sums[1] += weight * pixel[1], sums[2] += weight * pixel[2];
    } else if (format == YUYV) { /* two pixels share a U and a V */
      const unsigned char *const chroma = pixel - ((pixel - row) & 2) + !luma;
      sums[0] += weight * pixel[luma], sums[1] += weight * chroma[0], sums[2] += weight * chroma[2];
    } else { /* each field keeps those above it, until the row ends */
      const int high = format == RGB565_LOW_FIRST;
      const unsigned value = (unsigned)pixel[high] << 8 | pixel[!high];
      sums[0] += weight * (value >> 11), sums[1] += weight * (value >> 5);
      sums[2] += weight * value;
    }
  }
}

ALWAYS_INLINE void sum_row(unsigned long *sums, const unsigned char *row, const column *own,
                           int format) {
  const int luma = own->format == UYVY;
  add_line(sums, row, own->first, own->peak, own->rising, own->slope, format, luma);
  add_line(sums, row, own->peak, own->end, own->falling, -own->slope, format, luma);
  if (format >= RGB565_LOW_FIRST) sums[2] -= sums[1] << 5, sums[1] -= sums[0] << 6;
}

/* Adds a row to the outputs above and below it, with these weights. */
APART void add_row(column *own, const unsigned char *row, unsigned long above,
                   unsigned long below) {
  unsigned long sums[3] = {0, 0, 0};
  if (own->format == RGB565_HIGH_FIRST) sum_row(sums, row, own, RGB565_HIGH_FIRST);
  else if (own->format == RGB565_LOW_FIRST) sum_row(sums, row, own, RGB565_LOW_FIRST);
  else if (own->format == GREY) sum_row(sums, row, own, GREY);
  else if (own->format <= BGR888) sum_row(sums, row, own, RGB888);
  else sum_row(sums, row, own, YUYV);
  sums[0] >>= own->shift, sums[1] >>= own->shift, sums[2] >>= own->shift;
  own->above[0] += above * sums[0], own->below[0] += below * sums[0];
  own->above[1] += above * sums[1], own->below[1] += below * sums[1];
  own->above[2] += above * sums[2], own->below[2] += below * sums[2];
}

/* Sums of YUV stay so until here. BT.601 with the full range of 0 to 255, as in JPEG. The
 * factors are in 1,024ths. */
static void store_yuv(signed char *out, const unsigned long *sums, unsigned long total) {
  static const short of_u[3] = {0, -352, 1815}, of_v[3] = {1436, -731, 0};
  long yuv[3];
  for (int c = 0; c < 3; ++c) yuv[c] = (long)((sums[c] + total / 2) / total);
  for (int c = 0; c < MODEL_INPUT_CHANNELS; ++c) {
    long level = yuv[0] * 1024 + 512;
    if (MODEL_INPUT_CHANNELS > 1) level += of_u[c] * (yuv[1] - 128) + of_v[c] * (yuv[2] - 128);
    out[c] = (signed char)((level < 0 ? 0 : level > 255 * 1024L ? 255 : level >> 10) - 128);
  }
}

static void store(signed char *out, unsigned long *sums, unsigned long total, int format) {
  if (format >= RGB565_LOW_FIRST) {
    sums[0] = sums[0] / 31 * 255, sums[1] = sums[1] / 63 * 255, sums[2] = sums[2] / 31 * 255;
  } else if (format >= YUYV) {
    store_yuv(out, sums, total);
    return;
  } else if (format == GREY) {
    sums[1] = sums[2] = sums[0];
  } else if (format == BGR888) {
    const unsigned long blue = sums[0];
    sums[0] = sums[2], sums[2] = blue;
  }
  if (MODEL_INPUT_CHANNELS == 1) {
    sums[0] = (sums[0] >> 8) * 77 + (sums[1] >> 8) * 150 + (sums[2] >> 8) * 29;
  }
  for (int c = 0; c < MODEL_INPUT_CHANNELS; ++c) {
    out[c] = (signed char)((int)((sums[c] + total / 2) / total) - 128);
  }
}

/* Fills so many outputs of a column, whose centres are `reach` apart. The rows between two centres
 * belong to those two outputs alone, so each is read once for both. */
APART void load_column(signed char *out, const unsigned char *pixels, column *own, const axis *down,
                       long centre, long count, unsigned long row_total) {
  unsigned long total_below = own->below[0] = own->below[1] = own->below[2] = 0;
  for (long y = -1, row = first_past(down, centre - down->reach); y < count; ++y) {
    unsigned long total = total_below;
    own->above[0] = own->below[0], own->above[1] = own->below[1], own->above[2] = own->below[2];
    total_below = own->below[0] = own->below[1] = own->below[2] = 0;
    for (const long end = first_past(down, centre); row < end; ++row) {
      const long left = centre - row * PIXEL;
      const unsigned long above = (unsigned long)left >> down->shift;
      const unsigned long below = (unsigned long)(down->reach - left) >> down->shift;
      total += above, total_below += below;
      add_row(own, pixels + row * own->row_bytes, above, below);
    }
    centre += down->reach;
    if (y < 0) continue;
    store(out + y * MODEL_INPUT_WIDTH * MODEL_INPUT_CHANNELS, own->above,
          (unsigned long)((unsigned long long)row_total * total >> own->shift), own->format);
  }
}

static void load(signed char *out, const unsigned char *pixels, long width, long height,
                 int format) {
  const unsigned char black = 0;
  const int splits_a_pair = (format == YUYV || format == UYVY) && width % 2;
  if (width < 1 || height < 1 || width > LARGEST_SIDE || height > LARGEST_SIDE || splits_a_pair) {
    pixels = &black, width = height = 1, format = GREY;
  }
  long step_x = width * PIXEL / MODEL_INPUT_WIDTH, step_y = height * PIXEL / MODEL_INPUT_HEIGHT;
  if (MODEL_INPUT_CROPS) step_x = step_y = step_x < step_y ? step_x : step_y;
  axis across, down;
  set_axis(&across, width, step_x), set_axis(&down, height, step_y);
  const unsigned long most = (1UL << 14) / (unsigned long)(step_y / PIXEL + 2);
  const long count = step_y < PIXEL ? 1 : MODEL_INPUT_HEIGHT; /* enlarged outputs are made alone */
  column own;
  own.format = format, own.row_bytes = width * bytes_of(format);
  for (long x = 0; x < MODEL_INPUT_WIDTH; ++x) {
    const unsigned long total = set_column(&own, &across, x);
    for (own.shift = 0; total >> own.shift > most;) ++own.shift;
    for (long y = 0; y < MODEL_INPUT_HEIGHT; y += count) {
      load_column(out + (y * MODEL_INPUT_WIDTH + x) * MODEL_INPUT_CHANNELS, pixels, &own, &down,
                  centre_of(&down, y, MODEL_INPUT_HEIGHT), count, total);
    }
  }
}

void model_load_rgb888(void *to, const unsigned char *pixels, int width, int height) {
  load(MODEL_INPUT_OF(to), pixels, width, height, RGB888);
}

void model_load_bgr888(void *to, const unsigned char *pixels, int width, int height) {
  load(MODEL_INPUT_OF(to), pixels, width, height, BGR888);
}

void model_load_yuv422(void *to, const unsigned char *pixels, int width, int height) {
  load(MODEL_INPUT_OF(to), pixels, width, height, YUYV);
}

void model_load_uyvy(void *to, const unsigned char *pixels, int width, int height) {
  load(MODEL_INPUT_OF(to), pixels, width, height, UYVY);
}

void model_load_rgb565(void *to, const unsigned char *pixels, int width, int height) {
  load(MODEL_INPUT_OF(to), pixels, width, height, RGB565_LOW_FIRST);
}

void model_load_rgb565_be(void *to, const unsigned char *pixels, int width, int height) {
  load(MODEL_INPUT_OF(to), pixels, width, height, RGB565_HIGH_FIRST);
}

void model_load_grey(void *to, const unsigned char *pixels, int width, int height) {
  load(MODEL_INPUT_OF(to), pixels, width, height, GREY);
}
