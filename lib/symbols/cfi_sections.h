/* The sections of extracted unwind data. Those with no content mark code that has no call-frame
 * information of its own, but a well-known shape. */
#pragma once

#include <elf.h>

#define CFI_SECTION_HEADER ".eh_frame_hdr"
#define CFI_SECTION_FRAMES ".eh_frame"
#define CFI_SECTION_LAZY_PLT ".plt"
#define CFI_SECTION_STUBS ".stubs"
#define CFI_SECTION_SIGRETURN ".sigreturn"
#define CFI_SECTION_ENTRY ".entry"

#define CFI_MARKS_MAX 16

#if defined(__x86_64__)
#define CFI_MACHINE EM_X86_64
#else
#define CFI_MACHINE EM_AARCH64
#endif
