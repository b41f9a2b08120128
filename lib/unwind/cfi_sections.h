/* The sections of extracted unwind data. */
#pragma once

#include <elf.h>

#include "lib/unwind/effect.h"

/* In the header's EI_ABIVERSION. Data with another number is made again. */
#define CFI_VERSION 1

#define CFI_SECTION_HEADER ".eh_frame_hdr"
#define CFI_SECTION_FRAMES ".eh_frame"
/* An ELF file of its own, whose two sections above are made from .debug_frame. */
#define CFI_SECTION_DEBUG_FRAMES ".debug_frame.elf"
#define CFI_SECTION_GO ".go_rows"      /* GoRow; its address is that of Go's code */
#define CFI_SECTION_BARE_BYTES ".bare" /* these three make a BareCode */
#define CFI_SECTION_BARE_PIECES ".bare.pieces"
#define CFI_SECTION_BARE_FUNCTIONS ".bare.functions"

/* Marks have no content. They say that code of a well-known shape lies at their addresses. */
#define CFI_SECTION_LAZY_PLT ".plt"
#define CFI_SECTION_STUBS ".stubs"
#define CFI_SECTION_ENTRY ".entry"
#define CFI_SECTION_SIGRETURN ".sigreturn"
#define CFI_SECTION_CLONE ".clone" /* where a new thread and its parent have not yet parted */
#define CFI_SECTION_ROOT ".root"
#define CFI_SECTION_PLANTED ".planted" /* just before a root that no call leads to */

#define CFI_MARKS_MAX 32

#if defined(__x86_64__)
#define CFI_MACHINE EM_X86_64
#define CFI_INSTRUCTION_SET instruction_set_x86_64
#else
#define CFI_MACHINE EM_AARCH64
#define CFI_INSTRUCTION_SET instruction_set_arm64
#endif
