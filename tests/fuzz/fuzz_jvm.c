/* A JVM's memory, through the reader to the collector's frames; and an answer of a worker that has
 * been taken over. */
#include "lib/hotspot/code_loops.h"
#include "lib/hotspot/code_rules.h"
#include "tests/daemon/runtimes/model_jvm_walk.h"
#include "tests/fuzz/fuzz.h"

static ModelJvm model;

static const JvmRequest requests[] = {
    {.address = MODEL_OUTER, .kind = JVM_ASK_METHOD},
    {.address = MODEL_IN_INTERPRETER, .kind = JVM_ASK_INSTRUCTION},
    {.address = MODEL_CODE + 8, .kind = JVM_ASK_INSTRUCTION},
    {.address = MODEL_RETURN, .kind = JVM_ASK_RETURN},
};

void fuzz_prepare(void) {
    model_jvm_init(&model);
    fuzz_seed(model.bytes, sizeof model.bytes);
    struct {
        JvmLayout layout;
        JvmRequest requests[G_N_ELEMENTS(requests)];
    } question = {.layout = model.layout};
    memcpy(question.requests, requests, sizeof requests);
    g_autoptr(ProcessMemory) memory = process_memory_new_over(model.bytes, sizeof model.bytes, 0);
    g_autoptr(GString) answer = g_string_new(NULL);
    require(
        jvm_reader_answer(&(RuntimeSource){.memory = memory}, &question, sizeof question, answer));
    fuzz_seed(answer->str, answer->len);
}

static void describe_frames(JvmKnowledge *jvm, const uint8_t *memory, size_t size) {
    static const uint64_t places[] = {MODEL_RETURN, MODEL_IN_INTERPRETER, MODEL_CODE + 8,
                                      MODEL_CODE + 0x30};
    for (size_t i = 0; i < 2 * G_N_ELEMENTS(places); i++) {
        uint64_t stack[MODEL_STACK_WORDS];
        FrameStep step = model_frame(places[i / 2], stack);
        step.interrupted = i % 2;
        JvmFrame frame;
        jvm_frames_guess(&(JvmLookup){jvm, 100, .may_wait = true}, &step);
        if (model_describe(jvm, memory, size, &step, 100, &frame) < 0)
            continue;
        require(frame.n_scopes <= JVM_SCOPES_MAX);
        for (uint32_t s = 0; s < frame.n_scopes; s++)
            fuzz_touch_text(slice_function_content(frame.scopes[s].function)->name);
    }
}

/* The reader itself decodes only the instructions of the machine that it runs on. */
static void analyse_as_arm64(const uint8_t *data, size_t size) {
    JvmCode code = {&instruction_set_arm64, data, 0x1000, MIN(size, 256)};
    if (size == 0)
        return;
    g_array_unref(jvm_rules_of_adapters(&code));
    g_array_unref(jvm_rules_of_stub(&code, true));
    g_ptr_array_unref(jvm_code_loops(&code, 0));
}

void fuzz_one(const uint8_t *data, size_t size) {
    JvmLayout layout = model.layout;
    layout.version = size > MODEL_VERSION ? data[MODEL_VERSION] : 0;
    for (int is_answer = 0; is_answer < 2; is_answer++) {
        JvmKnowledge *jvm = jvm_knowledge_new(&layout);
        size_t empty = jvm_cache_bytes(jvm->cache);
        if (is_answer)
            jvm_cache_take(jvm->cache,
                           &(JvmQuestion){requests, G_N_ELEMENTS(requests), 200, 0, 1 << 20}, data,
                           size);
        describe_frames(jvm, data, is_answer ? 0 : size);
        jvm_cache_expire(jvm->cache, UINT64_MAX);
        require(jvm_cache_bytes(jvm->cache) == empty);
        jvm_knowledge_free(jvm);
    }
    analyse_as_arm64(data, size);
}
