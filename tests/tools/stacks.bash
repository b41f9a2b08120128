# Stores with known call stacks.
# shellcheck shell=bash

stack_declarations() {
    declarations
    cat <<END
symbol app main 0x401200 0x100
symbol db main 0x401200 0x100
image cut kind=label path='[stack cut]'
image failed kind=label path='[stack failed]'
END
}

# 1,000 samples, in an epoch and the journal. parse calls itself; the last 40 have no stacks.
stack_store() {
    make_store "$@" <<END
$(stack_declarations)
slice 2026-03-01T10:00:00Z stacks=1
count main app parse+1 200 from=app:main+4
count main app parse+2 100 from=app:main+4,app:parse+9,app:parse+9,app:parse+9
count worker libc memcpy 150 from=app:main+4,app:parse+20
count main libc memcpy+1 50 from=app:main+8,app:_ZN2ns4scanEPKc+3
seal
slice 2026-03-01T10:00:10Z stacks=1
count db libc memcpy 120 from=db:main+1,db:query+1
count main app parse+3 100 from=app:main+12
count db kernel schedule 80 from=db:main+1,db:0x9000
count main app main+2 60
count main app parse+1 70 from=cut,app:parse+9
count db db query 30 from=failed
slice 2026-03-01T10:00:20Z
count db db query 40
END
}

# A real program, in which `outer` (line 4) inlines `middle` (line 3), which inlines `inner`.
inlined_store() {
    local inline='static inline __attribute__((always_inline))' call
    printf '%s\n' 'volatile int sink; void leaf(void) { sink++; }' \
        "$inline void inner(void) { leaf(); }" "$inline void middle(void) { inner(); }" \
        'void outer(void) { middle(); }' 'int main(void) { outer(); }' >nest.c
    cc -g -O0 -Wl,--build-id=0x1234abcd -o nest nest.c
    call=$(objdump --disassemble=outer nest |
        awk '/<outer>:/ { start = $1 } /<leaf>/ { print "0x" $1 " - 0x" start " + 1" }' | tr -d :)
    make_store <<END
event cpu-clock
task nest pid=1 app=$PWD/nest
image nest elf=$PWD/nest
slice 2026-03-01T10:00:00Z stacks=1
count nest nest leaf+1 70 from=nest:main+5,nest:outer+$((call))
count nest nest outer+$((call)) 30 from=nest:main+5
END
}

awkward_stack_store() {
    make_store <<END
event 'cpu clock:u\\nx'
task t pid=1 comm='=cmd()' app='/bin/a;b\\nc'
image i path='/bin/a,b\\nfn=c\\033[31m'
symbol i 'bad\\377\\001' 0x401000 16
symbol i '(7) x;y\\nfn=z 5' 0x402000 16
symbol i '</script>") ' 0x403000 16
symbol i $(printf 'x%.0s' {1..17000}) 0x404000 16
slice 2026-03-01T10:00:00Z stacks=1
count t i 0x1000 4 from=i:0x2000
count t i 0x2000 3
count t i 0x3000 2 from=i:0x2000,i:0x1000
count t i 0x4000 1 from=i:0x2000
END
}

# folded OPTION...: the lines, as "a;b 1|a;c 2".
folded() {
    everprof export --format folded "$@" 2>/dev/null | paste -sd'|'
}
