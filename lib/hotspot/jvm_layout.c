#include "lib/hotspot/jvm_layout.h"

#include "lib/symbols/elf_sections.h"

#define TABLE_ROWS_MAX 8192
#define COUNTERS_MAX 4096
#define INTERPRETER_BYTES_MAX (4 << 20)
#define CODE_ALIGNMENT_X86_64 32
#define CODE_ALIGNMENT_ARM64 64

enum {
    JDK_11 = 1 << 0,
    JDK_17 = 1 << 1,
    JDK_21 = 1 << 2,
    JDK_25 = 1 << 3,
    FROM_17 = JDK_17 | JDK_21 | JDK_25,
    UP_TO_21 = JDK_11 | JDK_17 | JDK_21,
    EVERY_JDK = JDK_11 | FROM_17,
};

/* A type's size has no member. Where rows differ in kind between versions, as an address and an
 * offset do, their user tells them apart. */
static const struct {
    JvmField field;
    unsigned versions;
    const char *type, *member;
} wanted[] = {
    {JVM_VERSION_AT, EVERY_JDK, "Abstract_VM_Version", "_vm_major_version"},
    {JVM_HEAPS_AT, EVERY_JDK, "CodeCache", "_heaps"},
    {JVM_CODE_LOW_AT, EVERY_JDK, "CodeCache", "_low_bound"},
    {JVM_CODE_HIGH_AT, EVERY_JDK, "CodeCache", "_high_bound"},
    {JVM_CODELETS_AT, EVERY_JDK, "AbstractInterpreter", "_code"},
    {JVM_JAVA_HEAP_AT, EVERY_JDK, "Universe", "_collectedHeap"},
    {JVM_PERF_DATA_AT, EVERY_JDK, "PerfMemory", "_prologue"},
    {JVM_N_COLLECTIONS, EVERY_JDK, "CollectedHeap", "_total_collections"},
    {JVM_ARRAY_LENGTH, JDK_11, "GenericGrowableArray", "_len"},
    {JVM_ARRAY_LENGTH, FROM_17, "GrowableArrayBase", "_len"},
    {JVM_ARRAY_DATA, EVERY_JDK, "GrowableArray<int>", "_data"},
    {JVM_HEAP_MEMORY, EVERY_JDK, "CodeHeap", "_memory"},
    {JVM_HEAP_SEGMENT_MAP, EVERY_JDK, "CodeHeap", "_segmap"},
    {JVM_HEAP_SEGMENT_SHIFT, EVERY_JDK, "CodeHeap", "_log2_segment_size"},
    {JVM_SPACE_LOW, EVERY_JDK, "VirtualSpace", "_low"},
    {JVM_SPACE_HIGH, EVERY_JDK, "VirtualSpace", "_high"},
    {JVM_BLOCK_USED, EVERY_JDK, "HeapBlock::Header", "_used"},
    {JVM_QUEUE_BUFFER, EVERY_JDK, "StubQueue", "_stub_buffer"},
    {JVM_QUEUE_END, EVERY_JDK, "StubQueue", "_queue_end"},
    {JVM_CODELET_SIZE, EVERY_JDK, "InterpreterCodelet", "_size"},
    {JVM_CODELET_NAME, EVERY_JDK, "InterpreterCodelet", "_description"},
    {JVM_CODELET_BYTECODE, EVERY_JDK, "InterpreterCodelet", "_bytecode"},
    {JVM_BLOB_NAME, EVERY_JDK, "CodeBlob", "_name"},
    {JVM_BLOB_SIZE, EVERY_JDK, "CodeBlob", "_size"},
    {JVM_BLOB_CODE, UP_TO_21, "CodeBlob", "_code_begin"},
    {JVM_BLOB_CODE, JDK_25, "CodeBlob", "_code_offset"},
    {JVM_BLOB_CODE_END, UP_TO_21, "CodeBlob", "_code_end"},
    {JVM_BLOB_CODE_END, JDK_25, "CodeBlob", "_data_offset"},
    {JVM_BLOB_FRAME_WORDS, EVERY_JDK, "CodeBlob", "_frame_size"},
    {JVM_BLOB_FRAME_COMPLETE, EVERY_JDK, "CodeBlob", "_frame_complete_offset"},
    {JVM_BLOB_OOP_MAPS, EVERY_JDK, "CodeBlob", "_oop_maps"},
    {JVM_BLOB_RELOCATION_SIZE, JDK_25, "CodeBlob", "_relocation_size"},
    {JVM_NMETHOD_METHOD, UP_TO_21, "CompiledMethod", "_method"},
    {JVM_NMETHOD_METHOD, JDK_25, "nmethod", "_method"},
    {JVM_NMETHOD_COMPILE_ID, EVERY_JDK, "nmethod", "_compile_id"},
    {JVM_NMETHOD_STATE, EVERY_JDK, "nmethod", "_state"},
    {JVM_NMETHOD_ENTRY, UP_TO_21, "nmethod", "_entry_point"},
    {JVM_NMETHOD_ENTRY, JDK_25, "nmethod", "_entry_offset"},
    {JVM_NMETHOD_VERIFIED_ENTRY, UP_TO_21, "nmethod", "_verified_entry_point"},
    {JVM_NMETHOD_VERIFIED_ENTRY, JDK_25, "nmethod", "_verified_entry_offset"},
    {JVM_NMETHOD_OSR_ENTRY, EVERY_JDK, "nmethod", "_osr_entry_point"},
    {JVM_NMETHOD_STUBS, EVERY_JDK, "nmethod", "_stub_offset"},
    {JVM_NMETHOD_DEOPT, UP_TO_21, "CompiledMethod", "_deopt_handler_begin"},
    {JVM_NMETHOD_DEOPT, JDK_25, "nmethod", "_deopt_handler_offset"},
    {JVM_NMETHOD_HANDLE_DEOPT, UP_TO_21, "CompiledMethod", "_deopt_mh_handler_begin"},
    {JVM_NMETHOD_HANDLE_DEOPT, JDK_25, "nmethod", "_deopt_mh_handler_offset"},
    {JVM_NMETHOD_ORIGINAL_PC, EVERY_JDK, "nmethod", "_orig_pc_offset"},
    {JVM_NMETHOD_METADATA, UP_TO_21, "nmethod", "_metadata_offset"},
    {JVM_NMETHOD_METADATA, JDK_25, "CodeBlob", "_mutable_data"},
    {JVM_NMETHOD_SCOPES, UP_TO_21, "CompiledMethod", "_scopes_data_begin"},
    {JVM_NMETHOD_SCOPES, JDK_25, "nmethod", "_scopes_data_offset"},
    {JVM_NMETHOD_PCS, EVERY_JDK, "nmethod", "_scopes_pcs_offset"},
    {JVM_NMETHOD_PCS_END, UP_TO_21, "nmethod", "_dependencies_offset"},
    {JVM_NMETHOD_PCS_END, JDK_25, "nmethod", "_scopes_data_offset"},
    {JVM_NMETHOD_IMMUTABLE_DATA, JDK_25, "nmethod", "_immutable_data"},
    {JVM_METHOD_CONSTANT_PART, EVERY_JDK, "Method", "_constMethod"},
    {JVM_CONSTANT_POOL, EVERY_JDK, "ConstMethod", "_constants"},
    {JVM_CONSTANT_WORDS, EVERY_JDK, "ConstMethod", "_constMethod_size"},
    {JVM_CONSTANT_FLAGS, JDK_11 | JDK_17, "ConstMethod", "_flags"},
    {JVM_CONSTANT_FLAGS, JDK_21 | JDK_25, "ConstMethod", "_flags._flags"},
    {JVM_CONSTANT_CODE_SIZE, EVERY_JDK, "ConstMethod", "_code_size"},
    {JVM_CONSTANT_NAME_INDEX, EVERY_JDK, "ConstMethod", "_name_index"},
    {JVM_CONSTANT_SIGNATURE_INDEX, EVERY_JDK, "ConstMethod", "_signature_index"},
    {JVM_POOL_CLASS, EVERY_JDK, "ConstantPool", "_pool_holder"},
    {JVM_POOL_CACHE, EVERY_JDK, "ConstantPool", "_cache"},
    {JVM_FILE_INDEX, JDK_11, "InstanceKlass", "_source_file_name_index"},
    {JVM_FILE_INDEX, FROM_17, "ConstantPool", "_source_file_name_index"},
    {JVM_CLASS_NAME, EVERY_JDK, "Klass", "_name"},
    {JVM_CLASS_POOL, EVERY_JDK, "InstanceKlass", "_constants"},
    {JVM_CLASS_LOADER_DATA, EVERY_JDK, "Klass", "_class_loader_data"},
    {JVM_LOADER_OBJECT, EVERY_JDK, "ClassLoaderData", "_class_loader"},
    {JVM_LOADER_NEXT, EVERY_JDK, "ClassLoaderData", "_next"},
    {JVM_LOADER_IS_OF_ONE_CLASS, JDK_11, "ClassLoaderData", "_is_anonymous"},
    {JVM_LOADER_IS_OF_ONE_CLASS, FROM_17, "ClassLoaderData", "_has_class_mirror_holder"},
    {JVM_SYMBOL_LENGTH, EVERY_JDK, "Symbol", "_length"},
    {JVM_SYMBOL_TEXT, EVERY_JDK, "Symbol", "_body"},
    {JVM_BLOCK_BYTES, EVERY_JDK, "HeapBlock", ""},
    {JVM_CODELET_BYTES, EVERY_JDK, "InterpreterCodelet", ""},
    {JVM_CONSTANT_BYTES, EVERY_JDK, "ConstMethod", ""},
    {JVM_POOL_BYTES, EVERY_JDK, "ConstantPool", ""},
};

static const struct {
    JvmField field;
    const char *name;
} wanted_symbols[] = {
    {JVM_STUB_LIST_AT, "_ZN12StubCodeDesc5_listE"},
    {JVM_RETURN_BARRIER_AT, "_ZN12StubRoutines19_cont_returnBarrierE"},
    {JVM_GC_EPOCH_AT, "_ZN9CodeCache9_gc_epochE"},
    {JVM_SWEEPS_AT, "_ZN14NMethodSweeper11_traversalsE"},
    {JVM_SWEPT_AT, "_ZN14NMethodSweeper5_seenE"},
    {JVM_SWEEP_PLACE_AT, "_ZN14NMethodSweeper8_currentE"},
    {JVM_UNLOAD_COUNTER_AT, "_ZN19ClassLoadingService23_classes_unloaded_countE"},
};

typedef struct {
    uint64_t values[G_N_ELEMENTS(wanted)];
    bool found[G_N_ELEMENTS(wanted)];
} Rows;

/* The value of the variable gHotSpotVM<table><suffix>. */
static uint64_t exported(const RuntimeSource *source, const SymbolTable *symbols, const char *table,
                         const char *suffix) {
    g_autofree char *name = g_strconcat("gHotSpotVM", table, suffix, NULL);
    GElf_Sym symbol;
    for (size_t i = 0; i < symbols->count; i++)
        if (g_strcmp0(symbol_table_get(symbols, i, &symbol), name) == 0)
            return process_memory_number(source->memory, source->bias + symbol.st_value, 8);
    return 0;
}

/* `table` is "Struct", with a row for each member, or "Type". */
static void read_table(const RuntimeSource *source, const SymbolTable *symbols, const char *table,
                       Rows *rows) {
    const Jvm *jvm = &(Jvm){.memory = source->memory};
    bool has_members = g_str_equal(table, "Struct");
    uint64_t row = exported(source, symbols, table, "s");
    uint64_t stride = exported(source, symbols, table, "EntryArrayStride");
    uint64_t type_at = exported(source, symbols, table, "EntryTypeNameOffset");
    uint64_t member_at = exported(source, symbols, table, "EntryFieldNameOffset");
    uint64_t address_at = exported(source, symbols, table, "EntryAddressOffset");
    uint64_t value_at =
        exported(source, symbols, table, has_members ? "EntryOffsetOffset" : "EntrySizeOffset");
    for (int n = 0; n < TABLE_ROWS_MAX && jvm_word(jvm, row + type_at); n++, row += stride) {
        char type[32], member[32] = "";
        if (!process_memory_text(jvm->memory, jvm_word(jvm, row + type_at), type, sizeof type) ||
            (has_members && !process_memory_text(jvm->memory, jvm_word(jvm, row + member_at),
                                                 member, sizeof member)))
            continue;
        for (size_t i = 0; i < G_N_ELEMENTS(wanted); i++) {
            if (!g_str_equal(type, wanted[i].type) || !g_str_equal(member, wanted[i].member))
                continue;
            bool is_address = wanted[i].field < JVM_N_COLLECTIONS;
            rows->values[i] = jvm_word(jvm, row + (is_address ? address_at : value_at));
            rows->found[i] = true;
        }
    }
}

static bool choose_rows(const Rows *rows, JvmLayout *layout) {
    unsigned version = layout->version == 11   ? JDK_11
                       : layout->version == 17 ? JDK_17
                       : layout->version == 21 ? JDK_21
                       : layout->version == 25 ? JDK_25
                                               : 0;
    for (size_t i = 0; i < G_N_ELEMENTS(wanted); i++) {
        if (!(wanted[i].versions & version))
            continue;
        if (!rows->found[i])
            return false;
        layout->fields[wanted[i].field] = rows->values[i];
    }
    return version != 0;
}

static void read_symbols(const RuntimeSource *source, JvmLayout *layout) {
    SymbolTable symbols;
    if (!symbol_table_read(source->elf, SHT_SYMTAB, &symbols, NULL))
        return;
    for (size_t i = 0; i < symbols.count; i++) {
        GElf_Sym symbol;
        const char *name = symbol_table_get(&symbols, i, &symbol);
        if (!name || GELF_ST_TYPE(symbol.st_info) != STT_OBJECT)
            continue;
        for (size_t w = 0; w < G_N_ELEMENTS(wanted_symbols); w++)
            if (g_str_equal(name, wanted_symbols[w].name))
                layout->fields[wanted_symbols[w].field] = source->bias + symbol.st_value;
    }
}

/* The counters have the format of the hsperfdata files that jstat reads. */
enum {
    COUNTERS_FIRST = 24,
    COUNTERS_COUNT = 28,
    COUNTER_LENGTH = 0,
    COUNTER_NAME = 4,
    COUNTER_VALUE = 16,
};

static uint64_t counter_part(const Jvm *jvm, uint64_t counter, unsigned part) {
    return counter + process_memory_number(jvm->memory, counter + part, 4);
}

static bool counts_unloaded(const Jvm *jvm, uint64_t counter) {
    char name[32];
    process_memory_text(jvm->memory, counter_part(jvm, counter, COUNTER_NAME), name, sizeof name);
    return g_str_equal(name, "java.cls.unloadedClasses");
}

/* With -XX:-UsePerfData the counter is in no list, but some word of its object points to it. */
static uint64_t find_unloaded_count(const Jvm *jvm) {
    uint64_t list = jvm_variable(jvm, JVM_PERF_DATA_AT, 8);
    uint64_t n_counters = process_memory_number(jvm->memory, list + COUNTERS_COUNT, 4);
    uint64_t counter = counter_part(jvm, list, COUNTERS_FIRST);
    for (uint64_t i = 0; i < MIN(n_counters, COUNTERS_MAX); i++) {
        if (counts_unloaded(jvm, counter))
            return counter_part(jvm, counter, COUNTER_VALUE);
        counter = counter_part(jvm, counter, COUNTER_LENGTH);
    }
    uint64_t object = jvm_variable(jvm, JVM_UNLOAD_COUNTER_AT, 8);
    for (uint64_t at = 0; object && at < 64; at += 8)
        if (counts_unloaded(jvm, counter = jvm_word(jvm, object + at)))
            return counter_part(jvm, counter, COUNTER_VALUE);
    return 0;
}

bool jvm_next_codelet(const Jvm *jvm, JvmCodelet *codelet) {
#if defined(__aarch64__)
    const uint64_t alignment = CODE_ALIGNMENT_ARM64;
#else
    const uint64_t alignment = CODE_ALIGNMENT_X86_64;
#endif
    const JvmLayout *layout = jvm->layout;
    uint64_t at = codelet->end ?: layout->interpreter_start;
    uint64_t size = jvm_member(jvm, at, JVM_CODELET_SIZE, 4);
    codelet->start = (at + layout->fields[JVM_CODELET_BYTES] + alignment - 1) & -alignment;
    codelet->end = at + size;
    codelet->is_bytecode = (int32_t)jvm_member(jvm, at, JVM_CODELET_BYTECODE, 4) >= 0;
    process_memory_text(jvm->memory, jvm_member(jvm, at, JVM_CODELET_NAME, 8), codelet->name,
                        sizeof codelet->name);
    return at < codelet->start && codelet->start <= codelet->end &&
           codelet->end <= layout->interpreter_end;
}

/* The JVM generates the entries for deoptimisation last. */
static bool find_interpreter(const Jvm *jvm, JvmLayout *layout) {
    uint64_t queue = jvm_variable(jvm, JVM_CODELETS_AT, 8);
    uint64_t size = jvm_member(jvm, queue, JVM_QUEUE_END, 4);
    layout->interpreter_start = jvm_member(jvm, queue, JVM_QUEUE_BUFFER, 8);
    layout->interpreter_end = layout->interpreter_start + MIN(size, INTERPRETER_BYTES_MAX);
    for (JvmCodelet codelet = {0}; jvm_next_codelet(jvm, &codelet);)
        if (g_str_equal(codelet.name, "deoptimization entry points"))
            return codelet.end == layout->interpreter_end;
    return false;
}

JvmState jvm_layout_read(const RuntimeSource *source, JvmLayout *layout) {
    *layout = (JvmLayout){0};
    SymbolTable symbols;
    if (gelf_getclass(source->elf) != ELFCLASS64 ||
        !symbol_table_read(source->elf, SHT_DYNSYM, &symbols, NULL))
        return JVM_NOT_HOTSPOT;
    bool has_tables = false;
    GElf_Sym symbol;
    for (size_t i = 0; i < symbols.count; i++)
        has_tables |= g_strcmp0(symbol_table_get(&symbols, i, &symbol), "gHotSpotVMStructs") == 0;
    if (!has_tables)
        return JVM_NOT_HOTSPOT;

    Rows rows = {0};
    read_table(source, &symbols, "Struct", &rows);
    read_table(source, &symbols, "Type", &rows);
    layout->version = process_memory_number(source->memory, rows.values[0], 4);
    if (layout->version == 0)
        return JVM_STARTING;
    if (!choose_rows(&rows, layout))
        return JVM_UNKNOWN_VERSION;
    const Jvm *jvm = &(Jvm){layout, source->memory};
    if (!find_interpreter(jvm, layout))
        return JVM_STARTING;
    read_symbols(source, layout);
    layout->code_start = jvm_variable(jvm, JVM_CODE_LOW_AT, 8);
    layout->code_end = jvm_variable(jvm, JVM_CODE_HIGH_AT, 8);
    layout->return_barrier = jvm_variable(jvm, JVM_RETURN_BARRIER_AT, 8);
    layout->unloaded_at = find_unloaded_count(jvm);
    return JVM_READY;
}
