/* Starts main on an emulated Cortex-M, and ends the emulator with its status. The emulator loads
 * the data and clears the rest of the RAM. */
#include <stdint.h>

extern char stack_top[];
int main(void);
void reset(void);
int semihost(int operation, const void *arguments);
volatile uint32_t systick_wraps;

int semihost(int operation, const void *arguments) {
  register int result __asm__("r0") = operation;
  register const void *block __asm__("r1") = arguments;
  __asm__ volatile("bkpt 0xab" : "+r"(result) : "r"(block) : "memory");
  return result;
}

static void leave(int status) {
  const int stopped[] = {0x20026, status};
  semihost(0x20, stopped);
}

void reset(void) { leave(main()); }

static void fault(void) {
  semihost(4, "The core raised a fault.\n");
  leave(3);
}

static void systick(void) { ++systick_wraps; }

__attribute__((section(".vectors"), used)) static const struct {
  char *stack;
  void (*handlers[15])(void);
} vectors = {stack_top, {reset, fault, fault, fault, fault, fault, fault, [14] = systick}};
