# Symbols as assembly leaves them. The code is never run, so zeros serve on any machine.
        .text
        .globl sizeless, holder, read_it, __read_it
sizeless:
        .cfi_startproc
        .zero 32
        .cfi_endproc
private:
        .cfi_startproc
        .zero 32
        .cfi_endproc

        .type holder, %function
holder: .zero 16
label:  .zero 16
        .type nested, %function
nested: .zero 16
        .size nested, 16
        .zero 16
        .size holder, 64
        .zero 16

        .weak read_it
read_it:
__read_it:
__GI_read_it:
        .zero 16
        .size read_it, 16
        .size __read_it, 16
        .size __GI_read_it, 16

        .globl __copy_v2
        .type __copy_v2, %function
__copy_v2:
        .zero 16
        .size __copy_v2, 16
        .symver __copy_v2, copy@@V2

last:   .zero 16
