#include "lib/interpreters/ruby_code.h"

#define CODE_MAX_BYTES 8192
#define LOOP_MIN_BYTES 8192 /* it has about 20 KB, and the evaluator's other callees under 4 */

#define X86_CALL 0xe8
#define X86_JUMP 0xe9

typedef struct {
    uint64_t start;
    size_t size;
    bool is_arm64;
    uint8_t bytes[CODE_MAX_BYTES];
} Code;

/* Empty if it cannot be read. */
static Code *read_code(const InterpreterFile *file, CodeRange function) {
    Code *code = g_new0(Code, 1);
    GElf_Ehdr header;
    size_t size = MIN(function.end - function.start, sizeof code->bytes);
    if (gelf_getehdr(interpreter_file_elf(file), &header) &&
        interpreter_file_read(file, function.start, code->bytes, size)) {
        code->start = function.start;
        code->size = size;
        code->is_arm64 = header.e_machine == EM_AARCH64;
    }
    return code;
}

/* 0 past the end. */
static uint32_t word_at(const Code *code, size_t place) {
    uint32_t word = 0;
    if (place + sizeof word <= code->size)
        memcpy(&word, code->bytes + place, sizeof word);
    return word;
}

static uint64_t sign_extend(uint64_t value, unsigned bits) {
    uint64_t sign = UINT64_C(1) << (bits - 1);
    return ((value & (2 * sign - 1)) ^ sign) - sign;
}

/* The other function whose start the bytes at that place would call, or jump to. On x86-64 the
 * place may be inside an instruction, but such bytes next to never lead to a start. */
static CodeRange target_at(InterpreterFile *file, const Code *code, size_t place, bool is_call) {
    uint64_t target = code->start + place;
    uint32_t word = word_at(code, place);
    if (code->is_arm64 && place % 4 == 0 && word >> 26 == (is_call ? 0x25 : 0x05))
        target += sign_extend(word, 26) * 4;
    else if (!code->is_arm64 && code->bytes[place] == (is_call ? X86_CALL : X86_JUMP))
        target += 5 + sign_extend(word_at(code, place + 1), 32);
    else
        return (CodeRange){0};
    CodeRange function = interpreter_file_function_at(file, target);
    return function.start == target && target != code->start ? function : (CodeRange){0};
}

static bool jumps_to(InterpreterFile *file, const Code *code, uint64_t start) {
    for (size_t place = 0; place < code->size; place++)
        if (target_at(file, code, place, false).start == start)
            return true;
    return false;
}

/* Both of these functions end with a jump to it. */
CodeRange ruby_code_find_evaluator(InterpreterFile *file) {
    CodeRange found = interpreter_file_symbol(file, "rb_vm_exec");
    if (found.end != 0)
        return found;
    g_autofree Code *one = read_code(file, interpreter_file_symbol(file, "rb_iseq_eval"));
    g_autofree Code *other = read_code(file, interpreter_file_symbol(file, "rb_iseq_eval_main"));
    for (size_t place = 0; place < one->size; place++) {
        CodeRange target = target_at(file, one, place, false);
        if (target.end == 0 || target.start == found.start || !jumps_to(file, other, target.start))
            continue;
        if (found.end != 0)
            return (CodeRange){0};
        found = target;
    }
    return found;
}

CodeRange ruby_code_find_loop(InterpreterFile *file, CodeRange evaluator) {
    g_autofree Code *code = read_code(file, evaluator);
    CodeRange largest = {0};
    for (size_t place = 0; place < code->size; place++) {
        CodeRange callee = target_at(file, code, place, true);
        if (callee.end - callee.start > MAX(largest.end - largest.start, LOOP_MIN_BYTES))
            largest = callee;
    }
    return largest;
}

/* mov eax, [rip + distance] */
static uint64_t first_load_on_x86_64(const Code *code) {
    for (size_t place = 0; place + 6 <= code->size; place++)
        if (code->bytes[place] == 0x8b && code->bytes[place + 1] == 0x05)
            return code->start + place + 6 + sign_extend(word_at(code, place + 2), 32);
    return 0;
}

/* adrp, and then either `ldr w` or the `add` that comes before an atomic load. */
static uint64_t first_load_on_arm64(const Code *code) {
    for (size_t place = 0; place + 8 <= code->size; place += 4) {
        uint32_t adrp = word_at(code, place), next = word_at(code, place + 4);
        if ((adrp & 0x9f000000) != 0x90000000 || (next >> 5 & 31) != (adrp & 31))
            continue;
        uint64_t pages = sign_extend((adrp >> 5 & 0x7ffff) << 2 | (adrp >> 29 & 3), 21);
        uint64_t page = (((code->start + place) >> 12) + pages) << 12, offset = next >> 10 & 0xfff;
        return next >> 22 == 0x2e5 ? page + offset * 4 : next >> 22 == 0x244 ? page + offset : 0;
    }
    return 0;
}

/* This function does little more than return the table's first field. */
uint64_t ruby_code_find_symbols(const InterpreterFile *file) {
    g_autofree Code *code = read_code(file, interpreter_file_symbol(file, "rb_sym_immortal_count"));
    uint64_t found = code->is_arm64 ? first_load_on_arm64(code) : first_load_on_x86_64(code);
    return found ? found : interpreter_file_symbol(file, "ruby_global_symbols").start;
}
