/* Define flash_start and ram_start. The library comes last, so that its size can be read off. The
 * compiler's own helpers, such as division on an M0+, count as its code. */
ENTRY(reset)
SECTIONS {
  . = flash_start;
  .harness : { KEEP(*(.vectors)) *harness_*(.text* .rodata*) }
  .text : ALIGN(4) { library_code = .; *(.text*) }
  .rodata : ALIGN(4) { library_constants = .; *(.rodata*) library_end = .; }
  /DISCARD/ : { *(.ARM.exidx*) }
  . = ram_start;
  .data : { *(.data*) }
  .bss : { *(.bss* COMMON) . = ALIGN(16) + 16K; stack_top = .; }
}
