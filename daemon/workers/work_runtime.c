/* Puts a question to the reader of a runtime. */
#include <unistd.h>

#include "daemon/workers/mapped_file.h"
#include "lib/base/files.h"
#include "lib/hotspot/jvm_reader.h"
#include "lib/interpreters/interpreter.h"
#include "lib/runtimes/runtime_reader.h"
#include "lib/symbols/elf_sections.h"
#include "lib/v8/v8_reader.h"

#define KEPT_MEMORIES 32

static RuntimeReader *const readers[N_RUNTIME_KINDS] = {
    [RUNTIME_PYTHON] = interpreter_read, [RUNTIME_RUBY] = interpreter_read,
    [RUNTIME_PHP] = interpreter_read,    [RUNTIME_JAVA] = jvm_reader_answer,
    [RUNTIME_NODE] = v8_answer,
};

/* The broker reads all of a process's mappings before it opens its memory, so the descriptors are
 * kept. One holds none of that memory, and reads nothing after an exec. */
static int memory_of(const Work *work) {
    static struct {
        uint64_t serial;
        int fd;
    } kept[KEPT_MEMORIES];
    uint64_t serial = work->job->runtime.serial;
    size_t slot = serial % KEPT_MEMORIES;
    if (kept[slot].serial != serial) {
        if (kept[slot].serial)
            fd_clear(&kept[slot].fd);
        kept[slot].fd = broker_open_memory(work->broker, work->job->runtime.file.tid);
        kept[slot].serial = kept[slot].fd >= 0 ? serial : 0;
    }
    return kept[slot].fd;
}

/* One serves all of a worker's questions. Nothing that it has read outlasts a question. */
static ProcessMemory *start_reading(int fd) {
    static ProcessMemory *memory;
    if (!memory)
        memory = process_memory_new(fd);
    process_memory_restart(memory, fd);
    return memory;
}

/* `address` is where the file's byte at `offset` is mapped as code. */
static bool find_bias(Elf *elf, uint64_t address, uint64_t offset, uint64_t *bias) {
    GElf_Phdr segment;
    for (int i = 0; gelf_getphdr(elf, i, &segment); i++) {
        if (segment.p_type == PT_LOAD && (segment.p_flags & PF_X) &&
            offset < segment.p_offset + segment.p_filesz) {
            *bias = address - offset + segment.p_offset - segment.p_vaddr;
            return true;
        }
    }
    return false;
}

void work_runtime(Work *work) {
    const RuntimeJob *job = &work->job->runtime;
    RuntimeSource source = {0};
    auto_fd int file_fd = job->needs_file ? mapped_file_open_as(work, &job->file) : -1;
    g_autoptr(Elf) elf = file_fd >= 0 ? elf_open(file_fd, ELF_C_READ, NULL) : NULL;
    if (job->needs_file && !(elf && find_bias(elf, job->file.start, job->offset, &source.bias)))
        return;
    int memory_fd = job->needs_memory ? memory_of(work) : -1;
    if (job->needs_memory && memory_fd < 0)
        return;
    source.elf = elf;
    source.file_size = elf ? (uint64_t)lseek(file_fd, 0, SEEK_END) : 0;
    source.memory = job->needs_memory ? start_reading(memory_fd) : NULL;
    work->bytes = g_string_new(NULL);
    bool is_answered = readers[job->kind](&source, job->question, job->size, work->bytes);
    work->result.outcome = is_answered ? JOB_DONE : JOB_REFUSED;
}
